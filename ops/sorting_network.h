#pragma once

// A block's bitonic network over registers, lanes and warps. It has no bank conflicts, and takes any number of threads.
// Where it matters, an entry's index is packed below its key's order, which makes the sort stable.

#include "ops/entries.h"

namespace tilepp::ops {

/// Each line is held by `lanes` neighbouring threads, with `items` entries in each. Both are powers of two.
struct NetworkShape {
  int threads;
  int items;
  Expr log_lanes;
  int most_lanes;
  int index_bits;  ///< Enough for any position.
};

/// Whether the network's entries take one register each.
bool packs_in_one_word(const Entries& input, int index_bits);

/// The functions are for a block's level, and take as many lines from `first_line` on as the threads can hold.
class SortingNetwork {
 public:
  /// With `needs_indices`, all entries differ.
  SortingNetwork(Builder& T, const SortJob& job, const NetworkShape& shape, bool needs_indices = false);

  /// At one time.
  Expr lines() const { return working_threads_ >> shape_.log_lanes; }
  /// For lines that fit.
  void sort(const Expr& first_line) const;
  /// For lines of any length, of which at most `items` entries are kept.
  void keep_few(const Expr& first_line) const;
  /// For one line of any length, which all the threads take. It reads the line once for each half network of results.
  void sort_in_batches(const Expr& line) const;
  /// For all threads of a T.Threads, where each warp has a `log_lanes` of its own in place of the shape's. None exceeds
  /// `most`, which is the same in the whole block. The lanes of a run name the same one, in line 0.
  void sort_runs(const Expr& thread, const Run& run, const Expr& log_lanes, const Expr& most) const;

 private:
  class Thread;

  Values packed(const Expr& key, const Expr& index) const;
  Values last() const;
  Expr precedes(const Values& a, const Values& b) const;
  /// An entry of the sorted lines, in shared memory.
  Values sorted_entry(const Expr& number) const;
  /// In a T.Parallel loop, from shared memory.
  void write(const Expr& line, const Expr& position, const Expr& number) const;
  /// Scalar code, for an entry of the run that begins at `start`.
  void write_entry(const Expr& line, const Expr& start, const Expr& position, const Expr& number) const;

  Builder& T;
  const SortJob& job_;
  NetworkShape shape_;
  int working_threads_;
  bool has_indices_;
  std::vector<DType> dtypes_;  ///< Of an entry's one or two words.
  Regions shared_;
};

}  // namespace tilepp::ops
