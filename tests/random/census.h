#pragma once

// Counts what a range of random programs reaches, from their IR, their arguments and their CUDA.

#include <map>

#include "tests/kernels/agreement.h"

namespace tilepp::fuzz {

/// For each feature that the generator should reach, the number of programs that have it.
using Census = std::map<std::string, int>;

void count_features(const test::Trial& trial, Census& census);

}  // namespace tilepp::fuzz
