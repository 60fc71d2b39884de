#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/histogram/kernel.h"

using namespace tilepp;

int main() {
  const index_t n = 20'000;
  const int bins = 100;
  const std::vector<int> keys = samples::whole_numbers<int>(n, -5, bins + 5);

  const Device device = Device::open();
  const Tensor counts = device.empty({bins}, i32);
  const Module histogram = device.compile(samples::histogram(bins));
  histogram(device.upload(keys, {n}), counts);

  std::vector<double> expected(bins);
  for (const int key : keys)
    if (key >= 0 && key < bins) ++expected[key];
  return samples::check("histogram", counts, expected);
}
