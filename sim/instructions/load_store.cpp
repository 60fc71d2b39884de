// ld and st, and their hints to the caches.
#include <algorithm>

#include "sim/instructions/table.h"
#include "sim/instructions/vector_access.h"
#include "sim/machine/launch.h"
#include "sim/machine/traffic.h"

namespace tilepp::sim {
namespace {

class Load {
 public:
  explicit Load(Decoder& decoder)
      : access_(decoder),
        is_strong_(decoder.semantics().strong),
        wanted_bytes_(decoder.take("used_bytes_mask") ? decoder.immediate() : ~uint64_t{0}),
        destinations_(decoder.destinations(access_.type, access_.length)),
        address_(decoder.address()),
        extend_(access_.type.is_signed() ? access_.type : kU64) {}

  void operator()(Warp& warp, Mask mask) const {
    if (access_.space == Space::parameter && address_.base.is_constant &&
        space_of(warp.read(address_.base)[0]) == Space::parameter) {
      return broadcast(warp, mask);
    }
    const uint64_t used = used_bytes(warp.kernel);
    Traffic traffic(is_strong_ ? Traffic::poll : Traffic::load, access_.bytes);
    const uint64_t first_address = Accessor(warp, std::countr_zero(mask)).evaluate(address_);
    for (const int lane : LanesOf(mask)) traffic.add(lane, load(warp, lane, used));
    if (access_.space != Space::parameter) traffic.count(warp.counters());
    if (is_strong_) warp.note_poll(first_address);
  }

 private:
  void broadcast(Warp& warp, Mask mask) const {
    const Place place = Accessor(warp, std::countr_zero(mask)).locate(access_.space, address_, access_.bytes);
    for (size_t slot = 0; slot < destinations_.size(); ++slot) {
      warp.fill(destinations_[slot], extend_(access_.get(place.data, slot)), mask);
    }
  }

  // The optimizer widens aligned loads over elements that the program never asked for. Those are not checked.
  uint64_t used_bytes(const Kernel& kernel) const {
    const uint64_t one_slot = (uint64_t{1} << access_.slot_bytes) - 1;
    uint64_t used = 0;
    for (size_t slot = 0; slot < destinations_.size(); ++slot)
      used |= kernel.is_read[destinations_[slot].slot] ? one_slot << slot * access_.slot_bytes : 0;
    used &= wanted_bytes_;
    return used != 0 ? used : (uint64_t{1} << access_.bytes) - 1;
  }

  // Returns the place from the first byte used to the last.
  Place load(Warp& warp, int lane, uint64_t used) const {
    const Accessor accessor(warp, lane);
    const int first = std::countr_zero(used);
    const int last = static_cast<int>(std::bit_width(used)) - 1;
    // Narrow elements may fill only a part of a widened vector's last register, at the end of a tile.
    const bool may_end_early = access_.space == Space::shared && access_.length > 1;
    const int needed = may_end_early ? std::max(last & -static_cast<int>(access_.slot_bytes), first) : last;
    Place place = accessor.locate(access_.space, accessor.evaluate(address_), needed + 1 - first, access_.bytes, first);
    if (needed < last) {
      place.bytes = std::min<uint64_t>(last + 1 - first, accessor.room_at(place));
      used &= (uint64_t{1} << (first + place.bytes)) - 1;
    }
    const uint32_t span = place.bytes;
    if (std::has_single_bit((used >> first) + 1)) {
      accessor.check_read(place);
    } else {
      for (const int byte : LanesOf(used)) accessor.check_read(place.part(byte - first, 1));
    }
    if (is_strong_) accessor.observe(place);
    std::array<std::byte, VectorAccess::kMaxBytes> padded{};
    if (span < access_.bytes) std::memcpy(&padded[first], place.data, span);
    const std::byte* data = span < access_.bytes ? padded.data() : place.data;
    for (size_t slot = 0; slot < destinations_.size(); ++slot)
      warp.lanes(destinations_[slot])[lane] = extend_(access_.get(data, slot));
    return place;
  }

  VectorAccess access_;
  bool is_strong_;
  uint64_t wanted_bytes_;  // a bit for each, from the pragma that the parser turns into a modifier and an operand
  std::vector<Register> destinations_;
  Address address_;
  Extend extend_;
};

Action decode_store(Decoder& decoder) {
  const VectorAccess access(decoder);
  const bool is_strong = decoder.semantics().strong;
  const Address address = decoder.address();
  const std::vector<Register> sources = decoder.sources(access.type, access.length);
  return [=](Warp& warp, Mask mask) {
    Traffic traffic(Traffic::store, access.bytes);
    for (const int lane : LanesOf(mask)) {
      const Accessor accessor(warp, lane);
      const Place place = accessor.locate(access.space, address, access.bytes);
      std::array<std::byte, VectorAccess::kMaxBytes> value;
      access.pack(warp, lane, sources, value.data());
      accessor.check_write(place, value.data());
      if (is_strong) accessor.publish(place, false);
      for (size_t slot = 0; slot < sources.size(); ++slot) access.put(place.data, slot, warp.read(sources[slot])[lane]);
      traffic.add(lane, place);
    }
    if (access.space != Space::parameter) traffic.count(warp.counters());
    if (traffic.lanes_in(Space::local) != mask) ++warp.launch.changes;
  };
}

// A policy is opaque, and changes no result.
Action decode_createpolicy(Decoder& decoder) {
  enum Form { kFractional, kRange, kConverted };
  const int form = decoder.require_one({"fractional", "range", "cvt"});
  decoder.ignore({"global", "L2"});
  decoder.ignore_cache_hints();
  const Register policy = decoder.destination(decoder.type());
  if (form == kRange) decoder.address();
  while (decoder.operands_left() != 0) decoder.source(form == kFractional ? Type{Type::f32, 32} : kU32);
  return [=](Warp& warp, Mask mask) { warp.fill(policy, 0, mask); };
}

}  // namespace

void add_loads_and_stores(InstructionTable& table) {
  table.add("ld", [](Decoder& decoder) -> Action { return Load(decoder); });
  table.add("ldu", [](Decoder& decoder) -> Action { return Load(decoder); });
  table.add("st", decode_store);
  table.add("createpolicy", decode_createpolicy);
  // A prefetch cannot fault, and there is no cache to fill.
  table.add("prefetch", [](Decoder& decoder) -> Action {
    decoder.space();
    decoder.ignore({"L1", "L2", "tensormap"});
    decoder.ignore_cache_hints();
    decoder.address();
    return [](Warp&, Mask) {};
  });
}

}  // namespace tilepp::sim
