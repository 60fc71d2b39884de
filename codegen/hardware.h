#pragma once

// The PTX of the statements in ir/hardware.h.

#include "ir/stmt.h"

namespace tilepp::codegen {

/// One `asm` statement. `%0`, `%1`, ... in `text` are `result` or else the `outputs`, and then the inputs.
struct Assembly {
  std::string text;
  std::vector<ir::Expr> inputs;
  std::vector<ir::Pointer> outputs;
  bool reads_outputs = false;
  ir::Variable result;   ///< If set, the statement declares it.
  bool is_pure = false;  ///< It only computes its outputs, so it may be moved or dropped.
};

/// `{%first, %first + 1, ...}`.
std::string operand_list(size_t first, size_t count);

/// Nothing for a statement of another kind.
std::optional<Assembly> assembly_of(const ir::Stmt& stmt);

}  // namespace tilepp::codegen
