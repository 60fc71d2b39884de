#pragma once

#include <functional>

#include "lower/pipeline/issue_loads.h"
#include "lower/pipeline/stages.h"

namespace tilepp::lower {

/// What a kernel does once for its mbarriers, before any role starts.
struct BarrierSetup {
  ir::Block declarations;
  ir::Block initializations;  ///< For one thread.
  ir::Block afterwards;       ///< For all, once they have met.

  /// Appends the allocation of `count` mbarriers to the declarations.
  ir::Buffer allocate_barriers(const Location& where, std::string name, int count);
  void initialize(const Location& where, const ir::Buffer& barriers, int arrivals);
};

/// Puts it at the kernel's start, or joins it to what is there.
void add_setup(BarrierSetup setup, Lowering& lowering);
/// Where the block's own work starts in a kernel's body: after the setup and the producer.
ir::Block::const_iterator end_of_setup(const ir::Block& body);

ir::Expr barrier_at(const ir::Buffer& barriers, const ir::Expr& index);

/// The threads that fill a ring together.
struct Fillers {
  int count;
  ir::Expr is_leader;  ///< True in the one that issues TMA.
};

/// Stages of one or more tiles, which some threads fill and the block's warps or tcgen05 read. Each stage has a
/// `full` mbarrier that counts the fillers and TMA's bytes, and an `empty` one that counts the readers that are done.
/// Positions in the ring last for the whole kernel, so it keeps turning from one run of a loop to the next.
class Ring {
 public:
  Ring(const Location& where, const ir::Prefetch& prefetch, int stages, Lowering& lowering, BarrierSetup& setup);

  const std::vector<ir::Buffer>& tiles() const { return tiles_; }

  /// Picks the mechanisms for `loads`, with those of `multicast_tiles` shared by the cluster. All of a ring's loads
  /// come here before any goes to `fill`.
  IssuedLoads issue(const ir::Block& loads, const std::vector<ir::Buffer>& multicast_tiles);
  /// Waits until the next stage is free, and runs the `code` that `issue` gave.
  ir::Block fill(const ir::Block& code, const Fillers& fillers) const;
  /// For the fillers, at the end: stays until the other block of the cluster has stopped signalling this one.
  ir::Block drain() const;
  void initialize(const Fillers& fillers, BarrierSetup& setup) const;

  /// For the block: waits for the next stage, and selects it.
  void acquire(StageSelector& selector, ir::Block& out) const;
  ir::Stmt release(int slack) const;

  int stages() const { return filling_.stages; }

 private:
  void find_readers(const ir::Block& block);
  void select(StageSelector& selector, const ir::Expr& stage) const;
  ir::Stmt on_barrier(ir::Mbarrier::Action action, const ir::Buffer& barriers, const ir::Expr& stage,
                      const ir::Expr& operand = {}, const ir::Expr& predicate = {}) const;

  std::vector<ir::Buffer> tiles_;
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
  /// Stands for the stage in what `issue` gives.
  ir::Variable filled_stage_ = ir::make_variable("stage");
  bool is_read_by_block_ = false;
  bool is_read_by_issuer_ = false;
  bool is_all_tma_ = true;
  bool multicasts_ = false;
};

/// `body` with each Prefetch that `ring_of` gives a ring for replaced by an Acquire before its users and a Release
/// after them, on every path. `slack_of` gives the releases' slack.
ir::Block consume_rings(const ir::Block& body, const std::function<const Ring*(const ir::Prefetch&)>& ring_of,
                        const std::function<int(const Ring&)>& slack_of);

}  // namespace tilepp::lower
