#pragma once

// The plans that the tuner has found for gemms of whole tensors. The disk cache holds one list for each architecture.

#include "ops/gemm_plan.h"

namespace tilepp::compile {

std::vector<ops::GemmWinner> gemm_winners(const Target& target);
/// It replaces an earlier winner of the same gemm.
void remember(const ops::GemmWinner& winner, const Target& target);

}  // namespace tilepp::compile
