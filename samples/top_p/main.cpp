#include <tilepp/runtime.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "samples/check.h"
#include "samples/top_p/kernel.h"

using namespace tilepp;

namespace {

double draw_token(std::span<const float> logits, double p, double random) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int token) { return std::pair(-logits[token], token); });
  std::vector<double> mass;
  double total = 0;
  for (const int token : order) mass.push_back(total += std::exp(double{logits[token]}));
  const double kept = *std::ranges::lower_bound(mass, p * total);
  return order[std::ranges::lower_bound(mass, random * kept) - mass.begin()];
}

}  // namespace

int main() {
  const index_t rows = 2, vocabulary = index_t{128} * 1024;
  const double p = 0.9;
  // As from a language model, some hundred tokens hold most of the probability.
  std::vector<float> logits = samples::real_numbers(rows * vocabulary, 0, 1);
  for (float& logit : logits) logit = -2 * std::log(logit + 2e-4F);
  const std::vector<float> random = {0.37F, 0.95F};

  const Device device = Device::open();
  const Tensor tokens = device.empty({rows}, i32);
  const Module top_p = device.compile(samples::top_p());
  top_p(device.upload(logits, {rows, vocabulary}), device.upload(random, {rows}), p, tokens);

  std::vector<double> expected(rows);
  for (index_t row = 0; row < rows; ++row)
    expected[row] = draw_token(std::span(logits).subspan(row * vocabulary, vocabulary), p, random[row]);
  return samples::check("top_p", tokens, expected);
}
