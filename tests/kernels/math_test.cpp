#include <bit>
#include <cmath>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

using E = const Expr&;

struct FloatFunction {
  const char* name;
  Expr (*traced)(E a, E b);
  Real (*exact)(Real a, Real b);
};

#define UNARY(f) {#f, [](E a, E) { return Builder::f(a); }, [](Real a, Real) { return std::f(a); }}
#define BINARY(f) {#f, [](E a, E b) { return Builder::f(a, b); }, [](Real a, Real b) { return std::f(a, b); }}
#define FORMULA(name, formula) \
  {name, [](E a, E b) -> Expr { return formula; }, [](Real a, Real b) -> Real { return formula; }}

// clang-format off
const FloatFunction transcendental[] = {
    UNARY(exp), UNARY(exp2), UNARY(expm1), UNARY(log), UNARY(log2), UNARY(log10), UNARY(log1p), UNARY(sqrt), UNARY(cbrt),
    UNARY(erf), UNARY(erfc), UNARY(sin), UNARY(cos), UNARY(tan), UNARY(asin), UNARY(acos), UNARY(atan), UNARY(sinh),
    UNARY(cosh), UNARY(tanh), BINARY(pow), BINARY(atan2), BINARY(hypot), FORMULA("divide", a / b),
    {"rsqrt", [](E a, E) { return Builder::rsqrt(a); }, [](Real a, Real) { return 1 / std::sqrt(a); }},
};

const FloatFunction exact[] = {
    UNARY(abs), UNARY(floor), UNARY(ceil), UNARY(trunc), UNARY(round), UNARY(rint), BINARY(fmod),
    FORMULA("add", a + b), FORMULA("subtract", a - b), FORMULA("multiply", a * b), FORMULA("negate", -a - -b),
    FORMULA("times_zero", a * 0 + b * 0), FORMULA("minus_itself", a - a + (b - b)), FORMULA("less", a < b),
    FORMULA("at_most", a <= b), FORMULA("greater", a > b), FORMULA("not_less", !(a < b)), FORMULA("at_least", a >= b),
    FORMULA("equal", a == b), FORMULA("unequal", a != b),
    {"isnan", [](E a, E) { return Builder::isnan(a); }, [](Real a, Real) -> Real { return std::isnan(a); }},
    {"isinf", [](E a, E) { return Builder::isinf(a); }, [](Real a, Real) -> Real { return std::isinf(a) != 0; }},
    {"max", [](E a, E b) { return Builder::max(a, b); }, maximum().combine},
    {"min", [](E a, E b) { return Builder::min(a, b); }, minimum().combine},
    {"clamp", [](E a, E) { return Builder::clamp(a, -1, 2); }, [](Real a, Real) { return a < -1 ? -1 : a > 2 ? 2 : a; }},
    {"fma", [](E a, E b) { return Builder::fma(a, b, a); }, [](Real a, Real b) { return a * b + a; }},
    {"copysign", [](E a, E) { return Builder::copysign(a, -1); }, [](Real a, Real) { return -std::abs(a); }},
};
// clang-format on

struct Precision {
  const char* name;
  DType dtype;
  Tolerance tolerance;
  bool fast_math = false;
};

const Precision precisions[] = {
    {"f64", f64, {2e-15, 1e-300}},      {"f32", f32, {1e-6, 1e-38}},   {"fast_f32", f32, {2e-5, 1e-6}, true},
    {"f16", f16, {1e-3, 6e-8}},         {"bf16", bf16, {8e-3, 1e-38}}, {"fast_bf16", bf16, {8e-3, 1e-6}, true},
    {"f8e4m3", f8e4m3, {0.126, 0.002}},
};

