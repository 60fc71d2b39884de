#include <tilepp/runtime.h>

#include <algorithm>

#include "samples/check.h"
#include "samples/gemm/kernel.h"

using namespace tilepp;

int main() {
  const index_t m = 150, k = 136, n = 264;
  const auto a = samples::whole_numbers<float>(m * k, -3, 3);
  const auto b = samples::whole_numbers<float>(k * n, -3, 3);
  const auto bias = samples::whole_numbers<float>(n, -20, 20);

  const Device device = Device::open();
  const Tensor c = device.empty({m, n}, f16);
  const Module layer = device.compile(samples::gemm_bias_relu(f16));
  layer(device.upload(a, {m, k}, f16), device.upload(b, {k, n}, f16), device.upload(bias, {n}), c);

  std::vector<double> expected = samples::matrix_product(a, b, k, false);
  for (index_t i = 0; i < m * n; ++i) expected[i] = std::max(expected[i] + bias[i % n], 0.0);
  return samples::check("gemm", c, expected);
}
