#include "runtime/host_expr.h"

#include <algorithm>
#include <bit>

#include "ir/fail.h"

namespace tilepp::runtime {

using ir::Op;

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
  } else if (const auto* call = expr.as<ir::Call>()) {
    op_ = call->op;
    operands_ = resolve(call->operands, slots, where);
  } else {
    const auto* address = expr.as<ir::AddressOf>();
    ensure(address, "the host reads no elements");
    const auto& pointer = std::get<ir::Pointer>(address->place);
    operands_.emplace_back(pointer.buffer, slots);
    operands_.emplace_back(ir::cast(pointer.offset, u64) * pointer.unit, slots, where);
  }
}

uint64_t HostExpr::compute(Frame frame) const {
  const HostExpr* operands = operands_.data();
  const uint64_t a = operands[0].bits(frame);
  if (op_ == Op::logical_and) return a ? operands[1].bits(frame) : 0;
  if (op_ == Op::logical_or) return a ? 1 : operands[1].bits(frame);
  if (op_ == Op::select) return operands[a ? 1 : 2].bits(frame);

  // Nearly all that a launch computes is this arithmetic on sizes.
  const auto x = static_cast<int64_t>(a);
  if (operands[0].dtype_ == i64 && op_ == Op::cast && dtype_ == i32) return int64_t{static_cast<int32_t>(x)};
  const uint64_t b = operands_.size() > 1 ? operands[1].bits(frame) : 0;
  if (operands[0].dtype_ == i64) {
    const auto y = static_cast<int64_t>(b);
    switch (op_) {
      case Op::add: return a + b;
      case Op::sub: return a - b;
      case Op::mul: return a * b;
      case Op::min: return std::min(x, y);
      case Op::max: return std::max(x, y);
      case Op::eq: return x == y;
      case Op::lt: return x < y;
      case Op::le: return x <= y;
      default: break;
    }
    if (x >= 0 && y > 0 && (b & (b - 1)) == 0) {
      if (op_ == Op::mod) return a & (b - 1);
      if (op_ == Op::div) return a >> std::countr_zero(b);
      if (op_ == Op::ceildiv) return (a + b - 1) >> std::countr_zero(b);
    }
  }
  return evaluate(a, b, frame);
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
