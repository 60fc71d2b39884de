// tcgen05.alloc, dealloc and relinquish_alloc_permit. A whole warp executes each.
#include <cstring>
#include <utility>

#include "sim/instructions/symbols.h"
#include "sim/instructions/table.h"
#include "sim/instructions/tcgen05.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

struct PairMeeting {
  Warp* waiting = nullptr;
};

// A GPU may hold the first warp of a pair until the second comes, so the simulator does. That orders no memory.
void meet_peer_block(Warp& warp) {
  Block& peer = warp.block.cluster.peer(warp, 0, warp.block.rank ^ 1);
  if (Warp* other = std::exchange(peer.state<PairMeeting>().waiting, nullptr)) {
    ++warp.launch.changes;
    return other->wake();
  }
  warp.block.state<PairMeeting>().waiting = &warp;
  warp.sleep("the other block of its pair to allocate or free tensor memory too");
}

uint32_t decode_allocation_form(Decoder& decoder) {
  for (const auto* modifier : {"sync", "aligned"}) decoder.require_one({modifier});
  return decode_cta_group(decoder);
}

Action decode_tcgen05_alloc(Decoder& decoder) {
  const uint32_t cta_group = decode_allocation_form(decoder);
  decoder.require_one({"b32"});
  decoder.space();                                           // a generic address has the shared one in its lower half
  decoder.instruction().semantics.proxy = Semantics::async;  // so that its store needs no proxy fence
  decoder.symbols().kernel().at_block_end = [](Block& block) {
    block.state<TensorMemory>().check_nothing_allocated(block.warps.front());
  };
  const Address destination = decoder.address();
  return [=, columns = decoder.source(kU32)](Warp& warp, Mask mask) {
    if (!warp.gather_full_warp(mask)) return;
    const uint32_t address = warp.block.state<TensorMemory>().allocate(warp, warp.read(columns)[0]);
    const Accessor accessor(warp, 0);
    const Place place = accessor.locate(Space::shared, destination, sizeof address);
    accessor.check_write(place, reinterpret_cast<const std::byte*>(&address));
    std::memcpy(place.data, &address, sizeof address);
    warp.block.allocation_results.push_back(place.address);
    warp.synchronize(kAllLanes);
    ++warp.launch.changes;
    if (cta_group == 2) meet_peer_block(warp);
  };
}

Action decode_tcgen05_dealloc(Decoder& decoder) {
  const uint32_t cta_group = decode_allocation_form(decoder);
  decoder.require_one({"b32"});
  const Register address = decoder.source(kU32);
  return [=, columns = decoder.source(kU32)](Warp& warp, Mask mask) {
    if (!warp.gather_full_warp(mask)) return;
    warp.block.state<TensorMemory>().deallocate(warp, warp.read(address)[0], warp.read(columns)[0]);
    if (cta_group == 2) meet_peer_block(warp);
  };
}

Action decode_tcgen05_relinquish(Decoder& decoder) {
  decode_allocation_form(decoder);
  return [](Warp& warp, Mask mask) {
    if (warp.gather_full_warp(mask)) warp.block.state<TensorMemory>().relinquish();
  };
}

}  // namespace

void add_tcgen05_allocation(InstructionTable& table) {
  table.add("tcgen05.alloc", decode_tcgen05_alloc);
  table.add("tcgen05.dealloc", decode_tcgen05_dealloc);
  table.add("tcgen05.relinquish_alloc_permit", decode_tcgen05_relinquish);
}

}  // namespace tilepp::sim
