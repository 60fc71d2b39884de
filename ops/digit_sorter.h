#pragma once

// A block's stable sort of a tile of entries by one digit, from registers into shared memory.
//
// Each warp holds a run of the tile, 32 entries at a time. Lanes find their equals by voting on the digit's bits, and
// count them in the warp's own counters. A scan over the counters, by digit and then by warp, gives each entry's slot.

#include "ops/sort.h"

namespace tilepp::ops {

class DigitSorter {
 public:
  /// In the kernel. Threads use `items` of the tile's items, which may be a run-time value.
  DigitSorter(Builder& T, DType key_dtype, const SortTile& tile, const Expr& items);

  // The rest is for all threads of one T.Threads, and `enter` comes first.

  void enter(const Expr& thread);
  /// Takes the tile's entries into registers.
  void load(Callback<Expr(Expr slot)> key, Callback<Expr(Expr slot)> index) const;
  /// Leaves them in `keys` and `indices`. One thread calls `on_digit` for each digit, with its first slot.
  void sort(const Expr& shift, Callback<void(Expr digit, Expr first)> on_digit) const;
  /// Visits each slot, with neighbours in neighbouring threads.
  void for_each_slot(Callback<void(Expr slot)> visit) const;

  Region keys;
  Region indices;

 private:
  void for_each_item(Callback<void(Expr item)> visit) const;
  Expr lanes_with_same(const Expr& digit) const;
  /// For each item, the entries before it in this warp that have its digit.
  Region rank_in_warp(const Expr& shift) const;
  /// The sum of `value` over the earlier threads.
  Expr sum_before(const Expr& value, int threads) const;
  void turn_counts_into_slots(Callback<void(Expr digit, Expr first)> on_digit) const;

  Builder& T;
  SortTile tile_;
  int warps_;
  Expr items_;
  Region counts_;
  Region warp_sums_;
  Expr thread_;
  Expr lane_;
  Expr warp_;
  Region own_keys_;
  Region own_indices_;
};

}  // namespace tilepp::ops
