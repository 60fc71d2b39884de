#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "tests/sim/device_programs.h"

namespace {

struct Compose {
  __device__ Affine operator()(Affine first, Affine second) const {
    return {first.scale * second.scale, first.shift * second.scale + second.shift};
  }
};

template <class Scan>
cudaError_t with_storage(Scan scan) {
  size_t bytes = 0;
  void* storage = nullptr;
  if (const cudaError_t error = scan(storage, bytes)) return error;
  if (const cudaError_t error = cudaMallocAsync(&storage, bytes, nullptr)) return error;
  const cudaError_t error = scan(storage, bytes);
  cudaFreeAsync(storage, nullptr);
  return error;
}

__global__ void reverse_kernel(int* values, int count) {
  extern __shared__ int staged[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[count - 1 - i];
}

}  // namespace

cudaError_t cub_inclusive_sum(const int* in, int* out, int count) {
  return with_storage(
      [&](void* storage, size_t& bytes) { return cub::DeviceScan::InclusiveSum(storage, bytes, in, out, count); });
}

cudaError_t cub_compose(const Affine* in, Affine* out, int count) {
  return with_storage([&](void* storage, size_t& bytes) {
    return cub::DeviceScan::InclusiveScan(storage, bytes, in, out, Compose(), count);
  });
}

const int kCubVersion = CUB_VERSION;

cudaError_t cub_merge_sort(int* keys, int count) {
  return with_storage([&](void* storage, size_t& bytes) {
    return cub::DeviceMergeSort::SortKeys(storage, bytes, keys, count, cuda::std::less<int>());
  });
}

cudaError_t reverse(int* values, int count, cudaStream_t stream) {
  const int bytes = count * static_cast<int>(sizeof(int));
  cudaFuncSetAttribute(reverse_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  reverse_kernel<<<1, 128, bytes, stream>>>(values, count);
  return cudaGetLastError();
}
