#pragma once

// Arithmetic and wording that tensors and argument checks share.

#include <tilepp/runtime.h>

#include <functional>

#include "ir/function.h"

namespace tilepp::runtime {

/// "(2, 3)"
std::string to_string(const Shape& shape);
/// "(rows, 3)"
std::string to_string(const std::vector<ir::Expr>& shape);

inline constexpr std::string_view why_read_only = "it came from a pointer to const, or DLPack marked it so";

Shape dense_strides(const Shape& shape);
bool is_dense(const Shape& shape, const Shape& strides);
/// Throws if a tensor of a 4-bit dtype would not be dense.
void require_dense_if_packed(const Shape& shape, const Shape& strides, DType dtype, const Location& where);
/// Throws for a negative extent, or a size that no address space holds.
size_t byte_size(const Shape& shape, DType dtype, const Location& where);

/// The least and the greatest offset of a tensor's elements from its first. The tensor is not empty.
struct Reach {
  Reach(const Shape& shape, const Shape& strides, index_t offset = 0);

  /// The bytes that the tensor takes before its first element, and from the start of that element on.
  index_t bytes_before(DType dtype) const { return -low * size_of(dtype); }
  index_t bytes_after(DType dtype) const { return is_packed(dtype) ? high / 2 + 1 : (high + 1) * size_of(dtype); }

  index_t low;
  index_t high;
  bool overflows = false;
};

/// `number` as a `dtype`. Throws, speaking of `name`, if it is an integer type that cannot hold the value.
ir::Scalar to_scalar(const Number& number, DType dtype, std::string_view name, const Location& where);
/// Whether converting `value` to the integer or boolean type `dtype` keeps it.
bool fits(ir::Scalar value, DType dtype);

/// A top-level `T.require(dim == value)`, with the names that the body binds replaced by their values.
struct DimEquation {
  ir::Variable dim;
  ir::Expr value;
  Location where;
};
/// One equation for each dim that is not given but follows from what is. Each needs only the dims before it.
std::vector<DimEquation> solve_dims(const ir::Function& function,
                                    const std::function<bool(const ir::Variable&)>& is_given);

}  // namespace tilepp::runtime
