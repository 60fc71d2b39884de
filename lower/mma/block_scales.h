#pragma once

// Gemms whose scales the tensor cores apply: MXFP8, MXFP4 and NVFP4. Scales are seen as (X, groups), like operands.
//
// tcgen05.cp wants their tile in pieces of 128 rows and 4 groups. A piece has 32 lines of 16 bytes, and line `l` has
// the rows `l`, `l + 32`, `l + 64` and `l + 96`. The pieces of the same groups follow each other. A gap before the
// next four groups puts those in other banks, so that a warp can copy whole rows of scales without conflicts.

#include "lower/lowering.h"

namespace tilepp::lower {

inline constexpr int scale_piece_rows = 128;
inline constexpr int scale_piece_groups = 4;

/// The last piece may have rows that nothing writes, and no gemm reads.
inline int64_t padded_scale_rows(int64_t rows) {
  return (rows + scale_piece_rows - 1) / scale_piece_rows * scale_piece_rows;
}
/// For a result of that shape. Each instruction's scales start with a piece.
inline bool suits_tcgen05_scales(int64_t rows, int64_t columns) {
  return rows % scale_piece_rows == 0 && columns % (columns <= 256 ? 16 : scale_piece_rows) == 0;
}

/// What the gemm lacks for a block-scaled instruction of any family; null if nothing.
const char* objection_to_block_scales(const ir::Gemm& gemm);

/// The scales in a tile that the target's instructions can read: their own if that can be one, or else a copy.
ir::View arrange_scales(const Location& where, const ir::View& scales, Lowering& lowering, ir::Block& out);

bool is_in_scale_pieces(const ir::Buffer& tile, const Lowering& lowering);

/// Where the piece that holds (row, group) starts, in a tile of that many rows and groups.
ir::Expr scale_piece_start(int64_t rows, int64_t groups, const ir::Expr& row, const ir::Expr& group);
/// For a loop that copies a word of scales in each iteration; nothing unless it fills such a tile.
std::optional<ir::Layout> layout_of_scale_copy(const ir::Parallel& loop, const ir::Buffer& tile,
                                               const Lowering& lowering);

/// Of one row, in the 32 bytes of K that an instruction takes.
int scales_per_step(const ir::TileGemm& gemm);

}  // namespace tilepp::lower
