#pragma once

// T.gemm on whole tensors with T.scaled, traced at host level.

#include "ir/stmt.h"
#include "ops/tiling.h"

namespace tilepp::ops {

/// Makes `gemm` with `result` in the place of its own. That has elements, and overlaps no operand.
void scaled_gemm(Builder& T, const ir::Gemm& gemm, const Region& result);

}  // namespace tilepp::ops
