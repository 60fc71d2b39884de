#include "python/native/call.h"

#include <cstring>

#include "runtime/shapes.h"

namespace tilepp::python {
namespace {

using Role = ParameterInfo::Role;

std::string type_name_of(nb::handle object) { return nb::inst_name(object).c_str(); }

Number number_from(nb::handle object, const std::string& name) {
  PyObject* given = object.ptr();
  if (PyFloat_CheckExact(given)) return PyFloat_AsDouble(given);
  // An array of one element would convert too, but only by waiting for its GPU.
  if (PyLong_CheckExact(given) || !ArrayLibrary::of(object)) {
    if (PyIndex_Check(given)) {
      int overflow = 0;
      const long long value = PyLong_AsLongLongAndOverflow(given, &overflow);
      if (overflow == 0 && !PyErr_Occurred()) return value;
      PyErr_Clear();
      const nb::object whole = nb::steal(PyNumber_Index(given));
      const unsigned long long large = whole.is_valid() ? PyLong_AsUnsignedLongLong(whole.ptr()) : 0;
      if (!PyErr_Occurred()) return large;
      PyErr_Clear();
      if (overflow != 0) refuse("the argument '{}' is an integer of more than 64 bits", name);
    }
    const double value = PyFloat_AsDouble(given);
    if (!PyErr_Occurred()) return value;
    PyErr_Clear();
  }
  refuse("the argument '{}' must be a number, but is a {}", name, type_name_of(object));
}

void* first_element(const DLTensor& tensor) { return static_cast<char*>(tensor.data) + tensor.byte_offset; }

/// Whether each of the array's elements is a byte that holds two of `dtype`.
bool holds_pairs(const DLTensor& tensor, DType dtype) {
  return is_packed(dtype) && tensor.ndim > 0 && tensor.dtype.bits * tensor.dtype.lanes == 8;
}

bool suits(const DLTensor& tensor, DType dtype) {
  const std::optional<DType> given = runtime::dtype_from_dlpack(tensor.dtype);
  return given == dtype || (given == u8 && holds_pairs(tensor, dtype));
}

void describe_in(Tensor& tensor, const Device& device, const ArrayView& view, DType dtype) {
  const DLTensor& given = view.tensor;
  const std::span<const index_t> shape(given.shape, given.ndim);
  const Shape dense = given.strides ? Shape() : runtime::dense_strides({shape.begin(), shape.end()});
  const std::span<const index_t> strides(given.strides ? given.strides : dense.data(), given.ndim);
  if (!holds_pairs(given, dtype))
    return device.backend().borrow_into(tensor, first_element(given), shape, strides, dtype, view.is_read_only);
  Shape halves(shape.begin(), shape.end());
  Shape steps(strides.begin(), strides.end());
  runtime::count_halves(halves, steps);
  device.backend().borrow_into(tensor, first_element(given), halves, steps, dtype, view.is_read_only);
}

Tensor blank_tensor(const Device& device) { return device.backend().borrow(nullptr, {}, {}, u8, false); }

std::string dtype_name_of(nb::handle array) { return nb::str(nb::getattr(array, "dtype", nb::none())).c_str(); }

/// "softmax(x, scale, *, y)"
std::string usage_of(const Kernel& kernel) {
  std::string inputs;
  std::string outputs;
  for (const ParameterInfo& parameter : kernel.parameters())
    (parameter.role == Role::output ? outputs : inputs) += ", " + parameter.name;
  const std::string all = inputs + (outputs.empty() ? "" : ", *" + outputs);
  return fmt::format("{}({})", kernel.program().name(), all.empty() ? all : all.substr(2));
}

}  // namespace

Call::Call(Kernel& kernel, nb::handle args, nb::handle kwargs)
    : kernel_(kernel),
      parameters_(kernel.parameters()),
      slots_(parameters_.size() + kernel.dims().size()),
      tensors_(std::move(kernel.spare_tensors)),
      arguments_(std::move(kernel.spare_arguments)) {
  match(args, kwargs);
  find_place();
  device_ = &kernel.device(place_);
  tensors_.reserve(parameters_.size());
  arguments_.assign(parameters_.size(), Argument(Number(), Location()));
  bool needs_shapes = has_dims_;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const auto [object, library] = slots_[i];
    const ParameterInfo& parameter = parameters_[i];
    if (!object) {
      needs_shapes = true;
    } else if (!library) {
      arguments_[i].number = number_from(object, parameter.name);
    } else {
      library->check(object, parameter.name, parameter.role != Role::input);
      const ArrayView view = library->view(object, parameter.name, place_, stream_, *leader_);
      arguments_[i].tensor = &borrow(view, object, parameter);
    }
  }
  if (!needs_shapes) return;
  const std::shared_ptr<const std::vector<Shape>> all = shapes();
  for (size_t i = 0; i < parameters_.size(); ++i)
    if (!slots_[i].object) allocate_output(i, (*all)[i]);
}

