#include "sim/machine/async_write.h"

#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

[[noreturn]] void fail_unfenced_write(Warp& warp, int lane, const Place& place, const Conflict& conflict) {
  const Launch& launch = warp.launch;
  fail(
      FaultKind::missing_wait,
      "missing proxy fence: {} overwrites {} through the async proxy, with no fence.proxy.async since {} {} it at {}{}",
      warp.describe(lane), Accessor(warp, lane).describe(place.part(conflict.address - place.address, 1)),
      launch.describe_thread(launch.ordering.block_of(conflict.earlier), conflict.earlier.thread),
      conflict.was_write ? "wrote" : "read", warp.kernel.line_of(conflict.earlier.position).text(),
      conflict.was_write ? "" : "; the reader must fence before it releases the memory");
}

// An access that is not ordered before the copy at all is left for the race check to report.
void check_earlier_writes(Warp& warp, int lane, const Place& place, FenceSearch& fences) {
  const bool is_strong = warp.instruction().semantics.strong;
  Stamp latest;
  const auto lacks_fence = [&](Stamp write) {
    if (std::exchange(latest, write) == write) return false;
    const Semantics& earlier = warp.kernel.code[write.position].semantics;
    if (earlier.proxy != Semantics::generic || (is_strong && earlier.strong)) return false;
    return warp.launch.ordering.precedes(write, fences.issuers().front()) && !fences.follows_write(write, place.block);
  };
  if (const auto conflict = Accessor(warp, lane).shadow_of(place).find_write(place.address, place.bytes, lacks_fence))
    fail_unfenced_write(warp, lane, place, *conflict);
}

void check_earlier_loads(Warp& warp, int lane, const Place& place, FenceSearch& fences) {
  Shadow& loads = place.block->generic_loads;
  // Triton reads the address that tcgen05.alloc gave, passes a barrier, and hands the word to TMA with no fence.
  std::erase_if(place.block->allocation_results, [&](uint64_t word) {
    if (word - place.address >= place.bytes) return false;
    loads.forget_reads(word, sizeof(uint32_t));
    return true;
  });
  const auto lacks_fence = [&](Stamp read) {
    return warp.launch.ordering.precedes(read, fences.issuers().front()) && !fences.follows_read(read);
  };
  if (const auto conflict = loads.find_read(place.address, place.bytes, lacks_fence))
    fail_unfenced_write(warp, lane, place, *conflict);
  loads.forget_reads(place.address, place.bytes);
}

}  // namespace

AsyncOperation write_shared_through_async_proxy(Warp& warp, int lane, const Place& place, const std::byte* value) {
  if (warp.launch.options.checks) {
    FenceSearch fences(warp, {warp.observer(lane)});
    if (warp.launch.options.fence_loads) check_earlier_loads(warp, lane, place, fences);
    check_earlier_writes(warp, lane, place, fences);
  }
  return Accessor(warp, lane).write_async(place, value);
}

// The new time tells this store's stamps from those of the instruction's other executions.
BulkWrite::BulkWrite(Warp& warp, int lane)
    : warp_(warp),
      lane_(lane),
      fences_(warp, {warp.observer(lane)}),
      stamp_{warp.block.tick(), warp.position(), kUnfinishedStore} {}

void BulkWrite::add(const Place& place, const std::byte* value) {
  if (!warp_.launch.options.checks) return;
  warp_.wrote_since_barrier |= lane_bit(lane_);
  warp_.launch.dependency.check(warp_, lane_, place, true);
  check_earlier_writes(warp_, lane_, place, fences_);
  const Shadow::Access access{place.address, place.bytes, stamp_, fences_.issuers().front()};
  if (const auto conflict = warp_.launch.shadow.write(access, value == nullptr ? nullptr : place.data, value))
    Accessor(warp_, lane_).fail_race(place, true, *conflict);
  if (runs_.empty() || runs_.back().first + runs_.back().second != place.address) runs_.emplace_back(place.address, 0);
  runs_.back().second += place.bytes;
}

AsyncOperation BulkWrite::start() && {
  return AsyncOperation([runs = std::move(runs_), unfinished = stamp_](Block& block, uint32_t thread) {
    for (const auto& [address, bytes] : runs)
      block.launch.shadow.restamp(address, bytes, unfinished, {block.time, unfinished.position, thread});
  });
}

}  // namespace tilepp::sim
