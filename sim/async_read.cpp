#include "sim/async_read.h"

#include <algorithm>

#include "sim/launch.h"

namespace tilepp::sim {
namespace {

struct ProxyFence {
  Stamp stamp;
  Observer after;  // knows what the fence covers
};

// A block's fences, by rising time.
struct ProxyFences : std::vector<ProxyFence> {};

}  // namespace

void fence_async_proxy(Warp& warp, Mask mask) {
  if (!warp.launch.options.checks) return;
  const int lane = std::countr_zero(mask);
  ProxyFence fence{{warp.block.time, warp.position(), warp.thread(lane)},
                   {.block = warp.block.id(), .thread = kNoThread}};
  fence.after.view = warp.release_all(mask);
  warp.block.state<ProxyFences>().push_back(fence);
}

AsyncRead::AsyncRead(Warp& warp, int lane, std::vector<Observer> issuers)
    : warp_(warp), lane_(lane), issuers_(std::move(issuers)) {}

bool AsyncRead::is_ordered(Stamp write) const {
  return std::ranges::all_of(issuers_,
                             [&](const Observer& issuer) { return warp_.launch.ordering.precedes(write, issuer); });
}

// Any thread's fence will do, if it comes after the write and before the issue.
bool AsyncRead::is_fenced(Stamp write) {
  const Semantics::Proxy proxy = warp_.kernel.code[write.position].semantics.proxy;
  if (proxy == Semantics::async || (proxy == Semantics::copy && !warp_.launch.options.fence_cp_async)) return true;
  Ordering& ordering = warp_.launch.ordering;
  const ProxyFences& fences = warp_.block.state<ProxyFences>();
  const auto lies_between = [&](const ProxyFence& fence) {
    return ordering.precedes(write, fence.after) && std::ranges::any_of(issuers_, [&](const Observer& issuer) {
             return ordering.precedes(fence.stamp, issuer);
           });
  };
  if (latest_fence_ < fences.size() && lies_between(fences[latest_fence_])) return true;
  const auto later =
      std::ranges::lower_bound(fences, write.time, {}, [](const ProxyFence& fence) { return fence.stamp.time; });
  latest_fence_ = std::find_if(later, fences.end(), lies_between) - fences.begin();
  return latest_fence_ < fences.size();
}

bool AsyncRead::is_safe(Stamp write, Space space) {
  if (write == latest_write_ || write.is_duplicate) return true;
  if (!is_ordered(write) || (space == Space::shared && !is_fenced(write))) return false;
  latest_write_ = write;
  return true;
}

void AsyncRead::add(const Place& place) {
  if (!warp_.launch.options.checks) return;
  const Accessor accessor(warp_, lane_);
  if (place.space == Space::shared) accessor.check_initialized(place);
  const auto is_wrong = [&](Stamp write) { return !is_safe(write, place.space); };
  if (const auto conflict = accessor.shadow_of(place).find_write(place.address, place.bytes, is_wrong)) {
    if (!is_ordered(conflict->earlier)) accessor.fail_race(place, false, *conflict);
    fail(FaultKind::missing_wait,
         "missing proxy fence: {} reads {} through the async proxy, with no fence.proxy.async since it was written at "
         "{}",
         warp_.describe(lane_), accessor.describe(place.part(conflict->address - place.address, 1)),
         warp_.kernel.line_of(conflict->earlier.position).text());
  }
  places_.push_back(place);
}

AsyncOperation AsyncRead::start() && {
  for (const Place& place : places_) {
    if (place.space != Space::shared) continue;
    for (AsyncReaders& readers : place.block->readers_of(place.address, place.bytes))
      readers = {readers.count + 1, warp_.position()};
  }
  return AsyncOperation([accessor = Accessor(warp_, lane_), places = std::move(places_), position = warp_.position()](
                            Block& block, uint32_t thread) {
    const Observer observer{.block = block.id(), .thread = thread, .block_floor = block.floor};
    for (const Place& place : places) {
      accessor.shadow_of(place).note_read({place.address, place.bytes, {block.time, position, thread}, observer});
      if (place.space != Space::shared) continue;
      for (AsyncReaders& readers : place.block->readers_of(place.address, place.bytes)) --readers.count;
    }
  });
}

}  // namespace tilepp::sim
