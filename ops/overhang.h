#pragma once

// A slice may overhang its tensor. Sorts put the elements outside last, but no key is left over for that: all of them
// may be real values. So those elements get the last key, and a line's entries are ranked with the real ones first,
// which then win every tie. The real elements of a line are always one run.

#include <tilepp/dsl.h>

namespace tilepp::ops {

/// The lines of a region along one axis, numbered in row-major order.
struct Lines {
  Lines(const Region& region, int along);

  std::vector<Expr> indices(const Expr& line, const Expr& position) const;

  int axis;
  Expr length;
  std::vector<Expr> others;  ///< The shape without the axis.
};

/// The functions trace scalar code.
class Overhang {
 public:
  Overhang(Builder& T, const Region& source, Lines lines);
  /// For elements that are known to be inside.
  Overhang(Builder& builder, Lines lines) : T(builder), lines_(std::move(lines)) {}

  /// Whether any element may be outside.
  bool is_possible() const { return is_possible_; }
  Expr is_real(const Expr& line, const Expr& position) const;
  /// The position of the line's entry number `rank`.
  Expr position_of(const Expr& line, const Expr& rank) const;

 private:
  /// Whether `position` lies before the line's real elements; or with `after`, behind them.
  Expr lies_beyond(const Expr& line, const Expr& position, bool after) const;
  /// The first position that is not before the real elements; or with `after`, the first behind them.
  Expr search(const Expr& line, bool after) const;

  Builder& T;
  Region source_;
  Lines lines_;
  bool is_possible_ = false;
  bool may_start_outside_ = false;
};

}  // namespace tilepp::ops
