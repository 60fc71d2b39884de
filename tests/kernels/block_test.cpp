// A block means what it would on one thread: control flow, and who sees what.

#include <algorithm>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

using R = const Region&;

int collatz_steps(int n) {
  int steps = 0;
  for (; n > 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  return steps;
}

int nested_loops(int v) {
  int total = 0;
  for (int a = 0; a < 6; ++a) {
    for (int b = 7; b > 0; b -= 2) {
      if (b < a + v % 3) break;
      total += b;
    }
    if ((a + v) % 2 == 0) continue;
    total += v > 10 ? 100 : v > 0 ? 1000 : v;
  }
  return total;
}

/// The two functions above, traced.
Expr trace_scalar_code(Builder& T, const Expr& v) {
  Var n = T.alloc_var(i32, v);
  Var total = T.alloc_var(i32, 0);
  T.While([&] { return n > 1; },
          [&] {
            n = T.if_then_else(n % 2 == 0, n / 2, 3 * n + 1);
            total += 10'000;
          });
  for (auto a : T.Unroll(6)) {
    for (auto b : T.Serial(7, 0, -2)) {
      T.If(b < a + v % 3, [&] { T.Break(); });
      total += b;
    }
    T.If((a + v) % 2 == 0, [&] { T.Continue(); });
    T.If(v > 10, [&] { total += 100; }).ElseIf(v > 0, [&] { total += 1000; }).Else([&] { total += v; });
  }
  return total;
}

TEST(Control, RunsScalarCodeAtEveryLevel) {
  const Array values = whole_numbers({64}, i32, -30, 60);
  const Array answers = mapped(values, i32, [](Real v) {
    return 10'000 * collatz_steps(static_cast<int>(v)) + nested_loops(static_cast<int>(v));
  });
  TestProgram T;
  const Region x = T.given(values);
  const Expr first = T.unknown(static_cast<int>(values[0]), i32);
  const Region on_host = T.expecting(filled({1}, i32, answers[0]), "on_host");
  const Region in_block = T.expecting(answers, "in_block");
  const Region in_parallel = T.expecting(answers, "in_parallel");
  const Region in_thread = T.expecting(answers, "in_thread");
  const Expr from_host = trace_scalar_code(T, first);
  for (auto block : T.Kernel(64, {.threads = 64})) {
    in_block(block) = trace_scalar_code(T, x(block));
    T.If(block != 3, [&] { T.Continue(); });
    on_host(0) = from_host;
    for (auto i : T.Parallel(64)) in_parallel(i) = trace_scalar_code(T, x(i));
    for (auto t : T.Threads()) in_thread(t) = trace_scalar_code(T, x(t));
  }
  T.check(thorough);
}

TEST(Control, LoopsTakeAnyBounds) {
  const std::vector<Real> bounds = {0, 10, 3,  10, 0,       -3,          5, 5,           1,           7, 2,
                                    1, -4, -9, -2, 0x1p40L, 0x1p40L + 9, 4, 0x1p31L - 3, 0x1p31L + 1, 2};
  const auto answer = [&](const Index& i) {
    const Real* loop = &bounds[3 * i[0]];
    Real total = 0;
    for (Real at = loop[0]; loop[2] > 0 ? at < loop[1] : at > loop[1]; at += loop[2]) total = 3 * total + at;
    return total;
  };
  TestProgram T;
  const Region x = T.given({{7, 3}, i64, bounds});
  const Region y = T.expecting(tabulate({7}, i64, answer));
  const Region z = T.expecting(array_of(i64, {12, 0}));
  T.add_step([&] {
    for (auto i : T.Parallel(7)) {
      Var total = T.alloc_var(i64, 0);
      for (auto at : T.Serial(x(i, 0), x(i, 1), x(i, 2))) total = 3 * total + at;
      y(i) = total;
    }
    // The bound is read once.
    z(0) = 4;
    z(1) = 0;
    for (auto k : T.Pipelined(z(0), {.num_stages = 3})) z(0) += 2;
    for (auto i : T.Parallel(x(4, 0))) z(1) = 1;
  });
  T.check();
}

TEST(Control, BreakLeavesALoopWhoseBoundsAreData) {
  TestProgram T;
  const Region bounds = T.given(array_of(i32, {1, 4, 2, 9}));
  const Region y = T.expecting(array_of(i32, {1 + 2 + 3, 2 + 3 + 4 + 5}));
  T.add_step([&] {
    for (auto row : T.Serial(2)) {
      Var sum = T.alloc_var(i32);
      for (auto k : T.Serial(bounds(2 * row), bounds(2 * row + 1))) {
        T.If(k == 6, [&] { T.Break(); });
        sum += k;
      }
      y(row) = sum;
    }
  });
  T.check();
}

TEST(Control, ContinueEndsOnlyItsOwnIteration) {
  const Array values = whole_numbers({1000}, i32);
  TestProgram T({.threads = 32});
  const Region y = T.changing(values, mapped(values, i32, [](Real v) { return v < 0 ? v : 2 * v; }));
  T.add_step([&] {
    for (auto i : T.Parallel(1000)) {
      T.If(y(i) < 0, [&] { T.Continue(); });
      y(i) *= 2;
    }
  });
  T.check();
}

TEST(Control, GuardsLoadsAndDivisions) {
  const auto answer = [](const Index& i) {
    return (i[0] < 8 && i[0] > 2) + 10 * (i[0] > 5) + (i[0] == 0 ? -1 : 100 * (600 / i[0]));
  };
  TestProgram T;
  const Region x = T.given(counting({8}, i32));
  const Region y = T.expecting(tabulate({100}, i32, answer));
  T.add_step([&] {
    const Region tile = T.staged(x, Memory::shared);
    for (auto i : T.Parallel(100))
      y(i) = (i < 8 && tile(i) > 2) + 10 * (i >= 8 || tile(i) > 5) + T.if_then_else(i == 0, -1, 100 * (600 / i));
  });
  T.check();
}

TEST(Control, LeavesALoopOfTileOperationsByItsData) {
  // Rows are added up until a total passes 100. Rows that start with 0 are skipped.
  const Array values = whole_numbers({40, 200}, i32, 0, 9);
  Array totals = filled({200}, i32, 0);
  for (index_t row = 0; reduced(totals, i32, maximum())[0] <= 100; ++row)
    for (index_t j = 0; j < 200 && values.at({row, 0}) != 0; ++j) totals[j] += values.at({row, j});
  TestProgram T;
  const Region x = T.given(values);
  const Region y = T.expecting(totals);
  T.add_step([&] {
    const Region sums = T.alloc_fragment({200}, i32);
    const Region peak = T.alloc_shared({1}, i32);
    T.clear(sums);
    for (auto row : T.Serial(40)) {
      const Region tile = T.staged(x(row, all), Memory::shared);
      T.If(tile(0) == 0, [&] { T.Continue(); });
      for (auto j : T.Parallel(200)) sums(j) += tile(j);
      T.reduce_max(sums, peak);
      T.If(peak(0) > 100, [&] { T.Break(); });
    }
    T.copy(sums, y);
  });
  T.check({.seeds = 2});
}

class Ordering : public testing::TestWithParam<Memory> {
 protected:
  /// Turns a line of 256 numbers into `answer`.
  static void check(const std::function<Real(const Index&)>& answer,
                    const std::function<void(TestProgram&, R, const Expr&)>& change) {
    TestProgram T;
    const Expr three = T.unknown(3);
    const Region y = T.changing(counting({256}, i32), tabulate({256}, i32, answer));
    T.add_step([&] { T.modify(y, GetParam(), [&](R line) { change(T, line, three); }); });
    T.check({.seeds = 2});
  }
};

TEST_P(Ordering, HoldsAroundALoop) {
  check([](const Index& i) { return (i[0] + 3 * 37) % 256 + 3; },
        [](TestProgram& T, R line, const Expr& three) {
          const Region other = T.alloc_shared({256}, i32);
          for (auto round : T.Serial(three)) {
            for (auto i : T.Parallel(256)) other(i) = line((i + 37) % 256) + 1;
            for (auto i : T.Parallel(256)) line(255 - i) = other(255 - i);
          }
        });
}

TEST_P(Ordering, HoldsWhenLoopsAndBranchesAreSkipped) {
  check([](const Index& i) { return 2 * (255 - i[0]); },
        [](TestProgram& T, R line, const Expr& three) {
          const Region other = T.alloc_shared({256}, i32);
          for (auto i : T.Parallel(256)) other(i) = 2 * line(i);
          for (auto never : T.Serial(three - 3)) T.cumsum(other);
          T.If(three == 4, [&] { T.cumsum(other); });
          for (auto i : T.Parallel(256)) line(i) = other(255 - i);
        });
}

TEST_P(Ordering, HoldsBetweenScalarsAndTiles) {
  check([](const Index& i) { return i[0] == 3     ? -2000
                                    : i[0] == 200 ? 3
                                                  : i[0] - 200 + 2000; },
        [](TestProgram& T, R line, const Expr& three) {
          const Expr old = line(200);
          line(200) = 1000;
          line(200) *= 2;
          const Expr now = line(200);
          for (auto i : T.Parallel(256)) line(i) += now - old;
          line(200) = three;
          line(three) = -now;
        });
}

TEST_P(Ordering, HoldsInAWhileCondition) {
  check([](const Index& i) { return i[0] + 45; },
        [](TestProgram& T, R line, const Expr& /*three*/) {
          T.While([&] { return line(255) < 300; },
                  [&] {
                    for (auto i : T.Parallel(256)) line(i) += 9;
                  });
        });
}

TEST_P(Ordering, HoldsInASerialChain) {
  check([](const Index& i) { return i[0] < 20 ? i[0] * (i[0] + 1) / 2 : i[0]; },
        [](TestProgram& T, R line, const Expr& /*three*/) {
          for (auto i : T.Serial(1, 20)) line(i) += line(i - 1);
        });
}

TEST_P(Ordering, HoldsForAScatterAndAnInnerLoop) {
  check([](const Index& i) { return i[0] % 2 == 0 ? i[0] : 2 * i[0] - 1; },
        [](TestProgram& T, R line, const Expr& three) {
          for (auto i : T.Parallel(32))
            for (auto k : T.Serial(4)) {
              const Expr pair = (i * 4 + k) * three % 128;
              line(2 * pair + 1) += line(2 * pair);
            }
        });
}

INSTANTIATE_TEST_SUITE_P(, Ordering, testing::ValuesIn(all_memories),
                         [](const auto& memory) { return to_string(memory.param); });

TEST(Block, ReusesTheSharedMemoryOfDeadTiles) {
  // Together the tiles need more than any GPU has.
  const index_t size = 10'240;
  TestProgram T({.threads = 512});
  const Region x = T.given(counting({size}, i32));
  const Region y = T.expecting(tabulate({size}, i32, [](const Index& i) { return size - 1 - i[0]; }));
  T.add_step([&] {
    Region tile = x;
    for (int flip = 0; flip < 7; ++flip) tile = T.staged(tile(slice(size - 1, size, -1)), Memory::shared);
    T.copy(tile, y);
  });
  T.check(thorough);
}

TEST(Block, KeepsATileAliveAroundALoop) {
  const Array values = whole_numbers({4, 128}, i32);
  const auto answer = [&](const Index& i) { return values.at({0, 127 - i[1]}) + values.at({i[0], 127 - i[1]}); };
  TestProgram T;
  const Region x = T.given(values);
  const Region y = T.expecting(tabulate({4, 128}, i32, answer));
  T.add_step([&] {
    const Region first = T.staged(x(0, all), Memory::shared);
    for (auto row : T.Serial(4)) {
      for (auto i : T.Parallel(128)) y(row, i) = first(127 - i);
      const Region later = T.staged(x(row, all), Memory::shared);
      for (auto i : T.Parallel(128)) y(row, i) += later(127 - i);
    }
  });
  T.check({.seeds = 2});
}

TEST(Fragment, IsReadAtAnyIndex) {
  const Array values = whole_numbers({24, 24}, i32, 0, 23);
  const auto answer = [&](const Index& i) {
    return values.at(i) + 100 * values.at({i[1], i[0]}) +
           10'000 * values.at({static_cast<index_t>(values.at(i)), (i[1] + 1) % 24}) + 1'000'000 * values.at({5, i[0]});
  };
  TestProgram T({.threads = 96});
  const Region x = T.given(values);
  const Region y = T.expecting(tabulate({24, 24}, i32, answer));
  const Region diagonal = T.expecting(tabulate({24}, i32, [&](const Index& i) { return values.at({i[0], i[0]}); }));
  T.add_step([&] {
    const Region held = T.staged(x, Memory::fragment);
    for (auto [i, j] : T.Parallel(24, 24))
      y(i, j) = held(i, j) + 100 * held(j, i) + 10'000 * held(held(i, j), (j + 1) % 24) + 1'000'000 * held(5, i);
    for (auto i : T.Parallel(24)) diagonal(i) = held(i, i);
  });
  T.check();
}

TEST(Fragment, WithAxesOfOneElementIsReadAtAnyIndex) {
  TestProgram T;
  const Region x = T.given(counting({1, 40, 1}, i32));
  const Region y = T.expecting(tabulate({40}, i32, [](const Index& i) { return 39 - i[0]; }));
  T.add_step([&] {
    const Region held = T.staged(x, Memory::fragment);
    for (auto i : T.Parallel(40)) y(i) = held(0, 39 - i, 0);
  });
  T.check();
}

TEST(Fragment, BroadcastsRowAndColumnTotalsTogether) {
  for (const int threads : {32, 128, 192}) {
    const Array values = whole_numbers({20, 48}, f32);
    const Array rows = reduced(values, f32, sum(), 1);
    const Array columns = reduced(values, f32, maximum(), 0);
    TestProgram T({.threads = threads});
    const Region x = T.given(values);
    const Region y = T.expecting(
        tabulate({20, 48}, f32, [&](const Index& i) { return values.at(i) + (rows[i[0]] + i[0]) * columns[i[1]]; }));
    const Region z = T.expecting(scanned(columns, f32, sum()));
    T.add_step([&] {
      const Region held = T.staged(x, Memory::fragment);
      const Region across = T.alloc_fragment({20}, f32);
      const Region down = T.alloc_fragment({48}, f32);
      T.reduce_sum(held, across);
      T.reduce_max(held, down, {.dim = 0});
      for (auto i : T.Parallel(20)) across(i) += i;
      for (auto [i, j] : T.Parallel(20, 48)) held(i, j) += across(i) * down(j);
      T.copy(held, y);
      T.cumsum(down, z);
    });
    T.check();
  }
}

TEST(Fragment, CarriesAScanAcrossTiles) {
  Builder T("scan_rows");
  const Expr rows = T.dynamic("rows");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {rows, columns}, f32);
  const Region y = T.output("y", {rows, columns}, f32);
  for (auto row : T.Kernel(rows, {.threads = 256})) {
    const Region part = T.alloc_fragment({2048}, f32);
    Var carry = T.alloc_var(f32, 0);
    for (auto k : T.Serial(T.ceildiv(columns, 2048))) {
      T.copy(x(row, k * 2048), part);
      T.cumsum(part);
      for (auto i : T.Parallel(2048)) part(i) += carry;
      carry = part(2047);
      T.copy(part, y(row, k * 2048));
    }
  }
  Runner runner(T.finish(), thorough);
  for (const Shape& shape : {Shape{2, 8192}, {3, 5001}, {2, 1}, {2, 0}, {0, 4}}) {
    const Array values = whole_numbers(shape, f32);
    runner.check({in(values), out(scanned(values, f32, sum(), {1}))});
  }
}

