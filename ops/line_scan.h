#pragma once

// The scan of lines that take many tiles, along the last axis. A tile passes through shared memory, so that each thread
// scans a long run by itself, and threads exchange only one total each.
//
// A line may start afresh at rows or segments in it. Its tiles ignore those, so they are full and aligned whatever the
// lengths. A flag then travels with each total, and says whether a start lies in its range.

#include "ops/look_back.h"
#include "ops/scan.h"

namespace tilepp::ops {

/// What a block knows of its tile.
struct ScannedTile {
  /// In a T.Parallel loop: whether the scan starts afresh at that place in the tile. Null if it never does.
  std::function<Expr(const Expr& i)> begins_at;
};

class LineScan {
 public:
  /// On the host. It leaves `look_back` uncleared.
  LineScan(Builder& T, ScanJob job, const ScanTile& tile, bool restarts);

  /// In the kernel, both functions get the tile's place along each axis. The destinations have the tile's length.
  void launch(Callback<ScannedTile(const Values& place)> enter,
              Callback<Regions(const Values& place)> destinations_at) const;
  int threads() const { return tile_.threads; }

  const Tiling tiling;
  const LookBack look_back;

 private:
  /// A thread's run is a row.
  Regions load(const Values& place, const ScannedTile& tile) const;
  /// Scans the rows, and returns the total of each.
  Regions scan_runs(const Regions& values) const;

  Builder& T;
  ScanJob job_;
  Monoid monoid_;
  ScanTile tile_;
  int run_;
};

}  // namespace tilepp::ops
