// T.Pipelined means T.Serial, and no hint changes a result.

#include <tilepp/export.h>

#include "samples/attention/answer.h"
#include "samples/attention/kernel.h"
#include "samples/gemm/kernel.h"
#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

using samples::Tiling;

void check_gemm(Runner& runner, index_t m, index_t n, index_t k, DType dtype = f16) {
  SCOPED_TRACE(to_string({m, n, k}));
  const Array a = whole_numbers({m, k}, dtype, -4, 4, 1);
  const Array b = whole_numbers({k, n}, dtype, -4, 4, 2);
  runner.check({in(a), in(b), out(matrix_product(a, b, dtype))});
}

struct HintedGemm {
  const char* name;
  Tiling tiling;
  /// What the code for sm_90a holds, and lacks. Otherwise a test could pass on a slow path alone.
  std::vector<const char*> with;
  std::vector<const char*> without = {};
};
using PipelinedGemm = testing::TestWithParam<HintedGemm>;

TEST_P(PipelinedGemm, IsRightOnAnyGrid) {
  const Tiling& tile = GetParam().tiling;
  const Program program = samples::gemm(f16, tile);
  const std::string code = emit(program, {.arch = "sm_90a"});
  for (const char* word : GetParam().with) EXPECT_NE(code.find(word), std::string::npos) << "no " << word;
  for (const char* word : GetParam().without) EXPECT_EQ(code.find(word), std::string::npos) << word;

  // With so few resident blocks, each persistent one takes several tiles.
  Runner runner(program, {.resident_blocks = 2});
  check_gemm(runner, 2 * tile.m, 2 * tile.n, tile.k);
  check_gemm(runner, 2 * tile.m + 5, 2 * tile.n + 8, 2 * tile.k + 8);
  check_gemm(runner, 3, 8, (2 * tile.stages + 1) * tile.k);
}

constexpr const char* tensor_copy = "cp.async.bulk.tensor";
const HintedGemm hinted_gemms[] = {
    {"default", {64, 64, 32, 3, {}}, {"wgmma", tensor_copy}, {"multicast"}},
    {"one_stage", {64, 64, 32, 1, {}}, {"wgmma"}},
    {"no_tma", {64, 64, 32, 3, {.tma = false}}, {"wgmma", "cp.async"}, {tensor_copy}},
    {"no_producer", {64, 64, 32, 3, {.warp_specialize = false}}, {"wgmma"}, {"setmaxnreg"}},
    {"neither", {64, 64, 64, 2, {.tma = false, .warp_specialize = false}}, {"wgmma"}, {tensor_copy, "setmaxnreg"}},
    {"persistent", {64, 64, 32, 3, {.persistent = true}}, {tensor_copy, "gridDim"}},
    {"persistent_no_tma", {64, 64, 32, 3, {.persistent = true, .tma = false}}, {"gridDim"}},
    {"plain_order", {64, 32, 16, 2, {.block_group = 1}}, {"wgmma"}},
    {"bands", {64, 32, 16, 2, {.block_group = 2}}, {"wgmma"}},
    {"cluster", {64, 64, 64, 3, {.cluster = 2}}, {"multicast"}},
    {"persistent_cluster",
     {128, 64, 64, 2, {.threads = 256, .persistent = true, .block_group = 2, .cluster = 2}},
     {"multicast", "gridDim"}},
    {"narrow_swizzles", {64, 96, 48, 3, {}}, {"wgmma", tensor_copy}},
    {"wide", {128, 192, 64, 2, {.threads = 256}}, {"wgmma", tensor_copy, "setmaxnreg"}},
    {"three_warpgroups", {192, 32, 32, 2, {.threads = 384}}, {"wgmma"}},
    {"two_warps", {32, 32, 32, 3, {.threads = 64, .persistent = true, .cluster = 2}}, {"mma"}},
};
INSTANTIATE_TEST_SUITE_P(Hints, PipelinedGemm, testing::ValuesIn(hinted_gemms), by_name);

TEST(Pipeline, RunsTheTunedGemmOnEachArchitecture) {
  Runner runner(samples::gemm(bf16), every_generation);
  check_gemm(runner, 136, 264, 328, bf16);
}

