#pragma once

// Device-wide stable sort, traced at host level.

#include "ops/entries.h"

namespace tilepp::ops {

/// Picks among the kernels below by the lines' length.
void sort(Builder& T, const SortJob& job);

/// The longest line that a warp sorts in its registers.
inline constexpr int max_network_length = 256;
/// By a bitonic network, for lines of up to `max_network_length`.
void sort_within_warps(Builder& T, const SortJob& job);

/// The entries that a block sorts by one digit at a time.
struct SortTile {
  int threads;
  int items;  ///< In each thread.

  int size() const { return threads * items; }
};

/// A block takes a line that fits the tile through all digits, in shared memory.
void sort_within_blocks(Builder& T, const SortJob& job, const SortTile& tile);
/// For each digit: tiles count their keys, a device-wide scan turns the counts into places, and tiles move their
/// entries. It needs a thread for each digit.
void sort_across_blocks(Builder& T, const SortJob& job, const SortTile& tile);

}  // namespace tilepp::ops
