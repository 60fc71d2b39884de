// Gemms on Blackwell: accumulators in tensor memory, the issuer, pairs of blocks, and cancelled blocks.

#include <gmock/gmock.h>
#include <tilepp/export.h>

#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;

constexpr const char* by_one_block = "tcgen05.mma.cta_group::1";
constexpr const char* by_a_pair = "tcgen05.mma.cta_group::2";
constexpr const char* own_issuer = "if (warp == 9)";
constexpr const char* two_accumulators = "issue_slot";
constexpr const char* cancels = "clusterlaunchcontrol.try_cancel";

void expect_code(const Program& program, const char* arch, const std::vector<const char*>& words, const char* remark) {
  std::vector<Remark> remarks;
  const std::string code = emit(program, {.arch = arch, .remarks = &remarks});
  for (const char* word : words) EXPECT_NE(code.find(word), std::string::npos) << "no " << word;
  if (remark) {
    EXPECT_THAT(remarks, Contains(Field(&Remark::message, HasSubstr(remark))));
  } else {
    for (const Remark& unexpected : remarks) ADD_FAILURE() << unexpected.message;
  }
}

struct TiledProduct {
  const char* name;
  KernelOptions options;
  std::vector<const char*> with;
  index_t rows = 128;
  index_t columns = 64;
  bool b_is_row_major = false;
  DType operand = f16;
  const char* remark = nullptr;
  const char* arch = "sm_100a";
};
using BlackwellGemm = testing::TestWithParam<TiledProduct>;

TEST_P(BlackwellGemm, IsRightOnRaggedTensors) {
  const TiledProduct& tile = GetParam();
  const index_t depth = 64 / size_of(tile.operand);
  const index_t height = 4 * tile.rows - 3;
  Builder T("tiled");
  const Region a = T.input("a", {height, T.dynamic("k")}, tile.operand);
  const Expr width = T.dynamic("n");
  const Region b =
      T.input("b", tile.b_is_row_major ? Extents{a.shape(1), width} : Extents{width, a.shape(1)}, tile.operand);
  const Region c = T.output("c", {height, width}, f32);
  for (auto [x, y] : T.Kernel(T.ceildiv(width, tile.columns), 4, tile.options)) {
    const Region a_tile = T.alloc_shared({tile.rows, depth}, tile.operand);
    const Region b_tile =
        T.alloc_shared(tile.b_is_row_major ? Shape{depth, tile.columns} : Shape{tile.columns, depth}, tile.operand);
    const Region sums = T.alloc_fragment({tile.rows, tile.columns}, f32);
    T.clear(sums);
    for (auto step : T.Pipelined(T.ceildiv(a.shape(1), depth), {.num_stages = 3})) {
      T.copy(a(y * tile.rows, step * depth), a_tile);
      T.copy(tile.b_is_row_major ? b(step * depth, x * tile.columns) : b(x * tile.columns, step * depth), b_tile);
      T.gemm(a_tile, b_tile, sums, {.transpose_b = !tile.b_is_row_major, .tf32 = true});
    }
    T.copy(sums, c(y * tile.rows, x * tile.columns));
  }
  const Program program = T.finish();
  expect_code(program, tile.arch, tile.with, tile.remark);

  const Array left = whole_numbers({height, 4 * depth + 16}, tile.operand, -2, 2, 1);
  const Array right = whole_numbers({4 * depth + 16, tile.columns + 16}, tile.operand, -2, 2, 2);
  Runner(program, {.reference = false, .seeds = 2, .resident_blocks = 2, .only_arch = tile.arch})
      .check({in(left), in(tile.b_is_row_major ? right : transposed(right)), out(matrix_product(left, right))});
}

constexpr KernelOptions persistent{.threads = 256, .persistent = true};
constexpr KernelOptions in_pairs{.threads = 256, .cluster = 2};

