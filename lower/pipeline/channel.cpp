#include "lower/pipeline/channel.h"

#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;
using Action = Mbarrier::Action;

Channel::Channel(const Location& where, const std::string& name, const Variable& value, BarrierSetup& setup)
    : where_(where),
      full_(setup.allocate_barriers(where, name + "_sent", 1)),
      empty_(setup.allocate_barriers(where, name + "_taken", 1)) {
  if (value) cell_ = allocate(where, name + "_cell", Space::shared, value->dtype, {1}, setup.declarations);
  setup.declarations.push_back(make(where, Let{phase_, constant(0, u32)}));
}

void Channel::initialize(int senders, int receivers, BarrierSetup& setup) const {
  setup.initialize(where_, full_, senders);
  setup.initialize(where_, empty_, receivers);
}

Stmt Channel::on_barrier(Action action, const Buffer& barrier, const Expr& parity) const {
  return make(where_, Mbarrier{action, barrier_at(barrier, constant(0)), parity});
}

Stmt Channel::waiting(const Buffer& barrier) const {
  return make(where_, Acquire{{}, {in_each_thread(where_, {on_barrier(Action::wait, barrier, phase_)})}});
}

Block Channel::send(const Expr& value) const {
  // A new mbarrier counts its phase before the first as complete.
  return {on_barrier(Action::wait, empty_, call(Op::bit_xor, {phase_, constant(1, u32)})),
          make(where_, Store{pointer_to(cell_, constant(0)), value}), on_barrier(Action::arrive, full_)};
}

Block Channel::receive(const Variable& variable, bool with_issuer) const {
  Block out = {await_offer()};
  if (with_issuer)
    out.push_back(make(where_, Acquire{{}, {in_issuer(where_, {on_barrier(Action::wait, full_, phase_)})}}));
  append(out, {make(where_, Let{variable, load(pointer_to(cell_, constant(0)))}), give_back()});
  if (with_issuer) out.push_back(in_issuer(where_, {on_barrier(Action::arrive, empty_)}));
  out.push_back(next_phase());
  return out;
}

Stmt Channel::offer() const { return in_each_thread(where_, {on_barrier(Action::arrive, full_)}); }
Stmt Channel::await_offer() const { return waiting(full_); }
Stmt Channel::give_back() const { return in_each_thread(where_, {on_barrier(Action::arrive, empty_)}); }
Stmt Channel::await_return() const { return waiting(empty_); }
Stmt Channel::next_phase() const { return make(where_, Assign{phase_, call(Op::bit_xor, {phase_, constant(1, u32)})}); }

}  // namespace tilepp::lower
