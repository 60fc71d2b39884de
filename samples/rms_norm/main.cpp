#include <tilepp/runtime.h>

#include <cmath>

#include "samples/check.h"
#include "samples/rms_norm/kernel.h"

using namespace tilepp;

int main() {
  const index_t rows = 6;
  const int hidden = 4096;
  const double epsilon = 1e-5;
  const std::vector<float> x = samples::real_numbers(rows * hidden, -2, 2);
  const std::vector<float> weight = samples::real_numbers(hidden, 0.5, 1.5);

  const Device device = Device::open();
  const Tensor y = device.empty({rows, hidden}, f32);
  const Module normalize = device.compile(samples::rms_norm(hidden));
  normalize(device.upload(x, {rows, hidden}), device.upload(weight, {hidden}), y, epsilon);

  std::vector<double> expected(x.size());
  for (index_t first = 0; first < rows * hidden; first += hidden) {
    double squares = 0;
    for (int i = 0; i < hidden; ++i) squares += x[first + i] * x[first + i];
    for (int i = 0; i < hidden; ++i)
      expected[first + i] = x[first + i] * weight[i] / std::sqrt(squares / hidden + epsilon);
  }
  return samples::check("rms_norm", y, expected, 1e-5);
}
