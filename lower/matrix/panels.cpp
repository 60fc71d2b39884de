#include "lower/matrix/panels.h"

#include <bit>
#include <numeric>

namespace tilepp::lower {

using namespace ir;

std::optional<Panels> Panels::of(const Buffer& tile, const Lowering& lowering) {
  if (tile->space != Space::shared || tile->shape.size() < 2) return std::nullopt;
  if (lowering.swizzles.contains(tile) && !lowering.paneled_tiles.contains(tile)) return std::nullopt;
  const std::vector<int64_t> shape = *static_shape(tile->shape);
  const int64_t rows = shape[shape.size() - 2];
  const int64_t row_bytes = shape.back() * size_of(tile->dtype);
  const int bytes = static_cast<int>(std::gcd<int64_t>(row_bytes, 128));
  if (rows % panel_row_group != 0 || bytes < 32) return std::nullopt;
  return Panels(tile, rows, row_bytes, bytes);
}

void Panels::adopt(Lowering& lowering) const {
  lowering.paneled_tiles.insert(tile_);
  lowering.swizzles[tile_] = {std::countr_zero(static_cast<unsigned>(bytes_ / 16)), 4, 3};
}

Expr Panels::place(const Expr& offset, int unit) const {
  if (row_bytes_ == bytes_) return offset;
  const int64_t row = row_bytes_ / unit;
  const int64_t width = bytes_ / unit;
  const Expr line = offset / row;
  const Expr column = offset % row;
  return line / rows_ * (rows_ * row) + column / width * (rows_ * width) + line % rows_ * width + column % width;
}

}  // namespace tilepp::lower
