#include "ir/scalar.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace tilepp::ir {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Format {
  DType dtype;
  int fraction_bits;
  int bias;
  uint64_t last_finite;
  uint64_t sign;

  /// The textbook formula, which also gives the first value past the range.
  double value_of(uint64_t bits) const {
    const int exponent = static_cast<int>(bits >> fraction_bits);
    const double fraction = static_cast<double>(bits % (1U << fraction_bits)) / (1 << fraction_bits);
    return exponent == 0 ? fraction * std::pow(2.0, 1 - bias) : (1 + fraction) * std::pow(2.0, exponent - bias);
  }
};
constexpr Format formats[] = {{f8e4m3, 3, 7, 0x7E, 0x80},
                              {f8e5m2, 2, 15, 0x7B, 0x80},
                              {f16, 10, 15, 0x7BFF, 0x8000},
                              {bf16, 7, 127, 0x7F7F, 0x8000}};

Scalar integer(int64_t value, DType dtype = i32) { return Scalar::from_integer(value, dtype); }
Scalar real(double value, DType dtype = f32) { return Scalar::from_double(value, dtype); }

std::optional<Scalar> apply(Op op, std::initializer_list<Scalar> operands) {
  return evaluate(op, info(op).signature == Signature::comparison ? boolean : operands.begin()->dtype, operands);
}

TEST(Scalar, EveryNarrowPatternDecodes) {
  for (const Format& format : formats) {
    for (uint64_t bits = 0; bits < format.sign; ++bits) {
      const double positive = Scalar{format.dtype, bits}.to_double();
      const double negative = Scalar{format.dtype, bits | format.sign}.to_double();
      const bool is_infinity = bits == format.last_finite + 1 && format.dtype != f8e4m3;
      if (bits > format.last_finite && !is_infinity) {
        ASSERT_TRUE(std::isnan(positive) && std::isnan(negative)) << bits;
        continue;
      }
      ASSERT_EQ(positive, is_infinity ? inf : format.value_of(bits)) << name_of(format.dtype) << " " << bits;
      ASSERT_TRUE(negative == -positive && std::signbit(negative));
    }
  }
}

TEST(Scalar, EveryNarrowMidpointRoundsOnceToEven) {
  for (const Format& format : formats) {
    for (uint64_t low = 0; low <= format.last_finite; ++low) {
      const uint64_t high = low + (low < format.last_finite || size_of(format.dtype) == 2);
      const double middle = (format.value_of(low) + format.value_of(low + 1)) / 2;
      const std::pair<double, uint64_t> cases[] = {{format.value_of(low), low},
                                                   {std::nextafter(middle, 0.0), low},
                                                   {middle, low % 2 == 0 ? low : high},
                                                   {std::nextafter(middle, inf), high}};
      for (const auto& [value, bits] : cases) {
        ASSERT_EQ(real(value, format.dtype).bits, bits) << name_of(format.dtype) << " " << value;
        ASSERT_EQ(real(-value, format.dtype).bits, bits | format.sign);
      }
    }
  }
}

TEST(Scalar, EveryNarrowValuePrintsAsTextThatReadsBack) {
  for (const Format& format : formats)
    for (uint64_t bits = 0; bits <= format.last_finite; ++bits)
      ASSERT_EQ(real(std::stod(to_string(Scalar{format.dtype, bits})), format.dtype).bits, bits);
  EXPECT_EQ(to_string(real(0.1, f16)), "0.1");
  EXPECT_EQ(to_string(real(0.1)), "0.1");
  EXPECT_EQ(to_string(real(-inf, bf16)), "-inf");
  EXPECT_EQ(to_string(integer(-1, u64)), "18446744073709551615");
}

TEST(Scalar, F8SaturatesAndOthersOverflow) {
  EXPECT_EQ(real(inf, f8e4m3).to_double(), 448);
  EXPECT_EQ(real(-inf, f8e5m2).to_double(), -57344);
  EXPECT_EQ(real(1e300, f16).to_double(), inf);
  EXPECT_EQ(real(1e-300, bf16).bits, 0U);
  for (const Format& format : formats) EXPECT_TRUE(std::isnan(real(not_a_number, format.dtype).to_double()));
  EXPECT_EQ(Scalar::highest(f8e5m2).to_double(), inf);
  EXPECT_EQ(Scalar::lowest(f8e4m3).to_double(), -448);
}

TEST(Scalar, WideIntegersRoundOnce) {
  // Through a double, each would lose its last bit and then round down as a tie.
  EXPECT_EQ(integer((int64_t{1} << 60) + (int64_t{1} << 52) + 1, bf16).to_double(), 0x1.02p60);
  EXPECT_EQ(integer((int64_t{1} << 60) + (int64_t{1} << 36) + 1, f32).to_double(), 0x1.000002p60);
  EXPECT_EQ(convert(integer(-1, u64), bf16).to_double(), 0x1p64);
  EXPECT_EQ(integer(INT64_MIN, bf16).to_double(), -0x1p63);
}

