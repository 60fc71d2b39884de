#pragma once

// Which 4-bit elements share bytes, and the views of those bytes.

#include <unordered_set>

#include "analysis/analyzer.h"

namespace tilepp::lower {

/// Elements in memory share bytes. In a fragment or a local array each has a byte of its own, unless the program looks
/// at those bytes, through a view or an address.
class Packing {
 public:
  explicit Packing(const ir::Block& body);

  bool packs(const ir::Buffer& buffer) const;
  bool packs(const ir::View& view) const;
  /// Whether any value or region of the body has a storage-only dtype.
  bool is_needed() const { return is_needed_; }

 private:
  std::unordered_set<ir::Buffer> exposed_;
  bool is_needed_ = false;
};

/// The axis along which neighbours share a byte, if the view provably consists of whole bytes.
std::optional<int> paired_axis(const ir::View& view, const Analyzer& analyzer);
/// The u8 view of a view that consists of whole bytes. That axis has half its extent.
ir::View bytes_of(const ir::View& view);

/// Half of an i64, rounded by floordiv or ceildiv. Terms with even factors stay outside the division.
ir::Expr halved(const ir::Expr& value, ir::Op rounding = ir::Op::floordiv);
/// `shape` with its last extent counting bytes.
std::vector<ir::Expr> shape_in_bytes(std::vector<ir::Expr> shape);

/// A new tile or fragment of `dtype` in the shape of `view`, for `operation`. Refuses a view that may be any size.
ir::View allocate_stand_in(const Location& where, const ir::View& view, DType dtype, std::string_view operation,
                           const Analyzer& analyzer, ir::Block& out);

}  // namespace tilepp::lower
