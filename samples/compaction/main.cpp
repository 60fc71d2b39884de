#include <tilepp/runtime.h>

#include <numeric>

#include "samples/check.h"
#include "samples/compaction/kernel.h"

using namespace tilepp;

int main() {
  const index_t n = 20'000;
  const float least = 0.7F;
  const std::vector<float> energies = samples::real_numbers(n, 0, 1);
  std::vector<int> ids(n);
  std::iota(ids.begin(), ids.end(), 1000);

  const Device device = Device::open();
  const Tensor kept_energies = device.empty({n}, f32);
  const Tensor kept_ids = device.empty({n}, i32);
  const Tensor count = device.empty({1}, i64);
  const Module compact = device.compile(samples::compaction());
  compact(device.upload(energies, {n}), device.upload(ids, {n}), least, kept_energies, kept_ids, count);
  const index_t kept = count.download<index_t>()[0];

  std::vector<double> expected_energies;
  std::vector<double> expected_ids;
  for (index_t i = 0; i < n; ++i) {
    if (energies[i] < least) continue;
    expected_energies.push_back(energies[i]);
    expected_ids.push_back(ids[i]);
  }
  return samples::check("energies", kept_energies.slice(0, 0, kept), expected_energies) |
         samples::check("ids", kept_ids.slice(0, 0, kept), expected_ids);
}
