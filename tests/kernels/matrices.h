#pragma once

// What the tests of gemms and pipelines share.

#include "tests/kernels/harness.h"

namespace tilepp::test {

/// Warpgroup instructions and the tensor memory accelerator, then mma.sync and cp.async.
inline constexpr RunOptions both_generations{.other_archs = {"sm_80"}};
inline constexpr RunOptions every_generation{.other_archs = {"sm_80", "sm_86", "sm_100a"}};

inline Array transposed(const Array& matrix) {
  return tabulate({matrix.shape[1], matrix.shape[0]}, matrix.dtype,
                  [&](const Index& at) { return matrix.at({at[1], at[0]}); });
}

/// Elements outside `matrix` are 0.
inline Array part_of(const Array& matrix, const Index& first, const Shape& shape, const Index& step = {1, 1}) {
  return tabulate(shape, matrix.dtype, [&](const Index& at) {
    const Index from = {first[0] + at[0] * step[0], first[1] + at[1] * step[1]};
    return matrix.contains(from) ? matrix.at(from) : 0;
  });
}

/// `a * b`, plus `onto` if there is one, computed exactly and then rounded to `dtype`.
inline Array matrix_product(const Array& a, const Array& b, DType dtype = f32, const Array* onto = nullptr) {
  const index_t depth = a.shape[1];
  const index_t columns = b.shape[1];
  const Real* left = a.values.data();
  const Real* right = b.values.data();
  return tabulate({a.shape[0], columns}, dtype, [&](const Index& at) {
    const index_t row = at[0];
    const index_t column = at[1];
    Real sum = onto ? onto->at(at) : 0;
    for (index_t k = 0; k < depth; ++k) sum += left[row * depth + k] * right[k * columns + column];
    return sum;
  });
}

}  // namespace tilepp::test
