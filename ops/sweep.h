#pragma once

// A block's steps in the radix sort of runs that take many tiles: Adinets and Merrill, "Onesweep" (2022).
//
// First all digits of each run are counted. Then one pass for each digit, from the lowest up, moves the entries. A tile
// sorts itself by that digit, and learns by decoupled look-back how many of each digit the earlier tiles have.

#include "ops/tile_sorter.h"

namespace tilepp::ops {

/// One tile of a run. Slots number the tiles of all runs, those of one run in a row.
struct SweptTile {
  Run run;
  Expr number;  ///< Among the run's tiles.
  Expr slot;
  Expr histogram;  ///< The run's.
};

class Sweeper {
 public:
  static constexpr int digit_bits = 8;
  static constexpr int digit_count = 1 << digit_bits;
  static constexpr int resident_blocks = 2;  ///< In a multiprocessor.

  /// As many entries as leave room for those.
  static SortTile tile_for(const Entries& input, const Target& target);

  /// On the host. It clears nothing.
  Sweeper(Builder& T, const SortJob& job, const SortTile& tile, const Expr& histograms, const Expr& slots);

  int passes() const { return passes_; }
  KernelOptions kernel_options() const { return {.threads = tile_.threads, .min_blocks = resident_blocks}; }
  /// On the host: clears all counters, histograms and statuses.
  void clear() const;

  // In a kernel.

  /// There is one for each pass.
  Element counter(const Expr& pass) const { return rows_(0, pass); }
  void clear_histogram(const Expr& histogram) const;
  /// Before the first pass.
  void clear_status(const Expr& slot) const;

  /// Shared memory, for a histogram or for a pass.
  Region allocate_room() const { return TileSorter::allocate_room(T, job_.input, tile_, digit_bits); }
  /// A histogram. Each digit has a counter in each bank, and the passes divide those among them.
  Region cleared_counts(const Region& room) const;
  void count_digits(const SweptTile& tile, const Region& counts) const;
  void add_to_histogram(const Region& counts, const Expr& histogram) const;

  /// The run's histogram and earlier passes must be complete, and its earlier tiles must have started this pass.
  void sweep(const SweptTile& tile, const Expr& pass, const Region& room) const;

 private:
  class Tile;

  Expr first_of(const SweptTile& tile) const;
  Expr length_of(const SweptTile& tile) const;
  /// They are numbered by digit, and then by pass.
  Element count(const Expr& histogram, const Expr& number) const;
  /// Even and odd passes have their own, and each clears the other's.
  Element status(const Expr& pass, const Expr& slot, const Expr& digit) const;

  Builder& T;
  const SortJob& job_;
  SortTile tile_;
  int passes_;
  Expr slots_;
  Expr first_status_;
  Region rows_;  ///< Of a word for each digit.
  EntryBuffer buffer_;
};

}  // namespace tilepp::ops
