#pragma once

#include "ir/lowered.h"

namespace tilepp::lower {

/// Sets each kernel's `overlap`, from the launches that may come before and after it. Unless the function asks for
/// overlap across calls, whoever runs it must not start a call's first launch early, whichever kernel that is.
void plan_overlaps(ir::HostProgram& program);

}  // namespace tilepp::lower
