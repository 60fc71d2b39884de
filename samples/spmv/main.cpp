#include <tilepp/runtime.h>

#include <numeric>

#include "samples/check.h"
#include "samples/spmv/kernel.h"

using namespace tilepp;

int main() {
  // Most rows have a few entries or none, and one has more than all the others together.
  const index_t rows = 3000, columns = 500;
  std::vector<int> offsets = samples::whole_numbers<int>(rows + 1, 0, 6);
  offsets[0] = 0;
  offsets[1234] = 20'000;
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const index_t entries = offsets.back();
  const std::vector<int> indices = samples::whole_numbers<int>(entries, 0, columns - 1);
  const std::vector<float> values = samples::whole_numbers<float>(entries, -4, 4);
  const std::vector<float> x = samples::whole_numbers<float>(columns, -9, 9);

  const Device device = Device::open();
  const Tensor y = device.empty({rows}, f32);
  const Module spmv = device.compile(samples::spmv());
  spmv(device.upload(offsets, {rows + 1}), device.upload(indices, {entries}), device.upload(values, {entries}),
       device.upload(x, {columns}), y);

  std::vector<double> expected(rows);
  for (index_t row = 0; row < rows; ++row)
    for (int entry = offsets[row]; entry < offsets[row + 1]; ++entry)
      expected[row] += values[entry] * x[indices[entry]];
  return samples::check("spmv", y, expected);
}
