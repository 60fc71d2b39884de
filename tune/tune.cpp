#include <tilepp/tune.h>

#include <algorithm>
#include <atomic>

#include "ir/fail.h"
#include "runtime/cuda_backend.h"
#include "runtime/progress_line.h"
#include "tune/judge.h"
#include "tune/memory.h"
#include "tune/race.h"
#include "tune/threads.h"

namespace tilepp::tuning {
namespace {

using Outcome = Trial::Outcome;

void check_options(const TuneOptions& options, const Location& where) {
  const Tolerance tolerance = options.tolerance.value_or(Tolerance{});
  const std::pair<const char*, double> amounts[] = {{"seconds", options.seconds},
                                                    {"hang_seconds", options.hang_seconds},
                                                    {"jobs", options.jobs},
                                                    {"tolerance.relative", tolerance.relative},
                                                    {"tolerance.absolute", tolerance.absolute}};
  for (const auto& [name, amount] : amounts)
    if (!(amount >= 0)) fail(where, "tune's `{}` is {}; use 0 or more", name, amount);
}

bool is_same_parameter(const ParameterInfo& a, const ParameterInfo& b) { return a.name == b.name && a.role == b.role; }

/// One call of `tune`. A candidate counts as right until a step drops it.
class Tuner {
 public:
  Tuner(const Device& device, const std::vector<std::string>& labels, std::span<const Argument> arguments,
        const TuneOptions& options, const Location& where)
      : device_(device),
        labels_(labels),
        arguments_(arguments),
        options_(options),
        where_(where),
        progress_(options.messages),
        memory_(device, arguments, options),
        programs_(labels.size()),
        executables_(labels.size()),
        codes_(labels.size()) {
    for (const std::string& label : labels) report_.trials.push_back({label});
  }

  std::pair<Module, TuneReport> run(const std::function<Program(size_t)>& build) {
    // The stand-ins are filled on the default stream, which does not wait for all others. This also keeps an earlier
    // kernel's fault from being blamed on a candidate.
    device_.synchronize();
    lower(build);
    if (!recall()) {
      skip_known_faults();
      compile();
      check();
      device_.kind() == DeviceKind::gpu ? pick_fastest() : pick_first();
    }
    return {device_.compile(*programs_[report_.chosen]), report_};
  }

 private:
  /// Throws if none is left.
  std::vector<size_t> survivors() const {
    std::vector<size_t> found;
    std::string reasons;
    for (size_t i = 0; i < labels_.size(); ++i) {
      const Trial& trial = report_.trials[i];
      if (trial.outcome == Outcome::right) found.push_back(i);
      const bool repeats = i > 0 && trial.reason == report_.trials[i - 1].reason;
      reasons += fmt::format("\n  {}: {}", trial.label, repeats ? "the same" : trial.reason);
    }
    if (found.empty()) fail(where_, "tune has dropped every candidate:{}", reasons);
    return found;
  }

  void note(const std::string& text) {
    progress_.erase();
    if (options_.messages) fmt::print(options_.messages, "tilepp: {}\n", text);
  }

  /// Keeps the first reason. A refusal is to be expected in a sweep, but the rest are faults worth a note.
  void drop(size_t candidate, Outcome outcome, const std::string& reason) {
    Trial& trial = report_.trials[candidate];
    if (trial.outcome != Outcome::right) return;
    trial = {trial.label, outcome, reason};
    if (outcome != Outcome::refused) note(fmt::format("tune drops {}: {}", trial.label, reason));
  }

  void refuse_if_throws(size_t candidate, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      drop(candidate, Outcome::refused, error.what());
    }
  }

  void for_survivors_in_parallel(std::string_view task, const std::function<void(size_t)>& work) {
    const std::vector<size_t> left = survivors();
    std::atomic<size_t> done = 0;
    in_parallel(left.size(), options_.jobs, [&](size_t i) {
      refuse_if_throws(left[i], [&] { work(left[i]); });
      progress_.update(task, ++done, left.size());
    });
  }

