#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/multi_round_cumsum/kernel.h"

using namespace tilepp;

int main() {
  // One column past eight tiles, so a fourth round is needed.
  const index_t rows = 3, columns = 8 * 1024 + 1;
  const std::vector<float> x = samples::whole_numbers<float>(rows * columns, -9, 9);

  const Device device = Device::open();
  const Tensor y = device.empty({rows, columns}, f32);
  const Module cumsum = device.compile(samples::multi_round_cumsum());
  cumsum(device.upload(x, {rows, columns}), y);

  return samples::check("multi_round_cumsum", y, samples::running_sums(x, columns));
}
