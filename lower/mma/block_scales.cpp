#include "lower/mma/block_scales.h"

#include "analysis/region.h"
#include "lower/mma/operand.h"

namespace tilepp::lower {

using namespace ir;

namespace {

std::shared_ptr<const TileOrder> order_of_pieces(int64_t rows, int64_t groups) {
  const Variable row = make_variable("row");
  const Variable group = make_variable("group");
  const Expr r = row;
  const Expr g = group;
  const Expr piece = g / scale_piece_groups * (rows / scale_piece_rows) + r / scale_piece_rows;
  const Expr place = piece * (scale_piece_rows * scale_piece_groups) + r % 32 * 16 + r / 32 % 4 * 4 + g % 4;
  return std::make_shared<const TileOrder>(
      TileOrder{{{row, group}, place}, {rows, groups}, rows * groups, scale_piece_groups});
}

}  // namespace

const char* objection_to_block_scales(const Gemm& gemm) {
  const Scaling& a = gemm.a_scaling;
  const Scaling& b = gemm.b_scaling;
  if (!a.is_set() || !b.is_set()) return "scales for both operands";
  for (const View& view : {gemm.a, gemm.b, gemm.c, a.scales[0], b.scales[0]})
    if (std::ranges::any_of(view->shape, [](const Expr& extent) { return !(as_integer(extent) > 1); }))
      return "static extents above 1";
  const auto is_float8 = [](DType type) { return type == f8e4m3 || type == f8e5m2; };
  const bool is_float4 = a.element_type == f4e2m1 && b.element_type == f4e2m1;
  const int64_t groups = extent_of(a.scales[0], 1);
  const int64_t group = extent_of(gemm.a, 1) * (is_float4 ? 2 : 1) / groups;
  const bool is_mx =
      a.scale_type == f8e8m0 && group == 32 && (is_float4 || (is_float8(a.element_type) && is_float8(b.element_type)));
  const bool is_nvfp4 = is_float4 && a.scale_type == f8e4m3 && group == 16;
  if (!(is_mx || is_nvfp4) || b.scale_type != a.scale_type || extent_of(b.scales[0], 0) != groups)
    return "both operands in one format: MXFP8, MXFP4 or NVFP4";
  if (groups % scale_piece_groups != 0) return "a multiple of 4 groups along K";
  if (gemm.c->dtype == f64) return "sums in f32";
  for (const View& operand : {gemm.a, transposed(gemm.b)}) {
    if (operand->buffer->space != Space::shared) return "operands in shared tiles";
    if (is_float4 && as_integer(normalize(operand).strides[1]) != 1) return "K along the rows of 4-bit operands";
  }
  return nullptr;
}

View arrange_scales(const Location& where, const View& scales, Lowering& lowering, Block& out) {
  const View own = scales->kind == ViewNode::Kind::transpose && scales->base->kind == ViewNode::Kind::transpose
                       ? scales->base->base
                       : scales;
  const std::vector<int64_t> shape = *static_shape(scales->shape);
  const auto order = lowering.target.has(feature::tcgen05) ? order_of_pieces(shape[0], shape[1]) : nullptr;
  const auto earlier = lowering.tile_orders.find(own->buffer);
  const bool is_arranged = earlier != lowering.tile_orders.end() && order && earlier->second->place == order->place;
  View tile = own;
  if (own->base || own->buffer->space != Space::shared ||
      (lowering.swizzles.contains(own->buffer) && !is_arranged && (order || lowering.is_reordered(own->buffer)))) {
    tile = whole(allocate(where, own->buffer->name, Space::shared, own->dtype, shape, out));
    out.push_back(make(where, Copy{own, tile, constant(0, own->dtype)}));
  }
  lowering.swizzles.try_emplace(tile->buffer);
  if (order) lowering.tile_orders.try_emplace(tile->buffer, order);
  return tile;
}

int scales_per_step(const TileGemm& gemm) {
  return static_cast<int>(extent_of(gemm.a_scaling.scales[0], 1) * step_bytes / extent_of(gemm.a, 1));
}

}  // namespace tilepp::lower
