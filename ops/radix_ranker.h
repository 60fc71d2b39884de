#pragma once

// Gives each entry of a tile its slot in a stable sort by one digit, with no votes and no bank conflicts.
//
// The tile is cut into 32 columns, one for each lane, and the warps divide each column among them in their order. With
// 2 warps and 2 entries in a thread, lane 0 of warp 0 has entries 0 and 1, lane 0 of warp 1 has 2 and 3, and lane 1 of
// warp 0 has 4 and 5. Each digit has a counter for each column, which lies in that lane's bank.
//
// 1. All warps count their digits at once.
// 2. A scan, by digit and then by column, turns each count into the first slot for those entries.
// 3. One warp after another takes its slots from the counters. That order makes the sort stable.

#include "ops/block_sum.h"

namespace tilepp::ops {

/// In T.Threads, where each digit has a row of 32 counters in shared memory: adds 1 to the digit's counter in the bank
/// of `first_counter`, which is digit 0's. Returns that counter's address.
Expr count_in_bank(Builder& T, const Element& first_counter, const Expr& digit);

/// A tile's entries with one digit.
struct DigitGroup {
  Expr first_slot;
  Expr count;
};

/// The functions are for all threads of a T.Threads, in their order here, with a barrier between any two.
class RadixRanker {
 public:
  static int counters_for(int digit_bits) { return warp_size << digit_bits; }

  /// In a kernel with at least a thread for each digit. The counters are u32 in shared memory.
  RadixRanker(Builder& T, int threads, int digit_bits, Region counters);

  void clear(const Expr& thread) const;
  /// Counts one entry, and returns its counter's address.
  Expr count(const Expr& thread, const Expr& digit) const;
  /// Thread `d` gets the group of digit `d`. Further threads get an empty one.
  DigitGroup scan(const Expr& thread) const;
  /// Runs `turn` in one warp after another, each time with a barrier after it.
  void take_turns(const Expr& thread, Callback<void()> turn) const;
  /// In the warp's turn, for a thread's entries in their order.
  Expr take_slot(const Expr& counter) const;

 private:
  Builder& T;
  int threads_;
  int digits_;
  Region counters_;
  BlockSum sum_;
};

}  // namespace tilepp::ops
