#pragma once

// A scan of one long line that starts afresh at each row or segment in it. Its tiles ignore those, so they are full and
// aligned whatever their lengths.

#include "ops/look_back.h"
#include "ops/scan.h"

namespace tilepp::ops {

/// Where the scan starts afresh in one tile. Steps count in the order of the scan.
struct Restarts {
  LookBack::Place place;
  Expr first;  ///< The tile's length if there is none.
  Expr last;   ///< 0 if there is none.
  std::function<Expr(const Expr& step)> begins_at;
  Expr has_results = true;  ///< Otherwise only later tiles need this one.
};

class RestartingScan {
 public:
  /// On the host, for sources of rank 1. It leaves the destinations to the caller, and `look_back` uncleared.
  RestartingScan(Builder& T, ScanJob job, const ScanTile& tile);

  /// Gives the accumulators for a place in the tile, in a T.Parallel loop over it.
  using Results = std::function<Values(const Expr& i)>;
  /// In the kernel, `enter` takes the tile's number in the order of the scan, and `finish` its number in the line.
  void launch(Callback<Restarts(const Expr&)> enter, Callback<void(const Expr&, const Results&)> finish) const;

  Expr tiles;
  LookBack look_back;

 private:
  Expr step_of(const Expr& i) const { return job_.reverse ? tile_.length - 1 - i : i; }
  void scan_tile(const Regions& values, const Restarts& restarts) const;

  Builder& T;
  ScanJob job_;
  ScanTile tile_;
};

}  // namespace tilepp::ops
