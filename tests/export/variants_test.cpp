// What an export's variants assume, and which later GPUs it serves.

#include <map>

#include "compile/export_variants.h"
#include "compile/pipeline.h"
#include "ir/printer.h"
#include "samples/gemm/kernel.h"
#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

using testing::Contains;
using testing::IsEmpty;
using testing::Not;

struct Variant {
  std::string assumed;  ///< Each condition, followed by a semicolon.
  ir::DeviceKernel kernel;
};

std::map<std::string, Variant> variants_of(const Program& program) {
  const ir::KernelSource source = compile::lower_program(program, target_named("sm_90a")).kernels.at(0);
  std::map<std::string, Variant> variants;
  for (const codegen::ExportedVariant& variant : compile::export_variants(source, target_named("sm_90a"))) {
    std::string assumed;
    for (size_t i = 0; i < source.assumptions.size(); ++i) {
      const auto& [aligned, condition] = source.assumptions[i];
      if ((variant.assumed >> i & 1) != 0)
        assumed += (aligned ? "aligned " + aligned->name : to_string(condition)) + ";";
    }
    variants[variant.name] = {assumed, variant.kernel};
  }
  return variants;
}

TEST(ExportedVariants, NeedOnlyTheMultipleThatTheirVectorsDo) {
  Builder T("masked");
  auto n = T.dynamic("n");
  auto mask = T.input("mask", {n}, u8);
  auto x = T.input("x", {2, n}, f32);
  auto y = T.output("y", {2, n}, f32);
  for (auto block : T.Kernel(T.ceildiv(n, 512), {.threads = 128}))
    T.If(mask(block) != 0, [&] { T.copy(x(1, slice(block * 512, 512)), y(1, slice(block * 512, 512))); });
  const auto variants = variants_of(T.finish());
  for (const char* name : {"fast", "aligned"}) {
    EXPECT_THAT(variants.at(name).assumed, testing::AllOf(HasSubstr("n % 4 == 0;"), HasSubstr("aligned x;")));
    EXPECT_THAT(variants.at(name).assumed, testing::AllOf(Not(HasSubstr("% 16")), Not(HasSubstr("mask"))));
  }
  EXPECT_THAT(variants.at("aligned").assumed, Not(HasSubstr("<=")));
  EXPECT_EQ(variants.at("general").assumed, "");
}

TEST(ExportedVariants, KeepTensorMapsForLargeMatricesAndOddGrids) {
  const auto variants = variants_of(samples::gemm(f16, {64, 64, 32, 2, {.cluster = 2}}));
  EXPECT_EQ(variants.at("fast").kernel.cluster, 2);
  const Variant& aligned = variants.at("aligned");
  EXPECT_THAT(aligned.assumed, testing::AllOf(Not(HasSubstr("*")), Not(HasSubstr("% 2 "))));
  EXPECT_EQ(std::ranges::count_if(aligned.kernel.parameters, [](const auto& one) { return one.map.has_value(); }), 3);
}

TEST(ExportedVariants, AreOneIfNoAssumptionHelps) {
  Builder T("one");
  auto y = T.output("y", {4}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 32})) y(1) = 1;
  const auto variants = variants_of(T.finish());
  ASSERT_EQ(variants.size(), 1);
  EXPECT_EQ(variants.at("general").assumed, "");
}

Program with_shared_bytes(int bytes) {
  Builder T("large");
  auto x = T.inout("x", {bytes}, u8);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 1024})) {
    auto tile = T.alloc_shared({bytes}, u8);
    T.copy(x, tile);
    T.copy(tile, x);
  }
  return T.finish();
}

auto remarks_that(const std::string& words) { return Contains(testing::Field(&Remark::message, HasSubstr(words))); }

TEST(ExportedPtx, FitsTheLeastSharedMemoryOfAnyLaterGpu) {
  const Export small = export_program(with_shared_bytes(1024), {.archs = {"sm_80", "sm_90a"}});
  EXPECT_THAT(small.header, HasSubstr("code=sm_90a -gencode=arch=compute_80,code=compute_80\n"));
  EXPECT_THAT(export_program(with_shared_bytes(1024), {.archs = {"sm_90a"}}).header, HasSubstr("code=compute_89\n"));
  // For sm_80 its stages take more than 99 KiB.
  EXPECT_THAT(export_program(samples::gemm(f16, {64, 64, 128, 4, {}}), {.archs = {"sm_80"}}).header,
              HasSubstr("code=compute_89\n"));
  EXPECT_THAT(small.remarks, IsEmpty());
}

TEST(ExportedPtx, IsLeftOutWithARemarkWhereOnlyTheChosenGpuWillDo) {
  const Export large = export_program(with_shared_bytes(128 * 1024), {.archs = {"sm_90a"}});
  EXPECT_THAT(large.header, HasSubstr("code=compute_80\n"));
  EXPECT_THAT(large.remarks, remarks_that("only if that has enough shared memory"));

  Builder T("hopper_only");
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 128}))
    for ([[maybe_unused]] auto thread : T.Threads()) T.ptx("wgmma.fence.sync.aligned;");
  for (const Program& program : {with_shared_bytes(200 * 1024), T.finish()}) {
    const Export result = export_program(program, {.archs = {"sm_90a"}});
    EXPECT_THAT(result.header, Not(HasSubstr("code=compute_")));
    EXPECT_THAT(result.remarks, remarks_that("no GPU later"));
  }
}

}  // namespace
}  // namespace tilepp::test
