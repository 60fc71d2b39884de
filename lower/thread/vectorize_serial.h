#pragma once

#include "lower/lowering.h"

namespace tilepp::lower {

/// In one thread's code, cuts each innermost loop that walks along memory into steps of one vector.
ir::Block vectorize_serial(const ir::Block& block, Lowering& lowering);

}  // namespace tilepp::lower
