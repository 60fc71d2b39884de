#include "sim/machine/access.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

bool is_visible_to_others(const Place& place) { return place.space == Space::global || place.space == Space::shared; }

std::span<uint16_t> writers_of(const Place& place) {
  return {place.block->writers.data() + place.address, place.bytes};
}

std::string_view name_of(Space space) {
  constexpr std::string_view kNames[] = {"generic", "global", "shared", "local", "parameter"};
  return kNames[static_cast<int>(space)];
}

}  // namespace

void Accessor::fail_bounds(std::string_view name, int64_t offset, uint32_t bytes, uint64_t size) const {
  fail(FaultKind::out_of_bounds, "out of bounds of {}: {} accesses {} bytes at byte offset {}, but it has {} bytes",
       name, warp_.describe(lane_), bytes, offset, size);
}

inline Place Accessor::locate_global(uint64_t address, uint32_t bytes) const {
  Allocation* allocation = warp_.launch.memory.find(address);
  if (allocation == nullptr) {
    fail(FaultKind::out_of_bounds,
         "out of bounds: {} accesses the global address {:#x}, which is in no allocation of this device; the pointer "
         "may be null, freed or the host's",
         warp_.describe(lane_), address);
  }
  if (!allocation->holds(address, bytes)) {
    fail_bounds(allocation->name, static_cast<int64_t>(address - allocation->start), bytes, allocation->size);
  }
  return {allocation->data(address, bytes), address, bytes, 0, Space::global};
}

inline Place Accessor::locate_shared(uint32_t address, uint32_t bytes) const {
  Block& block = is_remote(address) ? warp_.block.cluster.peer(warp_, lane_, rank_of(address)) : warp_.block;
  address = local_address(address);
  const uint32_t number = window_of(address);
  if (number == 0 || number >= warp_.kernel.windows.size()) {
    fail(FaultKind::out_of_bounds, "out of bounds: {} accesses the shared address {:#x}, far from every shared buffer",
         warp_.describe(lane_), address);
  }
  const SharedWindow& window = warp_.kernel.windows[number];
  std::vector<std::byte>& shared = block.shared;
  const int64_t offset = int64_t{address} - window_start(number);
  const int64_t end = std::min<int64_t>(window.end, std::ssize(shared));
  if (offset < window.begin || offset + bytes > end) {
    fail_bounds(window.name, offset - window.begin, bytes, std::max<int64_t>(end - window.begin, 0));
  }
  return {shared.data() + offset,
          static_cast<uint64_t>(offset),
          bytes,
          static_cast<uint16_t>(number),
          Space::shared,
          &block};
}

inline Place Accessor::locate_private(Space space, uint64_t address, uint32_t bytes) const {
  const bool is_local = space == Space::local;
  const uint64_t offset = address - region_start(region_of(address));
  const uint64_t size = is_local ? warp_.kernel.frame_bytes : warp_.launch.parameters.size();
  if (offset > size || bytes > size - offset) {
    fail_bounds(is_local ? "local memory" : "the kernel's parameters", static_cast<int64_t>(offset), bytes, size);
  }
  return {(is_local ? warp_.frame(lane_) : warp_.launch.parameters.data()) + offset, offset, bytes, 0, space};
}

Place Accessor::locate(Space space, uint64_t address, uint32_t bytes, uint32_t alignment, uint32_t skipped) const {
  const bool is_aligned = (address & (alignment - 1)) == 0;
  address += skipped;
  const Space actual = space == Space::shared ? space : space_of(address);
  // A called function's parameters live in its caller's frame.
  if (space != actual && space != Space::generic && !(space == Space::parameter && actual == Space::local)) {
    fail(FaultKind::out_of_bounds, "out of bounds: {} makes a {} access to {:#x}, which is not a {} address",
         warp_.describe(lane_), name_of(space), address, name_of(space));
  }
  const Place place = actual == Space::global   ? locate_global(address, bytes)
                      : actual == Space::shared ? locate_shared(static_cast<uint32_t>(address), bytes)
                                                : locate_private(actual, address, bytes);
  if (!is_aligned) {
    fail(FaultKind::misaligned, "misaligned access to {}: {} needs an address that is a multiple of {}",
         describe(place), warp_.describe(lane_), alignment);
  }
  return place;
}

