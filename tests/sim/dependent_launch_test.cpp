// Programmatic dependent launch: what a kernel may touch before its wait.
#include "tests/sim/device_helpers.h"
#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;

const std::string kDependentKernels = kDeviceHelpers + R"(
#define KERNEL(name) extern "C" __global__ void name(int* to, const int* from)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
__device__ void wait_for_grid() { PTX("griddepcontrol.wait;" ::); }
__device__ void trigger() { PTX("griddepcontrol.launch_dependents;" ::); }
KERNEL(waits) { wait_for_grid(); trigger();
  to[I] = from[I] + 1;  // late
}
KERNEL(triggers_first) { trigger(); wait_for_grid(); to[I] = from[I] + 1; }
KERNEL(never_waits) { to[I] = from[I] + 1; }
KERNEL(reads_early) {
  const int value = from[I];  // early
  wait_for_grid();
  to[I] = value + 1;
}
KERNEL(one_waits) { if (threadIdx.x == 40) wait_for_grid(); __syncthreads(); to[I] = from[I] + 1; }
KERNEL(one_waits_alone) { if (threadIdx.x == 40) wait_for_grid(); to[I] = from[I] + 1; }
KERNEL(non_coherent) { wait_for_grid(); to[I] = __ldg(from + I) + 1; }
template <bool waits_to_load, bool waits_to_store> __device__ void bulk(int* to, const int* from) {
  __shared__ alignas(16) int row[64];
  __shared__ unsigned long long full;
  if (threadIdx.x != 0) return;
  init(&full, 1);
  if (waits_to_load) wait_for_grid();
  bulk_load(row, from + I, 256, &full);
  wait(&full, 0);
  if (waits_to_store) wait_for_grid();
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;"
      "cp.async.bulk.wait_group 0;" :: "l"(to + I), "r"(shared(row)));
}
KERNEL(bulk_late) { bulk<true, true>(to, from); }
KERNEL(bulk_load_early) { bulk<false, true>(to, from); }
KERNEL(bulk_store_early) { bulk<false, false>(to, from); }
)";

class DependentLaunch : public ::testing::Test {
 protected:
  struct Step {
    const char* kernel;
    Buffer<int> to;
    Buffer<int> from;
    bool is_programmatic = true;
  };

  static const std::string& ptx() {
    static const std::string compiled = compile(kDependentKernels);
    return compiled;
  }
  void enqueue(std::vector<Step> steps) {
    for (Step& step : steps) {
      CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
      attribute.value.programmaticStreamSerializationAllowed = step.is_programmatic ? 1 : 0;
      const CUlaunchConfig config{3, 1, 1, 64, 1, 1, 0, stream, &attribute, 1};
      void* arguments[] = {&step.to.pointer, &step.from.pointer};
      cuda.launch_kernel_ex(&config, gpu.function(step.kernel), arguments, nullptr);
    }
  }
  std::string finish() {
    cuda.stream_synchronize(stream);
    return gpu.simulator.last_fault().value_or(Fault{}).message;
  }
  std::string run(std::vector<Step> steps) {
    enqueue(std::move(steps));
    return finish();
  }
  void SetUp() override { cuda.stream_create(&stream, CU_STREAM_NON_BLOCKING); }

  const DriverTable& cuda = driver();
  Gpu gpu{ptx()};
  CUstream stream = nullptr;
  Buffer<int> a = gpu.upload(std::vector(192, 0), "a");
  Buffer<int> b = gpu.upload(std::vector(192, 0), "b");
  Buffer<int> c = gpu.upload(std::vector(192, 0), "c");
  Buffer<int> d = gpu.upload(std::vector(192, 0), "d");
};

TEST_F(DependentLaunch, KernelsThatWaitFirstMayShareAnything) {
  EXPECT_EQ(run({{"waits", b, a}, {"triggers_first", a, b}, {"one_waits", b, a}, {"bulk_late", a, b}}), "");
  EXPECT_THAT(a.read(), Each(3));
  const std::vector<LaunchReport> reports = gpu.simulator.take_reports();
  EXPECT_FALSE(reports.front().overlaps);
  EXPECT_TRUE(reports.back().overlaps);
}

