#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/zip_iterator.h>

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_segmented_sort.cuh>
#include <cub/device/device_select.cuh>

#include "bench/library/cub.h"

namespace tilepp::bench {
namespace {

template <class T>
T* out(const CubArguments& given, int position) {
  return static_cast<T*>(given.arrays[position]);
}

template <class T>
const T* in(const CubArguments& given, int position) {
  return out<T>(given, position);
}

struct Compose {
  using Step = thrust::tuple<unsigned, unsigned>;
  __device__ Step operator()(const Step& left, const Step& right) const {
    using thrust::get;
    return {get<0>(left) * get<0>(right), get<0>(right) * get<1>(left) + get<1>(right)};
  }
};

struct IsPositive {
  __device__ bool operator()(float value) const { return value > 0; }
};

constexpr int row_threads = 64;

__global__ void __launch_bounds__(row_threads)
    sort_rows(const unsigned* keys, const int* loads, unsigned* sorted_keys, int* sorted_loads) {
  constexpr int items = sorted_row_length / row_threads;
  using LoadKeys = cub::BlockLoad<unsigned, row_threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using LoadLoads = cub::BlockLoad<int, row_threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<unsigned, row_threads, items, int, 6>;
  __shared__ union {
    LoadKeys::TempStorage keys;
    LoadLoads::TempStorage loads;
    Sort::TempStorage sort;
  } storage;
  const size_t first = size_t{blockIdx.x} * sorted_row_length;
  unsigned own_keys[items];
  int own_loads[items];
  LoadKeys(storage.keys).Load(keys + first, own_keys);
  __syncthreads();
  LoadLoads(storage.loads).Load(loads + first, own_loads);
  __syncthreads();
  Sort(storage.sort).SortBlockedToStriped(own_keys, own_loads);
  cub::StoreDirectStriped<row_threads>(threadIdx.x, sorted_keys + first, own_keys);
  cub::StoreDirectStriped<row_threads>(threadIdx.x, sorted_loads + first, own_loads);
}

}  // namespace

int cub_sum(const CubArguments& given) {
  return cub::DeviceReduce::Sum(given.storage, *given.storage_bytes, in<float>(given, 0), out<float>(given, 1),
                                given.count);
}

int cub_max(const CubArguments& given) {
  return cub::DeviceReduce::Max(given.storage, *given.storage_bytes, in<float>(given, 0), out<float>(given, 1),
                                given.count);
}

int cub_argmax(const CubArguments& given) {
  return cub::DeviceReduce::ArgMax(given.storage, *given.storage_bytes, in<float>(given, 0), out<float>(given, 2),
                                   out<int64_t>(given, 1), given.count);
}

int cub_scan(const CubArguments& given) {
  return cub::DeviceScan::InclusiveSum(given.storage, *given.storage_bytes, in<float>(given, 0), out<float>(given, 1),
                                       given.count);
}

int cub_recurrence(const CubArguments& given) {
  return cub::DeviceScan::InclusiveScan(
      given.storage, *given.storage_bytes, thrust::make_zip_iterator(in<unsigned>(given, 0), in<unsigned>(given, 1)),
      thrust::make_zip_iterator(out<unsigned>(given, 2), out<unsigned>(given, 3)), Compose(), given.count);
}

int cub_segment_sums(const CubArguments& given) {
  return cub::DeviceSegmentedReduce::Sum(given.storage, *given.storage_bytes, in<int>(given, 0), out<int>(given, 2),
                                         given.segments, in<int>(given, 1), in<int>(given, 1) + 1);
}

int cub_segment_scan(const CubArguments& given) {
  return cub::DeviceScan::InclusiveSumByKey(given.storage, *given.storage_bytes, in<int>(given, 3), in<int>(given, 0),
                                            out<int>(given, 2), given.count);
}

int cub_segment_sort(const CubArguments& given) {
  return cub::DeviceSegmentedSort::SortKeys(given.storage, *given.storage_bytes, in<int>(given, 0), out<int>(given, 2),
                                            given.count, given.segments, in<int>(given, 1), in<int>(given, 1) + 1);
}

int cub_select_if(const CubArguments& given) {
  return cub::DeviceSelect::If(given.storage, *given.storage_bytes, in<float>(given, 0), out<float>(given, 1),
                               out<int64_t>(given, 2), given.count, IsPositive());
}

int cub_select_flagged(const CubArguments& given) {
  return cub::DeviceSelect::Flagged(given.storage, *given.storage_bytes, in<float>(given, 0), in<bool>(given, 1),
                                    out<float>(given, 2), out<int64_t>(given, 3), given.count);
}

int cub_unique(const CubArguments& given) {
  return cub::DeviceSelect::UniqueByKey(given.storage, *given.storage_bytes, in<int>(given, 0),
                                        thrust::counting_iterator<int>(0), out<int>(given, 1), out<int>(given, 2),
                                        out<int>(given, 3), given.count);
}

int cub_sort_keys(const CubArguments& given) {
  return cub::DeviceRadixSort::SortKeys(given.storage, *given.storage_bytes, in<unsigned>(given, 0),
                                        out<unsigned>(given, 1), given.count);
}

int cub_sort_pairs(const CubArguments& given) {
  return cub::DeviceRadixSort::SortPairs(given.storage, *given.storage_bytes, in<unsigned>(given, 0),
                                         out<unsigned>(given, 2), in<int>(given, 1), out<int>(given, 3), given.count);
}

int cub_sort_rows(const CubArguments& given) {
  if (given.storage == nullptr) {
    *given.storage_bytes = 1;
    return cudaSuccess;
  }
  sort_rows<<<given.count / sorted_row_length, row_threads>>>(in<unsigned>(given, 0), in<int>(given, 1),
                                                              out<unsigned>(given, 2), out<int>(given, 3));
  return cudaGetLastError();
}

}  // namespace tilepp::bench
