#include "frontend/ast/clang.h"
#include "frontend/ast/translator.h"
#include "ir/fail.h"

namespace tilepp::frontend {
namespace {

/// Whether `expr` is a `double` only because C++ converted it, by a cast of this kind.
bool is_promoted(const clang::Expr* expr, clang::CastKind kind) {
  const auto* conversion = dyn_cast<clang::ImplicitCastExpr>(unwrapped(expr));
  return conversion && conversion->getCastKind() == kind && dtype_of(conversion->getType()) == f64;
}

/// To C++, a 4-bit value is the low half of a byte.
Expr bit_cast_of(Operand bits, DType to) {
  if (is_packed(bits.value.dtype())) bits.value = Builder::cast(Builder::reinterpret(bits, u4), u8);
  if (is_packed(to)) bits.value = Builder::cast(Builder::reinterpret(bits, u8), u4);
  return Builder::reinterpret(bits, to);
}

std::optional<Expr> compared(clang::BinaryOperatorKind opcode, const Operand& a, const Operand& b) {
  switch (opcode) {
    case clang::BO_LT: return a < b;
    case clang::BO_GT: return a > b;
    case clang::BO_LE: return a <= b;
    case clang::BO_GE: return a >= b;
    case clang::BO_EQ: return a == b;
    case clang::BO_NE: return a != b;
    default: return std::nullopt;
  }
}

std::optional<Expr> computed(clang::BinaryOperatorKind opcode, const Operand& a, const Operand& b) {
  switch (opcode) {
    case clang::BO_Add: return a + b;
    case clang::BO_Sub: return a - b;
    case clang::BO_Mul: return a * b;
    case clang::BO_Div: return a / b;
    case clang::BO_Rem: return a % b;
    case clang::BO_And: return a & b;
    case clang::BO_Or: return a | b;
    case clang::BO_Xor: return a ^ b;
    case clang::BO_Shl: return a << b;
    case clang::BO_Shr: return a >> b;
    default: return compared(opcode, a, b);
  }
}

/// What is wrong, if a constant `right` makes the operation on a `dtype` undefined.
std::optional<std::string> constant_fault(clang::BinaryOperatorKind opcode, DType dtype, const Expr& right) {
  const std::optional<index_t> known = right.constant();
  if (!known || is_float(dtype)) return std::nullopt;
  if ((opcode == clang::BO_Div || opcode == clang::BO_Rem) && *known == 0) return "integer division by zero";
  const int bits = 8 * size_of(dtype);
  if (!clang::BinaryOperator::isShiftOp(opcode) || (*known >= 0 && *known < bits)) return std::nullopt;
  return fmt::format("cannot shift an {} by {}; the count must be from 0 to {}", name_of(dtype), *known, bits - 1);
}

}  // namespace

Value Translator::value(const clang::Expr* expr) {
  using clang::Stmt;
  expr = unwrapped(expr);
  if (const auto* choice = dyn_cast<clang::ConditionalOperator>(expr)) return conditional(choice);
  if (expr->isGLValue()) {
    // Reading through a change of qualifiers keeps the arms of a conditional behind their guard.
    if (const auto* qualified = dyn_cast<clang::CastExpr>(expr);
        qualified && qualified->getCastKind() == clang::CK_NoOp)
      return value(qualified->getSubExpr());
    const Value named_object = address(expr, Access::read);
    return memory_.read(named_object, locate(expr));
  }
  if (const auto* converted = dyn_cast<clang::CastExpr>(expr)) return conversion(converted);
  if (isa<clang::CallExpr, clang::CXXConstructExpr, clang::InitListExpr, clang::CXXParenListInitExpr,
          clang::LambdaExpr>(expr)) {
    const Value made = object(expr, {});
    return memory_.read(made, locate(expr));
  }
  switch (expr->getStmtClass()) {
    case Stmt::UnaryOperatorClass: return unary(cast<clang::UnaryOperator>(expr));
    case Stmt::BinaryOperatorClass: return binary(cast<clang::BinaryOperator>(expr));
    case Stmt::CXXThisExprClass: return pointer_to(frame().self);
    case Stmt::ImplicitValueInitExprClass:
    case Stmt::CXXScalarValueInitExprClass: return zero(expr->getType(), locate(expr));
    case Stmt::ArrayInitLoopExprClass: {
      const clang::Expr* source = cast<clang::ArrayInitLoopExpr>(expr)->getCommonExpr()->getSourceExpr();
      if (!expr->getType().isTriviallyCopyableType(context_)) refuse(expr);
      return value(source);
    }
    case Stmt::CXXStdInitializerListExprClass: {
      const Value array = address(cast<clang::CXXStdInitializerListExpr>(expr)->getSubExpr(), Access::read);
      return record_of({pointer_into(array, integer(0)), integer(length_of(array), u64)});
    }
    case Stmt::StringLiteralClass: return memory_.read(address(expr), locate(expr));
    case Stmt::CXXNullPtrLiteralExprClass: return null_pointer();
    case Stmt::ConstantExprClass: {
      const auto* known = cast<clang::ConstantExpr>(expr);
      if (!known->hasAPValueResult()) return value(known->getSubExpr());
      return constant(known->getAPValueResult(), expr->getType(), locate(expr));
    }
    default: break;
  }
  // Literals, enumerators, `sizeof`, type traits and the like.
  if (const std::optional<Value> known = folded(expr)) return *known;
  if (!expr->getType()->isVoidType()) check_supported(expr->getType(), locate(expr));
  refuse(expr);
}

Expr Translator::scalar(const clang::Expr* expr) {
  const Value result = value(expr);
  return scalar_in(result, locate(expr));
}

void Translator::discard(const clang::Expr* expr) { expr->isGLValue() ? address(expr, Access::read) : value(expr); }

Value Translator::conversion(const clang::CastExpr* expr) {
  const clang::Expr* operand = expr->getSubExpr();
  switch (expr->getCastKind()) {
    case clang::CK_LValueToRValue:
    case clang::CK_NoOp:
    case clang::CK_ConstructorConversion:
    case clang::CK_UserDefinedConversion:
    case clang::CK_FunctionToPointerDecay: return value(operand);
    case clang::CK_ToVoid: discard(operand); return {};
    case clang::CK_ArrayToPointerDecay: return pointer_into(address(operand), integer(0));
    case clang::CK_DerivedToBase:
    case clang::CK_UncheckedDerivedToBase: {
      const Value derived = value(operand);
      return expr->getType()->isPointerType() ? pointer_to_base(derived, expr) : base_of(derived, expr);
    }
    case clang::CK_NullToPointer:
      if (expr->getType()->isFunctionPointerType()) refuse(expr);
      if (!is_pure(operand)) discard(operand);
      return null_pointer();
    case clang::CK_PointerToBoolean: {
      const Value pointer = value(operand);
      if (pointer.as<Function>()) return integer(1, boolean);
      return !Operand(is_null(pointer, locate(expr)), locate(expr));
    }
    case clang::CK_LValueToRValueBitCast: {
      const Expr bits = scalar(operand);
      return bit_cast_of({bits, locate(expr)}, scalar_type(expr->getType(), locate(expr)));
    }
    case clang::CK_FloatingCast:
      // As in `float y = i * 0.5`.
      if (const auto* product = dyn_cast<clang::BinaryOperator>(unwrapped(operand));
          product && isa<clang::ImplicitCastExpr>(expr))
        for (const auto& [a, b] :
             {std::pair(product->getLHS(), product->getRHS()), {product->getRHS(), product->getLHS()}})
          if (is_promoted(a, clang::CK_IntegralToFloating) && !folded(a) && folded(b)) warn_of_double(product);
      [[fallthrough]];
    case clang::CK_IntegralCast:
    case clang::CK_IntegralToBoolean:
    case clang::CK_IntegralToFloating:
    case clang::CK_FloatingToIntegral:
    case clang::CK_FloatingToBoolean: {
      // A constant may pass through a type that kernels lack, as in `float(3.14L)`.
      if (const std::optional<Value> known = dtype_of(operand->getType()) ? std::nullopt : folded(expr)) return *known;
      const Expr number = scalar(operand);
      return Builder::cast({number, locate(expr)}, scalar_type(expr->getType(), locate(expr)));
    }
    default: refuse(expr);
  }
}

Value Translator::incremented(const clang::UnaryOperator* expr, const Value& old) {
  const Location where = locate(expr);
  if (old.as<Pointer>()) return advance(old, integer(expr->isIncrementOp() ? 1 : -1), where);
  const DType dtype = scalar_in(old, where).dtype();
  const Value next = arithmetic(expr->isIncrementOp() ? clang::BO_Add : clang::BO_Sub, old, integer(1, dtype), where);
  return Builder::cast({scalar_in(next, where), where}, dtype);
}

Value Translator::unary(const clang::UnaryOperator* expr) {
  const clang::Expr* operand = expr->getSubExpr();
  if (expr->getOpcode() == clang::UO_AddrOf) return address_taken(operand);
  if (expr->getOpcode() == clang::UO_Plus) return value(operand);
  if (expr->isPostfix()) {
    const Value target = address(operand);
    Value old = memory_.read(target, locate(expr));
    memory_.write(target, incremented(expr, old), locate(expr));
    return old;
  }
  const Expr number = scalar(operand);
  switch (expr->getOpcode()) {
    case clang::UO_Minus: return -Operand(number, locate(expr));
    case clang::UO_Not: return ~Operand(number, locate(expr));
    case clang::UO_LNot: return !Operand(number, locate(expr));
    default: refuse(expr);
  }
}

Value Translator::binary(const clang::BinaryOperator* expr) {
  if (expr->isLogicalOp()) return logical(expr);
  if (expr->isPtrMemOp()) refuse(expr);
  if (expr->isCommaOp()) {
    discard(expr->getLHS());
    return value(expr->getRHS());
  }
  check_double(expr, {expr->getLHS(), expr->getRHS()});
  const Value left = value(expr->getLHS());
  const Value right = value(expr->getRHS());
  if (expr->getOpcode() == clang::BO_Cmp) return three_way(expr, left, right);
  return arithmetic(expr->getOpcode(), left, right, locate(expr));
}

/// The result is one of the standard library's orderings, which are structs of one integer.
Value Translator::three_way(const clang::BinaryOperator* expr, const Value& left, const Value& right) {
  using Result = clang::ComparisonCategoryResult;
  const Location where = locate(expr);
  const clang::ComparisonCategoryInfo& ordering = context_.CompCategories.getInfoForType(expr->getType());
  const DType dtype = scalar_type(ordering.Record->field_begin()->getType(), where);
  const auto code = [&](Result result) {
    return integer(ordering.getValueInfo(ordering.makeWeakResult(result))->getIntValue().getExtValue(), dtype);
  };
  const auto holds = [&](clang::BinaryOperatorKind opcode) {
    return scalar_in(arithmetic(opcode, left, right, where), where);
  };
  Value result = code(Result::Equal);
  if (ordering.isPartial()) result = select(holds(clang::BO_EQ), result, code(Result::Unordered), where);
  result = select(holds(clang::BO_GT), code(Result::Greater), result, where);
  return record_of({select(holds(clang::BO_LT), code(Result::Less), result, where)});
}

Value Translator::arithmetic(int opcode, const Value& left, const Value& right, const Location& where) {
  const auto kind = static_cast<clang::BinaryOperatorKind>(opcode);
  if (left.as<Pointer>() && right.as<Pointer>()) {
    if (kind == clang::BO_EQ) return are_equal(left, right, where);
    if (kind == clang::BO_NE) return !Operand(are_equal(left, right, where), where);
    const Expr distance = distance_between(left, right, where);
    return compared(kind, {distance, where}, {integer(0), where}).value_or(distance);
  }
  if (right.as<Pointer>()) return advance(right, scalar_in(left, where), where);
  const Operand b(scalar_in(right, where), where);
  if (left.as<Pointer>()) return advance(left, kind == clang::BO_Sub ? -Builder::cast(b, i64) : b.value, where);
  const Operand a(scalar_in(left, where), where);
  const std::optional<std::string> fault = constant_fault(kind, a.value.dtype(where), b.value);
  if (!fault || !may_be_skipped()) return computed(kind, a, b).value();
  fail_when_reached(trace(), guards_, *fault, where);
  return integer(0, a.value.dtype(where));
}

void Translator::under_guard(const Expr& condition, bool wanted, Callback<void()> translate) {
  guards_.emplace_back(condition, wanted);
  translate();
  guards_.pop_back();
}

Expr Translator::logical(const clang::BinaryOperator* expr) {
  const bool is_and = expr->getOpcode() == clang::BO_LAnd;
  Expr first = scalar(expr->getLHS());
  const Location where = locate(expr);
  if (const std::optional<index_t> known = first.constant())
    return (*known != 0) == is_and ? scalar(expr->getRHS()) : first;
  const Operand left(first, where);
  if (is_pure_operand(expr->getRHS())) {
    Value second;
    under_guard(first, is_and, [&] { second = scalar(expr->getRHS()); });
    const Operand right(scalar_in(second, where), where);
    return is_and ? left && right : left || right;
  }
  const Value result = memory_.create(first, {is_and ? "both" : "either", true}, where);
  memory_.branch(is_and ? first : !left, [&] { memory_.write(result, value(expr->getRHS()), where); }, [] {}, where);
  return scalar_in(memory_.read(result, where), where);
}

Value Translator::conditional(const clang::ConditionalOperator* expr) {
  const Expr condition = scalar(expr->getCond());
  const Location where = locate(expr->getQuestionLoc());
  const clang::Expr* if_true = expr->getTrueExpr();
  const clang::Expr* if_false = expr->getFalseExpr();
  if (const std::optional<index_t> known = condition.constant()) return value(*known != 0 ? if_true : if_false);
  check_double(expr, {if_true, if_false});
  if (is_pure_operand(if_true) && is_pure_operand(if_false)) {
    Value first;
    Value second;
    under_guard(condition, true, [&] { first = value(if_true); });
    under_guard(condition, false, [&] { second = value(if_false); });
    return select(condition, first, second, where);
  }
  if (holds_address(expr->getType()))
    return memory_.either(condition, [&] { return value(if_true); }, [&] { return value(if_false); }, where);
  const Value result = memory_.create(zero(expr->getType(), where), {"chosen", true}, where);
  const auto arm = [&](const clang::Expr* given) { memory_.write(result, value(given), where); };
  memory_.branch(condition, [&] { arm(if_true); }, [&] { arm(if_false); }, where);
  return memory_.read(result, where);
}

/// Returns the object assigned. As in C++, the right side comes first.
Value Translator::assignment(const clang::BinaryOperator* expr) {
  Value result = value(expr->getRHS());
  Value target = address(expr->getLHS());
  const Location where = locate(expr);
  if (const auto* update = dyn_cast<clang::CompoundAssignOperator>(expr)) {
    const auto opcode = clang::BinaryOperator::getOpForCompoundAssignment(expr->getOpcode());
    const Value old = memory_.read(target, locate(expr->getLHS()));
    if (old.as<Pointer>()) {
      result = arithmetic(opcode, old, result, where);
    } else {
      const DType dtype = scalar_in(old, where).dtype();
      const DType wide = scalar_type(update->getComputationLHSType(), where);
      if (wide == f64 && dtype == f32 && dsl::as_scalar(scalar_in(result, where))) warn_of_double(expr);
      result = arithmetic(opcode, Builder::cast({scalar_in(old, where), where}, wide), result, where);
      result = Builder::cast({scalar_in(result, where), where}, dtype);
    }
  }
  memory_.write(target, result, where);
  return target;
}

/// A `double` is an accident where a float became one only to meet a constant, or a function of the C library.
void Translator::check_double(const clang::Expr* expr, const std::vector<const clang::Expr*>& operands) {
  const auto was_float = [&](const clang::Expr* operand) {
    return is_promoted(operand, clang::CK_FloatingCast) && !folded(operand);
  };
  const auto is_innocent = [&](const clang::Expr* operand) { return was_float(operand) || folded(operand); };
  if (llvm::any_of(operands, was_float) && llvm::all_of(operands, is_innocent)) warn_of_double(expr);
}

void Translator::warn_of_double(const clang::Expr* expr) {
  const Location where = locate(expr);
  const auto is_here = [&](const Remark& earlier) { return to_string(earlier.where) == to_string(where); };
  if (!memory_.in_kernel || llvm::any_of(warnings_, is_here)) return;
  warnings_.push_back({where,
                       "this computes in double, which is slow on a GPU; write float constants like 0.5f and call "
                       "std:: or T. functions, or cast to double if you mean it"});
}

}  // namespace tilepp::frontend
