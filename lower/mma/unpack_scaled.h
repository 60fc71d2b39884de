#pragma once

#include "ir/stmt.h"

namespace tilepp::lower {

/// Statements that multiply each scaled operand of `gemm` by its scales into a plain tile, and make an ordinary gemm of
/// the tiles. They take a long K a part at a time.
ir::Block unpack_scaled(const Location& where, const ir::Gemm& gemm);
/// The dtypes of that ordinary gemm's operands.
std::pair<DType, DType> unpacked_types(const ir::Gemm& gemm);

/// For a product of 4-bit by 8-bit floats: the same with the former in a tile of f8e4m3, which `out` fills.
ir::Gemm with_float8_operands(const Location& where, ir::Gemm gemm, ir::Block& out);

}  // namespace tilepp::lower
