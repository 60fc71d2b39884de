// A block's tensor memory on sm_100: 128 lanes by 512 columns of 32-bit cells. An address is lane << 16 | column.
//
// An operation takes effect when it is issued, and its cells then stay closed until it has been waited for. So a
// missing wait is a fault whatever the schedule. Every operation takes whole strips: 16 lanes of one column.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "sim/checks/ordering.h"

namespace tilepp::sim {

inline constexpr uint32_t kTensorLanes = 128;
inline constexpr uint32_t kTensorColumns = 512;
inline constexpr uint32_t kStripLanes = 16;

struct TensorAddress {
  uint32_t lane = 0;
  uint32_t column = 0;

  static TensorAddress from(uint64_t bits) { return {static_cast<uint16_t>(bits >> 16), static_cast<uint16_t>(bits)}; }
};

// One execution of an instruction that uses tensor memory.
struct TensorOperation {
  enum Kind { mma, copy, load, store, deallocation };

  // `issuers` are one lane for mma and cp, and else the whole warp.
  TensorOperation(Kind operation_kind, Warp& issuing_warp, Mask issuers);

  bool is_pipelined() const { return kind == mma || kind == copy; }

  Kind kind;
  Warp& warp;
  Mask lanes;
  Observer observer;
  Stamp issued;    // of lane 0
  Stamp finished;  // empty until a wait has needed it
};

class TensorMemory {
 public:
  using Operation = std::shared_ptr<TensorOperation>;
  // A sum reads and writes.
  enum class Use { read, write, sum };

  // Gives the first column. Columns go out from the top, so that code which assumes address 0 fails.
  uint32_t allocate(const Warp& warp, uint32_t columns);
  void deallocate(Warp& warp, uint32_t address, uint32_t columns);
  void relinquish() { may_allocate_ = false; }
  void check_nothing_allocated(const Warp& warp) const;

  // Checks and records the use of `columns` strips from `first`, whose lane is a multiple of 16.
  void use(const Operation& operation, TensorAddress first, uint32_t columns, Use how);
  // After a write that copied uninitialized memory into that strip.
  void mark_undefined(TensorAddress at) { strip(at.lane, at.column).is_undefined = true; }
  // A lane's cells. The caller has called use() on those that it touches.
  uint32_t* cells(uint32_t lane) { return &cells_[size_t{lane} * kTensorColumns]; }

 private:
  struct Strip {
    Operation write;               // null while it is uninitialized
    std::vector<Operation> reads;  // since then: each warp's latest of each kind
    bool is_undefined = false;
  };
  struct Range {
    uint32_t first;
    uint32_t columns;
    uint32_t position;  // of its tcgen05.alloc
  };

  Strip& strip(uint32_t lane, uint32_t column) { return strips_[lane / kStripLanes * kTensorColumns + column]; }
  void check_allocated(const TensorOperation& operation, TensorAddress first, uint32_t columns) const;

  std::vector<uint32_t> cells_ = std::vector<uint32_t>(size_t{kTensorLanes} * kTensorColumns, ~uint32_t{0});
  std::vector<Strip> strips_{size_t{kTensorLanes} / kStripLanes * kTensorColumns};
  std::vector<Range> allocated_;
  uint32_t latest_columns_ = kTensorColumns;
  bool may_allocate_ = true;
};

}  // namespace tilepp::sim
