// T.read: the host waits for the device, and goes on with an element.

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

TEST(Read, GivesEveryDtypeToAKernel) {
  TestProgram T;
  std::vector<std::pair<Region, Expr>> stores;
  for (const DType dtype : all_dtypes) {
    const Array values = array_of(dtype, {1, lowest_of(dtype), highest_of(dtype)});
    const Region x = T.given(values);
    const Region y = T.expecting(array_of(dtype, {highest_of(dtype), lowest_of(dtype)}));
    stores.emplace_back(y(slice(0, 1)), T.read(x(2)));
    stores.emplace_back(y(slice(1, 1)), T.read(x(1)));
  }
  for (auto block : T.Kernel(1, {.threads = 32}))
    for (const auto& [target, value] : stores) target(0) = value;
  T.check();
}

TEST(Read, EndsAHostLoop) {
  Builder T("collatz");
  const Region n = T.inout("n", {1}, i32);
  const Region steps = T.output("steps", {1}, i64);
  Var count = T.alloc_var(i64);
  T.While([&] { return count < 20 && T.read(n(0)) != 1; },
          [&] {
            T.If(T.read(n(0)) % 2 == 0, [&] {
               for (auto block : T.Kernel(1, {.threads = 32})) n(0) /= 2;
             }).Else([&] {
              for (auto block : T.Kernel(1, {.threads = 32})) n(0) = 3 * n(0) + 1;
            });
            ++count;
          });
  for (auto block : T.Kernel(1, {.threads = 32})) steps(0) = count;
  Runner runner(T.finish());
  runner.check({inout(array_of(i32, {6}), array_of(i32, {1})), out(array_of(i64, {8}))});
  runner.check({inout(array_of(i32, {1}), array_of(i32, {1})), out(array_of(i64, {0}))});
  runner.check({inout(array_of(i32, {27}), array_of(i32, {274})), out(array_of(i64, {20}))});
}

TEST(Read, SizesTemporariesGridsAndLoops) {
  Builder T("sized");
  const Region sizes = T.input("sizes", {2, 3}, i16, {.strided = true});
  const Region total = T.inout("total", {1}, i64);
  const Expr length = T.read(T.transposed(sizes)(slice(2, 2, -1), all)(0, 1));
  const Region squares = T.alloc_global({length}, i64);
  for (auto i : T.Kernel(length, {.threads = 32})) squares(i) = i * i;
  for (auto i : T.Serial(T.read(sizes(0, 0)))) {
    const Expr square = T.read(squares(length - 1 - i));
    for (auto block : T.Kernel(1, {.threads = 32})) total(0) += square;
  }
  Runner runner(T.finish());
  const auto check = [&](Real trips, Real count, Real expected) {
    runner.check({{.before = Array{{2, 3}, i16, {trips, 0, 0, 0, 0, count}}, .strides = {-5, 1}},
                  inout(array_of(i64, {0}), array_of(i64, {expected}))});
  };
  check(2, 11, 100 + 81);
  check(0, 0, 0);
}

TEST(Read, SeesTheBytesOfAView) {
  TestProgram T;
  const Region x = T.given(array_of(u8, {1, 2, 3, 4}));
  T.print("{} {}", T.read(T.view(x, {2}, u16)(1)), T.read(T.view(x(slice(3, 1)), {})()));
  T.check_printed({"1027 4"});
}

TEST(Read, OutsideItsRegionIsAnError) {
  Builder T("outside");
  const Region x = T.input("x", {T.dynamic("n")}, f32);
  const Expr i = T.scalar("i", i64);
  const int line = (T.read(x(slice(1, 3))(i)), __LINE__);
  Runner runner(T.finish());
  const auto of_length = [](index_t length) { return in(counting({length}, f32)); };
  runner.check({of_length(4), number(2)});
  runner.check_error({of_length(9), number(3)}, line, {"T.read at [3] is outside a view of `x`"});
  runner.check_error({of_length(9), number(-1)}, line, {"T.read at [-1]"});
  runner.check_error({of_length(3), number(2)}, line, {"T.read at [2]"});
  runner.check_error({of_length(0), number(0)}, line, {"T.read at [0]"});
}

TEST(Read, IsRefusedInAKernelAndWhereItCouldNotBeSkipped) {
  Builder T("misplaced");
  const Expr n = T.dynamic("n");
  const Region x = T.input("x", {n}, f32);
  EXPECT_THROW(T.While([&] { return n > 0 && T.read(x(0)) > 1; }, [&] { T.Break(); }), Error);
  for (auto block : T.Kernel(1)) EXPECT_THROW(T.read(x(0)), Error);
}

}  // namespace
}  // namespace tilepp::test
