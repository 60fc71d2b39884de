// Host programs that nvcc compiles, to run on the stand-in CUDA runtime. The pointers are the device's.
#pragma once

#include <cuda_runtime_api.h>

// cub::DeviceScan. A tile's status and its total share one word for int, and are separate arrays for Affine.
struct Affine {
  unsigned long long scale;
  unsigned long long shift;
};
cudaError_t cub_inclusive_sum(const int* in, int* out, int count);
cudaError_t cub_compose(const Affine* in, Affine* out, int count);

// cub::DeviceMergeSort, whose passes are programmatic dependent launches.
cudaError_t cub_merge_sort(int* keys, int count);
extern const int kCubVersion;

// Reverses `count` values through dynamic shared memory, with <<<>>>.
cudaError_t reverse(int* values, int count, cudaStream_t stream);
