// The figures that need no GPU, each beside its target. The simulator's counts are not times.

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <numeric>

#include "bench/benchmark.h"
#include "bench/launch_cost.h"
#include "bench/timing.h"
#include "codegen/cuda.h"
#include "compile/pipeline.h"
#include "runtime/cuda_backend.h"
#include "samples/row_cumsum/kernel.h"
#include "sim/simulator.h"

namespace {
thread_local int allocations = 0;
}

void* operator new(size_t bytes, std::align_val_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(static_cast<size_t>(alignment), sizeof memory), bytes) != 0)
    throw std::bad_alloc();
  return memory;
}
void* operator new(size_t bytes) { return operator new(bytes, std::align_val_t{alignof(std::max_align_t)}); }
// AddressSanitizer has its own of this, whose memory `free` must not get.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace tilepp::bench {
namespace {

constexpr const char* arch = "sm_90a";
int misses = 0;

void at_most(std::string_view figure, double value, double target) {
  const bool met = value <= target;
  misses += !met;
  fmt::print("  {:<58}{:>9.3g}   at most {:<5} {}\n", figure, value, target, met ? "met" : "MISSED");
}

void note(std::string_view figure, double value) { fmt::print("  {:<58}{:>9.3g}\n", figure, value); }

/// Unlike the clock on the wall, this hardly depends on what else the machine is doing.
double processor_seconds(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

LaunchReport run_once(const Module& module, const std::vector<Argument>& arguments) {
  std::vector<LaunchReport> reports;
  module.launch(arguments, {.report = &reports});
  return reports.at(0);
}

void count(const Benchmark& benchmark, const Device& device) {
  const Workload workload(benchmark, device);
  const LaunchReport report = run_once(device.compile(benchmark.tunings.front().program()), workload.arguments());
  if (const std::string wrong = workload.check_outputs(); !wrong.empty()) throw std::runtime_error(wrong);
  const auto narrow = [](const std::array<uint64_t, 6>& by_width) {
    return std::accumulate(by_width.begin(), by_width.begin() + 4, 0.0);
  };
  // A tensor that every row uses, such as a weight, is read once a block, from the cache.
  double cached = 0;
  for (const Tensor& tensor : workload.tensors())
    if (tensor.rank() == 1)
      cached += static_cast<double>((report.grid[0] - 1) * tensor.size() * size_of(tensor.dtype()));
  const auto moved = static_cast<double>(report.global_read_bytes + report.global_write_bytes);
  const auto bytes = static_cast<double>(workload.bytes());
  if (cached > 0) note("bytes moved / tensors' bytes, weights once a block", moved / bytes);
  at_most(cached > 0 ? "bytes moved / tensors' bytes, weights once" : "bytes moved / tensors' bytes",
          (moved - cached) / bytes, 1.05);
  at_most("global loads and stores under 16 bytes",
          narrow(report.global_loads_by_width) + narrow(report.global_stores_by_width), 0);
  at_most("bank conflicts", report.bank_conflicts, 0);
  at_most("bytes of local memory", report.local_bytes + report.spill_bytes, 0);
  at_most("64-bit multiplications, divisions and comparisons", report.wide_integer_operations, 0);
  note("registers", report.registers);
}

constexpr const char* matrix_archs[] = {"sm_80", "sm_90a"};

compile::Binary fast_binary(const Benchmark& benchmark, const char* target) {
  const ir::HostProgram host = compile::lower_program(benchmark.tunings.front().program(), target_named(target));
  const ir::KernelSource& source = host.kernels.at(0);
  const ir::DeviceKernel kernel = compile::lower_variant(source, source.fast_variant(), target_named(target));
  return compile::compile_kernels({&kernel, 1}, host.kernels, target);
}

void count_matrix(const Benchmark& benchmark, const char* target) {
  const Device device = Device::open({.kind = DeviceKind::simulator, .arch = target});
  const Workload workload(benchmark, device);
  const LaunchReport report = run_once(device.compile(benchmark.tunings.front().program()), workload.arguments());
  if (const std::string wrong = workload.check_outputs(); !wrong.empty()) throw std::runtime_error(wrong);
  at_most("bank conflicts", report.bank_conflicts, 0);
  at_most("bytes of local memory", report.local_bytes + report.spill_bytes, 0);
  const compile::Binary binary = fast_binary(benchmark, target);
  const auto lacks = [&](const char* instruction) { return binary.ptx.find(instruction) == std::string::npos; };
  at_most("fast instructions that are missing",
          target == std::string_view("sm_80") ? lacks("mma.sync") + lacks("ldmatrix") + lacks("cp.async")
                                              : lacks("wgmma.mma_async") + lacks("cp.async.bulk.tensor"),
          0);
  const std::string& log = binary.log;
  at_most("ptxas serializes wgmma or ignores setmaxnreg",
          log.find("serialized") != std::string::npos || log.find("ignored") != std::string::npos, 0);
  note("registers", report.registers);
}

void time_compiler(const Benchmark& benchmark) {
  const std::string folder = std::filesystem::temp_directory_path() / fmt::format("tilepp-bench-{}", getpid());
  const compile::DiskCache cache(folder);
  compile::CudaUnit unit{.arch = arch};
  std::vector<double> ours;
  std::vector<double> nvrtc;
  std::vector<double> hit;
  for (int round = 0; round < 7; ++round) {
    ours.push_back(processor_seconds([&] {
      const ir::HostProgram host = compile::lower_program(benchmark.tunings.front().program(), target_named(arch));
      const ir::KernelSource& source = host.kernels.at(0);
      codegen::CudaSource cuda(codegen::SourceLines::directives);
      cuda.add(compile::lower_variant(source, source.fast_variant(), target_named(arch)), source.name);
      unit.source = cuda.str();
    }));
    nvrtc.push_back(processor_seconds([&] { compile::compile_cuda(unit, cache); }));
    hit.push_back(processor_seconds([&] { compile::compile_cuda(unit, cache); }));
    std::filesystem::remove_all(folder);
  }
  note("NVRTC, in milliseconds", median(nvrtc) * 1e3);
  at_most("tracing, lowering and emission / NVRTC", median(ours) / median(nvrtc), 0.2);
  at_most("a compile that hits the disk cache / NVRTC", (median(ours) + median(hit)) / median(nvrtc), 0.1);
}

void count_fragment_scan(const Device& device) {
  constexpr int columns = 4096;
  constexpr int warps = 8;
  Builder T("fragment_scan");
  auto x = T.inout("x", {columns}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 32 * warps})) {
    auto values = T.alloc_fragment({columns}, f32);
    T.copy(x, values);
    T.cumsum(values);
    T.copy(values, x);
  }
  const Tensor values = device.upload(std::vector<float>(columns, 1), {columns});
  const LaunchReport report = run_once(device.compile(T.finish()), {values});
  at_most("warps that take no part",
          warps - std::ranges::count_if(report.shuffles_by_warp, [](uint64_t shuffles) { return shuffles > 0; }), 0);
  at_most("barriers", static_cast<double>(report.barriers) / warps, 1);
  at_most("bytes of local memory", report.local_bytes + report.spill_bytes, 0);
  at_most("shared bytes / the fragment's bytes", report.shared_bytes / (4.0 * columns), 0.05);
}

