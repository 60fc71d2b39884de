// The command line of the kernel benchmarks. On the simulator they run at small sizes.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <fstream>

#include "bench/contest.h"
#include "bench/launch_cost.h"
#include "bench/library/contest.h"
#include "bench/sweep.h"
#include "runtime/libcuda.h"

namespace tilepp::bench {
namespace {

struct Settings {
  std::vector<std::string> names;
  bool list = false;
  bool describe = false;
  bool sweep = false;
  bool small = false;
  bool no_cub = false;
  bool matrix = false;
  bool models = false;
  bool host_gemm = false;
  bool library = false;
  bool chains = false;
  std::vector<std::string> changes;
  std::vector<std::pair<std::string, std::string>> peers;
  int peer_seconds = 25;
  bool hold_driver = false;
  std::string swept_results;
};

constexpr const char* launch_benchmark = "launch";

/// The simulator has no launch to time, so it only names the contenders.
void report_launch_cost(const Device& device) {
  const auto report = [](const std::string& contender, std::optional<double> microseconds) {
    Json result = {{"benchmark", launch_benchmark}, {"contender", contender}, {"tuning", default_tuning}};
    if (microseconds) result["microseconds"] = *microseconds;
    print(result);
  };
  constexpr int launches = 200;
  for (const auto& [suffix, sample] :
       {std::pair("", LaunchRig::Sample::row_cumsum), {"_gemm", LaunchRig::Sample::gemm}}) {
    std::optional<LaunchRig> rig;
    if (device.kind() == DeviceKind::gpu) rig.emplace(runtime::libcuda().driver, 0, device.arch(), sample);
    report(fmt::format("tilepp{}", suffix), rig ? std::optional(rig->microseconds(launches)) : std::nullopt);
    report(fmt::format("driver{}", suffix), rig ? std::optional(rig->bare_microseconds(launches)) : std::nullopt);
  }
}

/// Prints the best value of each default that the sweeps in a file of this program's results have tried.
void report_best_defaults(const std::string& path) {
  std::map<std::string, SweptTimes> by_default;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const Json result = Json::parse(line);
    if (result["contender"] == "candidate" && result.contains("microseconds"))
      by_default[result["default_in"]][result["benchmark"]][result["tuning"]] = result["microseconds"];
  }
  for (const auto& [default_in, times] : by_default) {
    const std::optional<BestDefault> best = best_default(times);
    Json result = {{"default_in", default_in}, {"best", best ? best->tuning : "none is right throughout"}};
    if (best && best->speedup) result["speedup"] = std::round(*best->speedup * 1000) / 1000;
    for (const auto& [benchmark, by_tuning] : times) result["benchmarks"].push_back(benchmark);
    print(result);
  }
}

std::vector<Benchmark> chosen_benchmarks(const Settings& settings, bool small) {
  std::vector<Benchmark> benchmarks = settings.models      ? model_benchmarks(small)
                                      : settings.host_gemm ? host_gemm_benchmarks(small)
                                      : settings.matrix    ? matrix_benchmarks(small)
                                                           : tile_benchmarks(small);
  if (!settings.matrix) std::ranges::move(device_benchmarks(small), std::back_inserter(benchmarks));
  for (Benchmark& benchmark : benchmarks) {
    if (!settings.sweep) benchmark.tunings.resize(1);
    for (const std::string& changes : settings.changes) benchmark.add_tuning(changes);
  }
  return benchmarks;
}

bool time(const Benchmark& benchmark, const Device& device, const Settings& settings) {
  if (settings.sweep) return time_sweep(benchmark, device);
  if (settings.chains) return time_chains(benchmark, device);
  if (!settings.changes.empty()) return time_other_tunings(benchmark, device);
  if (settings.peers.empty()) return time_default(benchmark, device, !settings.no_cub);
  std::vector<PeerCommand> peers;
  for (const auto& [name, command] : settings.peers) peers.push_back({name, command});
  return time_peers(benchmark, device, peers, settings.peer_seconds);
}

std::runtime_error unknown_benchmark(const std::string& name) {
  return std::runtime_error(fmt::format("there is no benchmark named '{}'; --list shows them", name));
}

bool run_library(const Device& device, bool small, const Settings& settings) {
  const std::vector<LibraryCase> cases = library_cases();
  if (settings.list) {
    for (const LibraryCase& each : cases) fmt::print("{}\n", each.name);
    return true;
  }
  bool all_right = true;
  for (const std::string& name : settings.names) {
    const auto found = std::ranges::find(cases, name, &LibraryCase::name);
    if (found == cases.end()) throw unknown_benchmark(name);
    all_right = time_library_case(*found, device, small, !settings.no_cub) && all_right;
  }
  return all_right;
}

bool run(const Settings& settings) {
  if (settings.hold_driver) {
    runtime::libcuda();
    while (std::getchar() != EOF) continue;
    return true;
  }
  if (!settings.swept_results.empty()) {
    report_best_defaults(settings.swept_results);
    return true;
  }
  const Device device = Device::open();
  if (device.kind() == DeviceKind::reference) throw std::runtime_error("benchmarks need a GPU or the simulator");
  const bool small = settings.small || device.kind() != DeviceKind::gpu;
  if (settings.library) return run_library(device, small, settings);
  const std::vector<Benchmark> benchmarks = chosen_benchmarks(settings, small);
  if (settings.list) {
    for (const Benchmark& benchmark : benchmarks)
      if (!settings.sweep || !benchmark.default_in.empty()) fmt::print("{}\n", benchmark.name);
    if (!settings.matrix && !settings.sweep) fmt::print("{}\n", launch_benchmark);
    return true;
  }
  if (settings.describe) {
    Json all = {{"device", device.name()}, {"arch", device.arch()}};
    for (const Benchmark& benchmark : benchmarks) all["benchmarks"].push_back(describe(benchmark));
    print(all);
    return true;
  }
  bool all_right = true;
  for (const std::string& name : settings.names) {
    const auto found = std::ranges::find(benchmarks, name, &Benchmark::name);
    if (found != benchmarks.end()) {
      all_right = time(*found, device, settings) && all_right;
    } else if (name == launch_benchmark) {
      report_launch_cost(device);
    } else {
      throw unknown_benchmark(name);
    }
  }
  return all_right;
}

}  // namespace
}  // namespace tilepp::bench

