// Times each benchmark beside a device copy of as many bytes, and beside CUB. It prints a line of JSON for each result
// as soon as it has it. On the simulator it runs the same steps at small sizes, and prints no times.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <nlohmann/json.hpp>

#include "bench/benchmark.h"
#include "bench/launch_cost.h"
#include "bench/peer_process.h"
#include "bench/sweep.h"
#include "bench/timing.h"
#include "runtime/cuda_backend.h"
#include "runtime/libcuda.h"

namespace tilepp::bench {
namespace {

using Json = nlohmann::ordered_json;

struct Settings {
  std::vector<std::string> names;
  bool list = false;
  bool describe = false;
  bool sweep = false;
  bool small = false;
  bool no_cub = false;
  bool matrix = false;
  std::vector<std::string> changes;
  std::string peer;
  std::string swept_results;
};

constexpr const char* launch_benchmark = "launch";

void print(const Json& record) {
  fmt::print("{}\n", record.dump(-1, ' ', false, Json::error_handler_t::replace));
  std::fflush(stdout);
}

/// What a peer in another process needs to know.
Json describe(const Benchmark& benchmark) {
  Json inputs = Json::array();
  for (const ParameterInfo& parameter : parameters_of(benchmark.tunings.front().program()))
    if (parameter.role == ParameterInfo::Role::input)
      inputs.push_back({{"shape", benchmark.shapes.at(parameter.name)}, {"dtype", name_of(parameter.dtype)}});
  return {{"benchmark", benchmark.name},
          {"operation", benchmark.operation},
          {"axis", benchmark.axis},
          {"keywords", benchmark.keywords},
          {"inputs", inputs}};
}

class Contest {
 public:
  Contest(const Benchmark& benchmark, const Device& device, const std::string& peer)
      : benchmark_(benchmark),
        device_(device),
        peer_(benchmark.flops > 0 && !peer.empty() ? std::make_unique<PeerProcess>(peer) : nullptr),
        backend_(dynamic_cast<runtime::CudaBackend&>(device.backend())),
        workload_(benchmark, device) {}

  /// Returns whether every contender was right.
  bool run(const Settings& settings) {
    const runtime::ContextScope scope = backend_.enter();
    // The sweep goes first, as only it survives a kernel that faults or hangs.
    std::optional<TuneReport> swept;
    if (settings.sweep && benchmark_.tunings.size() > 1)
      record("winner", default_tuning, [&](Json& result) { swept = tune(result); });
    if (benchmark_.flops == 0) record("copy", default_tuning, [&](Json& result) { copy(result); });
    if (peer_) record("torch", default_tuning, [&](Json& result) { start_peer(result); });
    for (size_t i = 0; i < benchmark_.tunings.size(); ++i) {
      if (settings.sweep && i != 0 && !(swept && i == swept->chosen)) continue;
      record("tilepp", benchmark_.tunings[i].label, [&](Json& result) {
        if (swept && swept->trials[i].outcome == Trial::Outcome::failed)
          throw std::runtime_error(swept->trials[i].reason);
        ours(benchmark_.tunings[i], result);
      });
    }
    if (benchmark_.cub && !settings.no_cub) record("cub", default_tuning, [&](Json& result) { cub(result); });
    return all_right_;
  }

 private:
  /// Prints each candidate's trial, and describes the winner in `result`.
  TuneReport tune(Json& result) {
    TuneReport report = sweep(benchmark_, workload_, device_);
    fmt::print("{}, whose default is in {}. {}", benchmark_.name, benchmark_.default_in, report.str());
    for (const Trial& trial : report.trials) {
      Json line = {{"benchmark", benchmark_.name},
                   {"contender", "candidate"},
                   {"tuning", trial.label},
                   {"default_in", benchmark_.default_in},
                   {"outcome", name_of(trial.outcome)}};
      if (trial.microseconds) line["microseconds"] = *trial.microseconds;
      if (!trial.reason.empty()) line["reason"] = trial.reason;
      print(line);
      all_right_ = all_right_ && (trial.outcome == Trial::Outcome::right || trial.outcome == Trial::Outcome::refused);
    }
    const Trial& chosen = report.trials[report.chosen];
    result["tuning"] = report.timed ? chosen.label : "none, without a GPU";
    result["default_in"] = benchmark_.default_in;
    if (report.timed) result["microseconds"] = *chosen.microseconds;
    return report;
  }

