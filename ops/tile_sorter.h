#pragma once

// A block's radix sort of a tile in shared memory, one digit at a time. The keys decide where a pass scatters the
// entries, so that store can have bank conflicts. No other access has any.

#include "ops/entries.h"
#include "ops/radix_ranker.h"

namespace tilepp::ops {

/// The entries that a block takes at a time.
struct SortTile {
  int threads;
  int items;  ///< In each thread. One warp has one more, so that the ranker's columns start in different banks.

  int size() const { return threads * items + warp_size; }
  /// In T.Threads, with neighbouring slots in neighbouring threads. An item is at most `items`.
  void for_each_slot(Builder& T, const Expr& thread, Callback<void(Expr item, Expr slot)> visit) const;
};

class TileSorter {
 public:
  /// For a thread of 128 registers.
  static int most_items(const Entries& like);
  static int shared_bytes(const Entries& like, const SortTile& tile, int digit_bits);
  /// In the kernel.
  static Region allocate_room(Builder& T, const Entries& like, const SortTile& tile, int digit_bits);
  /// The start of the room, as the ranker's counters. They take it while the entries there are in registers.
  static Region counters_in(Builder& T, const Region& room, int digit_bits);

  /// For entries like these. An entry is a key, and perhaps a tag.
  TileSorter(Builder& T, const Entries& like, const SortTile& tile, int digit_bits, const Region& room);

  // These are for all threads of a T.Threads, with a barrier between any two.

  /// Takes the entries from `first` on. Where none `exists`, it takes the last key, which stays last.
  void load(const Expr& thread, const Entries& entries, const Expr& line, const Expr& first,
            Callback<Expr(Expr slot)> exists) const;
  /// A stable sort by the digit at bit `shift`. Thread `d` gets digit `d`'s group, and its count before any entry
  /// moves.
  DigitGroup sort(const Expr& thread, const Expr& shift, Callback<void(Expr count)> on_counted) const;
  /// Scalar code.
  Values entry_at(const Expr& slot) const;

 private:
  Regions allocate_own(const Regions& words) const;
  Values words_of(const Values& entry) const;

  Builder& T;
  const Entries& like_;
  SortTile tile_;
  int digit_bits_;
  /// Of the entries. A key and a tag of 32 bits may share one, which a scatter moves with fewer conflicts.
  Regions words_;
  RadixRanker ranker_;
};

}  // namespace tilepp::ops
