#pragma once

// The build compiles tests that random_programs prints against this header, in which they mean something else: that
// they trace the very program that they were printed from.

#include <gtest/gtest.h>
#include <tilepp/dsl.h>

#include "tests/kernels/agreement.h"

namespace tilepp::fuzz {

using test::RandomTensor;
using test::Trial;

/// How `printed` differs from the trial of its simulator's seed, or "".
std::string difference_from_original(const Trial& printed);
/// An object, so that argument-dependent lookup does not find the function of this name.
inline constexpr auto disagreement = difference_from_original;

}  // namespace tilepp::fuzz
