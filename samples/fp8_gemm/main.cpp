#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/fp8_gemm/kernel.h"

using namespace tilepp;

int main() {
  const index_t m = 100, k = 272, n = 136;
  const double scale = 0.125;
  const auto a = samples::whole_numbers<float>(m * k, -4, 4);
  const auto b = samples::whole_numbers<float>(n * k, -4, 4);

  const Device device = Device::open();
  const Tensor c = device.empty({m, n}, bf16);
  const Module gemm = device.compile(samples::fp8_gemm());
  gemm(device.upload(a, {m, k}, f8e4m3), device.upload(b, {n, k}, f8e4m3), scale, c);

  std::vector<double> expected = samples::matrix_product(a, b, k, true);
  for (double& sum : expected) sum *= scale;
  return samples::check("fp8_gemm", c, expected, 0x1p-8);  // bf16 keeps 8 bits.
}
