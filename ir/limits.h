#pragma once

#include <cstdint>

namespace tilepp::ir {

/// The largest dynamic dim. Launches refuse more, so the compiler may rely on it. No device has the memory for it.
inline constexpr int64_t max_dim = int64_t{1} << 48;

}  // namespace tilepp::ir