TEST(Block, KeepsToItsOwnSegment) {
  const Array values = whole_numbers({500}, i32);
  const Array offsets = array_of(i32, {0, 3, 3, 259, 260, 401, 500});
  Array sums = values;
  for (index_t i = 498; i >= 0; --i)
    if (std::ranges::count(offsets.values, i + 1) == 0) sums[i] += sums[i + 1];
  TestProgram T;
  const Region x = T.given(values);
  const Region starts = T.given(offsets);
  const Region y = T.expecting(sums);
  for (auto block : T.Kernel(6)) {
    const Slice segment = slice(starts(block), starts(block + 1) - starts(block));
    const Region held = T.alloc_fragment({256}, i32);
    T.copy(x(segment)(0), held);
    T.cumsum(held, {.reverse = true});
    T.copy(held, y(segment)(0));
  }
  T.check(thorough);
}

TEST(BalancedKernel, TakesEachTileOnceAndTheLongestFirst) {
  for (const bool rises : {true, false}) {
    Builder T("balanced");
    const Region order = T.output("order", {2, T.dynamic("tiles")}, i32);
    const Region trips = T.output("trips", order.extents(), i32);
    const Region turn = T.alloc_global({1}, i32);
    T.clear(turn);
    for (auto [x, head] : T.Kernel(order.shape(1), 2, {.balanced = true})) {
      Var count = T.alloc_var(i32);
      for ([[maybe_unused]] auto step : rises ? T.Serial(T.ceildiv((x + 1) * 64, 32)) : T.Serial(2 * x, 10)) ++count;
      trips(head, x) = count;
      order(head, x) = T.atomic_add(turn(0), 1) / 2;
    }
    const Device device = Device::open({.kind = DeviceKind::simulator, .resident_blocks = 1});
    const Tensor turns = device.empty({2, 5}, i32);
    const Tensor counts = device.empty({2, 5}, i32);
    device.compile(T.finish())(turns, counts);
    using Numbers = std::vector<int>;
    EXPECT_EQ(turns.download<int>(),
              rises ? Numbers({4, 3, 2, 1, 0, 4, 3, 2, 1, 0}) : Numbers({0, 1, 2, 3, 4, 0, 1, 2, 3, 4}));
    EXPECT_EQ(counts.download<int>(),
              rises ? Numbers({2, 4, 6, 8, 10, 2, 4, 6, 8, 10}) : Numbers({10, 8, 6, 4, 2, 10, 8, 6, 4, 2}));
  }
}

}  // namespace
}  // namespace tilepp::test
