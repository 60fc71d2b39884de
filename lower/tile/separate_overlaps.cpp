// An operation reads all of its operands before it writes. Those that it can hold in registers get that for free; the
// others write to a shared tile first if their regions overlap.

#include "analysis/analyzing_rewriter.h"
#include "analysis/region.h"
#include "ir/fail.h"
#include "lower/passes.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// The tile for a region of a tensor that may be any size.
constexpr int64_t detour_bytes = 48 * 1024;

class OverlapSeparator : public AnalyzingRewriter {
 public:
  explicit OverlapSeparator(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), threads_(lowering.group.size) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    where_ = stmt.where();
    if (const auto* copy = stmt.as<Copy>(); copy && !can_hold(copy->destination) && !is_shift(*copy, analyzer_)) {
      separate(*copy, {copy->source}, {Use::written}, [](Copy& node) { return std::span(&node.destination, 1); }, out);
    } else if (const auto* atomic = stmt.as<AtomicRegion>(); atomic && !can_hold(atomic->source)) {
      separate(
          *atomic, {atomic->destination}, {Use::read}, [](AtomicRegion& node) { return std::span(&node.source, 1); },
          out);
    } else if (const auto* gemm = stmt.as<Gemm>(); gemm && !can_hold(gemm->c)) {
      std::vector<View> operands = {gemm->a, gemm->b};
      for (const Scaling* scaling : {&gemm->a_scaling, &gemm->b_scaling})
        operands.insert(operands.end(), scaling->scales.begin(), scaling->scales.end());
      separate(
          *gemm, operands, {gemm->clear ? Use::written : Use::updated},
          [](Gemm& node) { return std::span(&node.c, 1); }, out);
    } else if (const auto* scan = stmt.as<Scan>(); scan && !is_combined_at_once(scan->sources, threads_, analyzer_)) {
      separate(
          *scan, scan->sources, {Use::written, true}, [](Scan& node) { return std::span(node.destinations); }, out);
    } else if (const auto* reduce = stmt.as<Reduce>(); reduce && reduce->destinations[0]->rank() > 0 &&
                                                       !is_combined_at_once(reduce->sources, threads_, analyzer_)) {
      separate(
          *reduce, reduce->sources, {reduce->clear ? Use::written : Use::updated},
          [](Reduce& node) { return std::span(node.destinations); }, out);
    } else {
      out.push_back(rewrite_fields(stmt));
    }
  }

 private:
  enum class Use : uint8_t { read, written, updated };
  struct Rule {
    Use use;
    bool works_in_place = false;
  };

  bool can_hold(const View& view) const {
    return saturating_product(capacity_of(view, analyzer_)) <= max_held_elements * threads_;
  }

  /// Emits `node` with those of its `movable` regions that may overlap one of `others` moved to shared tiles.
  template <class Node, class Movable>
  void separate(const Node& node, const std::vector<View>& others, Rule rule, Movable movable, Block& out) {
    Node moved = node;
    Block before;
    Block after;
    Expr apart = truth(true);
    for (View& view : movable(moved)) {
      const View original = view;
      for (const View& other : others) {
        if ((rule.works_in_place && same(other, original)) || !may_overlap(other, original, analyzer_)) continue;
        apart = both(apart, are_apart(other, original));
        if (view == original) view = tile_for(original, before);
      }
      if (view == original) continue;
      const Expr zero = constant(0, view->dtype);
      if (rule.use != Use::written) before.push_back(make(where_, Copy{original, view, zero}));
      if (rule.use != Use::read) after.push_back(make(where_, Copy{view, original, zero}));
    }
    before.push_back(make(where_, std::move(moved)));
    append(before, after);
    if (before.size() == 1) return append(out, before);
    out.push_back(make(where_, If{apart, Cloner().rewrite_block({make(where_, node)}), std::move(before)}));
  }

  View tile_for(const View& view, Block& out) const {
    const int64_t room = detour_bytes / size_of(view->dtype);
    if (view->buffer->space != Space::global || saturating_product(capacity_of(view, analyzer_)) <= room)
      return allocate_like(where_, view, Space::shared, view->dtype, analyzer_, out);
    const Expr count = product(view->shape);
    const Text message{
        {fmt::format("two regions of '{}' overlap, and one has ", view->buffer->name),
         fmt::format(" elements where at most {} can be set aside; go through a T.alloc_global temporary", room)},
        {count}};
    out.push_back(make(where_, Require{count <= room, message}));
    const Buffer tile = allocate(where_, view->buffer->name + "_copy", Space::shared, view->dtype, {room}, out);
    return reshaped(sliced(whole(tile), {{constant(0), count}}), view->shape, view->dtype);
  }

  int threads_;
  Location where_;
};

}  // namespace

void separate_overlaps(Lowering& lowering) {
  lowering.program = OverlapSeparator(lowering).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
