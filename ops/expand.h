#pragma once

#include <functional>

#include "ir/function.h"
#include "ops/gemm_plan.h"
#include "ops/scan_tiles.h"
#include "target/target.h"

namespace tilepp::ops {

/// What measurements may change. None of it changes a result, beyond rounding.
struct Tuning {
  ScanTiles scan_tiles = {};
  /// Called only for a program that has a gemm at host level.
  std::function<std::vector<GemmWinner>()> gemm_winners = [] { return std::vector<GemmWinner>(); };
};

/// Replaces each operation on regions at host level by kernels, and by the host code that picks among them by shape at
/// launch; and each library call in a kernel by plain statements. All of that takes the operation's source location.
ir::Function expand_operations(const ir::Function& function, const Target& target, const Tuning& tuning = {});

}  // namespace tilepp::ops
