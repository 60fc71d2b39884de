#include <tilepp/explain.h>

#include <algorithm>
#include <map>
#include <set>

#include "compile/pipeline.h"
#include "explain/kernel.h"
#include "explain/line_table.h"
#include "ir/fail.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "runtime/libcuda.h"

namespace tilepp {
namespace explained {
namespace {

/// The device-wide operation whose kernels stand at `where`; empty for a kernel that the user wrote.
std::string operation_at(const Location& where, const ir::Function& function) {
  std::string operation;
  bool is_own = false;
  ir::for_each_stmt(function.body, [&](const ir::Stmt& stmt) {
    if (!on_same_line(stmt.where(), where) || stmt.where().column != where.column) return;
    is_own |= stmt.as<ir::Kernel>() != nullptr;
    if (stmt.as<ir::Copy>() || stmt.as<ir::Fill>() || stmt.as<ir::Scan>() || stmt.as<ir::Reduce>() ||
        stmt.as<ir::Gemm>())
      operation = ir::kind_of(stmt);
    if (const auto* call = stmt.as<ir::LibraryCall>()) operation = call->operation->name;
  });
  return is_own ? "" : operation;
}

/// Walks the host's code, and explains each kernel that it can launch.
class Explainer {
 public:
  Explainer(const Program& program, const ExplainOptions& options)
      : program_(program),
        options_(options),
        setting_{runtime::choose_target(options.arch), options.source_directory},
        host_(compile::lower_program(program, setting_.target)) {
    ir::for_each_stmt(host_.function.body, [&](const ir::Stmt& stmt) {
      if (const auto* call = stmt.as<ir::CallKernel>()) hand_written_[call->name].insert(call->source);
    });
  }

  Explanation run() {
    if (options_.report)
      for (const LaunchReport& launch : *options_.report) check(launch);
    walk(host_.function.body);
    return {program_.name(), std::string(setting_.target.name), options_.report != nullptr, std::move(kernels_)};
  }

 private:
  void check(const LaunchReport& launch) const {
    const auto source = std::ranges::find(host_.kernels, launch.kernel, &ir::KernelSource::name);
    const bool is_generated = source != host_.kernels.end() && launch.variant <= source->fast_variant();
    if (!is_generated && !hand_written_.contains(launch.kernel))
      fail({},
           "the report has a launch of the kernel '{}', which is not from the program '{}'; give each run a report of "
           "its own",
           launch.kernel, program_.name());
  }

  void walk(const ir::Block& block) {
    for (const ir::Stmt& stmt : block) {
      if (const auto* launch = stmt.as<ir::Launch>()) add(host_.kernels[launch->kernel]);
      if (stmt.as<ir::CallKernel>()) add_hand_written(stmt);
      if (const auto* branch = stmt.as<ir::If>()) {
        walk_under(branch->condition, branch->then_body);
        walk_under(ir::negation(branch->condition), branch->else_body);
      } else {
        ir::for_each_block(stmt, [&](const ir::Block& inner) { walk(inner); });
      }
    }
  }

  void walk_under(const ir::Expr& condition, const ir::Block& block) {
    conditions_.push_back(ir::to_string(condition));
    walk(block);
    conditions_.pop_back();
  }

  /// By variant, the fastest first.
  std::map<ir::Variant, std::vector<LaunchReport>, std::greater<>> launches_of(const std::string& name) const {
    decltype(launches_of(name)) launches;
    if (options_.report)
      for (const LaunchReport& launch : *options_.report)
        if (launch.kernel == name) launches[launch.variant].push_back(launch);
    return launches;
  }

  void add(const ir::KernelSource& source) {
    const std::string operation = operation_at(source.kernel.where(), program_.function());
    auto variants = launches_of(source.name);
    // A device-wide operation has kernels for all sizes, and those that a run passes by are of no interest.
    if (variants.empty() && (!options_.report || operation.empty()))
      variants.try_emplace(options_.general ? 0 : source.fast_variant());
    for (auto& [variant, launches] : variants) {
      kernels_.push_back(explain_kernel(source, variant, !conditions_.empty(), std::move(launches), setting_));
      kernels_.back().operation = operation;
      kernels_.back().conditions = conditions_;
    }
  }

  void add_hand_written(const ir::Stmt& stmt) {
    const ir::CallKernel& call = *stmt.as<ir::CallKernel>();
    if (!explained_calls_.emplace(call.name, call.source).second) return;
    std::vector<LaunchReport> launches = launches_of(call.name)[0];
    if (!launches.empty() && hand_written_.at(call.name).size() > 1)
      fail(stmt.where(),
           "two sources given to T.call_kernel define '{}', so its counters cannot be told apart; rename one",
           call.name);
    kernels_.push_back(explain_hand_written(stmt, std::move(launches), setting_));
    kernels_.back().conditions = conditions_;
  }

  const Program& program_;
  const ExplainOptions& options_;
  Setting setting_;
  ir::HostProgram host_;
  std::map<std::string, std::set<std::string>> hand_written_;  ///< The sources that define each name.
  std::set<std::pair<std::string, std::string>> explained_calls_;
  std::vector<std::string> conditions_;  ///< Of the branches around the statement at hand.
  std::vector<Kernel> kernels_;
};

}  // namespace
}  // namespace explained

Explanation explain(const Program& program, const ExplainOptions& options) {
  return explained::Explainer(program, options).run();
}

Explanation explain(const Module& module, const ExplainOptions& options) {
  ExplainOptions own = options;
  if (own.arch.empty()) own.arch = module.device().arch();
  return explain(module.program(), own);
}

}  // namespace tilepp