const TiledProduct tiled_products[] = {
    {"persistent", persistent, {by_one_block, own_issuer, two_accumulators, cancels}},
    {"balanced", {.threads = 256, .balanced = true}, {by_one_block, own_issuer, two_accumulators}},
    {"pairs", in_pairs, {by_a_pair, own_issuer}},
    {"persistent_pairs",
     {.threads = 256, .persistent = true, .cluster = 2},
     {by_a_pair, two_accumulators, "cluster::all"}},
    {"pairs_without_tma", {.cluster = 2, .tma = false}, {by_a_pair, "cp.async.cg"}},
    {"pairs_with_row_major_b", in_pairs, {by_a_pair}, 128, 128, true},
    {"multicast", in_pairs, {by_one_block, ".multicast::cluster"}, 64, 64, false, f16, "a multiple of 128 rows"},
    {"without_a_producer", {.warp_specialize = false}, {by_one_block, "cp.async.bulk.tensor"}},
    {"two_slabs", {.threads = 256}, {by_one_block}, 256, 32},
    {"folded_slab", {.threads = 256}, {"alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 64"}, 64, 128},
    {"f8_with_row_major_b", {}, {"kind::f8f6f4"}, 128, 32, true, f8e4m3},
    {"tf32_in_pairs", {.fast_math = true, .cluster = 2}, {by_a_pair, "kind::tf32"}, 128, 64, false, f32},
    {"tf32_rounded", {}, {"mma.sync", "cvt.rna.tf32"}, 128, 32, false, f32, "'.fast_math' for f32"},
    {"tf32_on_sm_90a", {.fast_math = true}, {"wgmma", "k8.f32.tf32"}, 128, 64, false, f32, nullptr, "sm_90a"},
    {"i8_into_f32", {}, {"kind::i8"}, 128, 32, false, i8},
    {"i8_on_sm_103a", {}, {"mma.sync"}, 128, 32, false, i8, "needs floats", "sm_103a"},
    {"three_warps", {.threads = 96}, {"mma.sync"}, 96, 32, false, f16, "a multiple of 128 threads"},
    {"switched_off", {.tensor_memory = false}, {"mma.sync", "cp.async.bulk.tensor"}},
    {"on_sm_120a",
     persistent,
     {"mma.sync", "shared::cta.global", "setmaxnreg", cancels},
     128,
     64,
     false,
     f16,
     nullptr,
     "sm_120a"},
};
INSTANTIATE_TEST_SUITE_P(Tiles, BlackwellGemm, testing::ValuesIn(tiled_products), by_name);

/// A loop over three tiles of `a`, on one block.
class TensorMemory : public testing::Test {
 protected:
  static constexpr index_t side = 128;
  static constexpr index_t depth = 16;

  void for_each_step(const Expr& steps, Callback<void(const Expr&, const Region&, const Region&)> trip) {
    const Region b_tile = T.alloc_shared({depth, depth}, f16, "b_tile");
    T.copy(b, b_tile);
    for (auto step : T.Pipelined(steps)) {
      const Region a_tile = T.alloc_shared({side, depth}, f16, "a_tile");
      T.copy(a(0, step * depth), a_tile);
      trip(step, a_tile, b_tile);
    }
  }

  /// Of step `step`'s tile.
  Array product_at(index_t step) const {
    return matrix_product(part_of(left, {0, step * depth}, {side, depth}), right);
  }

  void check(const std::vector<const char*>& words, const char* remark,
             const std::function<Real(index_t, const Index&)>& answer) {
    const Program program = T.finish();
    expect_code(program, "sm_100a", words, remark);
    Runner runner(program, {.seeds = 2, .only_arch = "sm_100a"});
    for (const index_t steps : {0, 1, 3})
      runner.check({in(left), in(right), number(steps),
                    out(tabulate({side, depth}, f32, [&](const Index& at) { return answer(steps, at); }))});
  }

  Real sum_of(index_t steps, const Index& at) const {
    Real sum = 0;
    for (index_t step = 0; step < steps; ++step) sum += products[step].at(at);
    return sum;
  }

  Array left = whole_numbers({side, 3 * depth}, f16, -2, 2, 1);
  Array right = whole_numbers({depth, depth}, f16, -2, 2, 2);
  std::vector<Array> products = {product_at(0), product_at(1), product_at(2)};
  Builder T{"accumulate"};
  Region a = T.input("a", {side, 3 * depth}, f16);
  Region b = T.input("b", {depth, depth}, f16);
  Expr count = T.scalar("count", i64);
  Region c = T.output("c", {side, depth}, f32);
};

TEST_F(TensorMemory, IsRescaledUnderAConditionAndLeftEarly) {
  for (auto block : T.Kernel(1, {.threads = 256})) {
    const Region sums = T.alloc_fragment({side, depth}, f32, "sums");
    T.fill(sums, 1);
    for_each_step(count, [&](const Expr& step, const Region& a_tile, const Region& b_tile) {
      T.If(step == 1, [&] {
        for (auto [i, j] : T.Parallel(side, depth)) sums(i, j) *= 2;
      });
      T.If(step == 2, [&] { T.Break(); });
      T.gemm(a_tile, b_tile, sums);
    });
    T.copy(sums, c);
  }
  check({own_issuer, "tcgen05.st"}, nullptr, [&](index_t steps, const Index& at) {
    return steps < 2 ? 1 + sum_of(steps, at) : 2 * (1 + products[0].at(at)) + products[1].at(at);
  });
}

