#include <tilepp/runtime.h>

#include <cstdio>

#include "samples/check.h"
#include "samples/stencil/kernel.h"

using namespace tilepp;

int main() {
  // On a plane, each cell is the mean of its neighbours. So a plate with a plane's edges settles to that plane.
  const index_t rows = 10, columns = 130;
  std::vector<double> plane;
  std::vector<double> start;
  for (index_t r = 0; r < rows; ++r) {
    for (index_t c = 0; c < columns; ++c) {
      plane.push_back(0.1 * static_cast<double>(r) + 0.01 * static_cast<double>(c));
      start.push_back(r == 0 || r == rows - 1 || c == 0 || c == columns - 1 ? plane.back() : 0);
    }
  }

  const Device device = Device::open();
  const Tensor heat = device.upload(start, {rows, columns}, f32);
  const Tensor sweeps = device.empty({1}, i64);
  device.compile(samples::stencil())(heat, 1e-4, 10'000, sweeps);

  const int count = sweeps.download<int>()[0];
  std::printf("stencil: settled after %d sweeps\n", count);
  return samples::check("stencil", heat, plane, 0, 5e-3) | (count < 10'000 ? 0 : 1);
}
