#pragma once

// T.gemm on whole tensors, traced at host level.

#include "ops/gemm_plan.h"

namespace tilepp::ops {

/// Leading axes are a batch, which `a` or `b` may lack. `c` has elements, and overlaps neither.
struct GemmJob {
  Region a;
  Region b;
  Region c;
  bool clear;
  bool tf32;
};

/// What plans and winners go by.
std::pair<GemmKind, GemmShape> classify(Builder& T, const GemmJob& job);

/// Takes the plan of a winner for its shape, and otherwise the one that costs the least.
void gemm(Builder& T, const GemmJob& job, const Target& target, const std::vector<GemmWinner>& winners);

}  // namespace tilepp::ops
