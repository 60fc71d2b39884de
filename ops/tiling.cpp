#include "ops/tiling.h"

#include <algorithm>

#include "analysis/region.h"
#include "dsl/access.h"
#include "dsl/trace.h"
#include "ir/build.h"

namespace tilepp::ops {

void choose(Builder& T, std::span<const Case> cases) {
  if (cases.empty()) return;
  const auto rest = [&] { choose(T, cases.subspan(1)); };
  if (const auto known = dsl::as_scalar(cases[0].applies)) return known->bits != 0 ? cases[0].trace() : rest();
  T.If(cases[0].applies, cases[0].trace).Else(rest);
}

Expr product(std::span<const Expr> factors) {
  Expr result = index_t{1};
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

std::vector<Expr> unflatten(const Expr& position, std::span<const Expr> extents) {
  std::vector<Expr> indices(extents.size());
  Expr rest = position;
  for (size_t axis = extents.size(); axis-- > 1;) {
    indices[axis] = rest % extents[axis];
    rest = rest / extents[axis];
  }
  if (!indices.empty()) indices[0] = rest;
  return indices;
}

Expr padded(const Expr& extent) { return Builder::ceildiv(extent, 16) * 16; }

void require(Builder& T, const Expr& condition, std::string_view message, const Values& values) {
  ir::Text text;
  for (const Expr& value : values) {
    const size_t hole = message.find("{}");
    text.pieces.emplace_back(message.substr(0, hole));
    text.values.push_back(dsl::unwrap(T.trace(), value, {}));
    message.remove_prefix(hole + 2);
  }
  text.pieces.emplace_back(message);
  const ir::Expr holds = dsl::unwrap(T.trace(), condition, {});
  if (as_integer(holds) != 1) dsl::emit(T.trace(), ir::make({}, ir::Require{holds, std::move(text)}));
}

void rolled_loop(Builder& T, const Expr& count, Callback<void(Expr)> body) {
  const ir::Variable index = ir::make_variable("k");
  const ir::Expr trips = dsl::unwrap(T.trace(), Builder::cast(count, i64), {});
  T.trace().open(
      {.kind = dsl::Construct::Kind::loop,
       .name = "T.Serial",
       .make = [=](ir::Block trip) { return counted_loop({}, index, trips, std::move(trip), ir::For::Kind::rolled); },
       .is_conditional = true});
  body(T.trace().handle(index, {}));
  T.trace().close();
}

Expr or_across_lanes(Builder& T, const Expr& bits) {
  const ir::Variable result = ir::make_variable("in_any_lane", u32);
  dsl::emit(T.trace(), ir::make({}, ir::OrAcrossLanes{dsl::unwrap(T.trace(), Builder::cast(bits, u32), {}), result}));
  return T.trace().handle(result, {});
}

Expr bits_of(const Expr& value) {
  const DType dtype = value.dtype();
  const DType bits = integer_type(size_of(dtype), false);
  return Builder::cast(is_float(dtype) ? Builder::reinterpret(value, bits) : Builder::cast(value, bits),
                       bits == u64 ? u64 : u32);
}

Expr from_bits(const Expr& bits, DType dtype) {
  const Expr own = Builder::cast(bits, integer_type(size_of(dtype), false));
  return is_float(dtype) ? Builder::reinterpret(own, dtype) : Builder::cast(own, dtype);
}

Expr is_inside(Builder& T, const Region& region, const std::vector<Expr>& indices) {
  std::vector<ir::Expr> unwrapped;
  for (const Expr& index : indices) unwrapped.push_back(dsl::unwrap(T.trace(), Builder::cast(index, i64), {}));
  return dsl::wrap(T.trace(), lower::AccessPtr(dsl::unwrap(region), ir::reads).inside(unwrapped));
}

Expr are_inside(Builder& T, const Regions& regions, const Values& indices) {
  Expr inside = true;
  for (const Region& region : regions) inside = inside && is_inside(T, region, indices);
  return inside;
}

bool may_overhang(const ir::View& view) {
  return view->buffer->space == ir::Space::global && view->base &&
         (view->kind == ir::ViewNode::Kind::slice || may_overhang(view->base));
}

Region unguarded(Builder& T, const Region& region) {
  if (dsl::unwrap(region)->buffer->space != ir::Space::global || may_overhang(dsl::unwrap(region))) return region;
  return dsl::wrap(T.trace(), ir::unguarded(dsl::unwrap(region)));
}

bool is_dense(const Region& region) {
  ir::View view = dsl::unwrap(region);
  while (view->kind == ir::ViewNode::Kind::reshape) view = view->base;
  return !view->base && std::ranges::equal(view->buffer->strides, row_major_strides(view->shape),
                                           [](const ir::Expr& a, const ir::Expr& b) { return same(a, b); });
}

bool is_column_major(const Region& region) {
  const std::vector<ir::Expr> strides = lower::normalize(dsl::unwrap(region)).strides;
  return strides.size() > 1 && as_integer(strides.back()) != 1 && as_integer(strides[strides.size() - 2]) == 1;
}

Region merged(Builder& T, const Region& region, int first, int last) {
  const ir::View& view = dsl::unwrap(region);
  std::vector<ir::Expr> shape(view->shape.begin(), view->shape.begin() + first);
  shape.push_back(ir::product({view->shape.begin() + first, view->shape.begin() + last}));
  shape.insert(shape.end(), view->shape.begin() + last, view->shape.end());
  return dsl::wrap(T.trace(), reshaped(view, std::move(shape), view->dtype));
}

int merge_around(Builder& T, std::initializer_list<Regions*> regions, int axis) {
  if (!std::ranges::all_of(regions, [](const Regions* some) { return std::ranges::all_of(*some, is_dense); }))
    return axis;
  for (Regions* some : regions) {
    for (Region& region : *some) {
      if (region.rank() - axis > 2) region = merged(T, region, axis + 1, region.rank());
      if (axis > 1) region = merged(T, region, 0, axis);
    }
  }
  return std::min(axis, 1);
}

Tiling::Tiling(Builder& builder, const Region& region, std::vector<int> sizes) : T(builder), sizes_(std::move(sizes)) {
  for (int axis = 0; axis < region.rank(); ++axis) {
    const Expr extent = region.shape(axis);
    const Expr count = sizes_[axis] == whole ? index_t{1} : T.ceildiv(extent, std::max(sizes_[axis], 1));
    counts_.push_back(count.constant() ? count : T.let(count, "tiles"));
  }
  count_ = product(counts_);
}

std::vector<Expr> Tiling::place_of(const Expr& number) const {
  std::vector<Expr> place = unflatten(number, counts_);
  // Changes nothing, but bounds the index for the compiler.
  place[0] = T.min(place[0], T.max(counts_[0] - 1, 0));
  for (Expr& index : place) index = T.let(index, "tile");
  return place;
}

Region Tiling::tile(const Region& region, const std::vector<Expr>& place) const {
  std::vector<Subscript> subscripts;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    const int size = sizes_[axis];
    subscripts.push_back(size == one     ? Subscript(Operand(place[axis]))
                         : size == whole ? Subscript(Slice(all))
                                         : Subscript(slice(place[axis] * size, size)));
  }
  return region.sliced(subscripts);
}

Regions Tiling::tiles(const Regions& regions, const std::vector<Expr>& place) const {
  Regions parts;
  for (const Region& region : regions) parts.push_back(tile(region, place));
  return parts;
}

}  // namespace tilepp::ops
