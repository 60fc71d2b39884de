#pragma once

#include "ir/function.h"
#include "ops/scan_tiles.h"

namespace tilepp::ops {

/// Replaces each host-level copy, fill, scan, sort and top-k by kernels, and by the host code that picks among them by
/// shape at launch. All of that takes the operation's source location.
ir::Function expand_device_operations(const ir::Function& function, const ScanTiles& scan_tiles = {});

}  // namespace tilepp::ops