uint64_t Accessor::room_at(const Place& place) const {
  if (place.space == Space::shared)
    return std::min<uint64_t>(warp_.kernel.windows[place.window].end, warp_.block.shared.size()) - place.address;
  if (place.space != Space::global) return place.bytes;
  const Allocation& allocation = *warp_.launch.memory.find(place.address);
  return allocation.start + allocation.size - place.address;
}

std::string Accessor::describe(const Place& place) const {
  if (place.space == Space::shared) {
    const SharedWindow& window = warp_.kernel.windows[place.window];
    return fmt::format("{} at byte offset {}", window.name, place.address - window.begin);
  }
  if (place.space != Space::global)
    return fmt::format("{} memory at byte offset {}", name_of(place.space), place.address);
  const Allocation& allocation = *warp_.launch.memory.find(place.address);
  return fmt::format("{} at byte offset {}", allocation.name, place.address - allocation.start);
}

Shadow& Accessor::shadow_of(const Place& place) const {
  return place.space == Space::shared ? place.block->shadow : warp_.launch.shadow;
}

inline Shadow::Access Accessor::access_to(const Place& place) const {
  return {place.address, place.bytes, {warp_.block.time, warp_.position(), warp_.thread(lane_)}, warp_.observer(lane_)};
}

inline void Accessor::check_race(const Place& place, bool is_write, const std::byte* value) const {
  if (place.space == Space::global) warp_.launch.dependency.check(warp_, lane_, place, is_write);
  Shadow& shadow = shadow_of(place);
  const Shadow::Access access = access_to(place);
  const auto conflict =
      is_write ? shadow.write(access, value == nullptr ? nullptr : place.data, value) : shadow.read(access);
  if (conflict) fail_race(place, is_write, *conflict);
}

void Accessor::fail_race(const Place& place, bool is_write, const Conflict& conflict) const {
  const Launch& launch = warp_.launch;
  const uint32_t other_block = launch.ordering.block_of(conflict.earlier);
  const Kernel& kernel = warp_.kernel;
  const std::string accesses =
      fmt::format("{}: {} {} it at {}, and {} {} it at {}", describe(place.part(conflict.address - place.address, 1)),
                  warp_.describe(lane_), is_write ? "writes" : "reads", kernel.line_of(warp_.position()).text(),
                  launch.describe_thread(other_block, conflict.earlier.thread), conflict.was_write ? "wrote" : "read",
                  kernel.line_of(conflict.earlier.position).text());
  if (warp_.instruction().semantics.non_coherent || kernel.code[conflict.earlier.position].semantics.non_coherent) {
    fail(FaultKind::race, "non-coherent load of {}; ld.global.nc may read only what no thread of the launch writes",
         accesses);
  }
  const bool is_own_block = other_block == warp_.block.id();
  if (is_own_block && conflict.earlier.thread == kUnfinishedStore) {
    fail(FaultKind::missing_wait, "missing wait on {}; only cp.async.bulk.wait_group without .read finishes a store",
         accesses);
  }
  fail(FaultKind::race, "data race on {}, with no {} between them", accesses,
       is_own_block ? "barrier" : "device-scope release and acquire");
}

inline void Accessor::check_not_in_flight(const Place& place) const {
  bool in_flight = false;
  for (const uint16_t writer : writers_of(place)) in_flight |= writer == Block::kInFlight;
  if (!in_flight) return;
  fail(FaultKind::missing_wait, "missing wait: {} accesses {}, which an asynchronous copy may still be writing",
       warp_.describe(lane_), describe(place));
}

inline void Accessor::check_not_being_read(const Place& place) const {
  for (const AsyncReaders& readers : place.block->readers_of(place.address, place.bytes)) {
    if (readers.count == 0) continue;
    fail(FaultKind::missing_wait,
         "missing wait: {} overwrites {}, which the asynchronous operation at {} may still be reading",
         warp_.describe(lane_), describe(place), warp_.kernel.line_of(readers.position).text());
  }
}

bool Accessor::is_initialized(const Place& place) const {
  uint16_t difference = 0;
  for (const uint16_t writer : writers_of(place)) difference |= writer ^ place.window;
  if (difference == 0) return true;
  check_not_in_flight(place);
  return !warp_.launch.options.check_initialized;
}

