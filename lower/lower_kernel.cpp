#include <chrono>

#include "analysis/simplify.h"
#include "ir/effects.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "ir/visit.h"
#include "lower/decisions.h"
#include "lower/host/assumptions.h"
#include "lower/lower.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// The grid stays as the host computes it.
void simplify_body(Lowering& lowering) {
  const Analyzer::Scope scope(lowering.analyzer);
  lowering.analyzer.enter(lowering.program.front(), 0);
  lowering.replace_body(simplify(lowering.kernel().body, lowering.analyzer));
}

struct Pass {
  std::string_view name;
  void (*run)(Lowering&);
  Level result;
  bool places_buffers = false;
};

constexpr Pass pipeline[] = {
    {"check_bounds", check_bounds, Level::tile},
    {"forward_results", forward_results, Level::tile},
    {"schedule_blocks", schedule_blocks, Level::tile},
    {"unroll_gemms", unroll_gemms, Level::tile},
    {"forward_tables", forward_tables, Level::tile},
    {"pad_loads", pad_loads, Level::tile},
    {"straighten_loops", straighten_loops, Level::tile},
    {"recognize_copies", recognize_copies, Level::tile},
    {"speculate_loads", speculate_loads, Level::tile},
    {"swap_operands", swap_operands, Level::tile},
    {"normalize_elements", normalize_elements, Level::tile},
    {"apply_annotations", apply_annotations, Level::tile, true},
    {"stage_local_results", stage_local_results, Level::tile},
    {"separate_overlaps", separate_overlaps, Level::tile},
    {"expand_gemms", expand_gemms, Level::tile, true},
    {"pair_gemms", pair_gemms, Level::tile, true},
    {"schedule_loads", schedule_loads, Level::tile, true},
    {"expand_pipelines", expand_pipelines, Level::tile, true},
    {"overlap_gemms", overlap_gemms, Level::tile, true},
    {"store_tiles", store_tiles, Level::tile, true},
    {"expand_copies", expand_copies, Level::tile},
    {"expand_scans", expand_scans, Level::tile},
    {"simplify", simplify_body, Level::tile},
    {"elect_threads", elect_threads, Level::tile},
    {"split_misaligned", split_misaligned, Level::tile},
    {"unroll_for_registers", unroll_for_registers, Level::tile},
    {"infer_layouts", infer_layouts, Level::scheduled, true},
    {"stage_results", stage_results, Level::scheduled, true},
    {"hold_in_tensor_memory", hold_in_tensor_memory, Level::scheduled},
    {"hand_over_buffers", hand_over_buffers, Level::scheduled},
    {"defer_stores", defer_stores, Level::scheduled},
    {"await_gemms", await_gemms, Level::scheduled},
    {"distribute", distribute, Level::per_thread},
    {"simplify", simplify_body, Level::per_thread},
    {"convert_branches", convert_branches, Level::per_thread},
    {"pack_pairs", pack_pairs, Level::per_thread},
    {"remove_dead_code", remove_dead_code, Level::per_thread},
    {"swizzle_shared", swizzle_shared, Level::per_thread, true},
    {"plan_shared", plan_shared, Level::per_thread, true},
    {"fence_proxies", fence_proxies, Level::per_thread},
    {"insert_barriers", insert_barriers, Level::per_thread},
    {"hoist_positions", hoist_positions, Level::per_thread},
    {"order_ping_pong", order_ping_pong, Level::per_thread},
    {"split_issuer", split_issuer, Level::per_thread},
    {"cancel_blocks", cancel_blocks, Level::per_thread, true},
    {"overlap_launches", overlap_launches, Level::per_thread},
    {"assign_roles", assign_roles, Level::per_thread},
    {"legalize", legalize, Level::per_thread},
    {"roll_loops", roll_loops, Level::per_thread},
};

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

