#pragma once

#include <string_view>

#include "sim/arch.h"

namespace tilepp::sim {

// The newest uncompressed PTX that `arch` runs, in the fat binary that nvcc registers with the runtime. Empty if there
// is none.
std::string_view find_ptx(const void* registered, const Arch& arch);

}  // namespace tilepp::sim
