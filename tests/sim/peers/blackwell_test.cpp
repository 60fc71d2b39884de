// Calibration of Blackwell's instructions on Triton's and CUTLASS's kernels, with the checks on.
#include <fmt/core.h>

#include "tests/sim/peers/cutlass_kernels.h"
#include "tests/sim/peers/triton_kernel.h"

namespace tilepp::sim {
namespace {

using ::testing::HasSubstr;

TEST(TritonBlackwell, GemmOfEachKind) {
  EXPECT_EQ(run_gemm("gemm_100_fp16_nn", "f16"), "");
  EXPECT_EQ(run_gemm("gemm_100_rows64_nn", "f16"), "");
  EXPECT_EQ(run_gemm("gemm_100_bf16_tt", "bf16"), "");
  EXPECT_EQ(run_gemm("gemm_100_fp32_nt", "f32"), "");
  EXPECT_EQ(run_gemm("gemm_100_i8_nt", "s8"), "");
  EXPECT_EQ(run_gemm("gemm_100_fp8e4nv_nt", "e4m3"), "");
  EXPECT_EQ(run_gemm("gemm_100_fp8e5_tn", "e5m2"), "");
  EXPECT_EQ(run_gemm("gemm_120_fp8e4nv_nt", "e4m3"), "");
}

TEST(TritonBlackwell, GemmWithTmaOnEachArchitecture) {
  for (const std::string arch : {"100", "103", "120", "121"})
    EXPECT_EQ(run_tma_gemm("tma_" + arch, "nn", 64), "") << arch;
}

TEST(TritonBlackwell, AttentionWithItsWeightsInTensorMemory) {
  for (const unsigned rows : {64, 128}) expect_attention(fmt::format("attention_100_{}", rows), rows);
}

std::string run_specialized_gemm(const Sabotage& sabotage = {}) {
  TritonKernel kernel("specialized", sabotage);
  const Operands operands(512, 128, 320, "nt");
  const auto c = kernel.gpu.allocate<float>(operands.c.values.size());
  const CUtensorMap a = kernel.tensor_map(0, kernel.gpu.upload(operands.a.encoded("f16")).pointer, operands.a, kHalves);
  const CUtensorMap b = kernel.tensor_map(1, kernel.gpu.upload(operands.b.encoded("f16")).pointer, operands.b, kHalves);
  const CUtensorMap c_map = kernel.tensor_map(2, c.pointer, operands.c, CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
  std::string fault =
      kernel.launch("gemm_specialized", 1, a, 0, 0, 0LL, 0LL, b, 0, 0, 0LL, 0LL, c_map, 0, 0, 0LL, 0LL, 320);
  return !fault.empty() || c.read() == operands.c.values ? fault : "wrong result";
}

TEST(TritonBlackwell, WarpSpecializedGemmAndItsRegisterPool) {
  EXPECT_EQ(run_specialized_gemm(), "");
  EXPECT_THAT(run_specialized_gemm({".maxnreg 256", ".maxnreg 128"}), HasSubstr("registers that no warp"));
}

TEST(TritonBlackwell, GemmInPairsOfBlocks) {
  const Operands operands(512, 128, 192, "nn");
  for (const int rows : {128, 256}) {
    TritonKernel kernel(fmt::format("pairs_{}", rows));
    const auto c = kernel.gpu.allocate<float>(operands.c.values.size());
    const CUtensorMap a =
        kernel.tensor_map(0, kernel.gpu.upload(operands.a.encoded("f16")).pointer, operands.a, kHalves);
    const CUtensorMap b =
        kernel.tensor_map(1, kernel.gpu.upload(operands.b.encoded("f16")).pointer, operands.b, kHalves);
    ASSERT_EQ(kernel.launch("gemm_in_pairs", 2 * 512 / rows, a, 0, 0, 0LL, 0LL, b, 0, 0, 0LL, 0LL, c, 192), "") << rows;
    EXPECT_TRUE(c.read() == operands.c.values) << rows;
  }
}

std::string run_round_trip(const std::string& way, const std::string& shape, const std::string& bits,
                           const Sabotage& sabotage = {}) {
  TritonKernel kernel(fmt::format("{}_{}_fp{}", way, shape, bits), sabotage);
  EXPECT_TRUE(kernel.has(way == "cp" ? "tcgen05.cp.cta_group::1." + shape
                                     : fmt::format("tcgen05.{}.sync.aligned.{}", way, shape)));
  const std::vector<uint8_t> x = Matrix::random(shape == "16x32bx2" ? 64 : 128, 64, 1).encoded("f" + bits);
  const auto out = kernel.gpu.allocate<uint8_t>(x.size());
  std::string fault = kernel.launch("through_tensor_memory", 1, kernel.gpu.upload(x), out);
  return !fault.empty() || out.read() == x ? fault : "wrong result";
}

TEST(TritonBlackwell, EachShapeOfLoadStoreAndCopy) {
  for (const char* shape : {"16x64b", "16x128b", "16x256b", "16x32bx2"}) {
    for (const char* way : {"ld", "st"}) {
      for (const char* bits : {"32", "16"}) EXPECT_EQ(run_round_trip(way, shape, bits), "") << way << shape << bits;
    }
  }
  EXPECT_EQ(run_round_trip("cp", "128x256b", "32"), "");
}

TEST(TritonBlackwell, ClusterLaunchControl) {
  TritonKernel kernel("steal_blocks");
  const auto takers = kernel.gpu.upload(std::vector(500, 0));
  ASSERT_EQ(kernel.launch("steal_blocks", 500, takers), "");
  const std::vector<int> taken = takers.read();
  int stolen = 0;
  for (int block = 0; block < 500; ++block) {
    // Whoever did a block's work did its own too.
    ASSERT_TRUE(taken[block] >= 1 && taken[block] <= 500 && taken[taken[block] - 1] == taken[block]) << block;
    stolen += taken[block] != block + 1 ? 1 : 0;
  }
  EXPECT_GT(stolen, 400);
}

TEST(TritonBlackwell, PlantedFaultsAreCaught) {
  const std::string gemm = "gemm_100_fp16_nn";
  EXPECT_THAT(run_gemm(gemm, "f16", {"tcgen05.dealloc", "// "}), HasSubstr("leaked tensor memory"));
  EXPECT_THAT(run_round_trip("ld", "16x64b", "32", {"tcgen05.wait::st", "// "}), HasSubstr("tcgen05.wait::st"));
  EXPECT_THAT(run_round_trip("ld", "16x64b", "32", {R"((@%p\d+ )?tcgen05.st\.)", "// "}),
              HasSubstr("uninitialized tensor memory"));
  EXPECT_THAT(run_round_trip("cp", "128x256b", "32", {R"(mbarrier.try_wait\S* (\w+),.*;)", "setp.eq.u32 $1, 0, 0;"}),
              HasSubstr("tcgen05.commit"));
  EXPECT_THAT(run_specialized_gemm({"tcgen05.wait::ld", "// "}), HasSubstr("tcgen05.wait::ld"));
}

struct ScaledOperands {
  ScaledOperands(int m, int n, int k, int group)
      : a(Matrix::random(m, k, 1)),
        b(Matrix::random(n, k, 2)),
        a_scales(Matrix::random_scales(m, k / group, 3)),
        b_scales(Matrix::random_scales(n, k / group, 4)),
        scale_type(group == 16 ? "e4m3" : "ue8m0") {
    // Only these scales have a fraction.
    for (size_t i = 0; group == 16 && i < a_scales.values.size(); i += 3) a_scales.values[i] *= 1.25F;
    c = a.scaled(a_scales) * b.scaled(b_scales).transposed();
  }

  // In cuBLAS's tiles of 128 rows by 4.
  std::vector<uint8_t> tiled(const Matrix& scales) const {
    Matrix result = scales;
    for (int row = 0; row < scales.rows; ++row) {
      for (int j = 0; j < scales.columns; ++j)
        result.values[row / 128 * 128 * scales.columns + j / 4 * 512 + row % 32 * 16 + row % 128 / 32 * 4 + j % 4] =
            scales.at(row, j);
    }
    return result.encoded(scale_type);
  }

  Matrix a;
  Matrix b;
  Matrix a_scales;
  Matrix b_scales;
  Matrix c;
  std::string scale_type;
};

struct ScaledForm {
  std::string a;
  std::string b;
  int group;
};
const std::array kScaledForms{ScaledForm{"e4m3", "e5m2", 32}, ScaledForm{"e4m3", "e2m1", 32},
                              ScaledForm{"e2m1", "e2m1", 32}, ScaledForm{"e2m1", "e2m1", 16}};

TEST(TritonBlackwell, BlockScaledGemms) {
  for (const auto& [a, b, group] : kScaledForms) {
    const ScaledOperands operands(128, 256, 384, group);
    for (const int arch : {100, 120}) {
      const std::string name = fmt::format("scaled_{}_{}_{}_{}", arch, a, b, group);
      TritonKernel kernel(name);
      // For operands of two widths on sm_120, Triton converts and scales by itself.
      EXPECT_EQ(kernel.has("block_scale"), arch == 100 || (a == "e2m1") == (b == "e2m1")) << name;
      Gpu& gpu = kernel.gpu;
      const auto c = gpu.allocate<float>(operands.c.values.size());
      EXPECT_EQ(kernel.launch("gemm_scaled", 1, gpu.upload(operands.a.encoded(a)), gpu.upload(operands.b.encoded(b)),
                              gpu.upload(operands.a_scales.encoded(operands.scale_type)),
                              gpu.upload(operands.b_scales.encoded(operands.scale_type)), c, 384),
                "")
          << name;
      EXPECT_TRUE(c.read() == operands.c.values) << name;
    }
  }
}

TEST(TritonBlackwell, BlockScaledGemmsWithTmaAndCopiedScales) {
  for (const auto& [a, b, group] : kScaledForms) {
    const ScaledOperands operands(128, 128, 1024, group);
    const std::string name = fmt::format("scaled_tma_{}_{}_{}", a, b, group);
    TritonKernel kernel(name);
    EXPECT_TRUE(kernel.has("tcgen05.cp")) << name;
    const auto map = [&](int index, const std::vector<uint8_t>& bytes) {
      const std::vector<uint64_t> extents = index < 2 ? std::vector<uint64_t>{bytes.size() / 128, 128}
                                                      : std::vector<uint64_t>{256, 2, bytes.size() / 512, 1, 1};
      return kernel.tensor_map(index, kernel.gpu.upload(bytes).pointer, extents, CU_TENSOR_MAP_DATA_TYPE_UINT8);
    };
    const auto c = kernel.gpu.allocate<float>(operands.c.values.size());
    EXPECT_EQ(kernel.launch("gemm_scaled_tma", 1, map(0, operands.a.encoded(a)), 0, 0, 0LL, 0LL,
                            map(1, operands.b.encoded(b)), 0, 0, 0LL, 0LL, map(2, operands.tiled(operands.a_scales)), 0,
                            0, 0, 0, 0, 0LL, 0LL, 0LL, 0LL, 0LL, map(3, operands.tiled(operands.b_scales)), 0, 0, 0, 0,
                            0, 0LL, 0LL, 0LL, 0LL, 0LL, c, 1024),
              "")
        << name;
    EXPECT_TRUE(c.read() == operands.c.values) << name;
  }
}

// Few blocks run at once, so that they take the others' tiles. The second launch overlaps the first.
TEST(CutlassBlackwell, GemmOfEachKind) {
  for (const std::string type : {"f16", "f32", "s8", "e4m3"}) {
    const Operands operands(760, 392, 384, type == "f32" ? "nn" : "nt");
    Gpu gpu(ptx_kernel("", "sm_100a"), {.arch = "sm_100a", .resident_blocks = 4, .wait_for_stores = false});
    const auto c = gpu.allocate<uint8_t>(4 * operands.c.values.size());
    const GemmArguments given{on_device(gpu.upload(operands.a.encoded(type))),
                              on_device(gpu.upload(operands.b.encoded(type == "e4m3" ? "e2m1" : type))),
                              nullptr,
                              nullptr,
                              on_device(c),
                              760,
                              392,
                              384};
    EXPECT_TRUE(cutlass_sm100_gemm(type, given) && cutlass_sm100_gemm(type, given) && gpu.report().overlaps) << type;
    EXPECT_TRUE(c.read() == operands.c.encoded(type == "s8" ? "s32" : "f32")) << type;
  }
}

TEST(CutlassBlackwell, BlockScaledGemms) {
  for (const std::string format : {"nvfp4", "mxfp4", "mxfp8"}) {
    const ScaledOperands operands(512, 512, 768, format == "nvfp4" ? 16 : 32);
    const std::string type = format == "mxfp8" ? "e4m3" : "e2m1";
    for (const std::string arch : {"sm_100a", "sm_120a"}) {
      Gpu gpu(
          ptx_kernel("", arch),
          {.arch = arch, .resident_blocks = 4, .fence_loads = arch != "sm_120a", .wait_for_stores = arch != "sm_100a"});
      const auto c = gpu.allocate<float>(operands.c.values.size());
      const GemmArguments given{on_device(gpu.upload(operands.a.encoded(type))),
                                on_device(gpu.upload(operands.b.encoded(type))),
                                on_device(gpu.upload(operands.tiled(operands.a_scales))),
                                on_device(gpu.upload(operands.tiled(operands.b_scales))),
                                on_device(c),
                                512,
                                512,
                                768};
      ASSERT_TRUE((arch == "sm_100a" ? cutlass_sm100_scaled_gemm : cutlass_sm120_scaled_gemm)(format, given))
          << format << arch;
      EXPECT_TRUE(c.read() == operands.c.values) << format << arch;
      EXPECT_EQ(gpu.report().counters.tensor_flops, 2 * 512 * 512 * 768);
    }
  }
}

TEST(CutlassBlackwell, EachShapeOfLoadAndStore) {
  Gpu gpu(ptx_kernel("", "sm_100a"), {.arch = "sm_100a"});
  for (int form = 0; form < 10; ++form) {
    const std::vector<uint8_t> x = Matrix::random(128, 64, 1).encoded(form < 8 ? "f32" : "f16");
    const auto out = gpu.allocate<uint8_t>(x.size());
    EXPECT_TRUE(cute_tensor_memory_copy(form, on_device(gpu.upload(x)), on_device(out)) && out.read() == x) << form;
  }
}

TEST(CutlassBlackwell, HalvesFromTensorMemoryIntoHalves) {
  const Operands operands(128, 64, 64, "nt");
  Gpu gpu(ptx_kernel("", "sm_100a"), {.arch = "sm_100a"});
  const auto c = gpu.allocate<uint8_t>(2 * operands.c.values.size());
  ASSERT_TRUE(cute_gemm_from_tensor_memory(on_device(gpu.upload(operands.a.encoded("f16"))),
                                           on_device(gpu.upload(operands.b.encoded("f16"))), on_device(c)));
  EXPECT_TRUE(c.read() == operands.c.encoded("f16"));
}

}  // namespace
}  // namespace tilepp::sim
