#pragma once

#include "lower/pipeline/fetch.h"

namespace tilepp::lower {

/// Stages of one or more tiles that one thread fills through TMA, and that all warps read. Each stage has a `full`
/// mbarrier that counts the bytes, and an `empty` one that counts the warps that are done with it. Positions in the
/// ring last for the whole kernel, so it keeps turning from one run of a loop to the next.
class Ring {
 public:
  /// Appends what the kernel must declare to `declarations`, and what one thread must then run to `setup`. Each block
  /// of a pair fetches half of those tiles for which `is_shared_by_pair` holds.
  Ring(std::vector<Fetch> fetches, std::vector<bool> is_shared_by_pair, int stages, Lowering& lowering,
       ir::Block& declarations, ir::Block& setup);

  const std::vector<Fetch>& fetches() const { return fetches_; }
  size_t first_use() const { return fetches_.front().first_use; }
  size_t last_use() const { return fetches_.front().last_use; }

  /// For the filling thread: waits until the next stage is free, and starts filling it...
  ir::Block fill() const;
  /// ...and then moves on.
  ir::Block advance_filler() const;
  /// For the filling thread, at the end: stays until the other block of the pair has stopped signalling this one.
  ir::Block drain() const;

  /// For the block: waits for the next stage, and selects it.
  void acquire(StageSelector& selector, ir::Block& out) const;
  ir::Stmt release() const;

 private:
  bool is_paired() const;
  ir::Expr barrier(const ir::Buffer& barriers, const ir::Expr& stage) const;
  ir::Stmt wait(const ir::Expr& barrier, const ir::Expr& parity) const;

  std::vector<Fetch> fetches_;
  std::vector<bool> is_shared_by_pair_;
  Lowering* lowering_;
  Location where_;
  std::vector<ir::Buffer> staged_;
  ir::Buffer full_;
  ir::Buffer empty_;
  Cursor filling_;
  Cursor reading_;
  Cursor releasing_;
  ir::Variable fill_phase_ = ir::make_variable("fill_phase", u32, true);
  ir::Variable read_phase_ = ir::make_variable("read_phase", u32, true);
};

}  // namespace tilepp::lower
