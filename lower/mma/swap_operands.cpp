// An instruction has 16 or 64 rows, but as few as 8 columns. So a product of few rows, as in decoding, is made as its
// transpose: c' = b' a'. All other uses of its accumulator see that through a transposing view.

#include "analysis/region.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/mma/block_scales.h"
#include "lower/mma/operand.h"
#include "lower/mma/plan_gemms.h"
#include "lower/mma/unpack_scaled.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

Scaling with_flipped_scales(Scaling scaling) {
  for (View& scales : scaling.scales) scales = flipped(scales);
  return scaling;
}

bool may_use_tcgen05_scales(const Gemm& gemm, const Lowering& lowering) {
  Block unused;
  return lowering.target.has(feature::tcgen05) && lowering.kernel().options.tensor_memory &&
         lowering.group.size % warpgroup_size == 0 &&
         !objection_to_block_scales(with_float8_operands(lowering.where(), gemm, unused));
}

bool gains_by_swapping(const Gemm& gemm, const Lowering& lowering) {
  if (!is_whole_fragment(gemm.c) || gemm.b->buffer->space != Space::shared || gemm.hints.warps_along_m > 0)
    return false;
  const int64_t rows = extent_of(gemm.c, 0);
  const int64_t columns = extent_of(gemm.c, 1);
  if (may_use_tcgen05_scales(gemm, lowering))
    return !suits_tcgen05_scales(rows, columns) && suits_tcgen05_scales(columns, rows);
  const auto [a_type, b_type] = unpacked_types(gemm);
  if (a_type != b_type || !is_float(a_type) || size_of(a_type) != 2) return false;
  if (rows > 1 && rows <= 8 && columns % 16 == 0) return true;
  const int groups = lowering.group.size / warpgroup_size;
  return (lowering.target.has(feature::wgmma) || lowering.target.has(feature::tcgen05)) &&
         lowering.group.size % warpgroup_size == 0 && gemm.a->buffer->space == Space::shared && rows % 8 == 0 &&
         rows % 64 != 0 && columns % (64 * groups) == 0 && extent_of(gemm.a, 1) % 16 == 0;
}

class OperandSwapper : public Rewriter {
 public:
  explicit OperandSwapper(std::unordered_map<Buffer, Buffer> transposes) : transposes_(std::move(transposes)) {}

  View rewrite_view(const View& view) override {
    const auto found = view->base ? transposes_.end() : transposes_.find(view->buffer);
    return found == transposes_.end() ? Rewriter::rewrite_view(view) : transposed(whole(found->second));
  }

  void rewrite_stmt(const Stmt& original, Block& out) override {
    if (const auto* allocation = original.as<Allocate>(); allocation && transposes_.contains(allocation->buffer))
      return out.push_back(make(original.where(), Allocate{transposes_.at(allocation->buffer)}));
    const Stmt stmt = rewrite_fields(original);
    if (!original.as<Gemm>() || !transposes_.contains(original.as<Gemm>()->c->buffer)) return out.push_back(stmt);
    const Gemm& gemm = *stmt.as<Gemm>();
    out.push_back(
        make(stmt.where(), Gemm{flipped(gemm.b), flipped(gemm.a), flipped(gemm.c), gemm.clear, gemm.tf32, gemm.hints,
                                with_flipped_scales(gemm.b_scaling), with_flipped_scales(gemm.a_scaling)}));
  }

 private:
  std::unordered_map<Buffer, Buffer> transposes_;
};

}  // namespace

void swap_operands(Lowering& lowering) {
  if (!contains<Gemm>(lowering.program)) return;
  const FragmentGroups groups(lowering.program);
  std::unordered_map<Buffer, Buffer> transposes;
  for_each_stmt(lowering.program, [&](const Stmt& stmt) {
    const auto* gemm = stmt.as<Gemm>();
    if (!gemm || !static_shape(gemm->a->shape) || !is_whole_fragment(gemm->c)) return;
    if (!std::ranges::all_of(groups.gemms_with(*gemm),
                             [&](const Gemm& other) { return gains_by_swapping(other, lowering); }))
      return;
    const Buffer& own = gemm->c->buffer;
    transposes.try_emplace(
        own, make_buffer(own->name, Space::fragment, own->dtype, {own->shape[1], own->shape[0]}, own->where));
  });
  // The user's layout stays, and so does a fragment that is also viewed in another shape.
  for_each_stmt(lowering.program, [&](const Stmt& stmt) {
    if (const auto* annotate = stmt.as<Annotate>()) transposes.erase(annotate->buffer);
  });
  struct ReshapeFinder : Rewriter {
    std::unordered_set<Buffer> reshaped;
    View rewrite_view(const View& view) override {
      if (view->kind == ViewNode::Kind::reshape) reshaped.insert(view->buffer);
      return Rewriter::rewrite_view(view);
    }
  } finder;
  if (!transposes.empty()) finder.rewrite_block(lowering.program);
  std::erase_if(transposes, [&](const auto& entry) { return finder.reshaped.contains(entry.first); });
  if (!transposes.empty()) lowering.program = OperandSwapper(std::move(transposes)).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
