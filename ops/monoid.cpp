#include "ops/monoid.h"

#include <algorithm>
#include <utility>

#include "dsl/access.h"
#include "dsl/values.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "lower/tile/combiner.h"

namespace tilepp::ops {
namespace {

using Kind = ir::Combiner::Kind;

std::vector<ir::View> views_of(const Regions& regions) {
  std::vector<ir::View> views;
  for (const Region& region : regions) views.push_back(dsl::unwrap(region));
  return views;
}

/// Each copy of a statement binds names of its own.
void emit_copy(Builder& T, const ir::Stmt& stmt) { dsl::emit(T.trace(), ir::Cloner().rewrite_block({stmt})[0]); }

/// For views that were made since the last statement, whose expressions may wait for a name.
std::vector<ir::View> used_views(Builder& T, const Regions& regions) {
  std::vector<ir::View> views = views_of(regions);
  for (const ir::View& view : views) T.trace().use(view);
  return views;
}

}  // namespace

Values apply(Builder& T, const ir::Combiner& function, const Values& left, const Values& right) {
  Values operands = left;
  operands.insert(operands.end(), right.begin(), right.end());
  ir::Substitution values;
  for (size_t i = 0; i < operands.size(); ++i) {
    const ir::Variable& name = i < left.size() ? function.left[i] : function.right[i - left.size()];
    values[name] = dsl::unwrap(T.trace(), T.let(T.cast(operands[i], name->dtype), name->name), {});
  }
  ir::Cloner cloner(std::move(values));
  for (const ir::Stmt& stmt : cloner.rewrite_block(function.body)) dsl::emit(T.trace(), stmt);
  Values results;
  for (const ir::Expr& result : function.results) results.push_back(T.trace().handle(cloner.rewrite_expr(result), {}));
  return results;
}

Monoid::Monoid(Builder& T, const ir::Combiner& given, const std::vector<ir::View>& sources,
               const std::vector<ir::View>& destinations)
    : T_(&T), given_(given) {
  std::vector<DType> types;
  for (size_t i = 0; i < sources.size(); ++i)
    types.push_back(accumulator_type(given.kind, sources[i]->dtype, destinations[i]->dtype));
  spelled_ = lower::spell_out({}, given, types, size_of(destinations[0]->dtype) == 8 ? i64 : u32);
}

Monoid::Monoid(Builder& T, const std::vector<DType>& summed)
    : T_(&T), given_{summed.size() == 1 ? Kind::sum : Kind::custom}, spelled_{given_.kind}, is_sum_(true) {
  for (const DType dtype : summed) {
    const ir::Variable left = spelled_.left.emplace_back(ir::make_variable("left", dtype));
    const ir::Variable right = spelled_.right.emplace_back(ir::make_variable("right", dtype));
    spelled_.results.push_back(lower::wrapping(ir::Op::add, left, right));
    spelled_.identity.push_back(ir::constant(0, dtype));
  }
}

std::vector<DType> Monoid::dtypes() const {
  std::vector<DType> types;
  for (const ir::Expr& value : spelled_.identity) types.push_back(value.dtype());
  return types;
}

int Monoid::bytes() const {
  int total = 0;
  for (const DType dtype : dtypes()) total += dtype == boolean && total > 0 ? 0 : std::max(size_of(dtype), 4);
  return total;
}

Monoid Monoid::flipped() const {
  Monoid other = *this;
  std::swap(other.spelled_.left, other.spelled_.right);
  return other;
}

Values Monoid::identity() const {
  Values values;
  for (const ir::Expr& value : spelled_.identity) values.push_back(dsl::wrap(T_->trace(), value));
  return values;
}

Monoid Monoid::restarting() const {
  Monoid other = *this;
  other.given_.kind = Kind::custom;
  other.is_sum_ = false;
  ir::Combiner& combiner = other.spelled_;
  const ir::Variable left = combiner.left.emplace_back(ir::make_variable("left", boolean));
  const ir::Variable right = combiner.right.emplace_back(ir::make_variable("right", boolean));
  if (combiner.body.empty()) {
    for (size_t i = 0; i < combiner.results.size(); ++i)
      combiner.results[i] = select(right, ir::Variable(combiner.right[i]), combiner.results[i]);
  } else {
    // The user's code must not see the elements of two segments together.
    ir::Block within = std::exchange(combiner.body, {});
    for (size_t i = 0; i < combiner.results.size(); ++i) {
      const ir::Variable result = ir::make_variable("combined", combiner.results[i].dtype(), true);
      combiner.body.push_back(ir::make({}, ir::Let{result, ir::Variable(combiner.right[i])}));
      within.push_back(ir::make({}, ir::Assign{result, std::exchange(combiner.results[i], result)}));
    }
    combiner.body.push_back(ir::guarded({}, negation(right), std::move(within)));
  }
  combiner.results.push_back(either(ir::Expr(left), right));
  combiner.identity.push_back(ir::truth(false));
  return other;
}

Values Monoid::then(const Values& left, const Values& right) const {
  if (given_.kind != Kind::argmax) return (*this)(left, right);
  return either_of(T_->let(!(right[0] <= left[0]) && left[0] == left[0], "is_higher"), right, left);
}

Values Monoid::accumulators_of(const Values& elements, const Expr& inside, const Expr& position) const {
  const Values none = identity();
  Values values;
  for (const Expr& element : elements)
    values.push_back(dsl::derive({element}, {}, [&](const std::vector<ir::Expr>& operands) {
      return lower::accumulator_of_source(given_.kind, operands[0], none[values.size()].dtype());
    }));
  values = either_of(inside, values, none);
  if (values.size() < none.size())
    values.push_back(Builder::cast(given_.kind == Kind::argmax ? position : inside, none.back().dtype()));
  return values;
}

Values Monoid::read(const Regions& sources, const Values& indices, const Expr& position) const {
  return accumulators_of(elements_at(sources, indices), are_inside(*T_, sources, indices), position);
}

Values Monoid::counted_from(const Expr& start, const Values& total) const {
  if (given_.kind != Kind::argmax) return total;
  return either_of(total[1] == identity()[1], total, {total[0], Builder::cast(total[1] - start, total[1].dtype())});
}

void Monoid::write(const Regions& destinations, const Values& indices, const Values& totals, bool onto_old) const {
  const Values none = identity();
  if (given_.kind == Kind::argmax) {
    destinations[0].at(indices) = Builder::if_then_else(totals[1] == none[1], 0U, totals[1]);
    return;
  }
  const Values old = elements_at(destinations, indices);
  Values results = totals;
  if (onto_old) {
    Values first;
    for (const Expr& value : old)
      first.push_back(dsl::derive({value}, {}, [&](const std::vector<ir::Expr>& element) {
        return lower::accumulator_of_destination(given_.kind, element[0], none[first.size()].dtype());
      }));
    if (first.size() < none.size()) first.emplace_back(true);
    std::ranges::copy((*this)(either_of(are_inside(*T_, destinations, indices), first, none), totals), results.begin());
  }
  Values stored;
  for (size_t i = 0; i < destinations.size(); ++i)
    stored.push_back(
        dsl::derive({results[i], onto_old ? old[i] : results[i]}, {}, [&](const std::vector<ir::Expr>& values) {
          return lower::result_of(given_.kind, values[0], destinations[i].dtype(), onto_old ? values[1] : ir::Expr());
        }));
  store_at(destinations, indices, stored);
}

Values Monoid::total_of_lanes(Values values) const {
  for (int distance = 1; distance < warp_size; distance *= 2) {
    Values later;
    for (const Expr& value : values) later.push_back(T_->shuffle_xor(value, distance));
    std::ranges::copy((*this)(values, later), values.begin());
  }
  return values;
}

Regions Monoid::allocate(const Extents& shape, std::string_view name) const {
  Regions fragments;
  for (const DType dtype : dtypes()) fragments.push_back(T_->alloc_fragment(shape, dtype, name));
  return fragments;
}

ir::Combiner Monoid::combiner_of_accumulators() const {
  if (given_.kind == Kind::absmax) return {Kind::max};
  if (given_.kind != Kind::custom && given_.kind != Kind::argmax) return {given_.kind};
  ir::Combiner combiner = spelled_;
  combiner.kind = Kind::custom;
  return combiner;
}

void Monoid::scan(const Regions& values, int axis, bool reverse, bool exclusive) const {
  const std::vector<ir::View> views = views_of(values);
  emit_copy(*T_, ir::make({}, ir::Scan{views, views, axis, reverse, exclusive, combiner_of_accumulators()}));
}

/// Two plain reductions take fewer instructions than one of pairs.
void Monoid::reduce_to_highest(const Regions& values, const Regions& totals, int axis) const {
  Builder& T = *T_;
  T.reduce_max(values[0], totals[0], {.dim = axis});
  for (auto [i, j] : T.Parallel(values[0].shape(0), values[0].shape(1))) {
    const Expr value = values[0](i, j);
    values[1](i, j) =
        T.if_then_else(value == totals[0](axis == 0 ? j : i) || value != value, values[1](i, j), identity()[1]);
  }
  T.reduce_min(values[1], totals[1], {.dim = axis});
}

void Monoid::reduce(const Regions& values, const Regions& totals, int axis, bool clear) const {
  if (given_.kind == Kind::argmax && clear) return reduce_to_highest(values, totals, axis);
  emit_copy(*T_, ir::make({}, ir::Reduce{views_of(values), views_of(totals), axis, clear, combiner_of_accumulators()}));
}

void Monoid::scan_regions(const Regions& sources, const Regions& destinations, int axis, bool reverse,
                          bool exclusive) const {
  emit_copy(*T_, ir::make({}, ir::Scan{used_views(*T_, sources), used_views(*T_, destinations), axis, reverse,
                                       exclusive, given_}));
}

Values elements_at(const Regions& regions, const Values& indices) {
  Values values;
  for (const Region& region : regions) values.push_back(region.at(indices));
  return values;
}

void store_at(const Regions& regions, const Values& indices, const Values& values) {
  for (size_t i = 0; i < regions.size(); ++i) regions[i].at(indices) = values[i];
}

Values either_of(const Expr& condition, const Values& if_true, const Values& if_false) {
  Values values;
  for (size_t i = 0; i < if_true.size(); ++i)
    values.push_back(Builder::cast(Builder::if_then_else(condition, if_true[i], if_false[i]), if_true[i].dtype()));
  return values;
}

}  // namespace tilepp::ops
