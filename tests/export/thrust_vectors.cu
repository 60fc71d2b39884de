// Thrust's own vectors, as a user's CUDA file passes them to a module.

#include <thrust/device_vector.h>
#include <tilepp/runtime.h>

#include "tests/export/thrust_vectors.h"

namespace tilepp::test {

std::vector<float> run_on_thrust_vectors(const Module& kernel, const std::vector<float>& values, bool swapped) {
  const Device device = kernel.device();
  const thrust::device_vector<float> x = values;
  thrust::device_vector<float> y = values;
  if (swapped) kernel(device.wrap(y), device.wrap(x));
  kernel(device.wrap(x), device.wrap(y));
  std::vector<float> results(y.size());
  thrust::copy(y.begin(), y.end(), results.begin());
  return results;
}

}  // namespace tilepp::test
