#include "sim/machine/grid_dependency.h"

#include <algorithm>

#include "sim/arch.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

// Only kernels that trigger before they wait make a chain this long.
constexpr size_t kMaxRunningKernels = 16;

std::optional<Conflict> find_earlier_use(AccessHistory& history, const Place& place, bool is_write) {
  const auto any = [](Stamp) { return true; };
  if (auto write = history.shadow.find_write(place.address, place.bytes, any); write || !is_write) return write;
  return history.shadow.find_any_read(place.address, place.bytes);
}

}  // namespace

struct GridDependency::BlockState {
  std::array<Mask, kMaxBlockThreads / kLanes> late_lanes{};  // known to follow a wait
  std::vector<Wait> waits;
  bool triggers_early = false;
};

GridDependency::GridDependency(RunningKernels running) : running_(std::move(running)) {
  std::erase_if(running_, [](const RunningKernel& each) { return each.module.expired(); });
}

void GridDependency::wait(Warp& warp, Mask mask) {
  if (!overlaps()) return;
  auto& state = warp.block.state<BlockState>();
  const Mask first_time = mask & ~state.late_lanes[warp.index];
  if (first_time == 0) return;
  state.late_lanes[warp.index] |= mask;
  state.waits.push_back({{warp.block.time, warp.position(), warp.thread(0)}, first_time});
  waits_.push_back(state.waits.back());
}

// The first thread of a block to trigger speaks for all of it.
void GridDependency::launch_dependents(Warp& warp, Mask mask) {
  if (!overlaps()) return;
  bool& triggers_early = warp.block.state<BlockState>().triggers_early;
  for (const int lane : LanesOf(mask)) triggers_early = triggers_early || !follows_a_wait(warp, lane);
}

void GridDependency::note_end(Block& block) {
  if (!overlaps()) return;
  const auto& state = block.state<BlockState>();
  waits_before_dependents_ |= !state.waits.empty() && !state.triggers_early;
}

bool GridDependency::follows_a_wait(Warp& warp, int lane) const {
  auto& state = warp.block.state<BlockState>();
  Mask& late = state.late_lanes[warp.index];
  if ((late & lane_bit(lane)) != 0) return true;
  const Observer observer = warp.observer(lane);
  const auto precedes = [&](const Wait& wait) {
    return warp.launch.ordering.precedes_in_any(wait.stamp, wait.lanes, observer);
  };
  // Only a thread that has acquired something can know of another block's wait.
  if (std::ranges::none_of(state.waits, precedes) && (observer.view == 0 || std::ranges::none_of(waits_, precedes)))
    return false;
  late |= lane_bit(lane);
  return true;
}

void GridDependency::check_against_running(Warp& warp, int lane, const Place& place, bool is_write) const {
  const bool is_non_coherent = warp.instruction().semantics.non_coherent;
  const bool has_waited = (warp.block.state<BlockState>().late_lanes[warp.index] & lane_bit(lane)) != 0;
  for (auto earlier = running_.rbegin(); earlier != running_.rend(); ++earlier) {
    const bool wait_helps = !is_non_coherent && !earlier->outlasts_waits;
    if (wait_helps && has_waited) continue;
    const std::optional<Conflict> conflict = find_earlier_use(*earlier->history, place, is_write);
    if (!conflict || (wait_helps && follows_a_wait(warp, lane))) continue;
    const Kernel& other = earlier->history->kernel;
    const char* reason = earlier->outlasts_waits        ? "a kernel between the two never executes griddepcontrol.wait"
                         : is_non_coherent              ? "ptxas may move ld.global.nc above griddepcontrol.wait, so "
                                                          "the pointer must not be const and __restrict__"
                         : earlier == running_.rbegin() ? "execute griddepcontrol.wait first"
                                                        : "the kernel between the two lets its dependents launch "
                                                          "before it waits, so execute griddepcontrol.wait first";
    fail(FaultKind::race, "early access to {}: {} of {} {} it at {}, while {}, which {} it at {}, may still run; {}",
         Accessor(warp, lane).describe(place.part(conflict->address - place.address, 1)), warp.describe(lane),
         warp.kernel.name, is_write ? "writes" : "reads", warp.kernel.line_of(warp.position()).text(), other.name,
         conflict->was_write ? "writes" : "reads", other.line_of(conflict->earlier.position).text(), reason);
  }
}

RunningKernels GridDependency::still_running(RunningKernel launched) && {
  if (waits_before_dependents_) std::erase_if(running_, [](const RunningKernel& each) { return !each.outlasts_waits; });
  for (RunningKernel& each : running_) each.outlasts_waits |= waits_.empty();
  running_.push_back(std::move(launched));
  if (running_.size() > kMaxRunningKernels) running_.pop_front();
  return std::move(running_);
}

}  // namespace tilepp::sim
