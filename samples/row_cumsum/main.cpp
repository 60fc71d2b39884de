#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/row_cumsum/kernel.h"

using namespace tilepp;

int main() {
  const index_t rows = 8;
  const int hidden = 4096;
  const std::vector<float> values = samples::whole_numbers<float>(rows * hidden, -9, 9);

  const Device device = Device::open();
  const Tensor x = device.upload(values, {rows, hidden});
  const Tensor y = device.empty({rows, hidden}, f32);
  const Module cumsum = device.compile(samples::row_cumsum(hidden));
  cumsum(x, y);

  return samples::check("row_cumsum", y, samples::running_sums(values, hidden));
}
