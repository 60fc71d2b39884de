#include "bench/launch_cost.h"

#include <chrono>

#include "runtime/cuda_backend.h"
#include "runtime/stopwatch.h"
#include "samples/gemm/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "sim/simulator.h"

namespace tilepp::bench {

LaunchRig::LaunchRig(const DriverTable& driver, CUdevice device, const std::string& arch, Sample sample)
    : driver_(driver),
      device_(std::make_shared<runtime::CudaBackend>(driver_, device, DeviceOptions{.arch = arch}, nullptr)),
      module_(device_.compile(sample == Sample::gemm ? samples::gemm() : samples::row_cumsum(128, 32))) {
  const std::vector<Shape> shapes = sample == Sample::gemm ? std::vector<Shape>{{256, 64}, {64, 256}, {256, 256}}
                                                           : std::vector<Shape>{{1, 128}, {1, 128}};
  for (const Shape& shape : shapes)
    tensors_.push_back(
        device_.upload(std::vector<float>(shape[0] * shape[1]), shape, sample == Sample::gemm ? bf16 : f32));
  arguments_ = {tensors_.begin(), tensors_.end()};
  launch();
}

template <class Launch>
double LaunchRig::time_each(int launches, const Launch& one_launch) const {
  std::vector<double> times;
  for (int round = 0; round < 21; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; ++i) one_launch();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    device_.synchronize();
  }
  return runtime::median(times) * 1e6 / launches;
}

double LaunchRig::microseconds(int launches) const {
  // As in a program that uses CUDA, and as for the bare call.
  const runtime::ContextScope scope = dynamic_cast<runtime::CudaBackend&>(device_.backend()).enter();
  return time_each(launches, [&] { launch(); });
}

double LaunchRig::bare_microseconds(int launches) {
  // The arguments live only during the module's call, so the timing goes inside it. A driver's entry takes no state.
  static struct {
    const LaunchRig* rig;
    decltype(DriverTable::launch_kernel) bare;
    int launches;
    double microseconds;
  } watch;
  watch = {this, driver_.launch_kernel, launches, 0};
  driver_.launch_kernel = [](auto... arguments) {
    watch.microseconds = watch.rig->time_each(watch.launches, [&] { watch.bare(arguments...); });
    return watch.bare(arguments...);
  };
  launch();
  driver_.launch_kernel = watch.bare;
  return watch.microseconds;
}

}  // namespace tilepp::bench
