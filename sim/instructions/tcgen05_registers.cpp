// tcgen05.ld and st, and their waits. Warp w reaches only the 32 lanes of tensor memory from 32 * (w % 4), and its
// address must say so. From that address, register i of thread t is at:
//
//   shape     lane                    column
//   32x32b    t                       i
//   16x64b    t / 4 + t % 2 * 8       t / 2 % 2 + i * 2
//   16x128b   t / 4 + i % 2 * 8       t % 4 + i / 2 * 4
//   16x256b   t / 4 + i / 2 % 2 * 8   t % 4 * 2 + i % 2 + i / 4 * 8   as the accumulator of mma.sync
//   16x32bx2  t % 16                  i, and for t >= 16 the immediate more
//
// With .pack::16b or .unpack::16b, a register is the low halves of two neighbouring cells, so columns count double.
#include <algorithm>

#include "sim/arch.h"
#include "sim/instructions/table.h"
#include "sim/instructions/tcgen05.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

// The loads and then the stores that each warp has not waited for.
using UnfinishedMoves = std::array<std::array<std::vector<TensorMemory::Operation>, 2>, kMaxBlockThreads / kLanes>;

std::vector<TensorMemory::Operation>& unfinished_moves(Warp& warp, bool stores) {
  return warp.block.state<UnfinishedMoves>()[warp.index][stores ? 1 : 0];
}

class TensorMove {
 public:
  TensorMove(Decoder& decoder, bool stores)
      : stores_(stores),
        shape_(decoder.require_one({"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"})),
        cells_per_register_(decoder.take(stores ? "unpack::16b" : "pack::16b") ? 2 : 1) {
    require_tensor_memory(decoder);
    for (const auto* modifier : {"sync", "aligned", "b32"}) decoder.require_one({modifier});
    const uint32_t repeats = 1 << decoder.require_one({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
    const uint32_t count = repeats * (shape_ == k16x256 ? 4 : shape_ == k16x128 ? 2 : 1);
    columns_ = count * cells_per_register_ * (shape_ >= k16x64 ? 2 : 1);
    if (!stores) registers_ = decoder.destinations(kU32, count);
    address_ = decoder.address();
    if (shape_ == k16x32x2) second_half_ = static_cast<uint16_t>(decoder.immediate());
    if (stores) registers_ = decoder.sources(kU32, count);
  }

  void operator()(Warp& warp, Mask mask) const {
    if (!warp.gather_full_warp(mask)) return;
    const TensorAddress first = checked_address(warp);
    auto& memory = warp.block.state<TensorMemory>();
    const auto operation =
        std::make_shared<TensorOperation>(stores_ ? TensorOperation::store : TensorOperation::load, warp, kAllLanes);
    const auto how = stores_ ? TensorMemory::Use::write : TensorMemory::Use::read;
    memory.use(operation, first, columns_, how);
    if (shape_ == k32x32) memory.use(operation, {first.lane + kStripLanes, first.column}, columns_, how);
    if (shape_ == k16x32x2) memory.use(operation, {first.lane, first.column + second_half_}, columns_, how);
    unfinished_moves(warp, stores_).push_back(operation);
    for (uint32_t i = 0; i < registers_.size(); ++i) {
      for (uint32_t thread = 0; thread < kLanes; ++thread) {
        const TensorAddress at = place(thread, i);
        const uint32_t skipped = shape_ == k16x32x2 && thread >= kStripLanes ? second_half_ : 0;
        move(warp, thread, registers_[i],
             memory.cells(first.lane + at.lane) + first.column + skipped + at.column * cells_per_register_);
      }
    }
  }

 private:
  enum Shape { k32x32, k16x32x2, k16x64, k16x128, k16x256 };

  TensorAddress place(uint32_t t, uint32_t i) const {
    switch (shape_) {
      case k32x32: return {t, i};
      case k16x32x2: return {t % 16, i};
      case k16x64: return {t / 4 + t % 2 * 8, t / 2 % 2 + i * 2};
      case k16x128: return {t / 4 + i % 2 * 8, t % 4 + i / 2 * 4};
      default: return {t / 4 + i / 2 % 2 * 8, t % 4 * 2 + i % 2 + i / 4 * 8};
    }
  }

  void move(Warp& warp, uint32_t thread, Register value, uint32_t* cells) const {
    if (!stores_) {
      warp.lanes(value)[thread] = cells_per_register_ == 1 ? cells[0] : (cells[0] & 0xffff) | cells[1] << 16;
      return;
    }
    const auto word = static_cast<uint32_t>(warp.read(value)[thread]);
    cells[0] = cells_per_register_ == 1 ? word : word & 0xffff;
    if (cells_per_register_ == 2) cells[1] = word >> 16;
  }

  TensorAddress checked_address(Warp& warp) const {
    const Lanes& bases = warp.read(address_.base);
    if (std::ranges::any_of(bases, [&](uint64_t base) { return static_cast<uint32_t>(base ^ bases[0]) != 0; })) {
      fail(FaultKind::illegal_instruction, "the threads in the warp of {} give different addresses in tensor memory",
           warp.describe());
    }
    auto first = TensorAddress::from(bases[0] + address_.offset);
    const uint32_t own = warp.index % 4 * kLanes;
    if (!warp.launch.options.check_tensor_lanes) first.lane = own + first.lane % kLanes;
    if (first.lane != own && (shape_ == k32x32 || first.lane != own + kStripLanes)) {
      fail(FaultKind::out_of_bounds,
           "out of bounds: the warp of {} accesses tensor memory from lane {}, but warp {} reaches only the lanes {} "
           "to {}",
           warp.describe(), first.lane, warp.index, own, own + kLanes - 1);
    }
    return first;
  }

  bool stores_;
  int shape_;
  uint32_t cells_per_register_;
  uint32_t columns_ = 0;
  uint32_t second_half_ = 0;
  std::vector<Register> registers_;
  Address address_;
};

// A load's registers need no wait, as the hardware tracks them. Its cells do, before anything overwrites them.
template <bool stores>
Action decode_tcgen05_wait(Decoder& decoder) {
  require_tensor_memory(decoder);
  return [](Warp& warp, Mask mask) {
    if (!warp.gather_full_warp(mask)) return;
    const Stamp now{warp.block.time, warp.position(), warp.thread(0)};
    for (const TensorMemory::Operation& operation : unfinished_moves(warp, stores)) operation->finished = now;
    unfinished_moves(warp, stores).clear();
  };
}

}  // namespace

void add_tcgen05_registers(InstructionTable& table) {
  table.add("tcgen05.ld", [](Decoder& decoder) -> Action { return TensorMove(decoder, false); });
  table.add("tcgen05.st", [](Decoder& decoder) -> Action { return TensorMove(decoder, true); });
  table.add("tcgen05.wait::ld.sync.aligned", decode_tcgen05_wait<false>);
  table.add("tcgen05.wait::st.sync.aligned", decode_tcgen05_wait<true>);
}

}  // namespace tilepp::sim
