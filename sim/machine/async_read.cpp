#include "sim/machine/async_read.h"

#include <algorithm>

#include "sim/machine/launch.h"

namespace tilepp::sim {

AsyncRead::AsyncRead(Warp& warp, int lane, std::vector<Observer> issuers)
    : warp_(warp), lane_(lane), fences_(warp, std::move(issuers)) {}

bool AsyncRead::is_ordered(Stamp write) const {
  return std::ranges::all_of(fences_.issuers(),
                             [&](const Observer& issuer) { return warp_.launch.ordering.precedes(write, issuer); });
}

bool AsyncRead::is_safe(Stamp write, const Place& place) {
  if (write == latest_write_ || write.is_duplicate) return true;
  if (!is_ordered(write) || !fences_.follows_write(write, place.block)) return false;
  latest_write_ = write;
  return true;
}

void AsyncRead::add(const Place& place, bool passes_on_undefined) {
  if (!warp_.launch.options.checks) return;
  const Accessor accessor(warp_, lane_);
  if (place.space == Space::shared && !passes_on_undefined) accessor.check_initialized(place);
  if (place.space == Space::global) warp_.launch.dependency.check(warp_, lane_, place, false);
  const auto is_wrong = [&](Stamp write) { return !is_safe(write, place); };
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
