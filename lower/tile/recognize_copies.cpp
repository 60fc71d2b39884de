// A loop that moves a tensor's elements into a tile in order becomes a Copy. A gather becomes one unconditional store.
// A loop that writes a tensor's region in order is marked with that region, for TMA.

#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "analysis/contiguity.h"
#include "analysis/loop_writes.h"
#include "analysis/region.h"
#include "ir/visit.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Finds the region whose elements a loop's iterations take in order.
class RegionMatcher {
 public:
  RegionMatcher(const Stmt& stmt, Analyzer& analyzer)
      : where_(stmt.where()),
        loop_(*stmt.as<Parallel>()),
        effects_(effects_of(loop_.body)),
        varying_(bound_variables({stmt})),
        analyzer_(analyzer),
        scope_(analyzer) {
    analyzer.enter(stmt, 0);
  }

  /// A region of the loop's shape, in which exactly those elements are inside for which `condition` holds and that are
  /// inside `element`'s view. Null if there is none.
  View match(const Element& element, const Expr& condition) {
    if (loop_.indices.size() == 2 && element.view->rank() >= 2 && runs_down_columns(element)) {
      Element turned{transposed(element.view), element.indices};
      std::swap(turned.indices.back(), turned.indices[turned.indices.size() - 2]);
      if (View region = match_in_order(turned, condition)) return region;
    }
    return match_in_order(element, condition);
  }

  Block before;

 private:
  bool runs_down_columns(const Element& element) const {
    return mentions(element.indices.back(), loop_.indices[0]) && element.view->buffer->space == Space::global &&
           effects_.changes(element.view->buffer);
  }

  View match_in_order(const Element& element, const Expr& condition) {
    std::vector<Cut> cuts;
    size_t next = 0;
    for (const Expr& index : element.indices) {
      Linear start = analyzer_.linear(index, Analyzer::Names::kept);
      const bool moves = next < loop_.indices.size() && start.factor_of(Variable(loop_.indices[next])) == 1 &&
                         start.add({{{Variable(loop_.indices[next]), 1}}}, -1);
      cuts.push_back({hoisted(start.expr()), moves ? loop_.extents[next++] : Expr()});
      if (!cuts.back().start) return nullptr;
    }
    if (next != loop_.indices.size()) return nullptr;
    View part = sliced(element.view, cuts);
    const Analyzer::Scope inside(analyzer_);
    analyzer_.assume(AccessPtr(element.view, reads).inside(element.indices));
    std::vector<Expr> limits = loop_.extents;
    if (!clip(condition, limits)) return nullptr;
    if (static_shape(limits) == static_shape(loop_.extents)) return part;
    std::vector<Cut> clipped;
    std::vector<Cut> padded;
    for (size_t axis = 0; axis < limits.size(); ++axis) {
      clipped.push_back({constant(0), limits[axis]});
      padded.push_back({constant(0), loop_.extents[axis]});
    }
    return sliced(sliced(part, std::move(clipped)), std::move(padded));
  }

  /// The value as one that the loop's surroundings know; null if it changes in the loop.
  Expr hoisted(const Expr& value) {
    bool is_fixed = true;
    for_each_node(value, [&](const Expr& node) {
      const auto* operation = node.as<Call>();
      is_fixed &= !(node.as<Variable>() && varying_.contains(*node.as<Variable>())) &&
                  !(node.as<Load>() && (effects_.changes(buffer_of(node.as<Load>()->place)) ||
                                        buffer_of(node.as<Load>()->place)->space != Space::global)) &&
                  !(operation && may_be_undefined(operation->op) && is_integer(node.dtype()) &&
                    !analyzer_.proves(0 < operation->operands[1]));
    });
    if (!is_fixed) return {};
    return value->reads_state ? bind_value(where_, "start", value, before) : value;
  }

