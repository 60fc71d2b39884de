#pragma once

#include "codegen/expression.h"
#include "ir/rewrite.h"

namespace tilepp::codegen {

/// Prints the expressions of an exported launcher. Beyond what a kernel's do, they refuse a division by zero or a shift
/// out of range, and they hold each narrow float in a `float`.
class HostExpressionPrinter : private ir::Rewriter {
 public:
  HostExpressionPrinter(Names& names, Helpers& helpers) : names_(names), helpers_(helpers), printer_(names, helpers) {}

  /// Failures in what is printed from now on are reported at `where`.
  void move_to(const Location& where);
  /// That place, as a C string.
  const std::string& where() const { return where_; }

  /// The C++ type that holds a `dtype` on the host.
  std::string type(DType dtype) { return helpers_.type(is_narrow_float(dtype) ? f32 : dtype); }
  std::string print(const ir::Expr& expr) { return printer_.print(rewrite_expr(expr)); }
  /// With the size and the bits that a kernel's parameter of this dtype has.
  std::string argument(const ir::Expr& expr);

 private:
  ir::Expr rewrite_expr(const ir::Expr& expr) override;
  ir::Expr with_narrow_floats(const ir::Call& node, DType result);
  ir::Expr checked(ir::Op op, const ir::Expr& left, const ir::Expr& right);
  /// Stands for `code`, which needs no parentheses around it.
  ir::Expr verbatim(std::string code, DType dtype);

  Names& names_;
  Helpers& helpers_;
  ExpressionPrinter printer_;
  std::string where_;
  std::vector<ir::Variable> stand_ins_;  ///< Kept alive, because `names_` knows them by address.
};

}  // namespace tilepp::codegen
