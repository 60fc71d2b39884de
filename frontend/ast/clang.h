#pragma once

// The part of Clang's AST that the translator reads. It is slow to compile, so no header includes this.

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/StmtCXX.h>

namespace tilepp::frontend {

using llvm::cast;
using llvm::dyn_cast;
using llvm::dyn_cast_or_null;
using llvm::isa;
using llvm::isa_and_nonnull;

/// Of an instance of a class template.
inline const clang::TemplateArgumentList& arguments_of(clang::QualType type) {
  return cast<clang::ClassTemplateSpecializationDecl>(type->getAsCXXRecordDecl())->getTemplateArgs();
}

}  // namespace tilepp::frontend
