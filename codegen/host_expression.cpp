#include "codegen/host_expression.h"

#include <algorithm>

#include "ir/fail.h"

namespace tilepp::codegen {

using namespace ir;

namespace {

bool is_narrow(const Expr& expr) { return is_narrow_float(expr.dtype()); }
bool is_shift(Op op) { return op == Op::shl || op == Op::shr; }
bool is_remainder(Op op) { return op == Op::mod || op == Op::floormod; }
bool is_division(Op op) { return op == Op::div || op == Op::floordiv || op == Op::ceildiv || is_remainder(op); }

}  // namespace

void HostExpressionPrinter::move_to(const Location& where) {
  // Only the file's name, so that the output does not depend on where the sources lie.
  const std::string place = to_string(where);
  where_ = c_string(place.substr(place.rfind('/') + 1));
}

std::string HostExpressionPrinter::argument(const Expr& expr) {
  if (is_narrow(expr)) return fmt::format("tilepp_launch::{}::encode({})", name_of(expr.dtype()), print(expr));
  return print(expr);
}

Expr HostExpressionPrinter::verbatim(std::string code, DType dtype) {
  const Variable& variable = stand_ins_.emplace_back(make_variable("", dtype));
  names_.assign(variable.get(), std::move(code));
  return variable;
}

Expr HostExpressionPrinter::rewrite_expr(const Expr& expr) {
  if (const auto* value = expr.as<Scalar>()) return is_narrow(expr) ? convert(*value, f32) : expr;
  if (const auto* variable = expr.as<Variable>())
    return is_narrow(expr) ? verbatim(names_.of(variable->get()), f32) : expr;
  if (const auto* address = expr.as<AddressOf>()) {
    const auto& pointer = std::get<Pointer>(address->place);
    return verbatim(fmt::format("tilepp_launch::address({}, {})", names_.of(pointer.buffer.get()),
                                print(cast(pointer.offset, i64) * pointer.unit)),
                    u64);
  }
  const Call* node = expr.as<Call>();
  ensure(node, "the host reads no elements");
  if (is_narrow(expr) || std::ranges::any_of(node->operands, is_narrow)) return with_narrow_floats(*node, expr.dtype());
  if (is_integer(expr.dtype()) && (is_shift(node->op) || is_division(node->op)))
    return checked(node->op, rewrite_expr(node->operands[0]), rewrite_expr(node->operands[1]));
  return rewrite_operands(expr);
}

Expr HostExpressionPrinter::with_narrow_floats(const Call& node, DType result) {
  const Expr& first = node.operands[0];
  if (node.op == Op::reinterpret) {
    const std::string bits = argument(first);
    if (!is_narrow_float(result)) return verbatim(fmt::format("(({})({}))", type(result), bits), result);
    return verbatim(fmt::format("tilepp_launch::{}::decode({})", name_of(result), bits), f32);
  }
  std::vector<Expr> operands;
  for (const Expr& operand : node.operands) operands.push_back(rewrite_expr(operand));
  if (!is_narrow_float(result)) return node.op == Op::cast ? cast(operands[0], result) : call(node.op, operands);
  Expr exact = node.op == Op::cast ? operands[0] : call(node.op, operands);
  if (node.op == Op::select || info(node.op).signature == Signature::ordering) return exact;
  return verbatim(fmt::format("tilepp_launch::{}::round({})", name_of(result), printer_.print(exact)), f32);
}

Expr HostExpressionPrinter::checked(Op op, const Expr& left, const Expr& right) {
  const DType dtype = left.dtype();
  if (const auto known = as_integer(right); known && *known > 0 && (!is_shift(op) || *known < 8 * size_of(dtype)))
    return call(op, {left, right});
  const std::string code =
      fmt::format("tilepp_launch::{}({}, {})", is_shift(op) ? "shift_count" : "divisor", printer_.print(right), where_);
  Expr result = call(op, {left, verbatim(code, dtype)});
  if (is_shift(op) || !is_signed_integer(dtype)) return result;
  // The processor traps where the language wraps: on the lowest value over -1.
  const Expr negated = cast(0 - cast(left, u64), dtype);
  return select(eq(right, -1), is_remainder(op) ? constant(0, dtype) : negated, result);
}

}  // namespace tilepp::codegen