TEST(Pipeline, GivesAPersistentBlockManyTiles) {
  // More tiles than a GPU runs at once, and an odd number of them along each axis.
  const index_t tiles = on_gpu() ? 41 : 3;
  for (const int cluster : {1, 2}) {
    RunOptions options = both_generations;
    options.resident_blocks = 2;
    Runner runner(samples::gemm(f16, {64, 64, 16, 2, {.persistent = true, .cluster = cluster}}), options);
    check_gemm(runner, tiles * 64, tiles * 64 - 8, 40);
  }
}

TEST(Pipeline, MultipliesForAnyNumberOfTrips) {
  RunOptions options = both_generations;
  options.seeds = 2;
  Runner runner(samples::gemm(f16, {64, 32, 16, 4, {}}), options);
  for (const index_t trips : {0, 1, 2, 3, 4, 5, 9}) check_gemm(runner, 64, 32, 16 * trips);
}

TEST(Pipeline, OverlapsGemmsThatMeetInSharedMemory) {
  const Array queries = whole_numbers({128, 32}, f16, -2, 2, 1);
  const Array keys = whole_numbers({192, 32}, f16, -2, 2, 2);
  const Array values = whole_numbers({192, 32}, f16, -2, 2, 3);
  TestProgram T({.threads = 256});
  const Region q = T.given(queries);
  const Region k = T.given(keys);
  const Region v = T.given(values);
  const Region y = T.expecting(matrix_product(matrix_product(queries, transposed(keys)), values));
  T.add_step([&] {
    const Region q_tile = T.staged(q, Memory::shared);
    const Region k_tile = T.alloc_shared({64, 32}, f16);
    const Region v_tile = T.alloc_shared({64, 32}, f16);
    const Region weights = T.alloc_shared({128, 64}, f16);
    const Region scores = T.alloc_fragment({128, 64}, f32);
    const Region sums = T.alloc_fragment({128, 32}, f32);
    T.clear(sums);
    for (auto step : T.Pipelined(3)) {
      T.copy(k(step * 64, 0), k_tile);
      T.copy(v(step * 64, 0), v_tile);
      T.gemm(q_tile, k_tile, scores, {.transpose_b = true, .clear_accum = true});
      T.copy(scores, weights);
      T.gemm(weights, v_tile, sums);
    }
    T.copy(sums, y);
  });
  T.check(both_generations);
}

TEST(Pipeline, RunsTwoGemmsInEachTrip) {
  const Array a = whole_numbers({64, 160}, f16, -2, 2, 1);
  const Array b = whole_numbers({160, 64}, f16, -2, 2, 2);
  TestProgram T;
  const Region left = T.given(a, "a");
  const Region right = T.given(b, "b");
  // The two halves of the product, as a gated layer has them. The second may also be read in the loop.
  for (const bool is_read : {false, true}) {
    const Region y = T.expecting(matrix_product(a, b));
    T.add_step([=, &T] {
      const std::array sums = {T.alloc_fragment({64, 32}, f32), T.alloc_fragment({64, 32}, f32)};
      for (const Region& half : sums) T.clear(half);
      for (auto k : T.Pipelined(5)) {
        const Region rows = T.staged(left(all, slice(k * 32, 32)), Memory::shared);
        for (const int half : {0, 1})
          T.gemm(rows, T.staged(right(slice(k * 32, 32), slice(half * 32, 32)), Memory::shared), sums[half]);
        if (is_read) T.copy(sums[1], y(0, 32));
      }
      for (const int half : {0, 1}) T.copy(sums[half], y(0, half * 32));
    });
  }
  T.check();
}

TEST(Pipeline, MultipliesMisalignedTensors) {
  Runner runner(samples::gemm(f16, {64, 64, 32, 3, {.persistent = true, .cluster = 2}}), thorough);
  check_gemm(runner, 72, 72, 72);
  Runner odd_pitches(samples::gemm(f16, {64, 64, 32, 3, {}}));
  check_gemm(odd_pitches, 77, 101, 53);
}

