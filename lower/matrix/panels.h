#pragma once

// The order in which wgmma and the tensor memory accelerator want a shared tile. Its last two axes are a matrix, cut
// into panels of 128, 64 or 32 bytes of columns. Each panel is row-major and swizzled:
//
//     f16 tile {64, 128}:  [64 rows of columns 0..63][64 rows of columns 64..127]

#include "lower/lowering.h"

namespace tilepp::lower {

class Panels {
 public:
  /// The widest panels that fit `tile`; nothing if none do, or if its layout is already another.
  static std::optional<Panels> of(const ir::Buffer& tile, const Lowering& lowering);

  /// Gives the tile this layout.
  void adopt(Lowering& lowering) const;

  int bytes() const { return bytes_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return row_bytes_ / size_of(tile_->dtype); }
  /// Where row-major `offset` lies before the swizzle. Both count units of `unit` bytes.
  ir::Expr place(const ir::Expr& offset, int unit) const;

 private:
  Panels(ir::Buffer tile, int64_t rows, int64_t row_bytes, int bytes)
      : tile_(std::move(tile)), rows_(rows), row_bytes_(row_bytes), bytes_(bytes) {}

  ir::Buffer tile_;
  int64_t rows_;
  int64_t row_bytes_;
  int bytes_;
};

/// The rows that a swizzle pattern spans.
inline constexpr int panel_row_group = 8;

}  // namespace tilepp::lower
