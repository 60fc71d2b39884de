#include "python/native/arrays.h"

#include <unordered_map>

#include "runtime/shapes.h"

namespace tilepp::python {

/// DLPackExchangeAPI, a table of C functions that an array's type may have from DLPack 1.3 on. They return 0, or else
/// set Python's error. Tensors from `allocate` are not PyTorch's own kind, so it goes unused: `record_stream` would
/// ignore them.
struct ExchangeTable {
  uint32_t major;
  uint32_t minor;
  const ExchangeTable* older;
  void* allocate;
  void* from_object;
  void* to_object;
  int (*describe)(void* object, DLTensor* tensor);  ///< May be null.
  int (*current_stream)(DLDeviceType type, int32_t ordinal, void** stream);
};

namespace {

const ExchangeTable* exchange_table(nb::handle type) {
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), capsule_name)) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  while (table && table->major != 1) table = table->older;
  return table && table->describe ? table : nullptr;
}

Place place_for(int type, int ordinal, const std::string& name) {
  if (type == kDLCPU || type == kDLCUDAHost) return host;
  if ((type == kDLCUDA || type == kDLCUDAManaged) && ordinal >= 0) return ordinal;
  refuse("the argument '{}' is on a device of DLPack's type {}; move it to a CUDA GPU or the CPU", name, type);
}

/// In a `catch` block for what a library raised.
[[noreturn]] void refuse_array(nb::python_error& cause, const std::string& name) {
  if (!cause.matches(PyExc_Exception)) throw;
  const std::string reason = nb::str(cause.value()).c_str();
  refuse("the argument '{}' cannot be read through DLPack: {}", name, reason.substr(0, reason.find('\n')));
}

}  // namespace

std::string name_of_place(Place place) { return place == host ? "cpu" : fmt::format("cuda:{}", place); }

const char* python_name(DType dtype) {
  switch (dtype) {
    case boolean: return "bool";
    case i8: return "int8";
    case i16: return "int16";
    case i32: return "int32";
    case i64: return "int64";
    case u8: return "uint8";
    case u16: return "uint16";
    case u32: return "uint32";
    case u64: return "uint64";
    case f8e4m3: return "float8_e4m3fn";
    case f8e5m2: return "float8_e5m2";
    case f16: return "float16";
    case bf16: return "bfloat16";
    case f32: return "float32";
    case f64: return "float64";
    case f4e2m1: return "float4_e2m1fn";
    case f8e8m0: return "float8_e8m0fnu";
    case i4: return "int4";
    case u4: return "uint4";
  }
  throw InternalError("a dtype has no name in Python");
}

const char* array_dtype_name(DType dtype) {
  return dtype == f4e2m1 ? "float4_e2m1fn_x2" : python_name(is_packed(dtype) ? u8 : dtype);
}

ArrayLibrary::ArrayLibrary(nb::handle type, nb::object adapter)
    : type_(nb::borrow(type)),
      adapter_(std::move(adapter)),
      table_(exchange_table(type)),
      has_streams_(table_ || nb::cast<bool>(adapter_.attr("has_streams"))),
      is_immutable_(nb::cast<bool>(adapter_.attr("is_immutable"))),
      increment_version_(nb::getattr(adapter_, "increment_version", nb::handle())),
      is_neg_(nb::getattr(type, "is_neg", nb::handle())),
      requires_grad_(nb::steal(PyUnicode_InternFromString("requires_grad"))) {}

const ArrayLibrary* ArrayLibrary::of(nb::handle object) {
  // Never destroyed, because Python is gone by then.
  static auto& known = *new std::unordered_map<PyObject*, ArrayLibrary>;
  static const ArrayLibrary* latest = nullptr;
  const nb::handle type = object.type();
  if (latest && latest->type_.is(type)) return latest;
  if (const auto found = known.find(type.ptr()); found != known.end()) return latest = &found->second;
  if (!nb::hasattr(type, "__dlpack__")) return nullptr;
  ArrayLibrary library(type, nb::module_::import_("tilepp._arrays").attr("library_of")(type));
  return &known.emplace(type.ptr(), std::move(library)).first->second;
}

DLTensor ArrayLibrary::exchanged(nb::handle array, const std::string& name) const try {
  DLTensor tensor = {};
  if (table_->describe(array.ptr(), &tensor) != 0) throw nb::python_error();
  return tensor;
} catch (nb::python_error& error) {
  refuse_array(error, name);
}

