#include "sim/machine/warp.h"

#include <algorithm>
#include <span>
#include <utility>

#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

constexpr uint64_t kPollsBeforeDeferring = 64;
// Long enough for every path of a divergent warp to have its turn.
constexpr uint64_t kPollsPerFingerprint = kPollsBeforeDeferring * kLanes;
constexpr uint32_t kNoRival = ~uint32_t{0};

}  // namespace

Warp::Warp(Block& owner, int warp_index)
    : launch(owner.launch),
      block(owner),
      kernel(launch.kernel),
      index(warp_index),
      registers_(kernel.is_read.size()),
      constants_((kernel.has_block_pairs ? owner.own_constants : kernel.constants).data()),
      frames_(size_t{kernel.frame_bytes} * kLanes) {}

void Warp::start() {
  const uint32_t lane_count = std::min<uint32_t>(kLanes, launch.shape.threads() - thread(0));
  alive_ = active_ = kAllLanes >> (kLanes - lane_count);
  next_ = 0;
  rival_rank_ = kNoRival;
  deferred_ = wrote_since_barrier = 0;
  floor_ = last_arrival = 0;
  knowledge = {};
  async_groups.clear();
  std::ranges::fill(frames_, std::byte{kPoison});
  for (const auto& [destination, value] : kernel.special_registers) {
    for (int lane = 0; lane < kLanes; ++lane) lanes(destination)[lane] = value(*this, lane);
  }
}

void Warp::run(uint64_t steps) {
  const Instruction* code = kernel.code.data();
  Counters* line_counters = launch.line_counters.data();
  const auto before_each = launch.options.checks ? kernel.before_each : nullptr;
  uint64_t done = 0;
  yields_ = false;
  try {
    for (; done < steps && !yields_; ++done) {
      if ((active_ == 0 || code[next_].rank >= rival_rank_) && !regroup()) break;
      position_ = next_++;
      const Instruction& current = code[position_];
      const Mask mask = current.guard ? active_ & test(*current.guard) : active_;
      Counters& counted = line_counters[current.line];
      ++counted.warp_instructions;
      if (mask == 0) continue;
      if (current.tally != nullptr) ++(counted.*current.tally);
      if (before_each != nullptr) before_each(*this);
      current.action(*this, mask);
    }
    if (parked_ != 0 && !is_runnable()) fail_parked();
  } catch (FaultError& error) {
    kernel.line_of(position_).attach_to(error);
    throw;
  }
  launch.steps += done;
  launch.report.instructions_by_warp[index] += done;
}

void Warp::write(Register destination, const Lanes& values, Mask mask) {
  Lanes& target = lanes(destination);
  if (mask == kAllLanes) {
    target = values;
    return;
  }
  for (const int lane : LanesOf(mask)) target[lane] = values[lane];
}

void Warp::fill(Register destination, uint64_t value, Mask mask) {
  for (const int lane : LanesOf(mask)) lanes(destination)[lane] = value;
}

Mask Warp::test(Predicate predicate) const {
  const Lanes& values = read(predicate.value);
  Mask mask = 0;
#pragma GCC unroll 32
  for (int lane = 0; lane < kLanes; ++lane) mask |= static_cast<Mask>(values[lane] & 1) << lane;
  return predicate.negated ? ~mask : mask;
}

Counters& Warp::counters() const { return launch.line_counters[instruction().line]; }

std::string Warp::describe(int lane) const { return launch.describe_thread(block.index, thread(lane)); }

void Warp::suspend(Mask mask, uint32_t target) {
  for (const int lane : LanesOf(mask)) positions_[lane] = target;
  active_ &= ~mask;
  rival_rank_ = 0;
}

bool Warp::regroup() {
  suspend(active_, next_);
  const Mask runnable = alive_ & ~blocked_ & ~parked_;
  if (runnable == 0) return false;
  if ((runnable & ~deferred_) == 0) deferred_ = 0;
  const auto rank = [&](int lane) { return kernel.code[positions_[lane]].rank; };
  int leader = std::countr_zero(runnable & ~deferred_);
  for (const int lane : LanesOf(runnable & ~deferred_)) {
    if (rank(lane) < rank(leader)) leader = lane;
  }
  next_ = positions_[leader];
  rival_rank_ = kNoRival;
  for (const int lane : LanesOf(runnable)) {
    if (positions_[lane] == next_) {
      active_ |= lane_bit(lane);
    } else if ((deferred_ & lane_bit(lane)) == 0) {
      rival_rank_ = std::min(rival_rank_, rank(lane));
    }
  }
  deferred_ &= ~active_;
  return true;
}

void Warp::jump(Mask mask, uint32_t target) {
  if (mask == active_) {
    next_ = target;
  } else {
    suspend(mask, target);
  }
}

void Warp::exit(Mask mask) {
  suspend(mask, position_);
  alive_ &= ~mask;
  // The parked lanes try again, as they may have been waiting for these.
  parked_ = parked_at_barrier_ = 0;
  block.note_exit(*this);
}

