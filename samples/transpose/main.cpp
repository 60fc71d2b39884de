#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/transpose/kernel.h"

using namespace tilepp;

int main() {
  const index_t rows = 200, columns = 136;
  const std::vector<float> x = samples::real_numbers(rows * columns, -1, 1);

  const Device device = Device::open();
  const Tensor y = device.empty({columns, rows}, f32);
  const Module transpose = device.compile(samples::transpose());
  transpose(device.upload(x, {rows, columns}), y);

  std::vector<double> expected(x.size());
  for (index_t i = 0; i < rows; ++i)
    for (index_t j = 0; j < columns; ++j) expected[j * rows + i] = x[i * columns + j];
  return samples::check("transpose", y, expected);
}
