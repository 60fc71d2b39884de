#include <tilepp/runtime.h>

#include <cmath>

#include "samples/check.h"
#include "samples/softmax/kernel.h"

using namespace tilepp;

int main() {
  const index_t rows = 6, columns = 4000;
  const std::vector<float> x = samples::real_numbers(rows * columns, -8, 8);

  const Device device = Device::open();
  const Tensor y = device.empty({rows, columns}, f32);
  const Module softmax = device.compile(samples::softmax(4096));
  softmax(device.upload(x, {rows, columns}), y);

  std::vector<double> expected(x.size());
  for (index_t first = 0; first < rows * columns; first += columns) {
    double total = 0;
    for (index_t i = first; i < first + columns; ++i) total += expected[i] = std::exp(double{x[i]});
    for (index_t i = first; i < first + columns; ++i) expected[i] /= total;
  }
  return samples::check("softmax", y, expected, 2e-5);
}
