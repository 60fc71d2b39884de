// Types, conversions, variables, and when an element is read.

#include <cmath>
#include <random>

#include "dsl/access.h"
#include "ir/equality.h"
#include "ir/visit.h"
#include "tests/dsl/support.h"

namespace tilepp::testing {
namespace {

static_assert(!std::is_convertible_v<Expr, bool> && !std::is_convertible_v<Var, bool> &&
              !std::is_convertible_v<Element, bool>);
static_assert(std::is_assignable_v<Element, int> && std::is_assignable_v<Element, const Element&>);
static_assert(!std::is_assignable_v<Element&, int> && !std::is_assignable_v<Element&, Element>);
static_assert(!std::is_assignable_v<Expr, Expr> && !std::is_assignable_v<Region, Region>);
template <class Target>
concept Accumulates = requires { std::declval<Target>() += 1; };
static_assert(Accumulates<Element> && Accumulates<Var&> && !Accumulates<Element&> && !Accumulates<Expr&>);

using Values = DslTest;

template <class A, class B>
void expect_types_of_cpp(const Expr& any) {
  const Expr a = Builder::cast(any, type_of<A>);
  const Expr b = Builder::cast(any, type_of<B>);
  EXPECT_EQ((a + b).dtype(), type_of<decltype(A() + B())>);
  EXPECT_EQ(Builder::if_then_else(any, a, b).dtype(), type_of<decltype(true ? A() : B())>);
  EXPECT_EQ((-a).dtype(), type_of<decltype(-A())>);
  EXPECT_EQ(Builder::pow(a, b).dtype(), type_of<decltype(std::pow(A(), B()))>);
}

template <class... Types>
void expect_types_of_cpp_for_pairs(const Expr& any) {
  const auto with = [&]<class A>(A) { (expect_types_of_cpp<A, Types>(any), ...); };
  (with(Types()), ...);
}

TEST_F(Values, ConvertAsInCpp) {
  expect_types_of_cpp_for_pairs<bool, int8_t, uint16_t, int, unsigned, int64_t, uint64_t, float, double>(n);
  EXPECT_EQ((T.cast(n, u8) << n).dtype(), i32);
  EXPECT_EQ((n < 1.5).dtype(), boolean);
}

TEST_F(Values, PlainNumbersTakeTheOtherFloatType) {
  EXPECT_EQ((T.cast(n, f32) * 0.5).dtype(), f32);
  EXPECT_EQ((2.0 * T.cast(n, f16)).dtype(), f16);
  EXPECT_EQ(T.pow(T.cast(n, f32), 2).dtype(), f32);
  EXPECT_EQ(T.if_then_else(n > 0, T.cast(n, bf16), 0.0).dtype(), bf16);
  EXPECT_EQ((n * 0.5).dtype(), f64);
  EXPECT_EQ((T.cast(n, f32) * T.cast(0.5, f64)).dtype(), f64);
}

TEST_F(Values, NarrowFloatsWidenOnlyWhenMixed) {
  const auto sum = [&](DType a, DType b) { return (T.cast(n, a) + T.cast(n, b)).dtype(); };
  EXPECT_EQ(sum(f16, f16), f16);
  EXPECT_EQ(sum(f16, bf16), f32);
  EXPECT_EQ(sum(f8e4m3, f8e5m2), f32);
  EXPECT_EQ(sum(f8e4m3, bf16), f32);
  EXPECT_EQ(sum(bf16, f64), f64);
  EXPECT_EQ(sum(i64, f16), f32);
  EXPECT_EQ(sum(f8e5m2, boolean), f32);
  EXPECT_EQ(T.pow(T.cast(n, f16), n).dtype(), f32);
}

TEST_F(Values, NarrowFloatsKeepLargeIntegersAndPlainNumbers) {
  in_kernel([&] {
    const Expr half = T.cast(x(0), f16);
    const Expr one = T.cast(x(2), f32);
    const std::vector<Expr> results = {half / x(1),
                                       half / 100000,
                                       half * 0x1p-30,
                                       half < 1e300,
                                       T.cast(one, f8e4m3) * 1024,
                                       T.max(T.cast(one, f8e5m2), INFINITY),
                                       one * 0x1p-200,
                                       one * 0x1p200,
                                       T.if_then_else(one > 2, half, -0x1p100)};
    for (size_t i = 0; i < results.size(); ++i) y(i) = results[i];
  });
  EXPECT_EQ(run({24992, 100000, 1}, 9),
            (Numbers{0.24992F, 0.24992F, 24992 * 0x1p-30, 1, 1024, INFINITY, 0x1p-200, 0x1p200, -0x1p100}));
}

TEST_F(Values, PlainNumbersInRangeWidenNothing) {
  const Expr half = T.cast(n, f16);
  for (const double number : {0.0, 65504.0, 0x1p-24, -0.1, HUGE_VAL, double{NAN}})
    EXPECT_EQ((half * number).dtype(), f16);
  EXPECT_EQ((T.cast(n, f8e4m3) + 448).dtype(), f8e4m3);
}

TEST_F(Values, Math) {
  in_kernel([&] {
    const Expr v = x(0);
    const Expr nan = T.sqrt(v);
    const std::vector<Expr> results = {v / 2,
                                       v % 2,
                                       T.floordiv(v, 2),
                                       T.clamp(v, -3, 3),
                                       T.popcount(T.cast(v, i8)),
                                       v < 1U,
                                       v >= -7,
                                       T.isnan(nan) + 2 * T.isinf(nan) + 4 * T.isinf(-T.infinity(f16) + v),
                                       T.reinterpret(T.cast(v, f32), u32),
                                       T.fma(v, 2, 0.5),
                                       !v + ~v};
    for (size_t i = 0; i < results.size(); ++i) y(i) = results[i];
  });
  EXPECT_EQ(run({-7}, 11), (Numbers{-3, -1, -4, -3, 6, 0, 1, 5, 0xC0E00000, -13.5, 6}));
}

TEST_F(Values, ASavedElementKeepsItsValue) {
  in_kernel([&] {
    y(0) = 1;
    y(1) = 2;
    auto first = y(0);
    auto doubled = y(1) * 2;
    y(0) = y(1);
    y(1) = first;
    for (auto k : T.Serial(3)) y(0) += doubled + first;
    y(2) = y(1)++;
  });
  EXPECT_EQ(run({}, 3), (Numbers{17, 2, 1}));
}

TEST_F(Values, ACopyOfAVarIsAnotherVariable) {
  in_kernel([&] {
    auto a = T.alloc_var(i32, 1);
    auto b = a;
    const Expr old = a;
    a += 10;
    b <<= 2;
    std::swap(a, b);
    y(0) = a++;
    y(1) = --b;
    b = a;
    a = 2.9;
    y(2) = old;
    y(3) = b;
    y(4) = a;
  });
  EXPECT_EQ(run({}, 5), (Numbers{4, 10, 1, 5, 2}));
}

TEST_F(Values, BoundsAndSlicesKeepTheirFirstValues) {
  in_kernel([&] {
    auto v = T.alloc_var(i32, 3);
    auto part = y(slice(v, v));
    for (auto k : T.Serial(v)) {
      v += 1;
      part(k) = v;
    }
  });
  EXPECT_EQ(run({}, 7), (Numbers{0, 0, 0, 4, 5, 6, 0}));
}

TEST_F(Values, TargetsAreNotLoadedAndSavedValuesAreLoadedOnce) {
  in_kernel([&] {
    T.copy(x(0), y(slice(0, 2)));
    auto unused = x(1) + 1;
    auto v = x(2);
    y(2) = v;
    y(3) = v * v;
    T.atomic_add(y(4), 1);
  });
  EXPECT_EQ(run({1, 2, 3}, 5), (Numbers{1, 2, 3, 9, 1}));
  EXPECT_EQ(loads(), 1);
  EXPECT_EQ(all_of<ir::Atomic>().at(0)->result, nullptr);
}

TEST_F(Values, IndexExpressionsStayExpressions) {
  for (auto block : T.Kernel(n)) {
    const Expr first = block * 4;
    for (auto i : T.Parallel(4)) y(first + i) = x(first + i);
  }
  EXPECT_THAT(all_of<ir::Let>(), ::testing::IsEmpty());
}

/// Reading a tile past its end is an error on the reference interpreter, so these pass only if the guards hold.
class Guards : public DslTest {
 protected:
  Numbers over_tile(const std::function<Expr(const Region&, const Expr&)>& value) {
    in_kernel([&] {
      auto tile = T.alloc_shared({2}, i32);
      T.copy(x, tile);
      for (auto i : T.Parallel(4)) {
        const Expr saved = value(tile, i);
        y(i) = saved;
        y(i) += saved;
      }
    });
    return run({1, 0}, 4);
  }

