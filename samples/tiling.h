#pragma once

#include <tilepp/options.h>

#include <string_view>

namespace tilepp::samples {

/// How a matrix kernel is cut up. None of it changes a result, beyond rounding.
struct Tiling {
  int m;  ///< A block's rows of the result.
  int n;  ///< Its columns; in attention, the keys in a step.
  int k;  ///< A step along the sum. Attention has no use for it.
  int stages;
  KernelOptions kernel;
};

/// These give a block 99 KiB, and the others at least 163.
inline bool has_little_shared_memory(std::string_view arch) {
  return arch == "sm_86" || arch == "sm_89" || arch == "sm_120a" || arch == "sm_121a";
}

}  // namespace tilepp::samples
