#include <tilepp/runtime.h>

#include <cmath>

#include "samples/check.h"
#include "samples/linear_attention/kernel.h"

using namespace tilepp;

int main() {
  const index_t heads = 2, length = 150, depth = 64, count = heads * length * depth;
  const auto q = samples::whole_numbers<float>(count, -1, 1);
  const auto k = samples::whole_numbers<float>(count, -1, 1);
  const auto v = samples::whole_numbers<float>(count, -1, 1);
  const std::vector<float> log_decay = samples::real_numbers(heads * length, -0.1, 0);

  const Device device = Device::open();
  const Shape shape = {heads, length, depth};
  const Tensor out = device.empty(shape, f16);
  const Module attend = device.compile(samples::linear_attention(depth));
  attend(device.upload(q, shape, f16), device.upload(k, shape, f16), device.upload(v, shape, f16),
         device.upload(log_decay, {heads, length}), out);

  std::vector<double> expected(count);
  std::vector<double> state;
  for (index_t time = 0; time < heads * length; ++time) {
    if (time % length == 0) state.assign(depth * depth, 0);
    const double kept = std::exp(double{log_decay[time]});
    for (index_t i = 0; i < depth; ++i)
      for (index_t j = 0; j < depth; ++j) {
        double& entry = state[i * depth + j];
        entry = kept * entry + k[time * depth + i] * v[time * depth + j];
        expected[time * depth + j] += q[time * depth + i] * entry;
      }
  }
  return samples::check("linear_attention", out, expected, 1e-3, 0.03);
}
