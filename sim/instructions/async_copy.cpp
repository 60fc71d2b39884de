// cp.async and the one-dimensional cp.async.bulk.
#include <algorithm>
#include <cstring>

#include "sim/instructions/mbarrier.h"
#include "sim/instructions/table.h"
#include "sim/launch.h"
#include "sim/symbols.h"
#include "sim/traffic.h"

namespace tilepp::sim {
namespace {

constexpr uint32_t kBulkAlignment = 16;

void require_spaces(Decoder& decoder) {
  decoder.require_one({"shared", "shared::cta", "shared::cluster"});
  decoder.require_one({"global"});
  decoder.ignore_cache_hints();
}

bool names_predicate(Decoder& decoder, const ptx::Operand& operand) {
  if (operand.kind != ptx::Operand::symbol) return false;
  const ptx::Variable* variable = decoder.symbols().find(operand.name).variable;
  return variable != nullptr && variable->type.kind == Type::predicate;
}

Action decode_copy(Decoder& decoder) {
  require_spaces(decoder);
  const Address to = decoder.address();
  const Address from = decoder.address();
  const uint64_t bytes = decoder.immediate();
  if (bytes != 4 && bytes != 8 && bytes != 16) Decoder::reject("cp.async moves 4, 8 or 16 bytes");
  // The next operand says how many bytes to read, or whether to read none. The rest are zeros.
  Predicate reads_none{decoder.constant(0)};
  Register read_bytes = decoder.constant(bytes);
  if (decoder.operands_left() != 0 && names_predicate(decoder, decoder.peek())) reads_none = decoder.predicate();
  if (decoder.operands_left() != 0) read_bytes = decoder.source(kU32);
  return [=](Warp& warp, Mask mask) {
    Traffic loads(Traffic::load, bytes);
    Traffic stores(Traffic::store, bytes);
    const Mask readers = ~warp.test(reads_none);
    for (const int lane : LanesOf(mask)) {
      const Accessor accessor(warp, lane);
      const uint32_t length = (readers & lane_bit(lane)) != 0 ? warp.read(read_bytes)[lane] : 0;
      if (length > bytes)
        fail(FaultKind::illegal_instruction, "cp.async reads {} bytes for a copy of {}", length, bytes);
      std::array<std::byte, 16> value{};
      if (length != 0) {
        const Place source = accessor.locate(Space::global, accessor.evaluate(from), length, bytes);
        accessor.check_read(source);
        std::memcpy(value.data(), source.data, length);
        loads.add(lane, source);
      }
      const Place target = accessor.locate(Space::shared, to, bytes);
      warp.async_groups[{AsyncKind::copy, lane}].add(accessor.write_async(target, value.data()));
      stores.add(lane, target);
    }
    loads.count(warp.counters());
    stores.count(warp.counters());
  };
}

class BulkOperands {
 public:
  explicit BulkOperands(Decoder& decoder)
      : to_(decoder.address()), from_(decoder.address()), bytes_(decoder.source(kU32)) {}

  // The checked source, and the destination.
  std::pair<Place, Place> locate(Warp& warp, int lane, Space from, Space to) const {
    const auto bytes = static_cast<uint32_t>(warp.read(bytes_)[lane]);
    if (bytes % kBulkAlignment != 0) {
      fail(FaultKind::misaligned, "misaligned bulk copy: {} copies {} bytes, not a multiple of {}", warp.describe(lane),
           bytes, kBulkAlignment);
    }
    const Accessor accessor(warp, lane);
    const Place source = accessor.locate(from, accessor.evaluate(from_), bytes, kBulkAlignment);
    accessor.check_read(source);
    return {source, accessor.locate(to, accessor.evaluate(to_), bytes, kBulkAlignment)};
  }

 private:
  Address to_;
  Address from_;
  Register bytes_;
};

Action decode_bulk_load(Decoder& decoder) {
  const BulkOperands operands(decoder);
  return [=, mbarrier = decoder.address()](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const auto [source, target] = operands.locate(warp, lane, Space::global, Space::shared);
      const AsyncOperation copy = Accessor(warp, lane).write_async(target, source.data);
      MbarrierHandle(warp, lane, Space::shared, mbarrier).track({copy}, 0, source.bytes);
      warp.counters().global_read_bytes += sector_bytes(source);
    }
  };
}

// The copy may read its source at any time until the wait, so the source must still be the same then.
AsyncOperation watch_source(Warp& warp, int lane, const Place& source) {
  return AsyncOperation([&warp, lane, source, position = warp.position(),
                         copied = std::vector(source.data, source.data + source.bytes)](uint32_t) {
    if (!warp.launch.options.checks || std::equal(copied.begin(), copied.end(), source.data)) return;
    fail(FaultKind::missing_wait, "missing wait: the bulk copy at {} reads {}, which was overwritten before this wait",
         warp.kernel.line_of(position).text(), Accessor(warp, lane).describe(source));
  });
}

Action decode_bulk_store(Decoder& decoder) {
  return [operands = BulkOperands(decoder)](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const auto [source, target] = operands.locate(warp, lane, Space::shared, Space::global);
      Accessor(warp, lane).check_write(target, source.data);
      std::memcpy(target.data, source.data, source.bytes);
      warp.async_groups[{AsyncKind::bulk, lane}].add(watch_source(warp, lane, source));
      warp.counters().global_write_bytes += sector_bytes(target);
    }
  };
}

Action decode_bulk(Decoder& decoder) {
  require_spaces(decoder);
  const bool is_store = decoder.require_one({"mbarrier::complete_tx::bytes", "bulk_group"}) == 1;
  return is_store ? decode_bulk_store(decoder) : decode_bulk_load(decoder);
}

template <AsyncKind kind>
Action decode_commit(Decoder& /*decoder*/) {
  return [](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) warp.async_groups[{kind, lane}].commit();
  };
}

template <AsyncKind kind, bool for_all>
Action decode_wait(Decoder& decoder) {
  if (kind == AsyncKind::bulk) decoder.ignore({"read"});
  return [allowed = for_all ? 0 : decoder.immediate()](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      AsyncGroups& groups = warp.async_groups[{kind, lane}];
      if (for_all) groups.commit();
      groups.wait(allowed, warp.thread(lane));
    }
  };
}

Action decode_arrive_on_completion(Decoder& decoder) {
  const bool is_counted = decoder.take("noinc");
  decoder.require_one({"b64"});
  const Space space = decoder.space();
  return [=, address = decoder.address()](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const MbarrierHandle handle(warp, lane, space, address);
      if (!is_counted) ++handle.state().pending;
      handle.track(warp.async_groups[{AsyncKind::copy, lane}].in_flight(), 1, 0);
    }
  };
}

}  // namespace

void add_async_copies(InstructionTable& table) {
  table.add("cp.async", decode_copy);
  table.add("cp.async.commit_group", decode_commit<AsyncKind::copy>);
  table.add("cp.async.wait_group", decode_wait<AsyncKind::copy, false>);
  table.add("cp.async.wait_all", decode_wait<AsyncKind::copy, true>);
  table.add("cp.async.mbarrier.arrive", decode_arrive_on_completion);
  table.add("cp.async.bulk", decode_bulk);
  table.add("cp.async.bulk.commit_group", decode_commit<AsyncKind::bulk>);
  table.add("cp.async.bulk.wait_group", decode_wait<AsyncKind::bulk, false>);
}

}  // namespace tilepp::sim
