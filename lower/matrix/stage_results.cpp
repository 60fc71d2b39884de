#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/analyzing_rewriter.h"
#include "lower/distribute.h"
#include "lower/passes.h"
#include "lower/pipeline/tensor_transfer.h"
#include "lower/region.h"

namespace tilepp::lower {

using namespace ir;

namespace {

class ResultStager : public AnalyzingRewriter {
 public:
  explicit ResultStager(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {
    for_each_stmt(lowering.program, [&](const Stmt& stmt) {
      if (const auto* gemm = stmt.as<TileGemm>()) accumulators_.insert(gemm->accumulator);
      const Effects effects = own_effects(stmt);
      for (const auto& [buffer, mask] : effects.buffers) ++uses_[buffer];
      publishes_ |= effects.releases || effects.unknown;
    });
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* copy = stmt.as<Copy>();
    if (copy && is_whole_fragment(copy->source) && accumulators_.contains(copy->source->buffer) &&
        copy->destination->buffer->space == Space::global && static_shape(copy->destination->shape))
      return stage(stmt.where(), *copy, out);
    const auto* loop = stmt.as<For>();
    const int is_users_loop = stmt.as<Loop>() || (loop && loop->index != lowering_.block_loop) ? 1 : 0;
    users_loops_ += is_users_loop;
    out.push_back(rewrite_fields(stmt));
    users_loops_ -= is_users_loop;
  }

  /// For the start and the end of the kernel.
  Block allocations;
  Block last_waits;

 private:
  void stage(const Location& where, const Copy& copy, Block& out) {
    const View& destination = copy.destination;
    const View tile = whole(allocate(where, copy.source->buffer->name + "_staged", Space::shared, destination->dtype,
                                     *static_shape(destination->shape), allocations));
    // Nobody waits for the store to land, so nothing else in the kernel may depend on it.
    const bool is_independent = users_loops_ == 0 && uses_.at(destination->buffer) == 1 && !publishes_;
    auto transfer = is_independent ? TensorTransfer::plan(destination, tile->buffer, lowering_) : std::nullopt;
    if (transfer && !transfer->can_store(analyzer_)) transfer.reset();
    if (transfer && lowering_.block_loop) out.push_back(wait_for_reads(where, tile->buffer));
    out.push_back(make(where, Copy{copy.source, tile, copy.fill}));
    if (!transfer) return out.push_back(make(where, Copy{tile, destination, copy.fill}));
    out.push_back(in_first_thread(where, transfer->store(where, lowering_), lowering_.group));
    last_waits.push_back(wait_for_reads(where, tile->buffer));
  }

  Stmt wait_for_reads(const Location& where, const Buffer& tile) const {
    return in_first_thread(
        where, {make(where, Instruction{.text = "cp.async.bulk.wait_group.read 0;", .finishes_reading = {tile}})},
        lowering_.group);
  }

  Lowering& lowering_;
  std::unordered_set<Buffer> accumulators_;
  std::unordered_map<Buffer, int> uses_;
  bool publishes_ = false;
  int users_loops_ = 0;
};

}  // namespace

void stage_results(Lowering& lowering) {
  if (!lowering.budget.stages_results) return;
  ResultStager stager(lowering);
  lowering.program = stager.rewrite_block(lowering.program);
  Block body = std::move(stager.allocations);
  append(body, lowering.kernel().body);
  append(body, stager.last_waits);
  lowering.replace_body(std::move(body));
}

}  // namespace tilepp::lower