  static Expr long_sum(const Region& tile, const Expr& i) {
    Expr sum = 0;
    for (int term = 0; term < 500; ++term) sum = sum + tile(i);
    return sum;
  }
};

TEST_F(Guards, ShortOperands) {
  const auto value = [&](auto& tile, auto& i) {
    return (i < 2 && tile(i)) + 10 * (i >= 2 || tile(i)) + T.if_then_else(i < 2, tile(i), 100);
  };
  EXPECT_EQ(over_tile(value), (Numbers{24, 0, 220, 220}));
}

TEST_F(Guards, LongOperands) {
  const auto value = [&](auto& tile, auto& i) {
    const Expr positive = i < 2 && long_sum(tile, i) > 0;
    return T.if_then_else(i >= 2, T.if_then_else(i == 3 || long_sum(tile, i - 1), 7, 8), long_sum(tile, i)) +
           T.if_then_else(i % 2 == 0, positive, 0) + T.if_then_else(i % 3 == 0, positive, 0);
  };
  EXPECT_EQ(over_tile(value), (Numbers{1004, 0, 16, 14}));
}

TEST_F(Guards, LoadsInsideSlices) {
  const auto value = [&](auto& tile, auto& i) { return T.if_then_else(i < 2, x(slice(tile(i), 1))(0), 5); };
  EXPECT_EQ(over_tile(value), (Numbers{0, 2, 10, 10}));
}

TEST_F(Values, LongExpressionsGiveShallowTreesOfLinearSize) {
  uint32_t square = 3;
  in_kernel([&] {
    Expr e = T.cast(x(0), u32);
    for (int k = 0; k < 100; ++k) {
      e = T.if_then_else(x(1) > k, e * e + e + 1, e);
      if (k < 60) square = square * square + square + 1;
    }
    y(0) = e;
    Expr sum = 0;
    for (int k = 0; k < 10000; ++k) sum = sum + x(k % 2);
    y(1) = sum;
  });
  EXPECT_EQ(run({3, 60}, 2), (Numbers{static_cast<double>(square), 5000 * 63}));
  int total = 0;
  for (const ir::Stmt& stmt : statements())
    ir::for_each_operand(stmt, [&](const ir::Expr& operand) {
      EXPECT_LT(operand->size, 200);
      total += operand->size;
    });
  EXPECT_LT(total, 50000);
}

/// Random guarded arithmetic over saved values, with stores in between, beside the same steps on plain numbers.
TEST_F(Values, AgreeWithPlainCppOnRandomPrograms) {
  constexpr size_t cells = 8;
  std::mt19937 random(1);
  std::array<uint32_t, cells> expected = {};
  in_kernel([&] {
    auto tile = T.alloc_shared({cells}, u32);
    T.clear(tile);
    std::vector<std::pair<Expr, uint32_t>> saved = {{T.cast(x(0), u32), 5}};
    const auto recent = [&] { return saved[saved.size() - 1 - random() % std::min<size_t>(saved.size(), 12)]; };
    for (uint32_t step = 0; step < 3000; ++step) {
      const auto [a, known_a] = recent();
      const auto [b, known_b] = recent();
      const uint32_t choice = random() % 40;
      if (choice == 0) {
        tile(a % cells) += b;
        expected[known_a % cells] += known_b;
      } else if (choice < 20) {
        saved.emplace_back(a * 3U + (b ^ step), known_a * 3U + (known_b ^ step));
      } else {
        const uint32_t at = known_a % (2 * cells);
        saved.emplace_back(T.if_then_else(a % (2 * cells) < cells, tile(a % (2 * cells)) + b, b / 3U),
                           at < cells ? expected[at] + known_b : known_b / 3U);
      }
    }
    T.copy(tile, y);
  });
  EXPECT_EQ(run({5}, cells), Numbers(expected.begin(), expected.end()));
}

Program traced_in_order(bool backwards) {
  Builder T("order");
  auto n = T.dynamic("n");
  auto a = T.inout("a", {n}, i32);
  for (auto block : T.Kernel(1)) {
    Expr values[2];
    Region parts[2];
    for (const int i : {int{backwards}, int{!backwards}}) {
      values[i] = a(i);
      parts[i] = T.view(a(slice(a(i + 2), 4)), {a(i + 4)});
    }
    T.copy(parts[0], parts[1]);
    a(0) = values[0] - values[1];
  }
  return T.finish();
}

TEST(Order, OfCppArgumentsLeavesNoMark) {
  EXPECT_EQ(ir::first_difference(traced_in_order(false).function(), traced_in_order(true).function()), std::nullopt);
}

}  // namespace
}  // namespace tilepp::testing
