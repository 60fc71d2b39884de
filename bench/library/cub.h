#pragma once

// The library's operations, each done with one call of CUB.

#include <cstddef>

namespace tilepp::bench {

struct CubArguments {
  void* const* arrays;  ///< On the device, in the order of the case's.
  int count;
  int segments;
  void* storage;  ///< Null asks only for its size, as in CUB.
  size_t* storage_bytes;
};

/// Queues the work on the default stream, and returns a cudaError_t.
using CubCall = int (*)(const CubArguments&);

int cub_sum(const CubArguments& given);
int cub_max(const CubArguments& given);
int cub_argmax(const CubArguments& given);
int cub_scan(const CubArguments& given);
int cub_recurrence(const CubArguments& given);
int cub_segment_sums(const CubArguments& given);
/// CUB has no scan by offsets. This one is by keys, which are made beforehand.
int cub_segment_scan(const CubArguments& given);
int cub_segment_sort(const CubArguments& given);
int cub_select_if(const CubArguments& given);
int cub_select_flagged(const CubArguments& given);
int cub_unique(const CubArguments& given);
int cub_sort_keys(const CubArguments& given);
int cub_sort_pairs(const CubArguments& given);
/// With BlockRadixSort, and a block for each row.
int cub_sort_rows(const CubArguments& given);
inline constexpr int sorted_row_length = 1024;

}  // namespace tilepp::bench
