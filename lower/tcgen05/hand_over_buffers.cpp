// The block and the issuer each run their own statements, at their own pace. A buffer that both use, in tensor memory
// or a tile that the block writes, passes between them in turns:
//
//     block    wait(done);   its statements;  arrive(ready)
//     issuer   wait(ready);  its gemms;       commit(done)
//
// Turns alternate. Where control flow gives one side two in a row, the other takes an empty one between them. Every
// wait is for something earlier in the program, so none can deadlock.

#include <bit>

#include "analysis/outline.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/pipeline/ring.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int least_allocated_columns = 32;

enum Side : uint8_t { the_block = 1, the_issuer = 2 };

bool is_issuers(const Stmt& stmt) { return stmt.as<Threads>() && stmt.as<Threads>()->is_issuers; }

/// A mask of the sides that need their turn at `buffer` in `stmt`. A ring orders what TMA writes.
unsigned sides_at(const Stmt& stmt, const Buffer& buffer) {
  if (is_issuers(stmt)) return effects_of({stmt}).on(buffer) != 0 ? the_issuer : 0;
  const unsigned mask = own_effects(stmt).on(buffer);
  const bool needs_turn =
      buffer->space == Space::tensor ? mask != 0 : (mask & ~reads) != 0 && (mask & by_async_proxy) == 0;
  unsigned sides = needs_turn ? the_block : 0;
  for_each_block(stmt, [&](const Block& block) {
    for (const Stmt& inner : block) sides |= sides_at(inner, buffer);
  });
  return sides;
}

class HandOver : public Rewriter {
 public:
  HandOver(const Location& where, const std::string& name, int stages, Side first, const Lowering& lowering,
           BarrierSetup& setup)
      : lowering_(lowering),
        ready_(setup.allocate_barriers(where, name + "_ready", stages)),
        done_(setup.allocate_barriers(where, name + "_done", stages)),
        blocks_(where, "slot", stages, 0, setup.declarations),
        issuers_(where, "issue_slot", stages, 0, setup.declarations),
        issuer_was_last_(make_variable(name + "_is_done", boolean, true)) {
    setup.initialize(where, ready_, lowering.group.size / warp_size);
    setup.initialize(where, done_, 1);
    // A new mbarrier counts its phase before the first as complete.
    append(setup.declarations, {make(where, Let{issuer_was_last_, truth(first == the_block)}),
                                make(where, Let{done_phase_, constant(first == the_block, u32)}),
                                make(where, Let{ready_phase_, constant(0, u32)})});
  }

  Expr stage(Side side) const {
    return blocks_.stages == 1 ? constant(0, u32) : Expr((side == the_block ? blocks_ : issuers_).slot);
  }

  /// Gives every stage to the issuer.
  Block offer(const Location& where) const {
    Block out;
    for (int stage = 0; stage < blocks_.stages; ++stage) out.push_back(arrival(where, constant(stage)));
    return out;
  }

  Block turn(Side side, const Location& where, const Block& work) const {
    const bool is_blocks = side == the_block;
    const Expr stage_at = cast(stage(side), i64);
    const Stmt after_sync = make(where, Fence{Fence::Kind::after_sync});
    Block out = {is_blocks ? in_each_thread(where, {await_done(where), after_sync})
                           : in_issuer(where, {wait(where, ready_, stage_at, ready_phase_), after_sync})};
    append(out, work);
    const TensorCommit commit{barrier_at(done_, stage_at), static_cast<bool>(lowering_.pair_rank)};
    out.push_back(is_blocks ? arrival(where, stage_at) : in_issuer(where, {make(where, commit)}));
    (is_blocks ? blocks_ : issuers_).advance(where, out, is_blocks ? done_phase_ : ready_phase_);
    return out;
  }

  Stmt await_done(const Location& where) const { return wait(where, done_, cast(stage(the_block), i64), done_phase_); }

