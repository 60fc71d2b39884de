#pragma once

// The library's operations, for both forms of the language. Each is defined in one file of ops/.
//
// An operand is a region, a T.zip of regions, T.segments, or a function of one element of the first operand. Options
// are written as in operation_options.h.

#include <cstdint>

namespace tilepp {

struct NoOptions {};

struct SortOptions {
  int dim = -1;
  bool descending = false;
};

}  // namespace tilepp

// clang-format off
// X(name, options, the fewest operands, the most)
#define TILEPP_LIBRARY(X)                                                                                     \
  X(sort, SortOptions, 2, 3)  /* (x, values[, indices]): stable, by the first of zipped regions */            \
  X(topk, NoOptions, 3, 3)    /* (x, values, indices): the largest along the last axis */                     \
  X(select, NoOptions, 4, 4)  /* (x, keep, out, count): `keep` is a predicate or a tensor of flags */         \
  X(unique, NoOptions, 4, 4)  /* (x, values, offsets, count): the first of each run of equal neighbours */

// X(name, type): four numbers for a 64-bit seed and a 64-bit counter, from Philox 4x32-10.
#define TILEPP_RANDOM(X) X(random, uint32_t) X(random_uniform, float) X(random_normal, float)
// clang-format on
