#pragma once

// The radix sort of lines that take many tiles: Adinets and Merrill, "Onesweep" (2022).
//
// One launch counts all digits of each line. Then one launch for each digit, from the lowest up, moves the entries. A
// tile sorts itself by that digit, and learns by decoupled look-back how many of each digit the earlier tiles have.

#include "ops/entries.h"

namespace tilepp::ops {

/// The entries that a block takes at a time.
struct SortTile {
  int threads;
  int items;  ///< In each thread.

  int size() const { return threads * items; }
};

/// One tile of the entries that are sorted together: a line, or a segment of one.
struct SweptTile {
  Expr exists;
  Expr line;
  Expr start;   ///< Of those entries, in the line.
  Expr length;  ///< Of those.
  Expr number;  ///< Of the tile, among theirs.
  Expr histogram;
  /// The slot of their tile with that number.
  std::function<Expr(const Expr& number)> slot_of;
};

/// How tiles are dealt out. A tile's slot is higher than those of the tiles before it.
struct SweepPlan {
  SortTile tile;
  Expr slots;
  Expr histograms;
  Expr slots_per_counter;  ///< A block counts the digits of so many in a row. Above 1, each slot must have a tile.
  std::function<SweptTile(const Expr& slot)> tile_at;
};

/// On the host. The tile needs at least 256 threads.
void onesweep(Builder& T, const SortJob& job, const SweepPlan& plan);

}  // namespace tilepp::ops
