#include "bench/contest.h"

#include <fmt/core.h>

#include "bench/peer_process.h"
#include "bench/sweep.h"
#include "bench/timing.h"
#include "runtime/cuda_backend.h"
#include "tune/threads.h"

namespace tilepp::bench {
namespace {

/// A peer that takes turns with us. After a failure it has no process.
struct TurnTaker {
  std::string name;
  std::unique_ptr<PeerProcess> process;
  Json details = Json::object();
  std::vector<double> microseconds;

  void attempt(const std::function<void()>& step) {
    try {
      if (process) step();
    } catch (const std::exception& error) {
      details["error"] = error.what();
      process.reset();
    }
  }
};

class Contest {
 public:
  Contest(const Benchmark& benchmark, const Device& device)
      : benchmark_(benchmark),
        device_(device),
        on_gpu_(device.kind() == DeviceKind::gpu),
        backend_(dynamic_cast<runtime::CudaBackend&>(device.backend())),
        scope_(backend_.enter()),
        workload_(benchmark, device) {}

  bool all_right() const { return all_right_; }

  void record_tuning(const Tuning& tuning) {
    record("tilepp", tuning.label, [&](Json& result) {
      const Module module = warm_up(tuning, result);
      time_and_check([&] { module.launch(workload_.arguments()); }, result);
    });
  }

  /// An event between two calls would end their overlap, so several are timed together.
  void record_chain(const std::string& label, DependentLaunch choice) {
    const int calls = on_gpu_ ? 16 : 2;
    const Tuning tuning{fmt::format("{} calls, dependent_launch={}", calls, label),
                        [&] { return benchmark_.tunings.front().program().with(choice); }};
    record("tilepp", tuning.label, [&](Json& result) {
      const Module module = warm_up(tuning, result);
      const auto chain = [&] {
        for (int call = 0; call < calls; ++call) module.launch(workload_.arguments());
      };
      time_and_check(chain, result);
      if (on_gpu_) note_time(result["microseconds"].get<double>() / calls, result);
    });
  }

  void record_copy() {
    record("copy", default_tuning, [&](Json& result) { copy(result); });
  }

  void record_cub() {
    record("cub", default_tuning, [&](Json& result) { cub(result); });
  }

  void record_sweep() {
    std::optional<TuneReport> swept;
    record("winner", default_tuning, [&](Json& result) { swept = tune(result); });
    if (!swept || swept->chosen == 0) return;
    if (swept->trials.front().outcome == Trial::Outcome::right) record_tuning(benchmark_.tunings.front());
    record_tuning(benchmark_.tunings[swept->chosen]);
  }

