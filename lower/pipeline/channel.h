#pragma once

#include "lower/pipeline/ring.h"

namespace tilepp::lower {

/// Two mbarriers by which one role hands something to another, and learns that it was taken. Each role's threads keep
/// their own copy of the phase. The code is block-level.
class Channel {
 public:
  /// With a `value`, it carries one of that dtype in a shared cell.
  Channel(const Location& where, const std::string& name, const ir::Variable& value, BarrierSetup& setup);

  void initialize(int senders, int receivers, BarrierSetup& setup) const;

  /// For one thread: waits until the last value was taken, and sends this one.
  ir::Block send(const ir::Expr& value) const;
  /// Binds the next value to `variable`. The issuer counts as a receiver of its own.
  ir::Block receive(const ir::Variable& variable, bool with_issuer = false) const;
  const ir::Buffer& cell() const { return cell_; }

  // Without a value, the senders lend memory to the receivers, who give it back.

  ir::Stmt offer() const;
  ir::Stmt await_offer() const;
  ir::Stmt give_back() const;
  ir::Stmt await_return() const;
  /// Each role runs this once after each exchange; `receive` already has.
  ir::Stmt next_phase() const;

 private:
  ir::Stmt on_barrier(ir::Mbarrier::Action action, const ir::Buffer& barrier, const ir::Expr& parity = {}) const;
  ir::Stmt waiting(const ir::Buffer& barrier) const;

  Location where_;
  ir::Buffer full_;
  ir::Buffer empty_;
  ir::Buffer cell_;
  ir::Variable phase_ = ir::make_variable("phase", u32, true);
};

}  // namespace tilepp::lower
