#include "frontend/ast/syntax.h"

#include "frontend/ast/clang.h"
#include "frontend/c_math.h"
#include "frontend/operations.h"

namespace tilepp::frontend {
namespace {

/// How deep `is_pure` looks into calls. It also ends the search in a recursive function.
constexpr int deepest_pure_call = 6;

bool is_namespace(const clang::DeclContext* context, llvm::StringRef name) {
  const auto* space = dyn_cast<clang::NamespaceDecl>(context);
  return space && space->getName() == name;
}

std::optional<DType> dtype_of_number(const clang::BuiltinType& type) {
  using Kind = clang::BuiltinType;
  switch (type.getKind()) {
    case Kind::Bool: return boolean;
    case Kind::Char_S:
    case Kind::SChar: return i8;
    case Kind::Char_U:
    case Kind::UChar:
    case Kind::Char8: return u8;
    case Kind::Short: return i16;
    case Kind::UShort:
    case Kind::Char16: return u16;
    case Kind::Int:
    case Kind::WChar_S: return i32;
    case Kind::UInt:
    case Kind::WChar_U:
    case Kind::Char32: return u32;
    case Kind::Long:
    case Kind::LongLong: return i64;
    case Kind::ULong:
    case Kind::ULongLong: return u64;
    case Kind::Float16: return f16;
    case Kind::BFloat16: return bf16;
    case Kind::Float: return f32;
    case Kind::Double: return f64;
    default: return std::nullopt;
  }
}

void mark(const clang::ValueDecl* variable, bool is_only_read, Variables& modified) {
  if (const auto* binding = dyn_cast<clang::BindingDecl>(variable)) variable = binding->getDecomposedDecl();
  if (!variable) return;
  const clang::CXXRecordDecl* record = variable->getType()->getBaseElementTypeUnsafe()->getAsCXXRecordDecl();
  if (!is_only_read || (record && record->hasDefinition() && record->hasMutableFields())) modified.insert(variable);
}

void collect(const clang::Stmt* code, bool is_only_read, Variables& modified);

void collect_in_lambda(const clang::LambdaExpr* lambda, Variables& modified) {
  // Capturing by reference modifies nothing; the body might.
  for (const clang::Expr* capture : lambda->capture_inits())
    if (!isa_and_nonnull<clang::DeclRefExpr>(capture)) collect(capture, false, modified);
  for (const clang::LambdaCapture& capture : lambda->explicit_captures())
    if (lambda->isInitCapture(&capture))
      collect(cast<clang::VarDecl>(capture.getCapturedVar())->getInit(), false, modified);
  if (const clang::FunctionTemplateDecl* generic = lambda->getDependentCallOperator()) {
    for (const clang::FunctionDecl* instance : generic->specializations()) collect_modified(instance, modified);
  } else {
    collect_modified(lambda->getCallOperator(), modified);
  }
}

/// Whether the object that `code` names is only read, given whether the object that holds or wraps it is.
bool operands_are_only_read(const clang::Stmt* code, bool is_only_read) {
  if (const auto* conversion = dyn_cast<clang::CastExpr>(code))
    return conversion->isGLValue() ? is_only_read : conversion->getCastKind() == clang::CK_LValueToRValue;
  if (const auto* access = dyn_cast<clang::MemberExpr>(code)) return is_only_read && !access->isArrow();
  if (const auto* construction = dyn_cast<clang::CXXConstructExpr>(code))
    return construction->getConstructor()->isTrivial();
  return is_only_read && isa<clang::ParenExpr, clang::ConditionalOperator>(code);
}

void collect(const clang::Stmt* code, bool is_only_read, Variables& modified) {
  if (!code) return;
  if (const auto* expr = dyn_cast<clang::Expr>(code); expr && expr->isGLValue())
    is_only_read = is_only_read || expr->getType().isConstQualified();
  if (const auto* name = dyn_cast<clang::DeclRefExpr>(code)) return mark(name->getDecl(), is_only_read, modified);
  if (const auto* lambda = dyn_cast<clang::LambdaExpr>(code)) return collect_in_lambda(lambda, modified);
  if (const auto* copy = dyn_cast<clang::OpaqueValueExpr>(code)) return collect(copy->getSourceExpr(), true, modified);
  for (const clang::Stmt* child : code->children())
    collect(child, operands_are_only_read(code, is_only_read), modified);
}

bool needs_variables(const clang::CXXRecordDecl* record, clang::QualType type) {
  return !is_builtin(record) && (!type.isConstQualified() || record->hasMutableFields());
}

bool is_pure(const clang::Stmt* code, int depth);

/// A function that is one `return` of a pure expression, and leaves its parameters alone.
bool is_formula(const clang::FunctionDecl* function, int depth) {
  const clang::FunctionDecl* definition = nullptr;
  const auto* body = dyn_cast_or_null<clang::CompoundStmt>(function->getBody(definition));
  if (depth == deepest_pure_call || !body || body->size() != 1 || !isa<clang::ReturnStmt>(body->body_front()))
    return false;
  Variables modified;
  collect_modified(definition, modified);
  const auto needs_variable = [&](const clang::ParmVarDecl* parameter) {
    const clang::QualType type = parameter->getType();
    return type->isRValueReferenceType() || (!type->isReferenceType() && modified.contains(parameter));
  };
  return llvm::none_of(definition->parameters(), needs_variable) && is_pure(body, depth + 1);
}

bool is_pure_function(const clang::FunctionDecl* function, int depth) {
  if (!function) return false;
  if (is_known_standard_function(function)) return true;
  if (!is_operation(function)) return is_formula(function, depth);
  return !function->getIdentifier() || is_pure_operation(function->getName());
}

bool is_pure(const clang::Stmt* code, int depth) {
  if (!code) return true;
  if (const auto* expr = dyn_cast<clang::Expr>(code)) code = unwrapped(expr);
  if (const auto* call = dyn_cast<clang::CallExpr>(code); call && !is_pure_function(call->getDirectCallee(), depth))
    return false;
  if (const auto* construction = dyn_cast<clang::CXXConstructExpr>(code))
    if (!construction->getConstructor()->isTrivial() && !is_operation(construction->getConstructor())) return false;
  // A temporary that is not const may need a variable. The header's own types need none unless a function binds them.
  if (const auto* temporary = dyn_cast<clang::MaterializeTemporaryExpr>(code)) {
    const clang::CXXRecordDecl* record = temporary->getType()->getAsCXXRecordDecl();
    if (record ? needs_variables(record, temporary->getType()) : !temporary->getType().isConstQualified()) return false;
  }
  if (const auto* binary = dyn_cast<clang::BinaryOperator>(code); binary && binary->isAssignmentOp()) return false;
  if (const auto* unary = dyn_cast<clang::UnaryOperator>(code); unary && unary->isIncrementDecrementOp()) return false;
  return !isa<clang::StmtExpr>(code) &&
         llvm::all_of(code->children(), [&](const clang::Stmt* child) { return is_pure(child, depth); });
}

/// The types of a record's bases and fields. Empty for anything else.
std::vector<clang::QualType> part_types(clang::QualType type) {
  const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
  if (!record || !record->hasDefinition() || dtype_of(type)) return {};
  std::vector<clang::QualType> types;
  for (const clang::CXXBaseSpecifier& base : record->bases()) types.push_back(base.getType());
  for (const clang::FieldDecl* field : record->fields()) types.push_back(field->getType());
  return types;
}

bool holds_return(const clang::Stmt* code) {
  if (!code || isa<clang::Expr>(code)) return false;
  return isa<clang::ReturnStmt>(code) || llvm::any_of(code->children(), holds_return);
}

}  // namespace

bool is_builtin(const clang::Decl* declaration) {
  const clang::DeclContext* space = declaration->getDeclContext()->getEnclosingNamespaceContext();
  if (is_namespace(space, "builtin")) space = space->getParent();
  return is_namespace(space, "annotated") && is_namespace(space->getParent(), "tilepp");
}

bool is_builtin_class(const clang::QualType& type, std::string_view name) {
  const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
  return record && record->getName() == llvm::StringRef(name) && is_builtin(record);
}

bool is_operation(const clang::FunctionDecl* function) {
  if (!is_builtin(function) || function->isTrivial()) return false;
  if (!function->isDefined()) return true;
  // The `min` and `max` of std::numeric_limits are not T's.
  if (const auto* method = dyn_cast<clang::CXXMethodDecl>(function))
    if (method->getParent()->getName().ends_with("Limits")) return false;
  // An operation has a body only for constant expressions, or an empty one. Any other body is a wrapper's.
  return function->getIdentifier() && operation_named(function->getName()) &&
         (function->isConstexpr() || function->hasTrivialBody());
}

bool is_known_standard_function(const clang::FunctionDecl* function) {
  if (!function->getIdentifier() || isa<clang::CXXMethodDecl>(function)) return false;
  const llvm::StringRef name = function->getName();
  if (function->isExternC() && !function->isDefined()) return is_c_math(name);
  if (!function->isInStdNamespace()) return false;
  if (name == "min" || name == "max")
    return function->getNumParams() == 2 && dtype_of(function->getParamDecl(0)->getType().getNonReferenceType());
  return function->getNumParams() == 1 && (name == "move" || name == "forward" || name == "move_if_noexcept" ||
                                           name == "as_const" || name == "addressof" || name == "__addressof");
}

std::optional<DType> dtype_of(const clang::QualType& type) {
  if (const auto* enumeration = type->getAs<clang::EnumType>())
    return dtype_of(enumeration->getDecl()->getIntegerType());
  if (const auto* number = type->getAs<clang::BuiltinType>()) return dtype_of_number(*number);
  if (is_builtin_class(type, "Dim")) return i64;
  if (!is_builtin_class(type, "NarrowFloat") && !is_builtin_class(type, "StorageOnly")) return std::nullopt;
  constexpr DType formats[] = {f16, bf16, f8e4m3, f8e5m2, f4e2m1, f8e8m0, i4, u4};
  return formats[arguments_of(type)[0].getAsIntegral().getZExtValue()];
}

clang::QualType element_type_of(const clang::QualType& type) {
  if (is_builtin_class(type, "Region")) return arguments_of(type)[0].getAsType();
  if (is_builtin_class(type, "Tensor")) return arguments_of(type)[1].getAsType();
  return {};
}

bool holds_address(const clang::QualType& type) {
  const clang::QualType element(type->getBaseElementTypeUnsafe(), 0);
  return element->isReferenceType() || element->isObjectPointerType() ||
         llvm::any_of(part_types(element), holds_address);
}

uint64_t count_leaves(const clang::QualType& type, uint64_t limit) {
  if (const auto* array = dyn_cast_or_null<clang::ConstantArrayType>(type->getAsArrayTypeUnsafe()))
    return std::min(array->getZExtSize(), limit + 1) *
           std::min(count_leaves(array->getElementType(), limit), limit + 1);
  uint64_t count = 0;
  for (const clang::QualType& part : part_types(type))
    if (count <= limit) count += count_leaves(part, limit - count);
  return std::max<uint64_t>(count, 1);
}

bool is_options(const clang::QualType& type) {
  const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
  return record && is_namespace(record->getDeclContext(), "tilepp");
}

const clang::Stmt* without_attributes(const clang::Stmt* code) {
  const auto* attributed = dyn_cast<clang::AttributedStmt>(code);
  return attributed ? without_attributes(attributed->getSubStmt()) : code;
}

const clang::Expr* unwrapped(const clang::Expr* expr) {
  expr = expr->IgnoreParens();
  if (const auto* full = dyn_cast<clang::ExprWithCleanups>(expr)) return unwrapped(full->getSubExpr());
  if (const auto* given = dyn_cast<clang::SubstNonTypeTemplateParmExpr>(expr))
    return unwrapped(given->getReplacement());
  if (const auto* argument = dyn_cast<clang::CXXDefaultArgExpr>(expr)) return unwrapped(argument->getExpr());
  if (const auto* initializer = dyn_cast<clang::CXXDefaultInitExpr>(expr)) return unwrapped(initializer->getExpr());
  if (const auto* rewritten = dyn_cast<clang::CXXRewrittenBinaryOperator>(expr))
    return unwrapped(rewritten->getSemanticForm());
  if (const auto* list = dyn_cast<clang::InitListExpr>(expr); list && list->isTransparent())
    return unwrapped(list->getInit(0));
  return expr;
}

void collect_modified(const clang::Stmt* code, Variables& modified) { collect(code, false, modified); }

void collect_modified(const clang::FunctionDecl* function, Variables& modified) {
  if (const auto* constructor = dyn_cast<clang::CXXConstructorDecl>(function))
    for (const clang::CXXCtorInitializer* initializer : constructor->inits())
      collect_modified(initializer->getInit(), modified);
  collect_modified(function->getBody(), modified);
}

const clang::Stmt* first_below(const clang::Stmt* code, int depth) {
  if (!code || depth < 0) return code;
  for (const clang::Stmt* child : code->children())
    if (const clang::Stmt* found = first_below(child, depth - 1)) return found;
  return nullptr;
}

bool mentions(const clang::Stmt* code, const clang::ValueDecl* variable) {
  if (!code) return false;
  if (const auto* name = dyn_cast<clang::DeclRefExpr>(code)) return name->getDecl() == variable;
  return llvm::any_of(code->children(), [&](const clang::Stmt* child) { return mentions(child, variable); });
}

bool is_pure(const clang::Expr* expr) { return is_pure(expr, 0); }

bool returns_early(const clang::Stmt* body) {
  if (!body || isa<clang::ReturnStmt>(body)) return false;
  const auto* branch = dyn_cast<clang::IfStmt>(body);
  if (isa<clang::CompoundStmt, clang::AttributedStmt>(body) || (branch && branch->isConstexpr()))
    return llvm::any_of(body->children(), returns_early);
  return holds_return(body);
}

}  // namespace tilepp::frontend
