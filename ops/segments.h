#pragma once

// Segments are dealt out by their elements, in tiles of one length, so that each block has as much to do however long
// the segments are. A first launch checks the offsets, and finds by binary search which of them fall in each tile.

#include "ops/tiling.h"

namespace tilepp::ops {

class Segments {
 public:
  /// On the host, for a line of `length` elements.
  Segments(Builder& T, Region offsets, const Expr& length, int tile_length);

  /// The first launch. It also clears `zeroed`, if there is one, and calls `on_segment` on each with its start and end.
  void prepare(const Regions& zeroed, Callback<void(Expr, Expr, Expr)> on_segment) const;

  const Expr& length() const { return length_; }
  const Expr& count() const { return count_; }
  const Expr& tiles() const { return tiles_; }

  // In later kernels.

  /// As an i64.
  Expr offset(const Expr& number) const;
  /// How many offsets are at or before the start of `tile`, which may be one past the last.
  Expr passed(const Expr& tile) const;

  /// The offsets after a tile's start, up to and at its end: those from number `first` up to `end`.
  struct Within {
    Expr start;
    Expr first;
    Expr end;
  };
  Within within(const Expr& tile) const;
  Expr has_offset_at_start(const Within& tile) const { return tile.first > 0 && offset(tile.first - 1) == tile.start; }
  /// In a T.Parallel loop, with each offset's number and its distance from the tile's start. Of equal offsets, it may
  /// visit only the first.
  void for_each_offset(const Within& tile, Callback<void(Expr number, Expr distance)> visit) const;
  /// A shared tile with a bit for each element, which is set if an offset lies there; or with `before`, just after it.
  Region marks(const Within& tile, bool before = false) const;
  static Expr is_marked(const Region& marks, const Expr& i);

 private:
  /// The number of offsets at or before `position`, which is from `low` to `high`.
  Expr search(const Expr& position, const Expr& low, const Expr& high) const;

  Builder& T;
  Region offsets_;
  Expr length_;
  int tile_length_;
  Expr count_;
  Expr tiles_;
  Region passed_;
};

}  // namespace tilepp::ops
