#include "tests/kernels/array.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilepp::test {
namespace {

struct FloatRange {
  int digits;
  int least_exponent;  ///< Of the smallest subnormal.
  Real highest;
};

FloatRange range_of(DType dtype) {
  switch (dtype) {
    case f4e2m1: return {2, -1, 6};
    case f8e8m0: return {1, -127, 0x1p127L};
    case f8e4m3: return {4, -9, 448};
    case f8e5m2: return {3, -16, 57344};
    case f16: return {11, -24, 65504};
    case bf16: return {8, -133, 0x1.FEp127L};
    case f32: return {24, -149, std::numeric_limits<float>::max()};
    default: return {53, -1074, std::numeric_limits<double>::max()};
  }
}

Real rounded(Real value, DType dtype) {
  const FloatRange range = range_of(dtype);
  if (dtype == f4e2m1 && std::isnan(value)) return range.highest;
  if (dtype == f8e8m0 && !std::isnan(value)) value = std::max(std::abs(value), 0x1p-127L);
  if (std::isfinite(value) && value != 0) {
    const int last_place = std::max(std::ilogb(value) + 1 - range.digits, range.least_exponent);
    value = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  }
  return std::abs(value) > range.highest ? std::copysign(size_of(dtype) == 1 ? range.highest : inf, value) : value;
}

Real wrapped(Real value, DType dtype) {
  if (value >= lowest_of(dtype) && value <= highest_of(dtype)) return std::trunc(value);
  const Real modulus = std::ldexp(1.0L, width_in_bits(dtype));
  value = std::fmod(value, modulus);
  return value < lowest_of(dtype) ? value + modulus : value > highest_of(dtype) ? value - modulus : value;
}

Real fitted(Real value, DType dtype) { return converted(value, i64, dtype); }

index_t position_of(const Index& index, const Shape& shape) {
  index_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + index.at(axis);
  return position;
}

Real larger(Real a, Real b) { return std::isnan(a) || a > b ? a : b; }

}  // namespace

bool Array::contains(const Index& index) const {
  return std::ranges::equal(index, shape, [](index_t i, index_t extent) { return i >= 0 && i < extent; });
}
Real& Array::at(const Index& index) { return values.at(contains(index) ? position_of(index, shape) : size()); }
Real Array::at(const Index& index) const { return values.at(contains(index) ? position_of(index, shape) : size()); }

Real converted(Real value, DType from, DType to) {
  if (to == boolean) return value != 0;
  if (is_float(to)) return from == to ? value : rounded(value, to);
  if (!is_float(from)) return wrapped(value, to);
  return std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest_of(to), highest_of(to));
}

Real lowest_of(DType dtype) {
  return is_float(dtype) ? -highest_of(dtype) : is_signed_integer(dtype) ? -highest_of(dtype) - 1 : 0;
}

Real highest_of(DType dtype) {
  if (is_float(dtype)) return range_of(dtype).highest;
  return dtype == boolean ? 1
                          : static_cast<Real>(~uint64_t{0} >> (64 - width_in_bits(dtype) + is_signed_integer(dtype)));
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const index_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + ")";
}

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.size());
  for (index_t left = std::accumulate(shape.begin(), shape.end(), index_t{1}, std::multiplies()); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

Array tabulate(const Shape& shape, DType dtype, const std::function<Real(const Index&)>& element) {
  Array array{shape, dtype, {}};
  for_each_index(shape, [&](const Index& index) { array.values.push_back(fitted(element(index), dtype)); });
  return array;
}

Array array_of(DType dtype, const std::vector<Real>& values) {
  return tabulate({std::ssize(values)}, dtype, [&](const Index& i) { return values[i[0]]; });
}

Array filled(const Shape& shape, DType dtype, Real value) {
  return tabulate(shape, dtype, [&](const Index&) { return value; });
}

Array counting(const Shape& shape, DType dtype, Real first) {
  return tabulate(shape, dtype, [&](const Index&) { return first++; });
}

Array whole_numbers(const Shape& shape, DType dtype, index_t low, index_t high, unsigned seed) {
  uint64_t state = seed;
  return tabulate(shape, dtype, [&](const Index&) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return static_cast<Real>(low + static_cast<index_t>((state >> 24) % (high - low + 1)));
  });
}

Array mapped(const Array& array, DType dtype, const std::function<Real(Real)>& function) {
  Array result{array.shape, dtype, array.values};
  for (Real& value : result.values) value = fitted(function(value), dtype);
  return result;
}

Array converted(const Array& array, DType to) {
  Array result{array.shape, to, array.values};
  for (Real& value : result.values) value = converted(value, array.dtype, to);
  return result;
}

Monoid sum() {
  return {0, [](Real a, Real b) { return a + b; }};
}
Monoid product() {
  return {1, [](Real a, Real b) { return a * b; }};
}
Monoid maximum(DType accumulator) { return {is_float(accumulator) ? -inf : lowest_of(accumulator), larger}; }
Monoid minimum(DType accumulator) {
  return {is_float(accumulator) ? inf : highest_of(accumulator), [](Real a, Real b) { return -larger(-a, -b); }};
}
Monoid absolute_maximum() {
  return {0, [](Real a, Real b) { return larger(std::abs(a), std::abs(b)); }};
}

Array scanned(const Array& array, DType dtype, const Monoid& monoid, const ScanOrder& order) {
  Array result{array.shape, dtype, array.values};
  const index_t length = array.shape.at(order.axis);
  Shape starts = array.shape;
  starts[order.axis] = 1;
  for_each_index(starts, [&](const Index& start) {
    Index index = start;
    Real total = monoid.identity;
    for (index_t step = 0; step < length; ++step) {
      index[order.axis] = order.reverse ? length - 1 - step : step;
      const Real next = monoid.combine(total, array.at(index));
      result.at(index) = fitted(order.exclusive ? total : next, dtype);
      total = next;
    }
  });
  return result;
}

Array reduced(const Array& array, DType dtype, const Monoid& monoid, int axis) {
  Shape shape = array.shape;
  shape.erase(shape.begin() + axis);
  return tabulate(shape, dtype, [&](const Index& others) {
    Index index = others;
    index.insert(index.begin() + axis, 0);
    Real total = monoid.identity;
    for (; index[axis] < array.shape[axis]; ++index[axis]) total = monoid.combine(total, array.at(index));
    return total;
  });
}

}  // namespace tilepp::test
