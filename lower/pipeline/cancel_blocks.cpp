// With cluster launch control, a persistent kernel is launched with its whole grid, and a block takes its next tile by
// cancelling one that has not started. So no block waits for a multiprocessor that something else has taken.
//
// The producer asks when it starts a tile. Every role reads the answer when it ends that tile.

#include <tilepp/operation_options.h>

#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/host/assumptions.h"
#include "lower/passes.h"
#include "lower/pipeline/ring.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// The producer may be a whole tile ahead of the block.
constexpr int answer_stages = 2;
constexpr int answer_bytes = 16;

class TileTaker : public Rewriter {
 public:
  TileTaker(const Lowering& lowering, BarrierSetup& setup)
      : where_(lowering.where()),
        stride_(lowering.resident_blocks),
        rank_(lowering.is_clustered() ? Expr(Variable(lowering.kernel().indices[0])) % 2 : Expr()),
        answers_(allocate(where_, "next_tile", Space::shared, u8, {answer_stages, answer_bytes}, setup.declarations)),
        full_(setup.allocate_barriers(where_, "next_tile_full", answer_stages)),
        empty_(setup.allocate_barriers(where_, "next_tile_empty", answer_stages)),
        expected_(rank_ ? setup.allocate_barriers(where_, "next_tile_expected", answer_stages) : nullptr),
        cursor_(where_, "tile_slot", answer_stages, 0, setup.declarations) {
    int readers = lowering.group.size;
    for (const Stmt& stmt : lowering.kernel().body) readers += stmt.as<Threads>() ? stmt.as<Threads>()->producers : 0;
    setup.initialize(where_, full_, 1);
    setup.initialize(where_, empty_, readers);
    if (expected_) setup.initialize(where_, expected_, 1);
    setup.declarations.push_back(make(where_, Let{phase_, constant(0, u32)}));
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* role = stmt.as<Threads>(); role && role->producers > 0 && !role->is_issuers) {
      asker_ = role->thread;
      out.push_back(rewrite_fields(stmt));
      asker_ = nullptr;
    } else if (const auto* loop = stmt.as<For>(); loop && same(loop->step, stride_)) {
      take_tiles(*loop, out);
    } else {
      out.push_back(rewrite_fields(stmt));
    }
  }

 private:
  using Action = Mbarrier::Action;

  Stmt on_barrier(Action action, const Buffer& barriers, const Expr& stage, const Expr& operand = {}) const {
    return make(where_, Mbarrier{action, barrier_at(barriers, stage), operand});
  }

  Expr answer_at(const Expr& stage) const { return address_of(pointer_to(answers_, stage * answer_bytes)); }

  /// A cluster's first block asks for both, once the second expects the answer.
  Block ask(const Expr& stage) const {
    // A new mbarrier counts its phase before the first as complete.
    Block out = {on_barrier(Action::wait, empty_, stage, call(Op::bit_xor, {phase_, constant(1, u32)}))};
    const Stmt question = make(where_, TryCancel{answer_at(stage), barrier_at(full_, stage), static_cast<bool>(rank_)});
    if (!rank_) return out.push_back(question), out;
    out.push_back(make(where_, If{eq(rank_, 0),
                                  {on_barrier(Action::wait, expected_, stage, phase_), question},
                                  {on_barrier(Action::arrive, full_, stage, constant(answer_bytes, u32)),
                                   on_barrier(Action::arrive_in_cluster, expected_, stage, constant(0, u32))}}));
    return out;
  }

  void take_tiles(const For& loop, Block& out) const {
    const Variable next = make_variable("next_block", i32, true);
    const Variable cancelled = make_variable("cancelled", u32);
    const Label done = make_label("no_more_tiles");
    // The clamp changes nothing, but gives the analyzer the index's range.
    Block trip = {make(where_, Let{loop.index, max(min(cast(next, i64), loop.stop - 1), 0)})};
    const Expr stage = cursor_.stage(where_, trip);
    if (asker_) trip.push_back(guarded(where_, eq(asker_, 0), ask(stage)));
    append(trip, loop.body);
    append(trip,
           {on_barrier(Action::wait, full_, stage, phase_), make(where_, QueryCancel{answer_at(stage), cancelled}),
            make(where_, Fence{Fence::Kind::shared_proxy}), on_barrier(Action::arrive, empty_, stage),
            guarded(where_, eq(cancelled, no_block), {make(where_, Exit{done})}),
            make(where_, Assign{next, cast(cancelled, i32) + (rank_ ? cast(rank_, i32) : constant(0, i32))})});
    cursor_.advance(where_, trip, phase_);
    append(out, {make(where_, Let{next, cast(loop.start, i32)}),
                 make(where_, Scope{done, {make(where_, Loop{std::move(trip)})}})});
  }

  Location where_;
  Expr stride_;
  Expr rank_;  ///< Null without a cluster.
  Buffer answers_;
  Buffer full_;
  Buffer empty_;
  Buffer expected_;
  Cursor cursor_;
  Variable phase_ = make_variable("tile_phase", u32, true);
  Variable asker_;  ///< The producer's thread, in its code.
};

/// Whether each role has one loop over its tiles, and the grid can be launched whole.
bool can_cancel(const Lowering& lowering) {
  const Block& body = lowering.kernel().body;
  int loops = 0;
  bool fits = true;
  for_each_stmt(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (!loop || !same(loop->step, lowering.resident_blocks)) return;
    ++loops;
    fits &= lowering.at_launch.proves(loop->stop <= small_grid_blocks);
  });
  const auto added_roles = std::ranges::count_if(
      body, [](const Stmt& stmt) { return stmt.as<Threads>() && stmt.as<Threads>()->producers > 0; });
  // Blocks that wait for each other may count on all being there from the start.
  const Effects effects = effects_of(body);
  return added_roles > 0 && loops == added_roles + 1 && fits && !effects.acquires && !effects.releases &&
         !effects.unknown && !contains<TryCancel>(body);
}

}  // namespace

void cancel_blocks(Lowering& lowering) {
  if (!lowering.resident_blocks || !lowering.target.has(feature::cluster_launch_control) || !can_cancel(lowering))
    return;
  BarrierSetup setup;
  TileTaker taker(lowering, setup);
  std::vector<SharedTile> tiles = lowering.tiles;
  int end = 0;
  for (const SharedTile& tile : tiles) end = std::max(end, (tile.offset + tile.bytes + 15) / 16 * 16);
  for (const Stmt& stmt : setup.declarations) {
    if (!stmt.as<Allocate>()) continue;
    const Buffer& buffer = stmt.as<Allocate>()->buffer;
    end += tiles.emplace_back(SharedTile{buffer, end, static_cast<int>(element_count(buffer)) * size_of(buffer->dtype)})
               .bytes;
  }
  if (end > lowering.target.max_shared_bytes) return;
  lowering.tiles = std::move(tiles);
  lowering.program = taker.rewrite_block(lowering.program);
  lowering.resident_blocks = nullptr;
  add_setup(std::move(setup), lowering);
}

}  // namespace tilepp::lower
