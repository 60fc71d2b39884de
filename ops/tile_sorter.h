#pragma once

// A block's radix sort of a tile in shared memory, six bits at a time.
//
// Each thread takes a run of entries, and counts their digits in counters of its own, two to a word. A scan over the
// counters, by digit and then by thread, gives each entry's slot. Runs of an odd length keep the threads in different
// banks, so only the final scatter of a pass can conflict.

#include <optional>

#include "ops/block_sum.h"

namespace tilepp::ops {

class TileSorter {
 public:
  static constexpr int digit_bits = 6;
  /// For entries of so many bytes.
  static int items_for(int bytes) { return bytes > 8 ? 9 : 17; }

  /// In the kernel. An entry is a key, and perhaps a tag.
  TileSorter(Builder& T, const std::vector<DType>& dtypes, int threads);

  int size() const { return threads_ * items_; }

  // These are for all threads of a T.Threads.

  /// With neighbouring slots in neighbouring threads. All loads are under way before the first is stored.
  void load(const Expr& thread, Callback<Values(Expr slot)> entry) const;
  void for_each_slot(const Expr& thread, Callback<void(Expr slot, const Values& entry)> visit) const;
  /// A stable sort by one digit. A barrier comes before it, and after it.
  void sort(const Expr& thread, Callback<Expr(const Values& entry)> digit_of) const;

 private:
  Regions allocate_own() const;
  Values entry_at(const Expr& slot) const;
  void store(const Expr& slot, const Values& entry) const;

  Builder& T;
  std::vector<DType> dtypes_;
  int threads_;
  int items_;
  /// Of the entries. A key and a tag of 32 bits share one, which a scatter moves with fewer conflicts.
  Regions words_;
  Region counters_;  ///< They share the memory of the entries.
  BlockSum sum_;
};

}  // namespace tilepp::ops
