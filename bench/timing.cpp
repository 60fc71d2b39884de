#include "bench/timing.h"

#include <chrono>

#include "runtime/cuda_backend.h"
#include "runtime/pipeline.h"
#include "samples/row_cumsum/kernel.h"

namespace tilepp::bench {

double device_microseconds(const Device& device, const std::function<void()>& work) {
  const bool on_gpu = device.kind() == DeviceKind::gpu;
  // The warm-up also lets the host get ahead, so that the device never waits for a launch.
  for (int i = 0; i < (on_gpu ? 10 : 0); ++i) work();
  return median(runtime::time_runs(device, on_gpu ? 31 : 1, work).microseconds);
}

LaunchCost launch_cost(const Device& device, int launches) {
  auto& backend = dynamic_cast<runtime::CudaBackend&>(device.backend());
  const runtime::ContextScope scope = backend.enter();
  const Program program = samples::row_cumsum(128, 32);
  const Module module = device.compile(program);
  const Tensor x = device.upload(std::vector<float>(128), {1, 128});
  const Tensor y = device.empty({1, 128}, f32);

  // The same kernel, loaded by hand. Its only scalar is the number of rows.
  const ir::HostProgram host = runtime::lower_program(program);
  const ir::DeviceKernel kernel =
      runtime::lower_variant(host.kernels[0], host.kernels[0].fast_variant(), backend.target());
  runtime::LoadedKernel loaded;
  backend.load(loaded, runtime::compile_kernels({&kernel, 1}, host.kernels, backend.binary_arch()), kernel.name,
               kernel.tiles);
  std::array<void*, 2> tensors = {x.data(), y.data()};
  int64_t rows = 1;
  std::vector<void*> parameters;
  for (const ir::KernelParameter& parameter : kernel.parameters)
    parameters.push_back(parameter.tensor ? static_cast<void*>(&tensors[parameter.read_only ? 0 : 1]) : &rows);

  const auto each = [&](const auto& launch) {
    std::vector<double> times;
    for (int round = 0; round < 21; ++round) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < launches; ++i) launch();
      times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
      device.synchronize();
    }
    return median(times) * 1e6 / launches;
  };
  return {each([&] { module(x, y); }), each([&] {
            backend.driver().launch_kernel(loaded.function, 1, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes, nullptr,
                                           parameters.data(), nullptr);
          })};
}

}  // namespace tilepp::bench
