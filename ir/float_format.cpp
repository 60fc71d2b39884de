#include "ir/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tilepp::ir {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;
  uint64_t largest_finite;
  bool has_infinity;  ///< It is the pattern after `largest_finite`. All later ones are NaN.
  bool saturates;

  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  /// The exponent of the smallest subnormal.
  int least_exponent() const { return 2 - (1 << (exponent_bits - 1)) - fraction_bits; }
  uint64_t overflow() const { return largest_finite + !saturates; }
};

const Format& format_of(DType dtype) {
  static constexpr Format formats[] = {
      {4, 3, 0x7E, false, true}, {5, 2, 0x7B, true, true}, {5, 10, 0x7BFF, true, false}, {8, 7, 0x7F7F, true, false}};
  static constexpr Format e2m1 = {2, 1, 7, false, true};
  return dtype == f4e2m1 ? e2m1 : formats[static_cast<int>(dtype) - static_cast<int>(f8e4m3)];
}

uint64_t shift_right_to_even(uint64_t value, int count) {
  if (count <= 0) return value << -count;
  if (count >= 64) return count == 64 && value > uint64_t{1} << 63;
  const uint64_t kept = value >> count;
  const uint64_t dropped = value - (kept << count);
  const uint64_t half = uint64_t{1} << (count - 1);
  return kept + (dropped > half || (dropped == half && kept % 2 == 1));
}

/// The pattern nearest to `digits * 2^exponent`.
uint64_t encode_magnitude(uint64_t digits, int exponent, const Format& format) {
  if (digits == 0) return 0;
  const int leading = exponent + static_cast<int>(std::bit_width(digits)) - 1;
  const int last_place = std::max(leading - format.fraction_bits, format.least_exponent());
  // The hidden bit, and any carry out of the fraction, add to the exponent field.
  const uint64_t bits = (static_cast<uint64_t>(last_place - format.least_exponent()) << format.fraction_bits) +
                        shift_right_to_even(digits, last_place - exponent);
  return bits > format.largest_finite ? format.overflow() : bits;
}

double decode_magnitude(uint64_t bits, const Format& format) {
  if (format.has_infinity && bits == format.largest_finite + 1) return std::numeric_limits<double>::infinity();
  if (bits > format.largest_finite) return std::numeric_limits<double>::quiet_NaN();
  const uint64_t binade = std::max<uint64_t>(bits >> format.fraction_bits, 1) - 1;
  return std::ldexp(static_cast<double>(bits - (binade << format.fraction_bits)),
                    static_cast<int>(binade) + format.least_exponent());
}

// f8e8m0 is an exponent alone: it has no sign, no zero and no subnormals.
constexpr int e8m0_bias = 127;
constexpr uint64_t e8m0_nan = 0xFF;

uint64_t encode_e8m0(long double value) {
  if (std::isnan(value)) return e8m0_nan;
  const long double magnitude = std::clamp(std::abs(value), 0x1p-127L, 0x1p127L);
  const int exponent = std::ilogb(magnitude);
  // Halfway, the significand is 1.5, whose even neighbour is 2.
  return exponent + e8m0_bias + (std::ldexp(magnitude, -exponent) >= 1.5L);
}

}  // namespace

double decode_narrow(uint64_t bits, DType dtype) {
  if (dtype == f8e8m0)
    return bits == e8m0_nan ? std::numeric_limits<double>::quiet_NaN()
                            : std::ldexp(1.0, static_cast<int>(bits) - e8m0_bias);
  const Format& format = format_of(dtype);
  const double magnitude = decode_magnitude(bits & (format.sign() - 1), format);
  return bits & format.sign() ? -magnitude : magnitude;
}

uint64_t encode_narrow(double value, DType dtype) {
  if (dtype == f8e8m0) return encode_e8m0(value);
  const Format& format = format_of(dtype);
  if (std::isnan(value)) return format.sign() - 1;
  const uint64_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isinf(value)) return sign | format.overflow();
  constexpr int precision = std::numeric_limits<double>::digits;
  int exponent = 0;
  const double digits = std::frexp(std::abs(value), &exponent) * static_cast<double>(uint64_t{1} << precision);
  return sign | encode_magnitude(static_cast<uint64_t>(digits), exponent - precision, format);
}

uint64_t encode_narrow(bool negative, uint64_t magnitude, DType dtype) {
  if (dtype == f8e8m0) return encode_e8m0(static_cast<long double>(magnitude));
  const Format& format = format_of(dtype);
  return (negative ? format.sign() : 0) | encode_magnitude(magnitude, 0, format);
}

uint64_t highest_narrow(DType dtype) {
  return dtype == f8e8m0 ? e8m0_nan - 1 : format_of(dtype).largest_finite + format_of(dtype).has_infinity;
}

}  // namespace tilepp::ir
