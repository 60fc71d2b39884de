#include "dsl/regions.h"

#include <algorithm>

#include "dsl/access.h"
#include "dsl/side_effects.h"
#include "dsl/values.h"
#include "ir/fail.h"
#include "ir/visit.h"

namespace tilepp {
namespace dsl {
namespace {

void expect_subscripts(const ir::View& view, size_t count, const Location& where) {
  if (count != view->shape.size())
    fail(where, "{} has shape {}, so it takes {} subscripts, not {}; `all` takes a whole axis", describe(view),
         describe(view->shape), view->rank(), count);
}

/// A combiner is also run on partial results, in any thread, so it may not depend on memory.
void expect_reachable(Trace& trace, const RegionNode& node, const Location& where) {
  const Frame& root = *trace.frame(where).level_root;
  if (root.level == Level::combiner && node.home->depth < root.depth)
    fail(where, "{} cannot touch `{}`; for a combiner, read the value before the operation, or zip the region in",
         describe(root), node.view->buffer->name);
}

void expect_writable(Trace& trace, const RegionNode& node, const Location& where) {
  const ir::BufferNode& buffer = *node.view->buffer;
  if (node.is_input) fail(where, "cannot write to `{}`, which is an input; declare it as inout", buffer.name);
  if (buffer.space == ir::Space::local) expect_private(trace, *node.home, buffer.name, where);
}

/// Whether the cut leaves an axis of `extent` wherever its unknown parts may lie.
bool overruns(const ir::Cut& cut, int64_t extent) {
  const auto start = as_integer(cut.start);
  const auto size = cut.size ? as_integer(cut.size) : 1;
  if (size.value_or(0) == 0) return false;
  if (start && (*start < 0 || *start >= extent)) return true;
  const auto step = cut.size ? as_integer(cut.step) : 1;
  int64_t reach = 0;
  if (__builtin_mul_overflow(*size - 1, step.value_or(1), &reach) || reach >= extent || reach <= -extent) return true;
  return start && step && (*start + reach < 0 || *start + reach >= extent);
}

void check_cut(const ir::View& base, int axis, const ir::Cut& cut, const Location& where) {
  const auto extent = as_integer(base->shape[axis]);
  if (base->buffer->space == ir::Space::global || !extent || !overruns(cut, *extent)) return;
  Message part;
  if (!cut.size) {
    part << "index " << cut.start;
  } else {
    part << "a slice of " << cut.size << " elements from " << cut.start;
    if (as_integer(cut.step) != 1) part << " by " << cut.step;
  }
  fail(where, "{} is outside axis {} of {}, whose shape is {}; only tensors may be sliced past their ends", part.str(),
       axis, describe(base), describe(base->shape));
}

Region cut_region(Trace& trace, const RegionNode& base, const std::vector<ir::Cut>& cuts, const Location& where) {
  const ir::View view = ir::sliced(base.view, cuts);
  for (int axis = 0; axis < base.view->rank(); ++axis) {
    const ir::Cut& cut = view->cuts[axis];
    if (cut.size && as_integer(cut.step).value_or(0) == 0)
      trace.check(ne(cut.step, 0), Message() << "the step of " << describe(view) << " is 0; it must not be", where,
                  view);
    if (!trace.frame(where).is_dead) check_cut(base.view, axis, cut, where);
  }
  return derived_region(trace, base, view, where);
}

ir::Cut make_cut(Trace& trace, const Subscript& subscript, const ir::Expr& extent, const Location& where) {
  if (!subscript.range) return {fixed_indices(trace, {subscript.index}, "an index", where)[0], {}, {}};
  const Slice& range = *subscript.range;
  if (!range.start.node() && !range.size.node()) return {ir::constant(0), extent, ir::constant(1)};
  const auto parts = fixed_indices(trace, {range.start, range.size, range.step}, "each part of a slice", where);
  return {parts[0], is_size(trace, parts[1]) ? parts[1] : max(parts[1], 0), parts[2]};
}

Expr load_element(const Region& region, const std::vector<Expr>& indices, const Location& where) {
  Trace& trace = trace_of(region, where);
  const ir::View& view = region.node()->view;
  expect_subscripts(view, indices.size(), where);
  expect_reachable(trace, *region.node(), where);
  for (const Expr& index : indices) expect_integer(index, "an index", where);
  return derive(indices, where, [&](const auto& exprs) { return ir::load(element_at(view, exprs)); }, &region);
}

}  // namespace

Region whole_region(const ir::Buffer& buffer, const std::shared_ptr<Position>& position, bool is_input) {
  return Region(std::make_shared<const RegionNode>(RegionNode{ir::whole(buffer), position, position->frame, is_input}));
}

Region derived_region(Trace& trace, const RegionNode& base, ir::View view, const Location& where) {
  check_nesting(view, where);
  const auto& here = trace.position(where);
  bool holds_pending = base.holds_pending && base.position == here;
  const auto inspect = [&](const ir::Expr& node) {
    holds_pending |= node.as<ir::Variable>() && trace.is_deferred_here(*node.as<ir::Variable>());
  };
  for (const ir::Expr& extent : view->shape) ir::for_each_node(extent, inspect);
  for (const ir::Cut& cut : view->cuts)
    for (const ir::Expr& part : {cut.start, cut.step})
      if (part) ir::for_each_node(part, inspect);
  return Region(
      std::make_shared<const RegionNode>(RegionNode{std::move(view), here, base.home, base.is_input, holds_pending}));
}

ir::Element element_at(const ir::View& view, std::vector<ir::Expr> indices) {
  for (ir::Expr& index : indices) index = ir::cast(index, i64);
  return {view, std::move(indices)};
}

ir::View source_view(Trace& trace, const Region& region, const Location& where) {
  const RegionNode& node = trace.region(region, where);
  expect_reachable(trace, node, where);
  trace.use(node.view);
  return node.view;
}

ir::View destination_view(Trace& trace, const Region& region, const Location& where) {
  expect_writable(trace, trace.region(region, where), where);
  return source_view(trace, region, where);
}

ir::Element source_element(Trace& trace, const Element& element, const Location& where) {
  const ir::View view = source_view(trace, element.region(), where);
  std::vector<ir::Expr> indices;
  for (const Expr& index : element.indices()) indices.push_back(trace.read(index, where));
  ir::Element result = element_at(view, std::move(indices));
  trace.use(result, where);
  return result;
}

ir::Element destination_element(Trace& trace, const Element& element, const Location& where) {
  const RegionNode& node = trace.region(element.region(), where);
  if (trace.frame(where).level == Level::host)
    fail(where, "the host cannot write an element of `{}`; write it inside a T.Kernel, or use T.fill on a slice",
         node.view->buffer->name);
  expect_writable(trace, node, where);
  return source_element(trace, element, where);
}

Region region_from(Trace& trace, const RegionOrStart& operand, const std::vector<ir::Expr>& shape,
                   const Location& where) {
  if (!operand.start) return operand.region;
  const RegionNode& base = trace.region(operand.region, where);
  const int leading = base.view->rank() - static_cast<int>(shape.size());
  if (leading < 0)
    fail(where,
         "a region of shape {} cannot start at an element of {}, whose shape is {}; use T.view to match the ranks",
         describe(shape), describe(base.view), describe(base.view->shape));
  std::vector<ir::Cut> cuts;
  for (const ir::Expr& start : fixed_indices(trace, *operand.start, "an index", where)) cuts.push_back({start, {}, {}});
  for (size_t axis = 0; axis < shape.size(); ++axis) cuts[leading + axis].size = shape[axis];
  return cut_region(trace, base, cuts, where);
}

int axis_of(const ir::View& view, int dim, const Location& where) {
  const int rank = view->rank();
  if (dim >= -rank && dim < rank) return dim < 0 ? dim + rank : dim;
  fail(where, "dim {} is out of range for {}, whose shape is {}; {}", dim, describe(view), describe(view->shape),
       rank == 0 ? "it has no axes" : fmt::format("use a dim from {} to {}", -rank, rank - 1));
}

ir::Expr shapes_equal(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b) {
  if (a.size() != b.size()) return ir::truth(false);
  ir::Expr equal = ir::truth(true);
  for (size_t axis = 0; axis < a.size(); ++axis)
    if (!same(a[axis], b[axis])) equal = both(equal, eq(a[axis], b[axis]));
  return equal;
}

void check_same_shape(Trace& trace, std::string_view operation, const ir::View& a, const ir::View& b,
                      const Location& where) {
  Message message;
  message << operation << " needs equal shapes, but " << describe(a) << " has shape " << a->shape << " and "
          << describe(b) << " has shape " << b->shape << "; slice or view one to match the other";
  trace.check(shapes_equal(a->shape, b->shape), message, where);
}

void check_index_range(Trace& trace, std::string_view operation, const ir::View& source, int axis,
                       const ir::View& indices, const Location& where) {
  if (size_of(indices->dtype) == size_of(i64)) return;
  const ir::Expr& extent = source->shape[axis];
  Message message;
  message << operation << " counts " << extent << " elements of " << describe(source) << ", too many for the "
          << name_of(indices->dtype) << " indices in " << describe(indices) << "; use i64";
  trace.check(extent <= ir::Scalar::highest(indices->dtype).integer() + 1, message, where);
}

void expect_accumulator(std::string_view operation, const ir::View& destination, const Location& where) {
  if (is_storage_only(destination->dtype))
    fail(where, "{} cannot accumulate into {}, which is {}; use a destination of {}, and convert it with T.copy",
         operation, describe(destination), name_of(destination->dtype), name_of(promoted(destination->dtype)));
}

bool is_size(Trace& trace, const ir::Expr& extent) {
  if (const auto number = as_integer(extent)) return *number >= 0;
  if (const auto* variable = extent.as<ir::Variable>())
    return std::ranges::count(trace.function().dims, *variable) > 0 && !trace.function().may_be_negative(*variable);
  const auto* call = extent.as<ir::Call>();
  if (!call) return false;
  const auto check = [&](const ir::Expr& operand) { return is_size(trace, operand); };
  using enum ir::Op;
  if (call->op == max) return std::ranges::any_of(call->operands, check);
  constexpr ir::Op keep_sign[] = {add, mul, div, mod, min, floordiv, floormod, ceildiv};
  return std::ranges::count(keep_sign, call->op) > 0 && std::ranges::all_of(call->operands, check);
}

void check_shape(Trace& trace, const std::vector<ir::Expr>& shape, std::string_view name, const Location& where,
                 const ir::View& view) {
  ir::Expr valid = ir::truth(true);
  int64_t bytes = size_of(f64);
  for (const ir::Expr& extent : shape) {
    if (!is_size(trace, extent)) valid = both(valid, 0 <= extent);
    if (__builtin_mul_overflow(bytes, as_integer(extent).value_or(1), &bytes))
      fail(where, "the shape {} of {} has more bytes than 64 bits can count", describe(shape), name);
  }
  trace.check(valid, Message() << "the shape " << shape << " of " << name << " has an extent below 0", where, view);
}

void store(const Element& target, const Expr& value, const Location& where) {
  Trace& trace = trace_of(target.region(), where);
  const ir::Element element = destination_element(trace, target, where);
  trace.emit(where, ir::Store{element, ir::cast(trace.read(value, where), element.view->dtype)});
}

}  // namespace dsl

Element Region::operator()(std::source_location where) const { return at({}, where); }

Element Region::at(const std::vector<Expr>& indices, Location where) const {
  // Indices in a vector count as named, whatever made them.
  std::vector<Expr> named;
  for (const Expr& index : indices) named.push_back(Operand(index, where).value);
  return {*this, std::move(named), where};
}

Region Region::sliced(const std::vector<Subscript>& subscripts, Location where) const {
  dsl::Trace& trace = dsl::trace_of(*this, where);
  const ir::View& view = node_->view;
  dsl::expect_subscripts(view, subscripts.size(), where);
  std::vector<ir::Cut> cuts;
  for (int axis = 0; axis < view->rank(); ++axis)
    cuts.push_back(dsl::make_cut(trace, subscripts[axis], view->shape[axis], where));
  return dsl::cut_region(trace, *node_, cuts, where);
}

Expr Region::shape(int axis, Location where) const {
  const ir::View& view = dsl::node_of(*this, where).view;
  const ir::Expr& extent = view->shape[dsl::axis_of(view, axis, where)];
  auto position = extent.as<ir::Scalar>() ? nullptr : node_->position;
  return Expr(std::make_shared<const dsl::Value>(dsl::Value{extent, std::move(position), where}));
}

std::vector<Expr> Region::extents(Location where) const {
  std::vector<Expr> result;
  for (int axis = 0; axis < rank(where); ++axis) result.push_back(shape(axis, where));
  return result;
}

int Region::rank(Location where) const { return dsl::node_of(*this, where).view->rank(); }

DType Region::dtype(Location where) const { return dsl::node_of(*this, where).view->dtype; }

Element::Element(const Region& region, std::vector<Expr> indices, const Location& where)
    : Expr(dsl::load_element(region, indices, where)), region_(region), indices_(std::move(indices)), where_(where) {}

Element::Element(const Element& other) = default;
Element::Element(Element&& other) noexcept = default;
Element::~Element() = default;

void Element::operator=(const Operand& value) && { dsl::store(*this, value.value, where_); }

#define TILEPP_DEFINE(symbol, name)                                 \
  void Element::operator symbol##=(const Operand & value)&& {       \
    dsl::store(*this, Operand(*this, where_) symbol value, where_); \
  }
TILEPP_ARITHMETIC_OPERATORS(TILEPP_DEFINE)
#undef TILEPP_DEFINE

Expr Element::operator++(int) && {
  dsl::store(*this, Operand(*this, where_) + 1, where_);
  return dsl::with_side_effect(*this, "the `++`", where_);
}

Expr Element::operator--(int) && {
  dsl::store(*this, Operand(*this, where_) - 1, where_);
  return dsl::with_side_effect(*this, "the `--`", where_);
}

}  // namespace tilepp