  bool clip(const Expr& condition, std::vector<Expr>& limits) {
    if (analyzer_.proves(condition)) return true;
    if (const Call* parts = as_call(condition, Op::logical_and))
      return clip(parts->operands[0], limits) && clip(parts->operands[1], limits);
    std::optional<Linear> excess = analyzer_.excess(condition);
    for (size_t axis = 0; excess && axis < limits.size(); ++axis) {
      const Expr index = Variable(loop_.indices[axis]);
      if (excess->factor_of(index) != 1) continue;
      const Expr rest = excess->add({{{index, 1}}}, -1) ? hoisted(excess->expr()) : Expr();
      if (rest) limits[axis] = min(limits[axis], max(1 - rest, 0));
      return static_cast<bool>(rest);
    }
    return false;
  }

  Location where_;
  const Parallel& loop_;
  Effects effects_;
  std::unordered_set<Variable> varying_;
  Analyzer& analyzer_;
  Analyzer::Scope scope_;
};

class CopyRecognizer : public AnalyzingRewriter {
 public:
  using AnalyzingRewriter::AnalyzingRewriter;

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* loop = stmt.as<Parallel>();
    if (!loop) return out.push_back(stmt.as<Threads>() ? stmt : rewrite_fields(stmt));
    const auto extents = static_shape(loop->extents);
    if (!extents || extents->empty() || std::ranges::min(*extents) < 1) return out.push_back(stmt);
    const LoopWrites finder(loop->body);
    if (!finder.only_fills_tiles) return note_outputs(stmt, finder, out);
    Parallel rest = *loop;
    rest.body.clear();
    bool is_plain = true;
    for (const Write& write : finder.writes) {
      is_plain &= as_integer(write.condition) == 1 && moved_element(write.value).first;
      rest.body.push_back(make(stmt.where(), Store{write.element, write.value}));
    }
    if (!is_plain) return out.push_back(stmt);
    for (size_t i = 0; i < finder.writes.size(); ++i) {
      Parallel single = rest;
      single.body = {rest.body[i]};
      if (!raise(stmt, finder.writes[i], out))
        append(out, Cloner().rewrite_block({make(stmt.where(), std::move(single))}));
    }
  }

 private:
  /// For a value that is a tensor's element or else 0: the element, and where it is taken.
  static std::pair<const Element*, Expr> moved_element(const Expr& value) {
    if (const Call* choice = as_call(value, Op::select)) {
      const bool if_true = is_zero_bits(choice->operands[2]);
      if (!if_true && !is_zero_bits(choice->operands[1])) return {};
      const auto [element, condition] = moved_element(choice->operands[if_true ? 1 : 2]);
      return {element,
              element ? both(if_true ? choice->operands[0] : negation(choice->operands[0]), condition) : Expr()};
    }
    const Element* element = value.as<Load>() ? &std::get<Element>(value.as<Load>()->place) : nullptr;
    return {element && element->view->buffer->space == Space::global ? element : nullptr, truth(true)};
  }

  bool raise(const Stmt& stmt, const Write& write, Block& out) {
    RegionMatcher matcher(stmt, analyzer_);
    const auto [element, condition] = moved_element(write.value);
    const View source = matcher.match(*element, condition);
    const View destination = source ? matcher.match(write.element, truth(true)) : nullptr;
    if (!destination) return false;
    append(out, matcher.before);
    out.push_back(make(stmt.where(), Copy{source, destination, constant(0, destination->dtype)}));
    return true;
  }

  void note_outputs(const Stmt& stmt, const LoopWrites& finder, Block& out) {
    Parallel loop = *stmt.as<Parallel>();
    RegionMatcher matcher(stmt, analyzer_);
    for (const Write& write : finder.writes) {
      const Buffer& tensor = write.element.view->buffer;
      int accesses = 0;
      for_each_stmt(loop.body, [&](const Stmt& inner) { accesses += own_effects(inner).on(tensor) != 0 ? 1 : 0; });
      if (tensor->space != Space::global || loop.indices.size() != 2 || accesses != 1) continue;
      if (View region = matcher.match(write.element, write.condition)) loop.outputs.push_back(std::move(region));
    }
    if (!loop.outputs.empty()) append(out, matcher.before);
    out.push_back(loop.outputs.empty() ? stmt : make(stmt.where(), std::move(loop)));
  }
};

}  // namespace

void recognize_copies(Lowering& lowering) {
  if (has_pipelines(lowering.program) || contains<Gemm>(lowering.program))
    lowering.program = CopyRecognizer(lowering.analyzer).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
