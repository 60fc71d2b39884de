// cp.async.bulk and cp.reduce.async.bulk, of a run of bytes or of a tensor map's box.
#include <algorithm>
#include <cstring>

#include "sim/instructions/float_format.h"
#include "sim/instructions/mbarrier.h"
#include "sim/instructions/reduction.h"
#include "sim/instructions/symbols.h"
#include "sim/instructions/table.h"
#include "sim/machine/async_read.h"
#include "sim/machine/async_write.h"
#include "sim/machine/launch.h"
#include "sim/machine/tensor_map.h"
#include "sim/machine/traffic.h"

namespace tilepp::sim {
namespace {

constexpr uint32_t kBulkUnit = 16;
constexpr uint32_t kBoxAlignment = 128;

// One copy, resolved: which runs of global memory lie where in a dense image, and how shared memory swizzles it.
struct Transfer {
  struct Run {
    Place global;
    uint32_t offset;
  };
  std::vector<Run> runs;
  uint32_t bytes = 0;
  uint32_t alignment = kBulkUnit;
  Swizzle swizzle;
  Type type;               // of a tensor map's elements
  bool is_padded = false;  // each 8 bytes start a chunk of 16

  uint32_t spread() const { return is_padded ? 2 : 1; }

  // Calls visit(global piece, offset into `shared`) for pieces that the swizzle keeps whole.
  template <class Visit>
  void for_each_piece(const Place& shared, Visit visit) const {
    for (const auto& [global, offset] : runs) {
      const uint32_t step = is_padded ? kBulkUnit / 2 : swizzle.bytes == 0 ? global.bytes : kBulkUnit;
      for (uint32_t done = 0; done < global.bytes; done += step) {
        const auto position =
            static_cast<uint32_t>(swizzle(shared.address + (offset + done) * spread()) - shared.address);
        visit(global.part(done, std::min(step, global.bytes - done)), position);
      }
    }
  }

  uint64_t traffic() const {
    uint64_t total = 0;
    uint64_t end = 0;
    for (const Run& run : runs) {
      // Rows that meet inside a sector fetch it once.
      total += sector_bytes(run.global) -
               (end != 0 && (end - 1) / kSectorBytes == run.global.address / kSectorBytes ? kSectorBytes : 0);
      end = run.global.address + run.global.bytes;
    }
    return total;
  }
};

// The operand in global memory: `[address]` with a size that comes later, or `[map, {coordinates}]`.
class GlobalOperand {
 public:
  GlobalOperand(Decoder& decoder, int rank) {
    if (rank == 0) {
      address_ = decoder.address();
      return;
    }
    const ptx::Operand& operand = decoder.next();
    if (operand.kind != ptx::Operand::address || operand.items.size() != 2 ||
        std::ssize(operand.items[1].items) != rank) {
      fail(FaultKind::invalid_ptx, "expected a tensor map and {} coordinates", rank);
    }
    address_ = decoder.address_of(operand.items[0]);
    for (const ptx::Operand& item : operand.items[1].items)
      coordinates_.push_back(decoder.symbols().source(item, kU32));
  }

  void decode_size(Decoder& decoder) {
    if (coordinates_.empty()) size_ = decoder.source(kU32);
  }

  Transfer resolve(Warp& warp, int lane, bool is_store) const {
    if (!coordinates_.empty()) return resolve_box(warp, lane, is_store);
    const auto bytes = static_cast<uint32_t>(warp.read(size_)[lane]);
    if (bytes % kBulkUnit != 0) {
      fail(FaultKind::misaligned, "misaligned bulk copy: {} copies {} bytes, not a multiple of {}", warp.describe(lane),
           bytes, kBulkUnit);
    }
    const Accessor accessor(warp, lane);
    return {{{accessor.locate(Space::global, accessor.evaluate(address_), bytes, kBulkUnit), 0}}, bytes};
  }

 private:
  using Origin = std::array<int64_t, TensorMap::kMaxRank>;

