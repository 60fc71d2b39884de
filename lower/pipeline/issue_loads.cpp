#include "lower/pipeline/issue_loads.h"

#include <bit>

#include "analysis/analyzing_rewriter.h"
#include "analysis/contiguity.h"
#include "analysis/region.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/layout/loop_summary.h"
#include "lower/mma/block_scales.h"
#include "lower/pipeline/async_copy.h"
#include "lower/shared/tensor_copy.h"
#include "lower/thread/distribute.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// A loop over smaller parts than this leaves most threads idle.
constexpr int64_t least_part_iterations = 128;

int64_t iterations_of(const Parallel& loop) { return as_integer(product(loop.extents)).value(); }

/// The size of the loop's cp.async; 0 if it has none.
int piece_bytes(const Parallel& loop) {
  const auto copy = std::ranges::find_if(loop.body, &Stmt::as<AsyncCopy>);
  return copy == loop.body.end() ? 0 : copy->as<AsyncCopy>()->to.as<AddressOf>()->bytes;
}

std::optional<Layout> layout_for_scales(const Parallel& loop, const Lowering& lowering) {
  const auto copy = std::ranges::find_if(loop.body, &Stmt::as<AsyncCopy>);
  if (copy == loop.body.end()) return std::nullopt;
  return layout_of_scale_copy(loop, buffer_of(copy->as<AsyncCopy>()->to.as<AddressOf>()->place), lowering);
}

LayoutPreferences preferences_of_pieces(const Parallel& loop) {
  int axis = static_cast<int>(loop.extents.size()) - 1;
  while (axis > 0 && as_integer(loop.extents[axis]) == 1) --axis;
  return {{{axis, 1, piece_bytes(loop), true}}};
}

class LoadIssuer : public AnalyzingRewriter {
 public:
  LoadIssuer(const IssueOptions& options, Lowering& lowering)
      : AnalyzingRewriter(lowering.analyzer), options_(options), lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* copy = stmt.as<Copy>()) return issue_copy(stmt.where(), *copy, out);
    if (const auto* fill = stmt.as<Fill>()) return out.push_back(counted(fill_loop(stmt.where(), *fill, analyzer_)));
    if (stmt.as<Parallel>()) return out.push_back(counted(by_threads(stmt, Cache::normal)));
    issued.has_branches |= stmt.as<If>() != nullptr;
    const auto* loop = stmt.as<For>();
    const int64_t outer = trips_;
    if (loop) trips_ *= static_trips(*loop).value();
    const Stmt result = rewrite_fields(stmt);
    trips_ = outer;
    out.push_back(loop ? fused(result) : result);
  }

  IssuedLoads issued;

 private:
  void issue_copy(const Location& where, const Copy& copy, Block& out) {
    const bool is_plain = copy.source->dtype == copy.destination->dtype && is_zero_bits(copy.fill);
    const Stmt loop = copy_loop(where, copy, copy.destination->shape);
    if (!options_.barrier || !is_plain || copy.source->buffer->space != Space::global ||
        is_in_scale_pieces(copy.destination->buffer, lowering_))
      return out.push_back(counted(by_threads(loop, copy.hints.cache)));

    const bool multicasts = std::ranges::count(options_.multicast_tiles, copy.destination->buffer) > 0;
    TensorCopyPlan plan = plan_tensor_copy(where,
                                           {TensorCopy::Kind::load, copy.source, copy.destination, options_.barrier,
                                            multicasts ? lowering_.cluster->rank : Expr(), copy.hints.cache},
                                           lowering_);
    if (!plan.objection.empty()) {
      issued.remarks.push_back({where, "this copy does not use TMA: " + plan.objection});
      return out.push_back(counted(by_threads(loop, copy.hints.cache)));
    }
    issued.uses_tma = true;
    const Expr bytes = cast(product(copy.destination->shape) * size_of(copy.destination->dtype), u32);
    plan.boxes.insert(plan.boxes.begin(), make(where, Mbarrier{Mbarrier::Action::expect, options_.barrier, bytes}));
    const Stmt boxes = in_each_thread(where, std::move(plan.boxes));
    if (as_integer(plan.condition) == 1) return out.push_back(boxes);
    out.push_back(make(where, If{plan.condition, {boxes}, {by_threads(loop, copy.hints.cache)}}));
    issued.uses_threads = true;
  }

  Stmt by_threads(const Stmt& loop, Cache cache) { return as_async_copies(loop, cache, lowering_).value_or(loop); }

  Stmt counted(const Stmt& stmt) {
    const Stmt& usual = stmt.as<If>() ? stmt.as<If>()->then_body[0] : stmt;
    const Parallel& loop = *usual.as<Parallel>();
    const int bytes = piece_bytes(loop);
    issued.uses_threads = true;
    issued.has_branches |= stmt.as<If>() != nullptr;
    if (bytes > 0) {
      issued.async_pieces += trips_ * iterations_of(loop);
      issued.narrowest_piece = std::min(issued.narrowest_piece, bytes);
    } else if (std::ranges::any_of(effects_of(loop.body).buffers,
                                   [](auto& use) { return use.first->space == Space::global; })) {
      issued.ordinary_accesses += trips_ * iterations_of(loop);
    }
    return stmt;
  }

  /// A loop over small parts becomes one more axis of their Parallel loop. The parts are disjoint.
  static Stmt fused(const Stmt& stmt) {
    const For& parts = *stmt.as<For>();
    const Parallel* part = parts.body.empty() ? nullptr : parts.body.back().as<Parallel>();
    if (!part || iterations_of(*part) >= least_part_iterations || as_integer(parts.start) != 0 ||
        as_integer(parts.step) != 1 ||
        !std::all_of(parts.body.begin(), parts.body.end() - 1, std::mem_fn(&Stmt::as<Let>)))
      return stmt;
    Parallel loop = *part;
    loop.indices.insert(loop.indices.begin(), parts.index);
    loop.extents.insert(loop.extents.begin(), parts.stop);
    loop.body.insert(loop.body.begin(), parts.body.begin(), parts.body.end() - 1);
    loop.outputs.clear();
    return make(stmt.where(), std::move(loop));
  }

  const IssueOptions& options_;
  Lowering& lowering_;
  int64_t trips_ = 1;
};

