#include <tilepp/runtime.h>

#include "samples/attention/answer.h"
#include "samples/attention/kernel.h"
#include "samples/check.h"

using namespace tilepp;

int main() {
  const index_t length = 200, heads = 2, depth = 128, count = length * heads * depth;
  const Shape shape = {1, length, heads, depth};
  const Device device = Device::open();
  const auto random = [&] { return device.upload(samples::real_numbers(count, -2, 2), shape, f16); };
  const Tensor q = random(), k = random(), v = random();
  const std::vector rounded = {q.download<float>(), k.download<float>(), v.download<float>()};

  int status = 0;
  for (const bool causal : {false, true}) {
    const Tensor out = device.empty(shape, f16);
    device.compile(samples::attention(depth, causal))(q, k, v, out);

    std::vector<double> expected;
    for (index_t first = 0; first < count; first += depth)
      for (const double value : samples::attention_row(rounded[0], rounded[1], rounded[2], shape, causal, first))
        expected.push_back(value);
    status |= samples::check(causal ? "causal attention" : "attention", out, expected, 1e-3, 1e-3);
  }
  return status;
}