const Lanes Warp::kEveryLane = [] {
  Lanes members;
  members.fill(kAllLanes);
  return members;
}();

bool Warp::gather_full_warp(Mask mask) {
  if (alive_ != kAllLanes) {
    fail(FaultKind::divergent_barrier,
         "this instruction needs all 32 lanes, but the warp of {} has only the lanes {:#010x}", describe(), alive_);
  }
  return gather_live_lanes(mask);
}

Mask Warp::gather(Mask mask, const Lanes& members, bool is_barrier) {
  for (const int lane : LanesOf(mask)) {
    awaited_[lane] = static_cast<Mask>(members[lane]);
    if ((awaited_[lane] & lane_bit(lane)) == 0) {
      fail(FaultKind::illegal_instruction, "{} executes a warp collective whose mask {:#010x} leaves its lane out",
           describe(lane), awaited_[lane]);
    }
  }
  if (mask == alive_) return mask;
  Mask present = mask | (is_barrier ? parked_at_barrier_ : 0);
  for (const int lane : LanesOf(parked_)) {
    if (positions_[lane] == position_) present |= lane_bit(lane);
  }
  Mask ready = 0;
  for (const int lane : LanesOf(present)) {
    if ((awaited_[lane] & alive_ & ~present) == 0) ready |= lane_bit(lane);
  }
  for (const int lane : LanesOf(ready & parked_)) ++positions_[lane];
  suspend(mask & ~ready, position_);
  parked_ = (parked_ | mask) & ~ready;
  if (is_barrier) parked_at_barrier_ = present & ~ready;
  return ready;
}

void Warp::fail_parked() {
  const int lane = std::countr_zero(parked_);
  position_ = positions_[lane];
  Mask elsewhere = blocked_;
  for (const int other : LanesOf(parked_)) elsewhere |= positions_[other] != position_ ? lane_bit(other) : 0;
  const int absent = std::countr_zero(awaited_[lane] & elsewhere) % kLanes;
  // A blocked lane's position is just past its barrier.
  const uint32_t other = positions_[absent] - ((blocked_ >> absent) & 1);
  fail(FaultKind::divergent_barrier,
       "divergent warp collective: {} waits here for the lanes {:#010x}, but lane {} waits at {}; every lane in the "
       "mask "
       "must reach it",
       describe(lane), awaited_[lane], absent, kernel.line_of(other).text());
}

void Warp::block_lanes(Mask mask) {
  suspend(mask, next_);
  blocked_ |= mask;
}

void Warp::unblock() {
  blocked_ = 0;
  rival_rank_ = 0;
  launch.schedule(*this);
}

void Warp::sleep(std::string_view awaiting) {
  awaiting_ = awaiting;
  yields_ = true;
}

void Warp::wake() {
  awaiting_ = {};
  launch.schedule(*this);
}

void Warp::note_poll(uint64_t address) {
  const uint64_t key = (address + position_) * 0x9e3779b97f4a7c15;
  if (std::exchange(recent_polls_[key >> 60], key) == key) {
    yields_ = true;
    if (std::exchange(idle_since_, launch.changes) != launch.changes) {
      idle_polls_ = fingerprint_ = 0;
      is_stationary_ = false;
    }
    if (++idle_polls_ % kPollsPerFingerprint == 0) {
      const uint64_t current = fingerprint();
      is_stationary_ = std::exchange(fingerprint_, current) == current;
    }
  }
  if (++polls_ % kPollsBeforeDeferring == 0) {
    deferred_ |= active_;
    rival_rank_ = 0;
  }
}

uint64_t Warp::fingerprint() const {
  const auto hash = [](const auto& values) {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()});
  };
  return hash(registers_) + hash(frames_);
}

bool Warp::is_spinning() const { return is_stationary_ && idle_since_ == launch.changes; }

Observer Warp::observer(int lane) const {
  return {block.id(), thread(lane), block.floor, floor_, knowledge[lane].view};
}

View Warp::release(int lane) { return release_all(lane_bit(lane)); }

void Warp::acquire(int lane, View view) { knowledge[lane].view = launch.ordering.join(knowledge[lane].view, view); }

View Warp::join_views(Mask mask) {
  View joined = 0;
  View previous = 0;
  for (const int lane : LanesOf(mask)) {
    const View view = knowledge[lane].view;
    if (std::exchange(previous, view) != view) joined = launch.ordering.join(joined, view);
  }
  return joined;
}

View Warp::release_all(Mask mask) {
  if (!launch.options.checks) return 0;
  Observer source = observer(std::countr_zero(mask));
  source.view = join_views(mask);
  return launch.ordering.release(source, mask, block.tick());
}

void Warp::synchronize(Mask mask) {
  if (!launch.options.checks) return;
  const bool is_whole = mask == alive_;
  if (is_whole) floor_ = block.tick();
  const View view = is_whole ? join_views(mask) : release_all(mask);
  for (const int lane : LanesOf(mask)) knowledge[lane].view = view;
}

}  // namespace tilepp::sim
