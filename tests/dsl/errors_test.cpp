// Each refusal names the user's line, what is wrong, and what to do.

#include <utility>

#include "dsl/access.h"
#include "tests/dsl/support.h"

namespace tilepp::testing {
namespace {

using Errors = DslTest;

/// Inside a kernel, with a shared tile.
class KernelErrors : public DslTest {
 protected:
  Expr block = dsl::open_loop(T.trace(), {dsl::LoopHeader::Kind::kernel, {n}, TILEPP_CALLER})[0];
  Region smem = T.alloc_shared({128}, f32, "smem");
  Region tile = T.alloc_shared({4, 32}, f32, "tile");
  Region flags = T.alloc_fragment({128}, boolean, "flags");
};

Expr add(Expr a, Expr b) { return a + b; }

TEST_F(KernelErrors, Shapes) {
  EXPECT_REFUSED(T.copy(smem, tile), "`smem` has shape (128) and `tile` has shape (4, 32)");
  EXPECT_REFUSED(T.copy(smem, y(slice(0, 96))), "(128) and a slice of `y` has shape (96); slice or view");
  EXPECT_REFUSED(T.copy(tile, y(0)), "shape (4, 32) cannot start at an element of `y`");
  EXPECT_REFUSED(T.atomic_add(smem, tile), "T.atomic_add needs equal shapes");
  EXPECT_REFUSED(tile(1), "takes 2 subscripts, not 1");
  EXPECT_REFUSED(tile(), "takes 2 subscripts, not 0");
  EXPECT_REFUSED(smem(all, 0), "takes 1 subscripts, not 2");
  EXPECT_REFUSED(smem(smem(0)), "an index must be an integer, not f32");
  EXPECT_REFUSED(smem(slice(0, 4, 0)), "the step of a slice of `smem` is 0");
  EXPECT_REFUSED(T.alloc_shared({n}, f32, "s"), "the shape (n) of `s` must be known at compile time");
  EXPECT_REFUSED(T.alloc_fragment({2, -1}, f32, "f"), "(2, -1) of `f` has an extent below 0");
  EXPECT_REFUSED(T.alloc_shared({1L << 40, 1L << 40}, f32), "more bytes than 64 bits can count");
}

TEST_F(KernelErrors, Overruns) {
  EXPECT_REFUSED(smem(128) = 0, "index 128 is outside axis 0 of `smem`, whose shape is (128)");
  EXPECT_REFUSED(y(0) = tile(0, -1), "index -1 is outside axis 1 of `tile`");
  EXPECT_REFUSED(smem(slice(120, 16)), "a slice of 16 elements from 120 is outside axis 0 of `smem`");
  EXPECT_REFUSED(smem(slice(3, 3, -2)), "3 elements from 3 by -2");
  EXPECT_REFUSED(smem(slice(block, 129)), "129 elements from block_x");
  EXPECT_REFUSED(tile(4, all), "index 4 is outside axis 0 of `tile`");
  EXPECT_REFUSED(T.copy(tile(0, all), smem(100)), "32 elements from 100");
}

TEST_F(KernelErrors, Views) {
  EXPECT_REFUSED(T.view(smem, {3, 50}), "`smem` with shape (128) has 128 elements and the shape (3, 50) has 150");
  EXPECT_REFUSED(T.view(smem, {128}, f16), "has 512 bytes and the shape (128) has 256");
  EXPECT_REFUSED(T.view(smem, {-2, -64}), "has an extent below 0");
  EXPECT_REFUSED(T.view(smem(slice(1, 2)), {1}, f64), "multiple of 8 bytes, but starts at byte 4");
  EXPECT_REFUSED(T.view(smem, {512}, boolean), "view it as u8");
  EXPECT_REFUSED(T.transposed(smem), "`smem` has shape (128)");
  auto strided = T.input("strided", {4, 8}, f32, {.strided = true});
  for (const Region& gaps : {tile(all, slice(0, 8)), T.transposed(tile), smem(slice(0, 32, 2)), strided, tile(all, 0),
                             tile(all, slice(0, 16))(slice(0, 2), all)})
    EXPECT_REFUSED(T.view(gaps, {32}), "T.view needs a contiguous region");
  for (const Region& dense : {tile(slice(1, 1), slice(3, 8)), strided(2, all), tile(all, slice(0, 8))(1, all)})
    EXPECT_NO_THROW(T.view(dense, {2, 4}));
}

TEST_F(KernelErrors, ScansAndReductions) {
  EXPECT_REFUSED(T.cumsum(smem, {.dim = 1}), "dim 1 is out of range for `smem`, whose shape is (128); use a dim from");
  EXPECT_REFUSED(T.cummax(tile), "T.cummax needs a .dim for `tile`");
  EXPECT_REFUSED(T.cumsum(smem, flags), "cannot accumulate into `flags`, which is boolean");
  EXPECT_REFUSED(T.cumsum(smem, {.identity = 0}), "has an identity of its own");
  EXPECT_REFUSED(T.scan(smem, add, {.exclusive = true}), "give the combiner's .identity");
  EXPECT_REFUSED(T.scan(smem, add, {.identity = {0, 1}}), "has 2 values for 1 regions");
  EXPECT_REFUSED(T.reduce_sum(tile, smem), "shape (4) or (4, 1), but `smem` has shape (128)");
  EXPECT_REFUSED(T.reduce_argmax(tile(0, all), smem(0)), "give it an integer dtype");
  EXPECT_REFUSED(T.reduce_argmax(x(slice(0, 129)), T.alloc_fragment({1}, i8)), "too many for the i8 indices");
  EXPECT_REFUSED(T.scan(smem, [&](Expr a, Expr) { return a + x(0); }), "cannot touch `x`");
  auto v = T.alloc_var(f32, 0, "v");
  EXPECT_REFUSED(T.scan(smem, [&](Expr a, Expr) { return v = a, a; }), "cannot assign `v` inside the combiner");
}

TEST_F(KernelErrors, Gemm) {
  auto sums = T.alloc_fragment({4, 4}, f32, "sums");
  EXPECT_REFUSED(T.gemm(tile, tile, sums),
                 "`tile` is (4, 32), `tile` is (4, 32) and `sums` is (4, 4); check .transpose");
  EXPECT_REFUSED(T.gemm(tile, tile, sums, {.transpose_a = true}), "`tile`, transposed, is (32, 4)");
  EXPECT_REFUSED(T.gemm(smem, tile, sums), "T.gemm takes matrices, but `smem` has shape (128)");
  EXPECT_REFUSED(T.gemm(tile, T.view(flags, {32, 4}), sums), "a view of `flags` is boolean");
  for (auto i : T.Parallel(4)) EXPECT_REFUSED(T.gemm(sums, sums, sums), "T.gemm needs the whole block");
}

TEST_F(Errors, CancellingBlocks) {
  const auto query = [&](const KernelOptions& options, int words, std::string_view text) {
    for (auto block : T.Kernel(n, options)) {
      auto answer = T.alloc_shared({words}, u32, "answer");
      for (auto t : T.Threads()) EXPECT_REFUSED(T.query_cancel(answer), text);
    }
  };
  query({}, 2, "a whole shared tile of 16 bytes for the answer, which `answer` is not");
  query({.persistent = true}, 4, "give this kernel one extent, and no .persistent");
}

TEST_F(KernelErrors, Scalars) {
  EXPECT_REFUSED(y(0) = n / 0, "division by zero");
  EXPECT_REFUSED(y(0) = x(0) << 32, "cannot shift an i32 by 32");
  EXPECT_REFUSED(smem(0) % 2, "`%` takes integers, not f32; use T.fmod");
  EXPECT_REFUSED(T.reinterpret(n, f32), "i64 (8 bytes) as f32 (4 bytes)");
  EXPECT_REFUSED(T.infinity(i32), "i32 has no infinity");
  EXPECT_REFUSED(Expr() + 1, "this Expr is empty");
  EXPECT_REFUSED(T.clear(Region()), "this Region is empty");
  EXPECT_REFUSED(T.print("{} {}", n), "2 placeholders for 1 values");
  EXPECT_REFUSED(T.print("{:x}", n), "stray `{`");
}

TEST_F(KernelErrors, WritesToInputs) {
  EXPECT_REFUSED(x(0) = 1, "`x`, which is an input; declare it as inout");
  EXPECT_REFUSED(T.copy(smem, x(0)), "is an input");
  EXPECT_REFUSED(T.atomic_add(x(0), 1), "is an input");
  EXPECT_REFUSED(T.cumsum(x(slice(0, 4))), "is an input");
}

TEST_F(KernelErrors, WhatParallelAndThreadsCannotHold) {
  auto total = T.alloc_var(f32, 0, "total");
  auto local = T.alloc_local({2}, f32, "local");
  const auto expect_scalar_code = [&] {
    EXPECT_REFUSED(total += 1, "T.reduce_");
    EXPECT_REFUSED(local(0) = 1, "cannot assign `local` inside the T.");
    EXPECT_REFUSED(T.clear(smem), "needs the whole block");
    EXPECT_REFUSED(T.cumsum(smem), "T.cumsum needs the whole block");
    EXPECT_REFUSED(T.alloc_shared({1}, f32), "needs the whole block");
    EXPECT_REFUSED(T.Break(), "use `continue`");
  };
  for (auto i : T.Parallel(4)) {
    expect_scalar_code();
    EXPECT_REFUSED(T.Parallel(2).begin(), "give one T.Parallel both extents");
    EXPECT_REFUSED(T.shuffle(i, 0), "T.shuffle works only inside T.Threads");
  }
  for (auto t : T.Threads()) {
    expect_scalar_code();
    EXPECT_REFUSED(T.ptx("mov.b32 %0, %1;", {}, {t}), "names %1, but has 1 operands");
    EXPECT_REFUSED(T.mbarrier_arrive(smem(0)), "`smem` is f32 in shared memory");
    EXPECT_REFUSED(T.address_of(flags(0)), "`flags` is held in registers");
  }
}

TEST_F(KernelErrors, WhatAKernelCannotHold) {
  EXPECT_REFUSED(T.Kernel(1).begin(), "T.Kernel belongs on the host");
  EXPECT_REFUSED(T.alloc_global({4}, f32), "T.alloc_global belongs on the host");
  EXPECT_REFUSED(T.unique(smem, smem, smem, smem), "T.unique belongs on the host");
  EXPECT_REFUSED(T.Break(), "whose blocks run in any order; use `continue`");
  EXPECT_REFUSED(T.Serial(0, 4, 0).begin(), "the step of T.Serial is 0");
  EXPECT_REFUSED(T.annotate_layout(smem, Blocked{}), "`smem` is in shared memory");
  EXPECT_REFUSED(T.atomic_load(y(0), {.order = MemoryOrder::release}), "an atomic load cannot release");
}

TEST_F(KernelErrors, WordsAndHandWrittenCode) {
  EXPECT_REFUSED(T.atomic_or(y(0), 1), "a bitwise atomic takes integers, but `y` is f64");
  EXPECT_REFUSED(T.dp4a(x(0), y(0), 0), "not i32 and f64");
  EXPECT_REFUSED(T.call_device("", "f"), "works only inside T.Parallel or T.Threads");
  EXPECT_REFUSED(T.layout_values(smem, 5, [](const auto& at) { return at[0]; }), "takes 5 indices");
  for (auto i : T.Parallel(4)) {
    EXPECT_REFUSED(T.call_device("", "f", flags), "so it has no address");
    EXPECT_REFUSED(T.ptx("", {}, {x(slice(i, 3))}), "one row of 2, 4 or 8 bytes");
  }
}

TEST_F(KernelErrors, HandlesOutsideTheirScope) {
  Expr index;
  Expr loaded;
  Region inner;
  std::optional<Var> variable;
  for (auto k : T.Serial(4)) {
    index = k;
    loaded = x(0);
    inner = T.alloc_shared({4}, f32, "inner");
    variable.emplace(T.alloc_var(i32, 0, "v"));
  }
  EXPECT_REFUSED(y(index), "`k` is used outside its scope, the T.Serial at line");
  EXPECT_REFUSED(index + 1, "use T.alloc_var");
  EXPECT_REFUSED(y(0) = loaded, "an element of `x` is used outside its scope");
  EXPECT_REFUSED(T.clear(inner), "`inner` is used outside its scope");
  EXPECT_REFUSED(*variable = 1, "`v` is used outside its scope");
  EXPECT_REFUSED(T.print("{}", *variable), "`v` is used outside its scope");
}

TEST_F(Errors, HandlesOfAnotherBuilder) {
  Region stale;
  {
    Builder other("other");
    stale = other.output("z", {4}, f32);
    EXPECT_REFUSED(T.clear(stale), "`z` belongs to the Builder of `other`, not of `test`");
    EXPECT_REFUSED(n + other.dynamic("k"), "`k` belongs to the Builder of `other`");
  }
  EXPECT_REFUSED(stale(0), "`z` belongs to a Builder that has finished");
  finished();
  EXPECT_REFUSED(T.dynamic("late"), "the Builder of `test` has finished");
}

TEST_F(Errors, WhatTheHostCannotDo) {
  EXPECT_REFUSED(T.Kernel(x(0)).begin(), "the host cannot read an element of `x`");
  EXPECT_REFUSED(y(0) = 1, "the host cannot write an element of `y`");
  EXPECT_REFUSED(T.alloc_shared({4}, f32), "T.alloc_shared cannot run on the host; move it into a T.Kernel");
  EXPECT_REFUSED(T.copy(T.segments(x, x), y), "T.segments gives only a source");
  EXPECT_REFUSED(T.segments(x, y), "offsets that are integers, but `y` is f64");
  EXPECT_REFUSED(T.select(x, x, T.zip(y, y), y(0)), "has 2 regions where 1 are needed");
  EXPECT_REFUSED(T.select(x, x, y, y(0)), "writes its count to a slice of `y`, which is f64");
  EXPECT_REFUSED(T.Continue(), "is not inside a loop");
  EXPECT_REFUSED(T.Kernel(1, {.threads = 100}).begin(), ".threads is 100; use a multiple of 32");
  EXPECT_REFUSED(T.Kernel(1, {.cluster = 3}).begin(), ".cluster is 3; use 1, or 2");
  EXPECT_REFUSED(T.Kernel(1, {.block_group = -1}).begin(), ".block_group is -1");
  EXPECT_REFUSED(T.sort(x, y, y), "`y`, which is f64; make it i32 or i64");
  auto two = T.alloc_global({2}, i32);
  EXPECT_REFUSED(T.topk(x(slice(0, 1)), two, two), "k, which must not be larger");
  EXPECT_REFUSED(T.output("z", {T.let(n + 1, "more")}, f32), "the shape of `z` uses `more`");
  EXPECT_REFUSED(T.input("z", {n}, f32, {.strides = {n, 1}}), "has 1 axes but 2 strides");
  EXPECT_REFUSED(T.require(false, "never"), "requirement failed: never");
  auto v = T.alloc_var(i32, 0, "v");
  for (auto block : T.Kernel(1)) EXPECT_REFUSED(v = 1, "`v` is a host scalar, and read-only in a kernel");
}

TEST_F(Errors, AnElementSavedOnTheHost) {
  const int line = __LINE__ + 1;
  auto first = x(0);
  expect_error([&] { in_kernel([&] { y(0) = first; }); }, line, "the host cannot read an element of `x`");
}

TEST_F(Errors, APlainBreak) {
  const int line = __LINE__ + 1;
  for (auto k : T.Serial(4)) break;
  expect_error([&] { T.finish(); }, line, "a plain `break` or `return` left this T.Serial");
}

TEST_F(Errors, FinishInsideALoop) {
  const int line = __LINE__ + 1;
  for (auto block : T.Kernel(4)) expect_error([&] { T.finish(); }, line, "left this T.Kernel");
}

TEST_F(Errors, AnExceptionPassesThroughLoops) {
  const auto fail_inside = [&] { T.If(n > 0, [] { throw std::range_error("the user's own"); }); };
  EXPECT_THROW(in_kernel(fail_inside), std::range_error);
  EXPECT_THAT(statements(), ::testing::IsEmpty());
}

TEST_F(KernelErrors, AssigningAHandleFromOutsideALoopOrBranch) {
  Expr value = smem(0) * 2;
  Expr offset = 0;
  Expr unset;
  Region front = smem(slice(0, 64));
  Region back = smem(slice(64, 64));
  EXPECT_REFUSED(T.If(block > 0, [&] { value = 0; }), "an Expr from outside this T.If is assigned inside it");
  EXPECT_REFUSED(T.If(block > 0, [&] { unset = block + 1; }).Else([&] { unset = 2; }), "T.alloc_var");
  EXPECT_REFUSED(for (auto k : T.Serial(n)) y(offset = offset + 4) = k, "outside this T.Serial");
  EXPECT_REFUSED(T.While([&] { return x(0) > 0; }, [&] { std::swap(front, back); }), "a Region from outside");
}

TEST_F(Errors, NoneForAssignmentsThatMeanWhatTheySay) {
  Expr start = 1;
  Expr index;
  in_kernel([&] {
    start = start + 1;
    for (int pass = 0; pass < 2; ++pass)
      for (auto i : T.Parallel(2)) {
        index = i + 2 * pass;
        Expr sum = start;
        for (int term = 0; term < 2; ++term) sum = sum + x(term) * (i + 1);
        const Expr saved = std::exchange(start, sum);
        y(index) = start;
        start = saved;
      }
  });
  EXPECT_THAT(run({10, 20}, 4), ::testing::ElementsAre(32, 62, 32, 62));
}

TEST_F(Errors, ADimThatNothingDecides) {
  const int line = __LINE__ + 1;
  T.input("z", {T.dynamic("half") * 2}, f32);
  expect_error([&] { T.finish(); }, line, "no argument decides the dim `half`");
}

TEST_F(Errors, AtRunTime) {
  const int line = __LINE__ + 1;
  T.require(n + n <= 2 * m, "y must be as long");
  T.copy(x, y);
  in_kernel([&] { T.clear(T.view(y, {x(0), 2})); });
  in_kernel([&] { T.clear(y(slice(0, 1, x(1)))); });
  expect_error([&] { run({1, 1, 1}, 2); }, line, "requirement failed: y must be as long (n = 3, m = 2)");
  expect_error([&] { run({1}, 2); }, line + 1, "`x` has shape (1) and `y` has shape (2)");
  expect_error([&] { run({3, 1}, 2); }, line + 2, "has 2 elements and the shape (3, 2) has 6");
  expect_error([&] { run({1, 0}, 2); }, line + 3, "the step of a slice of `y` is 0");
}

}  // namespace
}  // namespace tilepp::testing
