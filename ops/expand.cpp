#include "ops/expand.h"

#include <algorithm>

#include "analysis/region.h"
#include "dsl/access.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ops/copy.h"
#include "ops/definition.h"
#include "ops/gemm.h"
#include "ops/reduce.h"
#include "ops/scaled_gemm.h"
#include "ops/scan.h"
#include "ops/widen_operands.h"

namespace tilepp::ops {
namespace {

using Views = std::vector<ir::View>;

/// Moves statements and their buffers to the user's line, where errors and profiles should point.
class Relocator : public ir::Cloner {
 public:
  explicit Relocator(const Location& where) : where_(where) {}

  void rewrite_stmt(const ir::Stmt& stmt, ir::Block& out) override {
    out.emplace_back(std::make_shared<const ir::StmtNode>(ir::StmtNode{rewrite_fields(stmt)->value, where_}));
  }

 protected:
  using Cloner::bind;
  using Cloner::use;
  ir::Buffer bind(const ir::Buffer& buffer) override {
    std::vector<ir::Expr> shape;
    for (const ir::Expr& extent : buffer->shape) shape.push_back(rewrite_expr(extent));
    return moved_[buffer] = ir::make_buffer(buffer->name, buffer->space, buffer->dtype, std::move(shape), where_);
  }
  ir::Buffer use(const ir::Buffer& buffer) override {
    const auto found = moved_.find(buffer);
    return found == moved_.end() ? buffer : found->second;
  }

 private:
  Location where_;
  std::unordered_map<ir::Buffer, ir::Buffer> moved_;
};

Views joined(Views first, const Views& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Traces what replaces one operation.
class Expansion {
 public:
  Expansion(const ir::Function& function, const Location& where, const Target& target, const Tuning& tuning)
      : T(function.name, where), where_(where), target_(target), tuning_(tuning) {
    T.trace().function().dims = function.dims;
    T.trace().function().parameters = function.parameters;
  }

  void trace(const ir::Copy& node) {
    if (same(node.source, node.destination)) return;
    const Expr outside = dsl::wrap(T.trace(), node.fill);
    write_apart({node.source}, {node.destination}, false,
                [&](const Regions& to) { copy(T, region(node.source), to[0], outside); });
  }

  void trace(const ir::Fill& node) { fill(T, region(node.destination), dsl::wrap(T.trace(), node.value)); }

  void trace(const ir::Scan& node) {
    const Monoid monoid(T, node.combiner, node.sources, node.destinations);
    // A scan in place reads each element before it writes it.
    const bool in_place =
        std::ranges::equal(node.sources, node.destinations, [](auto& from, auto& to) { return same(from, to); });
    write_apart(joined(in_place ? Views() : node.sources, node.offsets), node.destinations, !node.offsets.empty(),
                [&](const Regions& to) {
                  const ScanJob job{regions(node.sources), to, node.axis, monoid, node.reverse, node.exclusive,
                                    tuning_.scan_tiles};
                  node.offsets.empty() ? scan(T, job) : scan_segments(T, job, region(node.offsets[0]));
                });
  }

  void trace(const ir::Reduce& node) {
    const Monoid monoid(T, node.combiner, node.sources, node.destinations);
    write_apart(joined(node.sources, node.offsets), node.destinations, !node.clear, [&](const Regions& to) {
      const Reduction reduction{regions(node.sources), to, node.axis, monoid, node.clear};
      node.offsets.empty() ? reduce(T, reduction, target_)
                           : reduce_segments(T, reduction, region(node.offsets[0]), target_);
    });
  }

  void trace(const ir::Gemm& node) {
    const Views scales = joined(node.a_scaling.scales, node.b_scaling.scales);
    write_apart(joined({node.a, node.b}, scales), {node.c}, !node.clear, [&](const Regions& to) {
      if (!scales.empty()) return scaled_gemm(T, node, to[0]);
      gemm(T, {region(node.a), region(node.b), to[0], node.clear, node.tf32}, target_, tuning_.gemm_winners());
    });
  }

  void trace(const ir::LibraryCall& node) {
    const Definition& definition = definition_of(node);
    write_apart(joined(node.sources, node.offsets), node.destinations,
                definition.leaves_some_untouched || !node.offsets.empty(), [&](const Regions& to) {
                  definition.on_device({T, target_, node, regions(node.sources), to, regions(node.offsets)});
                });
  }

  ir::Block trace_in_block(const ir::LibraryCall& node, int threads) {
    for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = threads}))
      definition_of(node).in_block({T, target_, node, regions(node.sources), regions(node.destinations)}, threads);
    const ir::Block program = finish();
    return program.back().as<ir::Kernel>()->body;
  }

  /// The counter from which the blocks of a balanced kernel take their tiles.
  void allocate_tickets() { fill(T, T.alloc_global({padded(1)}, u64, "tickets"), 0); }

  ir::Block finish() { return Relocator(where_).rewrite_block(dsl::take_block(T.trace(), where_)); }

