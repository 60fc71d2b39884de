#pragma once

// Kernels that follow each other, in launches of their own or as the phases of one cooperative launch.

#include "ops/tiling.h"

namespace tilepp::ops {

struct Phase {
  Expr blocks;
  KernelOptions options;
  /// It must not end its block with T.Continue.
  std::function<void(const Expr& block)> trace;
};

void launch(Builder& T, const Phase& phase);
/// With the options of the last, and a barrier of the whole grid before each but the first.
void launch_together(Builder& T, const std::vector<Phase>& phases);

}  // namespace tilepp::ops
