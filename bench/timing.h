#pragma once

#include "runtime/stopwatch.h"

namespace tilepp::bench {

using runtime::median;

/// The median microseconds between CUDA events around `work`, which queues on the default stream, after a warm-up.
double device_microseconds(const Device& device, const std::function<void()>& work);

}  // namespace tilepp::bench
