// Plain loops get the memory accesses that an expert would write.

#include <numeric>

#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

constexpr size_t widest = 4;  // Of the counts by width: 16 bytes.

uint64_t bytes_of(const Array& array) { return array.size() * size_of(array.dtype); }

TEST(Accesses, OfGatheredRowsAreVectors) {
  for (const auto& [dtype, is_conditional] : {std::pair(f32, false), {f16, true}, {i8, false}}) {
    const Array table = whole_numbers({50, 256}, dtype);
    const Array ids = whole_numbers({16}, i32, is_conditional ? -20 : 0, 49);
    TestProgram T;
    const Region x = T.given(table);
    const Region rows = T.given(ids, "rows");
    const Region y = T.changing(filled({16, 256}, dtype, 0), tabulate({16, 256}, dtype, [&](const Index& at) {
                                  return ids[at[0]] < 0 ? 0 : table.at({static_cast<index_t>(ids[at[0]]), at[1]});
                                }));
    T.add_step([&, masks = is_conditional] {
      for (auto [i, j] : T.Parallel(16, 256)) {
        if (masks) T.If(rows(i) < 0, [&] { T.Continue(); });
        y(i, j) = x(rows(i), j);
      }
    });
    for (const LaunchReport& cost : T.check_and_count()) {
      EXPECT_GT(cost.global_stores_by_width[widest], 0) << name_of(dtype);
      EXPECT_EQ(cost.global_loads_by_width[widest], cost.global_stores_by_width[widest]) << name_of(dtype);
      EXPECT_EQ(std::reduce(cost.global_stores_by_width.begin(), cost.global_stores_by_width.begin() + widest), 0);
    }
  }
}

TEST(Accesses, OfATransposeFillTheirSectorsOnBothSides) {
  for (const auto& [dtype, rows, is_copy] : {std::tuple(f32, 64, true), {f16, 64, false}, {f64, 32, false}}) {
    const Array values = whole_numbers({rows, 128}, dtype);
    TestProgram T;
    const Region x = T.given(values);
    const Region y =
        T.expecting(tabulate({128, rows}, dtype, [&](const Index& at) { return values.at({at[1], at[0]}); }));
    T.add_step([&, copies = is_copy, height = rows] {
      if (copies) return T.copy(T.transposed(x), y);
      for (auto [i, j] : T.Parallel(height, 128)) y(j, i) = x(i, j);
    });
    for (const LaunchReport& cost : T.check_and_count())
      EXPECT_EQ(cost.global_read_bytes + cost.global_write_bytes, 2 * bytes_of(values)) << name_of(dtype);
  }
}

TEST(Accesses, OfNeighboursInAnInnerLoopAreVectors) {
  for (const auto& [dtype, group] : {std::pair(f32, 4), {f32, 2}, {f16, 8}}) {
    const Array values = whole_numbers({2048, group}, dtype);
    TestProgram T;
    const Region x = T.view(T.given(values), {values.size()});
    const Region y = T.expecting(reduced(values, f32, sum(), 1));
    T.add_step([&, size = group] {
      for (auto i : T.Parallel(2048)) {
        Var total = T.alloc_var(f32, 0);
        for (auto k : T.Unroll(size)) total += x(i * size + k);
        y(i) = total;
      }
    });
    for (const LaunchReport& cost : T.check_and_count()) {
      EXPECT_EQ(cost.global_loads_by_width[widest] * 16 * 32, bytes_of(values)) << group;
      EXPECT_EQ(cost.global_read_bytes, bytes_of(values)) << group;
    }
  }
}

