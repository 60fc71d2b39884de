#pragma once

// Which copies into shared memory may run ahead of where they stand.

#include "ir/effects.h"
#include "ir/rewrite.h"
#include "lower/pipeline/tensor_transfer.h"

namespace tilepp::lower {

/// Knows which values can be computed early, or by another warp: those that depend on nothing that `region` changes.
class Foresight {
 public:
  explicit Foresight(const ir::Block& region);

  bool is_stable(const ir::Buffer& buffer) const;
  bool knows(const ir::Expr& expr) const;
  /// Whether the statement's own operands are known and, if it is a Let, so is its variable.
  bool knows(const ir::Stmt& stmt) const;

 private:
  ir::Effects effects_;
  std::unordered_set<ir::Variable> unknown_;
};

/// A copy from a tensor into a whole tile that nothing else writes, and that only later statements of its block read.
struct Fetch {
  ir::Stmt stmt;
  size_t position;  ///< These three are indices in the block.
  size_t first_use;
  size_t last_use;
  std::optional<TensorTransfer> transfer;
  /// The size of the pieces in which cp.async can make the copy; 0 if it cannot.
  int piece_bytes;

  const ir::Copy& copy() const { return *stmt.as<ir::Copy>(); }
  const ir::Buffer& tile() const { return copy().destination->buffer; }
};

/// `uses` counts the statements of the kernel that touch each buffer.
std::vector<Fetch> find_fetches(const ir::Block& block, const std::unordered_map<ir::Buffer, int>& uses,
                                Lowering& lowering);

std::unordered_map<ir::Buffer, int> count_uses(const ir::Block& block);

/// Appends the allocation of `count` stages of `tile`, in its layout.
ir::Buffer allocate_stages(const ir::Buffer& tile, int count, Lowering& lowering, ir::Block& out);

/// Redirects the uses of tiles to one stage each.
class StageSelector : public ir::Rewriter {
 public:
  void select(const ir::Buffer& tile, ir::Buffer stages, ir::Expr stage) {
    selected_[tile] = {std::move(stages), std::move(stage)};
  }

  ir::View rewrite_view(const ir::View& view) override;
  ir::Place rewrite_place(const ir::Place& place) override;

 private:
  std::unordered_map<ir::Buffer, std::pair<ir::Buffer, ir::Expr>> selected_;
};

/// A thread's position in a ring of stages.
struct Cursor {
  /// Appends its declaration to `out`.
  Cursor(const Location& where, const std::string& name, int stage_count, int first_stage, ir::Block& out);

  /// Appends a Let of the current stage, as an index.
  ir::Expr stage(const Location& where, ir::Block& out) const;
  /// `phase`, if given, flips each time round.
  void advance(const Location& where, ir::Block& out, const ir::Variable& phase = nullptr) const;

  ir::Variable slot;
  int stages;
};

/// `code`, which belongs to a trip of `loop`, for the trip whose index is `index`, if there is one. It may use the
/// loop's index and those Lets of its body that are foreseeable.
ir::Stmt for_trip(const Location& where, const ir::For& loop, const ir::Expr& index, const ir::Block& code);

}  // namespace tilepp::lower
