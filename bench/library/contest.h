#pragma once

#include <tilepp/runtime.h>

#include "bench/library/cases.h"

namespace tilepp::bench {

/// Times both sides at 2^10, 2^13 and so on elements, and prints a line of JSON for each, as bench/contest.h does.
/// Returns whether all were right.
bool time_library_case(const LibraryCase& chosen, const Device& device, bool small, bool with_cub);

}  // namespace tilepp::bench
