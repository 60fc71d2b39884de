#pragma once

// Finding races in a run that has no concurrency. Each access leaves a stamp, and the next access to that memory asks
// whether anything orders the stamp before it. Stamps only grow, so old ones need no clearing.

#include <array>
#include <cstdint>
#include <queue>
#include <vector>

namespace tilepp::ir::interpreter {

/// 0 stands for no access.
using Stamp = uint32_t;

enum class Touch : uint8_t { read, write, atomic_read, atomic_write };

constexpr bool is_write(Touch touch) { return touch == Touch::write || touch == Touch::atomic_write; }
constexpr bool is_atomic(Touch touch) { return touch >= Touch::atomic_read; }
constexpr bool conflict(Touch a, Touch b) { return (is_write(a) || is_write(b)) && !(is_atomic(a) && is_atomic(b)); }

/// For each kind of Touch, a stamp for each granule of a buffer; empty until the first such touch.
using History = std::array<std::vector<Stamp>, 4>;

/// The iterations of one Parallel, or a block's threads between two barriers. Nothing orders them.
class Iterations {
 public:
  /// False when stamps have run out.
  [[nodiscard]] bool begin(int64_t count);
  void enter(int64_t iteration) { now_ = first_ + iteration; }
  void leave() { now_ = 0; }

  /// 0 outside any iteration.
  Stamp now() const { return now_; }
  bool is_unordered(Stamp earlier) const { return earlier >= first_ && earlier != now_; }
  int64_t owner(Stamp stamp) const { return stamp - first_; }

 private:
  Stamp first_ = 1;
  Stamp end_ = 1;
  Stamp now_ = 0;
};

/// The blocks of one launch. Releases and acquires cut a block into segments, which form a graph of what happens before
/// what. Edges lead to lower stamps, so a question about a recent block searches only the recent part of it.
class Blocks {
 public:
  void begin();
  void enter(int64_t block);
  void leave() { now_ = 0; }

  /// What a later acquire needs in order to see all that this block has done, and all that `carried` published.
  Stamp release(Stamp carried);
  void acquire(Stamp published);

  /// 0 outside any block.
  Stamp now() const { return now_; }
  bool is_unordered(Stamp earlier);
  int64_t owner(Stamp stamp) const { return segments_[stamp - first_].block; }

 private:
  struct Segment {
    int64_t block;
    std::array<Stamp, 2> after;
    Stamp known_to = 0;  ///< The first stamp of the last block found to come after this.
  };

  Stamp add(Stamp previous, Stamp other);

  std::vector<Segment> segments_;
  Stamp first_ = 1;
  Stamp block_first_ = 0;
  Stamp now_ = 0;
  int64_t block_ = 0;
  /// Segments before this block whose own predecessors are yet to be followed.
  std::priority_queue<Stamp> frontier_;
};

}  // namespace tilepp::ir::interpreter
