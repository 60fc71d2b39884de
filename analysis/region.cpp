#include "analysis/region.h"

#include <utility>

#include "ir/build.h"
#include "ir/fail.h"

namespace tilepp::lower {

using namespace ir;
using Kind = ViewNode::Kind;

namespace {

Expr dot(const std::vector<Expr>& indices, const std::vector<Expr>& strides) {
  Expr sum = constant(0);
  for (size_t axis = 0; axis < indices.size(); ++axis) sum = sum + indices[axis] * strides[axis];
  return sum;
}

/// The indices of row-major position `position`. Only the first axis that is longer than 1 can overflow.
std::vector<Expr> unflatten(Expr position, const std::vector<Expr>& shape) {
  std::vector<Expr> indices(shape.size(), constant(0));
  size_t first = 0;
  while (first + 1 < shape.size() && as_integer(shape[first]) == 1) ++first;
  for (size_t axis = shape.size(); axis-- > first;) {
    const Expr extent = max(shape[axis], 1);
    indices[axis] = axis == first ? position : position % extent;
    position = position / extent;
  }
  return indices;
}

/// The indices in the base of a slice or a transpose.
std::vector<Expr> base_indices(const View& view, std::vector<Expr> indices) {
  if (view->kind == Kind::transpose) {
    std::swap(indices[indices.size() - 2], indices.back());
    return indices;
  }
  std::vector<Expr> result;
  size_t next = 0;
  for (const Cut& cut : view->cuts) result.push_back(cut.size ? cut.start + indices[next++] * cut.step : cut.start);
  return result;
}

void add_bounds(const View& view, std::vector<Expr> indices, const std::vector<bool>& implied,
                std::vector<Bound>& bounds) {
  for (int axis = 0; axis < view->rank(); ++axis)
    if (!implied[axis]) bounds.push_back({indices[axis], view->shape[axis], view, axis});
  if (view->kind == Kind::whole) return;
  const View& base = view->base;
  std::vector<bool> base_implied(base->rank(), true);
  if (view->kind != Kind::reshape) {
    for (size_t axis = 0; axis < view->cuts.size(); ++axis)
      base_implied[axis] = takes_whole_axis(view->cuts[axis], base->shape[axis]);
    add_bounds(base, base_indices(view, std::move(indices)), base_implied, bounds);
  } else if (base->kind != Kind::whole) {
    // A reshape keeps the size, so its own bounds imply its base's. A wide element needs both of its ends inside.
    const Expr position = dot(indices, row_major_strides(view->shape));
    const int size = width_in_bits(view->dtype);
    const int base_size = width_in_bits(base->dtype);
    const Expr first = size >= base_size ? position * (size / base_size) : position / (base_size / size);
    add_bounds(base, unflatten(first, base->shape), base_implied, bounds);
    if (size > base_size)
      add_bounds(base, unflatten(first + (size / base_size - 1), base->shape), base_implied, bounds);
  }
}

/// An element's coordinates in its buffer; nothing if the view reshapes it.
std::optional<std::vector<Expr>> buffer_coordinates(View view, std::vector<Expr> indices) {
  for (; view->kind != Kind::whole; view = view->base) {
    if (view->kind == Kind::reshape) return std::nullopt;
    indices = base_indices(view, std::move(indices));
  }
  return indices;
}

struct ByteRange {
  Expr begin;
  Expr end;
};

ByteRange byte_range(const Region& region) {
  Expr low = region.origin;
  Expr high = region.origin;
  for (size_t axis = 0; axis < region.extents.size(); ++axis) {
    const Expr reach = (region.extents[axis] - 1) * region.strides[axis];
    low = low + min(reach, 0);
    high = high + max(reach, 0);
  }
  return {low * region.unit, high * region.unit + size_of(region.dtype)};
}

/// A Region gives a 4-bit element a byte, so its addresses are in order only if every level has such elements, or none.
bool changes_packing(const View& view) {
  return view->base && (is_packed(view->dtype) != is_packed(view->base->dtype) || changes_packing(view->base));
}

Expr ranges_apart(const View& a, const View& b) {
  if (changes_packing(a) || changes_packing(b)) return truth(false);
  const ByteRange first = byte_range(normalize(a));
  const ByteRange second = byte_range(normalize(b));
  return either(first.end <= second.begin, second.end <= first.begin);
}

}  // namespace

bool takes_whole_axis(const Cut& cut, const Expr& extent) {
  return cut.size && as_integer(cut.start) == 0 && as_integer(cut.step) == 1 && same(cut.size, extent);
}

Region normalize(const View& view) {
  if (view->kind == Kind::whole)
    return {view->buffer, view->dtype, size_of(view->dtype), constant(0), view->shape, view->buffer->strides};
  const Region base = normalize(view->base);
  Region region{base.buffer, view->dtype, base.unit, base.origin, view->shape};
  if (view->kind == Kind::transpose) {
    region.strides = base.strides;
    std::swap(region.strides[view->rank() - 2], region.strides.back());
  } else if (view->kind == Kind::slice) {
    for (size_t axis = 0; axis < view->cuts.size(); ++axis) {
      const Cut& cut = view->cuts[axis];
      region.origin = region.origin + cut.start * base.strides[axis];
      if (cut.size) region.strides.push_back(base.strides[axis] * cut.step);
    }
  } else {
    region.unit = std::min(base.unit, size_of(view->dtype));
    region.origin = base.origin * (base.unit / region.unit);
    for (const Expr& stride : row_major_strides(view->shape))
      region.strides.push_back(stride * (size_of(view->dtype) / region.unit));
  }
  return region;
}

std::vector<Bound> bounds_of(const View& view, std::vector<Expr> indices) {
  std::vector<Bound> bounds;
  add_bounds(view, std::move(indices), std::vector<bool>(view->rank()), bounds);
  return bounds;
}

AccessPtr::AccessPtr(View view, unsigned mask, bool is_guarded)
    : view_(std::move(view)), region_(normalize(view_)), mask_(mask), is_guarded_(is_guarded) {}

Pointer AccessPtr::pointer(const std::vector<Expr>& indices) const {
  return {region_.buffer, region_.origin + dot(indices, region_.strides), region_.unit, region_.dtype};
}

Expr AccessPtr::inside(const std::vector<Expr>& indices) const {
  Expr condition = truth(true);
  if (region_.buffer->space != Space::global || !is_guarded_) return condition;
  for (const Bound& bound : bounds_of(view_, indices))
    condition = both(both(condition, 0 <= bound.index), bound.index < bound.extent);
  return condition;
}

Expr AccessPtr::load(const std::vector<Expr>& indices, const Expr& outside) const {
  ensure((mask_ & reads) != 0, "an operation reads only what it declared");
  return select(inside(indices), cast(ir::load(pointer(indices)), outside.dtype()), outside);
}

Stmt AccessPtr::store(const Location& where, const std::vector<Expr>& indices, const Expr& value) const {
  ensure((mask_ & writes) != 0, "an operation writes only what it declared");
  const Stmt write = make(where, Store{pointer(indices), cast(value, region_.dtype)});
  const Expr condition = inside(indices);
  return as_integer(condition) == 1 ? write : guarded(where, condition, {write});
}

bool may_overlap(const View& a, const View& b, Analyzer& analyzer) {
  if (a->buffer != b->buffer || analyzer.proves(ranges_apart(a, b))) return false;
  const Analyzer::Scope scope(analyzer);
  const auto any_element = [&](const View& view) {
    const Indices indices(view->rank());
    for (int axis = 0; axis < view->rank(); ++axis) analyzer.declare_index(indices.variables[axis], view->shape[axis]);
    return buffer_coordinates(view, indices.values);
  };
  const auto first = any_element(a);
  const auto second = any_element(b);
  if (!first || !second) return true;
  for (size_t axis = 0; axis < first->size(); ++axis) {
    Linear distance = analyzer.linear((*first)[axis] - (*second)[axis]);
    const int64_t offset = std::exchange(distance.constant, 0);
    const int64_t period = analyzer.divisor(distance);
    if ((period > 1 && offset % period != 0) || analyzer.proves(ne((*first)[axis], (*second)[axis]))) return false;
  }
  return true;
}

Expr are_apart(const View& a, const View& b) {
  return either(either(eq(product(a->shape), 0), eq(product(b->shape), 0)), ranges_apart(a, b));
}

std::vector<int64_t> capacity_of(const View& view, const Analyzer& analyzer) {
  std::vector<int64_t> limits(view->rank(), INT64_MAX);
  if (view->buffer->space != Space::global && view->kind != Kind::whole) {
    const std::vector<int64_t> base = capacity_of(view->base, analyzer);
    if (view->kind == Kind::reshape) {
      // Beside an empty axis, a constant extent may be above the count of elements.
      const int64_t count =
          element_count(view->buffer) * width_in_bits(view->buffer->dtype) / width_in_bits(view->dtype);
      for (int axis = 0; axis < view->rank(); ++axis) limits[axis] = as_integer(view->shape[axis]).value_or(count);
    } else if (view->kind == Kind::transpose) {
      limits = base;
      std::swap(limits[view->rank() - 2], limits.back());
    } else {
      limits.clear();
      for (size_t axis = 0; axis < base.size(); ++axis)
        if (view->cuts[axis].size) limits.push_back(base[axis]);
    }
  }
  // An empty axis counts as 1, so that it cannot hide the others from a product.
  for (int axis = 0; axis < view->rank(); ++axis)
    limits[axis] = std::max<int64_t>(std::min(analyzer.range(view->shape[axis]).high, limits[axis]), 1);
  return limits;
}

View allocate_like(const Location& where, const View& view, Space space, DType dtype, const Analyzer& analyzer,
                   Block& out) {
  const std::vector<int64_t> capacity = capacity_of(view, analyzer);
  View temporary = whole(allocate(where, view->buffer->name + "_copy", space, dtype, capacity, out));
  if (static_shape(view->shape) == capacity) return temporary;
  std::vector<Cut> cuts;
  for (size_t axis = 0; axis < capacity.size(); ++axis)
    cuts.push_back({constant(0), min(view->shape[axis], capacity[axis])});
  return sliced(std::move(temporary), std::move(cuts));
}

}  // namespace tilepp::lower
