#include "tests/random/check.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cuda.h"
#include "runtime/pipeline.h"
#include "tests/random/dice.h"

namespace tilepp::fuzz {
namespace {

/// The whole allocation of each tensor that is written.
using Results = std::vector<std::vector<double>>;

struct Placed {
  Tensor allocation;
  Tensor tensor;
};

Placed place(const Device& device, const TensorPlan& plan, bool is_signed) {
  Shape strides(plan.shape.size());
  index_t size = 1;
  for (size_t axis = strides.size(); axis-- > 0;) {
    strides[axis] = size;
    size *= plan.shape[axis] + (axis + 1 == strides.size() ? plan.padding : 0);
  }
  std::vector<int8_t> values(size + plan.offset);
  Dice dice(plan.seed);
  for (int8_t& value : values) value = static_cast<int8_t>(is_signed ? dice.below(7) - 3 : dice.below(4));
  const Tensor allocation = device.upload(values, {std::ssize(values)}, plan.dtype);
  return {allocation, allocation.view(plan.shape, strides, plan.offset)};
}

Results run_on(const DeviceOptions& options, const Case& test) {
  const Device device = Device::open(options);
  const Module module = device.compile(test.program);
  std::vector<Placed> tensors;
  for (const TensorPlan& plan : test.tensors) tensors.push_back(place(device, plan, test.is_signed));
  std::vector<Argument> arguments(test.numbers.begin(), test.numbers.end());
  for (const Placed& placed : tensors) arguments.emplace_back(placed.tensor);
  module.launch(arguments, {.general = test.general});
  device.synchronize();
  Results results(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i)
    if (test.tensors[i].is_written) results[i] = tensors[i].allocation.download<double>();
  return results;
}

Verdict compare(const Results& results, const Results& expected) {
  for (size_t i = 0; i < results.size(); ++i) {
    const auto [got, wanted] = std::ranges::mismatch(results[i], expected[i]);
    if (got != results[i].end())
      return {Verdict::Kind::differs, fmt::format("element {} of tensor {}'s allocation is {}, expected {}",
                                                  got - results[i].begin(), i, *got, *wanted)};
  }
  return {};
}

void lower_variants(const Case& test) {
  for (const ir::KernelSource& source : runtime::lower_program(test.program).kernels) {
    const ir::Variant variant = test.general ? 0 : source.fast_variant();
    codegen::CudaSource(codegen::SourceLines::directives)
        .add(runtime::lower_variant(source, variant, ir::target_named(test.simulator.arch)), source.name);
  }
}

}  // namespace

Verdict check(const Recipe& recipe, Mode mode) {
  auto blame = Verdict::Kind::invalid;
  try {
    const Case test = generate(recipe);
    const Results expected = mode == Mode::run ? run_on({.kind = DeviceKind::reference}, test) : Results();
    blame = Verdict::Kind::threw;
    if (mode == Mode::run) return compare(run_on(test.simulator, test), expected);
    lower_variants(test);
    return {};
  } catch (const std::exception& error) {
    const bool is_too_large = std::string_view(error.what()).find("bytes of shared memory") != std::string_view::npos;
    return {is_too_large ? Verdict::Kind::too_large : blame, error.what()};
  }
}

Recipe shrink(Recipe recipe, Mode mode, Verdict::Kind failure) {
  for (std::set<uint64_t> needed;;) {
    const std::vector<uint64_t> steps = generate(recipe).steps;
    const auto step = std::ranges::find_if(steps, [&](uint64_t seed) { return !needed.contains(seed); });
    if (step == steps.end()) return recipe;
    recipe.dropped.insert(*step);
    if (check(recipe, mode).kind == failure) continue;
    recipe.dropped.erase(*step);
    needed.insert(*step);
  }
}

}  // namespace tilepp::fuzz
