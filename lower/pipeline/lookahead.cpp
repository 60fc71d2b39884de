#include "lower/pipeline/lookahead.h"

#include <deque>
#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "analysis/invariance.h"
#include "ir/visit.h"
#include "lower/mma/in_flight.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;
using Issuer = Prefetch::Issuer;

namespace {

bool starts_in_place(const Prefetch& prefetch) {
  return prefetch.issuer == Issuer::all_threads && prefetch.stages == 1;
}

Stmt commit_copies(const Location& where) { return in_each_thread(where, {make(where, Commit{AsyncUnit::copy})}); }

Stmt await_copies(const Location& where, int pending, std::vector<Buffer> tiles) {
  return in_each_thread(where, {make(where, Wait{AsyncUnit::copy, pending, {}, std::move(tiles)})});
}

Block start_copies(const Block& loads, Lowering& lowering) {
  return lay_out_async_copies(issue_loads(loads, {}, lowering).code, lowering);
}

/// Whether a trip may end with a wgmma running: its operands are in memory, and no other work needs its result.
bool leaves_gemm_running(const Block& trip) {
  Effects others;
  for_each_stmt(trip, [&](const Stmt& stmt) {
    if (!as_asynchronous_gemm(stmt)) others.add(own_effects(stmt));
  });
  std::optional<bool> last;
  for_each_stmt(trip, [&](const Stmt& stmt) {
    if (const TileGemm* gemm = as_asynchronous_gemm(stmt))
      last = gemm->a->buffer->space != Space::fragment && others.on(gemm->accumulator) == 0;
  });
  return last.value_or(false);
}

class LoopExpander {
 public:
  LoopExpander(const Stmt& stmt, Lowering& lowering, BarrierSetup& setup)
      : where_(stmt.where()), loop_(*stmt.as<For>()), lowering_(lowering), setup_(setup), outline_({stmt}) {
    for (int node = 1; node < outline_.size(); ++node) {
      const auto* prefetch = outline_[node].stmt.as<Prefetch>();
      if (!prefetch || prefetch->issuer == Issuer::producer) continue;
      loads_.push_back(node);
      stages_ = prefetch->stages;
    }
    if (!loads_.empty()) slice_ = Invariance(outline_, loop_node).slice(loads_);
    slack_ = stages_ > 2 && lowering.kernel().options.overlap && leaves_gemm_running(loop_.body) ? 1 : 0;
  }

  bool has_loads() const { return !loads_.empty(); }

  /// Whether the loop's own waits can serve for an earlier cp.async into `tile`.
  bool can_await(const Buffer& tile) const {
    const auto is_by_threads = [&](int node) {
      return outline_[node].stmt.as<Prefetch>()->issuer == Issuer::all_threads;
    };
    return std::ranges::any_of(loads_, is_by_threads) && std::ranges::count(slice_.buffers, tile) == 0 &&
           !contains<Prefetch>(loop_.body, [](const Prefetch& other) { return other.issuer == Issuer::producer; });
  }

  /// `earlier_tiles` are those for which `can_await` held.
  void expand(const std::vector<Buffer>& earlier_tiles, Block& out) {
    allocate_all_stages(out);
    declare_shadows(out);
    slice_code_ = issue_slice();
    for (const Ring& ring : rings_) ring.initialize(fillers(), setup_);

    const int ahead = stages_ - 1 - slack_;
    const Variable early = make_variable("stage");
    out.push_back(counted_loop(where_, early, constant(ahead), issue_for(loop_.start + early * loop_.step, early),
                               For::Kind::unrolled));
    const Cursor reading(where_, "read_slot", stages_, 0, out);
    const Cursor filling(where_, "fill_slot", stages_, ahead, out);
    std::vector<Buffer> awaited = earlier_tiles;
    for (const auto& [tile, stages] : staged_) awaited.push_back(stages);

    Block refill;
    if (!staged_.empty()) refill.push_back(await_copies(where_, ahead - 1, awaited));
    append(refill, issue_for(Expr(Variable(loop_.index)) + ahead * loop_.step, filling.stage(where_, refill)));
    Block body = slack_ > 0 ? Block{make(where_, Acquire{{}, refill})} : refill;
    StageSelector selector = selector_for(reading.stage(where_, body));
    append(body, selector.rewrite_block(consumer_code(awaited)));
    if (slack_ == 0) {
      body.push_back(make(where_, Assign{filling.slot, reading.slot}));
    } else {
      // The barrier before the refill hands these stages over, so their releases have nothing to run.
      for (const auto& [tile, stages] : staged_) body.push_back(make(where_, Release{{stages}, slack_}));
      filling.advance(where_, body);
    }
    reading.advance(where_, body);
    For result = loop_;
    result.body = std::move(body);
    out.push_back(make(where_, std::move(result)));
    // A loop of no trips has not waited.
    if (!earlier_tiles.empty()) out.push_back(await_copies(where_, 0, earlier_tiles));
  }

