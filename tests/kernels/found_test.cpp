// Faults that random programs found. `random_programs show` prints a failure as a test for this file.

#include "tests/kernels/agreement.h"
#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

using R = const Region&;

TEST(Found, EveryThreadSeesAllThatAnOperationWritesToALocalArray) {
  const Array values = whole_numbers({4, 4}, i32);
  const Array ones = filled({4, 4}, i32, 1);
  TestProgram T;
  const Region x = T.given(values);
  const Region all_ones = T.given(ones);
  // Each operation finds the values in `own`. Its result is read in reverse, so by other threads than wrote it.
  const auto expect = [&](const std::function<Real(const Index&)>& answer, const std::function<void(R)>& operate) {
    const Region y = T.expecting(tabulate({4, 4}, i32, [&](const Index& i) { return answer({3 - i[0], 3 - i[1]}); }));
    T.add_step([&, y, operate] {
      const Region own = T.alloc_local({4, 4}, i32);
      T.copy(x, own);
      operate(own);
      for (auto [i, j] : T.Parallel(4, 4)) y(i, j) = own(3 - i, 3 - j);
    });
  };
  const Array row_sums = reduced(values, i32, sum(), 1);
  const Array running = scanned(values, i32, sum(), {.axis = 1});
  expect([&](const Index& i) { return i[0] == 1 ? 7 : values.at(i); }, [&](R own) { T.fill(own(1, all), 7); });
  expect([&](const Index& i) { return values.at({i[1], i[0]}); }, [&](R own) { T.copy(T.transposed(own), own); });
  expect([](const Index&) { return 1; }, [&](R own) { T.copy(T.staged(all_ones, Memory::fragment), own); });
  expect([&](const Index& i) { return 2 * values.at(i); }, [&](R own) { T.atomic_add(own, x); });
  expect([](const Index&) { return 1; }, [&](R own) { T.atomic_exchange(own, all_ones); });
  expect([&](const Index& i) { return running.at(i); }, [&](R own) { T.cumsum(own, {.dim = 1}); });
  expect([&](const Index& i) { return values.at(i) + (i[1] == 2 ? row_sums[i[0]] : 0); },
         [&](R own) { T.reduce_sum(own, own(all, 2), {.clear = false}); });
  expect([&](const Index& i) { return values.at(i) + row_sums[i[0]]; }, [&](R own) { T.gemm(own, all_ones, own); });
  T.check();
}

TEST(Found, AScanWithACombinerMayOverlapItsSource) {
  constexpr index_t length = 6000;
  TestProgram T({.threads = 32});
  const Region x = T.changing(filled({length + 1}, i32, 1),
                              tabulate({length + 1}, i32, [](const Index& i) { return std::max<index_t>(i[0], 1); }));
  const Expr count = T.unknown(length);
  const Expr start = T.unknown(1);
  T.add_step(
      [&] { T.scan(x(slice(0, count)), x(slice(start, count)), [](const Expr& a, const Expr& b) { return a + b; }); });
  T.check();
}

TEST(Found, AnEmptyAxisDoesNotHideALongOne) {
  Builder T("empty_axis");
  const Region x = T.input("x", {T.dynamic("n"), 0}, i32);
  const Region y = T.output("y", {0}, i32);
  const Region done = T.output("done", {1}, i32);
  for ([[maybe_unused]] auto block : T.Kernel(1)) {
    T.reduce_sum(x, y, {.dim = 0});
    done(0) = 1;
  }
  Runner(T.finish()).check({in(filled({3, 0}, i32, 0)), out(filled({0}, i32, 0)), out(filled({1}, i32, 1))});
}

TEST(Found, AnAbsmaxOfNoElementsIsNotNegative) {
  for (const DType dtype : {f32, i32}) {
    TestProgram T;
    const Region x = T.given(filled({4, 1}, dtype, -2));
    const Region y = T.changing(array_of(dtype, {-1, -1, 5}), array_of(dtype, {0, 2, 5}));
    T.add_step([&] { T.reduce_absmax(x(all, slice(-1, 3)), y, {.dim = 0, .clear = false}); });
    T.check();
  }
}

TEST(Found, AnEmptyArrayIsViewedWithLongerAxes) {
  TestProgram T;
  const Region done = T.expecting(filled({1}, i32, 1));
  T.add_step([&] {
    T.cumsum(T.view(T.alloc_local({16, 0}, f16), {0, 5, 3}), {.dim = 0});
    done(0) = 1;
  });
  T.check();
}

