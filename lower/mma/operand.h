#pragma once

// How tensor-core instructions find their operands. Both are seen as (X, K): A as it is, and B transposed.

#include "lower/layout/position.h"
#include "lower/shared/swizzle_atoms.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

/// Every instruction takes this many bytes along K.
inline constexpr int step_bytes = 32;
/// An instruction that loses bits has its sums promoted after this much of K.
inline constexpr int64_t max_lossy_depth = 128;

inline int step_elements(DType type) { return step_bytes / size_of(type); }
inline int64_t extent_of(const ir::View& view, int axis) { return *ir::as_integer(view->shape[axis]); }
inline bool is_float8(DType type) { return type == f8e4m3 || type == f8e5m2; }
/// The transpose, without a second level where it undoes one.
inline ir::View flipped(const ir::View& view) {
  return view->kind == ir::ViewNode::Kind::transpose ? view->base : transposed(view);
}

/// The dtype in which `gemm` multiplies the elements of `operand`. 8-bit operands may differ from each other.
inline DType multiplied_type(const ir::TileGemm& gemm, const ir::View& operand) {
  return size_of(gemm.operand_type) == 1 ? operand->dtype : gemm.operand_type;
}

/// The dtypes of A and B, as the instruction names them.
inline std::pair<DType, DType> instruction_types(const ir::TileGemm& gemm) {
  if (gemm.a_scaling.is_set()) return {gemm.a_scaling.element_type, gemm.b_scaling.element_type};
  return {multiplied_type(gemm, gemm.a), multiplied_type(gemm, gemm.b)};
}

/// What a product in tf32 lacks for wgmma or tcgen05; null if nothing.
const char* objection_to_tf32(const ir::Gemm& gemm, const Lowering& lowering);

/// An operand that wgmma and tcgen05 can read from shared memory.
struct SharedOperand {
  SwizzleAtoms atoms;
  bool is_k_major;  ///< K runs along the tile's rows.

  /// Nothing unless every piece of `x_step` along X can be described.
  static std::optional<SharedOperand> of(const ir::View& operand, int64_t x_step, Lowering& lowering);
};

/// What SharedOperand asks of the operand's tile, for a remark.
std::string what_tiles_need(const ir::View& operand);
/// Gives the tiles of operands that SharedOperand accepts their order. `a` may be a fragment, and `b` is (K, N).
void adopt_operands(const ir::View& a, int rows, const ir::View& b, int columns, Lowering& lowering);
/// The piece from (x, k) on, of an operand that was adopted.
ir::MatrixDescriptor describe_operand(const ir::View& operand, const ir::Expr& x, const ir::Expr& k,
                                      const Lowering& lowering);
/// What a descriptor's low word has for the tile's first byte.
ir::Expr descriptor_start(const ir::Buffer& tile);

/// A warp's share of an accumulator.
class AccumulatorShare {
 public:
  AccumulatorShare(const ir::TileGemm& gemm, const Lowering& lowering);

  /// Which part of M, N or K the warp, or for wgmma its warpgroup, has.
  const ir::Expr& part(int axis) const { return parts_[axis]; }
  /// A thread's four elements of an instruction's tile, in the instruction's order. `array` has `columns` tiles a row.
  static std::vector<ir::Pointer> tile(const ir::Buffer& array, int columns, const ir::Expr& row_tile,
                                       const ir::Expr& column_tile);

  int row_tiles;     ///< Of 16 rows.
  int column_tiles;  ///< Of 8 columns.
  int64_t steps;     ///< Along K.

 private:
  ir::Expr parts_[3];
};

/// Appends code that fills a new local array with what one step along K needs of `blocks` blocks of 8 along X, starting
/// at `first_x`. Word `2 * block + half` holds the block's first or second 16 bytes of K; an f64 is two words.
class OperandLoader {
 public:
  OperandLoader(const Location& where, const ir::TileGemm& gemm, const Registers& registers, Lowering& lowering)
      : where_(where), gemm_(gemm), registers_(registers), lowering_(lowering) {}

  ir::Buffer load_a(const ir::Expr& first_x, int blocks, const ir::Expr& step, ir::Block& out);
  ir::Buffer load_b(const ir::Expr& first_x, int blocks, const ir::Expr& step, ir::Block& out);

 private:
  struct Request;

  ir::Buffer load(const Request& request, ir::Block& out);
  bool is_wide_along(const ir::View& operand, int axis);
  void load_matrices(const Request& request, bool transposing, const ir::Buffer& words, ir::Block& out) const;
  void gather(const Request& request, const ir::Buffer& words, ir::Block& out) const;
  bool takes_k_from_registers() const;

  Location where_;
  const ir::TileGemm& gemm_;
  const Registers& registers_;
  Lowering& lowering_;
};

}  // namespace tilepp::lower
