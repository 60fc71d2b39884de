// A resident block: its warps, its shared memory and its barriers. The object is reused for one index after another.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "sim/checks/shadow.h"
#include "sim/machine/proxy_fence.h"
#include "sim/machine/warp.h"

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

class Cluster;

// The asynchronous operations that may still read a 16-byte chunk of shared memory.
struct AsyncReaders {
  uint32_t count = 0;
  uint32_t position = 0;  // of the latest
};

class Block {
 public:
  // In `writers`: an asynchronous copy to the byte has not been waited for.
  static constexpr uint16_t kInFlight = 0xffff;

  Block(Cluster& owner, uint32_t block_rank);

  void start(uint64_t block_index);
  bool has_ended() const { return live_warps_ == 0; }
  void arrive(Warp& warp, const BarrierArrival& arrival);
  void note_exit(Warp& warp);
  // These report why the block cannot go on: a warp that sleeps, if there is one, or a barrier.
  void fail_if_asleep() const;
  [[noreturn]] void fail_stuck() const;

  uint32_t id() const { return static_cast<uint32_t>(index); }
  uint32_t tick();
  // Publishes all that an asynchronous agent (see kAsyncThread) has done.
  View release_agent(uint32_t agent);
  std::span<AsyncReaders> readers_of(uint64_t offset, uint32_t bytes) {
    return {async_readers_.data() + offset / 16, async_readers_.data() + (offset + bytes + 15) / 16};
  }

  // State that a family of instructions keeps for each block. It is made when first asked for.
  template <class State>
  State& state() {
    static const size_t number = next_state_number();
    if (states_.size() <= number) states_.resize(number + 1);
    if (!states_[number]) states_[number] = std::make_shared<State>();
    return *static_cast<State*>(states_[number].get());
  }

  Cluster& cluster;
  const uint32_t rank;
  Launch& launch;
  uint64_t index = 0;
  std::vector<Lanes> own_constants;  // empty unless they differ from the kernel's
  std::deque<Warp> warps;

  std::vector<std::byte> shared;
  std::vector<uint16_t> writers;  // the window that each byte was last written through, or 0
  Shadow shadow;
  Shadow generic_loads;                      // since each byte was last written through the async proxy
  std::vector<uint64_t> allocation_results;  // where tcgen05.alloc wrote; see async_write.cpp
  ProxyFences proxy_fences;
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
    // These are kept for barriers with a thread count.
    std::vector<Stamp> arrivals;
    std::vector<Stamp> earlier_arrivals;  // at its latest completion
    Mask earlier_waiters = 0;             // a bit for each warp
  };

  static size_t next_state_number();
  void check_nothing_in_flight() const;
  void arrive_if_gathered(Warp& warp);
  void check_named_arrival(Warp& warp, const BarrierArrival& arrival);
  void release_if_complete(Barrier& barrier);
  void order_whole_block(Barrier& barrier);
  void deliver_reduction(const Barrier& barrier, Warp& warp) const;

  uint32_t live_warps_ = 0;
  std::vector<AsyncReaders> async_readers_;
  std::vector<std::shared_ptr<void>> states_;
  std::array<Barrier, 16> barriers_;
  std::vector<std::vector<BarrierArrival>> arrivals_;  // of each warp's blocked lanes
};

}  // namespace tilepp::sim