TEST(Found, AProductIsStoredIntoAnEmptyTensorOnEachTrip) {
  const Array values = whole_numbers({64, 16}, f16);
  Builder T("nowhere");
  const Region x = T.input("x", values.shape, f16);
  const Region y = T.output("y", {0, 64, 16}, f32);
  const Region done = T.output("done", {1}, i32);
  const Expr trips = T.scalar("trips", i32);
  for (auto block : T.Kernel(1)) {
    const Expr first = T.floormod(block + 1, 4) - 1;
    const Region tile = T.alloc_shared(values.shape, f16);
    const Region sums = T.alloc_fragment(values.shape, f32);
    for (auto trip : T.Pipelined(first, first + trips)) {
      T.copy(x, tile);
      T.gemm(tile, tile(slice(T.min(trip, 33), 16, 2), all), sums, {.clear_accum = true});
      T.copy(sums, y(block + trip - first, all, all));
    }
    done(0) = 1;
  }
  Runner(T.finish()).check({in(values), out(filled({0, 64, 16}, f32, 0)), out(filled({1}, i32, 1)), number(2)});
}

TEST(Found, ATileWhoseGemmIsNeverRunKeepsItsMemory) {
  const Array values = whole_numbers({64, 32}, i64);
  const Array operand = whole_numbers({64, 64}, f16);
  Builder T("unread");
  const Region a = T.input("a", operand.shape, f16);
  const Region x = T.input("x", values.shape, i64);
  const Region y = T.output("y", {64, 16}, f32);
  const Expr trips = T.scalar("trips", i32);
  for ([[maybe_unused]] auto block : T.Kernel(1)) {
    const Region unread = T.alloc_shared(operand.shape, f16);
    const Region tile = T.alloc_shared(operand.shape, f16);
    const Region sums = T.alloc_fragment(operand.shape, f32);
    T.copy(a, unread);
    for (auto trip : T.Pipelined(T.min(trips, 1), {.num_stages = 2})) {
      T.If(T.min(trip + trip, 3) != 0, [&] {
        T.copy(a(all, slice(trip * 64, 64)), tile);
        T.gemm(unread, tile, sums, {.clear_accum = true});
      });
    }
    const Region held = T.alloc_fragment(values.shape, i64);
    const Region mirrored = T.alloc_fragment({64, 16}, f32);
    T.copy(x, held);
    T.copy(held(all, slice(T.min(trips, 1) + 14, 16, -1)), mirrored);
    T.copy(mirrored, y);
  }
  const Array answer = tabulate({64, 16}, f32, [&](const Index& i) { return values.at({i[0], 15 - i[1]}); });
  Runner(T.finish(), {.seeds = 4, .only_arch = "sm_100a"}).check({in(operand), in(values), out(answer), number(1)});
}

TEST(Found, AGemmDoesNotStartBeforeTheBarriersAreSetUp) {
  const Array values = whole_numbers({64, 16}, f16, -2, 2);
  Builder T("early");
  const Region x = T.input("x", values.shape, f16);
  const Region y = T.output("y", values.shape, f32);
  const Region z = T.output("z", values.shape, f16);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.warp_specialize = false})) {
    const Region held = T.alloc_fragment(values.shape, f16);
    const Region sums = T.alloc_fragment(values.shape, f32);
    const Region tile = T.alloc_shared({16, 16}, f16);
    T.copy(x, held);
    T.gemm(held, held(slice(0, 16), all), sums, {.clear_accum = true, .order = 1});
    for (auto step : T.Pipelined(4)) {
      T.copy(x(step * 16, 0), tile);
      T.copy(tile, z(step * 16, 0));
    }
    T.copy(sums, y);
  }
  const Array top = tabulate({16, 16}, f16, [&](const Index& i) { return values.at(i); });
  Runner(T.finish(), {.only_arch = "sm_100a"}).check({in(values), out(matrix_product(values, top)), out(values)});
}

TEST(Found, WarpsTradeRegistersEvenIfTheGemmIsNeverReached) {
  const Array values = whole_numbers({64, 64}, f16, -2, 2);
  TestProgram T;
  const Region x = T.given(values);
  const Region y = T.expecting(values);
  for (auto block : T.Kernel(1, {.threads = 384})) {
    T.If(block > 0, [&] {
      const Region sums = T.alloc_fragment({64, 64}, f32);
      const Region tile = T.alloc_shared({64, 16}, f16);
      T.clear(sums);
      for (auto step : T.Pipelined(4)) {
        T.copy(x(0, step * 16), tile);
        T.gemm(tile, T.transposed(tile), sums);
      }
    });
    T.copy(x, y);
  }
  T.check();
}

}  // namespace
}  // namespace tilepp::test
