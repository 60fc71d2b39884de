#include "runtime/binder.h"

#include <algorithm>

#include "codegen/tensor_checks.h"
#include "ir/fail.h"
#include "ir/limits.h"
#include "ir/visit.h"
#include "runtime/shapes.h"

namespace tilepp::runtime {
namespace {

const Location& either(const Location& call, const Location& declaration) { return call.line ? call : declaration; }

[[noreturn]] void refuse_count(const ir::Function& function, size_t count, const Location& where) {
  std::string names;
  for (const ir::Parameter& parameter : function.parameters) names += (names.empty() ? "" : ", ") + parameter.name();
  fail(where, "'{}' takes {} argument{} ({}), but was given {}", function.name, function.parameters.size(),
       function.parameters.size() == 1 ? "" : "s", names, count);
}

uint64_t scalar_bits(const ir::Variable& scalar, const Argument& argument, const Location& where) {
  if (argument.tensor)
    fail(where, "the argument '{}' must be a number, of type {}, but is a tensor", scalar->name,
         name_of(scalar->dtype));
  return to_scalar(argument.number, scalar->dtype, scalar->name, where).bits;
}

uint64_t tensor_bits(const ir::BufferNode& declared, const Tensor* tensor, const Backend& device,
                     const Location& where) {
  if (!tensor)
    fail(where, "the argument '{}' must be a tensor of {} with shape {}, but is a number", declared.name,
         name_of(declared.dtype), to_string(declared.shape));
  if (!*tensor)
    fail(where, "the argument '{}' is an empty Tensor handle; assign it a tensor before the call", declared.name);
  if (!device.reaches(*tensor))
    fail(where, "the argument '{}' is on another device ({}) than the module ({}); make both from one Device",
         declared.name, Backend::of(*tensor).name(), device.name());
  if (tensor->dtype() != declared.dtype)
    fail(where, "the argument '{}' has dtype {}, but must have dtype {}; Device::upload converts if given a dtype",
         declared.name, name_of(tensor->dtype()), name_of(declared.dtype));
  if (tensor->shape().size() != declared.shape.size())
    fail(where, "the argument '{}' has shape {}, of rank {}, but must have shape {}, of rank {}", declared.name,
         to_string(tensor->shape()), tensor->rank(), to_string(declared.shape), declared.shape.size());
  return reinterpret_cast<uintptr_t>(tensor->data());
}

/// For a tensor that has the parameter's shape, and not its strides.
std::string advice_on_strides(const ir::Parameter& parameter, const Tensor& tensor) {
  const ir::BufferNode& declared = *parameter.tensor;
  if (is_packed(declared.dtype)) return "a 4-bit tensor is dense, so pass a row-major copy";
  const auto alike = [](const ir::Expr& a, const ir::Expr& b) { return same(a, b); };
  if (!parameter.strided && !std::ranges::equal(declared.strides, ir::row_major_strides(declared.shape), alike))
    return "copy it into a tensor that has them";
  const Shape& strides = tensor.strides();
  if (strides.back() == 1 || tensor.shape().back() == 1)
    return "pass a dense row-major tensor, or declare the parameter strided";
  const char* any_strides = "declare the parameter with a dynamic dim for each stride (.strides or ::Strides)";
  if (strides.size() < 2 || strides.rbegin()[1] != 1)
    return fmt::format("pass a dense row-major copy, or {}", any_strides);
  return fmt::format(
      "it is transposed, so pass the tensor that it was made from and use T.transposed in the program, pass a dense "
      "row-major copy, or {}",
      any_strides);
}

}  // namespace

Binder::Binder(const ir::Function& function, Slots& slots) : function_(function) {
  const std::vector<ir::Parameter>& parameters = function.parameters;
  for (const ir::Parameter& parameter : parameters)
    expected_.push_back({parameter.scalar ? add_variable(parameter.scalar, slots) : slots.add(parameter.stored())});
  for (const bool strides : {false, true})
    for (size_t i = 0; i < parameters.size(); ++i)
      if (parameters[i].tensor) add_sources(i, strides, slots);
  derive_dims(slots);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].tensor) continue;
    expected_[i].shape = resolve(parameters[i].tensor->shape, slots, parameters[i].where);
    expected_[i].strides = resolve(parameters[i].tensor->strides, slots, parameters[i].where);
  }
}

int Binder::add_variable(const ir::Variable& variable, Slots& slots) {
  variables_.push_back(variable);
  return slots.add(variable);
}

void Binder::add_sources(size_t parameter, bool strides, Slots& slots) {
  const ir::Buffer& tensor = function_.parameters[parameter].tensor;
  for (size_t axis = 0; axis < tensor->shape.size(); ++axis) {
    const auto* variable = (strides ? tensor->strides : tensor->shape)[axis].as<ir::Variable>();
    if (variable && !slots.has(*variable))
      sources_.push_back({add_variable(*variable, slots), parameter, axis, strides});
  }
}