Call::~Call() {
  kernel_.spare_tensors = std::move(tensors_);
  kernel_.spare_arguments = std::move(arguments_);
}

void Call::match(nb::handle args, nb::handle kwargs) {
  std::fill_n(slots_.data(), parameters_.size() + kernel_.dims().size(), Slot{});
  const std::vector<size_t>& positional = kernel_.positional();
  const size_t count = PyTuple_Size(args.ptr());
  if (count > positional.size())
    refuse("{} takes {} arguments by position, but was given {}; an Out is passed by name", usage_of(kernel_),
           positional.size(), count);
  for (size_t i = 0; i < count; ++i) slots_[positional[i]].object = PyTuple_GetItem(args.ptr(), i);

  PyObject* keyword = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; kwargs.is_valid() && PyDict_Next(kwargs.ptr(), &at, &keyword, &value);) {
    const std::optional<size_t> index = kernel_.index_of(keyword);
    if (!index) refuse("{} has no parameter or dim named '{}'", usage_of(kernel_), nb::str(keyword).c_str());
    if (slots_[*index].object) refuse("the argument '{}' is given twice", parameters_[*index].name);
    const bool is_dim = *index >= parameters_.size();
    has_dims_ |= is_dim;
    if (value != Py_None || is_dim || parameters_[*index].role != Role::output) slots_[*index].object = value;
  }
  for (const size_t index : positional)
    if (!slots_[index].object) refuse("{} is missing the argument '{}'", usage_of(kernel_), parameters_[index].name);
}

void Call::find_place() {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    Slot& slot = slots_[i];
    if (!slot.object || parameters_[i].role == Role::scalar) continue;
    slot.library = ArrayLibrary::of(slot.object);
    if (!slot.library)
      refuse("the argument '{}' must be an array of {}, but is a {}", parameters_[i].name,
             array_dtype_name(parameters_[i].dtype), type_name_of(slot.object));
    if (leader_) continue;
    first_array_ = nb::borrow(slot.object);
    leader_ = slot.library;
    place_ = leader_->place_of(first_array_, parameters_[i].name);
    stream_ = leader_->stream_of(first_array_, place_);
  }
}

const Tensor& Call::borrow(const ArrayView& view, nb::handle array, const ParameterInfo& parameter) {
  if (!suits(view.tensor, parameter.dtype))
    refuse(
        "the argument '{}' has dtype {}, but must have dtype {}{}", parameter.name, dtype_name_of(array),
        array_dtype_name(parameter.dtype),
        is_packed(parameter.dtype) ? fmt::format(", with two of {} in each byte", python_name(parameter.dtype)) : "");
  if (view.capsule.is_valid()) capsules_.push_back(view.capsule);
  if (tensor_count_ == tensors_.size()) tensors_.push_back(blank_tensor(*device_));
  describe_in(tensors_[tensor_count_], *device_, view, parameter.dtype);
  return tensors_[tensor_count_++];
}

Tensor Call::borrow_extra(nb::handle array, const std::string& name) {
  const ArrayLibrary* library = ArrayLibrary::of(array);
  if (!library) refuse("the argument '{}' must be an array, but is a {}", name, type_name_of(array));
  library->check(array, name, false);
  const Place place = library->place_of(array, name) == host ? host : place_;
  const ArrayView view = library->view(array, name, place, stream_, leader_ ? *leader_ : *library);
  const std::optional<DType> dtype = runtime::dtype_from_dlpack(view.tensor.dtype);
  if (!dtype) refuse("the argument '{}' has dtype {}, which Tilepp does not have", name, dtype_name_of(array));
  capsules_.push_back(view.capsule);
  const Device device = place == host ? Device::open({.kind = DeviceKind::reference}) : *device_;
  Tensor tensor = blank_tensor(device);
  describe_in(tensor, device, view, *dtype);
  return tensor;
}

