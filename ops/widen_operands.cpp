#include "ops/widen_operands.h"

#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "ir/build.h"
#include "ir/fail.h"
#include "ir/identity.h"
#include "ir/narrow.h"
#include "lower/narrow/packing.h"
#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

class OperandWidener : public lower::AnalyzingRewriter {
 public:
  using AnalyzingRewriter::AnalyzingRewriter;

  ir::Expr rewrite_expr(const ir::Expr& expr) override { return expr; }

  void rewrite_stmt(const ir::Stmt& stmt, ir::Block& out) override {
    where_ = stmt.where();
    if (const auto* scan = stmt.as<ir::Scan>()) return widen_lines(*scan, out);
    if (const auto* reduce = stmt.as<ir::Reduce>()) return widen_lines(*reduce, out);
    if (const auto* call = stmt.as<ir::LibraryCall>()) return widen_call(*call, out);
    if (const auto* atomic = stmt.as<ir::AtomicRegion>()) {
      ir::AtomicRegion wide = *atomic;
      widen_source(wide.source);
      return finish(std::move(wide), out);
    }
    const bool was_in_kernel = in_kernel_;
    in_kernel_ |= stmt.as<ir::Kernel>() != nullptr;
    out.push_back(rewrite_fields(stmt));
    in_kernel_ = was_in_kernel;
  }

 private:
  template <class Node>
  void widen_lines(Node node, ir::Block& out) {
    for (ir::View& source : node.sources) {
      if (!is_storage_only(source->dtype)) continue;
      if (!forgets_overhang(source)) {
        widen_source(source);
        continue;
      }
      // An element outside is skipped, and so is an identity in its place.
      const ir::Combiner& combiner = node.combiner;
      const ir::Combiner::Kind kind = combiner.kind;
      if (kind == ir::Combiner::Kind::custom && combiner.identity.size() != 1) refuse_overhang(source);
      const DType dtype = kind == ir::Combiner::Kind::absmax
                              ? ir::wider_type(source->dtype)
                              : accumulator_type(kind, source->dtype, node.destinations[0]->dtype);
      copy_in(source, kind == ir::Combiner::Kind::custom   ? combiner.identity[0]
                      : kind == ir::Combiner::Kind::argmax ? ir::Scalar::lowest(dtype)
                                                           : identity_of(kind, dtype));
    }
    for (ir::View& offsets : node.offsets) widen_source(offsets);
    finish(std::move(node), out);
  }

  void widen_call(ir::LibraryCall call, ir::Block& out) {
    for (ir::View& source : call.sources) {
      if (is_storage_only(source->dtype) && forgets_overhang(source)) refuse_overhang(source);
      widen_source(source);
    }
    for (ir::View& offsets : call.offsets) widen_source(offsets);
    for (ir::View& destination : call.destinations) {
      if (!is_storage_only(destination->dtype)) continue;
      const ir::View original = destination;
      // On the host, an operation may leave some elements as they were.
      in_kernel_ ? void(destination = stand_in_for(original, ir::wider_type(original->dtype)))
                 : widen_source(destination);
      after_.push_back(ir::make(where_, ir::Copy{destination, original, ir::constant(0, original->dtype)}));
    }
    finish(std::move(call), out);
  }

  /// Whether elements outside the view are inside its stand-in.
  bool forgets_overhang(const ir::View& view) const { return may_overhang(in_kernel_ ? view : root_of(view)); }

  [[noreturn]] void refuse_overhang(const ir::View& source) const {
    fail(where_, "this operation cannot skip the elements outside a slice of '{}' as {}; copy the slice to a {} first",
         source->buffer->name, name_of(source->dtype), in_kernel_ ? "tile" : "temporary");
  }

  /// On the host it is the same part of a temporary as `view` is of its tensor, so it overhangs alike.
  ir::View stand_in_for(const ir::View& view, DType dtype) {
    if (in_kernel_) return lower::allocate_stand_in(where_, view, dtype, "this operation", analyzer_, before_);
    const ir::Buffer wide =
        make_buffer(view->buffer->name + "_wide", ir::Space::global, dtype, root_of(view)->shape, where_);
    before_.push_back(ir::make(where_, ir::Allocate{wide}));
    return rerooted(view, whole(wide));
  }

  void copy_in(ir::View& view, const ir::Expr& outside) {
    const ir::View wide = stand_in_for(view, outside.dtype());
    before_.push_back(ir::make(where_, ir::Copy{view, wide, outside}));
    view = wide;
  }

  void widen_source(ir::View& view) {
    if (is_storage_only(view->dtype)) copy_in(view, convert(ir::Scalar{view->dtype, 0}, ir::wider_type(view->dtype)));
  }

  template <class Node>
  void finish(Node node, ir::Block& out) {
    const bool has_temporaries = !in_kernel_ && !before_.empty();
    ir::Block all = std::exchange(before_, {});
    all.push_back(ir::make(where_, std::move(node)));
    append(all, std::exchange(after_, {}));
    // The scope ends their lives.
    has_temporaries ? out.push_back(ir::make(where_, ir::Scope{ir::make_label("widened"), std::move(all)}))
                    : append(out, all);
  }

  Location where_;
  bool in_kernel_ = false;
  ir::Block before_;
  ir::Block after_;
};

}  // namespace

ir::Block widen_operands(const ir::Block& body) {
  if (!lower::Packing(body).is_needed()) return body;
  lower::Analyzer analyzer;
  return OperandWidener(analyzer).rewrite_block(body);
}

}  // namespace tilepp::ops
