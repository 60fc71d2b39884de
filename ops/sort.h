#pragma once

// Stable sorts, traced at host level or in a block.

#include "ops/entries.h"

namespace tilepp::ops {

/// The longest line that a warp sorts in its registers. If few entries are kept, it takes a line in several parts.
int max_warp_sort_length(const SortJob& job);

/// On the host. It picks the kernels by the lines' length.
void sort(Builder& T, const SortJob& job, const Target& target);
/// On the host, for lines of up to `max_warp_sort_length`.
void sort_within_warps(Builder& T, const SortJob& job);
/// On the host, for one line. Entries outside all segments stay as they are.
void sort_segments(Builder& T, const SortJob& job, const Region& keys, const Region& offsets, const Target& target);
/// In a kernel of so many threads, on any regions.
void sort_in_block(Builder& T, const SortOperands& operands, int threads);

}  // namespace tilepp::ops
