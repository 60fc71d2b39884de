#pragma once

#include <string_view>

namespace tilepp::ir {

/// What the compiler knows of an architecture.
struct Target {
  std::string_view name;
  int version;           ///< 90 for sm_90a.
  int max_shared_bytes;  ///< For one block, after opting in.
};

inline constexpr Target targets[] = {
    {"sm_80", 80, 163 * 1024},  {"sm_86", 86, 99 * 1024},     {"sm_89", 89, 99 * 1024},
    {"sm_90a", 90, 227 * 1024}, {"sm_100a", 100, 227 * 1024}, {"sm_120a", 120, 99 * 1024},
};

/// Throws an Error that lists the known names.
const Target& target_named(std::string_view name);

}  // namespace tilepp::ir
