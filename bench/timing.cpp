#include "bench/timing.h"

namespace tilepp::bench {

double device_microseconds(const Device& device, const std::function<void()>& work) {
  const bool on_gpu = device.kind() == DeviceKind::gpu;
  // The warm-up also lets the host get ahead, so that the device never waits for a launch.
  for (int i = 0; i < (on_gpu ? 10 : 0); ++i) work();
  return median(runtime::time_runs(device, on_gpu ? 31 : 1, work).microseconds);
}

}  // namespace tilepp::bench
