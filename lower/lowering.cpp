#include "lower/lowering.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "ir/visit.h"

namespace tilepp::lower {

using namespace ir;

namespace {

class PlacementRecorder : public Rewriter {
 public:
  explicit PlacementRecorder(Lowering& lowering) : lowering_(lowering) {
    for (const SharedTile& tile : lowering.tiles) offsets_[tile.buffer] = tile.offset;
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* allocation = stmt.as<Allocate>();
    if (!allocation) return out.push_back(stmt.as<Parallel>() || stmt.as<Threads>() ? stmt : rewrite_fields(stmt));
    const Buffer& buffer = allocation->buffer;
    Placement placement = allocation->placement;
    reconcile(lowering_.fragment_layouts, buffer, placement.layout);
    reconcile(lowering_.swizzles, buffer, placement.swizzle);
    if (placement.order) lowering_.tile_orders.try_emplace(buffer, placement.order);
    if (lowering_.tile_orders.contains(buffer)) placement.order = lowering_.tile_orders.at(buffer);
    reconcile(lowering_.atom_tiles, buffer, placement.in_swizzle_atoms);
    reconcile(lowering_.warp_tiles, buffer, placement.is_split_by_warp);
    if (offsets_.contains(buffer)) placement.offset = offsets_.at(buffer);
    out.push_back(placement == allocation->placement ? stmt
                                                     : make(stmt.where(), Allocate{buffer, std::move(placement)}));
  }

 private:
  template <class Value>
  static void reconcile(std::unordered_map<Buffer, Value>& index, const Buffer& buffer,
                        std::optional<Value>& recorded) {
    if (recorded) index.try_emplace(buffer, *recorded);
    if (const auto found = index.find(buffer); found != index.end()) recorded = found->second;
  }
  static void reconcile(std::unordered_set<Buffer>& index, const Buffer& buffer, bool& recorded) {
    if (recorded) index.insert(buffer);
    recorded = index.contains(buffer);
  }

  Lowering& lowering_;
  std::unordered_map<Buffer, int> offsets_;
};

}  // namespace

void Lowering::record_placements() { program = PlacementRecorder(*this).rewrite_block(program); }

void Lowering::place_like(const Buffer& tile, const Buffer& model) {
  if (swizzles.contains(model)) swizzles[tile] = Swizzle(swizzles.at(model));
  if (tile_orders.contains(model)) tile_orders.emplace(tile, tile_orders.at(model));
  if (atom_tiles.contains(model)) atom_tiles.insert(tile);
}

bool has_tensor_memory_gemms(const Block& block) { return contains<TileGemm>(block, &TileGemm::uses_tensor_memory); }

bool has_pipelines(const Block& block) {
  return contains<For>(block, [](const For& loop) { return loop.kind == For::Kind::pipelined; });
}

Block::const_iterator find_producer(const Block& body) {
  return std::ranges::find_if(body,
                              [](const Stmt& stmt) { return stmt.as<Threads>() && stmt.as<Threads>()->producers > 0; });
}

bool Lowering::is_clustered() const { return pair_rank || contains<TensorCopy>(program, &TensorCopy::multicasts); }

void Lowering::replace_body(Block body) {
  const Kernel& old = kernel();
  program = {make(where(), Kernel{old.indices, old.grid, old.options, std::move(body)})};
}

int Lowering::alignment_of(const Buffer& buffer) const {
  if (buffer->space == Space::global) return aligned_tensors.contains(buffer) ? 16 : size_of(buffer->dtype);
  if (const auto order = tile_orders.find(buffer); order != tile_orders.end()) return order->second->run_bytes;
  const auto found = swizzles.find(buffer);
  return found != swizzles.end() && found->second.bits > 0 ? std::min(16, 1 << found->second.base) : 16;
}

int registers_at_launch(int threads) { return std::min(65536 / threads / 8 * 8, 248); }

}  // namespace tilepp::lower
