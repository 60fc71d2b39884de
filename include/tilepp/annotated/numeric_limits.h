#pragma once

// std::numeric_limits of the narrow types. Without this, each of their limits would be 0.

#include <tilepp/annotated/types.h>

#include <limits>

#ifdef __TILEPP__
#pragma clang system_header
#endif

namespace tilepp::annotated::builtin {

/// A format without infinity has one NaN, with every bit set, and spends its other top encodings on numbers.
template <class Float, int ExponentBits, int MantissaBits, bool HasInfinity>
class NarrowLimits {
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr unsigned sign = 1U << (ExponentBits + MantissaBits);
  static constexpr unsigned top_exponent = sign - (1U << MantissaBits);
  static constexpr unsigned largest = HasInfinity ? top_exponent - 1 : sign - 2;

  /// The whole part of the decimal logarithm of 2^exponent.
  static constexpr int decimal(int exponent) { return exponent * 30103 / 100000; }

 protected:
  static constexpr Float from_bits(unsigned bits) {
    return __builtin_bit_cast(Float, static_cast<typename Pick<sizeof(Float) == 2, uint16_t, uint8_t>::type>(bits));
  }

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_iec559 = ExponentBits == 5 && MantissaBits == 10;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool has_infinity = HasInfinity;
  static constexpr bool has_quiet_NaN = true;
  static constexpr bool has_signaling_NaN = HasInfinity;
  static constexpr bool traps = false;
  static constexpr bool tinyness_before = false;
  static constexpr std::float_round_style round_style = std::round_to_nearest;
  static constexpr int radix = 2;
  static constexpr int digits = MantissaBits + 1;
  static constexpr int digits10 = decimal(MantissaBits);
  static constexpr int max_digits10 = decimal(digits) + 2;
  static constexpr int min_exponent = 2 - bias;
  static constexpr int min_exponent10 = decimal(1 - bias);
  static constexpr int max_exponent = bias + (HasInfinity ? 1 : 2);
  static constexpr int max_exponent10 = decimal(max_exponent);

  static constexpr Float min() noexcept { return from_bits(1U << MantissaBits); }
  static constexpr Float max() noexcept { return from_bits(largest); }
  static constexpr Float lowest() noexcept { return from_bits(sign | largest); }
  static constexpr Float denorm_min() noexcept { return from_bits(1); }
  static constexpr Float epsilon() noexcept { return from_bits((bias - MantissaBits) << MantissaBits); }
  static constexpr Float round_error() noexcept { return from_bits((bias - 1) << MantissaBits); }
  /// Like `T.infinity`, it is the largest value where the format has no infinity.
  static constexpr Float infinity() noexcept { return from_bits(HasInfinity ? top_exponent : largest); }
  static constexpr Float quiet_NaN() noexcept { return from_bits(sign - 1); }
  static constexpr Float signaling_NaN() noexcept { return from_bits(HasInfinity ? top_exponent + 1 : sign - 1); }
};

/// Most of f4e2m1's limits follow the same rules, but its top encoding is a number.
class Float4Limits : public NarrowLimits<float4_e2m1, 2, 1, false> {
 public:
  static constexpr bool has_quiet_NaN = false;

  static constexpr float4_e2m1 max() noexcept { return from_bits(7); }
  static constexpr float4_e2m1 lowest() noexcept { return from_bits(15); }
  static constexpr float4_e2m1 epsilon() noexcept { return denorm_min(); }
  static constexpr float4_e2m1 round_error() noexcept { return denorm_min(); }
  static constexpr float4_e2m1 infinity() noexcept { return max(); }
};

/// f8e8m0 has no sign, no zero and no subnormals.
class ExponentLimits : public NarrowLimits<float8_e8m0, 8, 0, false> {
 public:
  static constexpr bool is_signed = false;
  static constexpr int min_exponent = -126;
  static constexpr int min_exponent10 = -38;
  static constexpr int max_exponent = 128;

  static constexpr float8_e8m0 min() noexcept { return from_bits(0); }
  static constexpr float8_e8m0 lowest() noexcept { return min(); }
  static constexpr float8_e8m0 denorm_min() noexcept { return min(); }
};

template <class Integer, bool IsSigned>
class NibbleLimits : public std::numeric_limits<typename Pick<IsSigned, int8_t, uint8_t>::type> {
 public:
  static constexpr int digits = 4 - IsSigned;
  static constexpr int digits10 = IsSigned ? 0 : 1;

  static constexpr Integer min() noexcept { return __builtin_bit_cast(Integer, uint8_t{IsSigned ? 8 : 0}); }
  static constexpr Integer max() noexcept { return __builtin_bit_cast(Integer, uint8_t{IsSigned ? 7 : 15}); }
  static constexpr Integer lowest() noexcept { return min(); }
};

}  // namespace tilepp::annotated::builtin

template <>
class std::numeric_limits<tilepp::annotated::half>
    : public tilepp::annotated::builtin::NarrowLimits<tilepp::annotated::half, 5, 10, true> {};
template <>
class std::numeric_limits<tilepp::annotated::bfloat16>
    : public tilepp::annotated::builtin::NarrowLimits<tilepp::annotated::bfloat16, 8, 7, true> {};
template <>
class std::numeric_limits<tilepp::annotated::float8_e4m3>
    : public tilepp::annotated::builtin::NarrowLimits<tilepp::annotated::float8_e4m3, 4, 3, false> {};
template <>
class std::numeric_limits<tilepp::annotated::float8_e5m2>
    : public tilepp::annotated::builtin::NarrowLimits<tilepp::annotated::float8_e5m2, 5, 2, true> {};
template <>
class std::numeric_limits<tilepp::annotated::float4_e2m1> : public tilepp::annotated::builtin::Float4Limits {};
template <>
class std::numeric_limits<tilepp::annotated::float8_e8m0> : public tilepp::annotated::builtin::ExponentLimits {};
template <>
class std::numeric_limits<tilepp::annotated::int4_t>
    : public tilepp::annotated::builtin::NibbleLimits<tilepp::annotated::int4_t, true> {};
template <>
class std::numeric_limits<tilepp::annotated::uint4_t>
    : public tilepp::annotated::builtin::NibbleLimits<tilepp::annotated::uint4_t, false> {};