TEST_F(DependentLaunch, AnEarlyReadNamesBothKernelsAndLines) {
  EXPECT_THAT(run({{"waits", b, a}, {"reads_early", c, b}}),
              AllOf(HasSubstr("early access to b"), HasSubstr("of reads_early reads it at"),
                    HasSubstr(line_with(kDependentKernels, "// early")), HasSubstr("while waits, which writes it at"),
                    HasSubstr(line_with(kDependentKernels, "// late"))));
  EXPECT_EQ(run({{"waits", b, a}, {"reads_early", c, a}}), "");
  EXPECT_EQ(run({{"waits", b, a}, {"reads_early", c, b, false}}), "");
}

TEST_F(DependentLaunch, EachKindOfAccessCounts) {
  EXPECT_THAT(run({{"waits", b, a}, {"never_waits", a, c}}), HasSubstr("which reads it"));
  EXPECT_THAT(run({{"non_coherent", b, a}, {"never_waits", a, c}}), HasSubstr("which reads it"));
  EXPECT_THAT(run({{"waits", b, a}, {"never_waits", b, c}}), HasSubstr("which writes it"));
  EXPECT_THAT(run({{"waits", b, a}, {"one_waits_alone", c, b}}), HasSubstr("early access"));
  EXPECT_THAT(run({{"waits", b, a}, {"non_coherent", c, b}}), HasSubstr("ld.global.nc"));
  EXPECT_THAT(run({{"bulk_late", b, a}, {"bulk_load_early", c, b}}), HasSubstr("early access to b"));
  EXPECT_THAT(run({{"bulk_late", b, a}, {"bulk_store_early", a, c}}), HasSubstr("early access to a"));
}

TEST_F(DependentLaunch, TheMiddleOfThreeDecidesWhetherTheFirstHasEnded) {
  EXPECT_EQ(run({{"waits", b, a}, {"waits", c, a}, {"reads_early", d, b}}), "");
  EXPECT_THAT(run({{"waits", b, a}, {"triggers_first", c, a}, {"reads_early", d, b}}), HasSubstr("before it waits"));
  EXPECT_EQ(run({{"waits", b, a}, {"triggers_first", c, a}, {"waits", d, b}}), "");
  EXPECT_THAT(run({{"waits", b, a}, {"never_waits", c, a}, {"waits", d, b}}), HasSubstr("never executes"));
}

TEST_F(DependentLaunch, AFillOrAWaitEndsTheOverlapAndAFreeDoesNot) {
  EXPECT_EQ(run({{"waits", b, a}}), "");
  EXPECT_EQ(run({{"reads_early", c, b}}), "");
  enqueue({{"waits", b, a}});
  cuda.memset_d32_async(d.pointer, 0, 1, stream);
  EXPECT_EQ(run({{"reads_early", c, b}}), "");
  enqueue({{"waits", b, a}});
  cuda.mem_free_async(d.pointer, stream);
  EXPECT_THAT(run({{"reads_early", c, b}}), HasSubstr("early access"));
}

TEST_F(DependentLaunch, AGraphIsCheckedWithinEachReplay) {
  const auto replay_twice = [&](std::vector<Step> steps) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    cuda.stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    enqueue(std::move(steps));
    cuda.stream_end_capture(stream, &graph);
    cuda.graph_instantiate(&executable, graph, 0);
    for (int replay = 0; replay < 2; ++replay) cuda.graph_launch(executable, stream);
    return finish();
  };
  EXPECT_EQ(replay_twice({{"reads_early", b, a}, {"waits", a, b}}), "");
  EXPECT_THAT(a.read(), Each(4));
  EXPECT_THAT(replay_twice({{"waits", b, a}, {"reads_early", a, b}}), HasSubstr("early access to b"));
}

}  // namespace
}  // namespace tilepp::sim
