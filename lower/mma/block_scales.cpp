#include "lower/mma/block_scales.h"

#include <numeric>
#include <utility>

#include "analysis/region.h"
#include "ir/rewrite.h"
#include "lower/mma/operand.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// The lanes of a warp that take neighbouring words of one row.
int lanes_in_a_row(int64_t groups) { return static_cast<int>(std::gcd<int64_t>(groups / scale_piece_groups, 8)); }

int64_t tile_span(int64_t rows, int64_t groups) {
  return (scale_piece_start(rows, groups, constant(0), constant(groups)).as<Scalar>()->integer() + 127) / 128 * 128;
}

std::shared_ptr<const TileOrder> order_of_pieces(int64_t rows, int64_t groups) {
  const Variable row = make_variable("row");
  const Variable group = make_variable("group");
  const Expr r = row;
  const Expr place = scale_piece_start(rows, groups, r, group) + r % 32 * 16 + r / 32 % 4 * 4 + Expr(group) % 4;
  return std::make_shared<const TileOrder>(
      TileOrder{{{row, group}, place}, {rows, groups}, tile_span(rows, groups), scale_piece_groups});
}

/// Whether the program reaches the tile in elements that a piece would tear apart.
bool has_wide_accesses(const Buffer& tile, const Block& program) {
  struct Finder : Rewriter {
    View rewrite_view(const View& view) override { return note(view->buffer, view->dtype), view; }
    Place rewrite_place(const Place& place) override {
      return note(buffer_of(place), dtype_of(place)), Rewriter::rewrite_place(place);
    }
    void note(const Buffer& buffer, DType dtype) {
      if (size_of(dtype) > scale_piece_groups) widely_accessed.insert(buffer);
    }
    std::unordered_set<Buffer> widely_accessed;
  } finder;
  finder.rewrite_block(program);
  return finder.widely_accessed.contains(tile);
}

}  // namespace

Expr scale_piece_start(int64_t rows, int64_t groups, const Expr& row, const Expr& group) {
  const int64_t gap = 128 / lanes_in_a_row(groups) % 128;
  return group / scale_piece_groups * (padded_scale_rows(rows) * scale_piece_groups + gap) +
         row / scale_piece_rows * (scale_piece_rows * scale_piece_groups);
}

std::optional<Layout> layout_of_scale_copy(const Parallel& loop, const Buffer& tile, const Lowering& lowering) {
  using Source = Digit::Source;
  if (!is_in_scale_pieces(tile, lowering)) return std::nullopt;
  const std::vector<int64_t>& shape = lowering.tile_orders.at(tile)->shape;
  if (shape[0] % scale_piece_rows != 0 ||
      static_shape(loop.extents) != std::vector{shape[0], shape[1] / scale_piece_groups})
    return std::nullopt;
  const int across = lanes_in_a_row(shape[1]);
  const int warps = std::gcd(lowering.group.size / warp_size, 4 * across);
  Layout layout{{{{Source::lane, 8 / across, across},
                  {Source::warp, warps, warp_size},
                  {Source::reg, 4 * across / warps},
                  {Source::lane, 4, 8}},
                 {{Source::lane, across, 1}}}};
  for (auto& digits : layout.axes) std::erase_if(digits, [](const Digit& digit) { return digit.size == 1; });
  return layout;
}

const char* objection_to_block_scales(const Gemm& gemm) {
  const Scaling& a = gemm.a_scaling;
  const Scaling& b = gemm.b_scaling;
  if (!a.is_set() || !b.is_set()) return "scales for both operands";
  for (const View& view : {gemm.a, gemm.b, gemm.c, a.scales[0], b.scales[0]})
    if (std::ranges::any_of(view->shape, [](const Expr& extent) { return !(as_integer(extent) > 1); }))
      return "static extents above 1";
  const bool is_float4 = a.element_type == f4e2m1 && b.element_type == f4e2m1;
  const int64_t groups = extent_of(a.scales[0], 1);
  const int64_t group = extent_of(gemm.a, 1) * (is_float4 ? 2 : 1) / groups;
  const bool is_mx =
      a.scale_type == f8e8m0 && group == 32 && (is_float4 || (is_float8(a.element_type) && is_float8(b.element_type)));
  const bool is_nvfp4 = is_float4 && a.scale_type == f8e4m3 && group == 16;
  if (!(is_mx || is_nvfp4) || b.scale_type != a.scale_type || extent_of(b.scales[0], 0) != groups)
    return "both operands in MXFP8 or MXFP4, or both in NVFP4";
  if (groups % scale_piece_groups != 0) return "a multiple of 4 groups along K";
  if (gemm.c->dtype == f64) return "sums in f32";
  for (const View& operand : {gemm.a, transposed(gemm.b)}) {
    if (operand->buffer->space != Space::shared) return "operands in shared tiles";
    if (is_float4 && as_integer(normalize(operand).strides[1]) != 1) return "K along the rows of 4-bit operands";
  }
  return nullptr;
}

bool is_in_scale_pieces(const Buffer& tile, const Lowering& lowering) {
  const auto found = lowering.tile_orders.find(tile);
  if (found == lowering.tile_orders.end() || found->second->shape.size() != 2) return false;
  return found->second->place == order_of_pieces(found->second->shape[0], found->second->shape[1])->place;
}

View arrange_scales(const Location& where, const View& scales, Lowering& lowering, Block& out) {
  const bool is_turned_twice =
      scales->kind == ViewNode::Kind::transpose && scales->base->kind == ViewNode::Kind::transpose;
  View tile = is_turned_twice ? scales->base->base : scales;
  const Buffer own = tile->buffer;
  const std::vector<int64_t> shape = *static_shape(scales->shape);
  const bool wants_pieces = lowering.target.has(feature::tcgen05);
  const bool suits = wants_pieces ? is_in_scale_pieces(own, lowering) ||
                                        (!lowering.swizzles.contains(own) && !has_wide_accesses(own, lowering.program))
                                  : lowering.alignment_of(own) >= scale_piece_groups;
  if (tile->base || own->space != Space::shared || !suits) {
    const View given = std::exchange(tile, whole(allocate(where, own->name, Space::shared, scales->dtype, shape, out)));
    out.push_back(make(where, Copy{given, tile, constant(0, tile->dtype)}));
  }
  if (wants_pieces) {
    lowering.swizzles.try_emplace(tile->buffer);
    lowering.tile_orders.try_emplace(tile->buffer, order_of_pieces(shape[0], shape[1]));
  }
  return tile;
}

int scales_per_step(const TileGemm& gemm) {
  return static_cast<int>(extent_of(gemm.a_scaling.scales[0], 1) * step_bytes / extent_of(gemm.a, 1));
}

}  // namespace tilepp::lower
