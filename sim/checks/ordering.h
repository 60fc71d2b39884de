// Happens-before within one launch.
//
// A block takes a new, larger time whenever its threads synchronize, and each access is stamped with its block's
// time. A thread knows its own accesses, its warp's from before the warp's last barrier, and its block's from before
// the block's last barrier. Those two floors settle nearly every question at no cost.
//
// What else it knows is its View: a node in a graph whose other nodes are the releases that it has acquired, directly
// or not. Unlike vector clocks, a release or an acquire takes constant time however many blocks there are, and the
// graph is searched only when two accesses conflict.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "sim/kernel.h"

namespace tilepp::sim {

// Stamps name the copy engine and each warpgroup's tensor cores as threads of warps that no block has, from here up.
inline constexpr uint32_t kAsyncThread = 1024;
// Then come those of tcgen05, by the warp that issues it.
inline constexpr uint32_t kFirstTensorCoreThread = kAsyncThread + 9 * kLanes;
inline constexpr uint32_t kTensorCoreAgents = 16;
// Stands for a bulk store that has not been waited for, which therefore happens before nothing.
inline constexpr uint32_t kUnfinishedStore = 2015;
inline constexpr uint32_t kNoThread = 2047;

// Who made an access, and when. Time 0 means that there was none.
struct Stamp {
  static constexpr uint32_t kMaxPositions = 1 << 20;

  uint32_t time = 0;
  uint32_t position : 20 = 0;  // in Kernel::code
  uint32_t thread : 11 = 0;
  uint32_t is_duplicate : 1 = 0;  // one of several unordered stores of the same value

  explicit operator bool() const { return time != 0; }
  bool operator==(const Stamp&) const = default;
};

using View = uint32_t;  // 0 knows nothing

struct Observer {
  uint32_t block = 0;
  uint32_t thread = 0;
  uint32_t block_floor = 0;
  uint32_t warp_floor = 0;
  View view = 0;
};

class Ordering {
 public:
  // A time after all others, which belongs to `block`.
  uint32_t tick(uint32_t block);
  uint32_t block_of(Stamp stamp) const { return block_at_[stamp.time]; }

  // All that `observer` knows, with what `lanes` of its warp did before `time`.
  View release(const Observer& observer, Mask lanes, uint32_t time);
  View join(View known, View added);

  // Whether `stamp` happens before `observer` by program order or whole barriers.
  bool plainly_precedes(Stamp stamp, const Observer& observer) const {
    return covers(observer, lane_bit(observer.thread % kLanes), ~uint32_t{0}, stamp);
  }
  bool precedes(Stamp stamp, const Observer& observer) {
    return plainly_precedes(stamp, observer) || (observer.view != 0 && search(stamp, observer.view));
  }
  // For what several `lanes` of a warp did together. The stamp names the warp's lane 0.
  bool precedes_in_any(Stamp stamp, Mask lanes, const Observer& observer);

 private:
  struct Node {
    Observer source;  // of a release; a join has only the view
    Mask lanes = 0;
    uint32_t time = 0;  // the node knows nothing from this time on
    View added = 0;     // a join's other half
    uint32_t last_search = 0;
  };

  bool covers(const Observer& source, Mask lanes, uint32_t time, Stamp stamp) const {
    if (block_of(stamp) != source.block) return false;
    if (stamp.time < source.block_floor) return stamp.thread != kUnfinishedStore;
    if (stamp.thread / kLanes != source.thread / kLanes) return false;
    return stamp.time < source.warp_floor || (stamp.time < time && (lanes & lane_bit(stamp.thread % kLanes)) != 0);
  }
  bool covers(const Node& node, Stamp stamp) const { return covers(node.source, node.lanes, node.time, stamp); }
  bool search(Stamp stamp, View root);

  std::vector<uint32_t> block_at_{0};
  std::deque<Node> nodes_{1};
  uint32_t searches_ = 0;
  std::vector<View> to_visit_;
  // Recent searches that succeeded. Neighbouring accesses ask the same, and a view mostly extends an earlier one.
  struct Question {
    View view;
    uint32_t time;
    uint32_t thread;
    bool operator==(const Question&) const = default;
  };
  Question& answered(const Question& question);
  std::array<Question, 4096> answered_{};
};

}  // namespace tilepp::sim
