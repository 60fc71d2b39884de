#pragma once

#include <tilepp/options.h>

namespace tilepp::samples {

/// How a matrix kernel is cut up. None of it changes a result, beyond rounding.
struct Tiling {
  int m;  ///< A block's rows of the result.
  int n;  ///< Its columns; in attention, the keys in a step.
  int k;  ///< A step along the sum. Attention has no use for it.
  int stages;
  KernelOptions kernel;
};

}  // namespace tilepp::samples
