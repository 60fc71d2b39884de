// The kernel's signature, and what the rest of the translator needs of locations, types and constants.

#include <clang/Basic/SourceManager.h>

#include "frontend/ast/clang.h"
#include "frontend/ast/translator.h"
#include "ir/fail.h"

namespace tilepp::frontend {
namespace {

/// An initialized array is translated an element at a time.
constexpr uint64_t largest_initialized_array = 1 << 16;
constexpr uint64_t most_scalars_in_object = 1 << 20;

const clang::APValue& element_of(const clang::APValue& array, unsigned i) {
  return i < array.getArrayInitializedElts() ? array.getArrayInitializedElt(i) : array.getArrayFiller();
}

std::string dim_name(const clang::APValue& dim) {
  const clang::APValue& characters = dim.getStructField(0);
  std::string name;
  for (unsigned i = 0; i < characters.getArraySize() && element_of(characters, i).getInt() != 0; ++i)
    name += static_cast<char>(element_of(characters, i).getInt().getExtValue());
  return name;
}

bool is_known(const Value& value) {
  if (const auto* aggregate = value.as<Aggregate>()) return llvm::all_of(*aggregate->parts, is_known);
  return value.as<Expr>() && dsl::as_scalar(*value.as<Expr>());
}

/// What is wrong with code that has no translation, and what to do.
std::string objection_to(const clang::Stmt* code) {
  using clang::Stmt;
  switch (code->getStmtClass()) {
    case Stmt::CXXNewExprClass:
    case Stmt::CXXDeleteExprClass: return "a kernel cannot use `new` or `delete`; use a local array or T.alloc_shared";
    case Stmt::CXXThrowExprClass:
    case Stmt::CXXTryStmtClass: return "a kernel cannot use exceptions; check conditions with T.require";
    case Stmt::GotoStmtClass:
    case Stmt::IndirectGotoStmtClass:
    case Stmt::LabelStmtClass: return "a kernel cannot use `goto` or labels; use `break`, `continue` or `return`";
    case Stmt::GCCAsmStmtClass: return "a kernel cannot use `asm`; use T.ptx inside T.Threads";
    case Stmt::CXXTypeidExprClass:
    case Stmt::CXXDynamicCastExprClass: return "a kernel has no run-time type information; use a template";
    case Stmt::CXXReinterpretCastExprClass: return "a kernel cannot use reinterpret_cast; use T.reinterpret or T.view";
    case Stmt::CaseStmtClass:
    case Stmt::DefaultStmtClass: return "in a kernel, a `case` label must stand directly in its `switch`";
    case Stmt::StmtExprClass: return "a kernel cannot use a statement expression; call a lambda";
    case Stmt::CXXInheritedCtorInitExprClass: return "a kernel cannot use an inherited constructor; write one out";
    case Stmt::BinaryConditionalOperatorClass: return "a kernel cannot use `a ?: b`; write `a ? a : b`";
    default: break;
  }
  if (const auto* conversion = dyn_cast<clang::CastExpr>(code))
    return fmt::format("a kernel cannot convert '{}' to '{}'", conversion->getSubExpr()->getType().getAsString(),
                       conversion->getType().getAsString());
  if (const auto* binary = dyn_cast<clang::BinaryOperator>(code))
    return fmt::format("a kernel cannot use the operator `{}`", binary->getOpcodeStr().str());
  return fmt::format("a kernel cannot use this construct ({})", code->getStmtClassName());
}

}  // namespace

Translator::Translator(const clang::FunctionDecl* kernel)
    : kernel_(kernel),
      context_(kernel->getASTContext()),
      builder_(kernel->getNameAsString(), locate(kernel->getLocation())) {}

Program Translator::translate() {
  const Location where = locate(kernel_->getLocation());
  if (!kernel_->getReturnType()->isVoidType())
    fail(where, "a kernel returns void; write its results to an Out parameter");
  if (const auto* method = dyn_cast<clang::CXXMethodDecl>(kernel_); method && !method->isStatic())
    fail(where, "a kernel cannot be a member function; make it static");
  Frame top = frame_for(kernel_, where);
  for (const clang::ParmVarDecl* declaration : top.function->parameters())
    top.variables[declaration] = parameter(declaration);
  run(std::move(top));
  return builder_.finish(where);
}

std::vector<Remark> Translator::call_notes() const {
  std::vector<Remark> notes;
  const auto is_library = [&](size_t i) {
    return context_.getSourceManager().isInSystemHeader(frames_[i]->function->getLocation());
  };
  for (size_t i = frames_.size(); i-- > 1;) {
    const clang::FunctionDecl* function = frames_[i]->function;
    if (is_builtin(function) || (is_library(i) && is_library(i - 1))) continue;
    const auto* method = dyn_cast<clang::CXXMethodDecl>(function);
    const bool is_lambda = method && method->getParent()->isLambda();
    notes.push_back({frames_[i]->call_site, is_lambda
                                                ? "in the lambda called here"
                                                : fmt::format("in '{}', called here", function->getNameAsString())});
  }
  return notes;
}

Value Translator::parameter(const clang::ParmVarDecl* declaration) {
  const Location where = locate(declaration->getLocation());
  const clang::QualType type = declaration->getType();
  std::string name = declaration->getNameAsString();
  if (name.empty()) name = fmt::format("parameter{}", declaration->getFunctionScopeIndex());
  if (const std::optional<DType> dtype = dtype_of(type); dtype && !is_builtin_class(type, "Dim")) {
    const Expr given = builder_.scalar(name, *dtype, where);
    return modified_.contains(declaration) ? memory_.create(given, storage_for(declaration), where) : given;
  }
  const clang::QualType tensor = type.getNonReferenceType();
  if (!is_builtin_class(tensor, "Tensor"))
    fail(where, "the parameter '{}' has type '{}'; a kernel takes In<...>, Out<...>, InOut<...> and numbers by value",
         name, type.getAsString());

  const clang::TemplateArgumentList& arguments = arguments_of(tensor);
  const DType dtype = scalar_type(arguments[1].getAsType(), where);
  const Extents shape = extents(arguments[2]);
  TensorOptions options{.strided = is_builtin_class(arguments[3].getAsType(), "AnyStrides")};
  if (is_builtin_class(arguments[3].getAsType(), "List")) options.strides = extents(arguments[3]);
  constexpr std::array by_role = {&Builder::input, &Builder::output, &Builder::inout};
  return (builder_.*by_role.at(arguments[0].getAsIntegral().getZExtValue()))({name, where}, shape, dtype, options);
}

std::vector<Expr> Translator::extents(const clang::TemplateArgument& list) {
  std::vector<Expr> result;
  for (const clang::TemplateArgument& entry : arguments_of(list.getAsType())[0].pack_elements()) {
    if (entry.getKind() == clang::TemplateArgument::Integral) {
      result.push_back(integer(entry.getAsIntegral().getExtValue()));
    } else if (entry.getKind() == clang::TemplateArgument::Declaration &&
               is_builtin_class(entry.getAsDecl()->getType(), "Dim")) {
      result.push_back(scalar_in(constant_variable(entry.getAsDecl(), user_place_), user_place_));
    } else {
      fail(user_place_, "a tensor's extent or stride must be an integer or a Dim");
    }
  }
  return result;
}

Location Translator::locate(clang::SourceLocation place) {
  const clang::SourceManager& sources = context_.getSourceManager();
  place = sources.getFileLoc(place);
  if (place.isValid() && !sources.isInSystemHeader(place))
    user_place_ = Location(sources.getFilename(place), static_cast<int>(sources.getSpellingLineNumber(place)),
                           static_cast<int>(sources.getSpellingColumnNumber(place)));
  return user_place_;
}

Location Translator::locate(const clang::Stmt* code) {
  const auto* expr = dyn_cast<clang::Expr>(code);
  return locate(expr ? expr->getExprLoc() : code->getBeginLoc());
}

Value Translator::constant(const clang::APValue& known, const clang::QualType& type, const Location& where) {
  if (known.isInt()) return integer(known.getInt().extOrTrunc(64).getZExtValue(), scalar_type(type, where));
  if (known.isFloat()) {
    const DType dtype = scalar_type(type, where);
    return dsl::typed_constant({dtype, known.getFloat().bitcastToAPInt().getZExtValue()});
  }
  if (known.isStruct() && is_builtin_class(type, "Dim")) {
    const std::string name = dim_name(known);
    if (!dims_.contains(name)) dims_.emplace(name, builder_.dynamic(name, where));
    return dims_.at(name);
  }
  if (!known.hasValue()) return zero(type, where);
  if (const std::optional<DType> narrow = dtype_of(type)) {
    const clang::APValue& bits = known.getStructField(0);
    const uint64_t pattern = bits.isInt() ? bits.getInt().getZExtValue() : 0;
    return dsl::typed_constant(ir::Scalar::read(&pattern, *narrow));
  }
  check_size(type, where);
  if (known.isStruct()) return constant_record(known, type->getAsCXXRecordDecl(), where);
  if (known.isLValue()) {
    if (known.isNullPointer() && !type->isFunctionPointerType()) return null_pointer();
    const Value pointer = constant_pointer(known, where);
    return type->isReferenceType() && !pointer.as<Function>() ? dereference(pointer, where) : pointer;
  }
  if (!known.isArray()) fail(where, "a kernel cannot use a constant of type '{}'", type.getAsString());
  std::vector<Value> elements;
  for (unsigned i = 0; i < known.getArraySize(); ++i)
    elements.push_back(constant(element_of(known, i), context_.getAsArrayType(type)->getElementType(), where));
  return array_of(std::move(elements));
}

Value Translator::constant_record(const clang::APValue& known, const clang::CXXRecordDecl* record,
                                  const Location& where) {
  check_supported(context_.getRecordType(record), where);
  std::vector<Value> parts;
  for (const clang::CXXBaseSpecifier& base : record->bases())
    parts.push_back(constant(known.getStructBase(parts.size()), base.getType(), where));
  for (const clang::FieldDecl* field : record->fields()) {
    const Value part = constant(known.getStructField(field->getFieldIndex()), field->getType(), where);
    parts.push_back(field->getType()->isReferenceType() ? Reference{box(part)} : part);
  }
  return record_of(std::move(parts));
}

Value Translator::constant_pointer(const clang::APValue& known, const Location& where) {
  const auto* declaration = known.getLValueBase().dyn_cast<const clang::ValueDecl*>();
  const auto* text = dyn_cast_or_null<clang::StringLiteral>(known.getLValueBase().dyn_cast<const clang::Expr*>());
  if ((!declaration && !text) || !known.hasLValuePath())
    fail(where, "in a kernel, a constant pointer must point into a constexpr variable or a string literal");
  if (const auto* function = dyn_cast_or_null<clang::FunctionDecl>(declaration)) return Function{function};
  Value pointer = pointer_to(text ? address(text) : constant_variable(declaration, where));
  clang::QualType type = (text ? text->getType() : declaration->getType()).getNonReferenceType();
  for (const clang::APValue::LValuePathEntry& step : known.getLValuePath()) {
    if (const clang::ArrayType* array = context_.getAsArrayType(type)) {
      pointer = pointer_into(dereference(pointer, where), integer(step.getAsArrayIndex()));
      type = array->getElementType();
      continue;
    }
    const auto* field = dyn_cast<clang::FieldDecl>(step.getAsBaseOrMember().getPointer());
    if (!field) fail(where, "in a kernel, a constant pointer cannot point to a base class");
    const size_t position = type->getAsCXXRecordDecl()->getNumBases() + field->getFieldIndex();
    pointer = pointer_to(member(dereference(pointer, where), position, where));
    type = field->getType();
  }
  return pointer;
}

Value Translator::constant_variable(const clang::ValueDecl* declaration, const Location& where) {
  const std::string name = declaration->getNameAsString();
  if (const auto found = constants_.find(declaration); found != constants_.end()) {
    if (found->second.as<Nothing>()) fail(where, "a kernel cannot use '{}', whose value refers to itself", name);
    return found->second;
  }
  if (const auto* argument = dyn_cast<clang::TemplateParamObjectDecl>(declaration))
    return constants_[declaration] = constant(argument->getValue(), declaration->getType(), where);
  const auto* variable = dyn_cast<clang::VarDecl>(declaration);
  if (!variable) fail(where, "a kernel cannot use '{}' as a value", name);
  check_size(variable->getType(), where);
  const bool is_fixed = variable->getType()->isReferenceType() || variable->getType().isConstQualified();
  const clang::VarDecl* definition = nullptr;
  const clang::Expr* initializer = is_fixed ? variable->getAnyInitializer(definition) : nullptr;
  const clang::APValue* known = initializer ? definition->evaluateValue() : nullptr;
  if (!known && variable->hasLocalStorage()) fail(where, "'{}' is used before it is initialized", name);
  if (!known && (!initializer || variable->isStaticLocal() || !is_pure(initializer)))
    fail(where, "'{}' is a variable that lives outside the kernel; make it constexpr, or pass it as a parameter", name);

  constants_[declaration] = {};
  if (known) return constants_[declaration] = identified(constant(*known, declaration->getType(), where));
  // Such as `const float scale = std::sqrt(2.0f)`, which C++ computes only when the program starts.
  Value computed = value(initializer);
  if (is_known(computed)) return constants_[declaration] = identified(computed);
  constants_.erase(declaration);
  return computed;
}

std::optional<Value> Translator::folded(const clang::Expr* expr) {
  clang::Expr::EvalResult result;
  if (!expr->isPRValue() || expr->getType()->isRecordType() || !dtype_of(expr->getType()) ||
      !expr->EvaluateAsRValue(result, context_) || result.HasSideEffects || result.HasUndefinedBehavior ||
      !(result.Val.isInt() || result.Val.isFloat()))
    return std::nullopt;
  return constant(result.Val, expr->getType(), locate(expr));
}

Value Translator::zero(const clang::QualType& type, const Location& where) {
  if (const std::optional<DType> dtype = dtype_of(type)) return integer(0, *dtype);
  if (type->isVoidType()) return {};
  if (type->isObjectPointerType() || type->isNullPtrType()) return null_pointer();
  if (type->isPointerType() || type->isReferenceType() || !element_type_of(type).isNull() ||
      is_builtin_class(type, "Slice"))
    return Slot{box({})};
  check_size(type, where);
  std::vector<Value> parts;
  if (const clang::ConstantArrayType* array = context_.getAsConstantArrayType(type)) {
    while (parts.size() < array->getZExtSize()) parts.push_back(zero(array->getElementType(), where));
    return array_of(std::move(parts));
  }
  check_supported(type, where);
  const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
  for (const clang::CXXBaseSpecifier& base : record->bases()) parts.push_back(zero(base.getType(), where));
  for (const clang::FieldDecl* field : record->fields()) parts.push_back(zero(field->getType(), where));
  return record_of(std::move(parts));
}

void Translator::check_size(const clang::QualType& type, const Location& where) {
  const clang::ConstantArrayType* array = context_.getAsConstantArrayType(type);
  if (const uint64_t length = array ? context_.getConstantArrayElementCount(array) : 0;
      length > largest_initialized_array)
    fail(where, "this array has {} elements, and a kernel's may have {}; pass it as a tensor", length,
         largest_initialized_array);
  if (count_leaves(type, most_scalars_in_object) > most_scalars_in_object)
    fail(where, "a '{}' holds more than {} scalars, which is the limit in a kernel; pass them as a tensor",
         type.getAsString(), most_scalars_in_object);
}

void Translator::check_supported(const clang::QualType& type, const Location& where) {
  const auto object_to = [&](std::string_view reason) {
    fail(where, "a kernel cannot use the type '{}': {}", type.getAsString(), reason);
  };
  if (type->isVariableArrayType()) object_to("an array's size must be a constant");
  if (const clang::ArrayType* array = context_.getAsArrayType(type))
    return check_supported(array->getElementType(), where);
  if (dtype_of(type) || type->isPointerType() || type->isReferenceType() || type->isNullPtrType()) return;
  const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
  if (!record) object_to("use a float or an integer of at most 64 bits");
  if (record->isUnion()) object_to("it is a union; use T.reinterpret");
  if (record->isDynamicClass()) object_to("it has virtual functions or bases; use a template");
  if (!record->hasTrivialDestructor()) object_to("it has a destructor; use a plain struct or a local array");
  if (llvm::any_of(record->fields(), [](const clang::FieldDecl* field) { return field->isBitField(); }))
    object_to("it has bit-fields; use shifts and masks");
}

DType Translator::scalar_type(const clang::QualType& type, const Location& where) {
  if (const std::optional<DType> dtype = dtype_of(type)) return *dtype;
  fail(where, "a kernel cannot use the type '{}' as a number: use a float or an integer of at most 64 bits",
       type.getAsString());
}

void Translator::refuse(const clang::Stmt* code) { throw Error(locate(code), objection_to(code)); }

}  // namespace tilepp::frontend
