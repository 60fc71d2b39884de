#include "tests/random/check.h"

#include <algorithm>

#include "codegen/cuda.h"
#include "runtime/pipeline.h"
#include "tests/random/skim.h"

namespace tilepp::fuzz {

bool is_too_large(const std::exception& error) {
  return std::string_view(error.what()).find("bytes of shared memory") != std::string_view::npos;
}

std::string cuda_of(const test::Trial& trial) {
  codegen::CudaSource cuda(codegen::SourceLines::directives);
  for (const ir::KernelSource& source : runtime::lower_program(trial.program).kernels) {
    const ir::Variant variant = trial.general ? 0 : source.fast_variant();
    cuda.add(runtime::lower_variant(source, variant, ir::target_named(trial.simulator.arch)), source.name);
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
    const std::string text = difference(outcome_on(DeviceKind::simulator, trial), expected);
    return {text.empty() ? Verdict::Kind::passed : Verdict::Kind::differs, text};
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
