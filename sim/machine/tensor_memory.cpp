#include "sim/machine/tensor_memory.h"

#include <algorithm>
#include <utility>

#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

constexpr uint32_t kLeastColumns = 32;

std::string_view instruction_of(const TensorOperation& operation) {
  constexpr std::string_view kNames[] = {"tcgen05.mma", "tcgen05.cp", "tcgen05.ld", "tcgen05.st", "tcgen05.dealloc"};
  return kNames[operation.kind];
}

std::string describe_use(const TensorOperation& operation, TensorAddress at) {
  return fmt::format("the {} of {} uses lane {}, column {} of tensor memory", instruction_of(operation),
                     operation.warp.describe(std::countr_zero(operation.lanes)), at.lane, at.column);
}

// Whether `later` needs only to be issued after `earlier`. Tensor cores take mma and cp in order, but an mma's result
// is not ready as the operand of the next. CuTe frees columns without a wait for its loads, whose results it has used.
bool follows_without_wait(const TensorOperation& earlier, bool earlier_writes, const TensorOperation& later,
                          TensorMemory::Use how) {
  if (later.kind == TensorOperation::deallocation) return earlier.kind == TensorOperation::load;
  const bool reads_product = earlier.kind == TensorOperation::mma && earlier_writes && how == TensorMemory::Use::read;
  return earlier.is_pipelined() && later.is_pipelined() && !reads_product;
}

void check_order(const TensorOperation& earlier, bool earlier_writes, const TensorOperation& later,
                 TensorMemory::Use how, TensorAddress at) {
  if (&earlier == &later) return;
  Ordering& ordering = later.warp.launch.ordering;
  const bool was_issued = ordering.precedes_in_any(earlier.issued, earlier.lanes, later.observer);
  if (was_issued && follows_without_wait(earlier, earlier_writes, later, how)) return;
  const Mask finishers = earlier.is_pipelined() ? lane_bit(0) : kAllLanes;
  if (earlier.finished && ordering.precedes_in_any(earlier.finished, finishers, later.observer)) return;
  const char* remedy = earlier.is_pipelined() ? "wait for the mbarrier of a tcgen05.commit that follows it"
                       : earlier.kind == TensorOperation::load
                           ? "its warp must execute tcgen05.wait::ld, and then synchronize with this one"
                           : "its warp must execute tcgen05.wait::st, and then synchronize with this one";
  fail(FaultKind::missing_wait, "missing wait: {}, which the {} of {} at {} may still be {}; {}",
       describe_use(later, at), instruction_of(earlier), earlier.warp.describe(std::countr_zero(earlier.lanes)),
       later.warp.kernel.line_of(earlier.issued.position).text(), earlier_writes ? "writing" : "reading", remedy);
}

}  // namespace

TensorOperation::TensorOperation(Kind operation_kind, Warp& issuing_warp, Mask issuers)
    : kind(operation_kind),
      warp(issuing_warp),
      lanes(issuers),
      observer(warp.observer(std::countr_zero(issuers))),
      issued{warp.block.time, warp.position(), warp.thread(0)} {
  observer.view = warp.join_views(issuers);
}

uint32_t TensorMemory::allocate(const Warp& warp, uint32_t columns) {
  if (!std::has_single_bit(columns) || columns < kLeastColumns || columns > latest_columns_) {
    fail(FaultKind::illegal_instruction,
         "{} allocates {} columns of tensor memory; it must be a power of two from {} to {}, and never more than the "
         "allocation before",
         warp.describe(), columns, kLeastColumns, latest_columns_);
  }
  if (!may_allocate_) {
    fail(FaultKind::illegal_instruction, "{} allocates tensor memory after tcgen05.relinquish_alloc_permit",
         warp.describe());
  }
  latest_columns_ = columns;
  for (uint32_t end = kTensorColumns; end != 0; end -= columns) {
    const auto overlaps = [&](const Range& range) {
      return range.first < end && end - columns < range.first + range.columns;
    };
    if (std::ranges::none_of(allocated_, overlaps))
      return allocated_.emplace_back(Range{end - columns, columns, warp.position()}).first;
  }
  fail(FaultKind::deadlock,
       "deadlock: {} waits for {} columns of tensor memory, but its block holds too many of the {}", warp.describe(),
       columns, kTensorColumns);
}

void TensorMemory::deallocate(Warp& warp, uint32_t address, uint32_t columns) {
  const auto range = std::ranges::find(allocated_, address, &Range::first);
  if (range == allocated_.end() || range->columns != columns) {
    fail(FaultKind::illegal_instruction,
         "{} frees {} columns of tensor memory at {:#x}, which is no allocation of its block", warp.describe(), columns,
         address);
  }
  const auto operation = std::make_shared<TensorOperation>(TensorOperation::deallocation, warp, kAllLanes);
  for (uint32_t lane = 0; lane < kTensorLanes; lane += kStripLanes) {
    use(operation, {lane, address}, columns, Use::write);
    std::fill_n(&strip(lane, address), columns, Strip());
  }
  allocated_.erase(range);
}

void TensorMemory::check_nothing_allocated(const Warp& warp) const {
  if (allocated_.empty()) return;
  const SourceLine& line = warp.kernel.line_of(allocated_.front().position);
  throw FaultError(
      {FaultKind::illegal_instruction, line.file, line.line,
       fmt::format("leaked tensor memory: the block of {} ends without a tcgen05.dealloc of the {} columns "
                   "that it allocated here",
                   warp.describe(0), allocated_.front().columns)});
}

void TensorMemory::check_allocated(const TensorOperation& operation, TensorAddress first, uint32_t columns) const {
  for (uint32_t column = first.column; column < first.column + columns;) {
    const auto range =
        std::ranges::find_if(allocated_, [&](const Range& each) { return column - each.first < each.columns; });
    if (range == allocated_.end() || first.lane >= kTensorLanes) {
      fail(FaultKind::out_of_bounds, "out of bounds: {}, which is not allocated",
           describe_use(operation, {first.lane, column}));
    }
    column = range->first + range->columns;
  }
}

void TensorMemory::use(const Operation& operation, TensorAddress first, uint32_t columns, Use how) {
  check_allocated(*operation, first, columns);
  if (!operation->warp.launch.options.checks) return;
  // Neighbouring strips mostly have the same history.
  const TensorOperation* checked_write = nullptr;
  const TensorOperation* checked_read = nullptr;
  for (TensorAddress at = first; at.column < first.column + columns; ++at.column) {
    Strip& each = strip(at.lane, at.column);
    if (!each.write && how != Use::write) {
      fail(FaultKind::uninitialized,
           "uninitialized tensor memory: {}, which nothing has written since it was allocated",
           describe_use(*operation, at));
    }
    if (each.is_undefined && how != Use::write) {
      fail(FaultKind::uninitialized,
           "uninitialized tensor memory: {}, which tcgen05.cp filled from shared memory that nothing had written",
           describe_use(*operation, at));
    }
    if (each.write && std::exchange(checked_write, each.write.get()) != each.write.get())
      check_order(*each.write, true, *operation, how, at);
    if (how == Use::read) {
      std::erase_if(each.reads, [&](const Operation& read) {
        return &read->warp == &operation->warp && read->kind == operation->kind;
      });
      each.reads.push_back(operation);
      continue;
    }
    for (const Operation& read : each.reads) {
      if (std::exchange(checked_read, read.get()) != read.get()) check_order(*read, false, *operation, how, at);
    }
    each.reads.clear();
    each.write = operation;
    each.is_undefined = false;
  }
}

}  // namespace tilepp::sim
