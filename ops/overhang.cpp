#include "ops/overhang.h"

#include "analysis/region.h"
#include "dsl/access.h"
#include "dsl/regions.h"
#include "ir/visit.h"
#include "ops/tiling.h"

namespace tilepp::ops {

Lines::Lines(const Region& region, int along) : axis(along), length(region.shape(along)), others(region.extents()) {
  others.erase(others.begin() + axis);
}

std::vector<Expr> Lines::indices(const Expr& line, const Expr& position) const {
  std::vector<Expr> place = unflatten(line, others);
  place.insert(place.begin() + axis, position);
  return place;
}

Overhang::Overhang(Builder& builder, const Region& source, Lines lines)
    : T(builder), source_(source), lines_(std::move(lines)) {
  const ir::View& view = dsl::unwrap(source);
  if (view->buffer->space != ir::Space::global) return;
  const ir::Variable position = ir::make_variable("position");
  std::vector<ir::Expr> indices(view->rank(), max(ir::Expr(ir::make_variable("line")), 0));
  indices[lines_.axis] = max(ir::Expr(position), 0);
  for (const lower::Bound& bound : lower::bounds_of(view, indices)) {
    is_possible_ |= bound.level != view;
    may_start_outside_ |= mentions(bound.index, position) && !dsl::is_size(T.trace(), bound.index);
  }
}

Expr Overhang::is_real(const Expr& line, const Expr& position) const {
  return is_inside(T, source_, lines_.indices(line, position));
}

Expr Overhang::lies_beyond(const Expr& line, const Expr& position, bool after) const {
  const auto bounds_at = [&](const Expr& at) {
    std::vector<ir::Expr> indices;
    for (const Expr& index : lines_.indices(line, at))
      indices.push_back(dsl::unwrap(T.trace(), T.cast(index, i64), {}));
    return lower::bounds_of(dsl::unwrap(source_), indices);
  };
  const std::vector<lower::Bound> own = bounds_at(position);
  const std::vector<lower::Bound> first = bounds_at(0);
  const std::vector<lower::Bound> last = bounds_at(lines_.length - 1);
  ir::Expr beyond = ir::truth(false);
  for (size_t i = 0; i < own.size(); ++i) {
    const ir::Expr is_above = own[i].extent <= own[i].index;
    const ir::Expr is_below = own[i].index < 0;
    beyond = either(beyond,
                    select(first[i].index <= last[i].index, after ? is_above : is_below, after ? is_below : is_above));
  }
  return dsl::wrap(T.trace(), beyond);
}

Expr Overhang::search(const Expr& line, bool after) const {
  Var low = T.alloc_var(i64, 0, "low");
  Var high = T.alloc_var(i64, lines_.length, "high");
  T.While([&] { return low < high; },
          [&] {
            const Expr middle = T.let((low + high) / 2, "middle");
            T.If(lies_beyond(line, middle, after) == after, [&] { high = middle; }).Else([&] { low = middle + 1; });
          });
  return T.let(low, after ? "end" : "start");
}

Expr Overhang::position_of(const Expr& line, const Expr& rank) const {
  if (!may_start_outside_) return rank;
  Var position = T.alloc_var(i64, rank, "position");
  // Few lines do start outside, so only those pay for the search.
  T.If(!is_real(line, 0), [&] {
    const Expr start = search(line, false);
    const Expr end = search(line, true);
    T.If(is_real(line, start) && rank < end,
         [&] { position = T.if_then_else(rank < end - start, rank + start, rank - (end - start)); });
  });
  return T.let(position, "position");
}

}  // namespace tilepp::ops
