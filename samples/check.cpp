#include "samples/check.h"

#include <fmt/core.h>

#include <cmath>
#include <random>

namespace tilepp::samples {

std::vector<float> real_numbers(index_t count, double low, double high) {
  static std::mt19937 generator;
  std::uniform_real_distribution<double> distribution(low, high);
  std::vector<float> numbers(count);
  for (float& number : numbers) number = static_cast<float>(distribution(generator));
  return numbers;
}

std::vector<double> running_sums(const std::vector<float>& values, index_t columns) {
  std::vector<double> sums(values.begin(), values.end());
  for (index_t i = 0; i < std::ssize(sums); ++i)
    if (i % columns != 0) sums[i] += sums[i - 1];
  return sums;
}

std::vector<double> matrix_product(const std::vector<float>& a, const std::vector<float>& b, index_t depth,
                                   bool b_is_transposed) {
  const index_t columns = std::ssize(b) / depth;
  std::vector<double> sums(a.size() / depth * columns);
  for (index_t i = 0; i < std::ssize(sums); ++i)
    for (index_t k = 0, column = i % columns; k < depth; ++k)
      sums[i] += double{a[i / columns * depth + k]} * b[b_is_transposed ? column * depth + k : k * columns + column];
  return sums;
}

int check(const char* sample, const Tensor& result, const std::vector<double>& expected, double tolerance,
          double margin) {
  const std::vector<double> values = result.download<double>();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(values.at(i) - expected[i]) <= tolerance * std::abs(expected[i]) + margin) continue;
    fmt::print(stderr, "{}: element {} is {}, but should be {}\n", sample, i, values[i], expected[i]);
    return 1;
  }
  fmt::print("{}: all {} results are right\n", sample, expected.size());
  return 0;
}

}  // namespace tilepp::samples
