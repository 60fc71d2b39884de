#pragma once

#include "lower/lowering.h"

namespace tilepp::lower {

/// A copy between a box of a tensor and a whole shared tile, by the tensor memory accelerator.
class TensorTransfer {
 public:
  /// Nothing unless the kernel uses wgmma, may use TMA, and TMA would give exactly this copy.
  static std::optional<TensorTransfer> plan(const ir::View& global, const ir::Buffer& tile, Lowering& lowering);

  /// A store may not start before the tensor, and is clipped at whole pieces of 16 bytes.
  bool can_store(const Analyzer& analyzer) const;
  /// Whether each block of a pair can fetch half of it.
  bool can_split() const;

  /// One thread's code to fill stage `stage` of `stages`, which is the tile with a leading axis, and to count the bytes
  /// on `barrier`. With `half`, this block's rank in its pair, it fetches that half for both blocks.
  ir::Block load(const Location& where, const ir::Buffer& stages, const ir::Expr& stage, const ir::Expr& barrier,
                 const ir::Expr& half, Lowering& lowering) const;
  /// One thread's code to start writing the tile out, as a bulk group.
  ir::Block store(const Location& where, Lowering& lowering) const;

 private:
  struct Box {
    ir::Expr map;
    ir::Expr byte_offset;
    std::vector<ir::Expr> coordinates;  ///< Innermost first.
  };

  std::vector<Box> boxes(const ir::Buffer& tile, const ir::Expr& half, Lowering& lowering) const;

  ir::Buffer tensor_;
  ir::Buffer tile_;
  std::vector<ir::Expr> origin_;
  int row_axis_ = -1;  ///< The tensor's axis along the tile's rows.
  int64_t rows_ = 1;
  int64_t columns_ = 0;
  int panel_bytes_ = 0;  ///< 0 for a plain row-major tile.
};

}  // namespace tilepp::lower
