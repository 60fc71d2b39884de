#include "ir/equality.h"

#include <gmock/gmock.h>

#include "ir/printer.h"
#include "ir/verifier.h"
#include "tests/ir/build.h"

namespace tilepp::ir {
namespace {

class Equality : public testing::Test {
 protected:
  Function program(const Block& body) const { return function_of(x, {kernel(body)}); }
  Stmt store(int64_t index, const Expr& value) const { return stmt(Store{element(x, index), value}); }
  Expr read(int64_t index) const { return load(element(x, index)); }

  void expect_canonical(const Block& written, const Block& canonical) const {
    const Function result = canonicalize(program(written));
    verify(result);
    EXPECT_EQ(first_difference(result, program(canonical)), std::nullopt) << to_string(result);
  }
  void expect_unchanged(const Block& body) const { expect_canonical(body, body); }

  Buffer x = buffer("x", Space::global);
  Variable a = make_variable("a");
  Variable b = make_variable("b");
  Variable v = make_variable("v", i64, true);
  Label done = make_label("done");
  Expr one = constant(1);
};

TEST_F(Equality, IgnoresNamesAndLocations) {
  const Buffer y = buffer("y", Space::global);
  const Function renamed = function_of(y, {kernel({parallel(b, {at(9, Store{element(y, b), b})})})});
  EXPECT_EQ(first_difference(program({parallel(a, {stmt(Store{element(x, a), a})})}), renamed), std::nullopt);
}

TEST_F(Equality, ShowsTheInnermostDifference) {
  const auto nest = [&](int line, const Variable& used) {
    return program({serial(a, one, {serial(b, one, {at(line, Store{element(x, 0), used})})})});
  };
  EXPECT_EQ(first_difference(nest(3, a), nest(4, b)), "`x[0] = a` at user.cpp:3 differs from `x[0] = b` at user.cpp:4");
  EXPECT_THAT(first_difference(program({}), program({store(0, one)})).value(),
              testing::HasSubstr("the end of the block"));
  EXPECT_EQ(first_difference(program({}), function_of(buffer("y", Space::global, 9), {})),
            "parameter `x` differs from `y`");
}

TEST_F(Equality, SeesOptions) {
  const auto scan = [&](bool reverse) {
    return program({stmt(Scan{{whole(x)}, {whole(x)}, 0, reverse, false, {Combiner::Kind::sum}})});
  };
  EXPECT_EQ(first_difference(scan(true), scan(true)), std::nullopt);
  EXPECT_NE(first_difference(scan(true), scan(false)), std::nullopt);
}

TEST_F(Equality, InlinesValuesAndDropsDeadOnes) {
  expect_canonical({stmt(Let{a, read(0)}), stmt(Let{v, a + 1}), stmt(Let{b, read(5)}), store(0, Expr(v) * v)},
                   {store(0, (read(0) + 1) * (read(0) + 1))});
}

TEST_F(Equality, NeverMovesAReadPastAChange) {
  expect_unchanged({stmt(Let{a, read(0)}), store(0, one), store(1, a)});
  expect_unchanged({stmt(Let{a, read(0)}), serial(b, constant(2), {store(0, a + 1)})});
  expect_unchanged({stmt(Let{v, one}), stmt(Let{a, v}), stmt(Assign{v, read(0)}), store(1, Expr(a) + v)});
  expect_unchanged({stmt(Let{a, read(0)}), serial(b, a, {stmt(Print{{{"bounds read no state"}}})})});
}

TEST_F(Equality, KeepsTheSameReadWhateverWasNamedAfterIt) {
  expect_canonical({stmt(Let{v, read(0)}), stmt(Let{b, v + 1}), store(0, one), store(1, b)},
                   {stmt(Let{a, read(0)}), store(0, one), store(1, a + 1)});
}

TEST_F(Equality, DropsScopesThatChangeNothing) {
  const Stmt leave = stmt(Exit{done});
  expect_canonical({stmt(Scope{done, {store(0, one), leave, store(1, one)}})}, {store(0, one)});
  expect_unchanged({stmt(Scope{done, {stmt(If{read(0) < 0, {leave}}), store(1, one)}})});
}

TEST_F(Equality, InlinesIntoTheShapeOfATemporary) {
  const auto clears = [&](const Expr& size, Block body) {
    const Buffer temporary = make_buffer("t", Space::global, i64, {size}, {});
    body.insert(body.end(), {stmt(Allocate{temporary}), stmt(Fill{whole(temporary), one})});
    return canonicalize(function_of(x, body));
  };
  EXPECT_EQ(first_difference(clears(a, {stmt(Let{a, constant(5)})}), clears(constant(5), {})), std::nullopt);
}

}  // namespace
}  // namespace tilepp::ir
