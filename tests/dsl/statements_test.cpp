// Control flow and operations, by what they compute.

#include "dsl/access.h"
#include "ir/visit.h"
#include "tests/dsl/support.h"

namespace tilepp::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Statements = DslTest;

Expr rightmost(const Expr& /*left*/, const Expr& right) { return right; }

TEST_F(Statements, LoopsYieldTheirIndices) {
  for (auto [bx, by, bz] : T.Kernel(2, 1, 2))
    for (auto [i, j] : T.Parallel(1, n)) y((bz * 2 + bx) * n + j) = bz * 100 + bx * 10 + by + i + j;
  for (auto [bx, by] : T.Kernel(1, 1)) {
    for (auto k : T.Serial(5, 0, -2)) y(8) = y(8) * 10 + k;
    for (auto k : T.Unroll(3)) y(9) += k;
    for (auto k : T.Pipelined(2, 4, {.num_stages = 3})) y(10) += k;
  }
  EXPECT_EQ(run({0, 0}, 11), (Numbers{0, 1, 10, 11, 100, 101, 110, 111, 531, 3, 5}));
  EXPECT_EQ(all_of<ir::For>().back()->stages, 3);
  EXPECT_THAT(all_of<ir::Scope>(), IsEmpty());
}

TEST_F(Statements, BranchesChain) {
  in_kernel([&] {
    auto tile = T.alloc_shared({3}, i32);
    T.copy(x, tile);
    for (auto i : T.Parallel(5)) {
      const auto set = [&](int value) { return [&, value] { y(i) = value; }; };
      T.If(i >= 3, set(1)).ElseIf(tile(i) == 7, set(2)).ElseIf(tile(i), set(3)).Else(set(4));
    }
  });
  EXPECT_EQ(run({7, 0, 5}, 5), (Numbers{2, 4, 3, 1, 1}));
}

TEST_F(Statements, BreakAndContinue) {
  for (auto block : T.Kernel(n)) {
    T.If(x(block) < 0, [&] { T.Continue(); });
    auto left = T.alloc_var(i32, x(block));
    T.While([&] { return left > 0; },
            [&] {
              left -= 1;
              T.If(left % 2, [&] { T.Continue(); });
              for (auto k : T.Serial(100)) {
                T.If(k == left, [&] { T.Break(); });
                y(block) += 1;
              }
            });
    y(block) += 100;
  }
  EXPECT_EQ(run({5, -1, 0}, 3), (Numbers{106, 0, 100}));
}

TEST_F(Statements, TheHostRunsLoopsAndTemporaries) {
  auto previous = T.alloc_global({n}, f64);
  const Expr rounds = T.let(T.ceil_log2(n), "rounds");
  auto reach = T.alloc_var(i64, 1);
  T.copy(x, y);
  for (auto round : T.Serial(rounds)) {
    T.copy(y, previous);
    for (auto i : T.Kernel(n)) y(i) += previous(i - reach);
    reach *= 2;
  }
  EXPECT_EQ(run({1, 2, 3, 4, 5}, 5), (Numbers{1, 3, 6, 10, 15}));
}

TEST_F(Statements, CopiesTakeElementsSlicesAndViews) {
  in_kernel([&] {
    auto tile = T.alloc_shared({2, 3}, i32);
    auto one = T.alloc_fragment({}, i32);
    T.copy(x(1), T.view(tile, {6}), {.fill = -9});
    T.copy(T.transposed(tile), T.view(y(slice(0, 6)), {3, 2}));
    T.copy(tile(0, slice(2, 2, -2)), y(6));
    T.copy(tile(1, 0), one());
    y(8) = one();
    T.fill(y(slice(9, x(0))), 7);
    T.copy(T.view(tile(1, slice(1, 1)), {4}, i8), y(10));
  });
  EXPECT_EQ(run({-1, 1, 2, 3, 4}, 12), (Numbers{1, 4, 2, -9, 3, -9, 3, 1, 4, 0, -9, -1}));
}

TEST_F(Statements, ExtentsThatPlainlyMatchNeedNoCheck) {
  auto grid = T.alloc_global({n, 4}, i32);
  T.clear(grid);
  T.copy(T.view(grid, {2, n, 2})(0, all, 1), y(slice(0, n)));
  in_kernel([&] {
    const Expr length = x(0);
    T.copy(x(slice(1, length)), y(slice(0, length)));
    T.clear(T.view(grid(x(0), all), {2}, i64));
  });
  EXPECT_THAT(all_of<ir::Require>(), IsEmpty());
  EXPECT_EQ(run({2, 8, 9}, 3), (Numbers{8, 9, 0}));
}

