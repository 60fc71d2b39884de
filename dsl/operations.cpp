// Copies, fills and atomics.

#include "dsl/regions.h"
#include "dsl/side_effects.h"
#include "dsl/values.h"
#include "ir/fail.h"

namespace tilepp {
namespace dsl {
namespace {

using ir::AtomicOp;

void expect_atomic(AtomicOp op, const ir::View& target, MemoryOrder order, const Location& where) {
  if (is_storage_only(target->dtype))
    fail(where, "there are no atomics on {}, which is {}; update a wider tensor and copy it, or view this one as u8",
         describe(target), name_of(target->dtype));
  if (op == AtomicOp::add && target->dtype == boolean)
    fail(where, "cannot add atomically to {}, which is boolean; use T.atomic_max or an integer dtype",
         describe(target));
  const std::optional<ir::Op> operation = operation_of(op);
  if (operation && info(*operation).signature == ir::Signature::integral && !is_integer(target->dtype))
    fail(where, "a bitwise atomic takes integers, but {} is {}; use T.view with an integer dtype", describe(target),
         name_of(target->dtype));
  if (op == AtomicOp::load && order != MemoryOrder::relaxed && order != MemoryOrder::acquire)
    fail(where, "an atomic load cannot release; its .order is relaxed or acquire");
  if (op == AtomicOp::store && order != MemoryOrder::relaxed && order != MemoryOrder::release)
    fail(where, "an atomic store cannot acquire; its .order is relaxed or release");
}

/// `operands` holds the value, if the operation takes one, and then the expected value.
ir::Atomic make_atomic(Trace& trace, AtomicOp op, const Element& target, const std::vector<Expr>& operands,
                       MemoryOrder order, const Location& where) {
  trace.expect_level({Level::block, Level::iteration, Level::thread}, "an atomic", where);
  const ir::Element element =
      op == AtomicOp::load ? source_element(trace, target, where) : destination_element(trace, target, where);
  expect_atomic(op, element.view, order, where);
  const auto operand = [&](size_t i) {
    return i < operands.size() ? ir::cast(trace.read(operands[i], where), element.view->dtype) : ir::Expr();
  };
  return {op, element, operand(0), operand(1), order, {}};
}

Expr update_element(Trace& trace, AtomicOp op, const Element& target, const std::vector<Expr>& operands,
                    const AtomicOptions& options, const Location& where) {
  const MemoryOrder order = options.order.value_or(op == AtomicOp::load ? MemoryOrder::acquire : MemoryOrder::relaxed);
  const Expr old = trace.emit_atomic(where, make_atomic(trace, op, target, operands, order, where));
  return op == AtomicOp::load ? old : with_side_effect(old, "the atomic", where);
}

/// The source and the destination, of which an element stands for the region that has the other's shape.
std::pair<ir::View, ir::View> matching_views(Trace& trace, const RegionOrStart& source,
                                             const RegionOrStart& destination, const Location& where) {
  const RegionOrStart& sized = source.start ? destination : source;
  const auto shape = sized.start ? std::vector<ir::Expr>() : trace.region(sized.region, where).view->shape;
  ir::View from = source_view(trace, region_from(trace, source, shape, where), where);
  return {std::move(from), destination_view(trace, region_from(trace, destination, shape, where), where)};
}

void update_region(Trace& trace, AtomicOp op, std::string_view name, const RegionOrStart& destination,
                   const RegionOrStart& source, const AtomicOptions& options, const Location& where) {
  trace.expect_level({Level::block}, fmt::format("{} on regions", name), where);
  const auto [from, to] = matching_views(trace, source, destination, where);
  const MemoryOrder order = options.order.value_or(MemoryOrder::relaxed);
  expect_atomic(op, to, order, where);
  check_same_shape(trace, name, from, to, where);
  trace.emit(where, ir::AtomicRegion{op, from, to, order});
}

}  // namespace
}  // namespace dsl

using dsl::Level;

void Builder::copy(const RegionOrStart& source, const RegionOrStart& destination, const CopyOptions& options,
                   Location where) {
  dsl::Trace& trace = *trace_;
  trace.expect_level({Level::block, Level::host}, "T.copy", where);
  const auto [from, to] = dsl::matching_views(trace, source, destination, where);
  dsl::check_same_shape(trace, "T.copy", from, to, where);
  trace.emit(where, ir::Copy{from,
                             to,
                             ir::cast(trace.fixed(options.fill, where), to->dtype),
                             {options.num_stages, options.role, options.cache}});
}

void Builder::fill(const Region& destination, const Operand& value) {
  trace_->expect_level({Level::block, Level::host}, "T.fill or T.clear", value.where);
  const ir::View to = dsl::destination_view(*trace_, destination, value.where);
  trace_->emit(value.where, ir::Fill{to, ir::cast(trace_->fixed(value.value, value.where), to->dtype)});
}

void Builder::clear(const Region& destination, Location where) { fill(destination, Operand(0, where)); }

#define TILEPP_DEFINE(function, op)                                                                                   \
  Expr Builder::function(const Element& target, const Operand& value, const AtomicOptions& options) {                 \
    return dsl::update_element(*trace_, ir::AtomicOp::op, target, {value.value}, options, value.where);               \
  }                                                                                                                   \
  void Builder::function(const RegionOrStart& destination, const RegionOrStart& source, const AtomicOptions& options, \
                         Location where) {                                                                            \
    dsl::update_region(*trace_, ir::AtomicOp::op, "T." #function, destination, source, options, where);               \
  }
TILEPP_ATOMICS(TILEPP_DEFINE)
#undef TILEPP_DEFINE

Expr Builder::atomic_cas(const Element& target, const Operand& expected, const Operand& desired,
                         const AtomicOptions& options) {
  return dsl::update_element(*trace_, ir::AtomicOp::cas, target, {desired.value, expected.value}, options,
                             expected.where);
}

Expr Builder::atomic_load(const Element& source, const AtomicOptions& options, Location where) {
  return dsl::update_element(*trace_, ir::AtomicOp::load, source, {}, options, where);
}

void Builder::atomic_store(const Element& target, const Operand& value, const AtomicOptions& options) {
  trace_->emit(value.where, dsl::make_atomic(*trace_, ir::AtomicOp::store, target, {value.value},
                                             options.order.value_or(MemoryOrder::release), value.where));
}

}  // namespace tilepp
