#pragma once

// Between values of the storage-only dtypes and their bits. A lowered value of i4 or u4 is an i32, and so is a code.

#include "ir/expr.h"

namespace tilepp::lower {

/// The half of `byte` that `half`, which is 0 or 1, names.
ir::Expr nibble_of(const ir::Expr& byte, const ir::Expr& half);

ir::Expr value_of_code(const ir::Expr& code, DType dtype);
ir::Expr code_of_value(const ir::Expr& value, DType dtype);

/// Converts a lowered value of any dtype to i4 or u4.
ir::Expr narrowed_integer(const ir::Expr& value, DType to);

}  // namespace tilepp::lower