TEST_F(Statements, Scans) {
  in_kernel([&] {
    auto rows = T.view(y, {4, 4});
    T.cumsum(x, rows(0, all), {.reverse = true, .exclusive = true});
    T.cumprod(x, rows(1, all));
    const auto last_odd = [&](const Expr& left, const Expr& right) {
      auto kept = T.alloc_var(i32, left);
      T.If(T.cast(right, i32) % 2, [&] { kept = right; });
      return kept;
    };
    T.scan(x, rows(2, all), last_odd, {.exclusive = true, .identity = -2});
    auto gate = T.alloc_fragment({4}, i32);
    T.fill(gate, 10);
    T.copy(x, rows(3, all));
    T.scan(T.zip(gate, rows(3, all)), [&](const auto& left, const auto& right) {
      auto [g0, x0] = left;
      auto [g1, x1] = right;
      return T.tuple(g0 * g1, g1 * x0 + x1);
    });
  });
  EXPECT_EQ(run({1, 2, 3, 4}, 16), (Numbers{9, 7, 4, 0, 1, 2, 6, 24, -2, 1, 1, 3, 1, 12, 123, 1234}));
}

TEST_F(Statements, Reductions) {
  in_kernel([&] {
    auto rows = T.view(x, {2, 3});
    auto best = T.alloc_fragment({2, 1}, i32);
    T.reduce_sum(rows, y(slice(0, 3)), {.dim = 0});
    T.reduce_argmax(rows, best);
    T.copy(best(all, 0), y(3));
    T.reduce_absmax(x, y(slice(5, 1)));
    T.reduce_min(x, y(6));
    T.reduce_sum(x, y(6), {.clear = false});
    auto scale = x(0);
    T.reduce(x, y(7), [&](Expr a, Expr b) { return a + b + scale; });
    T.reduce(x, y(8), rightmost);
  });
  EXPECT_EQ(run({1, 5, 5, -8, 0, 2}, 9), (Numbers{-7, 5, 7, 1, 2, 8, -3, 10, 2}));
}

TEST_F(Statements, Gemm) {
  in_kernel([&] {
    auto a = T.view(x, {2, 2});
    auto c = T.view(y, {2, 2, 2});
    T.gemm(a, a, c(0, all, all), {.transpose_a = true});
    T.copy(a, c(1, all, all));
    T.gemm(c(1, all, all), a, c(1, all, all), {.transpose_b = true, .clear_accum = true});
    T.gemm(a(all, slice(1, 2)), a, c(1, all, all));
  });
  EXPECT_EQ(run({1, 2, 3, 4}, 8), (Numbers{10, 14, 14, 20, 5 + 2, 11 + 4, 11 + 4, 25 + 8}));
}

TEST_F(Statements, Atomics) {
  in_kernel([&] {
    auto count = T.alloc_shared({1}, i32);
    T.clear(count);
    for (auto i : T.Parallel(n)) T.atomic_add(count(0), x(i));
    y(0) = T.atomic_cas(count(0), 6, 9);
    y(1) = T.atomic_max(count(0), 20);
    T.atomic_store(y(2), T.atomic_load(count(0)));
    T.atomic_add(y(slice(2, 1)), count);
    y(3) += T.atomic_exchange(y(3), 5) + 1;
  });
  EXPECT_EQ(run({1, 2, 3}, 4), (Numbers{6, 9, 40, 6}));
}

TEST_F(Statements, SortAndTopK) {
  auto order = T.alloc_global({n}, i32);
  T.sort(x, y(slice(0, n)), order, {.descending = true});
  T.copy(order, y(n));
  T.topk(x, y(slice(2 * n, 1)), order(slice(0, 1)));
  EXPECT_EQ(run({4, 9, 4}, 7), (Numbers{9, 4, 4, 1, 0, 2, 9}));
}

TEST_F(Statements, Print) {
  T.print("{{n}} = {}, 100%", n);
  in_kernel([&] { T.print("{} of {}", x, x(1)); });
  run({4, 5}, 0);
  EXPECT_THAT(printed, ElementsAre("{n} = 2, 100%", "(0): 4 of 5", "(1): 5 of 5"));
}

