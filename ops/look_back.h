#pragma once

// How the tiles of a line, each in a block of its own, learn what came before them within one launch.
//
// Tiles form groups of 32, and groups form sections of 32. Each tile publishes its total. The last tile of a group also
// publishes the group's total or, at the end of a section, the total of the whole line so far. A tile then combines
//
//     all sections before its own  +  the earlier groups of its section  +  the earlier tiles of its group
//
// which is one node for each lane of a warp, twice. The nodes and the order in which they combine depend only on the
// tile's place, so the result has the same bits however blocks are scheduled. Only sections wait for each other in a
// chain, 1024 tiles apart.
//
// Rows may also lie end to end in one line. A total then covers only the last row in its range, and a tile skips the
// nodes from before its row began.
//
// A node is a 64-bit word with a flag beside 32 bits of the value (two words for 64-bit values), so it needs no fence.

#include "ops/monoid.h"

namespace tilepp::ops {

class LookBack {
 public:
  /// On the host: allocates and clears the nodes for `lines` lines of `tiles` tiles.
  LookBack(Builder& T, const Monoid& monoid, const Expr& lines, const Expr& tiles);

  /// A block works on one tile of as many neighbouring lines as it has totals.
  struct Place {
    Expr first_line;
    Expr tile;
    Expr since = 0;         ///< The tile in which the row of this tile's first element begins.
    Expr restarts = false;  ///< Whether a row begins in this tile.
  };

  // In the kernel.

  /// Numbers the blocks in the order in which they start. A block that waits only for lower tickets cannot deadlock.
  Expr take_ticket(const Expr& blocks) const;
  /// Returns the totals in shared memory.
  Region publish(const Region& totals, const Place& place) const;
  /// Takes what `publish` returned, and returns for each line the total of the tiles before this one.
  Region wait_for_earlier(const Region& totals, const Place& place, int threads) const;

 private:
  /// Of a line's nodes: tile `t`'s total is number `t`, and what the group before `g` published is `group_node(g)`.
  Expr group_node(const Expr& group) const { return tiles_ + group - 1; }
  Element word(const Expr& line, const Expr& node, int part) const;
  Expr packed(const Expr& value, int part) const;
  void store(const Expr& line, const Expr& node, const Expr& value) const;
  /// Reads a node into the local array `words`, ready or not; without `is_needed`, the identity.
  void peek(const Expr& is_needed, const Expr& line, const Expr& node, const Region& words) const;
  /// Reads it again until it is ready, and combines the values of all lanes.
  Expr total_in_warp(const Expr& line, const Expr& node, const Region& words) const;

  Builder& T;
  Monoid monoid_;
  int parts_;
  Expr tiles_;
  Expr nodes_per_line_;
  Region state_;
};

}  // namespace tilepp::ops
