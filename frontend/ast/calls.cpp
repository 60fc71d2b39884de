#include <clang/Basic/Builtins.h>

#include "frontend/ast/clang.h"
#include "frontend/ast/translator.h"
#include "frontend/c_math.h"
#include "frontend/operations.h"
#include "ir/fail.h"

namespace tilepp::frontend {
namespace {

/// Calls are inlined, so helpers that call each other twice double the kernel at each level.
constexpr int most_calls = 200'000;
constexpr size_t deepest_call = 256;
constexpr int deepest_syntax = 20'000;

/// A call's object and its arguments, however it is written.
struct CallOperands {
  const clang::Expr* object = nullptr;
  llvm::ArrayRef<const clang::Expr*> arguments;
};

CallOperands operands_of(const clang::CallExpr* expr, const clang::FunctionDecl* callee) {
  const llvm::ArrayRef arguments(expr->getArgs(), expr->getNumArgs());
  if (const auto* call = dyn_cast<clang::CXXMemberCallExpr>(expr))
    return {call->getImplicitObjectArgument(), arguments};
  if (isa<clang::CXXOperatorCallExpr>(expr) && isa<clang::CXXMethodDecl>(callee))
    return {arguments.front(), arguments.drop_front()};
  return {nullptr, arguments};
}

/// The standard library asks this before it calls `memcmp` or `memmove`. In a constant expression it takes a plain
/// loop.
bool is_library_asking_for_a_loop(const clang::FunctionDecl* caller, const clang::FunctionDecl* callee) {
  return callee->getIdentifier() && callee->getName().ends_with("is_constant_evaluated") &&
         caller->getQualifiedNameAsString().starts_with("std::");
}

/// A lambda that was converted to a function pointer is called through a stub without a body of its own.
const clang::FunctionDecl* without_stub(const clang::FunctionDecl* function) {
  const auto* method = dyn_cast<clang::CXXMethodDecl>(function);
  if (!method || !method->isLambdaStaticInvoker()) return function;
  clang::FunctionTemplateDecl* generic = method->getParent()->getDependentLambdaCallOperator();
  void* unused = nullptr;
  return generic ? generic->findSpecialization(method->getTemplateSpecializationArgs()->asArray(), unused)
                 : method->getParent()->getLambdaCallOperator();
}

}  // namespace

/// Gives a new object or, if the function returns a reference, the object that it names.
Value Translator::call(const clang::CallExpr* expr, const Storage& storage) {
  const clang::FunctionDecl* callee = callee_of(expr);
  const Location where = locate(expr);
  if (!frames_.empty() && is_library_asking_for_a_loop(frame().function, callee))
    return memory_.create(integer(1, boolean), storage, where);
  if (callee->getBuiltinID() == clang::Builtin::BI__builtin_constant_p)
    return memory_.create(integer(0, i32), storage, where);
  if (callee->isConstexpr() || callee->getBuiltinID() != 0)
    if (const std::optional<Value> known = folded(expr)) return memory_.create(*known, storage, where);
  if (is_operation(callee)) return memory_.create(operation(expr, callee, storage), storage, where);
  if (is_known_standard_function(callee)) return memory_.create(standard_function(expr, callee), storage, where);

  const auto [given, arguments] = operands_of(expr, callee);
  const auto object_of_call = [&] {
    return given->getType()->isPointerType() ? pointee(value(given), where) : address(given);
  };
  if (callee->isTrivial() && callee->getOverloadedOperator() == clang::OO_Equal) {
    const Value source = value(arguments.front());
    Value target = object_of_call();
    memory_.write(target, source, where);
    return target;
  }

  Frame inlined = frame_for(callee, where);
  inlined.result_storage = storage;
  // An overloaded assignment keeps the built-in one's order: right to left.
  const auto* infix = dyn_cast<clang::CXXOperatorCallExpr>(expr);
  const bool is_reversed = infix && infix->isAssignmentOp();
  if (given && !is_reversed) inlined.self = object_of_call();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t position = is_reversed ? arguments.size() - 1 - i : i;
    pass(inlined, position, arguments[position]);
  }
  if (given && is_reversed) inlined.self = object_of_call();
  return run(std::move(inlined));
}

const clang::FunctionDecl* Translator::callee_of(const clang::CallExpr* expr) {
  if (const clang::FunctionDecl* direct = expr->getDirectCallee()) {
    const auto* method = dyn_cast<clang::CXXMethodDecl>(direct);
    if (method && method->isVirtual())
      fail(locate(expr), "'{}' is virtual, and a kernel cannot make a virtual call; use a template",
           direct->getNameAsString());
    if (method && !method->isStatic()) return direct;
    if (isa<clang::MemberExpr>(expr->getCallee()->IgnoreParenImpCasts())) discard(expr->getCallee());
    return direct;
  }
  const Value pointer = value(expr->getCallee());
  if (!pointer.as<Function>()) fail(locate(expr), "which function this calls must be known at compile time");
  return without_stub(pointer.as<Function>()->declaration);
}

