// How results leave a kernel that uses the tensor cores.

#include <gmock/gmock.h>
#include <tilepp/export.h>

#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

enum class Spelling : uint8_t { copy, by_element, added };

Program transposing_product(DType dtype, Spelling spelling) {
  Builder T("transposed");
  const Region a = T.input("a", {208, 64}, f16);
  const Region b = T.input("b", {64, 88}, f16);
  const Region c = T.inout("c", {88, 208}, dtype);
  for (auto block : T.Kernel(2, {.threads = 256})) {
    const Region a_tile = T.alloc_shared({128, 64}, f16);
    const Region b_tile = T.alloc_shared({64, 128}, f16);
    const Region sums = T.alloc_fragment({128, 128}, f32);
    T.copy(a(block * 128, 0), a_tile);
    T.copy(b(0, 0), b_tile);
    T.gemm(a_tile, b_tile, sums, {.clear_accum = true});
    if (spelling == Spelling::copy) T.copy(T.transposed(sums), c(0, block * 128));
    if (spelling == Spelling::added) T.atomic_add(c(0, block * 128), T.transposed(sums));
    if (spelling == Spelling::by_element)
      for (auto [i, j] : T.Parallel(128, 128)) c(j, block * 128 + i) = sums(i, j);
  }
  return T.finish();
}

TEST(Epilogue, SendsTransposedResultsByTma) {
  const Array left = whole_numbers({208, 64}, f16, -1, 1, 1);
  const Array right = whole_numbers({64, 88}, f16, -1, 1, 2);
  for (const auto& [dtype, spelling] : {std::pair(f16, Spelling::copy),
                                        {f16, Spelling::by_element},
                                        {f32, Spelling::added},
                                        {f64, Spelling::by_element},
                                        {i8, Spelling::copy}}) {
    SCOPED_TRACE(name_of(dtype));
    const Program program = transposing_product(dtype, spelling);
    const std::string code = emit(program, {.arch = "sm_90a"});
    EXPECT_THAT(code, testing::ContainsRegex("bulk.tensor.2d.global.shared::cta"));
    EXPECT_EQ(code.find("stmatrix.sync.aligned.m8n8.x4.trans") != std::string::npos, dtype == f16);
    Runner runner(program, both_generations);
    runner.check(
        {in(left), in(right), inout(filled({88, 208}, dtype, 0), transposed(matrix_product(left, right, dtype)))});
    for (const LaunchReport& launch : runner.counts()) EXPECT_EQ(launch.bank_conflicts, 0);
  }
}

TEST(Epilogue, LeavesBesideTheNextTilesFirstGemm) {
  const Array left = whole_numbers({700, 96}, f16, -2, 2, 1);
  const Array right = whole_numbers({96, 64}, f16, -2, 2, 2);
  for (const DType dtype : {f16, f32}) {
    Builder T("persistent");
    const Region a = T.input("a", {T.dynamic("m"), T.dynamic("k")}, f16);
    const Region b = T.input("b", {a.shape(1), 64}, f16);
    const Region c = T.output("c", {a.shape(0), 64}, dtype);
    for (auto block : T.Kernel(T.ceildiv(a.shape(0), 128), {.threads = 256, .persistent = true})) {
      const Region a_tile = T.alloc_shared({128, 32}, f16);
      const Region b_tile = T.alloc_shared({32, 64}, f16);
      const Region sums = T.alloc_fragment({128, 64}, f32);
      T.clear(sums);
      for (auto step : T.Pipelined(T.ceildiv(a.shape(1), 32), {.num_stages = 3})) {
        T.copy(a(block * 128, step * 32), a_tile);
        T.copy(b(step * 32, 0), b_tile);
        T.gemm(a_tile, b_tile, sums);
      }
      T.copy(sums, c(block * 128, 0));
    }
    const Program program = T.finish();
    std::vector<Remark> remarks;
    EXPECT_THAT(emit(program, {.arch = "sm_90a", .remarks = &remarks}),
                testing::ContainsRegex("wgmma.mma_async.*cp.async.bulk.tensor[^\n]*bulk_group.*wgmma.mma_async"));
    EXPECT_THAT(remarks, IsEmpty());
    Runner(program, {.seeds = 2, .resident_blocks = 2})
        .check({in(left), in(right), out(matrix_product(left, right, dtype))});
  }
}

