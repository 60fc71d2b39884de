#pragma once

#include "ir/stmt.h"

namespace tilepp::ops {

/// Gives scans, reductions, library calls and atomics on regions ordinary dtypes in the place of storage-only ones, by
/// copies to and from temporaries on the host, and tiles in a kernel.
ir::Block widen_operands(const ir::Block& body);

}  // namespace tilepp::ops
