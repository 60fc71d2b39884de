// Lets the tuner pick the tiling of the GEMM sample.

#include <tilepp/tune.h>

#include <iostream>

#include "samples/check.h"
#include "samples/gemm/kernel.h"

using namespace tilepp;

struct Config {
  int m, n, stages;
};

std::ostream& operator<<(std::ostream& out, const Config& config) {
  return out << config.m << " x " << config.n << ", " << config.stages << " stages";
}

Program build(const Config& config) { return samples::gemm(f16, {config.m, config.n, 64, config.stages, {}}); }

int main() {
  const index_t m = 100, k = 136, n = 72;
  const auto a_values = samples::whole_numbers<float>(m * k, -3, 3);
  const auto b_values = samples::whole_numbers<float>(k * n, -3, 3);
  const std::vector<double> product = samples::matrix_product(a_values, b_values, k, false);

  const Device device = Device::open();
  const Tensor a = device.upload(a_values, {m, k}, f16);
  const Tensor b = device.upload(b_values, {k, n}, f16);
  const Tensor c = device.empty({m, n}, f16);

  const std::vector<Config> candidates = {
      {64, 64, 2}, {64, 64, 4}, {128, 64, 3}, {64, 2048, 2}};  // The last is too big.
  const Tuned best = tune(device, build, candidates, {a, b, c}, {.expected = {{"c", device.upload(product, {m, n})}}});
  std::cout << best.report.str() << std::flush;

  best.module(a, b, c);
  return samples::check("tuned_gemm", c, product);
}
