#include "lower/pipeline/overlap.h"

#include "ir/effects.h"
#include "ir/fail.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/contiguity.h"
#include "lower/matrix/operand.h"

namespace tilepp::lower {

using namespace ir;

namespace {

bool issues_wgmma(const Block& step) {
  return std::ranges::any_of(
      step, [](const Stmt& stmt) { return stmt.as<TileGemm>() && stmt.as<TileGemm>()->warpgroup_columns > 0; });
}

Block joined(std::span<const Block> steps) {
  Block block;
  for (const Block& step : steps) append(block, step);
  return block;
}

/// Whether a barrier might have to go before `gemms`. A warpgroup that waited there would never pass its turn on.
bool reads_tiles_written_in(const Block& gemms, const Block& body) {
  const Effects effects = effects_of(body);
  return effects.unknown || std::ranges::any_of(effects_of(gemms).buffers, [&](const auto& use) {
           return use.first->space == Space::shared && effects.changes(use.first);
         });
}

/// Warpgroups issue their gemms in turn, so that one has the tensor cores while the others do the work between.
struct Turns {
  Block start;
  Block take;
  Block pass_on;
  Block finish;
};

Turns take_turns(const Location& where, const ThreadGroup& group) {
  // Barrier 0 is the whole block's, and 1 the consumers'.
  constexpr int first_barrier = 2;
  const int count = group.size / warpgroup_size;
  if (count == 1) return {};
  const Expr own = Expr(group.warp) / (warpgroup_size / warp_size);
  const auto on_barrier = [&](const char* action, const Expr& whose, const Expr& condition) {
    const Instruction instruction{fmt::format("bar.{} %0, {};", action, 2 * warpgroup_size),
                                  {cast(whose + first_barrier, u32)}};
    return Block{in_each_thread(where, {guarded(where, condition, {make(where, instruction)})})};
  };
  return {on_barrier("arrive", constant(0), eq(own, count - 1)), on_barrier("sync", own, truth(true)),
          on_barrier("arrive", (own + 1) % count, truth(true)), on_barrier("sync", own, eq(own, 0))};
}

/// Whether the trip's last step may run after the start of the next trip.
bool can_defer(const Block& last, const Block& head, const Block& middle, const For& loop, const Lowering& lowering) {
  Block rest = head;
  append(rest, middle);
  const std::unordered_set<Variable> bound = bound_variables(rest);
  const std::vector<Variable> needed = free_variables(last);
  if (std::ranges::any_of(needed,
                          [&](const Variable& variable) { return variable == loop.index || bound.contains(variable); }))
    return false;
  // Copies of the body would have buffers of their own, without the layouts that these were given.
  bool has_laid_out_buffers = false;
  for_each_stmt(rest, [&](const Stmt& stmt) {
    if (const auto* allocation = stmt.as<Allocate>())
      has_laid_out_buffers |=
          lowering.fragment_layouts.contains(allocation->buffer) || lowering.swizzles.contains(allocation->buffer);
  });
  const Effects early = effects_of(head);
  const Effects late = effects_of(last);
  return !has_laid_out_buffers && std::ranges::none_of(late.buffers, [&](const auto& use) {
    return early.on(use.first) != 0 && (early.changes(use.first) || late.changes(use.first));
  });
}

}  // namespace

void overlap_gemms(const Location& where, For loop, const std::vector<Block>& all_steps, const Lowering& lowering,
                   Block& out) {
  // What a trip allocates starts undefined, so it may as well outlive the trip.
  std::vector<Block> steps;
  Block allocations;
  for (const Block& step : all_steps) {
    if (step.size() == 1 && step[0].as<Allocate>()) {
      allocations.push_back(step[0]);
    } else if (!step.empty()) {
      steps.push_back(step);
    }
  }
  const auto first = std::ranges::find_if(steps, issues_wgmma);
  if (steps.end() - first >= 3 && issues_wgmma(steps.back()) && loop.stages > 1) {
    const Block head = joined({steps.begin(), first + 1});
    const Block middle = joined({first + 1, steps.end() - 1});
    if (can_defer(steps.back(), head, middle, loop, lowering)) {
      Block peeled = head;
      append(peeled, middle);
      Block all = Cloner({{loop.index, loop.start}}).rewrite_block(peeled);
      const Expr has_trips = loop.start < loop.stop;
      loop.start = loop.start + 1;
      const Block gemms = joined(std::vector{*first, Cloner().rewrite_block(steps.back())});
      const Turns turns = reads_tiles_written_in(gemms, peeled) ? Turns{} : take_turns(where, lowering.group);
      loop.body = joined(std::vector{joined({steps.begin(), first}), turns.take, gemms, turns.pass_on, middle});
      append(all, turns.start);
      all.push_back(make(where, std::move(loop)));
      append(all, turns.finish);
      append(all, steps.back());
      append(out, allocations);
      return out.push_back(guarded(where, has_trips, std::move(all)));
    }
  }
  loop.body = joined(all_steps);
  out.push_back(make(where, std::move(loop)));
}

}  // namespace tilepp::lower
