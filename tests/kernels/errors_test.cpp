// Faults that show only when a program runs.

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

/// What generated code cannot show.
constexpr RunOptions reference_only{.compiled = false};

int next_line(std::source_location here = std::source_location::current()) { return static_cast<int>(here.line()) + 1; }

TEST(Require, ReportsItsMessageAndValues) {
  Builder T("checked");
  const Expr n = T.dynamic("columns");
  const Region y = T.output("y", {n}, i32);
  const int line = next_line();
  T.require(n <= 64, "a row must fit {the} 100% tile");
  T.clear(y);
  Runner runner(T.finish());
  runner.check_error({out(filled({65}, i32, 0))}, line, {"a row must fit {the} 100% tile", "columns", "65"});
  runner.check({out(filled({64}, i32, 0))});
}

TEST(Host, ReportsADivisionByZero) {
  TestProgram T;
  const Expr zero = T.unknown(0);
  const Region y = T.expecting(filled({1}, i32, 0));
  const int line = next_line();
  for (auto block : T.Kernel(8 / zero)) y(block) = 0;
  T.check_error(line, {"zero"});
}

class Faults : public testing::Test {
 protected:
  void SetUp() override {
    if (on_gpu()) GTEST_SKIP() << "a GPU does not look for faults";
  }

  TestProgram T;
  const Region x = T.given(counting({128}, i32));
  const Region y = T.expecting(filled({128}, i32, 0));
  int line = 0;
};

TEST_F(Faults, IndexPastASharedTile) {
  for (auto block : T.Kernel(1)) {
    const Region tile = T.staged(x, Memory::shared);
    const Region neighbour = T.staged(x, Memory::shared);
    line = next_line();
    for (auto i : T.Parallel(128)) y(i) = tile(x(i) + 100) + neighbour(i);
  }
  T.check_error(line, {"tile"});
}

TEST_F(Faults, IndexPastOneAxis) {
  for (auto block : T.Kernel(1)) {
    const Region rows = T.view(T.staged(x, Memory::shared), {8, 16});
    line = next_line();
    y(0) = rows(0, x(16));
  }
  T.check_error(line, {"out of bounds", "`tile`", "[0, 16]", "[8, 16]"}, reference_only);
}

TEST_F(Faults, SlicePastAFragment) {
  for (auto block : T.Kernel(1)) {
    const Region held = T.staged(x, Memory::fragment);
    line = next_line();
    T.fill(held(slice(x(120), 16)), 7);
  }
  T.check_error(line, {"fragment `held`", "[128]"}, reference_only);
}

TEST_F(Faults, NegativeIndexOfALocalArray) {
  for (auto block : T.Kernel(1)) {
    for (auto t : T.Threads()) {
      const Region own = T.alloc_local({4}, i32, "own");
      line = next_line();
      own(x(t) - 1) = 0;
    }
  }
  T.check_error(line, {"`own`", "[-1]"}, reference_only);
}

TEST_F(Faults, UninitializedSharedMemory) {
  for (auto block : T.Kernel(1)) {
    const Region tile = T.alloc_shared({128}, i32, "tile");
    T.copy(x(slice(0, 64)), tile(slice(0, 64)));
    line = next_line();
    for (auto i : T.Parallel(128)) y(i) = tile(x(i)) + 1;
  }
  T.check_error(line, {"uninitialized", "tile"});
}

TEST_F(Faults, UninitializedByteOfAWord) {
  for (auto block : T.Kernel(1)) {
    const Region held = T.alloc_fragment({2}, i32, "held");
    T.clear(T.view(held, {8}, u8)(slice(0, 7)));
    y(0) = held(0);
    line = next_line();
    y(1) = held(1);
  }
  T.check_error(line, {"uninitialized", "[1] of `held`"}, reference_only);
}

TEST_F(Faults, TileLeftOverFromAnotherBlock) {
  for (auto block : T.Kernel(2)) {
    const Region tile = T.alloc_shared({1}, i32, "tile");
    T.If(block == 0, [&] { tile(0) = 1; });
    line = next_line();
    y(block) = tile(0);
  }
  T.check_error(line, {"uninitialized", "`tile`"}, reference_only);
}

