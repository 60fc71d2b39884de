#pragma once

// Building values from values.

#include "dsl/trace.h"

namespace tilepp::dsl {

/// C++'s integer promotion. A storage-only float becomes f32 likewise.
inline DType promoted(DType type) {
  if (is_float(type)) return is_storage_only(type) ? f32 : type;
  return size_of(type) < 4 ? i32 : type;
}

using BuildValue = Callback<ir::Expr(const std::vector<ir::Expr>&)>;

/// The value that `build` makes of `operands`, and of the elements of `region` if there is one. Large operands are
/// replaced by variables first, so that no tree grows without bound.
Expr derive(const std::vector<Expr>& operands, const Location& where, BuildValue build, const Region* region = nullptr);

Expr convert(const Expr& value, DType to, const Location& where);
/// Refuses a float, as `what`.
void expect_integer(const Expr& value, std::string_view what, const Location& where);
/// Integers, as i64 expressions that read no state.
std::vector<ir::Expr> fixed_indices(Trace& trace, const std::vector<Expr>& values, std::string_view what,
                                    const Location& where);

/// Declares a variable and returns its handle.
Expr declare(Trace& trace, std::string name, bool is_mutable, const Expr& value, const Location& where);
/// The variable, if code here may assign it.
ir::Variable assignable(Trace& trace, const Var& variable, const Location& where);
/// Refuses a change to the scalar or local array `name` of `home` from code that only sees a copy of it.
void expect_private(Trace& trace, const Frame& home, std::string_view name, const Location& where);

}  // namespace tilepp::dsl
