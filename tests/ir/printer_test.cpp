#include "ir/printer.h"

#include <gtest/gtest.h>

#include "tests/ir/build.h"

namespace tilepp::ir {
namespace {

TEST(Printer, UsesOnlyTheParenthesesThatMatter) {
  const Expr a = make_variable("a");
  const Expr b = make_variable("b");
  EXPECT_EQ(to_string(a * b + a - b), "a * b + a - b");
  EXPECT_EQ(to_string(a - (b - a)), "a - (b - a)");
  EXPECT_EQ(to_string((a + 1) * b / (a * b)), "(a + 1) * b / (a * b)");
  EXPECT_EQ(to_string(both(either(a < b, b <= 3), negation(a < 0))), "(a < b || b <= 3) && !(a < 0)");
  EXPECT_EQ(to_string(eq(call(Op::bit_and, {a + 1, b}), 0)), "((a + 1) & b) == 0");
  EXPECT_EQ(to_string(max(cast(a + b, f32), Expr(Scalar::from_double(0.5, f32)))), "max(f32(a + b), 0.5_f32)");
}

TEST(Printer, TellsEqualNamesApart) {
  const Expr first = make_variable("i");
  const Expr lookalike = make_variable("i.1");
  const Expr second = make_variable("i");
  EXPECT_EQ(to_string(first + lookalike + second + first), "i + i.1 + i.2 + i");
}

TEST(Printer, ShowsAViewAsItWasMade) {
  const View matrix = reshaped(whole(buffer("tile", Space::shared, 8, f32)), constants({2, 8}), f16);
  const View part = sliced(transposed(matrix), {{constant(1), constant(3), constant(2)}, {constant(0)}});
  EXPECT_EQ(to_string(part), "transposed(view(tile, f16[2, 8]))[1 +: 3 by 2, 0]");
}

TEST(Printer, ShowsAFunction) {
  const Buffer x = buffer("x", Space::global);
  const Buffer tile = buffer("tile", Space::shared);
  const Variable i = make_variable("i");
  const Stmt report = stmt(Print{{{"\"", "\"\n"}, {i}}});
  const Function function = function_of(
      x,
      {kernel({stmt(Allocate{tile}), stmt(Copy{whole(x), whole(tile), constant(7)}),
               stmt(Scan{{whole(tile)}, {whole(tile)}, 0, true, false, {Combiner::Kind::max}}),
               parallel(i, {stmt(If{i < 3, {stmt(Store{element(x, i), load(element(tile, i + 1))})}, {report}})})})});
  EXPECT_EQ(to_string(function), R"(function f(inout x: i64[8]) {
  for block in kernel(1) threads 128 {
    shared tile: i64[8]
    copy x -> tile fill 7
    scan tile -> tile along 0 reverse with max
    for i in parallel(8) {
      if i < 3 {
        x[i] = tile[i + 1]
      } else {
        print "\"{i}\"\n"
      }
    }
  }
}
)");
}

TEST(Printer, ShowsADeviceKernel) {
  const Buffer x = buffer("x", Space::global);
  const Variable thread = make_variable("thread", i32);
  const DeviceKernel device{.name = "k",
                            .parameters = {{x}},
                            .grid = constants({4}),
                            .threads = 32,
                            .thread = thread,
                            .block = {make_variable("bx", i32)},
                            .body = {stmt(Barrier{}), stmt(Store{pointer_to(x, thread), constant(1)})}};
  EXPECT_EQ(to_string(device), R"(device k(x: i64*)
  block (bx) in grid(4)
  thread thread of 32
{
  barrier
  x@[thread] = 1
}
)");
}

}  // namespace
}  // namespace tilepp::ir
