#pragma once

// What CUDA asks of a launch. The runtime includes this file, and exported launchers hold a copy of it.

#include <cstdint>

namespace tilepp_rules {

struct Extents {
  long long x = 1;
  long long y = 1;
  long long z = 1;

  /// Such a grid launches nothing.
  bool empty() const { return x < 1 || y < 1 || z < 1; }
};

/// Each of these returns the rule that its argument breaks, or null.
inline const char* broken_by_grid(const Extents& grid) {
  const bool fits = grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535;
  return fits ? nullptr : "CUDA's largest is (2147483647, 65535, 65535)";
}

inline const char* broken_by_block(const Extents& block) {
  const bool fits =
      !block.empty() && block.x <= 1024 && block.y <= 1024 && block.z <= 64 && block.x * block.y * block.z <= 1024;
  return fits ? nullptr : "a block has 1 to 1024 threads, and at most 64 along z";
}

inline constexpr const char* read_in_capture =
    "this T.read waits for the device, so the program cannot be captured in a graph; call it outside the capture, or "
    "let a kernel read the element";

}  // namespace tilepp_rules
