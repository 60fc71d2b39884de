#pragma once

// Scans and sorts deal segments out by their elements, in tiles of one length, so that each block has as much to do
// however long the segments are. A first phase checks the offsets, and finds by binary search which of them fall in
// each tile.

#include "ops/phases.h"

namespace tilepp::ops {

/// Ends the run unless offset `number`, which is `start`, may come before `end`.
void require_ordered(Builder& T, const Expr& number, const Expr& start, const Expr& end);

class Segments {
 public:
  /// On the host, for a line of `length` elements. The first tile starts at `origin`.
  Segments(Builder& T, Region offsets, const Expr& length, int tile_length, int origin = 0);

  /// The first phase. It also clears `zeroed`, and calls any `on_segment` on each one's number, start and end.
  Phase preparation(const Region& zeroed, std::function<void(Expr, Expr, Expr)> on_segment = {}) const;

  const Expr& length() const { return length_; }
  const Region& offsets() const { return offsets_; }
  int tile_length() const { return tile_length_; }
  const Expr& count() const { return count_; }
  const Expr& tiles() const { return tiles_; }

  // In later kernels.

  /// As an i64.
  Expr offset(const Expr& number) const;

  /// The offsets after a tile's start, up to and at its end: those from number `first` up to `end`.
  struct Within {
    Expr start;
    Expr first;
    Expr end;
  };
  /// A tile past the last has none.
  Within within(const Expr& tile) const;
  /// Any number of empty segments may lie in one tile. If there are not few, each element should search instead.
  Expr has_few_offsets(const Within& tile) const { return tile.end - tile.first <= 4 * tile_length_; }
  /// Scalar code, which calls `visit` on the number of the first offset that far from the tile's start, if there is
  /// one.
  void if_offset_at(const Within& tile, const Expr& distance, Callback<void(Expr number)> visit) const;
  /// In a T.Parallel loop, with each offset's number and distance. Of equal offsets, it may visit only the first.
  void for_each_offset(const Within& tile, Callback<void(Expr number, Expr distance)> visit) const;

 private:
  /// How many offsets are at or before the start of `tile`.
  Expr passed(const Expr& tile) const;
  /// The number of offsets at or before `position`, which is from `low` to `high`.
  Expr search(const Expr& position, const Expr& low, const Expr& high) const;

  Builder& T;
  Region offsets_;
  Expr length_;
  int tile_length_;
  int origin_;
  Expr count_;
  Expr tiles_;
  Region passed_;
};

}  // namespace tilepp::ops