  TensorMap read_map(Warp& warp, int lane) const {
    const Accessor accessor(warp, lane);
    const Place place = accessor.locate(Space::generic, accessor.evaluate(address_), sizeof(CUtensorMap), 64);
    if (place.space != Space::global && place.space != Space::parameter) {
      fail(FaultKind::illegal_instruction,
           "a tensor map must be a __grid_constant__ parameter or in global memory, not in {}",
           accessor.describe(place));
    }
    TensorMap map;
    std::memcpy(&map, place.data, sizeof map);
    if (map.magic != TensorMap::kMagic || map.rank != coordinates_.size()) {
      fail(FaultKind::illegal_instruction, "{} does not hold a tensor map of rank {}", accessor.describe(place),
           coordinates_.size());
    }
    const Allocation* tensor = warp.launch.memory.find(map.address);
    if ((map.flags & TensorMap::kProbes) != 0 && tensor != nullptr &&
        !tensor->holds(map.address, TensorMap::kProbedBytes)) {
      fail(
          FaultKind::out_of_bounds,
          "out of bounds of {}: TMA may probe 128 KiB of it, because Blackwell's drivers mis-encode the map of a small "
          "tensor that is not dense; clear bit 21 of the map's second 64-bit word",
          tensor->name);
    }
    return map;
  }

  Origin read_origin(const Warp& warp, int lane, const TensorMap& map, bool is_store) const {
    Origin origin{};
    for (unsigned axis = 0; axis < map.rank; ++axis) {
      origin[axis] = static_cast<int32_t>(warp.read(coordinates_[axis])[lane]);
      if (is_store && origin[axis] < 0) {
        fail(FaultKind::illegal_instruction, "{} stores a box at coordinate {}; only loads may start below 0",
             warp.describe(lane), origin[axis]);
      }
    }
    // A padded box starts at a multiple of 128 elements.
    const int64_t bits = origin[0] * (map.nibbles == TensorMap::none ? 8 * static_cast<int64_t>(map.strides[0]) : 4);
    const int64_t alignment = map.nibbles == TensorMap::padded ? 64 : kBulkUnit;
    if (bits % (8 * alignment) != 0) {
      fail(FaultKind::misaligned,
           "misaligned tensor copy: {} starts a box at innermost coordinate {}, which is not a multiple of {} bytes",
           warp.describe(lane), origin[0], alignment);
    }
    if (map.nibbles != TensorMap::none) origin[0] /= 2;
    return origin;
  }

  Transfer resolve_box(Warp& warp, int lane, bool is_store) const {
    const TensorMap map = read_map(warp, lane);
    const Origin origin = read_origin(warp, lane, map, is_store);
    const auto element = static_cast<int64_t>(map.strides[0]);
    const int64_t row_bytes = map.box[0] * element;
    int64_t rows = 1;
    for (unsigned axis = 1; axis < map.rank; ++axis) rows *= map.box[axis];
    if (rows * row_bytes > std::ssize(warp.block.shared)) {
      fail(FaultKind::out_of_bounds,
           "out of bounds: a box of {} bytes does not fit the block's {} bytes of shared memory", rows * row_bytes,
           warp.block.shared.size());
    }
    Transfer transfer{{},       static_cast<uint32_t>(rows * row_bytes), kBoxAlignment, map.swizzle,
                      map.type, map.nibbles == TensorMap::padded};
    if (is_store && transfer.is_padded)
      fail(FaultKind::illegal_instruction, "{} stores through a map of padded 4-bit elements, which is only for loads",
           warp.describe(lane));
    const int64_t first = std::max<int64_t>(origin[0], 0);
    const int64_t last = std::min(origin[0] + map.box[0], static_cast<int64_t>(map.extents[0]));
    for (int64_t row = 0; row < rows && first < last; ++row) {
      uint64_t address = map.address + first * element;
      bool is_inside = true;
      for (int64_t axis = 1, rest = row; axis < map.rank; rest /= map.box[axis++]) {
        const auto index = static_cast<uint64_t>(origin[axis] + rest % map.box[axis]);
        is_inside &= index < map.extents[axis];
        address += index * map.strides[axis];
      }
      if (!is_inside) continue;
      transfer.runs.push_back({Accessor(warp, lane).locate(Space::global, address, (last - first) * element, 1),
                               static_cast<uint32_t>(row * row_bytes + (first - origin[0]) * element)});
    }
    return transfer;
  }