int main(int argc, char** argv) {
  tilepp::bench::Settings settings;
  CLI::App app("Times Tilepp's kernels beside a device copy and CUB.");
  app.add_option("names", settings.names, "The benchmarks to run");
  app.add_flag("--list", settings.list, "Print the benchmarks' names; with --sweep, those that it tunes");
  app.add_flag("--describe", settings.describe, "Print the device and the benchmarks' inputs as JSON");
  CLI::Option* sweep = app.add_flag("--sweep", settings.sweep, "Tune thread counts and tile sizes");
  app.add_option("--best-defaults", settings.swept_results, "Sum up the sweeps in a file of this program's JSON lines")
      ->check(CLI::ExistingFile);
  app.add_flag("--chains", settings.chains, "Time calls back to back, with each choice of dependent launch")
      ->excludes(sweep);
  app.add_flag("--small", settings.small, "Take the simulator's sizes on a GPU too");
  app.add_flag("--no-cub", settings.no_cub, "Leave CUB out");
  CLI::Option* matrix = app.add_flag("--matrix", settings.matrix, "Take the matrix benchmarks, GEMM and attention");
  app.add_flag("--models", settings.models, "In their place, attention backward, decoding, MoE and convolution")
      ->needs(matrix);
  CLI::Option* with =
      app.add_option("--with", settings.changes,
                     "Time this tiling, such as 'n=128 stages=3', instead of the default or in the sweep")
          ->allow_extra_args(false)
          ->needs(matrix);
  app.add_flag("--host-gemm", settings.host_gemm, "In their place, the host-level T.gemm on the layers of models")
      ->needs(matrix)
      ->excludes(sweep, with);
  app.add_flag("--library", settings.library, "Take the library's operations, each at several sizes")
      ->excludes(matrix, sweep);
  app.add_option("--peer", settings.peers, "A name, and the shell command that starts kit/matrix_peers.py")
      ->allow_extra_args(false)
      ->needs(matrix)
      ->excludes(sweep, with);
  app.add_option("--peer-seconds", settings.peer_seconds, "How long a peer may take to answer")
      ->check(CLI::PositiveNumber);
  app.add_flag("--hold-driver", settings.hold_driver, "Keep the driver up, with no context, until the input ends");
  app.require_option(1, 0);
  CLI11_PARSE(app, argc, argv);
  try {
    return tilepp::bench::run(settings) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