TEST(Scalar, FloatsTruncateAndSaturateToIntegers) {
  EXPECT_EQ(real(-2.9, i8).integer(), -2);
  EXPECT_EQ(real(300, i8).integer(), 127);
  EXPECT_EQ(real(-1, u32).bits, 0U);
  EXPECT_EQ(real(0x1p63, i64).integer(), INT64_MAX);
  EXPECT_EQ(real(-inf, i64).integer(), INT64_MIN);
  EXPECT_EQ(real(0x1p63, u64).bits, uint64_t{1} << 63);
  EXPECT_EQ(real(not_a_number, i32).bits, 0U);
  EXPECT_EQ(real(0.5, boolean).bits, 1U);
  EXPECT_EQ(integer(256, boolean).bits, 1U);
}

TEST(Scalar, DivisionsAreRightForEveryPairOfBytes) {
  for (const DType dtype : {i8, u8}) {
    const int low = dtype == i8 ? -128 : 0;
    for (int a = low; a < low + 256; ++a) {
      for (int b = low; b < low + 256; ++b) {
        const auto result = [&](Op op) { return apply(op, {integer(a, dtype), integer(b, dtype)}); };
        if (b == 0) {
          ASSERT_FALSE(result(Op::div) || result(Op::mod) || result(Op::ceildiv));
          continue;
        }
        const int floor = static_cast<int>(std::floor(1.0 * a / b));
        const std::pair<Op, int> cases[] = {{Op::div, a / b},
                                            {Op::mod, a % b},
                                            {Op::floordiv, floor},
                                            {Op::floormod, a - floor * b},
                                            {Op::ceildiv, static_cast<int>(std::ceil(1.0 * a / b))}};
        for (const auto& [op, expected] : cases)
          ASSERT_EQ(result(op), integer(expected, dtype)) << a << " " << info(op).name << " " << b;
      }
    }
  }
}

TEST(Scalar, IntegersWrap) {
  const Scalar least = integer(INT64_MIN, i64);
  EXPECT_EQ(apply(Op::div, {least, integer(-1, i64)}), least);
  EXPECT_EQ(apply(Op::mod, {least, integer(-1, i64)}), integer(0, i64));
  EXPECT_EQ(apply(Op::abs, {least}), least);
  EXPECT_EQ(apply(Op::add, {integer(INT32_MAX), integer(1)}), integer(INT32_MIN));
  EXPECT_EQ(apply(Op::lt, {integer(1, u64), integer(-1, u64)}), integer(1, boolean));
}

TEST(Scalar, BitOperationsSeeTheDtypesWidth) {
  EXPECT_EQ(apply(Op::popcount, {integer(-1, i16)}), integer(16, i16));
  EXPECT_EQ(apply(Op::shr, {integer(-8), integer(1)}), integer(-4));
  EXPECT_EQ(apply(Op::shr, {integer(-8, u32), integer(28, u32)}), integer(15, u32));
  EXPECT_FALSE(apply(Op::shl, {integer(1), integer(32)}));
  EXPECT_FALSE(apply(Op::shl, {integer(1), integer(-1)}));
  for (const auto& [value, log] :
       {std::pair{-5, 0}, {0, 0}, {1, 0}, {2, 1}, {3, 2}, {1 << 21, 21}, {(1 << 21) + 1, 22}})
    EXPECT_EQ(apply(Op::ceil_log2, {integer(value)}), integer(log));
}

TEST(Scalar, FloatsComputeInTheirOwnPrecision) {
  EXPECT_EQ(apply(Op::add, {real(0x1p24), real(1)}), real(0x1p24));
  EXPECT_EQ(apply(Op::add, {real(2048, f16), real(3, f16)}), real(2052, f16));
  EXPECT_EQ(apply(Op::fma, {real(1 + 0x1p-23), real(1 - 0x1p-23), real(-1)}), real(-0x1p-46));
  EXPECT_EQ(apply(Op::round, {real(-2.5)}), real(-3));
  EXPECT_EQ(apply(Op::rint, {real(-2.5)}), real(-2));
}

TEST(Scalar, MinAndMaxPropagateNanAndOrderZeros) {
  for (const DType dtype : {f16, f32, f64}) {
    const Scalar zeros[] = {real(0.0, dtype), real(-0.0, dtype)};
    const Scalar mixed[] = {real(1, dtype), real(not_a_number, dtype)};
    for (const int first : {0, 1}) {
      EXPECT_EQ(apply(Op::max, {zeros[first], zeros[1 - first]}), zeros[0]);
      EXPECT_EQ(apply(Op::min, {zeros[first], zeros[1 - first]}), zeros[1]);
      EXPECT_EQ(apply(Op::max, {mixed[first], mixed[1 - first]}), mixed[1]);
      EXPECT_EQ(apply(Op::min, {mixed[first], mixed[1 - first]}), mixed[1]);
    }
  }
}

}  // namespace
}  // namespace tilepp::ir
