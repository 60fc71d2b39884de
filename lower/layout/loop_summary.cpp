#include "lower/layout/loop_summary.h"

#include "analysis/analyzing_rewriter.h"
#include "analysis/coordinates.h"
#include "ir/effects.h"
#include "ir/visit.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Meets each access to a fragment under the facts that hold there.
class UseCollector : public AnalyzingRewriter {
 public:
  UseCollector(LoopSummary& summary, Analyzer& analyzer) : AnalyzingRewriter(analyzer), summary_(summary) {}

  Expr rewrite_expr(const Expr& expr) override {
    if (const auto* read = expr.as<Load>()) add(read->place, false);
    return expr->reads_state ? rewrite_guarded_operands(expr) : expr;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    out.push_back(rewrite_fields(stmt));
    if (const auto* store = stmt.as<Store>()) add(store->place, true);
    if (const auto* atomic = stmt.as<Atomic>(); atomic && buffer_of(atomic->place)->space == Space::fragment)
      summary_.uses.push_back({.pointer = std::get<Pointer>(atomic->place), .writes = true});
  }

 private:
  void add(const Place& place, bool writes) {
    const auto& pointer = std::get<Pointer>(place);
    if (pointer.buffer->space != Space::fragment) return;
    FragmentUse use = describe_use(pointer, summary_.indices, summary_.capacity, analyzer_);
    use.writes = writes;
    use.is_invariant = is_invariant(pointer.offset, summary_.bound);
    const auto is_alike = [](const Expr& a, const Expr& b) { return same(a, b); };
    const auto known = std::ranges::find_if(summary_.uses, [&](const FragmentUse& other) {
      return other.fragment() == use.fragment() && other.coordinates && use.coordinates &&
             same(other.pointer.offset, pointer.offset) &&
             std::ranges::equal(*other.coordinates, *use.coordinates, is_alike);
    });
    if (known == summary_.uses.end()) return summary_.uses.push_back(std::move(use));
    known->writes |= writes;
  }

  LoopSummary& summary_;
};

LoopSummary summarize_loop(const Stmt& stmt, Lowering& lowering) {
  const Parallel& loop = *stmt.as<Parallel>();
  LoopSummary summary{stmt, loop.indices};
  const Analyzer::Scope scope(lowering.analyzer);
  for (const Expr& extent : loop.extents) {
    if (!as_integer(extent)) summary.preferences.run_time_axes.push_back(static_cast<int>(summary.capacity.size()));
    summary.capacity.push_back(std::max<int64_t>(lowering.analyzer.range(extent).high, 1));
  }
  lowering.analyzer.enter(stmt, 0);
  summary.bound = bound_variables(loop.body);
  UseCollector(summary, lowering.analyzer).rewrite_block(loop.body);
  summary.accesses = memory_accesses(loop, loop.body, lowering);
  for (const MemoryAccess& access : summary.accesses)
    for (int axis = 0; axis < std::ssize(access.axes); ++axis)
      if (access.is_contiguous_along(axis))
        summary.preferences.runs.push_back({axis, access.axes[axis].width, access.bytes_along(axis), access.is_global,
                                            !access.is_global && !lowering.swizzles.contains(access.buffer)});

  const Effects effects = effects_of(loop.body);
  summary.is_repeatable = !effects.unknown &&
                          !contains<Atomic>(loop.body, [](const Atomic& atomic) { return atomic.result != nullptr; }) &&
                          std::ranges::none_of(effects.buffers, [&](const auto& use) {
                            return is_memory(use.first) && (use.second & reads) != 0 && effects.changes(use.first);
                          });
  return summary;
}

LoopSummary summarize_lines(const Stmt& stmt, const std::vector<Buffer>& values, const std::vector<Buffer>& totals,
                            int axis) {
  LoopSummary summary{.stmt = stmt, .capacity = *static_shape(values[0]->shape)};
  summary.preferences.combined_axes = {axis};
  if (stmt.as<FragmentScan>()) summary.preferences.scanned_axes = {axis};
  for (const auto* fragments : {&values, &totals})
    for (const Buffer& fragment : *fragments)
      summary.uses.push_back({.pointer = pointer_to(fragment, constant(0)),
                              .map = IndexMap::identity(*static_shape(fragment->shape), summary.capacity)});
  return summary;
}

/// Threads run their own code, so they can only read a fragment of one element, which all of them hold.
LoopSummary summarize_other(const Stmt& stmt) {
  LoopSummary summary{stmt};
  const auto check = [&](const Stmt& inner) {
    for_each_access(inner, [&](const Place& place, unsigned mask) {
      const auto& pointer = std::get<Pointer>(place);
      if (pointer.buffer->space != Space::fragment) return;
      FragmentUse use{.pointer = pointer, .writes = mask != reads};
      if (!use.writes && is_plain_element(pointer) && element_count(pointer.buffer) == 1)
        use.coordinates.emplace(pointer.buffer->shape.size(), constant(0));
      summary.uses.push_back(std::move(use));
    });
  };
  stmt.as<Threads>() ? for_each_stmt({stmt}, check) : check(stmt);
  return summary;
}

}  // namespace

FragmentUse describe_use(const Pointer& pointer, const std::vector<Binding<Variable>>& indices,
                         const std::vector<int64_t>& capacity, Analyzer& analyzer) {
  FragmentUse use{pointer};
  if (!is_plain_element(pointer)) return use;
  use.coordinates = coordinates_of(pointer, analyzer);
  use.map = IndexMap::of(*use.coordinates, *static_shape(pointer.buffer->shape), indices, capacity, analyzer);
  return use;
}

LoopSummary summarize(const Stmt& stmt, Lowering& lowering) {
  if (stmt.as<Parallel>()) return summarize_loop(stmt, lowering);
  if (const auto* scan = stmt.as<FragmentScan>()) return summarize_lines(stmt, scan->values, scan->carries, scan->axis);
  if (const auto* reduce = stmt.as<FragmentReduce>())
    return summarize_lines(stmt, reduce->values, reduce->totals, reduce->axis);
  return summarize_other(stmt);
}

}  // namespace tilepp::lower
