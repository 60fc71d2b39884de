#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/int4_gemm/kernel.h"

using namespace tilepp;

int main() {
  const index_t m = 40, k = 256, n = 136, group = 128;
  const auto a = samples::whole_numbers<float>(m * k, -2, 2);
  const auto codes = samples::whole_numbers<float>(n * k, -8, 7);
  const auto scales = samples::whole_numbers<float>(n * k / group, 1, 3);

  const Device device = Device::open();
  const Tensor c = device.empty({m, n}, f16);
  const Module gemm = device.compile(samples::int4_gemm(group));
  gemm(device.upload(a, {m, k}, f16), device.upload(codes, {n, k}, i4), device.upload(scales, {n, k / group}, f16), c);

  std::vector<float> weights(n * k);
  for (index_t i = 0; i < n * k; ++i) weights[i] = codes[i] * scales[i / group];
  return samples::check("int4_gemm", c, samples::matrix_product(a, weights, k, true), 0x1p-11);  // f16 keeps 11 bits.
}