std::shared_ptr<const std::vector<Shape>> Call::shapes() {
  const size_t count = parameters_.size();
  const auto name_at = [&](size_t i) -> auto& { return i < count ? parameters_[i].name : kernel_.dims()[i - count]; };
  const auto tensor_at = [&](size_t i) { return i < count ? arguments_[i].tensor : nullptr; };
  const auto number_at = [&](size_t i) {
    return i < count ? arguments_[i].number : number_from(slots_[i].object, name_at(i));
  };

  // Inferring takes longer than a launch, and a model calls with the same few shapes.
  std::vector<int64_t> key;
  key.reserve(64);
  for (size_t i = 0; i < count + kernel_.dims().size(); ++i) {
    if (!slots_[i].object) continue;
    if (const Tensor* tensor = tensor_at(i)) {
      key.insert(key.end(), {static_cast<int64_t>(i), tensor->rank()});
      key.insert(key.end(), tensor->shape().begin(), tensor->shape().end());
    } else {
      const Number number = number_at(i);
      key.insert(key.end(), {static_cast<int64_t>(i), static_cast<int64_t>(number.dtype), number.as_signed});
    }
  }
  if (const auto found = kernel_.known_shapes.find(key); found != kernel_.known_shapes.end()) return found->second;

  std::map<std::string, Shape> given;
  std::map<std::string, Number> values;
  for (size_t i = 0; i < count + kernel_.dims().size(); ++i) {
    if (tensor_at(i)) given.emplace(name_at(i), tensor_at(i)->shape());
    if (!tensor_at(i) && slots_[i].object) values.emplace(name_at(i), number_at(i));
  }
  const auto infer = [&] {
    return std::make_shared<std::vector<Shape>>(infer_shapes(kernel_.program(), given, values));
  };
  constexpr size_t most_known = 256;
  if (kernel_.known_shapes.size() == most_known) kernel_.known_shapes.clear();
  return kernel_.known_shapes.emplace(key, guarded(kernel_.source(), infer, "ArgumentError")).first->second;
}

void Call::allocate_output(size_t index, const Shape& shape) {
  const ParameterInfo& parameter = parameters_[index];
  if (!leader_) {
    first_array_ = nb::module_::import_("tilepp._arrays").attr("default_array")(parameter.name.c_str());
    leader_ = ArrayLibrary::of(first_array_);
  }
  const nb::object& array = outputs_.emplace_back(leader_->empty(first_array_, shape, parameter.dtype, parameter.name));
  const ArrayLibrary* library = ArrayLibrary::of(array);
  if (!library) refuse("the library of the call's first array made a {} for '{}'", type_name_of(array), parameter.name);
  ArrayView view = library->view(array, parameter.name, place_, stream_, *leader_);
  // Nobody has seen the array yet, so it may be written even if its library's arrays never change.
  view.is_read_only = false;
  const Tensor& tensor = borrow(view, array, parameter);
  arguments_[index].tensor = &tensor;
  // As in the simulator's own memory, an element that the kernel leaves out is then NaN.
  if (place_ == host && tensor.data() && tensor.size() > 0 && tensor.strides() == runtime::dense_strides(shape))
    std::memset(tensor.data(), 0xFF, runtime::byte_size(shape, tensor.dtype(), {}));
}

void* Call::allocate(size_t bytes, Stream stream) {
  const nb::gil_scoped_acquire gil;
  const std::string name = "a temporary";
  nb::object array = leader_->empty(first_array_, {static_cast<index_t>(bytes)}, u8, name);
  ArrayView view = leader_->view(array, name, place_, stream, *leader_);
  temporaries_.emplace_back(std::move(array), std::move(view.capsule));
  return first_element(view.tensor);
}

void Call::release(void* /*memory*/, size_t /*bytes*/, Stream /*stream*/) noexcept {
  // Temporaries end in the reverse order of their making. A library without streams must keep them until the wait.
  const nb::gil_scoped_acquire gil;
  if (leader_->has_streams()) temporaries_.pop_back();
}

nb::object Call::launch() {
  const Module& module = kernel_.module(place_);
  for (size_t i = 0; i < parameters_.size(); ++i)
    if (slots_[i].library && parameters_[i].role != Role::input) slots_[i].library->note_write(slots_[i].object);
  with_arguments([&](std::span<const Argument> arguments) {
    // The simulator checks its own temporaries more closely than it could the caller's.
    module.launch(arguments, {.stream = stream_, .allocator = place_ == host ? nullptr : this}, Location());
    if (place_ != host && !leader_->has_streams()) device_->synchronize();
  });
  if (outputs_.size() < 2) return outputs_.empty() ? nb::none() : outputs_.front();
  nb::list all;
  for (const nb::object& output : outputs_) all.append(output);
  return nb::tuple(all);
}

}  // namespace tilepp::python
