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
// A node is one or more 64-bit words, each with a flag beside some bits of the total, so it needs no fence.

#include "ops/monoid.h"

namespace tilepp::ops {

class LookBack {
 public:
  /// On the host: allocates the nodes for `lines` lines of `tiles` tiles. With `counts`, 64-bit totals are below 2^63.
  LookBack(Builder& T, Monoid monoid, const Expr& lines, const Expr& tiles, bool counts = false);

  /// It must be zero at the launch.
  const Region& state() const { return state_; }
  /// On the host.
  void clear() const;

  /// A block works on one tile of as many neighbouring lines as it has totals.
  struct Place {
    Expr first_line;
    Expr tile;
  };

  // In the kernel.

  /// Numbers the blocks in the order in which they start. A block that waits only for lower tickets cannot deadlock.
  Expr take_ticket(const Expr& blocks) const;
  /// In shared memory, for `publish`.
  Regions allocate_totals(int lines) const;
  /// Scalar code, for the total of the block's line number `i`.
  void publish(const Regions& shared, const Place& place, const Expr& i, const Values& total) const;
  /// For fragments with a total for each line. Returns them in shared memory.
  Regions publish(const Regions& totals, const Place& place) const;
  /// Takes the published totals, and returns for each line the total of the tiles before this one.
  Regions wait_for_earlier(const Regions& totals, const Place& place, int threads) const;

 private:
  /// Some bits of one value of the tuple, and where they lie in the node.
  struct Field {
    size_t value;
    int first_bit;
    int bits;
    int word;
    int shift;
  };
  static std::vector<Field> fields_of(const Monoid& monoid, bool counts);

  /// Of a line's nodes: tile `t`'s total is number `t`, and what the group before `g` published is `group_node(g)`.
  Expr group_node(const Expr& group) const { return tiles_ + group - 1; }
  Element word(const Expr& line, const Expr& node, int part) const;
  Expr packed(const Values& total, int part) const;
  Values unpacked(const Region& words) const;
  void store(const Expr& line, const Expr& node, const Values& total) const;
  /// Reads a node into the local array `words`, ready or not; without `is_needed`, the identity.
  void peek(const Expr& is_needed, const Expr& line, const Expr& node, const Region& words) const;
  /// Reads it again until it is ready, and combines the totals of all lanes, for the first.
  Values total_in_warp(const Expr& line, const Expr& node, const Region& words) const;

  Builder& T;
  Monoid monoid_;
  std::vector<Field> fields_;
  int parts_;
  Expr tiles_;
  Expr nodes_per_line_;
  Region state_;
};

}  // namespace tilepp::ops
