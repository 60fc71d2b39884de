#pragma once

#include "lower/lowering.h"

namespace tilepp::lower {

/// Appends `loop`, whose body is `steps`: each of the user's statements, with the waits and releases around it.
///
/// If the body is a wgmma, work on its result, and a second wgmma, as in attention, the second is put off until just
/// after the next trip's first. It then runs on the tensor cores while that trip's work runs beside it.
void overlap_gemms(const Location& where, ir::For loop, const std::vector<ir::Block>& steps, const Lowering& lowering,
                   ir::Block& out);

}  // namespace tilepp::lower