Value Translator::operation(const clang::CallExpr* expr, const clang::FunctionDecl* callee, const Storage& storage) {
  Invocation invocation{builder_, memory_, locate(expr)};
  const Location& where = invocation.where;
  const clang::QualType element = element_type_of(expr->getType());
  invocation.dtype = element.isNull() ? dtype_of(expr->getType()) : scalar_type(element, where);
  invocation.name = storage.name;
  std::vector<Value>& operands = invocation.operands;
  const auto [given, arguments] = operands_of(expr, callee);
  if (given) operands.push_back(given->getType()->isPointerType() ? pointee(value(given), where) : address(given));
  for (const clang::Expr* argument : arguments) {
    const Value operand = argument->isGLValue() ? address(argument) : object(argument, {});
    const clang::CXXRecordDecl* record = argument->getType()->getAsCXXRecordDecl();
    if (record && record->isLambda()) {
      operands.emplace_back(Function{record->getLambdaCallOperator()});
      invocation.combine = [this, operand, record, where](const Value& left, const Value& right) {
        Frame combiner = frame_for(record->getLambdaCallOperator(), where);
        combiner.self = operand;
        for (const auto& [parameter, side] : llvm::zip(combiner.function->parameters(), std::array{left, right})) {
          const std::optional<DType> dtype = dtype_of(parameter->getType());
          const Value typed = dtype ? Builder::cast({scalar_in(side, where), where}, *dtype) : side;
          combiner.variables[parameter] = memory_.create(typed, {"", modified_.contains(parameter)}, where);
        }
        return run(std::move(combiner));
      };
    } else if (argument->isPRValue() && is_options(argument->getType())) {
      for (const clang::FieldDecl* field : record->fields())
        invocation.options[field->getNameAsString()] = member(operand, field->getFieldIndex(), where);
    } else {
      operands.push_back(operand);
    }
  }
  user_place_ = where;

  if (const Operation known = operation_named(callee->getNameAsString())) return known(invocation);
  // What is left belongs to the narrow floats and to Dim.
  const bool is_conversion = isa<clang::CXXConversionDecl>(callee);
  if (!invocation.dtype || (!is_conversion && (given || !callee->isOverloadedOperator())))
    fail(where, "'{}' serves only the range-`for` of a loop; write `for (auto i : ...)`", callee->getNameAsString());
  const Operand first(scalar_in(memory_.read(operands.front(), where), where), where);
  if (is_conversion) return Builder::cast(first, *invocation.dtype);
  if (operands.size() == 1) return -first;
  return arithmetic(clang::BinaryOperator::getOverloadedOpcode(callee->getOverloadedOperator()), first.value,
                    memory_.read(operands.back(), where), where);
}

Value Translator::standard_function(const clang::CallExpr* expr, const clang::FunctionDecl* callee) {
  const Location where = locate(expr);
  const llvm::StringRef name = callee->getName();
  if (callee->isExternC()) {
    const std::vector<const clang::Expr*> arguments(expr->arg_begin(), expr->arg_end());
    check_double(expr, arguments);
    std::vector<Expr> numbers;
    for (const clang::Expr* argument : arguments) numbers.push_back(scalar(argument));
    return c_math(name, numbers, scalar_type(expr->getType(), where), where);
  }
  if (name.ends_with("addressof")) return address_taken(expr->getArg(0));
  Value first = address(expr->getArg(0));
  if (expr->getNumArgs() == 1) return first;

  const Value second = address(expr->getArg(1));
  const Operand a(scalar_in(memory_.read(first, where), where), where);
  const Operand b(scalar_in(memory_.read(second, where), where), where);
  // For floats these differ from the language's min and max, which propagate NaN.
  const Expr takes_second = name == "min" ? b < a : a < b;
  if (!is_integer(a.value.dtype())) return choose(takes_second, second, first);
  const Expr extreme = Builder::cast({name == "min" ? Builder::min(a, b) : Builder::max(a, b), where}, a.value.dtype());
  return first.as<Expr>() && second.as<Expr>() ? extreme : choose(takes_second, second, first);
}