class FloatMath : public testing::TestWithParam<Precision> {
 protected:
  /// Each function, on each pair of some plain and some special values.
  static void check(std::span<const FloatFunction> functions, const Tolerance& tolerance) {
    const Precision precision = GetParam();
    const Array values = array_of(
        precision.dtype, {0, -0.0L, 0.25, -0.5, 0.75, 1, -1, 1.5, 2, 2.5, -2.5, 3, 7, -12, inf, -inf, not_a_number});
    const index_t count = values.size();
    TestProgram T({.fast_math = precision.fast_math});
    const Region x = T.given(values);
    for (const FloatFunction& function : functions) {
      const auto answer = [&](const Index& i) { return function.exact(values[i[0] / count], values[i[0] % count]); };
      const Region y = T.expecting(tabulate({count * count}, precision.dtype, answer), function.name, tolerance);
      T.add_step([=, &T] {
        for (auto first : T.Serial(0, count * count, 128))
          for (auto i : T.Parallel(128)) y(first + i) = function.traced(x((first + i) / count), x((first + i) % count));
      });
    }
    T.check();
  }
};

TEST_P(FloatMath, IsClose) { check(transcendental, GetParam().tolerance); }
TEST_P(FloatMath, IsExact) { check(exact, {}); }
INSTANTIATE_TEST_SUITE_P(, FloatMath, testing::ValuesIn(precisions), by_name);

__extension__ using Wide = __int128;

struct IntegerFunction {
  const char* name;
  Expr (*traced)(E a, E b);
  Wide (*exact)(Wide a, Wide b);
};