  Address address_;
  std::vector<Register> coordinates_;
  Register size_;
};

Place locate_box(const Accessor& accessor, uint32_t address, const Transfer& transfer) {
  return accessor.locate(Space::shared, address, transfer.bytes * transfer.spread(), transfer.alignment);
}

void round_to_tf32(std::vector<std::byte>& image) {
  const FloatFormat format({Type::tf32, 32});
  for (size_t offset = 0; offset < image.size(); offset += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &image[offset], sizeof value);
    const uint64_t rounded = format.encode(value);
    std::memcpy(&image[offset], &rounded, sizeof value);
  }
}

class BulkLoad {
 public:
  BulkLoad(Decoder& decoder, int rank) : destination_(decoder.address()), source_(decoder, rank) {
    source_.decode_size(decoder);
    mbarrier_ = decoder.address();
    decoder.symbols().kernel().writes_shared_through_async_proxy = true;
    signals_pair_ = decoder.take("cta_group::2");
    decoder.symbols().kernel().has_block_pairs |= signals_pair_;
    if (decoder.take("multicast::cluster")) receivers_ = decoder.source({Type::untyped, 16});
  }

  void operator()(Warp& warp, Mask mask) const {
    for (const int lane : LanesOf(mask)) load(warp, lane);
  }

 private:
  void load(Warp& warp, int lane) const {
    const Accessor accessor(warp, lane);
    const Transfer transfer = source_.resolve(warp, lane, false);
    const auto destination = static_cast<uint32_t>(accessor.evaluate(destination_));
    const auto mbarrier = static_cast<uint32_t>(accessor.evaluate(mbarrier_));
    AsyncRead read(warp, lane);
    for (const Transfer::Run& run : transfer.runs) read.add(run.global);
    const AsyncOperation reading = std::move(read).start();
    const Place place = locate_box(accessor, destination, transfer);
    std::vector<std::byte> image(place.bytes);
    transfer.for_each_piece(
        place, [&](const Place& piece, uint32_t offset) { std::memcpy(&image[offset], piece.data, piece.bytes); });
    if (transfer.type.kind == Type::tf32) round_to_tf32(image);
    const auto deliver = [&](uint32_t to, uint32_t signal) {
      const AsyncOperation writing =
          write_shared_through_async_proxy(warp, lane, locate_box(accessor, to, transfer), image.data());
      MbarrierHandle(warp, lane, Space::shared, signal).track({reading, writing}, 0, transfer.bytes);
    };
    if (!receivers_) deliver(destination, mbarrier);
    for (const int rank : LanesOf(receivers_ ? static_cast<uint16_t>(warp.read(*receivers_)[lane]) : 0)) {
      // Of each receiver's pair, the block whose rank is as even or odd as the mbarrier's gets the signal.
      const uint32_t signalled = signals_pair_ ? rank / 2 * 2 + rank_of(mbarrier) % 2 : rank;
      deliver(remote_address(destination, rank), remote_address(mbarrier, signalled));
    }
    const uint64_t moved = transfer.traffic();
    warp.counters().global_read_bytes += moved;
    warp.counters().async_read_bytes += moved;
  }

  Address destination_;
  GlobalOperand source_;
  Address mbarrier_;
  std::optional<Register> receivers_;
  bool signals_pair_ = false;
};

// The manual's tables of operations and types.
bool can_reduce(Reduction::Operation operation, Type type, bool is_tensor) {
  const bool is_integer = !type.is_floating() && type.bits >= 32;
  const bool is_half = type.kind == Type::f16 || type.kind == Type::bf16;
  switch (operation) {
    case Reduction::kAdd:
      if (is_integer) return type.bits == 32 || !type.is_signed();
      return is_half || type.kind == Type::f32 || (type.kind == Type::f64 && !is_tensor);
    case Reduction::kMin:
    case Reduction::kMax: return is_integer || is_half;
    case Reduction::kAnd:
    case Reduction::kOr:
    case Reduction::kXor: return is_integer;
    case Reduction::kInc:
    case Reduction::kDec: return type == kU32;
    default: return false;
  }
}

class BulkStore {
 public:
  // A reduction of a run of bytes names its type. That of a box takes the tensor map's.
  BulkStore(Decoder& decoder, int rank, std::optional<Reduction::Operation> operation)
      : destination_(decoder, rank), source_(decoder.address()), operation_(operation) {
    destination_.decode_size(decoder);
    if (operation && rank == 0) type_ = decoder.type();
  }

  void operator()(Warp& warp, Mask mask) const {
    for (const int lane : LanesOf(mask)) store(warp, lane);
  }

