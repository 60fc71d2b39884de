#pragma once

// What the samples share: made-up inputs, and the check of a result.

#include <tilepp/tensor.h>

namespace tilepp::samples {

/// Random, but the same on every run.
std::vector<float> real_numbers(index_t count, double low, double high);

/// From `low` to `high`. Sums of small whole numbers are exact in any order.
template <class E>
std::vector<E> whole_numbers(index_t count, int low, int high) {
  std::vector<E> numbers;
  for (const float above_low : real_numbers(count, 0, high - low + 1))
    numbers.push_back(static_cast<E>(low + static_cast<int>(above_low) % (high - low + 1)));
  return numbers;
}

/// Along each row of a matrix.
std::vector<double> running_sums(const std::vector<float>& values, index_t columns);

/// For `a` with `depth` columns. With `b_is_transposed`, so has `b`.
std::vector<double> matrix_product(const std::vector<float>& a, const std::vector<float>& b, index_t depth,
                                   bool b_is_transposed);

/// Says whether `result` is within `tolerance * |expected| + margin` of `expected`, and returns the process's exit
/// status.
int check(const char* sample, const Tensor& result, const std::vector<double>& expected, double tolerance = 0,
          double margin = 0);

}  // namespace tilepp::samples
