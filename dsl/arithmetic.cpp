// Operators and math functions, with C++'s conversions.

#include <algorithm>
#include <cmath>

#include "dsl/access.h"
#include "dsl/side_effects.h"
#include "dsl/values.h"
#include "ir/fail.h"
#include "ir/overflow.h"

namespace tilepp {
namespace dsl {
namespace {

using ir::Op;
using ir::Signature;

constexpr bool has_spelling(const ir::OpInfo& op) {
  if (!op.symbol.empty() || op.signature == Signature::conversion) return true;
#define TILEPP_NAME(function) #function,
  constexpr std::string_view functions[] = {
      TILEPP_UNARY_FUNCTIONS(TILEPP_NAME) TILEPP_BINARY_FUNCTIONS(TILEPP_NAME) "fma", "dp4a", "select"};
#undef TILEPP_NAME
  return std::ranges::count(functions, op.name) == 1;
}
static_assert(std::ranges::all_of(ir::op_table, has_spelling), "add the new operation to the lists in <tilepp/dsl.h>");

/// A storage-only dtype has no arithmetic of its own.
DType computed_type(const Expr& operand, const Location& where) {
  const DType type = operand.dtype(where);
  return is_storage_only(type) ? promoted(type) : type;
}

/// The usual arithmetic conversions. Beside another dtype, a narrow float acts as f32.
DType common_type(DType a, DType b) {
  if (a == b) return a;
  a = is_narrow_float(a) ? f32 : promoted(a);
  b = is_narrow_float(b) ? f32 : promoted(b);
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return is_signed_integer(a) ? b : a;
}

/// Whether the float dtype `type` would turn `number` into 0, or into infinity or the value at which it saturates.
bool is_out_of_range(ir::Scalar number, DType type) {
  const double given = std::abs(number.to_double());
  const double narrowed = std::abs(ir::convert(number, type).to_double());
  const double limit = ir::Scalar::from_double(HUGE_VAL, type).to_double();
  return narrowed != given && (narrowed == 0 || (narrowed == limit && (std::isinf(limit) || given > limit)));
}

/// Beside a run-time float, a plain number has a say only if it is out of that float's range.
DType common_type(std::span<const Expr> operands, Signature signature, const Location& where) {
  std::optional<DType> run_time_float;
  for (const Expr& operand : operands)
    if (const DType type = computed_type(operand, where); is_float(type) && !operand.node()->is_plain_number)
      run_time_float = common_type(run_time_float.value_or(type), type);
  const bool integers_are_doubles = signature == Signature::floating && !is_narrow_float(run_time_float.value_or(f32));
  std::optional<DType> result = run_time_float;
  for (const Expr& operand : operands) {
    DType type = computed_type(operand, where);
    if (run_time_float && operand.node()->is_plain_number) {
      type = *run_time_float;
      while (type != f64 && is_out_of_range(*as_scalar(operand), type)) type = type == f32 ? f64 : f32;
    } else if (integers_are_doubles && !is_float(type)) {
      type = f64;
    }
    result = common_type(result.value_or(type), type);
  }
  return *result;
}

void expect_integers(Op op, const std::vector<Expr>& operands, const Location& where) {
  const ir::OpInfo& about = info(op);
  for (const Expr& operand : operands)
    if (const DType type = operand.dtype(where); is_float(type))
      fail(where, "`{}` takes integers, not {}; {}", about.symbol.empty() ? about.name : about.symbol, name_of(type),
           op == Op::mod ? "use T.fmod" : "convert it with T.cast");
}

/// The dtype in which `op` takes its operands, other than a condition.
DType operand_type(Op op, const std::vector<Expr>& operands, const Location& where) {
  const Signature signature = info(op).signature;
  if (signature == Signature::logical) return boolean;
  if (signature == Signature::integral) expect_integers(op, operands, where);
  if (op == Op::shl || op == Op::shr) return promoted(operands[0].dtype());
  if (op == Op::select && is_storage_only(operands[1].dtype(where)) && operands[1].dtype() == operands[2].dtype(where))
    return operands[1].dtype();
  const DType type = common_type(std::span(operands).subspan(op == Op::select), signature, where);
  const bool keeps_type = signature == Signature::ordering || op == Op::select || (counts_bits(op) && is_integer(type));
  return keeps_type ? type : promoted(type);
}

/// Constants that overflow are not folded, so that the reference interpreter can report them if it gets there.
ir::Expr call_keeping_overflow(Op op, std::vector<ir::Expr> operands) {
  const auto* a = operands.front().as<ir::Scalar>();
  const auto* b = operands.back().as<ir::Scalar>();
  if (!a || !b || !ir::overflows(op, *a, *b)) return ir::call(op, std::move(operands));
  const int size = 1 + static_cast<int>(operands.size());
  return ir::Expr(std::make_shared<const ir::ExprNode>(
      ir::ExprNode{ir::Call{op, operands}, a->dtype, false, size, operands.front()->hash}));
}

}  // namespace

Expr apply(Op op, const std::vector<Expr>& operands, const Location& where) {
  ensure(std::ssize(operands) == info(op).operands && info(op).signature != Signature::conversion,
         "apply gets an operation that is no conversion, and its number of operands");
  const DType type = operand_type(op, operands, where);
  for (size_t i = 1; is_lazy(op) && i < operands.size(); ++i)
    refuse_side_effect(operands[i],
                       op == Op::select        ? "T.if_then_else"
                       : op == Op::logical_and ? "`&&`"
                                               : "`||`",
                       where);
  return derive(operands, where, [&](std::vector<ir::Expr> exprs) {
    for (size_t i = 0; i < exprs.size(); ++i)
      exprs[i] = ir::cast(exprs[i], op == Op::select && i == 0 ? boolean : type);
    const ir::Expr result = call_keeping_overflow(op, std::move(exprs));
    return counts_bits(op) ? ir::cast(result, promoted(type)) : result;
  });
}

}  // namespace dsl

#define TILEPP_UNARY(function, op) \
  Expr function(const Operand& a) { return dsl::apply(ir::Op::op, {a.value}, a.where); }
#define TILEPP_BINARY(function, op) \
  Expr function(const Operand& a, const Operand& b) { return dsl::apply(ir::Op::op, {a.value, b.value}, a.where); }
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is an operator's symbol.
#define TILEPP_OPERATOR(symbol, op) TILEPP_BINARY(operator symbol, op)
#define TILEPP_UNARY_MEMBER(op) TILEPP_UNARY(Builder::op, op)
#define TILEPP_BINARY_MEMBER(op) TILEPP_BINARY(Builder::op, op)
TILEPP_ARITHMETIC_OPERATORS(TILEPP_OPERATOR)
TILEPP_OPERATOR(==, eq)
TILEPP_OPERATOR(!=, ne)
TILEPP_OPERATOR(<, lt)
TILEPP_OPERATOR(<=, le)
TILEPP_OPERATOR(&&, logical_and)
TILEPP_OPERATOR(||, logical_or)
TILEPP_UNARY(operator-, neg)
TILEPP_UNARY(operator~, bit_not)
TILEPP_UNARY(operator!, logical_not)
TILEPP_UNARY_FUNCTIONS(TILEPP_UNARY_MEMBER)
TILEPP_BINARY_FUNCTIONS(TILEPP_BINARY_MEMBER)

Expr operator>(const Operand& a, const Operand& b) { return b < a; }
Expr operator>=(const Operand& a, const Operand& b) { return b <= a; }
Expr operator+(const Operand& a) { return dsl::convert(a.value, dsl::promoted(a.value.dtype(a.where)), a.where); }

Expr Builder::fma(const Operand& a, const Operand& b, const Operand& c) {
  return dsl::apply(ir::Op::fma, {a.value, b.value, c.value}, a.where);
}

Expr Builder::dp4a(const Operand& a, const Operand& b, const Operand& sum) {
  const Location& where = a.where;
  dsl::expect_integer(sum.value, "the sum of T.dp4a", where);
  const DType left = a.value.dtype(where);
  const DType right = b.value.dtype(where);
  const DType type = a.value.node()->is_plain_number ? right : left;
  const auto suits = [&](const Expr& word) {
    return word.dtype() == type || (word.node()->is_plain_number && is_integer(word.dtype()));
  };
  if ((type != i32 && type != u32) || !suits(a.value) || !suits(b.value))
    fail(where, "T.dp4a takes two i32 for signed bytes or two u32 for unsigned ones, not {} and {}; use T.reinterpret",
         name_of(left), name_of(right));
  return dsl::apply(ir::Op::dp4a, {cast(a, type), cast(b, type), cast(sum, type)}, where);
}

Expr Builder::clamp(const Operand& x, const Operand& low, const Operand& high) {
  return min(Operand(max(x, low), x.where), high);
}

Expr Builder::isnan(const Operand& x) { return dsl::apply(ir::Op::ne, {x.value, x.value}, x.where); }

Expr Builder::isinf(const Operand& x) {
  const DType type = x.value.dtype(x.where);
  if (!is_float(type) || type == f8e4m3 || is_storage_only(type))
    return dsl::typed_constant(ir::Scalar::from_integer(0, boolean));
  return Operand(abs(x), x.where) == infinity(type);
}

Expr Builder::if_then_else(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  return dsl::apply(ir::Op::select, {condition.value, if_true.value, if_false.value}, condition.where);
}

Expr Builder::cast(const Operand& value, DType dtype) { return dsl::convert(value.value, dtype, value.where); }

Expr Builder::reinterpret(const Operand& value, DType dtype) {
  const DType from = value.value.dtype(value.where);
  if (is_packed(from) != is_packed(dtype))
    fail(value.where, "cannot reinterpret {} ({} bits) as {} ({} bits); the bits of a 4-bit value are a u4",
         name_of(from), width_in_bits(from), name_of(dtype), width_in_bits(dtype));
  if (size_of(from) != size_of(dtype))
    fail(value.where, "cannot reinterpret {} ({} bytes) as {} ({} bytes); to convert the value, use T.cast",
         name_of(from), size_of(from), name_of(dtype), size_of(dtype));
  if (dtype == boolean && from != boolean)
    fail(value.where, "cannot reinterpret {} as boolean, which is only 0 or 1; compare it with 0", name_of(from));
  return dsl::derive({value.value}, value.where, [&](const auto& exprs) { return ir::reinterpret(exprs[0], dtype); });
}

Expr Builder::infinity(DType dtype, Location where) {
  if (!is_float(dtype)) fail(where, "{} has no infinity; use its std::numeric_limits", name_of(dtype));
  return dsl::typed_constant(ir::Scalar::highest(dtype));
}

}  // namespace tilepp