void Binder::derive_dims(Slots& slots) {
  for (const DimEquation& equation : solve_dims(function_, [&](const ir::Variable& given) { return slots.has(given); }))
    derived_.push_back({add_variable(equation.dim, slots), HostExpr(equation.value, slots, equation.where)});
  for (const ir::Variable& dim : function_.dims) {
    if (!slots.has(dim))
      fail(function_.where,
           "nothing gives the dim '{}' a value; make it an extent of a tensor parameter, or add T.require({} == ...)",
           dim->name, dim->name);
    dims_.push_back({slots.of(dim), function_.may_be_negative(dim) ? -ir::max_dim : 0});
  }
}

void Binder::bind(std::span<const Argument> arguments, const Backend& device, const Location& call, Frame frame) const
    try {
  const std::vector<ir::Parameter>& parameters = function_.parameters;
  if (arguments.size() != parameters.size()) refuse_count(function_, arguments.size(), either(call, function_.where));
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Location& where = either(call, parameters[i].where);
    frame[expected_[i].slot] = parameters[i].scalar
                                   ? scalar_bits(parameters[i].scalar, arguments[i], where)
                                   : tensor_bits(*parameters[i].tensor, arguments[i].tensor, device, where);
  }
  for (const Source& source : sources_) {
    const Tensor& tensor = *arguments[source.parameter].tensor;
    frame[source.slot] = (source.is_stride ? tensor.strides() : tensor.shape())[source.axis];
  }
  for (const Derived& derived : derived_) frame[derived.slot] = derived.value.bits(frame);
  for (size_t i = 0; i < dims_.size(); ++i)
    if (const auto size = static_cast<int64_t>(frame[dims_[i].slot]); size < dims_[i].least || size > ir::max_dim)
      fail(either(call, function_.where), "these arguments make the dim '{}' {}, but it must be from {} to {}",
           function_.dims[i]->name, size, dims_[i].least, ir::max_dim);
  for (size_t i = 0; i < parameters.size(); ++i)
    if (parameters[i].tensor) check_layout(i, *arguments[i].tensor, either(call, parameters[i].where), frame);
  check_memory(arguments, either(call, function_.where));
} catch (const Error& error) {
  throw ArgumentError(error.where(), error.message());
}

void Binder::check_layout(size_t index, const Tensor& tensor, const Location& where, Frame frame) const {
  const ir::Parameter& parameter = function_.parameters[index];
  const Expected& expected = expected_[index];
  const Shape& shape = tensor.shape();
  bool empty = false;
  bool strides_match = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != expected.shape[axis].integer(frame)) {
      const std::vector<ir::Expr>& declared = parameter.tensor->shape;
      fail(where, "the argument '{}' has shape {}, but must have shape {}{}{}", parameter.name(), to_string(shape),
           to_string(declared), ir::static_shape(declared) ? "" : " = " + to_string(integers(expected.shape, frame)),
           origins_of(declared));
    }
    empty = empty || shape[axis] == 0;
    if (shape[axis] > 1 && tensor.strides()[axis] != expected.strides[axis].integer(frame)) strides_match = false;
  }
  if (!empty && !strides_match)
    fail(where, "the argument '{}' has strides {}, but must have strides {}; {}", parameter.name(),
         to_string(tensor.strides()), to_string(integers(expected.strides, frame)),
         advice_on_strides(parameter, tensor));
}

void Binder::check_memory(std::span<const Argument> arguments, const Location& where) const {
  Scratch<tilepp_checks::Tensor, 16> tensors(arguments.size());
  size_t count = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ir::Parameter& parameter = function_.parameters[i];
    if (!parameter.tensor) continue;
    const Tensor& tensor = *arguments[i].tensor;
    const bool written = parameter.role != ir::Parameter::Role::input;
    if (written && tensor.is_read_only())
      fail(where, "the program writes the argument '{}', but that tensor is read-only: {}", parameter.name(),
           why_read_only);
    tensors[count++] = {
        parameter.name().c_str(), tensor.data(),          width_in_bits(tensor.dtype()) / 8, written, tensor.rank(),
        tensor.shape().data(),    tensor.strides().data()};
  }
  char message[1024];
  if (!tilepp_checks::check(tensors.data(), count, message, sizeof message)) throw Error(where, message);
}

std::string Binder::origins_of(const std::vector<ir::Expr>& shape) const {
  std::string text;
  for (const Source& source : sources_) {
    if (source.is_stride) continue;
    const ir::Buffer& tensor = function_.parameters[source.parameter].tensor;
    const ir::Variable& dim = *tensor->shape[source.axis].as<ir::Variable>();
    if (std::ranges::any_of(shape, [&](const ir::Expr& extent) { return ir::mentions(extent, dim); }))
      text += fmt::format("; {} comes from axis {} of '{}'", dim->name, source.axis, tensor->name);
  }
  return text;
}

}  // namespace tilepp::runtime