class AsyncCopyLayouts : public Rewriter {
 public:
  explicit AsyncCopyLayouts(const Lowering& lowering) : lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (!stmt.as<Parallel>() || piece_bytes(*stmt.as<Parallel>()) == 0) return out.push_back(rewrite_fields(stmt));
    Parallel loop = *stmt.as<Parallel>();
    loop.layout =
        layout_for_scales(loop, lowering_)
            .value_or(choose_layout(*static_shape(loop.extents), preferences_of_pieces(loop), lowering_.group.size));
    out.push_back(make(stmt.where(), std::move(loop)));
  }

 private:
  const Lowering& lowering_;
};

}  // namespace

IssuedLoads issue_loads(const Block& loads, const IssueOptions& options, Lowering& lowering) {
  LoadIssuer issuer(options, lowering);
  issuer.issued.code = issuer.rewrite_block(loads);
  return std::move(issuer.issued);
}

Block lay_out_async_copies(const Block& code, const Lowering& lowering) {
  return AsyncCopyLayouts(lowering).rewrite_block(code);
}

Layout producer_layout(const Stmt& stmt, bool is_fallback, Lowering& lowering) {
  const Parallel& loop = *stmt.as<Parallel>();
  if (std::optional<Layout> layout = layout_for_scales(loop, lowering)) return *layout;
  const bool is_asynchronous = piece_bytes(loop) > 0;
  const LayoutPreferences preferences =
      is_asynchronous ? preferences_of_pieces(loop) : summarize(stmt, lowering).preferences;
  std::vector<int64_t> tile = *static_shape(loop.extents);
  int64_t room = int64_t{lowering.group.size} * (is_fallback && is_asynchronous ? 1 : 4);
  for (size_t axis = tile.size(); axis-- > 0;) {
    tile[axis] = std::min(tile[axis], room);
    room = std::max<int64_t>(room / static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(tile[axis]))), 1);
  }
  return choose_layout(tile, preferences, lowering.group.size);
}

}  // namespace tilepp::lower
