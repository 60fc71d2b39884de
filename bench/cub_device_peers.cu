#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <vector>

#include "bench/cub_peers.h"

namespace tilepp::bench {
namespace {

/// Device memory that outlives a call, so that only the warm-up pays for it.
class Kept {
 public:
  /// Returns whether the memory is new.
  bool reserve(size_t bytes) {
    if (bytes <= bytes_) return false;
    cudaFree(data_);
    bytes_ = cudaMalloc(&data_, bytes) == cudaSuccess ? bytes : 0;
    return true;
  }
  void* data() const { return bytes_ > 0 ? data_ : nullptr; }

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
};

template <class Call>
int with_storage(Call call) {
  static Kept storage;
  size_t bytes = 0;
  if (const cudaError_t status = call(nullptr, bytes)) return status;
  storage.reserve(bytes);
  return storage.data() ? call(storage.data(), bytes) : cudaErrorMemoryAllocation;
}

struct RowOf {
  unsigned columns;
  __host__ __device__ unsigned operator()(unsigned position) const { return position / columns; }
};

}  // namespace

int cub_device_cumsum(void* const* tensors, const int64_t* shape) {
  const auto* x = static_cast<const float*>(tensors[0]);
  auto* y = static_cast<float*>(tensors[1]);
  const auto count = static_cast<int>(shape[0] * shape[1]);
  const auto rows =
      thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0), RowOf{static_cast<unsigned>(shape[1])});
  return with_storage([&](void* storage, size_t& bytes) {
    return shape[0] == 1 ? cub::DeviceScan::InclusiveSum(storage, bytes, x, y, count)
                         : cub::DeviceScan::InclusiveSumByKey(storage, bytes, rows, x, y, count);
  });
}

int cub_device_sort(void* const* tensors, const int64_t* shape) {
  const auto count = static_cast<int>(shape[1]);
  static Kept positions;
  if (positions.reserve(count * sizeof(int))) {
    std::vector<int> counting(count);
    std::iota(counting.begin(), counting.end(), 0);
    if (const cudaError_t status =
            cudaMemcpy(positions.data(), counting.data(), count * sizeof(int), cudaMemcpyHostToDevice))
      return status;
  }
  return with_storage([&](void* storage, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, static_cast<const float*>(tensors[0]),
                                           static_cast<float*>(tensors[1]), static_cast<const int*>(positions.data()),
                                           static_cast<int*>(tensors[2]), count);
  });
}

}  // namespace tilepp::bench
