#pragma once

// Arrays on the host, for inputs and expected answers. Nothing here uses Tilepp's own arithmetic.

#include <tilepp/tensor.h>

#include <functional>
#include <limits>
#include <string>

namespace tilepp::test {

/// It holds every value of every dtype exactly.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);

inline constexpr Real inf = std::numeric_limits<Real>::infinity();
inline constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();

inline constexpr DType all_dtypes[] = {boolean, i8,     i16,    i32, i64,  u8,  u16, u32,
                                       u64,     f8e4m3, f8e5m2, f16, bf16, f32, f64};

using Index = std::vector<index_t>;

struct Array {
  Shape shape;
  DType dtype = f32;
  std::vector<Real> values;  ///< In row-major order.

  index_t size() const { return std::ssize(values); }
  Real& operator[](index_t position) { return values.at(position); }
  Real operator[](index_t position) const { return values.at(position); }
  bool contains(const Index& index) const;
  Real& at(const Index& index);
  Real at(const Index& index) const;
};

/// `value`, of dtype `from`, converted by the language's rules.
Real converted(Real value, DType from, DType to);
/// The finite ends of a dtype's range.
Real lowest_of(DType dtype);
Real highest_of(DType dtype);

std::string to_string(const Shape& shape);
/// Calls `visit` on each index, in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit);

// These round floats, and wrap integers, to `dtype`.

Array tabulate(const Shape& shape, DType dtype, const std::function<Real(const Index&)>& element);
Array array_of(DType dtype, const std::vector<Real>& values);
Array filled(const Shape& shape, DType dtype, Real value);
/// `first`, `first + 1`, ... in row-major order.
Array counting(const Shape& shape, DType dtype, Real first = 0);
/// From `low` to `high`: sums of small whole numbers are exact in any order. Random, but decided by the arguments.
Array whole_numbers(const Shape& shape, DType dtype, index_t low = -9, index_t high = 9, unsigned seed = 0);
Array mapped(const Array& array, DType dtype, const std::function<Real(Real)>& function);

Array converted(const Array& array, DType to);

struct Monoid {
  Real identity;
  Real (*combine)(Real left, Real right);
};
/// Max and min propagate NaN. `maximum` and `minimum` start from the ends of `accumulator`'s range.
Monoid sum();
Monoid product();
Monoid maximum(DType accumulator = f32);
Monoid minimum(DType accumulator = f32);
Monoid absolute_maximum();

struct ScanOrder {
  int axis = 0;
  bool reverse = false;
  bool exclusive = false;
};
/// Each result is computed exactly and then rounded to `dtype`.
Array scanned(const Array& array, DType dtype, const Monoid& monoid, const ScanOrder& order = {});
Array reduced(const Array& array, DType dtype, const Monoid& monoid, int axis = 0);

}  // namespace tilepp::test
