#pragma once

#include "ir/stmt.h"
#include "ops/tiling.h"

namespace tilepp::ops {

/// Traces a copy of the code of a combiner or a predicate.
Values apply(Builder& T, const ir::Combiner& function, const Values& left, const Values& right = {});

/// The combiner of a scan or a reduction, over tuples of accumulators and with an identity. Argmax adds an index to the
/// tuple, and a combiner without an identity a flag.
class Monoid {
 public:
  Monoid(Builder& T, const ir::Combiner& given, const std::vector<ir::View>& sources,
         const std::vector<ir::View>& destinations);
  /// Adds tuples of these dtypes.
  Monoid(Builder& T, const std::vector<DType>& summed);

  std::vector<DType> dtypes() const;
  /// Of a tuple, in registers. A flag beside other values takes next to nothing.
  int bytes() const;
  bool commutes() const { return given_.kind != ir::Combiner::Kind::custom || is_sum_; }
  /// With its operands swapped, so that a reduction gives what a reverse scan ends with.
  Monoid flipped() const;
  /// With a last value, a flag that says to forget all that came before.
  Monoid restarting() const;

  // Scalar code.

  Values identity() const;
  Values operator()(const Values& left, const Values& right) const { return apply(*T_, spelled_, left, right); }
  /// The same, where all of `right` lies after all of `left`.
  Values then(const Values& left, const Values& right) const;
  /// The identity unless they are `inside`. Argmax takes `position` as their index.
  Values accumulators_of(const Values& elements, const Expr& inside, const Expr& position) const;
  /// The elements at `indices`, or the identity if they are outside.
  Values read(const Regions& sources, const Values& indices, const Expr& position = 0) const;
  /// `total` with argmax's index counted from `start`.
  Values counted_from(const Expr& start, const Values& total) const;
  /// With `onto_old`, the destinations' old values are the leftmost operand.
  void write(const Regions& destinations, const Values& indices, const Values& totals, bool onto_old = false) const;

  /// In T.Threads: the values of a warp's lanes in their order. Only the first lane gets the result.
  Values total_of_lanes(Values values) const;

  // In a block.

  Regions allocate(const Extents& shape, std::string_view name) const;
  /// These take fragments of accumulators. A reduction takes matrices, and may change them.
  void scan(const Regions& values, int axis, bool reverse, bool exclusive) const;
  void reduce(const Regions& values, const Regions& totals, int axis, bool clear = true) const;
  /// The user's own scan, of any regions.
  void scan_regions(const Regions& sources, const Regions& destinations, int axis, bool reverse, bool exclusive) const;

 private:
  void reduce_to_highest(const Regions& values, const Regions& totals, int axis) const;
  ir::Combiner combiner_of_accumulators() const;

  Builder* T_;
  ir::Combiner given_;
  ir::Combiner spelled_;
  bool is_sum_ = false;
};

/// The elements of `regions` at one place.
Values elements_at(const Regions& regions, const Values& indices);
void store_at(const Regions& regions, const Values& indices, const Values& values);
Values either_of(const Expr& condition, const Values& if_true, const Values& if_false);

}  // namespace tilepp::ops