TEST_F(Statements, ThreadsCooperate) {
  in_kernel([&] {
    auto tile = T.alloc_shared({32}, i32);
    for (auto t : T.Threads()) {
      auto mine = T.alloc_local({1}, i32);
      mine(0) = t;
      tile(t) = T.shuffle_xor(mine(0), 1);
      T.sync_threads();
      y(t) = tile(31 - t);
    }
  });
  EXPECT_EQ(run({}, 3), (Numbers{30, 31, 28}));
}

TEST_F(Statements, PtxOutputsGoToTheElementsNamed) {
  in_kernel([&] {
    for (auto t : T.Threads()) {
      auto at = T.alloc_var(i32, 1, "at");
      T.ptx("mov.b32 %0, 0; ld.f64 %1, [%2];", {at, y(at)}, {T.address_of(y(0))});
    }
  });
  const ir::Ptx& ptx = *all_of<ir::Ptx>().at(0);
  const ir::Store& store = *all_of<ir::Store>().at(0);
  EXPECT_TRUE(same(store.value, ptx.outputs.at(1)));
  EXPECT_FALSE(std::get<ir::Element>(store.place).indices[0]->reads_state) << "the index is the one from before";
  EXPECT_EQ(loads(), 0);
}

TEST_F(Statements, ConstantConditionsExcuseWhatTheyRuleOut) {
  in_kernel([&] {
    auto tile = T.alloc_shared({2}, i32);
    T.copy(x, tile);
    for (int k = 0; k < 3; ++k) {
      y(k) = T.if_then_else(k > 0, tile(k - 1) / k, -1);
      T.If(k == 2, [] {}).Else([&] { y(k) += tile(k); });
    }
  });
  EXPECT_EQ(run({4, 6}, 3), (Numbers{3, 10, 3}));
}

TEST_F(Statements, NamesAreOnlyForPeople) {
  in_kernel([&] {
    auto a = T.alloc_shared({1}, i32, "shared0");
    auto b = T.alloc_shared({1}, i32, "shared0");
    T.alloc_shared({1}, i32);
    a(0) = 1;
    b(0) = 2;
    y(0) = a(0);
  });
  EXPECT_EQ(run({}, 1), Numbers{1});
  EXPECT_EQ(all_of<ir::Allocate>().back()->buffer->name, "shared1");
}

TEST_F(Statements, DimsAreBoundByStridesAndRequirements) {
  auto pitch = T.dynamic("pitch");
  auto twice = T.dynamic("twice");
  T.input("a", {n, 4}, f32, {.strides = {pitch, 1}});
  T.input("b", {n, 4}, f32, {.strided = true});
  T.require(twice == T.let(2 * pitch));
  const auto& parameters = finished().parameters;
  EXPECT_TRUE(same(parameters[2].tensor->strides[0], finished().dims[2]));
  EXPECT_NE(parameters[3].tensor->strides[0].as<ir::Variable>(), nullptr);
  EXPECT_EQ(as_integer(parameters[3].tensor->strides[1]), 1);
}

TEST_F(Statements, TheCoreOpensAndClosesConstructs) {
  dsl::Trace& trace = T.trace();
  const Expr block = dsl::open_loop(trace, {dsl::LoopHeader::Kind::kernel, {n}, {}})[0];
  const ir::Label call = dsl::open_scope(trace, "return", {});
  dsl::open_if(trace, x(block), {});
  dsl::exit_scope(trace, call, {});
  dsl::begin_else(trace, {});
  y(block) = 1;
  dsl::close(trace);
  y(block) += 10;
  dsl::close(trace);
  y(block) += 100;
  dsl::close(trace);
  EXPECT_EQ(run({0, 1}, 2), (Numbers{111, 100}));
}

TEST(Core, WrapsExistingIr) {
  const ir::Variable count = ir::make_variable("count");
  const ir::View tensor = ir::whole(ir::make_buffer("a", ir::Space::global, f32, {count}, {}));
  Builder T("part");
  for (auto i : T.Kernel(dsl::wrap(T.trace(), count))) dsl::wrap(T.trace(), tensor)(i) = 0;
  const ir::Block block = dsl::take_block(T.trace(), {});
  ASSERT_THAT(block, SizeIs(1));
  EXPECT_THAT(ir::free_variables(block), ElementsAre(count));
}

}  // namespace
}  // namespace tilepp::testing
