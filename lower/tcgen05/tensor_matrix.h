#pragma once

// A matrix in tensor memory, and its way to and from a fragment.

#include "lower/lowering.h"

namespace tilepp::lower {

struct TensorMatrix {
  /// Room for `fragment`, whose 16-bit elements go two to a word.
  TensorMatrix(const ir::Buffer& source, const ir::TensorSlabs& shape);

  /// Of word `column` in `row`, which is a multiple of 16, for an instruction that makes the accesses of `mask`.
  ir::Expr address(const ir::Expr& row, const ir::Expr& column, unsigned mask) const;
  /// Each thread's code, which ends once the fragment has arrived.
  ir::Block move(const Location& where, bool stores, const Lowering& lowering) const;

  ir::Buffer fragment;
  ir::TensorSlabs slabs;
  int64_t words;     ///< In a row.
  ir::Buffer cells;  ///< Stages by columns.
};

/// The issuer's code for the gemm. `a` is null if that is in a tile. Scales get cells of their own, which go to
/// `allocations`.
ir::Block issue_gemm(const ir::Stmt& gemm, const TensorMatrix& accumulator, const ir::Expr& accumulates,
                     const TensorMatrix* a, const Lowering& lowering, ir::Block& allocations);

}  // namespace tilepp::lower