  Block in_turns(const Block& block, const Buffer& buffer) {
    buffer_ = buffer;
    Block out = rewrite_block(block);
    // A block may not end while the other one of its pair can still signal it.
    const Location& where = buffer->where;
    if (lowering_.pair_rank)
      out.push_back(guarded(where, issuer_was_last_, {in_each_thread(where, {await_done(where)})}));
    return out;
  }

 private:
  Expr rewrite_expr(const Expr& expr) override { return expr; }

  /// A turn is as long as it can be without the other side's statements, and without an exit.
  Block rewrite_block(const Block& block) override {
    Block out;
    for (size_t first = 0; first < block.size(); ++first) {
      const Location& where = block[first].where();
      const unsigned sides = sides_at(block[first], buffer_);
      if (sides == 0 || sides == (the_block | the_issuer) || exits_early({block[first]})) {
        out.push_back(sides == 0 ? block[first] : rewrite_fields(block[first]));
        continue;
      }
      Block work = {block[first]};
      for (size_t next = first + 1; next < block.size(); ++next) {
        const unsigned more = sides_at(block[next], buffer_);
        if ((more & ~sides) != 0 || exits_early({block[next]})) break;
        while (more != 0 && first < next) work.push_back(block[++first]);
      }
      const bool is_blocks = sides == the_block;
      out.push_back(guarded(where, is_blocks ? negation(issuer_was_last_) : issuer_was_last_,
                            turn(is_blocks ? the_issuer : the_block, where, {})));
      append(out, turn(static_cast<Side>(sides), where, work));
      out.push_back(make(where, Assign{issuer_was_last_, truth(!is_blocks)}));
    }
    return out;
  }

  static Stmt wait(const Location& where, const Buffer& barriers, const Expr& stage, const Expr& phase) {
    return make(where, Mbarrier{Mbarrier::Action::wait, barrier_at(barriers, stage), phase});
  }

  /// One lane speaks for its warp.
  Stmt arrival(const Location& where, const Expr& stage) const {
    const Mbarrier arrive{Mbarrier::Action::arrive, barrier_at(ready_, stage), {}, eq(lowering_.group.lane, 0)};
    return in_each_thread(where,
                          {make(where, Fence{Fence::Kind::before_sync}), make(where, SyncWarp{}), make(where, arrive)});
  }

  const Lowering& lowering_;
  Buffer buffer_;
  Buffer ready_;
  Buffer done_;
  Cursor blocks_;
  Cursor issuers_;
  Variable issuer_was_last_;
  Variable done_phase_ = make_variable("done_phase", u32, true);
  Variable ready_phase_ = make_variable("ready_phase", u32, true);
};

/// Lays the buffers in tensor memory side by side, and computes their addresses.
class ColumnAssigner : public Rewriter {
 public:
  ColumnAssigner(Expr base, const std::unordered_map<Buffer, HandOver>& hand_overs)
      : base_(std::move(base)), hand_overs_(hand_overs) {}

  Expr rewrite_expr(const Expr& expr) override {
    const auto* address = expr.as<AddressOf>();
    if (!address || buffer_of(address->place)->space != Space::tensor) return rewrite_operands(expr);
    const Buffer& cells = buffer_of(address->place);
    const auto shared = hand_overs_.find(cells);
    const Expr stage = shared == hand_overs_.end() ? constant(0, u32) : shared->second.stage(side_);
    return base_ + stage * *as_integer(cells->shape[1]) + first_columns_.at(cells);
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (stmt.as<Threads>()) side_ = is_issuers(stmt) ? the_issuer : the_block;
    const auto* allocation = stmt.as<Allocate>();
    if (!allocation || allocation->buffer->space != Space::tensor) return out.push_back(rewrite_fields(stmt));
    first_columns_[allocation->buffer] = columns;
    out.push_back(make(stmt.where(), Allocate{allocation->buffer, {.offset = columns}}));
    columns += static_cast<int>(element_count(allocation->buffer));
  }

