// Three ways to run copies ahead, from the fastest: a producer warp that follows the block's control flow and fills
// rings through TMA; the block's first thread filling the same rings on its way; and cp.async by all threads.

#include <deque>
#include <utility>

#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/contiguity.h"
#include "lower/distribute.h"
#include "lower/matrix/operand.h"
#include "lower/passes.h"
#include "lower/pipeline/async_loop.h"
#include "lower/pipeline/overlap.h"
#include "lower/pipeline/ring.h"

namespace tilepp::lower {

using namespace ir;

namespace {

bool is_pipelined(const Stmt& stmt) { return stmt.as<For>() && stmt.as<For>()->kind == For::Kind::pipelined; }
bool is_block_level_control(const Stmt& stmt) {
  return stmt.as<For>() || stmt.as<If>() || stmt.as<Scope>() || stmt.as<Loop>();
}

/// Whether another warp can find the block's way to each pipelined loop.
bool can_follow(const Block& block, const Foresight& foresight) {
  return std::ranges::all_of(block, [&](const Stmt& stmt) {
    if (!is_block_level_control(stmt)) return true;
    bool can = true;
    if (foresight.knows(stmt) && !stmt.as<Loop>()) {
      for_each_block(stmt, [&](const Block& inner) { can &= can_follow(inner, foresight); });
    } else {
      for_each_stmt({stmt}, [&](const Stmt& inner) { can &= !is_pipelined(inner); });
      can &= !exits_early({stmt});
    }
    return can;
  });
}

class Pipeliner {
 public:
  Pipeliner(Lowering& lowering, bool has_producer)
      : analyzer_(lowering.analyzer),
        lowering_(lowering),
        foresight_(lowering.program),
        uses_(count_uses(lowering.program)),
        has_producer_(has_producer),
        is_followed_(has_producer) {
    if (lowering.pairing) differs_in_pair_.insert(lowering.pairing->index);
  }

  /// With a producer, any block's fetches can run ahead, by one stage.
  Block rewrite_block(const Block& block) {
    Block out;
    for (const Block& step : steps_of(block, is_followed_ ? tensor_fetches(block) : std::vector<Fetch>(), 1))
      append(out, step);
    return out;
  }

  /// The kernel's body, after its rings' declarations and set-up, and the producer's code.
  Block run() {
    const Analyzer::Scope scope(analyzer_);
    analyzer_.enter(lowering_.program.front(), 0);
    Block consumer = rewrite_block(lowering_.kernel().body);
    if (rings_.empty()) return consumer;
    const Location& where = lowering_.where();
    const bool is_paired = lowering_.cluster > 1;
    setup_.push_back(make(
        where, Instruction{is_paired ? "fence.mbarrier_init.release.cluster;" : "fence.proxy.async.shared::cta;"}));
    Block body = declarations_;
    body.push_back(in_first_thread(where, setup_, lowering_.group));
    body.push_back(in_each_thread(
        where,
        {make(where, Instruction{is_paired ? "barrier.cluster.arrive; barrier.cluster.wait;" : "barrier.sync 0;"})}));
    if (has_producer_) {
      for (const Ring& ring : rings_) append(producer_, ring.drain());
      lowering_.producer = make_variable("producer");
      body.push_back(make(where, Threads{lowering_.producer, Cloner().rewrite_block(producer_)}));
    }
    append(body, consumer);
    return body;
  }

 private:
  std::vector<Fetch> tensor_fetches(const Block& block) {
    std::vector<Fetch> fetches = find_fetches(block, uses_, lowering_);
    std::erase_if(fetches, [&](const Fetch& fetch) { return !can_map(fetch) || !foresight_.knows(fetch.stmt); });
    return fetches;
  }

  bool can_map(const Fetch& fetch) const { return fetch.transfer && foresight_.is_stable(fetch.copy().source->buffer); }

  /// Each statement of `block` as the block's threads now run it. Fetches become rings, and the producer's part goes to
  /// `producer_`.
  std::vector<Block> steps_of(const Block& block, const std::vector<Fetch>& fetches, int stages,
                              std::vector<const Ring*>* made = nullptr) {
    const Analyzer::Scope scope(analyzer_);
    for (const Stmt& stmt : block) note_pair_dependence(stmt);
    const std::vector<const Ring*> rings = make_rings(fetches, stages);
    if (made) *made = rings;
    StageSelector selector;
    std::vector<Block> steps(block.size());
    for (size_t i = 0; i < block.size(); ++i) {
      for (const Ring* ring : rings) {
        if (is_followed_ && ring->fetches().back().position == i) {
          append(producer_, ring->fill());
          append(producer_, ring->advance_filler());
        }
        if (ring->first_use() == i) ring->acquire(selector, steps[i]);
      }
      if (std::ranges::count(fetches, i, &Fetch::position) > 0) continue;
      Block rewritten;
      rewrite_stmt(block[i], rewritten);
      append(steps[i], rings.empty() ? rewritten : selector.rewrite_block(rewritten));
      analyzer_.pass(block[i]);
      for (const Ring* ring : rings)
        if (ring->last_use() == i) steps[i].push_back(ring->release());
    }
    return steps;
  }