TEST_F(Faults, OutputReadBeforeItIsWritten) {
  line = next_line();
  for (auto block : T.Kernel(1)) y(5) += 1;
  T.check_error(line, {"uninitialized", "[5] of `y`"}, reference_only);
}

TEST_F(Faults, TemporaryReadBeforeItIsWritten) {
  const Region scratch = T.alloc_global({128}, i32, "scratch");
  line = next_line();
  T.copy(scratch, y);
  T.check_error(line, {"uninitialized", "`scratch`"}, reference_only);
}

TEST_F(Faults, IterationsRace) {
  for (auto block : T.Kernel(1)) {
    const Region tile = T.staged(x, Memory::shared);
    line = next_line();
    for (auto i : T.Parallel(128)) tile(x(i) % 4) += 1;
    T.copy(tile, y);
  }
  T.check_error(line, {"race", "tile"});
}

TEST_F(Faults, IterationsRaceThoughOneThreadMightRunBoth) {
  for (auto block : T.Kernel(1, {.threads = 32})) {
    const Region held = T.staged(x, Memory::fragment);
    line = next_line();
    for (auto i : T.Parallel(2)) held(i) = held(i + 1);
  }
  T.check_error(line, {"race", "[1] of `held`", "iteration 0 reads", "iteration 1 writes"}, reference_only);
}

TEST_F(Faults, AnAtomicRacesWithAPlainRead) {
  T.clear(y);
  for (auto block : T.Kernel(1)) {
    line = next_line();
    for (auto i : T.Parallel(128)) T.atomic_add(y(i), y(0));
  }
  T.check_error(line, {"race", "atomically"}, reference_only);
}

TEST_F(Faults, BlocksRace) {
  line = next_line();
  for (auto [i, j] : T.Kernel(2, 3)) y(i) = j;
  T.check_error(line, {"race", "block", "y"});
}

TEST_F(Faults, RelaxedAtomicsDoNotOrderBlocks) {
  const Region ready = T.changing(filled({1}, i32, 0), filled({1}, i32, 1));
  for (auto block : T.Kernel(2)) {
    T.If(block == 0, [&] {
      y(0) = 1;
      T.atomic_store(ready(0), 1, {.order = MemoryOrder::relaxed});
      T.Continue();
    });
    T.While([&] { return T.atomic_load(ready(0)) == 0; }, [] {});
    line = next_line();
    y(1) = y(0);
  }
  T.check_error(line, {"race", "block"});
}

TEST_F(Faults, ThreadsRaceWithoutABarrier) {
  for (auto block : T.Kernel(1)) {
    const Region tile = T.staged(x, Memory::shared);
    line = next_line();
    for (auto t : T.Threads()) tile(t) = tile(127 - t);
    T.copy(tile, y);
  }
  T.check_error(line, {"race", "tile"});
}

TEST_F(Faults, DivergentBarrier) {
  for (auto block : T.Kernel(1)) {
    for (auto t : T.Threads()) {
      line = next_line();
      T.If(x(t) < 40, [&] { T.sync_threads(); });
      y(t) = 0;
    }
  }
  T.check_error(line, {"divergent barrier", "40 of the block's 128"}, reference_only);
}

TEST_F(Faults, DivergentShuffle) {
  for (auto block : T.Kernel(1)) {
    line = next_line();
    for (auto t : T.Threads()) T.If(x(t) < 40, [&] { y(t) = T.shuffle(x(t), 0); });
  }
  T.check_error(line, {"divergent shuffle", "warp 1"}, reference_only);
}

TEST_F(Faults, DivisionByZero) {
  line = next_line();
  for (auto block : T.Kernel(1)) y(0) = x(7) % x(0);
  T.check_error(line, {"division by zero"}, reference_only);
}

TEST_F(Faults, ShiftOutOfRange) {
  line = next_line();
  for (auto block : T.Kernel(1)) y(0) = x(7) << x(32);
  T.check_error(line, {"shift", "32", "0 to 31"}, reference_only);
}

}  // namespace
}  // namespace tilepp::test