  void record(const char* contender, const std::string& tuning, const std::function<void(Json&)>& measure) {
    const Tensor& first = workload_.tensors().front();
    Json result = {{"benchmark", benchmark_.name}, {"contender", contender},          {"tuning", tuning},
                   {"shape", first.shape()},       {"dtype", name_of(first.dtype())}, {"bytes", workload_.bytes()}};
    try {
      measure(result);
    } catch (const std::exception& error) {
      result["error"] = error.what();
      all_right_ = false;
    }
    print(result);
  }

  /// The peer checks its own result first. If it fails, we go on without it.
  void start_peer(Json& result) {
    std::unique_ptr<PeerProcess> peer = std::move(peer_);
    result.update(Json::parse(peer->ask(describe(benchmark_).dump())));
    if (result.contains("error")) throw std::runtime_error(result["error"].get<std::string>());
    peer_ = std::move(peer);
  }

  /// A card slows down as it heats up, so the two take turns.
  void time_in_turns(const std::function<void()>& work, Json& result) const {
    const bool on_gpu = device_.kind() == DeviceKind::gpu;
    std::vector<double> ours;
    std::vector<double> theirs;
    for (int round = 0; round < (on_gpu ? 3 : 1); ++round) {
      ours.push_back(device_microseconds(device_, work));
      if (peer_) theirs.push_back(std::stod(peer_->ask("time")));
    }
    if (!on_gpu) return;
    result["microseconds"] = median(ours);
    result["tflops"] = benchmark_.flops / median(ours) / 1e6;
    if (!peer_) return;
    result["peer_tflops"] = benchmark_.flops / median(theirs) / 1e6;
    result["times_peer"] = median(theirs) / median(ours);
  }

  void time(const std::function<void()>& work, Json& result) const {
    if (benchmark_.flops > 0) return time_in_turns(work, result);
    const double microseconds = device_microseconds(device_, work);
    if (device_.kind() != DeviceKind::gpu) return;
    result["microseconds"] = microseconds;
    result["gb_per_s"] = static_cast<double>(workload_.bytes()) / microseconds / 1e3;
  }

  /// The result that is checked is the last timed run's.
  void time_and_check(const std::function<void()>& work, Json& result) const {
    workload_.poison_outputs();
    time(work, result);
    if (const std::string wrong = workload_.check_outputs(); !wrong.empty()) throw std::runtime_error(wrong);
  }

  void copy(Json& result) const {
    const auto half = static_cast<index_t>(workload_.bytes() / 2);
    const Tensor from = device_.empty({half}, u8);
    const Tensor to = device_.empty({half}, u8);
    const auto queue = [&](const Tensor& source, const Tensor& destination, index_t bytes) {
      if (backend_.driver().memcpy_dtod_async(reinterpret_cast<uintptr_t>(destination.data()),
                                              reinterpret_cast<uintptr_t>(source.data()), bytes, nullptr))
        throw std::runtime_error("the driver refuses the copy");
    };
    // Random data, because memory draws less power, and may run faster, on zeros.
    const Tensor& input = workload_.tensors().front();
    const index_t input_bytes = input.size() * size_of(input.dtype());
    for (index_t start = 0; start < half; start += input_bytes) {
      const index_t bytes = std::min(input_bytes, half - start);
      queue(input, from.slice(0, start, bytes), bytes);
    }
    time([&] { queue(from, to, half); }, result);
  }

