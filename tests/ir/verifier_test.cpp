#include "ir/verifier.h"

#include <gmock/gmock.h>

#include "tests/ir/build.h"

namespace tilepp::ir {
namespace {

template <class Subject>
std::string complaint_about(const Subject& subject) {
  try {
    verify(subject);
  } catch (const InternalError& error) {
    return error.what();
  }
  return "none";
}

class Verifier : public testing::Test {
 protected:
  Stmt store(const Expr& value) const { return stmt(Store{element(x, 0), value}); }
  void expect_refused(const Block& body, const std::string& words) const {
    EXPECT_THAT(complaint_about(function_of(x, body)), testing::HasSubstr(words));
  }

  Buffer x = buffer("x", Space::global);
  Buffer tile = buffer("tile", Space::shared);
  Variable i = make_variable("i");
  Variable rounds = make_variable("rounds");
  Variable total = make_variable("total", i64, true);
  Label done = make_label("done");
  Expr zero = constant(0);
};

TEST_F(Verifier, AcceptsARightProgram) {
  const Variable left = make_variable("left");
  const Variable right = make_variable("right");
  const Variable both = make_variable("both");
  const Combiner sum{Combiner::Kind::custom, {left}, {right}, {stmt(Let{both, Expr(left) + right})}, {both}};
  const Stmt loop = serial(i, rounds, {stmt(Assign{total, Expr(total) + i}), stmt(Exit{done})});
  const Stmt launch = kernel({stmt(Allocate{tile}), stmt(Scan{{whole(x)}, {whole(tile)}, 0, false, false, sum}),
                              stmt(Let{total, zero}), stmt(Scope{done, {loop}}), store(total)});
  EXPECT_EQ(complaint_about(function_of(x, {stmt(Let{rounds, constant(3)}), launch})), "none");
  EXPECT_EQ(complaint_about(launch), "none");
}

TEST_F(Verifier, NamesWhatIsOutOfScope) {
  expect_refused({kernel({at(7, Store{element(x, 0), rounds})})},
                 "variable `rounds` is used but never bound, in `x[0] = rounds` from user.cpp:7");
  expect_refused({kernel({stmt(Fill{whole(tile), zero})})}, "buffer `tile` is used but never bound");
  expect_refused({kernel({stmt(Exit{done})})}, "label `done` is used but never bound");
  expect_refused({kernel({parallel(i, {}), store(i)})}, "`i` is used outside its scope");
  expect_refused({kernel({stmt(If{truth(true), {stmt(Let{i, zero})}, {store(i)}})})}, "`i` is used outside its scope");
  expect_refused({stmt(Let{i, i})}, "`i` is used but never bound");
  expect_refused({kernel({parallel(i, {}), parallel(i, {})})}, "`i` is bound twice");
  expect_refused({stmt(Allocate{make_buffer("t", Space::global, f32, {rounds}, {})})}, "`rounds` is used but never");
}

TEST_F(Verifier, ChecksTypesAndShapes) {
  expect_refused({kernel({store(constant(0, f32))})}, "the value is f32 where i64 is needed");
  expect_refused({stmt(If{zero})}, "the condition is i64 where boolean is needed");
  expect_refused({kernel({stmt(Store{element(x, constant(0, i32)), zero})})}, "an index is i32");
  expect_refused({stmt(Let{i, zero}), stmt(Assign{i, zero})}, "`i` is assigned but not mutable");
  expect_refused({stmt(Let{total, zero}), serial(i, total, {})}, "the bound `total` reads");
  const Buffer small = buffer("small", Space::shared, 4);
  expect_refused({kernel({stmt(Allocate{small}), stmt(Copy{whole(x), whole(small), zero})})},
                 "`small` has the wrong shape");
  expect_refused({stmt(Scan{{whole(x)}, {whole(x)}, 1, false, false, {Combiner::Kind::sum}})},
                 "axis 1 is outside rank 1");
}

TEST_F(Verifier, ChecksPlacement) {
  expect_refused({store(zero)}, "the host touches an element of `x`");
  expect_refused({stmt(Allocate{tile})}, "shared memory may not be allocated on the host");
  expect_refused({kernel({kernel({})})}, "kernel may not stand at block level");
  expect_refused({kernel({stmt(Barrier{})})}, "barrier may not stand at block level");
  expect_refused({kernel({parallel(i, {stmt(Fill{whole(x), zero})})})}, "fill may not stand in a Parallel");
  expect_refused({kernel({stmt(Let{total, zero}), parallel(i, {stmt(Assign{total, i})})})},
                 "`total` is assigned in a Parallel but declared outside");
  expect_refused({stmt(Scope{done, {kernel({stmt(Exit{done})})}})}, "its scope is outside");
}

TEST_F(Verifier, TakesOnlyHostNamesAsBoundOutsideAKernel) {
  EXPECT_EQ(complaint_about(kernel({store(rounds), stmt(Barrier{})})), "none");
  EXPECT_THAT(complaint_about(kernel({store(i), stmt(Let{i, zero})})), testing::HasSubstr("`i` is used"));
  EXPECT_THAT(complaint_about(kernel({stmt(Fill{whole(tile), zero})})), testing::HasSubstr("`tile` is used"));
}

TEST_F(Verifier, WantsADeviceKernelToBindEverything) {
  DeviceKernel device{.parameters = {{x}}, .thread = make_variable("thread", i32)};
  device.body = {stmt(Store{pointer_to(x, device.thread), rounds})};
  EXPECT_THAT(complaint_about(device), testing::HasSubstr("variable `rounds` is used but never bound"));
  device.parameters.push_back({.scalar = rounds, .value = constant(3)});
  EXPECT_EQ(complaint_about(device), "none");
  device.body.push_back(parallel(i, {}));
  EXPECT_THAT(complaint_about(device), testing::HasSubstr("parallel may not stand in a thread"));
}

}  // namespace
}  // namespace tilepp::ir
