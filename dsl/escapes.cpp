// Cooperation between the threads of T.Threads.

#include "dsl/access.h"
#include "dsl/regions.h"
#include "dsl/values.h"
#include "ir/fail.h"

namespace tilepp {
namespace dsl {
namespace {

Expr shuffle(Trace& trace, ir::Shuffle::Mode mode, std::string_view name, const Operand& value, const Expr& lane) {
  const Location& where = value.where;
  trace.expect_level({Level::thread}, name, where);
  expect_integer(lane, "the lane of a shuffle", where);
  const ir::Expr mine = trace.read(value.value, where);
  const ir::Variable result = ir::make_variable("shuffled", mine.dtype());
  trace.emit(where, ir::Shuffle{mode, mine, ir::cast(trace.read(lane, where), i32), result});
  return trace.handle(result, where);
}

Expr ballot(Builder& builder, std::string_view name, const Operand& condition) {
  const Location& where = condition.where;
  builder.trace().expect_level({Level::thread}, name, where);
  Trace& trace = builder.trace();
  const ir::Variable mask = ir::make_variable("votes", u32);
  trace.emit(where, ir::Vote{trace.read(convert(condition.value, boolean, where), where), mask});
  return trace.handle(mask, where);
}

ir::Expr mbarrier_address(Trace& trace, std::string_view name, const Element& barrier, const Location& where) {
  trace.expect_level({Level::thread}, name, where);
  const ir::View& view = trace.region(barrier.region(), where).view;
  if (view->buffer->space != ir::Space::shared || view->dtype != u64)
    fail(where, "an mbarrier is a u64 in shared memory, but {} is {} in {} memory; use T.alloc_shared({{1}}, u64)",
         describe(view), name_of(view->dtype), name_of(view->buffer->space));
  return trace.read(Builder::address_of(barrier), where);
}

void use_mbarrier(Trace& trace, std::string_view name, ir::Mbarrier::Action action, const Element& barrier,
                  const Operand& operand) {
  const Location& where = operand.where;
  const ir::Expr address = mbarrier_address(trace, name, barrier, where);
  expect_integer(operand.value, "an mbarrier's count or parity", where);
  trace.emit(where, ir::Mbarrier{action, address, trace.read(convert(operand.value, u32, where), where)});
}

ir::Expr cancel_answer_address(Trace& trace, std::string_view name, const Region& answer, const Location& where) {
  trace.expect_level({Level::thread}, name, where);
  if (!trace.blocks_are_launched_as_numbered())
    fail(where,
         "{} deals in blocks as they are launched; give this kernel one extent, and no .persistent, .balanced or "
         ".cluster",
         name);
  const ir::View& view = trace.region(answer, where).view;
  if (view->base || view->buffer->space != ir::Space::shared ||
      as_integer(product(view->shape) * size_of(view->dtype)) != 16)
    fail(where,
         "{} needs a whole shared tile of 16 bytes for the answer, which {} is not; use T.alloc_shared({{4}}, u32)",
         name, describe(view));
  return trace.read(Builder::address_of(answer.at(std::vector<Expr>(view->rank(), 0), where)), where);
}

}  // namespace
}  // namespace dsl

using dsl::Level;

#define TILEPP_DEFINE(function, mode)                                                         \
  Expr Builder::function(const Operand& value, const Operand& lane) {                         \
    return dsl::shuffle(*trace_, ir::Shuffle::Mode::mode, "T." #function, value, lane.value); \
  }
TILEPP_SHUFFLES(TILEPP_DEFINE)
#undef TILEPP_DEFINE

Expr Builder::ballot(const Operand& condition) { return dsl::ballot(*this, "T.ballot", condition); }

Expr Builder::vote_any(const Operand& condition) {
  return Operand(dsl::ballot(*this, "T.vote_any", condition), condition.where) != 0U;
}

Expr Builder::vote_all(const Operand& condition) {
  return Operand(dsl::ballot(*this, "T.vote_all", condition), condition.where) == ~0U;
}

void Builder::sync_threads(Location where) {
  trace_->expect_level({Level::thread}, "T.sync_threads", where);
  trace_->emit(where, ir::Barrier{});
}

void Builder::sync_warp(Location where) {
  trace_->expect_level({Level::thread}, "T.sync_warp", where);
  trace_->emit(where, ir::SyncWarp{});
}

void Builder::mbarrier_init(const Element& barrier, const Operand& count) {
  constexpr index_t max_count = (1 << 20) - 1;
  if (const index_t known = count.value.constant().value_or(1); known < 1 || known > max_count)
    fail(count.where, "an mbarrier's count is {}; it must be from 1 to {}", known, max_count);
  dsl::use_mbarrier(*trace_, "T.mbarrier_init", ir::Mbarrier::Action::init, barrier, count);
}

void Builder::mbarrier_arrive(const Element& barrier, Location where) {
  trace_->emit(where, ir::Mbarrier{ir::Mbarrier::Action::arrive,
                                   dsl::mbarrier_address(*trace_, "T.mbarrier_arrive", barrier, where)});
}

void Builder::mbarrier_wait(const Element& barrier, const Operand& parity) {
  dsl::use_mbarrier(*trace_, "T.mbarrier_wait", ir::Mbarrier::Action::poll, barrier, parity);
}

void Builder::try_cancel(const Region& answer, const Element& barrier, Location where) {
  trace_->emit(where, ir::TryCancel{dsl::cancel_answer_address(*trace_, "T.try_cancel", answer, where),
                                    dsl::mbarrier_address(*trace_, "T.try_cancel", barrier, where)});
}

Expr Builder::query_cancel(const Region& answer, Location where) {
  const ir::Variable block = ir::make_variable("cancelled_block", u32);
  trace_->emit(where, ir::QueryCancel{dsl::cancel_answer_address(*trace_, "T.query_cancel", answer, where), block});
  return trace_->handle(block, where);
}

}  // namespace tilepp
