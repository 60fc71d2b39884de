// Two blocks that multiply different rows of A by the same B can do so in one instruction. Each then loads and holds
// only its half of B. One of them issues the gemms of both, so they must take the same way through the kernel.

#include "analysis/invariance.h"
#include "analysis/region.h"
#include "ir/fail.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/mma/operand.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

struct HalfTile {
  int axis;  ///< The tile's that is N.
  Buffer buffer;
};
using HalfTiles = std::unordered_map<Buffer, HalfTile>;

/// What the gemm lacks; null if nothing.
const char* add_half(const TileGemm& gemm, const Lowering& lowering, HalfTiles& halves) {
  const Buffer& tile = gemm.b->buffer;
  const int axis = gemm.b->kind == ViewNode::Kind::transpose ? 0 : 1;
  if (gemm.slabs.rows != 128 || gemm.columns != extent_of(gemm.b, 1) || gemm.columns % 32 != 0)
    return "a multiple of 128 rows, and a multiple of 32 columns up to 256";
  if ((axis == 0 ? gemm.b->base : gemm.b)->base || gemm.a->buffer == tile) return "a whole tile of its own as B";
  if (axis == 1 && gemm.columns / 2 * size_of(tile->dtype) % SwizzleAtoms::of(tile, lowering)->bytes() != 0)
    return "a B with K along its rows, or with rows of a multiple of 256 bytes";
  std::vector<Expr> shape = tile->shape;
  shape[axis] = shape[axis] / 2;
  const HalfTile half{axis, make_buffer(tile->name, Space::shared, tile->dtype, shape, tile->where)};
  return halves.try_emplace(tile, half).first->second.axis == axis ? nullptr : "each B the same way round in all gemms";
}

const char* find_halves(const Lowering& lowering, HalfTiles& halves) {
  // Only the producer stays until the other block has stopped signalling its rings.
  const KernelOptions& options = lowering.kernel().options;
  if (options.tma && (!options.warp_specialize || options.threads + warpgroup_size > max_block_threads))
    return "a producer warp";
  const Outline outline(lowering.kernel().body);
  const auto gemm_at = [&](int node) {
    const auto* gemm = outline[node].stmt.as<TileGemm>();
    return gemm && gemm->uses_tensor_memory() ? gemm : nullptr;
  };
  std::vector<int> alike = outline.exits();
  for (int node = 0; node < outline.size(); ++node) {
    if (!gemm_at(node)) continue;
    if (const char* lacking = add_half(*gemm_at(node), lowering, halves)) return lacking;
    alike.push_back(node);
  }
  for (int node = 0; node < outline.size(); ++node) {
    const auto* copy = outline[node].stmt.as<Copy>();
    for (const auto& [buffer, mask] :
         is_control(outline[node].stmt) ? own_effects(outline[node].stmt).buffers : outline[node].effects.buffers) {
      if (!halves.contains(buffer) || (gemm_at(node) && gemm_at(node)->b->buffer == buffer)) continue;
      if (!copy || copy->destination->base || copy->source->buffer->space != Space::global)
        return "a B that only whole copies from a tensor write, and only gemms read";
      alike.push_back(node);
    }
  }
  const std::vector<bool> needed = backward_slice(
      outline, Outline::root, alike, [&](int node) { return gemm_at(node) != nullptr; }, [](int) { return false; });
  for (int node = 0; node < outline.size(); ++node) {
    const auto* let = outline[node].stmt.as<Let>();
    const auto is_constant = [&](const Buffer& buffer) { return is_readable_by_any_role(outline, buffer); };
    if (needed[node] && !gemm_at(node) &&
        ((let && let->variable == lowering.cluster->index) || !std::ranges::all_of(outline[node].buffers, is_constant)))
      return "the same B, the same trips and the same branches in both";
  }
  return nullptr;
}

class TileHalver : public Rewriter {
 public:
  TileHalver(const HalfTiles& halves, Expr rank) : halves_(halves), rank_(std::move(rank)) {}

  View rewrite_view(const View& view) override {
    const auto found = view->base ? halves_.end() : halves_.find(view->buffer);
    return found == halves_.end() ? Rewriter::rewrite_view(view) : whole(found->second.buffer);
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* allocation = stmt.as<Allocate>(); allocation && halves_.contains(allocation->buffer))
      return out.push_back(make(stmt.where(), Allocate{halves_.at(allocation->buffer).buffer}));
    if (!stmt.as<Copy>() || !halves_.contains(stmt.as<Copy>()->destination->buffer))
      return out.push_back(rewrite_fields(stmt));
    Copy copy = *stmt.as<Copy>();
    const auto& [axis, half] = halves_.at(copy.destination->buffer);
    std::vector<Cut> cuts = {{constant(0), half->shape[0]}, {constant(0), half->shape[1]}};
    cuts[axis].start = rank_ * half->shape[axis];
    copy.source = sliced(copy.source, std::move(cuts));
    copy.destination = whole(half);
    out.push_back(make(stmt.where(), std::move(copy)));
  }

 private:
  const HalfTiles& halves_;
  Expr rank_;
};

}  // namespace

void pair_gemms(Lowering& lowering) {
  if (!lowering.cluster || !has_tensor_memory_gemms(lowering.program)) return;
  HalfTiles halves;
  if (const char* lacking = find_halves(lowering, halves)) {
    lowering.remarks.push_back(
        {lowering.where(), fmt::format("each block of a cluster makes its own gemms: sharing them needs {}", lacking)});
    return;
  }
  for (const auto& [tile, half] : halves) lowering.place_like(half.buffer, tile);
  lowering.pair_rank = lowering.cluster->rank;
  // No tile is left that both blocks fetch.
  lowering.cluster.reset();
  lowering.program = TileHalver(halves, lowering.pair_rank).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