 private:
  static constexpr int loop_node = 0;

  Fillers fillers() const { return {lowering_.group.size, eq(lowering_.group.thread, 0)}; }

  void allocate_all_stages(Block& out) {
    for (const int node : loads_) {
      const Prefetch& prefetch = *outline_[node].stmt.as<Prefetch>();
      if (prefetch.issuer == Issuer::first_thread) {
        rings_.emplace_back(outline_[node].stmt.where(), prefetch, stages_, lowering_, setup_);
      } else {
        staged_.emplace_back(prefetch.tiles[0],
                             allocate_stages(prefetch.tiles[0], stages_, prefetch.background, lowering_, out));
      }
    }
  }

  StageSelector selector_for(const Expr& stage) const {
    StageSelector selector;
    for (const auto& [tile, stages] : staged_) selector.select(tile, stages, stage);
    return selector;
  }

  void declare_shadows(Block& out) {
    for (int node = 1; node < outline_.size(); ++node) {
      if (!slice_.nodes[node]) continue;
      const Stmt& stmt = outline_[node].stmt;
      const auto* assign = stmt.as<Assign>();
      if (assign && !shadows_.contains(assign->variable) &&
          outline_.declaration_of(assign->variable.get()) == Outline::root) {
        const Variable shadow = make_variable(assign->variable->name + "_ahead", assign->variable->dtype, true);
        out.push_back(make(where_, Let{shadow, assign->variable}));
        shadows_[assign->variable] = shadow;
      }
      if (!has_ended_ && (stmt.as<Require>() || leaves_loop(node))) {
        has_ended_ = make_variable("has_ended", boolean, true);
        out.push_back(make(where_, Let{has_ended_, truth(false)}));
      }
    }
  }

  bool leaves_loop(int node) const {
    return outline_[node].stmt.as<Exit>() && outline_.scope_of(node) == Outline::root;
  }

  /// The slice of one trip, for the loop's own index and for `stage_`.
  Block issue_slice() {
    const Invariance invariance(outline_, loop_node);
    const Label trip = make_label("ahead");
    const Outline::Emit emit = [&](int node, Block& out) {
      if (!slice_.nodes[node]) return;
      const Stmt& stmt = outline_[node].stmt;
      const Location& where = stmt.where();
      const auto stop = [&] { return Block{make(where, Assign{has_ended_, truth(true)}), make(where, Exit{trip})}; };
      if (leaves_loop(node)) return append(out, stop());
      if (stmt.as<Require>()) return out.push_back(guarded(where, negation(stmt.as<Require>()->condition), stop()));
      if (!stmt.as<If>() || !invariance.is_late(node)) return out.push_back(outline_.rebuild(node, emit));
      for (const int branch : {0, 1}) append(out, outline_.rebuild_children(node, emit, branch));
    };
    // Only what the slice itself passes may be assumed: it may run where the trip will not.
    struct Issuing : AnalyzingRewriter {
      explicit Issuing(LoopExpander& owner) : AnalyzingRewriter(owner.lowering_.analyzer), expander(owner) {}
      Expr rewrite_expr(const Expr& expr) override { return expr; }
      void rewrite_stmt(const Stmt& stmt, Block& out) override {
        append(out, stmt.as<Prefetch>() ? expander.issue(*stmt.as<Prefetch>()) : Block{rewrite_fields(stmt)});
      }
      LoopExpander& expander;
    };
    const Analyzer::Scope scope(lowering_.analyzer);
    lowering_.analyzer.enter(outline_[loop_node].stmt, 0);
    lowering_.analyzer.declare(stage_, {0, stages_ - 1});
    const Block code = Issuing(*this).rewrite_block(outline_.rebuild_children(loop_node, emit));
    return has_ended_ ? Block{make(where_, Scope{trip, code})} : code;
  }

  Block issue(const Prefetch& prefetch) {
    if (prefetch.issuer == Issuer::all_threads)
      return start_copies(selector_for(stage_).rewrite_block(prefetch.body), lowering_);
    Ring& ring = *std::ranges::find(rings_, prefetch.tiles, &Ring::tiles);
    const Block code = ring.fill(lay_out_async_copies(ring.issue(prefetch.body, {}).code, lowering_), fillers());
    return {make(where_, Acquire{{}, code})};
  }

