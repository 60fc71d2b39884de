// Calibration on CUB's device-wide algorithms, and the stand-in CUDA runtime that they run on.
#include <algorithm>
#include <numeric>

#include "tests/sim/device_programs.h"
#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

using ::testing::HasSubstr;

template <class T>
T* raw(Buffer<T> buffer) {
  return reinterpret_cast<T*>(buffer.pointer);
}

class CubDeviceScan : public ::testing::TestWithParam<int> {
 protected:
  // From one resident block, which never waits, to more than one look-back window holds.
  Gpu gpu_{ptx_kernel(""),
           {.seed = static_cast<uint64_t>(GetParam()), .resident_blocks = GetParam(), .blocks_in_order = true}};
};

TEST_P(CubDeviceScan, SumsIntegers) {
  std::vector<int> values = small_integers(200'003);
  const auto out = gpu_.allocate<int>(values.size());
  ASSERT_EQ(cub_inclusive_sum(raw(gpu_.upload(values)), raw(out), static_cast<int>(values.size())), cudaSuccess);
  std::inclusive_scan(values.begin(), values.end(), values.begin());
  EXPECT_TRUE(out.read() == values);
  EXPECT_GT(gpu_.report().counters.poll_bytes, 0);
  EXPECT_EQ(gpu_.simulator.live_allocations(), 2);
}

TEST_P(CubDeviceScan, ComposesStructsThatDoNotCommute) {
  std::vector<Affine> maps;
  for (const int value : small_integers(30'001)) maps.push_back({2ULL * value + 1, maps.size()});
  const auto out = gpu_.allocate<Affine>(maps.size());
  ASSERT_EQ(cub_compose(raw(gpu_.upload(maps)), raw(out), static_cast<int>(maps.size())), cudaSuccess);
  const std::vector<Affine> composed = out.read();
  unsigned long long image_of_zero = 0;
  for (size_t i = 0; i < maps.size(); ++i) {
    image_of_zero = image_of_zero * maps[i].scale + maps[i].shift;
    ASSERT_EQ(composed[i].shift, image_of_zero) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(ResidentBlocks, CubDeviceScan, ::testing::Values(1, 2, 7, 48));

// CUB 3.0.1 has a real race here, which pull request 5456 of NVIDIA/cccl mends.
TEST(CubMergeSort, SortsOrReadsItsPartitionsBeforeItWaits) {
  Gpu gpu(ptx_kernel(""), {.check_initialized = false});
  std::vector<int> values = small_integers(20'011);
  const auto keys = gpu.upload(values);
  ::testing::internal::CaptureStderr();
  const cudaError_t error = cub_merge_sort(raw(keys), static_cast<int>(values.size()));
  const std::string fault = ::testing::internal::GetCapturedStderr();
  if (error != cudaSuccess || kCubVersion == 300001) {
    EXPECT_THAT(fault, ::testing::ContainsRegex("early access.*MergeKernel.* reads it.*PartitionKernel.*writes it"));
    return;
  }
  std::ranges::sort(values);
  EXPECT_TRUE(keys.read() == values);
}

TEST(StandInRuntime, MakesItsOwnDeviceAndOptsInToSharedMemory) {
  std::vector<int> values = small_integers(20'000);
  std::vector<int> result(values.size());
  const size_t bytes = values.size() * sizeof(int);
  cudaStream_t stream = nullptr;
  void* pointer = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaMalloc(&pointer, bytes), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(pointer, values.data(), bytes, cudaMemcpyHostToDevice), cudaSuccess);
  EXPECT_EQ(reverse(static_cast<int*>(pointer), static_cast<int>(values.size()), stream), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(result.data(), pointer, bytes, cudaMemcpyDefault), cudaSuccess);
  std::ranges::reverse(values);
  EXPECT_TRUE(result == values);
  EXPECT_EQ(cudaFree(pointer), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST(StandInRuntime, PrintsAFaultAndKeepsItsCodeUntilAsked) {
  Gpu gpu(ptx_kernel(""));
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(reverse(raw(gpu.allocate<int>(10, "values")), 11, nullptr), cudaErrorIllegalAddress);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              ::testing::ContainsRegex("device_programs.cu:[0-9]+: error: out of bounds of values"));
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, size_t{1} << 50), cudaErrorMemoryAllocation);
  EXPECT_THAT(cudaGetErrorString(cudaGetLastError()), HasSubstr("out of memory"));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

}  // namespace
}  // namespace tilepp::sim
