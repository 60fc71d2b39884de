// A resident block: its warps, its shared memory and its barriers. The object is reused for one index after another.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sim/shadow.h"
#include "sim/warp.h"

namespace tilepp::sim {

// What a strong store or an atomic left at an address for those who acquire it.
struct Publication {
  View for_device = 0;
  View for_block = 0;
  uint32_t block = 0;
};
using Publications = std::unordered_map<uint64_t, Publication>;

// Lanes of one warp at a bar or barrier instruction.
struct BarrierArrival {
  enum Reduction { none, count, all, any };
  uint32_t barrier = 0;
  uint32_t threads = 0;  // 0 for the whole block
  bool waits = true;
  bool is_aligned = true;  // the warp's lanes must all use the same instruction
  Reduction reduction = none;
  Register result;
  Mask lanes = 0;
  Mask votes = 0;
  uint32_t position = 0;
};

class Block {
 public:
  // In `writers`: an asynchronous copy to the byte has not been waited for.
  static constexpr uint16_t kInFlight = 0xffff;

  explicit Block(Launch& owner);

  void start(uint64_t block_index);
  bool has_ended() const { return live_warps_ == 0; }
  void arrive(Warp& warp, const BarrierArrival& arrival);
  void note_exit(Warp& warp);
  // Reports why no warp of the block can run.
  [[noreturn]] void fail_stuck() const;

  uint32_t id() const { return static_cast<uint32_t>(index); }
  uint32_t tick();

  Launch& launch;
  uint64_t index = 0;
  std::deque<Warp> warps;

  std::vector<std::byte> shared;
  std::vector<uint16_t> writers;  // the window that each byte was last written through, or 0
  Shadow shadow;
  Publications publications;
  std::unordered_map<uint64_t, Mbarrier> mbarriers;

  uint32_t time = 0;
  uint32_t floor = 0;  // the time of the last barrier of the whole block

 private:
  struct Barrier {
    uint32_t threads = 0;
    std::vector<Warp*> waiting;
    uint32_t arrived_warps = 0;
    uint32_t voters = 0;
    uint32_t votes = 0;
    View view = 0;
  };

  void arrive_if_gathered(Warp& warp);
  void release_if_complete(Barrier& barrier);
  void order_whole_block(Barrier& barrier);
  void deliver_reduction(const Barrier& barrier, Warp& warp) const;

  uint32_t live_warps_ = 0;
  std::array<Barrier, 16> barriers_;
  std::vector<std::vector<BarrierArrival>> arrivals_;  // of each warp's blocked lanes
};

}  // namespace tilepp::sim