  int columns = 0;

 private:
  Expr base_;
  const std::unordered_map<Buffer, HandOver>& hand_overs_;
  std::unordered_map<Buffer, int> first_columns_;
  Side side_ = the_block;
};

/// The side whose statement stands first.
Side first_side(const Block& block, const Buffer& buffer) {
  for (const Stmt& stmt : block) {
    unsigned sides = sides_at(stmt, buffer);
    if (sides == (the_block | the_issuer))
      for_each_block(stmt, [&](const Block& inner) {
        if (sides == (the_block | the_issuer) &&
            std::ranges::any_of(inner, [&](const Stmt& each) { return sides_at(each, buffer) != 0; }))
          sides = first_side(inner, buffer);
      });
    if (sides != 0) return static_cast<Side>(sides);
  }
  return the_issuer;
}

}  // namespace

void hand_over_buffers(Lowering& lowering) {
  if (!contains<TensorMma>(lowering.program)) return;
  const Location& where = lowering.where();
  const Block& whole_body = lowering.kernel().body;
  const auto start = end_of_setup(whole_body);
  Block prelude(whole_body.begin(), start);
  Block body(start, whole_body.end());

  BarrierSetup setup;
  std::unordered_map<Buffer, HandOver> hand_overs;
  Block offers;
  for (const auto& [buffer, mask] : effects_of(body).buffers) {
    if (buffer->space != Space::tensor && buffer->space != Space::shared) continue;
    unsigned sides = 0;
    for (const Stmt& stmt : body) sides |= mask == synchronizes ? 0 : sides_at(stmt, buffer);
    if (sides != (the_block | the_issuer)) continue;
    const int stages = buffer->space == Space::tensor ? static_cast<int>(*as_integer(buffer->shape[0])) : 1;
    const Side first = first_side(body, buffer);
    HandOver& own =
        hand_overs.try_emplace(buffer, buffer->where, buffer->name, stages, first, lowering, setup).first->second;
    if (first == the_issuer) append(offers, own.offer(buffer->where));
    body = own.in_turns(body, buffer);
  }
  body.insert(body.begin(), offers.begin(), offers.end());

  const Variable base = make_variable("tensor_memory", u32);
  ColumnAssigner assigner(base, hand_overs);
  append(prelude, body);
  body = assigner.rewrite_block(prelude);
  const int columns =
      std::max(static_cast<int>(std::bit_ceil(static_cast<unsigned>(assigner.columns))), least_allocated_columns);
  const bool in_pair = static_cast<bool>(lowering.pair_rank);
  const auto in_first_warp = [&](Block code) {
    return in_each_thread(where, {guarded(where, eq(lowering.group.warp, 0), std::move(code))});
  };

  // The columns are freed once every warp is done with them, and so is every gemm, in both blocks of a pair.
  const HandOver end(where, "end", 1, the_issuer, lowering, setup);
  append(body, end.offer(where));
  append(body, end.turn(the_issuer, where, {}));
  body.push_back(in_first_warp({end.await_done(where), make(where, Fence{Fence::Kind::after_sync}),
                                make(where, TensorAllocate{true, base, columns, in_pair})}));

  const Buffer cell = allocate(where, "tensor_memory", Space::shared, u32, {1}, setup.declarations);
  // A pair allocates together, so both its blocks must be running.
  if (in_pair) setup.declarations.push_back(in_each_thread(where, {make(where, SyncRoles{true})}));
  setup.declarations.push_back(
      in_first_warp({make(where, TensorAllocate{false, barrier_at(cell, constant(0)), columns, in_pair}),
                     make(where, Fence{Fence::Kind::before_sync})}));
  setup.afterwards = {make(where, Fence{Fence::Kind::after_sync}),
                      make(where, Let{base, load(pointer_to(cell, constant(0)))})};
  lowering.replace_body(std::move(body));
  add_setup(std::move(setup), lowering);
}

}  // namespace tilepp::lower