TEST(SharedTiles, MoveByBulkCopiesBesideAGemm) {
  const Array left = whole_numbers({64, 96}, f16, -2, 2, 1);
  const Array right = whole_numbers({96, 64}, f16, -2, 2, 2);
  const Array shifts = whole_numbers({3, 8}, f32);
  const Array product = matrix_product(left, right);
  Builder T("bulk");
  const Region a = T.input("a", {64, 96}, f16);
  const Region b = T.input("b", {96, 64}, f16);
  const Region shift = T.input("shift", {3, 8}, f32);
  const Region c = T.output("c", {64, 64}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1)) {
    const Region a_tile = T.alloc_shared({64, 32}, f16);
    const Region b_tile = T.alloc_shared({32, 64}, f16);
    const Region short_row = T.alloc_shared({8}, f32);
    const Region mirrored = T.alloc_shared({64, 64}, f32);
    const Region sums = T.alloc_fragment({64, 64}, f32);
    T.clear(sums);
    for (auto step : T.Pipelined(3)) {
      T.copy(a(0, step * 32), a_tile);
      T.copy(b(step * 32, 0), b_tile);
      T.copy(shift(step, all), short_row);
      T.gemm(a_tile, b_tile, sums);
      for (auto [i, j] : T.Parallel(64, 64)) sums(i, j) += short_row(j % 8);
    }
    for (auto [i, j] : T.Parallel(64, 64)) mirrored(63 - i, j) = sums(i, j);
    T.copy(mirrored, c);
  }
  const Program program = T.finish();
  EXPECT_THAT(emit(program, {.arch = "sm_90a"}),
              testing::AllOf(HasSubstr("cp.async.bulk.shared"), HasSubstr("global.shared::cta.bulk_group")));
  const Array totals = reduced(shifts, f32, sum());
  Runner(program, {.thorough = true, .seeds = 3})
      .check({in(left), in(right), in(shifts), out(tabulate({64, 64}, f32, [&](const Index& at) {
                return product.at({63 - at[0], at[1]}) + totals[at[1] % 8];
              }))});
}

TEST(Epilogue, LeavesTheLargestTileFourStages) {
  Builder T("large");
  const Region a = T.input("a", {T.dynamic("m"), T.dynamic("k")}, f16);
  const Region b = T.input("b", {256, a.shape(1)}, f16);
  const Region c = T.output("c", {a.shape(0), 256}, f16);
  for (auto block : T.Kernel(T.ceildiv(a.shape(0), 128), {.threads = 256, .persistent = true})) {
    const Region a_tile = T.alloc_shared({128, 64}, f16);
    const Region b_tile = T.alloc_shared({256, 64}, f16);
    const Region sums = T.alloc_fragment({128, 256}, f32);
    T.clear(sums);
    for (auto step : T.Pipelined(T.ceildiv(a.shape(1), 64), {.num_stages = 4})) {
      T.copy(a(block * 128, step * 64), a_tile);
      T.copy(b(0, step * 64), b_tile);
      T.gemm(a_tile, b_tile, sums, {.transpose_b = true});
    }
    T.copy(sums, c(block * 128, 0));
  }
  std::vector<Remark> remarks;
  const std::string code = emit(T.finish(), {.arch = "sm_90a", .remarks = &remarks});
  EXPECT_THAT(remarks, IsEmpty());
  EXPECT_THAT(code, testing::AllOf(HasSubstr("stmatrix"), HasSubstr("global.shared::cta.bulk_group"),
                                   Not(HasSubstr("bar.sync"))));
}

}  // namespace
}  // namespace tilepp::test
