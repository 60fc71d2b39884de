#pragma once

// Finds the fastest of several ways to build a program, for one device and one set of shapes:
//
//   const auto best = tune(device, [](int threads) { return row_cumsum(4096, threads); }, {128, 256, 512}, {x, y});
//   best.module(x, y);
//
// The candidates run on copies of the tensors, so the caller's never change.

#include <tilepp/operation_options.h>
#include <tilepp/runtime.h>

#include <cstdio>
#include <map>
#include <optional>
#include <sstream>

namespace tilepp {

/// A float may be off by `relative * |answer| + absolute`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

using NamedTensors = std::map<std::string, Tensor>;

struct TuneOptions {
  // With neither `expected` nor `check`, a result is right if it is complete and most candidates agree with it.

  /// What outputs and in-out tensors must hold after one call, by name, in any dtype and on any device.
  NamedTensors expected = {};
  /// Gets all tensors after one call, and says what is wrong with them, or returns "".
  std::function<std::string(const NamedTensors&)> check = {};
  /// Unset, it follows from the dtypes and the size of the results.
  std::optional<Tolerance> tolerance = {};

  double seconds = 5;            ///< Of the GPU's time, for timing. Each candidate runs once however little this is.
  bool cold_cache = true;        ///< Empties L2 before each timed run. Otherwise L2 holds what an earlier call left.
  bool reuse = true;             ///< False ignores what earlier calls remembered, and replaces it.
  int jobs = 0;                  ///< Threads that compile and compare; 0 is one for each core.
  std::FILE* messages = stderr;  ///< For notes, and on a terminal a progress bar. Null is silent.

  /// Nothing can stop a kernel that hangs on a GPU. After this long it is reported, and remembered as hanging.
  double hang_seconds = 10;
  /// Then called on another thread, for instance to end the process. It must not throw.
  std::function<void()> on_hang = {};
};

/// What became of one candidate.
struct Trial {
  enum class Outcome : uint8_t {
    right,
    refused,  ///< It cannot be built or compiled, or does not fit the device or the arguments.
    failed,   ///< While it ran.
    wrong,
  };
  std::string label;  ///< What `operator<<` makes of the configuration; without one, "candidate 3".
  Outcome outcome = Outcome::right;
  std::string reason;                  ///< Unless it is right.
  std::optional<double> microseconds;  ///< The median, which only a GPU gives.
};

std::string_view name_of(Trial::Outcome outcome);

struct TuneReport {
  std::vector<Trial> trials;  ///< In the candidates' order.
  size_t chosen = 0;          ///< The fastest; without a GPU, merely the first that is right.
  bool timed = false;
  bool remembered = false;  ///< All of this comes from an earlier call.

  /// A table, with the fastest first.
  std::string str() const;
};

/// A candidate's kernel has faulted, after which a process cannot use the GPU. The next process skips that candidate.
class LostContext : public Error {
 public:
  using Error::Error;
};

template <class Config>
struct Tuned {
  Config config;
  Module module;
  TuneReport report;
};

/// Times each plan that `T.gemm` has at host level for dense tensors like these. Programs that are compiled or exported
/// afterwards, for this architecture, take the fastest for these dtypes and shapes. Without a GPU it only checks them.
TuneReport tune_gemm(const Device& device, const Tensor& a, const Tensor& b, const Tensor& c,
                     const GemmOptions& gemm = {}, const TuneOptions& options = {},
                     Location where = std::source_location::current());

namespace tuning {

/// `tune` without the type of its configurations, which are numbered like their `labels`.
std::pair<Module, TuneReport> tune_numbered(const Device& device, const std::function<Program(size_t)>& build,
                                            const std::vector<std::string>& labels, std::span<const Argument> arguments,
                                            const TuneOptions& options, const Location& where);

}  // namespace tuning

/// Calls `build` on each candidate, on this thread; it may throw to refuse one. The programs must have the same
/// parameters. Throws an Error if no candidate is right or nothing tells which are, and LostContext if one faults.
template <class Config, std::invocable<const Config&> Build>
Tuned<Config> tune(const Device& device, Build build, const std::vector<Config>& candidates,
                   const std::vector<Argument>& arguments, const TuneOptions& options = {},
                   Location where = std::source_location::current()) {
  std::vector<std::string> labels;
  for (const Config& candidate : candidates) {
    std::ostringstream label;
    if constexpr (requires { label << candidate; }) {
      label << candidate;
    } else {
      label << "candidate " << labels.size();
    }
    labels.push_back(label.str());
  }
  const auto build_numbered = [&](size_t index) -> Program { return build(candidates[index]); };
  auto [module, report] = tuning::tune_numbered(device, build_numbered, labels, arguments, options, where);
  return {candidates[report.chosen], std::move(module), std::move(report)};
}

template <class Config, std::invocable<const Config&> Build>
Tuned<Config> tune(const Device& device, Build build, std::initializer_list<Config> candidates,
                   const std::vector<Argument>& arguments, const TuneOptions& options = {},
                   Location where = std::source_location::current()) {
  return tune(device, std::move(build), std::vector<Config>(candidates), arguments, options, where);
}

}  // namespace tilepp