DeviceKernel lower_within(const Budget& budget, const KernelSource& source, Variant variant, const Target& target,
                          const Options& options) {
  const int threads = source.kernel.as<Kernel>()->options.threads;
  Lowering lowering{{source.kernel}, target, {threads}, analyze_host(source, variant), budget};
  lowering.decisions = options.decisions;
  if (target.has(feature::dependent_launch)) lowering.overlap = source.overlap;
  if (options.decisions) *options.decisions = {};  // An attempt that did not fit has left its own.
  for (size_t i = 0; i < source.assumptions.size(); ++i)
    if ((variant >> i & 1) != 0 && source.assumptions[i].aligned)
      lowering.aligned_tensors.insert(source.assumptions[i].aligned);
  // A kernel that acquires or releases may share any tensor with a writer outside it.
  const Effects effects = effects_of(lowering.program);
  for (const auto& [buffer, mask] : effects.buffers)
    if (buffer->space == Space::global && mask == reads && !effects.unknown && !effects.acquires && !effects.releases)
      lowering.constant_tensors.insert(buffer);
  lowering.analyzer.declare(lowering.group.thread, {0, threads - 1});
  lowering.analyzer.declare(lowering.group.lane, {0, warp_size - 1});
  lowering.analyzer.declare(lowering.group.warp, {0, threads / warp_size - 1});

  for (const Pass& pass : pipeline) {
    const double seconds = seconds_for([&] {
      pass.run(lowering);
      if (pass.places_buffers) lowering.record_placements();
    });
    if (options.dump) options.dump(pass.name, to_string(lowering.program), seconds);
    if (options.verify) verify(lowering.program.front(), pass.result);
  }
  // That is the one reason for whatever this kernel misses and its twin does not.
  if (source.kernel.as<Kernel>()->has_odd_rows)
    lowering.remarks = {
        {lowering.where(),
         "if a row of 4-bit elements has an odd length, a second kernel runs, which moves them one at a "
         "time; pad such rows, and say that they are even with T.require"}};
  DeviceKernel device;
  const double seconds = seconds_for([&] { device = split_device(lowering, source.name); });
  if (options.dump) options.dump("split_device", to_string(device), seconds);
  if (options.verify) verify(device);
  return device;
}

/// From the most generous. Two stages are worth more than staged results, and those more than a third stage.
std::vector<Budget> budgets_for(const Stmt& kernel) {
  constexpr int most_useful_stages = 16;
  int stages = 1;
  bool multiplies = false;
  for_each_stmt({kernel}, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) stages = std::clamp(loop->stages, stages, most_useful_stages);
    if (const auto* copy = stmt.as<Copy>()) stages = std::clamp(copy->hints.stages, stages, most_useful_stages);
    multiplies |= stmt.as<Gemm>() != nullptr;
  });
  std::vector<Budget> budgets;
  for (const auto& [most, least] : {std::pair(stages, 2), std::pair(1, 1)}) {
    for (int count = most; multiplies && count >= least; --count)
      budgets.insert(budgets.end(), {{count, 2, true}, {count, 1, true}, {count, 1, false}});
    for (int count = most; count >= least; --count) budgets.push_back({count, 0, false});
  }
  return budgets;
}

}  // namespace

DeviceKernel lower_kernel(const KernelSource& source, Variant variant, const Target& target, const Options& options) {
  const std::vector<Budget> budgets = budgets_for(source.kernel);
  const bool may_use_tensor_memory = target.has(feature::tcgen05) && contains<Gemm>({source.kernel});
  for (size_t attempt = 0; may_use_tensor_memory && attempt < budgets.size(); ++attempt) {
    try {
      return lower_within(budgets[attempt], source, variant, target, options);
    } catch (const SharedOverflow&) {
      continue;
    } catch (const TensorMemoryOverflow&) {
      break;
    }
  }
  for (size_t attempt = 0;; ++attempt) {
    try {
      Budget budget = budgets[attempt];
      budget.uses_tensor_memory = false;
      return lower_within(budget, source, variant, target, options);
    } catch (const SharedOverflow&) {
      if (attempt + 1 == budgets.size()) throw;
    }
  }
}

}  // namespace tilepp::lower
