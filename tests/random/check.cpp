#include "tests/random/check.h"

#include <algorithm>

#include "codegen/cuda.h"
#include "compile/pipeline.h"
#include "lower/lowering.h"
#include "tests/random/skim.h"

namespace tilepp::fuzz {

constexpr int schedules_of_a_pipeline = 3;

bool is_too_large(const std::exception& error) {
  return std::string_view(error.what()).find("bytes of shared memory") != std::string_view::npos;
}

std::string cuda_of(const test::Trial& trial) {
  codegen::CudaSource cuda(codegen::SourceLines::directives);
  for (const ir::KernelSource& source :
       compile::lower_program(trial.program, target_named(trial.simulator.arch)).kernels) {
    const ir::Variant variant = trial.general ? 0 : source.fast_variant();
    cuda.add(compile::lower_variant(source, variant, target_named(trial.simulator.arch)), source.name);
  }
  return cuda.str();
}

Verdict check(const Recipe& recipe, Mode mode) {
  auto blame = Verdict::Kind::invalid;
  try {
    const test::Trial trial = generate(recipe).trial;
    const test::Outcome expected = outcome_on(DeviceKind::reference, trial);
    blame = Verdict::Kind::threw;
    if (mode == Mode::lower) {
      cuda_of(trial);
      return {};
    }
    if (mode == Mode::skim) start_skimming();
    // Hand-overs between warps are where the order of a schedule matters most.
    const int runs = lower::has_pipelines(trial.program.function().body) ? schedules_of_a_pipeline : 1;
    Verdict verdict;
    for (const test::Outcome& outcome : outcomes_on(DeviceKind::simulator, trial, runs)) {
      if (std::string text = difference(outcome, expected); !text.empty())
        return {Verdict::Kind::differs, std::move(text)};
      for (const Remark& remark : outcome.remarks)
        verdict.is_serialized |= remark.message.starts_with("ptxas serializes");
    }
    return verdict;
  } catch (const std::exception& error) {
    return {is_too_large(error) ? Verdict::Kind::too_large : blame, error.what()};
  }
}

Recipe shrink(Recipe recipe, const std::function<bool(const Recipe&)>& still_fails) {
  for (std::set<uint64_t> needed;;) {
    const std::vector<uint64_t> cuts = generate(recipe).possible_cuts;
    const auto cut = std::ranges::find_if(cuts, [&](uint64_t key) { return !needed.contains(key); });
    if (cut == cuts.end()) return recipe;
    const auto tried = recipe.cuts.insert(*cut);
    if (still_fails(recipe)) continue;
    recipe.cuts.erase(tried);
    needed.insert(*cut);
  }
}

}  // namespace tilepp::fuzz
