#pragma once

#include "lower/layout/index_map.h"

namespace tilepp::lower {

inline constexpr int sector_bytes = 32;

/// What the statements that share a layout would like of it.
struct LayoutPreferences {
  /// An access to memory that is contiguous along `axis`, and could move `width` elements at once.
  struct Run {
    int axis;
    int width;
    int element_bytes;
    bool is_global;
    bool may_be_swizzled;  ///< It is in a shared tile whose order is still open.
  };
  std::vector<Run> runs;
  /// Axes that are scanned or reduced, and so cost an exchange if warps share them.
  std::vector<int> combined_axes;
  /// Those of them that are scanned, and so cost a round of shuffles for each run that a thread holds.
  std::vector<int> scanned_axes;
  /// Axes that may turn out far shorter than their bounds.
  std::vector<int> run_time_axes;
  /// Digits that some loop fixes, as one over pairs or over a single row does. They are best in registers.
  std::vector<DigitRange> held;
  /// Where runs lie along two axes: the least lanes for the axis that does not get the vectors.
  int crossing_lanes = 1;
};

/// `preferences`, and where they conflict, others that each settle the conflict in one way.
std::vector<LayoutPreferences> variations_of(const LayoutPreferences& preferences);

/// A layout that spans `shape`, with wide and coalesced accesses, and with work for every thread where there is enough.
ir::Layout choose_layout(const std::vector<int64_t>& shape, const LayoutPreferences& preferences, int threads);

/// The part of a loop of `capacity` that one pass of a layout should cover, so that threads keep few elements.
std::vector<int64_t> choose_tile(std::vector<int64_t> capacity, const LayoutPreferences& preferences, int threads);

/// The layout that `blocked` describes on `shape`.
ir::Layout blocked_layout(const std::vector<int64_t>& shape, const Blocked& blocked);

}  // namespace tilepp::lower