TEST(Accesses, InBothArmsOfABranchAreVectors) {
  const Array values = whole_numbers({3, 2048}, f16);
  TestProgram T;
  const Region y = T.changing(values, mapped(values, f16, [](Real v) { return v > 4 ? v - 1 : v < -4 ? v * v : 0; }));
  T.add_step([&] {
    for (auto j : T.Parallel(2048)) {
      for (const index_t row : {0, 1, 2}) {
        const auto squares = [&] {
          const Expr value = T.let(y(row, j));
          y(row, j) = value * value;
        };
        T.If(y(row, j) > 4, [&] { y(row, j) -= 1; }).ElseIf(y(row, j) < -4, squares).Else([&] { y(row, j) = 0; });
      }
    }
  });
  for (const LaunchReport& cost : T.check_and_count())
    EXPECT_EQ(cost.memory_instructions * 16 * 32, 2 * bytes_of(values));
}

TEST(Accesses, StayWideBeforeAFinalAtomic) {
  const Array values = whole_numbers({16, 1024}, f16, -2, 2);
  TestProgram T;
  const Region x = T.given(values);
  const Region y = T.changing(filled({1024}, f32, 0), reduced(values, f32, sum()));
  T.add_step([&] {
    const Region sums = T.alloc_fragment({1024}, f32);
    T.clear(sums);
    for (auto row : T.Serial(16))
      for (auto j : T.Parallel(1024)) sums(j) += x(row, j);
    T.atomic_add(y(0), sums);
  });
  for (const LaunchReport& cost : T.check_and_count())
    EXPECT_EQ(cost.global_loads_by_width[0] + cost.global_loads_by_width[1] + cost.global_loads_by_width[2], 0);
}

TEST(Accesses, OfShortRunTimeRowsSpreadOverTheBlock) {
  const Array values = whole_numbers({16, 64}, f32);
  const auto instructions = [&](bool is_static) {
    TestProgram T;
    const Expr width = is_static ? Expr(64) : T.dynamic("width");
    const Region x = T.given(values, "x", {16, width});
    const Region y = T.expecting(mapped(values, f32, [](Real value) { return 2 * value; }), "y", {}, {16, width});
    T.add_step([&] {
      for (auto [i, j] : T.Parallel(16, width)) y(i, j) = 2 * x(i, j);
    });
    const std::vector<LaunchReport> costs = T.check_and_count();
    return costs.empty() ? 0 : costs[0].warp_instructions;
  };
  EXPECT_LE(instructions(false), 4 * instructions(true));
}

TEST(Accesses, OfAStencilOnEdgeTilesCostLittleMoreThanByHand) {
  constexpr const char* by_hand = R"(
    __global__ void stencil(const float* __restrict__ x, float* __restrict__ y, int depth, int height, int width) {
      const int k = blockIdx.x * 32 + threadIdx.x, j = blockIdx.y * 8 + threadIdx.y, i = blockIdx.z;
      if (j >= height || k >= width) return;
      const int plane = height * width, at = i * plane + j * width + k;
      y[at] = x[at] + (i > 0 ? x[at - plane] : 0) + (i + 1 < depth ? x[at + plane] : 0) + (j > 0 ? x[at - width] : 0) +
              (j + 1 < height ? x[at + width] : 0) + (k > 0 ? x[at - 1] : 0) + (k + 1 < width ? x[at + 1] : 0);
    })";
  for (const auto& [shape, columns] : {std::pair(Shape{3, 16, 64}, 32), {{3, 15, 61}, 32}, {{2, 14, 252}, 128}}) {
    const Array values = whole_numbers(shape, f32);
    const Array answer = tabulate(shape, f32, [&](const Index& at) {
      Real total = values.at(at);
      for (int side = 0; side < 6; ++side) {
        Index other = at;
        other[side / 2] += side % 2 * 2 - 1;
        total += values.contains(other) ? values.at(other) : 0;
      }
      return total;
    });
    const auto instructions = [&, tile = columns](bool is_by_hand) {
      TestProgram T;
      const Expr depth = T.dynamic("depth"), height = T.dynamic("height"), width = T.dynamic("width");
      const Region x = T.given(values, "x", {depth, height, width});
      const Region y = T.expecting(answer, "y", {}, {depth, height, width});
      if (is_by_hand) {
        T.call_kernel(by_hand, "stencil", {T.ceildiv(width, 32), T.ceildiv(height, 8), depth}, {32, 8}, x, y, depth,
                      height, width);
      } else {
        for (auto [bx, by, i] : T.Kernel(T.ceildiv(width, tile), T.ceildiv(height, 8), depth, {.threads = 256})) {
          for (auto [row, column] : T.Parallel(8, tile)) {
            const Expr j = by * 8 + row, k = bx * tile + column;
            y(i, j, k) = x(i, j, k) + x(i - 1, j, k) + x(i + 1, j, k) + x(i, j - 1, k) + x(i, j + 1, k) +
                         x(i, j, k - 1) + x(i, j, k + 1);
          }
        }
      }
      const std::vector<LaunchReport> costs = T.check_and_count(!is_by_hand);
      return costs.empty() ? 0 : static_cast<double>(costs[0].warp_instructions);
    };
    EXPECT_LE(instructions(false), 1.3 * instructions(true)) << to_string(shape);
  }
}