 private:
  void store(Warp& warp, int lane) const {
    const Accessor accessor(warp, lane);
    const Transfer transfer = destination_.resolve(warp, lane, true);
    const Place place = locate_box(accessor, accessor.evaluate(source_), transfer);
    const Type type = type_.value_or(transfer.type);
    if (operation_ && !can_reduce(*operation_, type, !type_)) {
      fail(FaultKind::illegal_instruction,
           "{} makes a reducing bulk store with an operation that its {}-bit {} elements do not have",
           warp.describe(lane), type.bits, type.is_floating() ? "floating-point" : "integer");
    }
    AsyncRead read(warp, lane);
    BulkWrite write(warp, lane);
    transfer.for_each_piece(place, [&](const Place& piece, uint32_t offset) {
      read.add(place.part(offset, piece.bytes));
      write.add(piece, operation_ ? nullptr : place.data + offset);
      if (operation_) {
        reduce(Reduction(*operation_, type), type.bytes(), piece, place.data + offset);
      } else {
        std::memcpy(piece.data, place.data + offset, piece.bytes);
      }
    });
    warp.async_groups[{AsyncKind::bulk_read, lane}].add(std::move(read).start());
    warp.async_groups[{AsyncKind::bulk_write, lane}].add(std::move(write).start());
    warp.counters().global_write_bytes += transfer.traffic();
    ++warp.launch.changes;
  }

  static void reduce(const Reduction& reduction, uint32_t element_bytes, const Place& target, const std::byte* source) {
    for (uint32_t offset = 0; offset < target.bytes; offset += element_bytes) {
      uint64_t old = 0;
      uint64_t operand = 0;
      std::memcpy(&old, target.data + offset, element_bytes);
      std::memcpy(&operand, source + offset, element_bytes);
      const uint64_t updated = reduction(old, operand, Space::global);
      std::memcpy(target.data + offset, &updated, element_bytes);
    }
  }

  GlobalOperand destination_;
  Address source_;
  std::optional<Reduction::Operation> operation_;
  std::optional<Type> type_;
};

// Takes the modifiers that all forms have, and gives the rank, which is 0 for a run of bytes.
int decode_bulk_form(Decoder& decoder, bool is_tensor) {
  decoder.require_one({"global"});
  decoder.ignore({"tile", "cta_group::1"});
  decoder.ignore_cache_hints();
  decoder.instruction().semantics.proxy = Semantics::async;
  return is_tensor ? 1 + decoder.require_one({"1d", "2d", "3d", "4d", "5d"}) : 0;
}

template <bool is_tensor>
Action decode_bulk(Decoder& decoder) {
  const int rank = decode_bulk_form(decoder, is_tensor);
  decoder.require_one({"shared", "shared::cta", "shared::cluster"});
  if (decoder.require_one({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0) return BulkLoad(decoder, rank);
  return BulkStore(decoder, rank, std::nullopt);
}

// Each element's update is a relaxed atomic of the device's scope.
template <bool is_tensor>
Action decode_bulk_reduction(Decoder& decoder) {
  const int rank = decode_bulk_form(decoder, is_tensor);
  for (const auto* modifier : {"shared::cta", "bulk_group"}) decoder.require_one({modifier});
  decoder.instruction().semantics.strong = true;
  return BulkStore(decoder, rank, Reduction::decode(decoder));
}

// There is no cache to fill.
template <bool is_tensor>
Action decode_bulk_prefetch(Decoder& decoder) {
  decoder.require_one({"L2"});
  GlobalOperand(decoder, decode_bulk_form(decoder, is_tensor)).decode_size(decoder);
  return [](Warp&, Mask) {};
}

}  // namespace

void add_bulk_copies(InstructionTable& table) {
  table.add("cp.async.bulk", decode_bulk<false>);
  table.add("cp.async.bulk.tensor", decode_bulk<true>);
  table.add("cp.reduce.async.bulk", decode_bulk_reduction<false>);
  table.add("cp.reduce.async.bulk.tensor", decode_bulk_reduction<true>);
  table.add("cp.async.bulk.prefetch", decode_bulk_prefetch<false>);
  table.add("cp.async.bulk.prefetch.tensor", decode_bulk_prefetch<true>);
}

}  // namespace tilepp::sim
