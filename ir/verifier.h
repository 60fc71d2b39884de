#pragma once

// Checks the rules that the IR's headers state: scopes, types, and where each statement may stand. A breach is a bug in
// whatever built the IR, so it throws an InternalError, which names the culprit and shows the statement.

#include "ir/lowered.h"

namespace tilepp::ir {

void verify(const Function& function);

/// How far a kernel has been lowered.
enum class Level : uint8_t {
  tile,        ///< Operations on regions, as the user wrote them.
  scheduled,   ///< Only loops, scans and reductions, each with a layout over a group of threads.
  per_thread,  ///< Scalar code in Threads statements, with block-wide control flow around them.
};

/// A Kernel statement between passes. What it uses and binds nowhere counts as bound outside, if it is a variable or a
/// global buffer.
void verify(const Stmt& kernel, Level level = Level::tile);

/// Its parameters and tiles bind its global and shared buffers. Offsets and loops may use any integer type.
void verify(const DeviceKernel& kernel);

}  // namespace tilepp::ir
