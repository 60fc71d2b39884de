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

int check(const char* sample, const Tensor& result, const std::vector<double>& expected, double tolerance) {
  const std::vector<double> values = result.download<double>();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(values.at(i) - expected[i]) <= tolerance * std::abs(expected[i])) continue;
    fmt::print(stderr, "{}: element {} is {}, but should be {}\n", sample, i, values[i], expected[i]);
    return 1;
  }
  fmt::print("{}: all {} results are right\n", sample, expected.size());
  return 0;
}

}  // namespace tilepp::samples