  /// Tiles that are used together share their barriers.
  std::vector<const Ring*> make_rings(std::vector<Fetch> fetches, int stages) {
    std::vector<const Ring*> rings;
    while (!fetches.empty()) {
      const auto span = [](const Fetch& fetch) { return std::pair(fetch.first_use, fetch.last_use); };
      const auto wanted = span(fetches.front());
      const auto others =
          std::ranges::stable_partition(fetches, [&](const Fetch& fetch) { return span(fetch) == wanted; });
      std::vector<Fetch> together(fetches.begin(), others.begin());
      fetches.erase(fetches.begin(), others.begin());
      std::vector<bool> shared;
      for (const Fetch& fetch : together)
        shared.push_back(lowering_.pairing && is_followed_ && pair_agrees_ && fetch.transfer->can_split() &&
                         !differs_in_pair(fetch.stmt));
      if (std::ranges::count(shared, true) > 0) lowering_.cluster = 2;
      rings.push_back(
          &rings_.emplace_back(std::move(together), std::move(shared), stages, lowering_, declarations_, setup_));
    }
    return rings;
  }

  bool differs_in_pair(const Stmt& stmt) const { return uses_any(stmt, differs_in_pair_); }

  void note_pair_dependence(const Stmt& stmt) {
    if (differs_in_pair(stmt))
      for_each_binding(stmt, [&](const Variable& variable) { differs_in_pair_.insert(variable); });
    // One block of a pair might leave, and the other stay.
    if (exits_early({stmt})) pair_agrees_ = false;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) {
    if (!is_block_level_control(stmt)) {
      if (is_followed_ && ((stmt.as<Let>() && foresight_.knows(stmt)) || stmt.as<Exit>())) producer_.push_back(stmt);
      return out.push_back(stmt);
    }
    const bool was_followed = std::exchange(is_followed_, is_followed_ && foresight_.knows(stmt) && !stmt.as<Loop>());
    const bool agreed = std::exchange(pair_agrees_, pair_agrees_ && !differs_in_pair(stmt));
    std::vector<Block> followed;
    const auto inside = [&](int which, auto rewrite) {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.enter(stmt, which);
      Block outer = std::exchange(producer_, {});
      rewrite();
      followed.push_back(std::exchange(producer_, std::move(outer)));
    };
    if (is_pipelined(stmt)) {
      inside(0, [&] { pipeline(stmt.where(), *stmt.as<For>(), out); });
    } else {
      std::vector<Block> blocks;
      for_each_block(stmt, [&](const Block& inner) {
        inside(static_cast<int>(blocks.size()), [&] { blocks.push_back(rewrite_block(inner)); });
      });
      out.push_back(with_blocks(stmt, std::move(blocks)));
    }
    if (is_followed_) producer_.push_back(with_blocks(stmt, std::move(followed)));
    is_followed_ = was_followed;
    pair_agrees_ = agreed;
  }

  static Stmt with_blocks(const Stmt& stmt, std::vector<Block> blocks) {
    if (const auto* branch = stmt.as<If>())
      return make(stmt.where(), If{branch->condition, std::move(blocks[0]), std::move(blocks[1])});
    if (const auto* scope = stmt.as<Scope>()) return make(stmt.where(), Scope{scope->label, std::move(blocks[0])});
    if (const auto* loop = stmt.as<For>())
      return make(stmt.where(),
                  For{loop->index, loop->start, loop->stop, loop->step, std::move(blocks[0]), loop->kind});
    return make(stmt.where(), Loop{std::move(blocks[0])});
  }

