#pragma once

#include "ir/stmt.h"

namespace tilepp::lower {

/// Statements that multiply each scaled operand of `gemm` by its scales into a plain tile, and make an ordinary gemm of
/// the tiles. They take a long K a part at a time.
ir::Block unpack_scaled(const Location& where, const ir::Gemm& gemm);

}  // namespace tilepp::lower
