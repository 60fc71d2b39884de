#pragma once

#include "runtime/stopwatch.h"

namespace tilepp::bench {

using runtime::median;

/// The median microseconds between CUDA events around `work`, which queues on the default stream, after a warm-up.
double device_microseconds(const Device& device, const std::function<void()>& work);

/// The host's microseconds for one launch of a kernel that has next to nothing to do.
struct LaunchCost {
  double module;
  double bare_driver;
};
LaunchCost launch_cost(const Device& device, int launches);

}  // namespace tilepp::bench
