#pragma once

// Times work between CUDA events on the default stream.

#include <tilepp/runtime.h>

namespace tilepp::runtime {

struct Laps {
  std::vector<double> microseconds;  ///< Of each run.
  double total_microseconds = 0;     ///< With what came between the runs.
};

/// Queues `work` `runs` times, each after an untimed `before` if that is set, and only then waits for the device. The
/// device is no reference interpreter. Throws if a kernel fails.
Laps time_runs(const Device& device, int runs, const std::function<void()>& work,
               const std::function<void()>& before = {});

/// `values` is not empty.
double median(std::vector<double> values);

}  // namespace tilepp::runtime
