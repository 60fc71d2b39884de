#include "sim/instructions/float_format.h"

#include <algorithm>
#include <cfenv>

namespace tilepp::sim {
namespace {

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

int fraction_bits_of(Type::Kind kind) {
  switch (kind) {
    case Type::f32: return 23;
    case Type::tf32:
    case Type::f16: return 10;
    case Type::bf16: return 7;
    case Type::ue4m3:
    case Type::e4m3: return 3;
    case Type::e5m2: return 2;
    case Type::e2m1: return 1;
    case Type::ue8m0: return 0;
    default: Decoder::reject("expected a floating-point type");
  }
}

// ue8m0 is an exponent alone. It has no zero, and its last code is NaN.
uint64_t encode_exponent(double magnitude, const FloatFormat::Options& options) {
  if (std::isnan(magnitude)) return 255;
  int exponent = std::clamp(std::ilogb(magnitude), -127, 128);
  if (options.rounding == Rounding::up && magnitude > power_of_two(exponent)) ++exponent;
  return std::min(exponent + 127, options.stays_finite ? 254 : 255);
}

}  // namespace

Rounding decode_rounding(Decoder& decoder) {
  return static_cast<Rounding>(std::max(decoder.take_one({"rn", "rz", "rm", "rp", "rna"}), 0));
}

Action with_rounding(Rounding rounding, Action action) {
  if (rounding == Rounding::nearest) return action;
  if (rounding == Rounding::away) Decoder::reject(".rna is only for conversions to tf32");
  const int mode = rounding == Rounding::zero ? FE_TOWARDZERO : rounding == Rounding::down ? FE_DOWNWARD : FE_UPWARD;
  // The compiler cannot move arithmetic out of the indirect call.
  return [mode, action = std::move(action)](Warp& warp, Mask mask) {
    std::fesetround(mode);
    action(warp, mask);
    std::fesetround(FE_TONEAREST);
  };
}

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::nearest: return std::nearbyint(value);
    case Rounding::zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    case Rounding::up: return std::ceil(value);
    default: return std::round(value);
  }
}

double round_to_odd(double value, double error) {
  if (error == 0 || !std::isfinite(value) || (bits_of(value) & 1) != 0) return value;
  return std::nextafter(value, error * HUGE_VAL);
}

// The product of narrow values is exact in a double, and the sum's error is found by Knuth's two-sum.
double narrow_fma(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double taken = sum - product;
  return round_to_odd(sum, (product - (sum - taken)) + (c - taken));
}

FloatFormat::FloatFormat(Type type, Options options)
    : type_(type),
      options_(options),
      is_native_(type.kind == Type::f64 || (type.kind == Type::f32 && options.rounding == Rounding::nearest &&
                                            !options.flushes && !options.stays_finite)) {
  if (is_native_) return;
  fraction_bits_ = fraction_bits_of(type.kind);
  padding_bits_ = type.kind == Type::tf32 ? 13 : 0;
  const int exponent_bits = type.bits - 1 - fraction_bits_ - padding_bits_;
  min_exponent_ = 2 - (1 << (exponent_bits - 1));
  largest_finite_ = (((uint64_t{1} << exponent_bits) - 1) << fraction_bits_) - 1;
  // e4m3 has no infinity, and one NaN. e2m1 has neither.
  if (fraction_bits_ == 3) largest_finite_ = 0x7e;
  if (type.kind == Type::e2m1) largest_finite_ = 7;
}

double FloatFormat::decode_in_software(uint64_t bits) const {
  if (type_.kind == Type::ue8m0) return bits % 256 == 255 ? NAN : power_of_two(static_cast<int>(bits % 256) - 127);
  const uint64_t code = (bits & (type_.top_bit() - 1)) >> padding_bits_;
  const int biased = static_cast<int>(code >> fraction_bits_);
  double magnitude = 0;
  if (code > largest_finite_) {
    magnitude = code == largest_finite_ + 1 && fraction_bits_ != 3 ? HUGE_VAL : NAN;
  } else if (biased != 0 || !options_.flushes) {
    const int steps = std::max(biased - 1, 0);
    const auto significand = static_cast<int64_t>(code) - (int64_t{steps} << fraction_bits_);
    magnitude = static_cast<double>(significand) * power_of_two(min_exponent_ + steps - fraction_bits_);
  }
  return (bits & type_.top_bit()) != 0 ? -magnitude : magnitude;
}

uint64_t FloatFormat::encode_magnitude(double value) const {
  if (std::isinf(value)) return largest_finite_ + (options_.stays_finite ? 0 : 1);
  const int exponent = std::max(static_cast<int>(bits_of(std::fabs(value)) >> 52) - 1023, min_exponent_);
  const double significand = round_to_integer(value * power_of_two(fraction_bits_ - exponent), options_.rounding);
  // A significand that rounds up to the next power of two carries into the exponent.
  const uint64_t code = (static_cast<uint64_t>(exponent - min_exponent_) << fraction_bits_) +
                        static_cast<int64_t>(std::fabs(significand));
  if (options_.flushes && code >> fraction_bits_ == 0) return 0;
  const bool rounds_inward =
      options_.rounding == Rounding::zero || options_.rounding == (value > 0 ? Rounding::down : Rounding::up);
  return std::min(code, largest_finite_ + (options_.stays_finite || rounds_inward ? 0 : 1));
}

uint64_t FloatFormat::encode_in_software(double value) const {
  if (type_.kind == Type::ue8m0) return encode_exponent(std::fabs(value), options_);
  if (std::isnan(value)) return (type_.top_bit() - 1) >> padding_bits_ << padding_bits_;
  return (std::signbit(value) ? type_.top_bit() : 0) | encode_magnitude(value) << padding_bits_;
}

}  // namespace tilepp::sim