/// Rows of `x`, 128 integers each, go through a shared tile.
class PipelinedRows : public testing::Test {
 protected:
  Array row_sums(index_t blocks, const std::function<Real(index_t block, index_t row, index_t column)>& term) const {
    return tabulate({blocks, 128}, i32, [&](const Index& at) {
      Real total = 0;
      for (index_t row = 0; row < 8; ++row) total += term(at[0], row, at[1]);
      return total;
    });
  }

  /// Each block runs `loop` with a tile and a function that adds the tile to its row of `answer`.
  void check(const Array& answer, const std::function<void(Expr, Region, const std::function<void()>&)>& loop) {
    const Region y = T.expecting(answer);
    for (auto block : T.Kernel(answer.shape[0])) {
      const Region tile = T.alloc_shared({128}, i32, "tile");
      const Region sums = T.alloc_fragment({128}, i32, "sums");
      T.clear(sums);
      loop(block, tile, [&] {
        for (auto i : T.Parallel(128)) sums(i) += tile(127 - i);
      });
      T.copy(sums, y(block, all));
    }
    T.check(both_generations);
  }

  Real value(index_t row, index_t column) const { return data.at({row, 127 - column}); }

  TestProgram T;
  Array data = whole_numbers({8, 128}, i32, -999, 999);
  Region x = T.given(data);
};

TEST_F(PipelinedRows, ForEachTripCount) {
  check(row_sums(10, [&](index_t block, index_t row, index_t i) { return row >= block ? value(row, i) : 0; }),
        [&](auto block, auto tile, auto& add) {
          for (auto k : T.Pipelined(block, 8, {.num_stages = 4})) {
            T.copy(x(k, all), tile);
            add();
          }
        });
}

TEST_F(PipelinedRows, WithBreakAndContinue) {
  check(row_sums(
            4, [&](index_t block, index_t row, index_t i) { return row < 2 * block && row != 1 ? value(row, i) : 0; }),
        [&](auto block, auto tile, auto& add) {
          for (auto k : T.Pipelined(8, {.num_stages = 3})) {
            T.copy(x(k, all), tile);
            T.If(k == 2 * block, [&] { T.Break(); });
            T.If(k == 1, [&] { T.Continue(); });
            add();
          }
        });
}

TEST_F(PipelinedRows, WhoseTileIsReadBeforeAndAfterItsCopy) {
  check(row_sums(1, [&](index_t, index_t row, index_t i) { return value(row, i) + (row == 0 ? 5 : 0); }),
        [&](auto /*block*/, auto tile, auto& add) {
          T.fill(tile, 5);
          for (auto k : T.Pipelined(8, {.num_stages = 3})) {
            add();
            T.copy(x(k, all), tile);
          }
          add();
        });
}

TEST_F(PipelinedRows, WhoseTileIsChangedOrCopiedUnderACondition) {
  check(row_sums(2, [&](index_t, index_t row, index_t i) { return value(row - row % 2, i) + 1 + row % 2; }),
        [&](auto /*block*/, auto tile, auto& add) {
          for (auto k : T.Pipelined(8, {.num_stages = 3})) {
            T.If(k % 2 == 0, [&] { T.copy(x(k, all), tile); });
            for (auto i : T.Parallel(128)) tile(i) += 1;
            add();
          }
        });
}

TEST_F(PipelinedRows, PickedByAVariableAndByATable) {
  const Region order = T.given(array_of(i32, {3, 1, 4, 0, 7, 5, 2, 6}), "order");
  check(row_sums(1, [&](index_t, index_t row, index_t i) { return 2 * value(row, i); }),
        [&](auto /*block*/, auto tile, auto& add) {
          auto row = T.alloc_var(i64, 0, "row");
          for (auto k : T.Pipelined(8, {.num_stages = 3})) {
            T.copy(x(row, all), tile);
            add();
            row = (row + 3) % 8;
          }
          for (auto k : T.Pipelined(8, {.num_stages = 2})) {
            T.copy(x(order(k), all), tile);
            add();
          }
        });
}