/// Against a driver whose launches and tensor maps do nothing, so that only Tilepp's own share is left.
void measure_launch(LaunchRig::Sample sample, bool counts_only) {
  const sim::Simulator simulator;
  DriverTable idle = sim::driver();
  idle.module_load_data = [](auto...) { return CUDA_SUCCESS; };
  idle.module_get_function = [](auto...) { return CUDA_SUCCESS; };
  idle.func_set_attribute = [](auto...) { return CUDA_SUCCESS; };
  idle.occupancy_max_clusters = [](auto...) { return CUDA_SUCCESS; };
  idle.tensor_map_encode_tiled = [](auto...) { return CUDA_SUCCESS; };
  idle.launch_kernel = [](auto...) { return CUDA_SUCCESS; };
  LaunchRig rig(idle, simulator.device(), arch, sample);
  const int before = allocations;
  rig.launch();
  at_most("allocations", allocations - before, 0);
  if (!counts_only)
    at_most("microseconds over the driver's call", rig.microseconds(1000) - rig.bare_microseconds(1000), 1);
}

double peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

void time_simulator(const Device& device, index_t rows) {
  constexpr int columns = 4096;
  const Module module = device.compile(samples::row_cumsum(columns));
  const std::vector<float> ones(columns, 1);
  const Tensor row = device.upload(ones, {1, columns});
  module(row, device.empty({1, columns}, f32));
  const double before = peak_bytes();
  const Tensor x = device.empty({rows, columns}, f32);
  const Tensor y = device.empty({rows, columns}, f32);
  for (index_t i = 0; i < rows; ++i) x.slice(0, i, 1).write(ones.data(), f32);
  at_most("seconds", processor_seconds([&] { module(x, y); }), 10);
  at_most("growth of peak memory / tensors' bytes", (peak_bytes() - before) / static_cast<double>(8 * x.size()), 4);
  if (y.slice(0, rows - 1, 1).download<float>().back() != columns) throw std::runtime_error("the scan is wrong");
}

void run(bool counts_only) {
  const Device device = Device::open({.kind = DeviceKind::simulator, .arch = arch});
  for (const Benchmark& benchmark : tile_benchmarks(true)) {
    fmt::print("{}\n", benchmark.name);
    count(benchmark, device);
    if (!counts_only) time_compiler(benchmark);
  }
  fmt::print("a fragment's scan\n");
  count_fragment_scan(device);
  for (const Benchmark& benchmark : matrix_benchmarks(true))
    for (const char* target : matrix_archs) {
      fmt::print("{} for {}\n", benchmark.operation, target);
      count_matrix(benchmark, target);
    }
  fmt::print("a launch of row_cumsum\n");
  measure_launch(LaunchRig::Sample::row_cumsum, counts_only);
  fmt::print("a launch of gemm, with three tensor maps\n");
  measure_launch(LaunchRig::Sample::gemm, counts_only);
  if (counts_only) return;
  fmt::print("the simulator, with checks, scanning 2^24 floats\n");
  time_simulator(device, 4096);
}

}  // namespace
}  // namespace tilepp::bench

int main(int argc, char** argv) {
  const bool counts_only = argc == 2 && std::string_view(argv[1]) == "--counts";
  if (argc > 1 && !counts_only) {
    fmt::print(stderr, "usage: cpu_bench [--counts]\n  --counts  leaves out the times\n");
    return 2;
  }
  tilepp::bench::run(counts_only);
  fmt::print("{} targets missed\n", tilepp::bench::misses);
  return tilepp::bench::misses > 0;
}
