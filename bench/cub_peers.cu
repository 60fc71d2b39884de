#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "bench/cub_peers.h"

namespace tilepp::bench {
namespace {

// A block takes a row.
constexpr int threads = 256;
constexpr int items = peer_columns / threads;
using Reduce = cub::BlockReduce<float, threads>;

__device__ size_t row_start() { return size_t{blockIdx.x} * peer_columns; }

/// Moves a row 16 bytes at a time, for work that does not care which thread holds which element.
__device__ void load_vectors(const float* row, float (&values)[items]) {
  cub::LoadDirectStriped<threads>(threadIdx.x, reinterpret_cast<const float4*>(row),
                                  reinterpret_cast<float4(&)[items / 4]>(values));
}
__device__ void store_vectors(float* row, float (&values)[items]) {
  cub::StoreDirectStriped<threads>(threadIdx.x, reinterpret_cast<float4*>(row),
                                   reinterpret_cast<float4(&)[items / 4]>(values));
}

/// Gives every thread the first one's value.
__device__ float broadcast(float value, float& slot) {
  if (threadIdx.x == 0) slot = value;
  __syncthreads();
  return slot;
}

__global__ void __launch_bounds__(threads) row_cumsum(const float* __restrict__ x, float* __restrict__ y) {
  using Load = cub::BlockLoad<float, threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<float, threads, cub::BLOCK_SCAN_WARP_SCANS>;
  using Store = cub::BlockStore<float, threads, items, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    Scan::TempStorage scan;
    Store::TempStorage store;
  } storage;
  float values[items];
  Load(storage.load).Load(x + row_start(), values);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(values, values);
  __syncthreads();
  Store(storage.store).Store(y + row_start(), values);
}

__global__ void __launch_bounds__(threads) softmax(const float* __restrict__ x, float* __restrict__ y) {
  __shared__ Reduce::TempStorage storage;
  __shared__ float slots[2];
  alignas(16) float values[items];
  load_vectors(x + row_start(), values);
  const float peak = broadcast(Reduce(storage).Reduce(values, [](float a, float b) { return fmaxf(a, b); }), slots[0]);
  for (float& value : values) value = __expf(value - peak);
  const float scale = 1 / broadcast(Reduce(storage).Sum(values), slots[1]);
  for (float& value : values) value *= scale;
  store_vectors(y + row_start(), values);
}

__global__ void __launch_bounds__(threads)
    rms_norm(const float* __restrict__ x, const float* __restrict__ weight, float* __restrict__ y) {
  __shared__ Reduce::TempStorage storage;
  __shared__ float slot;
  alignas(16) float values[items];
  alignas(16) float weights[items];
  load_vectors(x + row_start(), values);
  float squares = 0;
  for (const float value : values) squares += value * value;
  const float scale = rsqrtf(broadcast(Reduce(storage).Sum(squares), slot) / peer_columns + peer_epsilon);
  load_vectors(weight, weights);
  for (int i = 0; i < items; ++i) values[i] *= scale * weights[i];
  store_vectors(y + row_start(), values);
}

template <class Kernel>
int launch_by_rows(Kernel* kernel, void* const* tensors, const int64_t* shape, int count) {
  void* arguments[3];
  for (int i = 0; i < count; ++i) arguments[i] = const_cast<void**>(&tensors[i]);
  return cudaLaunchKernel(kernel, static_cast<unsigned>(shape[0]), threads, arguments, 0, nullptr);
}

}  // namespace

int cub_row_cumsum(void* const* tensors, const int64_t* shape) { return launch_by_rows(row_cumsum, tensors, shape, 2); }
int cub_softmax(void* const* tensors, const int64_t* shape) { return launch_by_rows(softmax, tensors, shape, 2); }
int cub_rms_norm(void* const* tensors, const int64_t* shape) { return launch_by_rows(rms_norm, tensors, shape, 3); }

}  // namespace tilepp::bench