Translator::Frame Translator::frame_for(const clang::FunctionDecl* callee, const Location& where) {
  const std::string name = callee->getQualifiedNameAsString();
  const clang::FunctionDecl* definition = nullptr;
  if (name == "__assert_fail") fail(where, "a kernel cannot use `assert`; use T.require");
  if (name == "printf") fail(where, "a kernel cannot call 'printf'; use T.print");
  if (llvm::StringRef plain = name; callee->getBuiltinID() != 0 && !callee->isDefined()) {
    plain.consume_front("__builtin_");
    fail(where, "the library function '{}' is not among those that a kernel can call", plain.str());
  }
  if (!callee->getBody(definition))
    fail(where, "'{}' has no body here, and a kernel can call only functions whose definitions it sees", name);
  if (definition->isVariadic()) fail(where, "a kernel cannot call '{}', which takes `...`; use a parameter pack", name);
  if (frames_.size() == deepest_call || ++calls_ > most_calls)
    fail(where, "this kernel inlines more than {} calls, or nests them over {} deep; use loops", most_calls,
         deepest_call);
  analyze(definition);
  return {.function = definition, .call_site = where};
}

void Translator::analyze(const clang::FunctionDecl* definition) {
  if (!analyzed_.insert(definition).second) return;
  if (const clang::Stmt* deepest = first_below(definition->getBody(), deepest_syntax))
    fail(locate(deepest), "this code nests more than {} operators and statements, which is the limit; split it up",
         deepest_syntax);
  collect_modified(definition, modified_);
}

void Translator::pass(Frame& callee, size_t position, const clang::Expr* argument) {
  const clang::ParmVarDecl* parameter = callee.function->getParamDecl(position);
  // A parameter that is only read gets no name, so that a small helper stays an expression.
  const Storage storage = modified_.contains(parameter) ? storage_for(parameter) : Storage{};
  callee.variables[parameter] = parameter->getType()->isReferenceType() ? address(argument) : object(argument, storage);
}

void Translator::enter(Frame callee) {
  if (llvm::any_of(frames_, [&](const auto& active) { return active->function == callee.function; }))
    fail(callee.call_site, "'{}' calls itself, and a kernel cannot use recursion; use a loop",
         callee.function->getNameAsString());
  user_place_ = callee.call_site;
  frames_.push_back(std::make_unique<Frame>(std::move(callee)));
  bind_captures();
}

void Translator::bind_captures() {
  const auto* method = dyn_cast<clang::CXXMethodDecl>(frame().function);
  if (!method || !method->getParent()->isLambda() || method->getOverloadedOperator() != clang::OO_Call) return;
  llvm::DenseMap<const clang::ValueDecl*, clang::FieldDecl*> captures;
  clang::FieldDecl* captured_this = nullptr;
  method->getParent()->getCaptureFields(captures, captured_this);
  const Location& where = frame().call_site;
  const Value closure = frame().self;
  for (const auto& [variable, field] : captures)
    frame().variables[variable] = member(closure, field->getFieldIndex(), where);
  if (!captured_this) return;
  const Value outer = member(closure, captured_this->getFieldIndex(), where);
  frame().self = captured_this->getType()->isPointerType() ? dereference(memory_.read(outer, where), where) : outer;
}

Value Translator::run(Frame callee) {
  enter(std::move(callee));
  Value result = run_body();
  user_place_ = frame().call_site;
  frames_.pop_back();
  return result;
}

Value Translator::run_body() {
  Frame& current = frame();
  const Location where = current.call_site;
  const clang::Stmt* body = current.function->getBody();
  const clang::QualType type = current.function->getReturnType();
  const auto fail_to_return = [&] {
    fail(locate(body->getEndLoc()), "'{}' ends without returning a value", current.function->getNameAsString());
  };
  if (!returns_early(body)) {
    statement(body);
    if (!current.result && !type->isVoidType()) fail_to_return();
    return current.result.value_or(Value());
  }

  const std::string name = current.function->getIdentifier() ? current.function->getName().str() : "lambda";
  if (holds_address(type)) current.carrier.emplace(trace(), where);
  current.result = memory_.create(current.carrier ? integer(0, i32) : zero(type, where), {name, true}, where);
  current.exit = dsl::open_scope(trace(), name + "_end", where);
  statement(body);
  dsl::close(trace());
  Value result = memory_.read(*current.result, where);
  if (current.carrier) {
    if (current.returned.empty()) fail_to_return();
    std::vector<Value> values;
    for (const Carrier& returned : current.returned) values.push_back(returned.load(where));
    result = select(scalar_in(result, where), values, where);
  }
  if (type->isReferenceType()) return *result.as<Reference>()->target;
  return memory_.create(result, current.result_storage, where);
}

}  // namespace tilepp::frontend
