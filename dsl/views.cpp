// T.view and T.transposed.

#include <algorithm>

#include "dsl/regions.h"
#include "dsl/values.h"
#include "ir/fail.h"
#include "ir/narrow.h"

namespace tilepp {
namespace dsl {
namespace {

using ViewKind = ir::ViewNode::Kind;

bool is_one(const ir::Expr& extent) { return as_integer(extent) == 1; }

bool takes_whole_axis(const ir::Cut& cut, const ir::Expr& extent) {
  if (as_integer(cut.start) != 0) return false;
  return cut.size ? same(cut.size, extent) && is_one(cut.step) : is_one(extent);
}

/// Whether the axes from `first` on lie in row-major order without gaps.
bool is_dense_from(const ir::ViewNode& view, int first) {
  if (first == view.rank() || view.kind == ViewKind::reshape) return true;
  if (view.kind == ViewKind::transpose) return false;
  if (view.kind == ViewKind::whole) {
    const std::vector<ir::Expr> dense = row_major_strides(view.shape);
    for (int axis = first; axis < view.rank(); ++axis)
      if (!is_one(view.shape[axis]) && !same(view.buffer->strides[axis], dense[axis])) return false;
    return true;
  }
  int outer = 0;
  for (int kept = 0; !view.cuts[outer].size || kept++ < first;) ++outer;
  for (int axis = outer + 1; axis < view.base->rank(); ++axis)
    if (!takes_whole_axis(view.cuts[axis], view.base->shape[axis])) return false;
  return is_one(view.cuts[outer].step) && is_dense_from(*view.base, outer);
}

bool is_contiguous(const ir::ViewNode& view) {
  return is_dense_from(view, static_cast<int>(std::ranges::find_if_not(view.shape, is_one) - view.shape.begin()));
}

/// Of an element, from the start of the buffer.
ir::Expr byte_offset(const ir::ViewNode& view, std::vector<ir::Expr> indices) {
  if (view.kind == ViewKind::transpose) {
    std::swap(indices[indices.size() - 2], indices.back());
    return byte_offset(*view.base, std::move(indices));
  }
  if (view.kind == ViewKind::slice) {
    std::vector<ir::Expr> in_base;
    auto index = indices.begin();
    for (const ir::Cut& cut : view.cuts) in_base.push_back(cut.size ? cut.start + *index++ * cut.step : cut.start);
    return byte_offset(*view.base, std::move(in_base));
  }
  const auto strides = view.base ? row_major_strides(view.shape) : view.buffer->strides;
  ir::Expr offset = ir::constant(0);
  if (view.base) offset = byte_offset(*view.base, std::vector(view.base->shape.size(), offset));
  const ir::Expr start = offset;
  for (size_t axis = 0; axis < indices.size(); ++axis)
    offset = offset + indices[axis] * (strides[axis] * size_of(view.dtype));
  return is_packed(view.dtype) ? (start + offset) / 2 : offset;
}

/// A product, as a number and the factors that are not known.
struct Factors {
  ir::Expr number = ir::constant(1);
  std::vector<ir::Expr> unknowns;

  void multiply(const ir::Expr& factor) {
    if (const ir::Call* product = as_call(factor, ir::Op::mul)) {
      for (const ir::Expr& operand : product->operands) multiply(operand);
    } else if (as_integer(factor)) {
      number = number * factor;
    } else {
      unknowns.push_back(factor);
    }
  }
};

ir::Expr sizes_equal(const ir::Expr& a, const ir::Expr& b) {
  Factors left;
  Factors right;
  left.multiply(a);
  right.multiply(b);
  const auto same_factor = [](const ir::Expr& x, const ir::Expr& y) { return same(x, y); };
  const bool alike = std::ranges::is_permutation(left.unknowns, right.unknowns, same_factor);
  return alike ? eq(left.number, right.number) : eq(a, b);
}

void check_size(Trace& trace, const ir::View& view, const Location& where) {
  const ir::View& base = view->base;
  const bool in_elements = width_in_bits(view->dtype) == width_in_bits(base->dtype);
  const bool in_bits = is_packed(view->dtype) || is_packed(base->dtype);
  const auto unit = [&](DType dtype) { return in_elements ? 1 : in_bits ? width_in_bits(dtype) : size_of(dtype); };
  const ir::Expr before = product(base->shape) * unit(base->dtype);
  const ir::Expr after = product(view->shape) * unit(view->dtype);
  Message message;
  message << "a view must keep the size, but " << describe(base) << " with shape " << base->shape << " has " << before
          << (in_elements ? " elements"
              : in_bits   ? " bits"
                          : " bytes")
          << " and the shape " << view->shape << " has " << after << "; to take a part, slice it first";
  trace.check(sizes_equal(before, after), message, where, view);
}

/// A wider view of 4-bit elements takes whole bytes of each of their rows.
void check_whole_bytes(Trace& trace, const ir::View& view, const Location& where) {
  if (!is_packed(view->base->dtype) || is_packed(view->dtype)) return;
  const std::string rule = fmt::format("a view of `{}` as {} needs rows of {} that start and end on whole bytes",
                                       view->buffer->name, name_of(view->dtype), name_of(view->base->dtype));
  const std::optional<ir::ByteRows> rows = byte_rows(view->base);
  if (!rows) fail(where, "{}; slice the last axis, by a step of 1", rule);
  for (const ir::Expr& part : rows->even)
    trace.check(eq(part % 2, 0), Message() << rule << ", but a start or a length is " << part, where, view);
}

void check_alignment(Trace& trace, const ir::View& view, const Location& where) {
  const int bytes = size_of(view->dtype);
  if (bytes <= size_of(view->base->dtype)) return;
  const ir::Expr offset = byte_offset(*view, std::vector(view->shape.size(), ir::constant(0)));
  Factors factors;
  factors.multiply(offset);
  if (*as_integer(factors.number) % bytes == 0) return;
  Message message;
  message << fmt::format("a view of `{}` as {} must start at a multiple of {} bytes, but starts at byte ",
                         view->buffer->name, name_of(view->dtype), bytes)
          << offset;
  trace.check(eq(offset % bytes, 0), message, where, view);
}

}  // namespace
}  // namespace dsl

Region Builder::view(const Region& base, const Extents& shape, std::optional<DType> dtype, Location where) {
  dsl::Trace& trace = dsl::trace_of(base, where);
  const ir::View& from = base.node()->view;
  if (!dsl::is_contiguous(*from))
    fail(where, "T.view needs a contiguous region, but {} with shape {} is not one; copy it to a tile first",
         dsl::describe(from), dsl::describe(from->shape));
  if (dtype == boolean && from->dtype != boolean)
    fail(where, "cannot view {} as boolean, which is only 0 or 1; view it as u8", dsl::describe(from));
  const ir::View view =
      ir::reshaped(from, dsl::fixed_indices(trace, shape.values, "an extent", where), dtype.value_or(from->dtype));
  dsl::check_shape(trace, view->shape, dsl::describe(view), where, view);
  dsl::check_size(trace, view, where);
  dsl::check_whole_bytes(trace, view, where);
  dsl::check_alignment(trace, view, where);
  return dsl::derived_region(trace, *base.node(), view, where);
}

Region Builder::transposed(const Region& base, Location where) {
  dsl::Trace& trace = dsl::trace_of(base, where);
  const ir::View& from = base.node()->view;
  if (from->rank() < 2)
    fail(where, "T.transposed swaps two axes, but {} has shape {}; give it another with T.view", dsl::describe(from),
         dsl::describe(from->shape));
  return dsl::derived_region(trace, *base.node(), ir::transposed(from), where);
}

}  // namespace tilepp
