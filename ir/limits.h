#pragma once

// Users find these in docs/limits.md.

#include <cstdint>

namespace tilepp::ir {

/// The largest dynamic dim. Launches refuse more, so the compiler may rely on it. No device has the memory for it.
inline constexpr int64_t max_dim = int64_t{1} << 48;

/// In a program, where the body of an unrolled loop counts once for each trip.
inline constexpr int64_t max_statements = 200'000;
/// Of branches, loops and inlined calls. Passes recurse this deep.
inline constexpr int max_nesting = 1000;
/// Passes look at a loop's body once for each loop around it.
inline constexpr int max_loop_nesting = 64;
/// Of slices, reshapes and transposes. Each level adds to the guard of every access.
inline constexpr int max_view_nesting = 32;

/// A launch in a host loop counts as this many steps, so that an endless loop of launches ends in reasonable time.
inline constexpr uint64_t steps_per_launch = 1000;

}  // namespace tilepp::ir
