#include "analysis/interval.h"

#include <bit>

namespace tilepp::lower {
namespace {

using ir::Op;
__extension__ using Wide = __int128;

Interval checked(Wide low, Wide high) {
  if (low < INT64_MIN || high > INT64_MAX) return {};
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

/// For a function that is monotonic in each operand.
template <class Function>
Interval corners(const Interval& a, const Interval& b, Function function) {
  const auto [low, high] = std::minmax<Wide>(
      {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)});
  return checked(low, high);
}

Wide floor_quotient(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

Interval divide(Op op, const Interval& a, const Interval& b) {
  // Dividing by 0 is undefined, so a divisor that is not negative is at least 1.
  if (b.low < 0 || b.high < 1) return {};
  const Interval divisor{std::max<int64_t>(b.low, 1), b.high};
  const int64_t largest = b.high - 1;
  switch (op) {
    case Op::div: return corners(a, divisor, [](Wide x, Wide y) { return x / y; });
    case Op::floordiv: return corners(a, divisor, floor_quotient);
    case Op::ceildiv: return corners(a, divisor, [](Wide x, Wide y) { return -floor_quotient(-x, y); });
    case Op::mod: return Interval{-largest, largest}.meet(a.join({0, 0}));
    default: return {0, a.low >= 0 ? std::min(a.high, largest) : largest};
  }
}

Interval bitwise(Op op, const Interval& a, const Interval& b) {
  if (op == Op::bit_and && (a.low >= 0 || b.low >= 0))
    return {0, std::min(a.low >= 0 ? a.high : INT64_MAX, b.low >= 0 ? b.high : INT64_MAX)};
  if (a.low < 0 || b.low < 0) return {};
  return checked(0, (Wide{1} << std::bit_width(static_cast<uint64_t>(a.high | b.high))) - 1);
}

int64_t ceil_log2(int64_t value) {
  return value <= 1 ? 0 : static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(value - 1)));
}

}  // namespace

Interval Interval::of(DType type) {
  if (type == boolean) return {0, 1};
  if (!is_integer(type) || size_of(type) == 8) return {};
  const int64_t values = int64_t{1} << width_in_bits(type);
  return is_signed_integer(type) ? Interval{-values / 2, values / 2 - 1} : Interval{0, values - 1};
}

Interval apply(Op op, const Interval& a, const Interval& b) {
  const Interval count{std::clamp<int64_t>(b.low, 0, 63), std::clamp<int64_t>(b.high, 0, 63)};
  switch (op) {
    case Op::add: return checked(Wide{a.low} + b.low, Wide{a.high} + b.high);
    case Op::sub: return checked(Wide{a.low} - b.high, Wide{a.high} - b.low);
    case Op::neg: return checked(-Wide{a.high}, -Wide{a.low});
    case Op::abs: return checked(std::max<Wide>({0, a.low, -Wide{a.high}}), std::max<Wide>(a.high, -Wide{a.low}));
    case Op::mul: return corners(a, b, [](Wide x, Wide y) { return x * y; });
    case Op::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::shl: return corners(a, count, [](Wide x, Wide y) { return x * (Wide{1} << y); });
    case Op::shr: return corners(a, count, [](Wide x, Wide y) { return x >> y; });
    case Op::ceil_log2: return {ceil_log2(a.low), ceil_log2(a.high)};
    case Op::popcount:
    case Op::clz: return {0, 64};
    case Op::div:
    case Op::floordiv:
    case Op::ceildiv:
    case Op::mod:
    case Op::floormod: return divide(op, a, b);
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return bitwise(op, a, b);
    default: return {};
  }
}

}  // namespace tilepp::lower
