#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/vector_add/kernel.h"

using namespace tilepp;

int main() {
  const index_t n = 10'007;
  const std::vector<float> a = samples::whole_numbers<float>(n, -99, 99);
  const std::vector<float> b = samples::whole_numbers<float>(n, -99, 99);

  const Device device = Device::open();
  const Tensor c = device.empty({n}, f32);
  const Module add = device.compile(samples::vector_add());
  add(device.upload(a, {n}), device.upload(b, {n}), c);

  std::vector<double> expected(n);
  for (index_t i = 0; i < n; ++i) expected[i] = a[i] + b[i];
  return samples::check("vector_add", c, expected);
}