  void lower(const std::function<Program(size_t)>& build) {
    for (size_t i = 0; i < labels_.size(); ++i) refuse_if_throws(i, [&] { programs_[i] = build(i); });
    for_survivors_in_parallel("tuning: lowering", [&](size_t i) {
      executables_[i] = device_.backend().compile(*programs_[i]);
      runtime::Rehearsal rehearsal;
      executables_[i]->rehearse(arguments_, rehearsal, where_);
      codes_[i] = std::move(rehearsal.code);
    });
    const std::vector<size_t> left = survivors();
    parameters_ = parameters_of(*programs_[left.front()]);
    for (const size_t i : left)
      if (!std::ranges::equal(parameters_of(*programs_[i]), parameters_, is_same_parameter))
        fail(where_, "the parameters of {} and of {} differ in their names or roles; tune needs them to be the same",
             labels_[left.front()], labels_[i]);
  }

  /// The user's answer or check is no part of what is remembered, so the winner has to pass it again.
  bool recall() {
    std::optional<TuneReport> known = memory_.recall(codes_);
    if (!known || report_.trials[known->chosen].outcome != Outcome::right) return false;
    if (!Judge::needs_vote(options_) && !(memory_.fault_of(codes_[known->chosen]).empty() && examine(known->chosen)))
      return false;
    for (size_t i = 0; i < labels_.size(); ++i) {
      known->trials[i].label = labels_[i];
      if (codes_[i].empty()) known->trials[i] = report_.trials[i];  // It may have been refused for another reason.
    }
    report_ = *known;
    return true;
  }

  void skip_known_faults() {
    for (const size_t i : survivors()) {
      const std::string fault = memory_.fault_of(codes_[i]);
      if (fault.empty()) continue;
      options_.reuse ? drop(i, Outcome::failed, "in an earlier run, " + fault) : memory_.set_fault(codes_[i], "");
    }
  }

  void compile() {
    for_survivors_in_parallel("tuning: compiling", [&](size_t i) {
      runtime::Rehearsal rehearsal{.compile = true};
      executables_[i]->rehearse(arguments_, rehearsal, where_);
    });
  }

  void check() {
    const std::vector<size_t> left = survivors();
    for (size_t done = 0; done < left.size(); ++done) {
      progress_.update("tuning: checking", done, left.size());
      examine(left[done]);
    }
    if (!Judge::needs_vote(options_)) return;
    if (survivors().size() == 1) note("only one candidate ran, so tune had nothing to compare its results with");
    for (const auto& [i, reason] : judge_->close_vote(labels_)) drop(i, Outcome::wrong, reason);
  }

  /// Returns whether the candidate is still right.
  bool examine(size_t candidate) {
    if (!judge_)
      judge_.emplace(workspace_.emplace(device_, parameters_, arguments_, where_), parameters_, options_, where_);
    const std::string wrong = judge_->examine(candidate, [&](Workspace::Fill fill) {
      workspace_->reset(fill);
      return guard(candidate, [&] {
        launch(candidate);
        device_.synchronize();
      });
    });
    if (!wrong.empty()) drop(candidate, Outcome::wrong, wrong);
    return report_.trials[candidate].outcome == Outcome::right;
  }

  void launch(size_t candidate) const { executables_[candidate]->launch(workspace_->arguments(), {}, where_); }

  /// `work` runs the candidate's kernels and waits for them. If that fails, the candidate is dropped.
  bool guard(size_t candidate, const std::function<void()>& work) {
    bool was_overdue = false;
    const auto alarm = [&] {
      was_overdue = true;
      report_hang(candidate);
    };
    try {
      device_.kind() == DeviceKind::gpu ? watch(options_.hang_seconds, work, alarm) : work();
    } catch (const Error& error) {
      if (has_lost_context()) report_lost_context(candidate, error);
      drop(candidate, Outcome::failed, error.what());
    }
    if (was_overdue) memory_.set_fault(codes_[candidate], "");
    return report_.trials[candidate].outcome == Outcome::right;
  }

