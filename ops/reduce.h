#pragma once

// Device-wide reductions, traced at host level. Blocks take whole lines if there are enough of those. Otherwise they
// take parts of lines, and a second launch combines the parts. The order depends only on the shape and the target.

#include "ops/monoid.h"
#include "target/target.h"

namespace tilepp::ops {

/// The destinations overlap no source.
struct Reduction {
  Regions sources;
  Regions destinations;
  int axis;
  Monoid monoid;
  bool clear;
};

void reduce(Builder& T, const Reduction& reduction, const Target& target);
void reduce_segments(Builder& T, const Reduction& reduction, const Region& offsets, const Target& target);

/// Lines to reduce, in groups of `width` neighbours. The functions trace scalar code.
struct ReducedLines {
  Expr groups;
  Expr width;
  Expr length;
  /// Whether neighbours in memory lie along a line; otherwise they lie in neighbouring lines.
  bool are_rows;
  /// The identity past the end of a line.
  std::function<Values(const Expr& group, const Expr& line, const Expr& position)> read;
  std::function<void(const Expr& group, const Expr& line, const Values& total)> write;
  /// A block takes at least so many rows, which may then share what they read.
  int least_rows = 1;
};

void reduce_lines(Builder& T, const ReducedLines& lines, const Monoid& monoid, const Target& target);

}  // namespace tilepp::ops
