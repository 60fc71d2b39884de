#pragma once

// Device-wide scans, traced at host level. Each reads and writes every element once.

#include "ops/monoid.h"
#include "ops/scan_tiles.h"

namespace tilepp::ops {

/// The sources are the destinations, or do not overlap them.
struct ScanJob {
  Regions sources;
  Regions destinations;
  int axis;
  Monoid monoid;
  bool reverse = false;
  bool exclusive = false;
  ScanTiles tiles = {};
};

/// Picks among the kernels below by shape.
void scan(Builder& T, ScanJob job);
/// Restarts at each of `offsets`. Elements outside all segments stay as they are.
void scan_segments(Builder& T, const ScanJob& job, const Region& offsets);

/// What one block takes.
struct ScanTile {
  int length;  ///< Along the scanned axis.
  int lines;   ///< Neighbouring rows if the last axis is scanned; else neighbouring columns.
  int threads;
};

/// Takes a block's bytes of accumulators.
ScanTile tile_of(const ScanTiles::Block& block, const Monoid& monoid, int lines = 1);

/// A block takes whole lines. `tile.length` covers them, or is Tiling::whole, and the block then loops.
void scan_within_blocks(Builder& T, const ScanJob& job, const ScanTile& tile);
/// A block takes a part of a row, and looks back for what came before.
void scan_long_rows(Builder& T, const ScanJob& job, const ScanTile& tile);
/// The same, for a part of some columns.
void scan_long_columns(Builder& T, const ScanJob& job, const ScanTile& tile);
/// For the rows of dense matrices: a look-back over all rows as one line, in which the scan restarts at each row.
void scan_end_to_end(Builder& T, const ScanJob& job, const ScanTile& tile);
/// A thread takes a line.
void scan_within_threads(Builder& T, const ScanJob& job);

}  // namespace tilepp::ops