  void pipeline(const Location& where, For loop, Block& out) {
    const auto remark = [&](std::string message) { lowering_.remarks.push_back({where, std::move(message)}); };
    if (loop.stages > lowering_.budget.max_stages) {
      loop.stages = lowering_.budget.max_stages;
      remark(fmt::format("'.num_stages' drops to {}: more would not fit, or not help", loop.stages));
    }
    const Foresight foresight(loop.body);
    std::vector<Fetch> fetches;
    if (!exits_early(loop.body) && as_integer(loop.step) == 1) fetches = find_fetches(loop.body, uses_, lowering_);
    std::erase_if(fetches, [&](const Fetch& fetch) {
      return !foresight.is_stable(fetch.copy().source->buffer) || !foresight.knows(fetch.stmt);
    });

    const bool by_tma = !fetches.empty() && std::ranges::all_of(fetches, [&](const Fetch& fetch) {
      return can_map(fetch) && (!is_followed_ || foresight_.knows(fetch.stmt));
    });
    if (by_tma && is_followed_)
      return overlap_gemms(where, loop, steps_of(loop.body, fetches, loop.stages), lowering_, out);
    if (by_tma && loop.stages > 1 && !has_producer_) return fill_on_the_way(where, std::move(loop), fetches, out);
    if (lowering_.uses_warpgroups && lowering_.kernel().options.tma && !fetches.empty() && !by_tma)
      remark("this loop does not use TMA, which needs plain slices of tensors with rows aligned to 16 bytes");

    std::erase_if(fetches, [](const Fetch& fetch) { return fetch.piece_bytes == 0; });
    if (fetches.empty() && loop.stages > 1)
      remark("'.num_stages' is dropped: the loop has no aligned copy into a whole shared tile that may run ahead");
    loop.body = keeping_positions(loop.body, fetches);
    if (!fetches.empty() && loop.stages > 1)
      return pipeline_with_async_copies(where, std::move(loop), fetches, lowering_, out);
    loop.kind = For::Kind::serial;
    loop.stages = 0;
    out.push_back(make(where, std::move(loop)));
  }

  /// Rewrites the statements of `block`, and moves the fetches' positions along.
  Block keeping_positions(const Block& block, std::vector<Fetch>& fetches) {
    Block out;
    std::vector<size_t> positions;
    for (const Block& step : steps_of(block, {}, 1)) {
      positions.push_back(out.size());
      append(out, step);
    }
    for (Fetch& fetch : fetches) fetch.position = positions[fetch.position];
    return out;
  }

  void fill_on_the_way(const Location& where, For loop, const std::vector<Fetch>& fetches, Block& out) {
    std::vector<const Ring*> rings;
    const std::vector<Block> steps = steps_of(loop.body, fetches, loop.stages, &rings);
    Block fills;
    for (const Ring* ring : rings) {
      fills.push_back(in_first_thread(where, ring->fill(), lowering_.group));
      append(fills, ring->advance_filler());
    }
    const Variable early = make_variable("stage");
    out.push_back(
        counted_loop(where, early, constant(loop.stages - 1), {for_trip(where, loop, loop.start + early, fills)}));
    Block body = {for_trip(where, loop, Expr(Variable(loop.index)) + (loop.stages - 1), fills)};
    for (const Block& step : steps) append(body, step);
    loop.body = std::move(body);
    out.push_back(make(where, std::move(loop)));
  }

  Analyzer& analyzer_;
  Lowering& lowering_;
  Foresight foresight_;
  std::unordered_map<Buffer, int> uses_;
  bool has_producer_;
  bool is_followed_;         ///< The producer comes by the statement at hand.
  bool pair_agrees_ = true;  ///< Both blocks of a pair come by it equally often.
  std::unordered_set<Variable> differs_in_pair_;
  std::deque<Ring> rings_;
  Block declarations_;
  Block setup_;
  Block producer_;
};

}  // namespace

void pipeline_loops(Lowering& lowering) {
  const KernelOptions options = lowering.kernel().options;
  bool has_pipelines = false;
  for_each_stmt(lowering.program, [&](const Stmt& stmt) { has_pipelines |= is_pipelined(stmt); });
  if (has_pipelines) {
    const bool wants_producer = lowering.uses_warpgroups && options.tma && options.warp_specialize;
    const bool has_producer = wants_producer && lowering.group.size + warpgroup_size <= max_block_threads &&
                              can_follow(lowering.kernel().body, Foresight(lowering.program));
    if (wants_producer && !has_producer)
      lowering.remarks.push_back(
          {lowering.where(),
           "there is no producer warp: the block is full, or its control flow depends on its own results"});
    lowering.replace_body(Pipeliner(lowering, has_producer).run());
  }
  if (options.cluster > 1 && lowering.cluster == 1)
    lowering.remarks.push_back(
        {lowering.where(),
         "'.cluster' is dropped: it needs a producer warp, an even grid, and a tile that two blocks fetch alike"});
}

}  // namespace tilepp::lower