 private:
  static const Definition& definition_of(const ir::LibraryCall& node) {
    return *static_cast<const Definition*>(node.operation);
  }

  Region region(const ir::View& view) { return dsl::wrap(T.trace(), view); }
  Regions regions(const Views& views) {
    Regions all;
    for (const ir::View& view : views) all.push_back(region(view));
    return all;
  }

  /// Calls `write` on the destinations; or for those that may overlap a source, on temporaries that are copied there.
  void write_apart(const Views& sources, const Views& destinations, bool needs_old_values,
                   Callback<void(const Regions&)> write) {
    lower::Analyzer analyzer;
    Regions written;
    for (const ir::View& to : destinations) {
      const bool overlaps =
          std::ranges::any_of(sources, [&](const ir::View& from) { return lower::may_overlap(from, to, analyzer); });
      written.push_back(overlaps ? T.alloc_global(region(to).extents(), to->dtype, to->buffer->name + "_copy")
                                 : region(to));
      if (overlaps && needs_old_values) copy(T, region(to), written.back(), 0);
    }
    write(written);
    for (size_t i = 0; i < destinations.size(); ++i)
      if (dsl::unwrap(written[i]) != destinations[i]) copy(T, written[i], region(destinations[i]), 0);
  }

  Builder T;
  Location where_;
  const Target& target_;
  const Tuning& tuning_;
};

class Expander : public ir::Rewriter {
 public:
  Expander(const ir::Function& function, const Target& target, const Tuning& tuning)
      : function_(function), target_(target), tuning_(tuning) {}

  ir::Expr rewrite_expr(const ir::Expr& expr) override { return expr; }

  void rewrite_stmt(const ir::Stmt& stmt, ir::Block& out) override {
    if (stmt.as<ir::Kernel>()) return expand_kernel(stmt, out);
    const auto* call = stmt.as<ir::LibraryCall>();
    if (threads_ > 0 && call) return append(out, expansion_at(stmt).trace_in_block(*call, threads_));
    if (threads_ > 0) return out.push_back(rewrite_fields(stmt));
    if (const auto* node = stmt.as<ir::Copy>()) return expand(stmt, *node, {node->destination}, out);
    if (const auto* node = stmt.as<ir::Fill>()) return expand(stmt, *node, {node->destination}, out);
    if (const auto* node = stmt.as<ir::Scan>())
      return expand(stmt, *node, joined(node->destinations, node->offsets), out);
    if (const auto* node = stmt.as<ir::Reduce>())
      return expand(stmt, *node, joined(node->destinations, node->offsets), out);
    if (const auto* node = stmt.as<ir::Gemm>()) return expand(stmt, *node, {node->c}, out);
    if (call) return expand(stmt, *call, joined(call->destinations, call->offsets), out);
    out.push_back(rewrite_fields(stmt));
  }

 private:
  Expansion expansion_at(const ir::Stmt& stmt) const { return {function_, stmt.where(), target_, tuning_}; }

  void expand_kernel(const ir::Stmt& original, ir::Block& out) {
    threads_ = original.as<ir::Kernel>()->options.threads;
    const ir::Stmt stmt = rewrite_fields(original);
    threads_ = 0;
    ir::Kernel kernel = *stmt.as<ir::Kernel>();
    if (!kernel.options.balanced || !kernel.tickets.empty()) return out.push_back(stmt);
    Expansion expansion = expansion_at(stmt);
    expansion.allocate_tickets();
    ir::Block all = expansion.finish();
    kernel.options.persistent = true;
    kernel.tickets = {whole(all.front().as<ir::Allocate>()->buffer)};
    all.push_back(ir::make(stmt.where(), std::move(kernel)));
    out.push_back(ir::make(stmt.where(), ir::Scope{ir::make_label("balanced"), std::move(all)}));
  }

  /// There is nothing to do if all of `results` are empty.
  template <class Node>
  void expand(const ir::Stmt& stmt, const Node& node, const Views& results, ir::Block& out) const {
    ir::Expr has_work = ir::truth(false);
    for (const ir::View& result : results) {
      ir::Expr has_elements = ir::truth(true);
      for (const ir::Expr& extent : result->shape) has_elements = both(has_elements, 0 < extent);
      if (!same(has_work, has_elements)) has_work = either(has_work, has_elements);
    }
    if (as_integer(has_work) == 0) return;
    Expansion expansion = expansion_at(stmt);
    expansion.trace(node);
    // The branch also ends the life of the temporaries, and spares the kernels from dividing by zero.
    out.push_back(ir::make(stmt.where(), ir::If{has_work, expansion.finish(), {}}));
  }

  const ir::Function& function_;
  const Target& target_;
  const Tuning& tuning_;
  int threads_ = 0;  ///< Of the kernel at hand; 0 on the host.
};

}  // namespace

ir::Function expand_operations(const ir::Function& function, const Target& target, const Tuning& tuning) {
  ir::Function expanded = function;
  expanded.body = Expander(function, target, tuning).rewrite_block(widen_operands(function.body));
  return expanded;
}

}  // namespace tilepp::ops
