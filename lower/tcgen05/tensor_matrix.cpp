#include "lower/tcgen05/tensor_matrix.h"

#include <numeric>

#include "analysis/region.h"
#include "lower/mma/block_scales.h"
#include "lower/mma/operand.h"
#include "lower/mma/plan_tcgen05.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Of 8 columns, in one move.
constexpr int most_moved_tiles = 8;
constexpr int scale_piece_columns = 4;

Stmt written_out(const Location& where, const Variable& index, int64_t count, Block body) {
  return counted_loop(where, index, constant(count), std::move(body), For::Kind::unrolled);
}

/// The first element of the warp's `row_tile` of 16 rows.
Position corner_of(const Layout& layout, Expr row_tile, const ThreadGroup& group) {
  Position corner(layout, group);
  for (const int axis : {0, 1}) {
    for (int level = 0; level < std::ssize(layout.axes[axis]); ++level) {
      const Digit& digit = layout.axes[axis][level];
      const bool counts_tiles = axis == 0 && level >= 2 && digit.in_registers();
      if (level < 2 || digit.in_registers())
        corner = corner.with(axis, level, counts_tiles ? row_tile % digit.size : constant(0));
      if (counts_tiles) row_tile = row_tile / digit.size;
    }
  }
  return corner;
}

/// Appends the copies of a tile of scales to new cells, and gives the address of those.
Expr copy_scales(const Location& where, const View& scales, const Lowering& lowering, Block& allocations, Block& out) {
  constexpr int units_in_8_lines = 8;
  const int64_t rows = extent_of(scales, 0);
  const int64_t groups = extent_of(scales, 1);
  const int64_t down = padded_scale_rows(rows) / scale_piece_rows;
  const int64_t pieces = down * groups / scale_piece_groups;
  const Buffer cells =
      allocate(where, scales->buffer->name, Space::tensor, u32, {1, pieces * scale_piece_columns}, allocations);
  const Variable piece = make_variable("piece");
  const Expr first = address_of(pointer_to(cells, constant(0)), reads | writes);
  const Expr stage = normalize(scales).origin / (rows * groups);
  const Expr start =
      stage * (lowering.tile_orders.at(scales->buffer)->span / 16) +
      scale_piece_start(rows, groups, Expr(piece) % down * scale_piece_rows, Expr(piece) / down * scale_piece_groups) /
          16;
  const CopyScales copy{first + cast(Expr(piece) * scale_piece_columns, u32),
                        {descriptor_start(scales->buffer) + cast(start, u32), constant(units_in_8_lines, u32)},
                        static_cast<bool>(lowering.pair_rank)};
  out.push_back(written_out(where, piece, pieces, {make(where, copy)}));
  return first;
}

}  // namespace

TensorMatrix::TensorMatrix(const Buffer& source, const TensorSlabs& shape)
    : fragment(source),
      slabs(shape),
      words(*as_integer(source->shape[1]) * size_of(source->dtype) / 4),
      cells(make_buffer(source->name, Space::tensor, u32,
                        constants({1, tensor_columns(shape, *as_integer(source->shape[0]), words)}), source->where)) {}

Expr TensorMatrix::address(const Expr& row, const Expr& column, unsigned mask) const {
  const int64_t width = slabs.folds ? words / 2 : words;
  const Expr lane = slabs.rows == 128 ? row % 128 : row % 64 * 2 + column / width * 16;
  return address_of(pointer_to(cells, constant(0)), mask) +
         cast(lane * (1 << 16) + row / slabs.rows * width + column % width, u32);
}

Block TensorMatrix::move(const Location& where, bool stores, const Lowering& lowering) const {
  const Layout& layout = lowering.fragment_layouts.at(fragment);
  const int size = size_of(fragment->dtype);
  const int column_tiles = layout.select({1}).registers() / 2;
  const auto together = static_cast<int>(
      std::gcd<int64_t>(std::gcd(column_tiles, most_moved_tiles), slabs.folds ? words / 16 : most_moved_tiles));
  const Variable row = make_variable("m");
  const Variable piece = make_variable("n");
  const Position corner = corner_of(layout, row, lowering.group);
  const Expr first_tile = Expr(piece) * together;
  TensorMove instruction{
      stores, size,
      address(corner.coordinate(0), (corner.coordinate(1) + first_tile * 8) / (4 / size), stores ? writes : reads)};
  for (int tile = 0; tile < together; ++tile) {
    const std::vector<Pointer> elements = AccumulatorShare::tile(fragment, column_tiles, row, first_tile + tile);
    for (int i = 0; i < 4; i += 4 / size)
      instruction.words.push_back({fragment, elements[i].offset, size, size == 4 ? fragment->dtype : u32});
  }
  const Stmt pieces = written_out(where, piece, column_tiles / together, {make(where, std::move(instruction))});
  // Only an A has copies, in warpgroups that share its rows.
  return {guarded(where, corner.is_first_copy(),
                  {written_out(where, row, layout.select({0}).registers() / 2, {pieces}),
                   make(where, Fence{stores ? Fence::Kind::tensor_stores : Fence::Kind::tensor_loads})})};
}

Block issue_gemm(const Stmt& stmt, const TensorMatrix& accumulator, const Expr& accumulates, const TensorMatrix* a,
                 const Lowering& lowering, Block& allocations) {
  const Location& where = stmt.where();
  const TileGemm& gemm = *stmt.as<TileGemm>();
  const int64_t rows = extent_of(gemm.a, 0);
  const Variable step = make_variable("k");
  const Variable slab = make_variable("m");
  const Variable piece = make_variable("n");
  const Expr k = Expr(step) * step_elements(gemm.operand_type);
  const Expr row = Expr(slab) * gemm.slabs.rows;
  const Expr column = Expr(piece) * gemm.columns;
  const auto [a_type, b_type] = instruction_types(gemm);
  TensorMma mma{.a_type = a_type,
                .b_type = b_type,
                .rows = gemm.slabs.rows,
                .columns = gemm.columns,
                .accumulator = accumulator.address(row, column, reads | writes),
                .accumulates = cast(either(0 < Expr(step), accumulates), u32),
                .a_address = a ? a->address(row, k / 2, reads) : Expr(),
                .a = a ? MatrixDescriptor() : describe_operand(gemm.a, row, k, lowering),
                .b = describe_operand(transposed(gemm.b), column, k, lowering),
                .in_pair = static_cast<bool>(lowering.pair_rank)};
  Block out;
  if (gemm.a_scaling.is_set()) {
    const int count = scales_per_step(gemm);
    const Expr group = Expr(step) * count;
    const auto address_of_scales = [&](const View& scales, const Expr& x) {
      return copy_scales(where, scales, lowering, allocations, out) +
             cast((group / scale_piece_groups * padded_scale_rows(extent_of(scales, 0)) + x) / 32, u32);
    };
    mma.scales = {count, gemm.a_scaling.scale_type, address_of_scales(gemm.a_scaling.scales[0], row),
                  address_of_scales(transposed(gemm.b_scaling.scales[0]), column),
                  cast(group % scale_piece_groups, u32)};
  }
  const Stmt pieces = written_out(where, piece, accumulator.words / gemm.columns, {make(where, std::move(mma))});
  out.push_back(written_out(where, step, extent_of(gemm.a, 1) / step_elements(gemm.operand_type),
                            {written_out(where, slab, rows / gemm.slabs.rows, {pieces})}));
  return out;
}

}  // namespace tilepp::lower