ArrayView ArrayLibrary::exported(nb::handle array, const std::string& name, nb::handle stream) const try {
  // The capsule is not renamed, so it frees its tensor itself.
  nb::object capsule = adapter_.attr("export")(array, stream);
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto* given =
        static_cast<runtime::VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (given->major != 1) raise_error("Error", fmt::format("its version is {}, and Tilepp reads 1", given->major));
    return {given->dl_tensor, (given->flags & runtime::VersionedTensor::read_only_flag) != 0, std::move(capsule)};
  }
  const auto* given = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!given) throw nb::python_error();
  return {given->dl_tensor, false, std::move(capsule)};
} catch (nb::python_error& error) {
  refuse_array(error, name);
}

Place ArrayLibrary::place_of(nb::handle array, const std::string& name) const {
  if (table_) {
    const DLDevice device = exchanged(array, name).device;
    return place_for(device.device_type, device.device_id, name);
  }
  nb::object device;
  try {
    device = array.attr("__dlpack_device__")();
  } catch (nb::python_error& error) {
    refuse_array(error, name);
  }
  return place_for(nb::cast<int>(nb::int_(device[0])), nb::cast<int>(nb::int_(device[1])), name);
}

Stream ArrayLibrary::stream_of(nb::handle array, Place place) const {
  if (place == host || !has_streams_) return nullptr;
  if (!table_) return reinterpret_cast<Stream>(nb::cast<uintptr_t>(adapter_.attr("stream")(array)));
  void* stream = nullptr;
  if (table_->current_stream(kDLCUDA, place, &stream) != 0) throw nb::python_error();
  return static_cast<Stream>(stream);
}

ArrayView ArrayLibrary::view(nb::handle array, const std::string& name, Place place, Stream stream,
                             const ArrayLibrary& leader) const {
  const auto expect_place = [&](Place found) {
    if (found != place)
      refuse("the argument '{}' is on {}, but the call's first array is on {}; move one of them", name,
             name_of_place(found), name_of_place(place));
  };
  // The table orders nothing, so it serves only where the stream is this library's own.
  if (table_ && (table_ == leader.table_ || place == host)) {
    const DLTensor tensor = exchanged(array, name);
    expect_place(place_for(tensor.device.device_type, tensor.device.device_id, name));
    return {tensor};
  }
  expect_place(place_of(array, name));
  if (place == host) return exported(array, name, nb::none());
  constexpr uintptr_t legacy_default_stream = 1;
  return exported(array, name, nb::int_(stream ? reinterpret_cast<uintptr_t>(stream) : legacy_default_stream));
}

nb::object ArrayLibrary::empty(nb::handle like, Shape shape, DType dtype, const std::string& name) const {
  if (is_packed(dtype)) {
    if (shape.empty() || shape.back() % 2 != 0)
      refuse("'{}' has shape {}, but an array holds {} in pairs; make its last extent even", name,
             runtime::to_string(shape), python_name(dtype));
    shape.back() /= 2;
  }
  nb::list extents;
  for (const index_t extent : shape) extents.append(extent);
  return adapter_.attr("empty")(like, extents, array_dtype_name(dtype), name.c_str());
}

void ArrayLibrary::check(nb::handle array, const std::string& name, bool written) const {
  if (written && is_immutable_)
    refuse(
        "the kernel writes the argument '{}', but its library's arrays never change; use an Out, and leave it out "
        "of the call",
        name);
  if (!increment_version_.is_valid()) return;
  // DLPack passes both of these in silence. Only a complex tensor has a conjugate bit, and no parameter takes one.
  if (array.attr(requires_grad_).is(Py_True) && adapter_.attr("is_grad_enabled")().is(Py_True))
    refuse(
        "the argument '{}' needs a gradient, which a plain call would lose; use tilepp.torch_op with a backward "
        "kernel, torch.no_grad() or .detach()",
        name);
  if (is_neg_(array).is(Py_True))
    refuse("the argument '{}' is a view that negates its memory's values; pass its .resolve_neg()", name);
}

void ArrayLibrary::note_write(nb::handle array) const {
  // Autograd then refuses a backward pass that needs the old values.
  if (increment_version_.is_valid()) increment_version_(nb::make_tuple(array));
}

}  // namespace tilepp::python
