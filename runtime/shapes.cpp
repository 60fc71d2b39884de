#include "runtime/shapes.h"

#include <algorithm>
#include <bit>

#include "ir/fail.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "ir/visit.h"

namespace tilepp::runtime {
namespace {

void add_equations(const ir::Function& function, const ir::Expr& condition, const Location& where,
                   std::vector<DimEquation>& equations) {
  if (const ir::Call* both = ir::as_call(condition, ir::Op::logical_and)) {
    for (const ir::Expr& operand : both->operands) add_equations(function, operand, where, equations);
    return;
  }
  const ir::Call* equal = ir::as_call(condition, ir::Op::eq);
  if (!equal || condition->reads_state) return;
  for (const int side : {0, 1}) {
    const auto* variable = equal->operands[side].as<ir::Variable>();
    if (variable && std::ranges::count(function.dims, *variable) > 0)
      equations.push_back({*variable, equal->operands[1 - side], where});
  }
}

std::vector<DimEquation> dim_equations(const ir::Function& function) {
  std::vector<DimEquation> equations;
  ir::Substitution lets;
  for (const ir::Stmt& stmt : function.body) {
    if (const auto* let = stmt.as<ir::Let>(); let && !let->variable->is_mutable)
      lets.emplace(let->variable, ir::substitute(let->value, lets));
    if (const auto* require = stmt.as<ir::Require>())
      add_equations(function, ir::substitute(require->condition, lets), stmt.where(), equations);
  }
  return equations;
}

}  // namespace

std::string to_string(const Shape& shape) { return to_string(ir::constants(shape)); }

std::string to_string(const std::vector<ir::Expr>& shape) {
  std::string text;
  for (const ir::Expr& extent : shape) text += (text.empty() ? "" : ", ") + ir::to_string(extent);
  return "(" + text + ")";
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  uint64_t stride = 1;  // Unsigned, because the extents of an empty tensor may have any product.
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<index_t>(stride);
    stride *= static_cast<uint64_t>(shape[axis]);
  }
  return strides;
}

bool is_dense(const Shape& shape, const Shape& strides) {
  const Shape dense = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  return true;
}

void require_dense_if_packed(const Shape& shape, const Shape& strides, DType dtype, const Location& where) {
  if (is_packed(dtype) && !is_dense(shape, strides))
    fail(where, "a tensor of {} is dense, but this one has shape {} and strides {}; take the part in the program",
         name_of(dtype), to_string(shape), to_string(strides));
}

Reach::Reach(const Shape& shape, const Shape& strides, index_t offset) : low(offset), high(offset) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    index_t& end = strides[axis] < 0 ? low : high;
    index_t step = 0;
    overflows |= __builtin_mul_overflow(shape[axis] - 1, strides[axis], &step);
    overflows |= __builtin_add_overflow(end, step, &end);
  }
}

size_t byte_size(const Shape& shape, DType dtype, const Location& where) {
  if (std::ranges::any_of(shape, [](index_t extent) { return extent < 0; }))
    fail(where, "the shape {} has a negative extent", to_string(shape));
  if (std::ranges::count(shape, 0) > 0) return 0;
  index_t bytes = size_of(dtype);
  for (const index_t extent : shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      fail(where, "a tensor of {} with shape {} takes more than 2^63 bytes", name_of(dtype), to_string(shape));
  return static_cast<size_t>(is_packed(dtype) ? bytes / 2 + bytes % 2 : bytes);
}

bool fits(ir::Scalar value, DType dtype) {
  const ir::Scalar converted = ir::convert(value, dtype);
  if (is_float(value.dtype)) {
    // The largest 64-bit integers round up to a power of two that they cannot hold.
    return converted.to_double() == value.to_double() && value.to_double() < (dtype == i64 ? 0x1p63 : 0x1p64);
  }
  const auto is_negative = [](ir::Scalar scalar) { return is_signed_integer(scalar.dtype) && scalar.integer() < 0; };
  return converted.bits == value.bits && is_negative(converted) == is_negative(value);
}

ir::Scalar to_scalar(const Number& number, DType dtype, std::string_view name, const Location& where) {
  ir::Scalar value{number.dtype};
  if (number.dtype == u64) value.bits = number.as_unsigned;
  if (number.dtype == f64) value.bits = std::bit_cast<uint64_t>(number.as_double);
  if (number.dtype == i64) value.bits = static_cast<uint64_t>(number.as_signed);
  if (!is_float(dtype) && !fits(value, dtype))
    fail(where, "'{}' is of type {}, which cannot hold {}; pass a whole number from {} to {}", name, name_of(dtype),
         ir::to_string(value), ir::to_string(ir::Scalar::lowest(dtype)), ir::to_string(ir::Scalar::highest(dtype)));
  return ir::convert(value, dtype);
}

std::vector<DimEquation> solve_dims(const ir::Function& function,
                                    const std::function<bool(const ir::Variable&)>& is_given) {
  std::vector<DimEquation> solved;
  const auto is_known = [&](const ir::Variable& variable) {
    return is_given(variable) || std::ranges::count(solved, variable, &DimEquation::dim) > 0;
  };
  const auto solves = [&](const DimEquation& equation) {
    bool has_value = true;
    ir::for_each_node(equation.value, [&](const ir::Expr& node) {
      if (const auto* variable = node.as<ir::Variable>()) has_value = has_value && is_known(*variable);
    });
    return has_value && !is_known(equation.dim);
  };
  const std::vector<DimEquation> equations = dim_equations(function);
  for (auto next = std::ranges::find_if(equations, solves); next != equations.end();
       next = std::ranges::find_if(equations, solves))
    solved.push_back(*next);
  return solved;
}

}  // namespace tilepp::runtime