  /// A card slows down as it heats up, so all take turns. Where our kernel fails, the peers go on without it.
  void record_turns(std::vector<TurnTaker>& peers) {
    for (TurnTaker& peer : peers) {
      peer.attempt([&] { peer.details = Json::parse(peer.process->answer()); });
      if (peer.details.contains("error")) peer.process.reset();
    }
    std::optional<Module> module;
    std::vector<double> ours;
    try {
      Json unused;
      module = warm_up(benchmark_.tunings.front(), unused);
    } catch (const Error& error) {
      fmt::print("{}\n", error.what());
    }
    for (int round = 0; round < (on_gpu_ ? 3 : 1); ++round) {
      if (module) ours.push_back(device_microseconds(device_, [&] { module->launch(workload_.arguments()); }));
      for (TurnTaker& peer : peers) {
        peer.attempt([&] {
          peer.process->ask("time");
          peer.microseconds.push_back(std::stod(peer.process->answer()));
        });
      }
    }
    for (const TurnTaker& peer : peers) {
      record(peer.name, default_tuning, [&](Json& result) {
        result.update(peer.details);
        if (!peer.process) throw std::runtime_error(peer.details["error"].get<std::string>());
        note_time(median(peer.microseconds), result);
        if (on_gpu_ && module) result["tilepp_ratio"] = median(peer.microseconds) / median(ours);
      });
    }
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

  Json row(const std::string& contender, const std::string& tuning) const {
    const Tensor& first = workload_.tensors().front();
    return {{"benchmark", benchmark_.name}, {"contender", contender},          {"tuning", tuning},
            {"shape", first.shape()},       {"dtype", name_of(first.dtype())}, {"bytes", workload_.bytes()},
            {"flops", benchmark_.flops}};
  }

  void record(const std::string& contender, const std::string& tuning, const std::function<void(Json&)>& measure) {
    Json result = row(contender, tuning);
    try {
      measure(result);
    } catch (const std::exception& error) {
      result["error"] = error.what();
      all_right_ = false;
    }
    print(result);
  }

  /// Compiles the program, runs it once, and describes its kernels. If one hangs, this process ends.
  Module warm_up(const Tuning& tuning, Json& result) const {
    Module module = device_.compile(tuning.program());
    std::vector<LaunchReport> reports;
    module.launch(workload_.arguments(), {.report = &reports});
    for (const LaunchReport& report : reports)
      result["kernels"].push_back({{"name", report.kernel},
                                   {"threads", report.threads},
                                   {"registers", report.registers},
                                   {"shared_bytes", report.shared_bytes},
                                   {"spill_bytes", report.spill_bytes}});
    for (const Remark& remark : module.remarks()) result["remarks"].push_back(remark.message);
    const auto give_up = [&] {
      Json hung = row("tilepp", tuning.label);
      hung["error"] = fmt::format("it did not end within {} seconds", hang_seconds);
      print(hung);
      leave_for_a_new_process();
    };
    if (on_gpu_) tuning::watch(hang_seconds, [&] { device_.synchronize(); }, give_up);
    return module;
  }

  void note_time(double microseconds, Json& result) const {
    if (!on_gpu_) return;
    result["microseconds"] = microseconds;
    if (benchmark_.flops > 0) {
      result["tflops"] = benchmark_.flops / microseconds / 1e6;
    } else {
      result["gb_per_s"] = static_cast<double>(workload_.bytes()) / microseconds / 1e3;
    }
  }

  void time(const std::function<void()>& work, Json& result) const {
    note_time(device_microseconds(device_, work), result);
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
  bool on_gpu_;
  runtime::CudaBackend& backend_;
  runtime::ContextScope scope_;
  Workload workload_;
  bool all_right_ = true;
};

}  // namespace

void print(const Json& record) {
  fmt::print("{}\n", record.dump(-1, ' ', false, Json::error_handler_t::replace));
  std::fflush(stdout);
}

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

bool time_default(const Benchmark& benchmark, const Device& device, bool with_cub) {
  Contest contest(benchmark, device);
  if (benchmark.flops == 0) contest.record_copy();
  contest.record_tuning(benchmark.tunings.front());
  if (benchmark.cub && with_cub) contest.record_cub();
  return contest.all_right();
}

bool time_other_tunings(const Benchmark& benchmark, const Device& device) {
  Contest contest(benchmark, device);
  for (const Tuning& tuning : std::span(benchmark.tunings).subspan(1)) contest.record_tuning(tuning);
  return contest.all_right();
}

bool time_chains(const Benchmark& benchmark, const Device& device) {
  Contest contest(benchmark, device);
  contest.record_chain("never", DependentLaunch::never);
  contest.record_chain("within_call", DependentLaunch::within_call);
  contest.record_chain("across_calls", DependentLaunch::across_calls);
  return contest.all_right();
}

bool time_sweep(const Benchmark& benchmark, const Device& device) {
  Contest contest(benchmark, device);
  contest.record_sweep();
  return contest.all_right();
}

bool time_peers(const Benchmark& benchmark, const Device& device, const std::vector<PeerCommand>& peers, int seconds) {
  // They start up, and check their own results, while the workload is made.
  std::vector<TurnTaker> started;
  for (const PeerCommand& peer : peers) {
    started.push_back({peer.name, std::make_unique<PeerProcess>(peer.command, seconds)});
    started.back().process->ask(describe(benchmark).dump());
  }
  Contest contest(benchmark, device);
  contest.record_turns(started);
  return contest.all_right();
}

}  // namespace tilepp::bench