TEST(Barriers, AreNotNeededWhereEachThreadReadsWhatItWrote) {
  const Array values = whole_numbers({32, 64}, f32);
  for (const bool mirrors : {false, true}) {
    TestProgram T;
    const Region x = T.given(values);
    const Region y = T.expecting(tabulate(
        values.shape, f32, [&](const Index& at) { return values.at({mirrors ? 31 - at[0] : at[0], at[1]}) + 1; }));
    T.add_step([&] {
      const Region tile = T.alloc_shared({32, 64}, f32);
      for (auto [i, j] : T.Parallel(32, 64)) tile(i, j) = x(i, j) + 1;
      for (auto [i, j] : T.Parallel(32, 64)) y(i, j) = tile(mirrors ? 31 - i : i, j);
    });
    for (const LaunchReport& cost : T.check_and_count()) EXPECT_EQ(cost.barriers > 0, mirrors);
  }
}

TEST(Barriers, AreNotNeededBetweenPartsThatDoNotMeet) {
  const Array values = whole_numbers({4, 256}, f32);
  TestProgram T;
  const Region x = T.given(values);
  const Region y = T.expecting(
      tabulate({256}, f32, [&](const Index& at) { return values.at({0, 255 - at[0]}) + values.at({3, at[0] ^ 64}); }));
  T.add_step([&] {
    const Region tile = T.alloc_shared({4, 256}, f32);
    for (const index_t row : {0, 1, 2, 3})
      for (auto j : T.Parallel(256)) tile(row, row == 0 ? 255 - j : j) = x(row, j) * 1;
    for (auto j : T.Parallel(256)) y(j) = tile(0, j) + tile(3, j ^ 64);
  });
  for (const LaunchReport& cost : T.check_and_count()) EXPECT_EQ(cost.barriers, 128 / 32);
}

TEST(Division, ByAnExtentOfTheHostIsExact) {
  const Array dividends = array_of(i32, {0, 1, 6, 7, 99, 65535, 65536, 1 << 30, INT32_MAX - 1, INT32_MAX});
  Builder T("divide");
  const Region sized = T.input("sized", {T.dynamic("by")}, i8);
  const Region x = T.input("x", {10}, i32);
  const Region y = T.output("y", {2, 10}, i32);
  for ([[maybe_unused]] auto block : T.Kernel(1))
    for (auto i : T.Parallel(10)) {
      const Expr dividend = T.max(x(i), 0);
      y(0, i) = dividend / sized.shape(0);
      y(1, i) = dividend % sized.shape(0);
    }
  Runner runner(T.finish());
  for (const index_t by : {1, 2, 3, 7, 64, 641, 65537})
    runner.check({in(filled({by}, i8, 0)), in(dividends), out(tabulate({2, 10}, i32, [&](const Index& at) {
                    const auto dividend = static_cast<index_t>(dividends[at[1]]);
                    return static_cast<Real>(at[0] == 0 ? dividend / by : dividend % by);
                  }))});
}

}  // namespace
}  // namespace tilepp::test