TEST_F(TensorMemory, HoldsTheWeightsOfASecondGemm) {
  for (auto block : T.Kernel(1, {.threads = 256})) {
    const Region scores = T.alloc_fragment({side, depth}, f32, "scores");
    const Region weights = T.alloc_fragment({side, depth}, f16, "weights");
    const Region sums = T.alloc_fragment({side, depth}, f32, "sums");
    T.clear(sums);
    for_each_step(count, [&](const Expr&, const Region& a_tile, const Region& b_tile) {
      T.gemm(a_tile, b_tile, scores, {.clear_accum = true});
      T.copy(scores, weights);
      T.gemm(weights, b_tile, sums);
    });
    T.copy(sums, c);
  }
  check({own_issuer, "tcgen05.st.sync.aligned.16x128b", "[%0], [%4], b"}, nullptr, [&](index_t steps, const Index& at) {
    Real sum = 0;
    for (index_t k = 0; k < depth; ++k) sum += sum_of(steps, {at[0], k}) * right.at({k, at[1]});
    return sum;
  });
}

TEST_F(TensorMemory, IsFilledByTheBlocksWarpWhereResultsSteerTheGemms) {
  for (auto block : T.Kernel(1, {.threads = 256})) {
    const Region sums = T.alloc_fragment({side, depth}, f32, "sums");
    T.clear(sums);
    for_each_step(count, [&](const Expr&, const Region& a_tile, const Region& b_tile) {
      T.If(sums(5, 7) < 1000, [&] { T.gemm(a_tile, b_tile, sums); });
    });
    T.copy(sums, c);
  }
  check({by_one_block}, "the block's first warp issues the gemms",
        [&](index_t steps, const Index& at) { return sum_of(steps, at); });
}

TEST_F(TensorMemory, KeepsAnOperandsTileWhileTheNextTripUsesOthers) {
  for (auto block : T.Kernel(1)) {
    const Region sums = T.alloc_fragment({side, depth}, f32, "sums");
    T.clear(sums);
    for_each_step(count, [&](const Expr&, const Region& a_tile, const Region& b_tile) {
      const Region turned = T.alloc_shared({depth, side}, f16, "turned");
      const Region rows = T.alloc_fragment({side, depth}, f16);
      T.copy(T.transposed(a_tile), turned);
      T.copy(T.transposed(turned), rows);
      const Region operand = T.alloc_shared({side, depth}, f16, "operand");
      T.copy(rows, operand);
      T.gemm(operand, b_tile, sums);
    });
    T.copy(sums, c);
  }
  check({by_one_block}, nullptr, [&](index_t steps, const Index& at) { return sum_of(steps, at); });
}

TEST(TensorMemoryLimit, LeavesTheGemmThatDoesNotFitToMmaSync) {
  const Array left = whole_numbers({128, 16}, f16, -2, 2, 1);
  const Array right = whole_numbers({16, 192}, f16, -2, 2, 2);
  Builder T("crowded");
  const Region a = T.input("a", left.shape, f16);
  const Region b = T.input("b", right.shape, f16);
  const std::vector<Region> results = {T.output("c0", {128, 192}, f32), T.output("c1", {128, 192}, f32),
                                       T.output("c2", {128, 192}, f32)};
  for (auto block : T.Kernel(1, {.threads = 256})) {
    const Region a_tile = T.alloc_shared(left.shape, f16);
    const Region b_tile = T.alloc_shared(right.shape, f16);
    T.copy(a, a_tile);
    T.copy(b, b_tile);
    for (const Region& result : results) T.gemm(a_tile, b_tile, result, {.clear_accum = true});
  }
  const Program program = T.finish();
  expect_code(program, "sm_100a", {by_one_block, "mma.sync"}, "192 columns of tensor memory, and 128 are left");
  const Datum answer = out(matrix_product(left, right));
  Runner(program, {.reference = false, .only_arch = "sm_100a"}).check({in(left), in(right), answer, answer, answer});
}

}  // namespace
}  // namespace tilepp::test
