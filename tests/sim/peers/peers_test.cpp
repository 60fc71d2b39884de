// Calibration on tensor-core kernels that other compilers and libraries made. They must give the right answer with
// every check on, and must not once a wait or a fence is taken out.
#include <fmt/core.h>

#include <span>

#include "tests/sim/peers/cutlass_kernels.h"
#include "tests/sim/peers/triton_kernel.h"

namespace tilepp::sim {
namespace {

using ::testing::HasSubstr;

TEST(Triton, GemmWithMmaAndWgmma) {
  for (const std::string arch : {"80", "90"}) {
    EXPECT_EQ(run_gemm("gemm_" + arch + "_fp16_nn", "f16"), "") << arch;
    EXPECT_EQ(run_gemm("gemm_" + arch + "_bf16_tt", "bf16"), "") << arch;
    EXPECT_EQ(run_gemm("gemm_" + arch + "_fp32_nt", "f32"), "") << arch;
    EXPECT_EQ(run_gemm("gemm_" + arch + "_i8_nt", "s8"), "") << arch;
  }
  EXPECT_EQ(run_gemm("gemm_89_fp8e4nv_nt", "e4m3"), "");
  EXPECT_EQ(run_gemm("gemm_90_fp8e5_nt", "e5m2"), "");
}

TEST(Triton, GemmWithTmaInEachSwizzleAndOrder) {
  for (const char* order : {"nn", "tt"}) {
    for (const int width : {16, 32, 64})
      EXPECT_EQ(run_tma_gemm(fmt::format("tma_{}_{}", order, width), order, width), "") << order << width;
  }
}

TEST(Triton, PlantedFaultsAreCaught) {
  EXPECT_THAT(run_gemm("gemm_80_fp16_nn", "f16", {"cp.async.wait_group", "// "}), HasSubstr("missing wait"));
  EXPECT_THAT(run_gemm("gemm_80_fp16_nn", "f16", {"bar.sync", "// "}),
              ::testing::AnyOf(HasSubstr("race"), HasSubstr("missing wait")));
  EXPECT_THAT(run_tma_gemm("tma_nn_64", "nn", 64, {"wgmma.wait_group.sync.aligned 1", ""}),
              HasSubstr("may still be reading"));
  EXPECT_THAT(run_tma_gemm("tma_nn_64", "nn", 64, {"wgmma.wait_group.sync.aligned 0", ""}),
              HasSubstr("reads the accumulator"));
  EXPECT_THAT(run_tma_gemm("tma_nn_64", "nn", 64, {"fence.proxy.async.shared::cta", ""}),
              HasSubstr("missing proxy fence"));
  EXPECT_THAT(run_tma_gemm("tma_nn_64", "nn", 64, {"cp.async.bulk.wait_group", "// "}), HasSubstr("missing wait"));
  // The parity never flips.
  EXPECT_THAT(run_tma_gemm("tma_nn_64", "nn", 64, {R"((try_wait\S* \w+, \S+) %r\d+)", "$1 0"}),
              ::testing::AnyOf(HasSubstr("missing wait"), HasSubstr("deadlock")));
}

TEST(Triton, GemmInDoublePrecision) {
  const Operands operands(128, 64, 48, "nt");
  for (const std::string arch : {"80", "90"}) {
    TritonKernel kernel("gemm_" + arch + "_fp64_nt", {});
    const auto c = kernel.gpu.allocate<double>(operands.c.values.size());
    ASSERT_EQ(kernel.launch("gemm", 1, kernel.gpu.upload(as<double>(operands.a)),
                            kernel.gpu.upload(as<double>(operands.b)), c, 128, 64, 48),
              "");
    EXPECT_TRUE(c.read() == as<double>(operands.c)) << arch;
    EXPECT_GT(kernel.gpu.report().counters.tensor_flops, 0) << arch;
  }
}

TEST(Triton, CpAsyncAndSmallBoxesOnOneMbarrier) {
  const Operands operands(64, 64, 192, "nn");
  const auto run = [&](const std::string& name, const Sabotage& sabotage) {
    TritonKernel kernel(name, sabotage);
    const auto c = kernel.gpu.allocate<float>(operands.c.values.size());
    const CUtensorMap b =
        kernel.tensor_map(0, kernel.gpu.upload(operands.b.encoded("f16")).pointer, operands.b, kHalves);
    std::string fault =
        kernel.launch("gemm_mixed", 1, kernel.gpu.upload(operands.a.encoded("f16")), b, 0, 0, 0LL, 0LL, c, 192);
    return !fault.empty() || c.read() == operands.c.values ? fault : "wrong result";
  };
  EXPECT_EQ(run("mixed_inc", {}), "");
  EXPECT_EQ(run("mixed_noinc", {}), "");
  EXPECT_THAT(run("mixed_inc", {"cp.async.mbarrier.arrive", "// "}), HasSubstr("missing wait"));
}

struct ElementType {
  std::string triton_name;
  std::string name;
  CUtensorMapDataType of_map;
};

const std::array kReducedTypes{ElementType{"fp32", "f32", CU_TENSOR_MAP_DATA_TYPE_FLOAT32},
                               ElementType{"fp16", "f16", kHalves},
                               ElementType{"bf16", "bf16", CU_TENSOR_MAP_DATA_TYPE_BFLOAT16},
                               ElementType{"i32", "s32", CU_TENSOR_MAP_DATA_TYPE_INT32}};

// Three programs have five tiles each.
std::string run_reduce_tiles(const ElementType& type, const std::string& operation, const Sabotage& sabotage = {}) {
  TritonKernel kernel(fmt::format("tiles_{}_{}", type.triton_name, operation), sabotage);
  const Matrix x = Matrix::random(15 * 32, 64, 1);
  Matrix expected = Matrix::random(32, 64, 2);
  const auto out = kernel.gpu.upload(expected.encoded(type.name));
  for (int i = 0; i < 3 * 2048; ++i) {
    float sum = 0;
    for (int tile = 0; tile < 5; ++tile) sum += x.values[(i / 2048 * 5 + tile) * 2048 + i % 2048];
    float& result = expected.values[i % 2048];
    result = operation == "max" ? std::max(result, sum) : result + sum;
  }
  const CUtensorMap x_map = kernel.tensor_map(0, kernel.gpu.upload(x.encoded(type.name)).pointer, x, type.of_map);
  const CUtensorMap out_map = kernel.tensor_map(1, out.pointer, expected, type.of_map);
  std::string fault = kernel.launch("reduce_tiles", 3, x_map, 0, 0, 0LL, 0LL, out_map, 0, 0, 0LL, 0LL, 5);
  return !fault.empty() || out.read() == expected.encoded(type.name) ? fault : "wrong result";
}

TEST(Triton, ReducingStoresAfterStagesThatThreadsRead) {
  for (const ElementType& type : kReducedTypes) EXPECT_EQ(run_reduce_tiles(type, "add"), "") << type.name;
  EXPECT_EQ(run_reduce_tiles(kReducedTypes[3], "max"), "");
  EXPECT_THAT(run_reduce_tiles(kReducedTypes[0], "add", {"fence.proxy.async", "// "}),
              HasSubstr("the reader must fence"));
}

TEST(Triton, VectorAtomicsAndCachePolicies) {
  for (const ElementType& type : std::span(kReducedTypes).first(3)) {
    for (const int width : {256, 1024}) {
      TritonKernel kernel(fmt::format("rows_{}_{}", type.triton_name, width), {});
      const Matrix x = Matrix::random(5, width, 1);
      const auto out = kernel.gpu.upload(Matrix{1, width, std::vector<float>(width)}.encoded(type.name));
      ASSERT_EQ(kernel.launch("add_rows", 5, kernel.gpu.upload(x.encoded(type.name)), out), "");
      EXPECT_TRUE(out.read() == (Matrix{1, 5, {1, 1, 1, 1, 1}} * x).encoded(type.name)) << type.name << width;
    }
  }
}

TEST(Triton, Attention) {
  for (const std::string arch : {"80", "90"}) expect_attention("attention_" + arch, 64);
}

const void* as_halves(Gpu& gpu, const Matrix& matrix) { return on_device(gpu.upload(matrix.encoded("f16"))); }

TEST(Cutlass, EachWgmmaLayoutAndStmatrix) {
  const Operands operands(64, 64, 64, "nt");
  Gpu gpu(ptx_kernel(""));
  for (int layout = 0; layout < 8; ++layout) {
    const auto c = gpu.allocate<float>(operands.c.values.size());
    ASSERT_TRUE(
        cute_gemm(layout, as_halves(gpu, operands.a), as_halves(gpu, operands.b), reinterpret_cast<float*>(c.pointer)))
        << layout;
    EXPECT_TRUE(c.read() == operands.c.values) << layout;
  }
}

TEST(Cutlass, EachF64Shape) {
  const Operands operands(16, 16, 16, "nt");
  Gpu gpu(ptx_kernel(""));
  for (int shape = 0; shape < 4; ++shape) {
    const auto c = gpu.allocate<double>(256);
    ASSERT_TRUE(cute_f64_gemm(shape, on_device(gpu.upload(as<double>(operands.a))),
                              on_device(gpu.upload(as<double>(operands.b))), on_device(c)));
    EXPECT_EQ(c.read(), as<double>(operands.c)) << shape;
  }
}

TEST(Cutlass, StmatrixOfOneAndTwoMatrices) {
  const Matrix x = Matrix::random(16, 16, 1);
  Gpu gpu(ptx_kernel(""));
  for (int form = 0; form < 4; ++form) {
    const auto out = gpu.allocate<uint8_t>(512);
    ASSERT_TRUE(cute_stmatrix(form, as_halves(gpu, x), on_device(out)));
    EXPECT_EQ(out.read(), x.encoded("f16")) << form;
  }
}

TEST(Cutlass, PlainBulkCopies) {
  const Matrix x = Matrix::random(3, 64, 1);
  Gpu gpu(ptx_kernel(""));
  const auto copies = gpu.allocate<int>(x.values.size());
  const auto total = gpu.upload(std::vector(64, 0));
  ASSERT_TRUE(cute_bulk_copies(3, on_device(gpu.upload(as<int>(x))), on_device(copies), on_device(total)));
  EXPECT_EQ(copies.read(), as<int>(x));
  EXPECT_EQ(total.read(), as<int>(Matrix{1, 3, {1, 1, 1}} * x));
}

TEST(Cutlass, WarpSpecializedGemmWithMulticast) {
  const Operands operands(760, 392, 328, "nt");
  for (const uint64_t seed : {1, 2, 3}) {
    Gpu gpu(ptx_kernel(""), {.seed = seed});

    const auto c = gpu.allocate<float>(operands.c.values.size());
    ASSERT_TRUE(cutlass_gemm(as_halves(gpu, operands.a), as_halves(gpu, operands.b),
                             reinterpret_cast<float*>(c.pointer), 760, 392, 328));
    EXPECT_TRUE(c.read() == operands.c.values);
  }
}

}  // namespace
}  // namespace tilepp::sim
