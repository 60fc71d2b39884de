#pragma once

// The C library's math functions, and the compiler's builtins that <cmath> and <bit> call.

#include <tilepp/dsl/expr.h>

#include <string_view>
#include <vector>

namespace tilepp::frontend {

/// Whether `name` is such a function that a kernel can use: `expf`, `fabs`, `__builtin_isnan`.
bool is_c_math(std::string_view name);

/// `arguments` have the parameters' types.
Expr c_math(std::string_view name, const std::vector<Expr>& arguments, DType result, const Location& where);

}  // namespace tilepp::frontend
