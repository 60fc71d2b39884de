#pragma once

#include <tilepp/tensor.h>

#include <cmath>

namespace tilepp::samples {

/// On the CPU, in doubles: the row of attention's output that starts at element `first`.
inline std::vector<double> attention_row(const std::vector<float>& q, const std::vector<float>& k,
                                         const std::vector<float>& v, const Shape& shape, bool causal, index_t first) {
  const index_t length = shape[1], depth = shape[3], pitch = shape[2] * depth;
  const index_t row = first / pitch % length;
  std::vector<double> sums(depth);
  double total = 0;
  for (index_t key = 0; key < (causal ? row + 1 : length); ++key) {
    const index_t other = first + (key - row) * pitch;
    double score = 0;
    for (index_t d = 0; d < depth; ++d) score += double{q[first + d]} * k[other + d];
    const double weight = std::exp(score / std::sqrt(depth));
    total += weight;
    for (index_t d = 0; d < depth; ++d) sums[d] += weight * v[other + d];
  }
  for (double& sum : sums) sum /= total;
  return sums;
}

}  // namespace tilepp::samples