  void ours(const Tuning& tuning, Json& result) const {
    const Module module = device_.compile(tuning.program());
    std::vector<LaunchReport> reports;
    module.launch(workload_.arguments(), {.report = &reports});
    for (const LaunchReport& report : reports)
      result["kernels"].push_back({{"name", report.kernel},
                                   {"threads", report.threads},
                                   {"registers", report.registers},
                                   {"shared_bytes", report.shared_bytes},
                                   {"spill_bytes", report.spill_bytes}});
    for (const Remark& remark : module.remarks()) result["remarks"].push_back(remark.message);
    time_and_check([&] { module.launch(workload_.arguments()); }, result);
  }

  void cub(Json& result) const {
    std::vector<void*> pointers;
    for (const Tensor& tensor : workload_.tensors()) pointers.push_back(tensor.data());
    const auto work = [&] {
      if (const int status = benchmark_.cub(pointers.data(), workload_.tensors().front().shape().data()))
        throw std::runtime_error(fmt::format("CUB fails with CUDA error {}", status));
    };
    time_and_check(work, result);
  }

  const Benchmark& benchmark_;
  const Device& device_;
  std::unique_ptr<PeerProcess> peer_;  ///< It starts up while the workload is made.
  runtime::CudaBackend& backend_;
  Workload workload_;
  bool all_right_ = true;
};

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
  std::vector<Benchmark> benchmarks = settings.matrix ? matrix_benchmarks(small) : tile_benchmarks(small);
  if (!settings.matrix) std::ranges::move(device_benchmarks(small), std::back_inserter(benchmarks));
  for (Benchmark& benchmark : benchmarks) {
    if (!settings.sweep) benchmark.tunings.resize(1);
    for (const std::string& changes : settings.changes) benchmark.add_tuning(changes);
  }
  return benchmarks;
}

bool run(const Settings& settings) {
  if (!settings.swept_results.empty()) {
    report_best_defaults(settings.swept_results);
    return true;
  }
  const Device device = Device::open();
  if (device.kind() == DeviceKind::reference) throw std::runtime_error("benchmarks need a GPU or the simulator");
  const std::vector<Benchmark> benchmarks =
      chosen_benchmarks(settings, settings.small || device.kind() != DeviceKind::gpu);
  if (settings.list) {
    if (!settings.matrix) fmt::print("{}\n", launch_benchmark);
    // Those that tell a default come first, in case time runs out.
    for (const bool tunes : {true, false})
      for (const Benchmark& benchmark : benchmarks)
        if (benchmark.default_in.empty() != tunes) fmt::print("{}\n", benchmark.name);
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
      all_right = Contest(*found, device, settings.peer).run(settings) && all_right;
    } else if (name == launch_benchmark) {
      report_launch_cost(device);
    } else {
      throw std::runtime_error(fmt::format("there is no benchmark named '{}'; --list shows them", name));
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
  app.add_flag("--list", settings.list, "Print the benchmarks' names");
  app.add_flag("--describe", settings.describe, "Print the device and the benchmarks' inputs as JSON");
  app.add_flag("--sweep", settings.sweep, "Tune thread counts and tile sizes, and also time the winner");
  app.add_option("--best-defaults", settings.swept_results, "Sum up the sweeps in a file of this program's JSON lines")
      ->check(CLI::ExistingFile);
  app.add_flag("--small", settings.small, "Take the simulator's sizes on a GPU too");
  app.add_flag("--no-cub", settings.no_cub, "Leave CUB out");
  CLI::Option* matrix = app.add_flag("--matrix", settings.matrix, "Take the matrix benchmarks, GEMM and attention");
  app.add_option("--with", settings.changes, "Also time this tiling, such as 'n=128 stages=3 cluster=1'")
      ->allow_extra_args(false)
      ->needs(matrix);
  app.add_option("--peer", settings.peer, "The shell command that starts kit/matrix_peers.py")->needs(matrix);
  app.require_option(1, 0);
  CLI11_PARSE(app, argc, argv);
  try {
    return tilepp::bench::run(settings) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
