#pragma once

// The one place where addresses are computed.

#include "analysis/analyzer.h"
#include "ir/effects.h"

namespace tilepp::lower {

/// A view, flattened: element `i` lies `unit * (origin + sum(i[k] * strides[k]))` bytes into the buffer.
struct Region {
  ir::Buffer buffer;
  DType dtype;
  int unit;  ///< The smallest element size that the view passes through.
  ir::Expr origin;
  std::vector<ir::Expr> extents;
  std::vector<ir::Expr> strides;
};

Region normalize(const ir::View& view);

bool takes_whole_axis(const ir::Cut& cut, const ir::Expr& extent);

/// One condition for an element to be inside: `0 <= index < extent`, on an axis of `level`.
struct Bound {
  ir::Expr index;
  ir::Expr extent;
  ir::View level;
  int axis;
};

/// The bounds on an element of `view`: its own first, and the buffer's last.
std::vector<Bound> bounds_of(const ir::View& view, std::vector<ir::Expr> indices);

/// How an operation reaches a region of any rank.
class AccessPtr {
 public:
  /// `mask` holds the kinds of ir::Access that the operation may make.
  AccessPtr(ir::View view, unsigned mask, bool is_guarded = true);

  /// The base, offset, extents and pitches.
  const Region& region() const { return region_; }
  ir::Pointer pointer(const std::vector<ir::Expr>& indices) const;
  /// Whether the element exists. Only global regions are guarded: elsewhere, being outside is the user's error.
  ir::Expr inside(const std::vector<ir::Expr>& indices) const;

  /// The element converted to `outside`'s dtype, or `outside`.
  ir::Expr load(const std::vector<ir::Expr>& indices, const ir::Expr& outside) const;
  /// Converts `value`, and drops it if the element is outside.
  ir::Stmt store(const Location& where, const std::vector<ir::Expr>& indices, const ir::Expr& value) const;

 private:
  ir::View view_;
  Region region_;
  unsigned mask_;
  bool is_guarded_;
};

/// False only if no element of one is an element of the other.
bool may_overlap(const ir::View& a, const ir::View& b, Analyzer& analyzer);

/// A condition under which two views of one buffer have no element in common.
ir::Expr are_apart(const ir::View& a, const ir::View& b);

/// For each axis, a constant that its extent does not exceed in a valid program; INT64_MAX if there is none.
std::vector<int64_t> capacity_of(const ir::View& view, const Analyzer& analyzer);

/// Appends the allocation of a temporary with `view`'s capacity, and returns the part of it that has `view`'s shape.
ir::View allocate_like(const Location& where, const ir::View& view, ir::Space space, DType dtype,
                       const Analyzer& analyzer, ir::Block& out);

inline bool is_whole_fragment(const ir::View& view) {
  return !view->base && view->buffer->space == ir::Space::fragment;
}

}  // namespace tilepp::lower
