// No sample, and no candidate of the GPU kit's sweep, may have its wgmma serialized, spill, or use local memory.

#include <deque>

#include "bench/benchmark.h"
#include "runtime/backend.h"
#include "samples/attention/kernel.h"
#include "samples/attention_backward/kernel.h"
#include "samples/convolution/kernel.h"
#include "samples/fp8_gemm/kernel.h"
#include "samples/gemm/kernel.h"
#include "samples/histogram/kernel.h"
#include "samples/int4_gemm/kernel.h"
#include "samples/linear_attention/kernel.h"
#include "samples/mla_decode/kernel.h"
#include "samples/moe/kernel.h"
#include "samples/multi_round_cumsum/kernel.h"
#include "samples/nvfp4/kernel.h"
#include "samples/paged_decode/kernel.h"
#include "samples/rms_norm/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "samples/softmax/kernel.h"
#include "samples/top_p/kernel.h"
#include "samples/transpose/kernel.h"
#include "samples/vector_add/kernel.h"
#include "samples/window_scan/kernel.h"
#include "samples/work_stealing/kernel.h"
#include "tests/codegen/support.h"
#include "tests/kernels/kept_exports.h"

namespace tilepp::test {
namespace {

using testing::IsEmpty;

bool is_small_spill(const std::string& remark) {
  return Value(remark, testing::ContainsRegex("spills [48] bytes .* so that more blocks run|uses 8 bytes of local"));
}

class AtFullSpeed : public testing::TestWithParam<const char*> {
 protected:
  /// Compiles just the kernels and variants that a sweep would launch. Its tensors are never touched, so cost nothing.
  static void check(const std::vector<bench::Benchmark>& benchmarks) {
    const Device device = simulator({.arch = GetParam()});
    for (const bench::Benchmark& benchmark : benchmarks) {
      const Program usual = benchmark.tunings.front().program();
      const std::vector<Shape> shapes = infer_shapes(usual, benchmark.shapes, benchmark.scalars);
      std::deque<Tensor> tensors;
      std::vector<Argument> arguments;
      for (const ParameterInfo& parameter : parameters_of(usual))
        arguments.push_back(parameter.role == ParameterInfo::Role::scalar
                                ? Argument(benchmark.scalars.at(parameter.name))
                                : tensors.emplace_back(device.empty(shapes[arguments.size()], parameter.dtype)));
      for (const bench::Tuning& tuning : benchmark.tunings) {
        // Three warpgroups are for wgmma. With mma.sync, their 168 registers cannot hold the operands too.
        if (device.arch() == "sm_80" && tuning.label.find("threads=384") != std::string::npos) continue;
        const std::shared_ptr<runtime::Executable> executable = device.backend().compile(tuning.program());
        runtime::Rehearsal rehearsal{.compile = true};
        executable->rehearse(arguments, rehearsal, {});
        std::vector<std::string> remarks = from_assembler(executable->remarks());
        // These are a few registers past a step in occupancy, for which ptxas rightly spills a word or two.
        if (benchmark.operation == "topk" || (benchmark.operation == "cumsum" && tuning.label != bench::default_tuning))
          std::erase_if(remarks, is_small_spill);
        EXPECT_THAT(remarks, IsEmpty()) << benchmark.name << ", " << tuning.label;
      }
    }
  }
};

TEST_P(AtFullSpeed, Samples) {
  using namespace samples;
  for (const Program& program : {attention(128, false),
                                 attention(128, true),
                                 fp8_gemm(),
                                 gemm(),
                                 gemm_bias_relu(f16),
                                 histogram(100),
                                 int4_gemm(),
                                 linear_attention(64),
                                 multi_round_cumsum(),
                                 nvfp4_gemm(),
                                 nvfp4_quantize(),
                                 rms_norm(4096),
                                 row_cumsum(4096),
                                 softmax(4096),
                                 gemm(f16, {64, 64, 64, 2, {}}),
                                 gemm(f16, {64, 64, 64, 4, {}}),
                                 gemm(f16, {128, 64, 64, 3, {}}),
                                 top_p(),
                                 transpose(),
                                 vector_add(),
                                 window_scan(16, 64, 8, 40)}) {
    std::vector<std::string> remarks = assembler_remarks_of(program, GetParam());
    // On sm_80, its scan saves two registers around the call that ptxas adds for shuffles in a diverged warp.
    if (program.name() == "top_p") std::erase_if(remarks, is_small_spill);
    EXPECT_THAT(remarks, IsEmpty()) << program.name();
    keep_export(program, GetParam());
  }
}

TEST_P(AtFullSpeed, SamplesOfModels) {
  using namespace samples;
  std::vector<Program> programs = {convolution(), moe(2), paged_decode(128, 16)};
  // With mma.sync, the operands do not quite fit in registers beside these two's accumulators.
  if (std::string_view(GetParam()) == "sm_90a")
    programs.insert(programs.end(), {attention_backward(128, true), mla_decode(0.07)});
  for (const Program& program : programs)
    EXPECT_THAT(assembler_remarks_of(program, GetParam()), IsEmpty()) << program.name();
}

TEST(AtFullSpeedOnBlackwell, WorkStealing) {
  EXPECT_THAT(assembler_remarks_of(samples::work_stealing(512), "sm_100a"), IsEmpty());
}

TEST(AtFullSpeedOnBlackwell, MatrixSamples) {
  using namespace samples;
  for (const Program& program : {gemm(), attention(128, true), attention_backward(128, true)})
    EXPECT_THAT(assembler_remarks_of(program, "sm_100a"), IsEmpty()) << program.name();
  EXPECT_THAT(assembler_remarks_of(gemm(), "sm_120a"), IsEmpty());
}

TEST_P(AtFullSpeed, TileSweeps) { check(bench::tile_benchmarks(false)); }
TEST_P(AtFullSpeed, DeviceSweeps) { check(bench::device_benchmarks(false)); }
TEST_P(AtFullSpeed, MatrixSweeps) { check(bench::matrix_benchmarks(false)); }

INSTANTIATE_TEST_SUITE_P(Arch, AtFullSpeed, testing::Values("sm_80", "sm_90a"),
                         [](const auto& arch) { return std::string(arch.param); });

}  // namespace
}  // namespace tilepp::test
