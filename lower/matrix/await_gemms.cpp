#include <deque>

#include "ir/effects.h"
#include "ir/fail.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/distribute.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// A group of wgmma that has been issued, and the releases that must wait for it.
struct InFlight {
  Stmt stmt;
  Block releases;
  bool hides_work = false;  ///< Loops have run since it was issued.

  const TileGemm& gemm() const { return *stmt.as<TileGemm>(); }
  bool reads(const Buffer& buffer) const { return gemm().a->buffer == buffer || gemm().b->buffer == buffer; }
};

bool is_asynchronous(const Stmt& stmt) { return stmt.as<TileGemm>() && stmt.as<TileGemm>()->warpgroup_columns > 0; }

bool must_wait(const InFlight& group, const Stmt& next) {
  const Buffer& accumulator = group.gemm().accumulator;
  if (is_asynchronous(next)) {
    // Gemms of one shape may follow each other on one accumulator.
    const TileGemm& gemm = *next.as<TileGemm>();
    return gemm.a->buffer == accumulator || group.reads(gemm.accumulator) ||
           (gemm.accumulator == accumulator && gemm.warpgroup_columns != group.gemm().warpgroup_columns);
  }
  bool manages_groups = exits_early({next});
  for_each_stmt({next}, [&](const Stmt& inner) { manages_groups |= is_asynchronous(inner) || inner.as<Release>(); });
  const Effects effects = effects_of({next});
  return manages_groups || effects.unknown || effects.on(accumulator) != 0 || effects.changes(group.gemm().a->buffer) ||
         effects.changes(group.gemm().b->buffer);
}

class Awaiter : public Rewriter {
 public:
  explicit Awaiter(const Lowering& lowering) : lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  Block rewrite_block(const Block& block) override {
    std::deque<InFlight> groups;
    Block out = schedule(block, groups);
    retire(groups, groups.size(), out);
    return out;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* loop = stmt.as<For>();
    if (loop && may_lag(*loop)) return lag(stmt.where(), *loop, out);
    out.push_back(stmt.as<Parallel>() || stmt.as<Threads>() ? stmt : rewrite_fields(stmt));
  }

 private:
  Block schedule(const Block& block, std::deque<InFlight>& groups) {
    Block out;
    for (const Stmt& stmt : block) {
      if (const auto* release = stmt.as<Release>()) {
        const auto reader = std::find_if(groups.rbegin(), groups.rend(), [&](const InFlight& group) {
          return std::ranges::any_of(release->tiles, [&](const Buffer& tile) { return group.reads(tile); });
        });
        append(reader == groups.rend() ? out : reader->releases, release->body);
        continue;
      }
      const auto newest =
          std::find_if(groups.rbegin(), groups.rend(), [&](auto& group) { return must_wait(group, stmt); });
      retire(groups, groups.rend() - newest, out);
      rewrite_stmt(stmt, out);
      for (InFlight& group : groups) group.hides_work |= stmt.as<Parallel>() != nullptr;
      if (is_asynchronous(stmt)) groups.push_back({stmt});
    }
    return out;
  }

  /// Waits for the oldest `count` groups.
  void retire(std::deque<InFlight>& groups, size_t count, Block& out) const {
    if (count == 0) return;
    Instruction wait = wait_until(groups.size() - count);
    const Location where = groups.front().stmt.where();
    // ptxas lifts a wait to the top of its basic block, above the work that should overlap. A loop that never repeats
    // starts a new block.
    if (groups[count - 1].hides_work)
      wait.text =
          "{ .reg .pred never; .reg .b32 z; again: mov.u32 z, %nctaid.z; setp.eq.u32 never, z, 0; @never bra again; "
          "} " +
          wait.text;
    Block releases;
    for (; count > 0; --count) {
      const InFlight group = std::move(groups.front());
      groups.pop_front();
      append(releases, group.releases);
      const TileGemm& gemm = group.gemm();
      for (const View& operand : {gemm.a, gemm.b})
        if (operand->buffer->space == Space::shared) wait.finishes_reading.push_back(operand->buffer);
      // The accumulator is an operand, so that the compiler keeps its uses behind the wait.
      if (std::ranges::any_of(groups, [&](auto& later) { return later.gemm().accumulator == gemm.accumulator; }))
        continue;
      for (int i = 0; i < lowering_.fragment_layouts.at(gemm.accumulator).registers(); ++i)
        wait.outputs.push_back(pointer_to(gemm.accumulator, constant(i)));
    }
    out.push_back(in_each_thread(where, {make(where, std::move(wait))}));
    append(out, releases);
  }

  static Instruction wait_until(size_t groups_left) {
    return {.text = fmt::format("wgmma.wait_group.sync.aligned {};", groups_left), .reads_outputs = true};
  }

  /// Whether the loop's one gemm can stay in flight while the next trip issues its own.
  bool may_lag(const For& loop) const {
    if (!lowering_.producer || loop.stages < 2 || std::ranges::count_if(loop.body, is_asynchronous) != 1) return false;
    const auto gemm = std::ranges::find_if(loop.body, is_asynchronous);
    const InFlight group{*gemm};
    return group.gemm().a->buffer->space == Space::shared && std::ranges::none_of(loop.body, [&](const Stmt& stmt) {
             const auto* allocation = stmt.as<Allocate>();
             const bool owns_operand =
                 allocation && (allocation->buffer == group.gemm().accumulator || group.reads(allocation->buffer));
             return stmt.get() != gemm->get() && !stmt.as<Release>() && (owns_operand || must_wait(group, stmt));
           });
  }

  void lag(const Location& where, For loop, Block& out) {
    std::deque<InFlight> groups;
    loop.body = schedule(loop.body, groups);
    Block& releases = groups.front().releases;
    loop.body.push_back(in_each_thread(where, {make(where, wait_until(1))}));
    loop.body.push_back(guarded(where, ne(Variable(loop.index), loop.start), Cloner().rewrite_block(releases)));
    releases = {guarded(where, loop.start < loop.stop, releases)};
    out.push_back(make(where, std::move(loop)));
    retire(groups, 1, out);
  }

  const Lowering& lowering_;
};

}  // namespace

void await_gemms(Lowering& lowering) {
  if (lowering.uses_warpgroups) lowering.program = Awaiter(lowering).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
