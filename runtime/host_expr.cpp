#include "runtime/host_expr.h"

#include <algorithm>
#include <bit>

#include "ir/fail.h"

namespace tilepp::runtime {

using ir::Op;

namespace {

/// The low, the value and the high of `low <= value && value <= high` on sizes; else nothing.
std::vector<ir::Expr> range_test_in(const ir::Expr& expr) {
  const ir::Call* both = as_call(expr, Op::logical_and);
  const ir::Call* above = both ? as_call(both->operands[0], Op::le) : nullptr;
  const ir::Call* below = both ? as_call(both->operands[1], Op::le) : nullptr;
  if (!above || !below || above->operands[1].dtype() != i64 || !same(above->operands[1], below->operands[0])) return {};
  return {above->operands[0], above->operands[1], below->operands[1]};
}

}  // namespace

int Slots::find(const void* node, const std::string& name) const {
  const auto found = slots_.find(node);
  if (found == slots_.end()) throw InternalError(fmt::format("the host uses '{}' but never binds it", name));
  return found->second;
}

HostExpr::HostExpr(const ir::Expr& expr, const Slots& slots, const Location& where)
    : dtype_(expr.dtype()), where_(where) {
  if (const auto* scalar = expr.as<ir::Scalar>()) {
    constant_ = scalar->bits;
  } else if (const auto* variable = expr.as<ir::Variable>()) {
    slot_ = slots.of(*variable);
  } else if (const std::vector<ir::Expr> range_test = range_test_in(expr); !range_test.empty()) {
    operands_ = resolve(range_test, slots, where);
    compute_ = compute_in_range;
  } else if (const auto* call = expr.as<ir::Call>()) {
    op_ = call->op;
    operands_ = resolve(call->operands, slots, where);
    compute_ = choose_compute();
  } else {
    const auto* address = expr.as<ir::AddressOf>();
    ensure(address, "the host reads no elements");
    const auto& pointer = std::get<ir::Pointer>(address->place);
    operands_.emplace_back(pointer.buffer, slots);
    operands_.emplace_back(ir::cast(pointer.offset, u64) * pointer.unit, slots, where);
    compute_ = compute_on_sizes<Op::add>;
  }
}

HostExpr::Compute HostExpr::choose_compute() const {
  if (op_ == Op::logical_and) return compute_lazily<Op::logical_and>;
  if (op_ == Op::logical_or) return compute_lazily<Op::logical_or>;
  if (op_ == Op::select) return compute_lazily<Op::select>;
  if (operands_[0].dtype_ != i64) return compute_any;
  switch (op_) {
    case Op::add: return compute_on_sizes<Op::add>;
    case Op::sub: return compute_on_sizes<Op::sub>;
    case Op::mul: return compute_on_sizes<Op::mul>;
    case Op::min: return compute_on_sizes<Op::min>;
    case Op::max: return compute_on_sizes<Op::max>;
    case Op::eq: return compute_on_sizes<Op::eq>;
    case Op::lt: return compute_on_sizes<Op::lt>;
    case Op::le: return compute_on_sizes<Op::le>;
    case Op::div: return compute_on_sizes<Op::div>;
    case Op::mod: return compute_on_sizes<Op::mod>;
    case Op::ceildiv: return compute_on_sizes<Op::ceildiv>;
    case Op::cast: return dtype_ == i32 ? compute_narrowed : compute_any;
    default: return compute_any;
  }
}

template <Op op>
uint64_t HostExpr::compute_on_sizes(const HostExpr& node, Frame frame) {
  const uint64_t a = node.operands_[0].bits(frame);
  const uint64_t b = node.operands_[1].bits(frame);
  const auto x = static_cast<int64_t>(a);
  const auto y = static_cast<int64_t>(b);
  if (op == Op::add) return a + b;
  if (op == Op::sub) return a - b;
  if (op == Op::mul) return a * b;
  if (op == Op::min) return std::min(x, y);
  if (op == Op::max) return std::max(x, y);
  if (op == Op::eq) return x == y;
  if (op == Op::lt) return x < y;
  if (op == Op::le) return x <= y;
  if (x < 0 || y <= 0 || (b & (b - 1)) != 0) return node.evaluate(a, b, frame);
  if (op == Op::mod) return a & (b - 1);
  return (op == Op::ceildiv ? a + b - 1 : a) >> std::countr_zero(b);
}

template <Op op>
uint64_t HostExpr::compute_lazily(const HostExpr& node, Frame frame) {
  const bool holds = node.operands_[0].holds(frame);
  if (op == Op::select) return node.operands_[holds ? 1 : 2].bits(frame);
  return holds == (op == Op::logical_and) ? node.operands_[1].bits(frame) : holds;
}

uint64_t HostExpr::compute_in_range(const HostExpr& node, Frame frame) {
  const int64_t value = node.operands_[1].integer(frame);
  return node.operands_[0].integer(frame) <= value && value <= node.operands_[2].integer(frame);
}

uint64_t HostExpr::compute_narrowed(const HostExpr& node, Frame frame) {
  return int64_t{static_cast<int32_t>(node.operands_[0].bits(frame))};
}

uint64_t HostExpr::compute_any(const HostExpr& node, Frame frame) {
  const uint64_t a = node.operands_[0].bits(frame);
  return node.evaluate(a, node.operands_.size() > 1 ? node.operands_[1].bits(frame) : 0, frame);
}

uint64_t HostExpr::evaluate(uint64_t a, uint64_t b, Frame frame) const {
  std::array<ir::Scalar, 3> values{ir::Scalar{operands_[0].dtype_, a}};
  if (operands_.size() > 1) values[1] = {operands_[1].dtype_, b};
  if (operands_.size() > 2) values[2] = operands_[2].scalar(frame);
  if (const auto result = ir::evaluate(op_, dtype_, {values.data(), operands_.size()})) return result->bits;
  if (op_ == Op::shl || op_ == Op::shr)
    fail(where_, "cannot shift an {} by {} bits; the count must be from 0 to {}", name_of(dtype_),
         ir::to_string(values[1]), 8 * size_of(dtype_) - 1);
  fail(where_, "division by zero: {} is divided by 0; guard it with a branch or T.require", ir::to_string(values[0]));
}

std::vector<HostExpr> resolve(const std::vector<ir::Expr>& exprs, const Slots& slots, const Location& where) {
  std::vector<HostExpr> resolved;
  for (const ir::Expr& expr : exprs) resolved.emplace_back(expr, slots, where);
  return resolved;
}

std::vector<int64_t> integers(const std::vector<HostExpr>& exprs, Frame frame) {
  std::vector<int64_t> values;
  for (const HostExpr& expr : exprs) values.push_back(expr.integer(frame));
  return values;
}

}  // namespace tilepp::runtime
