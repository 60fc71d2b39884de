#pragma once

// Random valid programs. A program is a tree of steps, each with a seed of its own. Any step can be dropped and any
// size halved, and what is left is still valid. Between steps all data are small whole numbers, so results are exact
// in any order of summation.

#include <set>

#include "tests/kernels/agreement.h"

namespace tilepp::fuzz {

struct Recipe {
  uint64_t seed = 0;
  /// The keys of steps to drop, and of sizes to halve, once for each halving.
  std::multiset<uint64_t> cuts = {};
  /// If set, the program is for this architecture, and more likely to suit its tensor cores.
  const char* arch = nullptr;
};

struct Case {
  test::Trial trial;
  std::vector<uint64_t> possible_cuts;  ///< Steps, outer ones first; then the sizes above 1.
};

Case generate(const Recipe& recipe);

}  // namespace tilepp::fuzz
