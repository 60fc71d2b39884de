#pragma once

// Which gemms go to tcgen05, in the order in which they stand, for as long as tensor memory lasts.

#include "lower/mma/plan_gemms.h"

namespace tilepp::lower {

/// The columns of tensor memory that a matrix of `rows` by `words` takes.
inline int64_t tensor_columns(const ir::TensorSlabs& slabs, int64_t rows, int64_t words) {
  return rows / slabs.rows * words / (slabs.folds ? 2 : 1);
}

class Tcgen05Planner {
 public:
  explicit Tcgen05Planner(Lowering& lowering) : lowering_(lowering) {}

  /// What the block, the dtype or the shapes lack; null if nothing.
  const char* objection_to_shapes(const ir::Gemm& gemm, DType type) const;
  /// Whether an A in a fragment can go to tensor memory. If not, it must be in a shared tile.
  bool can_hold_a(const ir::Gemm& gemm, DType type) const;
  /// If there is none, `lacking` says what tcgen05 needs.
  std::optional<GemmPlan> plan(const ir::Gemm& gemm, DType type, std::string& lacking) const;
  /// Takes the gemm's columns, and gives its tiles their order.
  void adopt(const ir::TileGemm& gemm);

 private:
  const ir::TileGemm* earlier_gemm_onto(const ir::View& c) const;
  int widest_piece(const ir::Gemm& gemm, DType type, const ir::TensorSlabs& slabs) const;
  int64_t new_columns(const ir::Gemm& gemm, const ir::TensorSlabs& slabs) const;

  Lowering& lowering_;
  std::unordered_map<ir::Buffer, ir::TileGemm> first_gemms_;  ///< By accumulator.
  std::unordered_set<ir::Buffer> held_operands_;
  int64_t used_columns_ = 0;
};

}  // namespace tilepp::lower
