#pragma once

// Gemms whose scales the tensor cores apply: MXFP8, MXFP4 and NVFP4. Scales are seen as (X, groups), like operands.
//
// tcgen05.cp wants their tile in pieces of 128 rows and 4 groups. A piece has 32 lines of 16 bytes, and line `l` has
// the rows `l`, `l + 32`, `l + 64` and `l + 96`. The pieces of the same groups follow each other.

#include "lower/lowering.h"

namespace tilepp::lower {

inline constexpr int scale_piece_rows = 128;
inline constexpr int scale_piece_groups = 4;

/// What the gemm lacks for a block-scaled instruction of any family; null if nothing.
const char* objection_to_block_scales(const ir::Gemm& gemm);

/// The scales in a tile that the target's instructions can read: their own if that can be one, or else a copy.
ir::View arrange_scales(const Location& where, const ir::View& scales, Lowering& lowering, ir::Block& out);

/// Of one row, in the 32 bytes of K that an instruction takes.
int scales_per_step(const ir::TileGemm& gemm);

}  // namespace tilepp::lower