void Accessor::check_initialized(const Place& place) const {
  if (is_initialized(place)) return;
  const auto writers = writers_of(place);
  const auto bad = std::ranges::find_if(writers, [&](uint16_t writer) { return writer != place.window; });
  fail(FaultKind::uninitialized, "{} reads uninitialized shared memory in {}: {}", warp_.describe(lane_),
       describe(place.part(bad - writers.begin(), 1)),
       *bad == 0 ? "no thread has written it yet"
                 : fmt::format("it was last written as part of {}", warp_.kernel.windows[*bad].name));
}

void Accessor::check_read(const Place& place) const {
  if (!warp_.launch.options.checks || !is_visible_to_others(place)) return;
  if (place.space == Space::shared) check_initialized(place);
  check_race(place, false, nullptr);
  if (place.space == Space::shared && warp_.kernel.writes_shared_through_async_proxy)
    place.block->generic_loads.note_read(access_to(place));
}

void Accessor::check_write(const Place& place, const std::byte* value) const {
  if (place.space == Space::parameter) {
    fail(FaultKind::illegal_instruction, "{} writes a kernel parameter, which is read-only", warp_.describe(lane_));
  }
  if (!warp_.launch.options.checks || !is_visible_to_others(place)) return;
  warp_.wrote_since_barrier |= lane_bit(lane_);
  if (place.space == Space::shared) {
    check_not_in_flight(place);
    check_not_being_read(place);
    std::ranges::fill(writers_of(place), place.window);
  }
  check_race(place, true, value);
}

void Accessor::check_update(const Place& place) const {
  if (!is_visible_to_others(place)) {
    fail(FaultKind::illegal_instruction,
         "{} makes an atomic access to {} memory; only global and shared memory allow it", warp_.describe(lane_),
         name_of(place.space));
  }
  if (warp_.launch.options.checks && place.space == Space::shared) check_initialized(place);
  check_write(place, nullptr);
}

AsyncOperation Accessor::write_async(const Place& place, const std::byte* value) const {
  // Like stores, copies of equal values may overlap.
  if (std::memcmp(place.data, value, place.bytes) == 0) std::ranges::fill(writers_of(place), place.window);
  check_write(place, value);
  std::memcpy(place.data, value, place.bytes);
  std::ranges::fill(writers_of(place), Block::kInFlight);
  return AsyncOperation([place, position = warp_.position()](Block& block, uint32_t thread) {
    std::ranges::fill(writers_of(place), place.window);
    if (block.launch.options.checks)
      place.block->shadow.overwrite(place.address, place.bytes, {block.time, position, thread});
  });
}

void Accessor::observe(const Place& place) const {
  const Publications& table = place.space == Space::shared ? place.block->publications : warp_.launch.publications;
  if (table.empty() || !is_visible_to_others(place)) return;
  const auto found = table.find(place.address);
  if (found == table.end()) return;
  const Publication& publication = found->second;
  Knowledge& knowledge = warp_.knowledge[lane_];
  View& target = warp_.instruction().semantics.acquires ? knowledge.view : knowledge.observed;
  const bool is_own_block = publication.block == warp_.block.id();
  target = warp_.launch.ordering.join(target, is_own_block ? publication.for_block : publication.for_device);
}

void Accessor::publish(const Place& place, bool continues_sequence) const {
  if (!is_visible_to_others(place)) return;
  Publications& table = place.space == Space::shared ? place.block->publications : warp_.launch.publications;
  const Semantics& semantics = warp_.instruction().semantics;
  const Knowledge& knowledge = warp_.knowledge[lane_];
  Publication fresh{knowledge.fenced_for_device, knowledge.fenced_for_block, warp_.block.id()};
  if (semantics.releases) {
    fresh.for_block = warp_.release(lane_);
    if (!semantics.block_scope) fresh.for_device = fresh.for_block;
  }
  if (fresh.for_block == 0) {
    if (!continues_sequence && !table.empty()) table.erase(place.address);
    return;
  }
  Publication& stored = table[place.address];
  if (continues_sequence) {
    Ordering& ordering = warp_.launch.ordering;
    fresh.for_device = ordering.join(stored.for_device, fresh.for_device);
    fresh.for_block =
        ordering.join(stored.block == fresh.block ? stored.for_block : stored.for_device, fresh.for_block);
  }
  stored = fresh;
}

}  // namespace tilepp::sim
