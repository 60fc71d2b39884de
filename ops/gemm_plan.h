#pragma once

// The ways to make a gemm of whole tensors, and what each costs by a count of waves and traffic. The costs only rank
// the plans: they find one that loses by a factor of two, and are no times.

#include <array>
#include <string>

#include "ops/tiling.h"
#include "target/target.h"

namespace tilepp::ops {

/// What is known of a gemm while it is traced.
struct GemmKind {
  DType a;
  DType b;
  DType c;
  bool a_is_column_major;
  bool b_is_column_major;
  bool tf32;

  bool operator==(const GemmKind&) const = default;
};

/// Host values. None is 0 but `k`.
struct GemmShape {
  Expr batch;
  Expr m;
  Expr n;
  Expr k;
};

struct GemmTile {
  int m;
  int n;
  int k;
  int stages;
  int threads;
};

/// The first `whole_rows` rows of tiles get a block for each tile. The steps along K of the other tiles are laid end to
/// end, `span` to a tile, and each block takes `steps` of them. That is split-K if `steps` divides `span`, and
/// otherwise stream-K. A last launch adds up each tile's parts in their order.
struct GemmPlan {
  std::string name;
  int tile;  ///< Its place in `gemm_tiles`; -1 for a GEMV.
  Expr whole_rows;
  Expr span;
  Expr steps;
  Expr cost;  ///< `never` where the plan does not apply.

  static constexpr int64_t never = int64_t{1} << 62;
};

/// The plan that was measured to be the fastest for one gemm.
struct GemmWinner {
  GemmKind kind;
  std::array<int64_t, 4> shape;  ///< As in GemmShape.
  std::string plan;
};

std::vector<GemmTile> gemm_tiles(const GemmKind& kind, const Target& target);
/// On the host. For a constant shape it traces nothing, and the plans hold constants.
std::vector<GemmPlan> gemm_plans(Builder& T, const GemmKind& kind, const GemmShape& shape, const Target& target);

}  // namespace tilepp::ops