TEST_F(PipelinedRows, InsideAnotherLoop) {
  check(row_sums(2, [&](index_t, index_t row, index_t i) { return std::max<index_t>(5 - row, 0) * value(row, i); }),
        [&](auto /*block*/, auto tile, auto& add) {
          for (auto trips : T.Serial(6))
            for (auto k : T.Pipelined(trips, {.num_stages = 3})) {
              T.copy(x(k, all), tile);
              add();
            }
        });
}

TEST_F(PipelinedRows, PastTheTensorWithAndWithoutAFill) {
  const auto term = [&](index_t block, index_t row, index_t i) {
    return i < 28 ? (block == 0 ? 0 : -7) : data.at({row, 155 - i});
  };
  check(row_sums(2, term), [&](auto block, auto tile, auto& add) {
    for (const int fill : {0, -7})
      T.If(block == (fill != 0), [&] {
        for (auto k : T.Pipelined(8, {.num_stages = 3})) {
          T.copy(x(k, 28), tile, {.fill = fill});
          add();
        }
      });
  });
}

TEST(Pipeline, NeverFetchesWhatAnEarlierTripWrites) {
  const Array before = whole_numbers({9, 128}, i32);
  TestProgram T;
  const Region x = T.changing(before, scanned(before, i32, sum()));
  for (auto block : T.Kernel(1)) {
    const Region tile = T.alloc_shared({128}, i32);
    for (auto k : T.Pipelined(8, {.num_stages = 3})) {
      T.copy(x(k, all), tile);
      for (auto i : T.Parallel(128)) x(k + 1, i) += tile(i);
    }
  }
  T.check(both_generations);
}

TEST(Pipeline, FetchesWhatItsBlockWroteBeforeTheLoop) {
  const Array a = whole_numbers({64, 64}, f16, -2, 2);
  const Array squared = matrix_product(a, a, f16);
  TestProgram T;
  const Region x = T.given(a);
  const Region middle = T.expecting(squared, "middle");
  const Region y = T.expecting(matrix_product(squared, a));
  for (auto block : T.Kernel(1)) {
    constexpr Tiling tile = {64, 64, 16, 3, {}};
    T.copy(samples::product_tile(T, x, x, 0, 0, tile), middle);
    T.copy(samples::product_tile(T, middle, x, 0, 0, tile), y);
  }
  T.check(both_generations);
}

struct AttentionCase {
  const char* name;
  Shape shape;
  bool causal;
  Tiling tiling;
  RunOptions options = {};
};
using PipelinedAttention = testing::TestWithParam<AttentionCase>;

TEST_P(PipelinedAttention, MatchesTheFormula) {
  const auto& [name, shape, causal, tiling, options] = GetParam();
  std::vector<Datum> arguments;
  std::vector<std::vector<float>> inputs;
  for (const unsigned seed : {1, 2, 3}) {
    const Array values = mapped(whole_numbers(shape, f16, -16, 16, seed), f16, [](Real x) { return x / 8; });
    arguments.push_back(in(values));
    inputs.emplace_back(values.values.begin(), values.values.end());
  }
  Array answer{shape, f16};
  for (index_t first = 0; first < std::ssize(inputs[0]); first += shape[3])
    for (const double value : samples::attention_row(inputs[0], inputs[1], inputs[2], shape, causal, first))
      answer.values.push_back(value);
  arguments.push_back(out(answer, {1e-3, 1e-3}));
  Runner(samples::attention(static_cast<int>(shape[3]), causal, f16, tiling), options).check(arguments);
}

const AttentionCase attention_cases[] = {
    {"tuned", {1, 300, 1, 128}, false, samples::attention_tiling, both_generations},
    {"causal", {2, 150, 2, 64}, true, {64, 32, 0, 3, {.fast_math = true}}, both_generations},
    {"persistent",
     {2, 130, 2, 32},
     true,
     {128, 64, 0, 2, {.threads = 256, .persistent = true}},
     {.resident_blocks = 2}},
    {"without_tma", {1, 100, 2, 96}, false, {64, 32, 0, 2, {.tma = false}}},
};
INSTANTIATE_TEST_SUITE_P(Tilings, PipelinedAttention, testing::ValuesIn(attention_cases), by_name);

}  // namespace
}  // namespace tilepp::test
