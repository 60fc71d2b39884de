// Calibration on code that others wrote: CUB's block-wide algorithms must give the right answers with every check on.
#include <algorithm>
#include <numeric>

#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

const std::string kSource = R"(
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
constexpr int kItems = 4;

template <class T, int threads, cub::BlockScanAlgorithm algorithm>
__device__ void scan(const int* in, int* out) {
  using Scan = cub::BlockScan<T, threads, algorithm>;
  __shared__ typename Scan::TempStorage storage;
  const int first = (blockIdx.x * threads + threadIdx.x) * kItems;
  T items[kItems];
  for (int i = 0; i < kItems; ++i) items[i] = in[first + i];
  Scan(storage).InclusiveSum(items, items);
  for (int i = 0; i < kItems; ++i) out[first + i] = items[i];
}

template <class T, int threads, cub::BlockReduceAlgorithm algorithm>
__device__ void reduce(const int* in, int* out, int valid) {
  using Reduce = cub::BlockReduce<T, threads, algorithm>;
  __shared__ typename Reduce::TempStorage storage;
  const T item = in[blockIdx.x * threads + threadIdx.x];
  const T sum = valid == threads ? Reduce(storage).Sum(item) : Reduce(storage).Sum(item, valid);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

extern "C" {
__global__ void scan_raking(const int* in, int* out) { scan<int, 128, cub::BLOCK_SCAN_RAKING>(in, out); }
__global__ void scan_memoize(const int* in, int* out) { scan<float, 96, cub::BLOCK_SCAN_RAKING_MEMOIZE>(in, out); }
__global__ void scan_warps(const int* in, int* out) { scan<double, 256, cub::BLOCK_SCAN_WARP_SCANS>(in, out); }
__global__ void scan_odd(const int* in, int* out) { scan<long long, 50, cub::BLOCK_SCAN_RAKING>(in, out); }
__global__ void reduce_raking(const int* in, int* out, int valid) {
  reduce<float, 128, cub::BLOCK_REDUCE_RAKING>(in, out, valid);
}
__global__ void reduce_commutative(const int* in, int* out, int valid) {
  reduce<long long, 128, cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>(in, out, valid);
}
__global__ void reduce_warps(const int* in, int* out, int valid) {
  reduce<int, 128, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out, valid);
}
__global__ void sort(const int* in, int* out) {
  using Sort = cub::BlockRadixSort<int, 64, kItems>;
  __shared__ Sort::TempStorage storage;
  int keys[kItems];
  for (int i = 0; i < kItems; ++i) keys[i] = in[threadIdx.x * kItems + i];
  Sort(storage).Sort(keys);
  for (int i = 0; i < kItems; ++i) out[threadIdx.x * kItems + i] = keys[i];
}
}
)";

constexpr unsigned kBlocks = 3;

void expect_scan(Gpu& gpu, const char* kernel, unsigned threads) {
  const size_t row = threads * 4;
  std::vector<int> values = small_integers(kBlocks * row);
  const auto out = gpu.allocate<int>(values.size());
  EXPECT_EQ(gpu.launch(kernel, {kBlocks, threads}, gpu.upload(values), out), "") << kernel;
  for (auto first = values.begin(); first != values.end(); first += row) std::inclusive_scan(first, first + row, first);
  EXPECT_EQ(out.read(), values) << kernel;
}

void expect_reduce(Gpu& gpu, const char* kernel, int valid) {
  const std::vector<int> values = small_integers(kBlocks * 128);
  const auto out = gpu.allocate<int>(kBlocks);
  EXPECT_EQ(gpu.launch(kernel, {kBlocks, 128}, gpu.upload(values), out, valid), "") << kernel << " " << valid;
  std::vector<int> sums;
  for (auto first = values.begin(); first != values.end(); first += 128)
    sums.push_back(std::reduce(first, first + valid));
  EXPECT_EQ(out.read(), sums) << kernel << " " << valid;
}

void expect_sort(Gpu& gpu) {
  std::vector<int> keys = small_integers(256);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] *= static_cast<int>(i * i * 1021);
  const auto out = gpu.allocate<int>(keys.size());
  EXPECT_EQ(gpu.launch("sort", {1, 64}, gpu.upload(keys), out), "");
  std::ranges::sort(keys);
  EXPECT_EQ(out.read(), keys);
}

// One test, because the headers take seconds to compile.
TEST(CubBlock, ScanReduceAndSortAreRightAndSilent) {
  const std::string ptx = compile(kSource, "sm_80");
  for (const uint64_t seed : {1, 2, 3}) {
    Gpu gpu(ptx, {.seed = seed});
    expect_scan(gpu, "scan_raking", 128);
    expect_scan(gpu, "scan_memoize", 96);
    expect_scan(gpu, "scan_warps", 256);
    expect_scan(gpu, "scan_odd", 50);
    for (const char* kernel : {"reduce_raking", "reduce_commutative", "reduce_warps"}) {
      for (const int valid : {128, 77}) expect_reduce(gpu, kernel, valid);
    }
    expect_sort(gpu);
  }
}

}  // namespace
}  // namespace tilepp::sim
