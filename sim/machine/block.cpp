#include "sim/machine/block.h"

#include <algorithm>
#include <atomic>

#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

template <class... Args>
[[noreturn]] void fail_at(const SourceLine& line, FaultKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw FaultError({kind, line.file, line.line, fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace

Block::Block(Cluster& owner, uint32_t block_rank)
    : cluster(owner),
      rank(block_rank),
      launch(owner.launch),
      shared(launch.kernel.dynamic_shared_start + launch.shape.dynamic_shared_bytes),
      writers(shared.size()),
      shadow(launch.kernel, launch.ordering),
      generic_loads(launch.kernel, launch.ordering),
      arrivals_(launch.shape.warps()) {
  if (launch.kernel.has_block_pairs) {
    own_constants = launch.kernel.constants;
    for (const uint32_t slot : launch.kernel.shared_addresses)
      own_constants[slot].fill(remote_address(own_constants[slot][0], rank));
  }
  for (uint32_t warp = 0; warp < launch.shape.warps(); ++warp) warps.emplace_back(*this, warp);
}

void Block::start(uint64_t block_index) {
  index = block_index;
  std::ranges::fill(shared, std::byte{kPoison});
  std::ranges::fill(writers, 0);
  shadow.clear();
  generic_loads.clear();
  proxy_fences.clear();
  async_readers_.assign(shared.size() / 16 + 1, {});
  states_.clear();
  publications.clear();
  allocation_results.clear();
  mbarriers.clear();
  barriers_ = {};
  floor = tick();
  live_warps_ = warps.size();
  for (Warp& warp : warps) {
    warp.start();
    launch.schedule(warp);
  }
}

uint32_t Block::tick() { return time = launch.ordering.tick(id()); }

View Block::release_agent(uint32_t agent) {
  return launch.options.checks ? launch.ordering.release({.block = id(), .thread = agent}, kAllLanes, tick()) : 0;
}

size_t Block::next_state_number() {
  static std::atomic<size_t> count;
  return count++;
}

void Block::arrive(Warp& warp, const BarrierArrival& arrival) {
  if (arrival.barrier >= barriers_.size() || arrival.threads % kLanes != 0) {
    fail(FaultKind::illegal_instruction,
         "barrier {} for {} threads is invalid: the number must be below 16 and the threads a multiple of 32",
         arrival.barrier, arrival.threads);
  }
  auto& earlier = arrivals_[warp.index];
  if (!earlier.empty()) {
    const BarrierArrival& first = earlier.front();
    const bool needs_same_place = first.is_aligned || arrival.is_aligned;
    if (first.barrier != arrival.barrier || (needs_same_place && first.position != arrival.position)) {
      fail(
          FaultKind::divergent_barrier,
          "divergent barrier: {} is here, while lane {} of its warp waits at the barrier at {}; all threads must reach "
          "the same one",
          warp.describe(std::countr_zero(arrival.lanes)), std::countr_zero(first.lanes),
          launch.kernel.line_of(first.position).text());
    }
  }
  earlier.push_back(arrival);
  warp.block_lanes(arrival.lanes);
  arrive_if_gathered(warp);
}

// A barrier counts warps, and a warp arrives once all its live lanes have.
void Block::arrive_if_gathered(Warp& warp) {
  if (warp.blocked() == 0 || warp.blocked() != warp.alive()) return;
  auto& arrivals = arrivals_[warp.index];
  const BarrierArrival first = arrivals.front();
  Barrier& barrier = barriers_[first.barrier];
  const auto expected = [&](uint32_t threads) { return threads == 0 ? warps.size() * kLanes : threads; };
  if (barrier.arrived_warps != 0 && expected(barrier.threads) != expected(first.threads)) {
    fail(FaultKind::divergent_barrier,
         "divergent barrier: barrier {} is for {} threads here, but for {} in other warps", first.barrier,
         expected(first.threads), expected(barrier.threads));
  }
  if (first.threads > kLanes && launch.options.checks) check_named_arrival(warp, first);
  ++launch.line_counters[launch.kernel.code[first.position].line].barriers;
  barrier.threads = first.threads;
  ++barrier.arrived_warps;
  barrier.voters += std::popcount(warp.alive());
  for (const BarrierArrival& arrival : arrivals) barrier.votes += std::popcount(arrival.votes);
  const View view = first.threads == 0 ? warp.join_views(warp.alive()) : warp.release_all(warp.alive());
  barrier.view = launch.ordering.join(barrier.view, view);
  if (first.threads != 0) warp.last_arrival = time;
  if (first.waits) {
    barrier.waiting.push_back(&warp);
  } else {
    arrivals.clear();
    warp.unblock();
  }
  release_if_complete(barrier);
}

// A named barrier only counts arrivals. One that may come a round early takes the place of another warp's, and on a GPU
// the barrier then opens too soon or never. That is reported whether or not it came early in this run.
void Block::check_named_arrival(Warp& warp, const BarrierArrival& arrival) {
  Barrier& barrier = barriers_[arrival.barrier];
  const int lane = std::countr_zero(warp.alive());
  const auto is_own = [&](Stamp other) { return other.thread / kLanes == warp.index; };
  const SourceLine& line = launch.kernel.line_of(arrival.position);
  if (const auto twin = std::ranges::find_if(barrier.arrivals, is_own); twin != barrier.arrivals.end()) {
    fail_at(line, FaultKind::divergent_barrier,
            "too many arrivals at barrier {}: the warp of {} arrives here, and already has at {}; a warp may come "
            "again only after the barrier has completed",
            arrival.barrier, warp.describe(lane), launch.kernel.line_of(twin->position).text());
  }
  barrier.arrivals.push_back({time, arrival.position, warp.thread(lane)});
  if ((barrier.earlier_waiters & lane_bit(warp.index)) != 0) return;
  Observer observer = warp.observer(lane);
  observer.view = warp.join_views(warp.alive());
  for (const Stamp other : barrier.earlier_arrivals) {
    if (is_own(other) || launch.ordering.precedes(other, observer)) continue;
    fail_at(line, FaultKind::divergent_barrier,
            "too many arrivals at barrier {}: {} arrives here for its next round, but could take the place of {}, "
            "which arrived at {}; nothing orders the two",
            arrival.barrier, warp.describe(lane), launch.describe_thread(index, other.thread),
            launch.kernel.line_of(other.position).text());
  }
}

void Block::release_if_complete(Barrier& barrier) {
  const uint32_t needed = barrier.threads == 0 ? live_warps_ : barrier.threads / kLanes;
  if (barrier.arrived_warps == 0 || barrier.arrived_warps < needed) return;
  if (barrier.threads == 0 && !barrier.waiting.empty()) order_whole_block(barrier);
  Mask waiters = 0;
  for (Warp* warp : barrier.waiting) {
    waiters |= lane_bit(warp->index);
    deliver_reduction(barrier, *warp);
    for (Knowledge& knowledge : warp->knowledge) knowledge.view = barrier.view;
    warp->wrote_since_barrier = 0;
    arrivals_[warp->index].clear();
    warp->unblock();
  }
  barrier = {.earlier_arrivals = std::move(barrier.arrivals), .earlier_waiters = waiters};
  ++launch.changes;
}

// A GPU counts a thread that has ended as having arrived. That makes an early return safe, but not a thread that
// works on past a barrier which others wait at.
void Block::order_whole_block(Barrier& barrier) {
  if (!launch.options.checks) return;
  for (const Warp& warp : warps) {
    const Mask bypassed = warp.wrote_since_barrier & ~warp.alive();
    if (bypassed == 0) continue;
    const Warp& waiter = *barrier.waiting.front();
    fail_at(launch.kernel.line_of(arrivals_[waiter.index].front().position), FaultKind::divergent_barrier,
            "divergent barrier: {} waits here, but {} wrote memory and ended without reaching it; all threads must "
            "reach a barrier",
            waiter.describe(std::countr_zero(waiter.alive())), warp.describe(std::countr_zero(bypassed)));
  }
  floor = tick();
}

void Block::deliver_reduction(const Barrier& barrier, Warp& warp) const {
  for (const BarrierArrival& arrival : arrivals_[warp.index]) {
    switch (arrival.reduction) {
      case BarrierArrival::none: break;
      case BarrierArrival::count: warp.fill(arrival.result, barrier.votes, arrival.lanes); break;
      case BarrierArrival::all: warp.fill(arrival.result, barrier.votes == barrier.voters, arrival.lanes); break;
      case BarrierArrival::any: warp.fill(arrival.result, barrier.votes != 0, arrival.lanes); break;
    }
  }
}

void Block::note_exit(Warp& warp) {
  ++launch.changes;
  if (warp.alive() != 0) return arrive_if_gathered(warp);
  --live_warps_;
  for (Barrier& barrier : barriers_) release_if_complete(barrier);
  cluster.release_if_complete();
  if (has_ended() && launch.kernel.at_block_end != nullptr) launch.kernel.at_block_end(*this);
  if (!has_ended() || !launch.options.checks) return;
  check_nothing_in_flight();
  launch.dependency.note_end(*this);
}

// The block's shared memory may go to another block at once.
void Block::check_nothing_in_flight() const {
  for (const auto& [offset, mbarrier] : mbarriers) {
    if (mbarrier.bytes_in_flight == 0 && !mbarrier.last_remote_phase) continue;
    fail(FaultKind::missing_wait,
         "missing wait: the block of {} ends before it has waited for {} its mbarrier at shared byte {}",
         warps.front().describe(0),
         mbarrier.last_remote_phase ? "another block's arrival at" : "a bulk copy that signals", offset);
  }
  if (!launch.options.wait_for_stores) return;
  for (const Warp& each : warps) {
    for (const auto& [key, groups] : each.async_groups) {
      if (key.first == AsyncKind::bulk_read && !groups.in_flight().empty()) {
        fail(FaultKind::missing_wait,
             "missing wait: the block ends while a bulk copy of {} may still read its shared memory; commit the copy "
             "and wait for its group",
             each.describe(key.second));
      }
    }
  }
}

void Block::fail_if_asleep() const {
  for (const Warp& warp : warps) {
    if (warp.awaiting().empty()) continue;
    fail_at(launch.kernel.line_of(warp.position()), FaultKind::deadlock, "deadlock: {} waits here for {}",
            warp.describe(), warp.awaiting());
  }
}

void Block::fail_stuck() const {
  const auto stuck = std::ranges::find_if(warps, [](const Warp& warp) { return warp.blocked() != 0; });
  const BarrierArrival& arrival = arrivals_[stuck->index].front();
  const Barrier& barrier = barriers_[arrival.barrier];
  fail_at(launch.kernel.line_of(arrival.position), FaultKind::deadlock,
          "deadlock: {} waits at barrier {}, which has {} of its {} threads, and no other thread of the block can run",
          stuck->describe(std::countr_zero(stuck->blocked())), arrival.barrier, barrier.arrived_warps * kLanes,
          barrier.threads == 0 ? live_warps_ * kLanes : barrier.threads);
}

}  // namespace tilepp::sim