  /// After a kernel's fault, a GPU answers every call with the same error.
  bool has_lost_context() const {
    try {
      device_.synchronize();
      return false;
    } catch (const Error&) {
      return true;
    }
  }

  [[noreturn]] void report_lost_context(size_t candidate, const Error& error) const {
    memory_.set_fault(codes_[candidate], "it faulted: " + error.message());
    throw LostContext(where_, fmt::format("{} faulted, and this process can no longer use the GPU: {}. {}",
                                          labels_[candidate], error.message(), way_out()));
  }

  void report_hang(size_t candidate) {
    memory_.set_fault(codes_[candidate], fmt::format("it did not end within {} seconds", options_.hang_seconds));
    note(fmt::format("{} has run for {} seconds; if it hangs, end this process. {}", labels_[candidate],
                     options_.hang_seconds, way_out()));
    if (options_.on_hang) options_.on_hang();
  }

  const char* way_out() const {
    return options_.reuse ? "The next process skips that candidate, unless the disk cache is off"
                          : "Leave that candidate out, or set `reuse`";
  }

  void time() {
    // Writing this much empties L2, and keeps the GPU busy until the host has queued the run.
    const index_t l2_bytes =
        dynamic_cast<runtime::CudaBackend&>(device_.backend()).attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    const Tensor ballast = device_.empty({4 * l2_bytes}, u8, where_);
    const std::vector<size_t> left = survivors();
    const auto time_batch = [&](size_t contender, int runs) {
      const auto work = [&] { launch(left[contender]); };
      const auto before = [&] {
        workspace_->restore_inouts();
        device_.backend().clear(ballast.data(), ballast.size());
        if (options_.cold_cache) return;
        work();
        workspace_->restore_inouts();
      };
      std::optional<runtime::Laps> laps;
      guard(left[contender], [&] { laps = runtime::time_runs(device_, runs, work, before); });
      return laps;
    };
    workspace_->reset(Workspace::Fill::ones);
    const auto medians = race(left.size(), options_.seconds, time_batch,
                              [&](size_t done, size_t total) { progress_.update("tuning: timing", done, total); });
    for (size_t i = 0; i < left.size(); ++i) report_.trials[left[i]].microseconds = medians[i];
    report_.timed = true;
  }

  void pick_fastest() {
    time();
    // A candidate with a race may pass once, and is often the fastest.
    do {
      report_.chosen = std::ranges::min(survivors(), {}, [&](size_t i) { return report_.trials[i].microseconds; });
    } while (!examine(report_.chosen));
    memory_.remember(codes_, report_);
  }

  void pick_first() {
    const std::vector<size_t> left = survivors();
    report_.chosen = left.front();
    note(fmt::format("tune cannot time candidates without a GPU; {} of {} pass its checks, and it takes the first, {}",
                     left.size(), labels_.size(), labels_[report_.chosen]));
  }

  const Device& device_;
  const std::vector<std::string>& labels_;
  std::span<const Argument> arguments_;
  const TuneOptions& options_;
  Location where_;
  runtime::ProgressLine progress_;
  Memory memory_;
  TuneReport report_;
  std::vector<std::optional<Program>> programs_;
  std::vector<std::shared_ptr<runtime::Executable>> executables_;
  std::vector<std::string> codes_;
  std::vector<ParameterInfo> parameters_;
  std::optional<Workspace> workspace_;  ///< Made with the judge, when a candidate first runs.
  std::optional<Judge> judge_;
};

}  // namespace

std::pair<Module, TuneReport> tune_numbered(const Device& device, const std::function<Program(size_t)>& build,
                                            const std::vector<std::string>& labels, std::span<const Argument> arguments,
                                            const TuneOptions& options, const Location& where) {
  if (labels.empty()) fail(where, "tune needs at least one candidate");
  check_options(options, where);
  return Tuner(device, labels, arguments, options, where).run(build);
}

}  // namespace tilepp::tuning