  /// Every trip commits a group, even an empty one, so that the count to wait for is always the same.
  Block issue_for(const Expr& index, const Expr& stage) const {
    Substitution values = shadows_;
    values[loop_.index] = index;
    values[stage_] = stage;
    Expr runs = select(0 < loop_.step, index < loop_.stop, loop_.stop < index);
    if (has_ended_) runs = both(runs, negation(has_ended_));
    Block out = {guarded(where_, runs, Cloner(values).rewrite_block(slice_code_))};
    if (!staged_.empty()) out.push_back(commit_copies(where_));
    return out;
  }

  Block consumer_code(const std::vector<Buffer>& awaited) const {
    const Outline::Emit emit = [&](int node, Block& out) {
      const auto* prefetch = outline_[node].stmt.as<Prefetch>();
      if (prefetch && prefetch->issuer == Issuer::all_threads) return;
      // Copies that were started for trips that never come must end before their memory is reused.
      if (leaves_loop(node)) out.push_back(await_copies(where_, 0, awaited));
      out.push_back(outline_.rebuild(node, emit));
    };
    const auto ring_of = [&](const Prefetch& prefetch) {
      return prefetch.issuer == Issuer::producer ? nullptr : &*std::ranges::find(rings_, prefetch.tiles, &Ring::tiles);
    };
    return consume_rings(outline_.rebuild_children(loop_node, emit), ring_of, [&](const Ring&) { return slack_; });
  }

  Location where_;
  const For& loop_;
  Lowering& lowering_;
  BarrierSetup& setup_;
  Outline outline_;
  std::vector<int> loads_;
  int stages_ = 0;
  int slack_ = 0;  ///< How many trips' stages a running gemm may still hold at a refill.
  Invariance::Slice slice_;
  std::vector<std::pair<Buffer, Buffer>> staged_;  ///< The tiles that cp.async fills, each with its stages.
  std::vector<Ring> rings_;
  Substitution shadows_;
  Variable has_ended_;
  Variable stage_ = make_variable("stage");
  Block slice_code_;
};

class Lookahead : public AnalyzingRewriter {
 public:
  Lookahead(Lowering& lowering, BarrierSetup& setup)
      : AnalyzingRewriter(lowering.analyzer), lowering_(lowering), setup_(setup) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  Block rewrite_block(const Block& block) override {
    std::deque<Buffer> outer = std::exchange(in_flight_, {});
    Block out = AnalyzingRewriter::rewrite_block(block);
    in_flight_ = std::move(outer);
    return out;
  }

  void rewrite_stmt(const Stmt& original, Block& out) override {
    const Stmt stmt = is_control(original) ? rewrite_fields(original) : original;
    std::optional<LoopExpander> expander;
    if (is_pipelined(stmt) && !expander.emplace(stmt, lowering_, setup_).has_loads()) expander.reset();
    if (expander && std::ranges::all_of(in_flight_, [&](const Buffer& tile) { return expander->can_await(tile); })) {
      const std::deque<Buffer> tiles = std::exchange(in_flight_, {});
      return expander->expand({tiles.begin(), tiles.end()}, out);
    }
    await_what_is_used(stmt, out);
    if (expander) return expander->expand({}, out);
    const auto* prefetch = stmt.as<Prefetch>();
    if (!prefetch || !starts_in_place(*prefetch)) return out.push_back(stmt);
    append(out, start_copies(prefetch->body, lowering_));
    out.push_back(commit_copies(stmt.where()));
    in_flight_.push_back(prefetch->tiles[0]);
  }

 private:
  void await_what_is_used(const Stmt& stmt, Block& out) {
    if (in_flight_.empty()) return;
    const Effects effects = effects_of({stmt});
    const bool leaves = exits_early({stmt});
    const auto newest = std::find_if(in_flight_.rbegin(), in_flight_.rend(),
                                     [&](const Buffer& tile) { return leaves || effects.on(tile) != 0; });
    if (newest == in_flight_.rend()) return;
    out.push_back(await_copies(stmt.where(), static_cast<int>(newest - in_flight_.rbegin()),
                               {in_flight_.begin(), newest.base()}));
    in_flight_.erase(in_flight_.begin(), newest.base());
  }

  Lowering& lowering_;
  BarrierSetup& setup_;
  std::deque<Buffer> in_flight_;  ///< Tiles of this block whose copies have started, oldest first.
};

}  // namespace

Block look_ahead(const Block& body, Lowering& lowering, BarrierSetup& setup) {
  return Lookahead(lowering, setup).rewrite_block(body);
}

}  // namespace tilepp::lower