Wide floor_of(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
Wide least_power_above(Wide a, Wide /*b*/) {
  int power = 0;
  while (Wide{1} << power < a) ++power;
  return power;
}

#undef FORMULA
#define FORMULA(name, formula)                                      \
  {name, [](E a, [[maybe_unused]] E b) -> Expr { return formula; }, \
   [](Wide a, [[maybe_unused]] Wide b) -> Wide { return formula; }}

// clang-format off
const IntegerFunction integer_functions[] = {
    FORMULA("add", a + b), FORMULA("subtract", a - b), FORMULA("negate", -a), FORMULA("divide", a / b),
    FORMULA("remainder", a % b), FORMULA("by_eight", a / 8 * 100 + a % 8), FORMULA("by_seven", a / 7 + a % 7),
    FORMULA("bits", (a & b) ^ (~a | 5)), FORMULA("left", a << (b & 7)), FORMULA("right", a >> (b & 31)),
    FORMULA("less", a < b), FORMULA("at_least", a >= b), FORMULA("logic", (a && b > 3) || !a),
    {"multiply", [](E a, E b) { return a * b; }, [](Wide a, Wide b) -> Wide { return a <= INT64_MAX ? a * b : uint64_t(a) * uint64_t(b); }},
    {"abs", [](E a, E) { return Builder::abs(a); }, [](Wide a, Wide) { return a < 0 ? -a : a; }},
    {"min", [](E a, E b) { return Builder::min(a, b); }, [](Wide a, Wide b) { return a < b ? a : b; }},
    {"max", [](E a, E b) { return Builder::max(a, b); }, [](Wide a, Wide b) { return a < b ? b : a; }},
    {"floordiv", [](E a, E b) { return Builder::floordiv(a, b); }, floor_of},
    {"floormod", [](E a, E b) { return Builder::floormod(a, b); }, [](Wide a, Wide b) { return a - floor_of(a, b) * b; }},
    {"ceildiv", [](E a, E b) { return Builder::ceildiv(a, b); }, [](Wide a, Wide b) { return -floor_of(-a, b); }},
    {"floordiv_by_four", [](E a, E) { return Builder::floordiv(a, 4); }, [](Wide a, Wide) { return floor_of(a, 4); }},
    {"ceildiv_by_four", [](E a, E) { return Builder::ceildiv(a, 4); }, [](Wide a, Wide) { return -floor_of(-a, 4); }},
    {"ceil_log2", [](E a, E) { return Builder::ceil_log2(a); }, least_power_above},
    {"popcount", [](E a, E) { return Builder::popcount(Builder::cast(a, u32)) + Builder::popcount(Builder::cast(a, i64)); },
     [](Wide a, Wide) -> Wide { return std::popcount(uint32_t(a)) + std::popcount(uint64_t(a)); }},
};
// clang-format on

class IntegerMath : public testing::TestWithParam<DType> {};

TEST_P(IntegerMath, IsExactAndWraps) {
  const DType dtype = GetParam();
  const DType promoted = size_of(dtype) < 4 ? i32 : dtype;
  const Array divisors =
      array_of(dtype, {1, -1, 2, 3, -3, 7, -8, 100, highest_of(dtype), highest_of(dtype) - 1, (1 << 21) + 1});
  const Array dividends =
      array_of(dtype, {0, 1, -1, 2, 6, -6, 7, -7, 64, 65, -64, highest_of(dtype), lowest_of(dtype), (1 << 21) + 1});
  const Shape shape{dividends.size(), divisors.size()};
  TestProgram T({.threads = 160});
  const Region a = T.given(dividends);
  const Region b = T.given(divisors);
  for (const IntegerFunction& function : integer_functions) {
    const auto whole_result = [&](const Index& i) {
      return function.exact(static_cast<Wide>(dividends[i[0]]), static_cast<Wide>(divisors[i[1]]));
    };
    // Signed arithmetic must not overflow, but a left shift wraps.
    const auto is_defined = [&](const Index& i) {
      if (!is_signed_integer(promoted) || function.name == std::string_view("left")) return true;
      const auto result = static_cast<Real>(whole_result(i));
      return result >= lowest_of(promoted) && result <= highest_of(promoted) &&
             (dividends[i[0]] != lowest_of(promoted) || divisors[i[1]] != -1);
    };
    const auto answer = [&](const Index& i) { return is_defined(i) ? static_cast<int64_t>(whole_result(i)) : 0; };
    const Region defined = T.given(tabulate(shape, boolean, is_defined), "defined");
    const Region y = T.expecting(tabulate(shape, dtype, answer), function.name);
    T.add_step([=, &T] {
      for (auto flat : T.Parallel(shape[0] * shape[1])) {
        const Expr i = flat / shape[1];
        const Expr j = flat % shape[1];
        y(i, j) = T.if_then_else(defined(i, j), function.traced(a(i), b(j)), 0);
      }
    });
  }
  T.check();
}
INSTANTIATE_TEST_SUITE_P(, IntegerMath, testing::Values(i8, u16, i32, u32, i64, u64), by_name);

TEST(Math, KeepsSubnormalsAndSignedZeros) {
  const Array tiny = array_of(f32, {0x1p-140L, -0x3p-149L, -0.0L, 0.0L});
  const Tolerance signs{.signed_zeros = true};
  TestProgram T;
  const Region x = T.given(tiny);
  const Region doubled = T.expecting(mapped(tiny, f32, [](Real v) { return 2 * v; }), "doubled", signs);
  const Region above = T.expecting(array_of(f32, {0x1p-140L, 0.0L, 0.0L, 0.0L}), "above", signs);
  const Region below = T.expecting(array_of(f32, {-0.0L, -0x3p-149L, -0.0L, -0.0L}), "below", signs);
  T.add_step([&] {
    for (auto i : T.Parallel(4)) {
      doubled(i) = x(i) * 2;
      above(i) = T.max(x(i), 0.0f);
      below(i) = T.min(x(i), -0.0f);
    }
  });
  T.check();
}

TEST(Math, SpellsEveryConstantExactly) {
  TestProgram T;
  const auto expect = [&](DType dtype, const Expr& constant, Real value) {
    const Region y = T.expecting(filled({3}, dtype, value), name_of(dtype), {.signed_zeros = is_float(dtype)});
    T.add_step([&T, y, constant] { T.fill(y, constant); });
  };
  expect(i64, INT64_MIN, INT64_MIN);
  expect(i32, INT32_MIN, INT32_MIN);
  expect(u64, UINT64_MAX, UINT64_MAX);
  expect(i8, -128, -128);
  expect(boolean, true, 1);
  for (const DType dtype : {f8e4m3, f16, bf16, f32, f64})
    for (const double value : {0.1, -0.0, 1e-40, -HUGE_VAL, double{NAN}}) expect(dtype, value, value);
  T.check();
}

TEST(Math, PassesScalarsOfEveryDtype) {
  TestProgram T;
  for (const DType dtype : all_dtypes) {
    const Number value = is_float(dtype)            ? Number(-1.3)
                         : is_signed_integer(dtype) ? Number(static_cast<int64_t>(lowest_of(dtype)))
                                                    : Number(static_cast<uint64_t>(highest_of(dtype)));
    const Real expected = is_float(dtype) ? -1.3 : is_signed_integer(dtype) ? lowest_of(dtype) : highest_of(dtype);
    const Expr scalar = T.unknown(value, dtype);
    const Region y = T.expecting(filled({1}, dtype, expected), name_of(dtype));
    T.add_step([y, scalar] { y(0) = scalar; });
  }
  T.check();
}

TEST(Math, Reinterprets) {
  TestProgram T;
  const auto expect = [&](DType dtype, Real value, Real bits) {
    const DType word = integer_type(size_of(dtype), true);
    const Region x = T.given(filled({1}, dtype, value));
    const Region y = T.expecting(filled({1}, word, bits), name_of(dtype));
    const Region back = T.expecting(filled({1}, dtype, -value), name_of(dtype));
    T.add_step([=, &T] {
      y(0) = T.reinterpret(x(0), word);
      back(0) = T.reinterpret(T.cast(y(0) ^ static_cast<int64_t>(lowest_of(word)), word), dtype);
    });
  };
  expect(f8e5m2, -1.5, 0xBE);
  expect(f16, -1.5, 0xBE00);
  expect(bf16, -1.5, 0xBFC0);
  expect(f32, -1.5, 0xBFC00000);
  expect(f64, -1.5, 0xBFF8000000000000);
  T.check();
}

TEST(Math, MinAndMaxKeepAnInfinityOfEightBits) {
  TestProgram T;
  const Region codes = T.given(array_of(u8, {0x7C, 0xFC, 0xBE}));
  const Region y = T.expecting(array_of(u8, {0x7C, 0xFC, 0xBE, 0xBE}));
  T.add_step([&] {
    const auto x = [&](int i) { return T.reinterpret(codes(i), f8e5m2); };
    int i = 0;
    for (const Expr& result : {T.max(x(0), x(2)), T.min(x(2), x(1)), T.min(x(0), x(2)), T.max(x(1), x(2))})
      y(i++) = T.reinterpret(result, u8);
  });
  T.check();
}

TEST(Math, KeepsWhatACastOfAnIndexLoses) {
  TestProgram T;
  for (const DType through : {boolean, i8, u8, u16, u32, bf16}) {
    const auto answer = [&](const Index& i) { return converted(i[0] * 7 - 300, i64, through) + 1; };
    const Region y = T.expecting(tabulate({128}, i64, answer), name_of(through));
    T.add_step([=, &T] {
      for (auto i : T.Parallel(128)) y(i) = T.cast(T.cast(i * 7 - 300, through), i64) + 1;
    });
  }
  T.check();
}

TEST(Math, DoesNotNarrowWideValues) {
  const Array values = whole_numbers({300}, i32);
  TestProgram T;
  const Expr n = T.dynamic("n");
  const Expr far = T.unknown(int64_t{1} << 32);
  const Region x = T.given(values, "x", {n});
  const auto big = [&](const Index& i) { return i[0] * 1'000'000'007 + values[i[0] * 1'000'000'007 % 300]; };
  const Region y = T.expecting(tabulate({300}, i64, big), "y", {}, {n});
  const Region z = T.expecting(tabulate({300}, i64, [](const Index& i) { return i[0] * i[0] * i[0] * 300 * 300 / 7; }),
                               "z", {}, {n});
  const Region outside = T.changing(filled({300}, i32, 1), filled({300}, i32, 0), "outside", {n});
  const Expr area = T.let(n * n, "area");
  for (auto block : T.Kernel(T.ceildiv(n, 128))) {
    for (auto i : T.Parallel(128)) {
      const Expr at = T.let(block * 128 + i, "at");
      const Expr large = T.let(at * 1'000'000'007, "large");
      y(at) = large + x(large % n);
      z(at) = at * at * at * area / 7;
      outside(at) = x(at + far) + x(at - far);
      outside(at + far) = 9;
    }
  }
  T.check(thorough);
}

}  // namespace
}  // namespace tilepp::test
