#pragma once

#include <tilepp/runtime.h>

namespace tilepp::test {

/// Calls `kernel` on a const vector of `values` and on one that it may write, and gives the second's elements. With
/// `swapped`, it passes them in the other order.
std::vector<float> run_on_thrust_vectors(const Module& kernel, const std::vector<float>& values, bool swapped);

}  // namespace tilepp::test
