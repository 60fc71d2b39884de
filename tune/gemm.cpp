#include "ops/gemm.h"

#include <tilepp/tune.h>

#include <algorithm>

#include "compile/gemm_winners.h"
#include "ops/expand.h"

namespace tilepp {

TuneReport tune_gemm(const Device& device, const Tensor& a, const Tensor& b, const Tensor& c, const GemmOptions& gemm,
                     const TuneOptions& options, Location where) {
  const Target& target = target_named(device.arch());
  Builder T("gemm", where);
  const Region left = T.input("a", a.shape(), a.dtype());
  const Region right = T.input("b", b.shape(), b.dtype());
  const Region result = gemm.clear_accum ? T.output("c", c.shape(), c.dtype()) : T.inout("c", c.shape(), c.dtype());
  T.gemm(left, right, result, gemm, where);
  const auto [kind, shape] =
      ops::classify(T, {gemm.transpose_a ? T.transposed(left) : left, gemm.transpose_b ? T.transposed(right) : right,
                        result, gemm.clear_accum, gemm.tf32});
  std::vector<ops::GemmPlan> plans = ops::gemm_plans(T, kind, shape, target);
  std::erase_if(plans, [](const ops::GemmPlan& plan) { return plan.cost.constant() == ops::GemmPlan::never; });
  std::ranges::stable_sort(plans, {}, [](const ops::GemmPlan& plan) { return plan.cost.constant(); });
  std::vector<std::string> names;
  for (const ops::GemmPlan& plan : plans) names.push_back(plan.name);
  const Program program = T.finish(where);

  ops::GemmWinner winner{kind,
                         {shape.batch.constant().value(), shape.m.constant().value(), shape.n.constant().value(),
                          shape.k.constant().value()}};
  const auto build = [&](const std::string& name) {
    winner.plan = name;
    const ops::Tuning tuning{.gemm_winners = [&] { return std::vector{winner}; }};
    return Program(std::make_shared<ir::Function>(ops::expand_operations(program.function(), target, tuning)));
  };
  Tuned<std::string> best = tune(device, build, names, {a, b, c}, options, where);
  winner.plan = best.config;
  if (best.report.timed) compile::remember(winner, target);
  return std::move(best.report);
}

}  // namespace tilepp
