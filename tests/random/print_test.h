#pragma once

#include "tests/kernels/agreement.h"

namespace tilepp::fuzz {

/// A GoogleTest test in the embedded language, for tests/kernels/found_test.cpp, that traces the trial's program again
/// and expects no disagreement. The program has no PTX or hand-written kernels.
std::string print_test(const test::Trial& trial, std::string_view name);

}  // namespace tilepp::fuzz
