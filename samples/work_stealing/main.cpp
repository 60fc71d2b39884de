#include <tilepp/runtime.h>

#include <cstdio>

#include "samples/check.h"
#include "samples/work_stealing/kernel.h"

using namespace tilepp;

static Device open_blackwell() {
  Device device = Device::open();
  if (device.kind() == DeviceKind::gpu && device.arch().starts_with("sm_1")) return device;
  std::puts("work_stealing: this needs Blackwell, so it runs on the simulator");
  return Device::open({.kind = DeviceKind::simulator, .arch = "sm_100a", .resident_blocks = 3});
}

int main() {
  const index_t rows = 50, columns = 512;
  const auto x = samples::whole_numbers<int>(rows * columns, -99, 99);

  const Device device = open_blackwell();
  const Tensor sums = device.upload(std::vector<int>(rows), {rows});
  device.compile(samples::work_stealing(columns))(device.upload(x, {rows, columns}), sums);

  std::vector<double> expected(rows);
  for (index_t i = 0; i < rows * columns; ++i) expected[i / columns] += x[i];
  return samples::check("work_stealing", sums, expected);
}
