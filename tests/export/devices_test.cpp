// Exported launchers on several simulated GPUs in one process: which variant runs, and what they ask the driver.

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <numeric>
#include <utility>

#include "blackwell.h"
#include "hopper.h"
#include "matrix.h"
#include "second.h"
#include "sim/simulator.h"
#include "tests/export/on_device.h"

namespace {

int current_ordinal = 0;
int queries = 0;

}  // namespace

// The stand-in runtime calls whichever device is current number 0.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker picks these names.
#define TILEPP_COUNT(function, parameters, arguments) \
  decltype(function) __real_##function;               \
  cudaError_t __wrap_##function parameters {          \
    ++queries;                                        \
    return __real_##function arguments;               \
  }
extern "C" {
cudaError_t __wrap_cudaGetDevice(int* device) {
  *device = current_ordinal;
  return cudaSuccess;
}
TILEPP_COUNT(cudaDeviceGetAttribute, (int* value, cudaDeviceAttr attribute, int /*device*/), (value, attribute, 0))
TILEPP_COUNT(cudaFuncGetAttributes, (cudaFuncAttributes * attributes, const void* kernel), (attributes, kernel))
TILEPP_COUNT(cudaFuncSetAttribute, (const void* kernel, cudaFuncAttribute name, int value), (kernel, name, value))
TILEPP_COUNT(cudaOccupancyMaxActiveClusters, (int* count, const void* kernel, const cudaLaunchConfig_t* config),
             (count, kernel, config))
TILEPP_COUNT(cudaOccupancyMaxActiveBlocksPerMultiprocessor, (int* count, const void* kernel, int threads, size_t bytes),
             (count, kernel, threads, bytes))
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace tilepp::test {
namespace {

using testing::EndsWith;

int unused_ordinal() {
  static int last = 0;
  return ++last;
}

/// The current device while it lives.
class SimulatedGpu {
 public:
  explicit SimulatedGpu(const sim::Options& options = {}, int ordinal = unused_ordinal())
      : simulator_(options), outer_ordinal_(std::exchange(current_ordinal, ordinal)) {
    sim::driver().ctx_push_current(simulator_.context());
  }
  ~SimulatedGpu() {
    sim::driver().ctx_pop_current(nullptr);
    current_ordinal = outer_ordinal_;
  }
  SimulatedGpu(const SimulatedGpu&) = delete;

  sim::LaunchReport last_launch() {
    cudaDeviceSynchronize();
    const std::vector<sim::LaunchReport> reports = simulator_.take_reports();
    return reports.empty() ? sim::LaunchReport() : reports.back();
  }

  /// For each launch since the last call: whether it overlapped the one before.
  std::vector<bool> overlaps() {
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    std::vector<bool> all;
    for (const sim::LaunchReport& report : simulator_.take_reports()) all.push_back(report.overlaps);
    return all;
  }

 private:
  sim::Simulator simulator_;
  int outer_ordinal_;
};

struct RaggedLayout {
  int64_t batch_stride = 4096;
  int a_offset = 0;
  int lengths_offset = 0;
};

/// A batch of three, which no vector divides. In f16's bits, each row of `a` picks a row of `b`.
void expect_ragged_product(const RaggedLayout& layout = {}) {
  constexpr int size = 64;
  constexpr int area = size * size;
  std::vector<int> lengths = {64, 5, 33};
  std::vector<uint16_t> b(area);
  std::iota(b.begin(), b.end(), 0x0400);
  std::vector<uint16_t> expected(3 * area);
  const OnDevice<uint16_t> a(2 * layout.batch_stride + area + layout.a_offset);
  for (int item = 0; item < 3; ++item) {
    std::vector<uint16_t> picks(area);
    for (int row = 0; row < size; ++row) {
      const int picked = (row * 7 + item) % size;
      picks[row * size + picked] = 0x3C00;
      if (row < lengths[item]) std::copy_n(&b[picked * size], size, &expected[item * area + row * size]);
    }
    cudaMemcpy(a.data() + layout.a_offset + item * layout.batch_stride, picks.data(), 2 * area, cudaMemcpyHostToDevice);
  }
  lengths.insert(lengths.begin(), layout.lengths_offset, 0);
  const OnDevice right(b);
  const OnDevice counts(lengths);
  const OnDevice c(std::vector<uint16_t>(3 * area, 1));
  ASSERT_EQ(ragged_gemm(a.data() + layout.a_offset, layout.batch_stride, size, right.data(),
                        counts.data() + layout.lengths_offset, c.data(), 3, nullptr),
            0)
      << hopper_last_error();
  EXPECT_EQ(c.values(), expected);
}

TEST(ExportedVariant, IsFastWhateverHoldsOfATensorThatIsReadByElements) {
  SimulatedGpu gpu;
  for (const int offset : {0, 1}) {
    expect_ragged_product({.lengths_offset = offset});
    EXPECT_THAT(gpu.last_launch().kernel, EndsWith("sm_90a_fast"));
  }
  expect_ragged_product({.a_offset = 1});
  EXPECT_THAT(gpu.last_launch().kernel, EndsWith("sm_90a_general"));
}

TEST(ExportedVariant, KeepsItsWideCopiesPast2To31Elements) {
  for (const char* arch : {"sm_90a", "sm_120a"}) {
    SimulatedGpu gpu({.arch = arch});
    expect_ragged_product({.batch_stride = 1 << 30});
    const sim::LaunchReport launch = gpu.last_launch();
    EXPECT_THAT(launch.kernel, EndsWith(arch == std::string("sm_90a") ? "fast" : "aligned"));  // TMA has no offsets.
    EXPECT_EQ(launch.counters.global_loads_by_width[1], 0);
  }
}

TEST(ExportedLauncher, RunsOnGpusLaterThanItsArchitecture) {
  for (const char* arch : {"sm_100a", "sm_120a"}) {
    SimulatedGpu gpu({.arch = arch});
    expect_ragged_product();
    EXPECT_THAT(gpu.last_launch().kernel, EndsWith("sm_89_fast"));
  }
}

TEST(ExportedLauncher, MultipliesInTensorMemory) {
  SimulatedGpu gpu({.arch = "sm_100a", .resident_blocks = 2});
  for (const auto& [gemm, m, k, n] :
       {std::tuple(&host_gemm, 64, 4096, 64), std::tuple(&paired_on_tcgen05, 1024, 64, 128)}) {
    std::vector<uint16_t> a(size_t{1} * m * k);
    std::vector<uint16_t> b(size_t{1} * k * n);
    std::vector<uint16_t> expected;
    // In f16's bits: each row of `a` picks one row of `b`.
    for (size_t i = 0; i < b.size(); ++i) b[i] = 0x0400 + i % 10'007;
    for (int row = 0; row < m; ++row) {
      const int picked = row * 67 % k;
      a[row * k + picked] = 0x3C00;
      std::copy_n(&b[size_t{1} * picked * n], n, std::back_inserter(expected));
    }
    const OnDevice left(a);
    const OnDevice right(b);
    const OnDevice c(std::vector<uint16_t>(expected.size()));
    ASSERT_EQ(gemm(left.data(), right.data(), c.data(), nullptr), 0) << blackwell_last_error();
    EXPECT_EQ(c.values(), expected);
  }
  EXPECT_THAT(gpu.last_launch().kernel, testing::Not(testing::HasSubstr("sm_89")));
}

/// Returns how many questions a product of zeros puts to the driver.
int queries_of(decltype(lone_gemm)* gemm) {
  const OnDevice a(std::vector<uint16_t>(512 * 64));
  const OnDevice c(std::vector<uint16_t>(512 * 512, 1));
  queries = 0;
  EXPECT_EQ(gemm(a.data(), a.data(), c.data(), 512, 64, 512, nullptr), 0) << matrix_last_error();
  EXPECT_EQ(c.values(), std::vector<uint16_t>(512 * 512));
  return queries;
}

TEST(ExportedLauncher, AsksEachDeviceOnce) {
  for (const auto gemm : {paired_gemm, lone_gemm}) {
    SimulatedGpu first({.sm_count = 2});
    EXPECT_GT(queries_of(gemm), 0);
    const uint32_t blocks = first.last_launch().grid[0];
    {
      SimulatedGpu second({.arch = "sm_80", .sm_count = 1});
      EXPECT_GT(queries_of(gemm), 0);
      EXPECT_EQ(queries_of(gemm), 0);
      const sim::LaunchReport launch = second.last_launch();
      EXPECT_THAT(launch.kernel, EndsWith("sm_80_fast"));
      EXPECT_NE(launch.grid[0], blocks);
    }
    EXPECT_EQ(queries_of(gemm), 0);
    EXPECT_EQ(first.last_launch().grid[0], blocks);
  }
}

TEST(ExportedLauncher, OptsInToSharedMemoryAgainAfterAReset) {
  const int ordinal = unused_ordinal();
  std::vector<float> values(16384);
  std::iota(values.begin(), values.end(), 0);
  for (int life = 0; life < 2; ++life) {
    const SimulatedGpu gpu({}, ordinal);
    const OnDevice x(values);
    ASSERT_EQ(large_tile(x.data(), nullptr), 0) << second_last_error();
    EXPECT_EQ(x.values(), std::vector(values.rbegin(), values.rend()));
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  }
}

TEST(ExportedKernels, StartEarlyOnHopperAlsoInAGraph) {
  for (const bool is_hopper : {true, false}) {
    SimulatedGpu gpu({.arch = is_hopper ? "sm_90a" : "sm_89"});
    const OnDevice a(std::vector{0});
    const OnDevice b(std::vector{0});
    const auto queue = [&](cudaStream_t stream) {
      EXPECT_EQ(increment(a.data(), b.data(), stream), 0) << hopper_last_error();
      EXPECT_EQ(increment_early(b.data(), a.data(), stream), 0) << hopper_last_error();
      EXPECT_EQ(increment(a.data(), b.data(), stream), 0) << hopper_last_error();
    };
    const std::vector<bool> expected = {false, is_hopper, is_hopper, is_hopper, false, is_hopper};
    queue(nullptr);
    EXPECT_EQ(gpu.overlaps(), expected);

    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    queue(stream);
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    cudaGraphInstantiate(&executable, graph, 0);
    cudaGraphLaunch(executable, stream);
    EXPECT_EQ(gpu.overlaps(), expected);
    EXPECT_EQ(b.values(), std::vector{5});
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
  }
}

TEST(ExportedRead, ReportsAFailedCheckInPlaceOfLoopingForEver) {
  const SimulatedGpu gpu;
  const OnDevice x(std::vector<uint16_t>(4, 0x7C00));
  const OnDevice count(std::vector<int8_t>{1, 0});
  EXPECT_NE(halve_until_small(x.data(), count.data(), reinterpret_cast<const bool*>(count.data() + 1), 1,
                              cudaStreamPerThread),
            0);
  EXPECT_THAT(second_last_error(), testing::HasSubstr("infinity stays infinite"));
}

}  // namespace
}  // namespace tilepp::test
