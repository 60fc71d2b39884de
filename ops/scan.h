#pragma once

// Device-wide scans, traced at host level. Each reads and writes every element once.

#include "ops/monoid.h"
#include "ops/scan_tiles.h"

namespace tilepp::ops {

/// The two regions are the same, or do not overlap.
struct ScanJob {
  Region source;
  Region destination;
  int axis;
  Monoid monoid;
  bool reverse = false;
  bool exclusive = false;
  ScanTiles tiles = {};
};

/// Picks among the kernels below by shape.
void scan(Builder& T, ScanJob job);
/// For the last axis, without the kernels for short rows.
void scan_long_rows(Builder& T, const ScanJob& job);

/// What one block takes.
struct ScanTile {
  int length;  ///< Along the scanned axis.
  int lines;   ///< Neighbouring rows if the last axis is scanned; else neighbouring columns.
  int threads;
};

/// A block takes whole lines. `tile.length` covers them, or is Tiling::whole, and the block then loops.
void scan_within_blocks(Builder& T, const ScanJob& job, const ScanTile& tile);
/// A block takes a part of a row, or of some columns, and looks back for what came before.
void scan_across_blocks(Builder& T, const ScanJob& job, const ScanTile& tile);
/// For the rows of dense matrices: the same, over all rows as one line, in which the scan restarts at each row.
void scan_end_to_end(Builder& T, const ScanJob& job, const ScanTile& tile);
/// A thread takes a line.
void scan_within_threads(Builder& T, const ScanJob& job);

}  // namespace tilepp::ops
