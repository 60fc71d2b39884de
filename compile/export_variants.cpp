#include "compile/export_variants.h"

#include "compile/pipeline.h"
#include "ir/printer.h"
#include "lower/host/assumptions.h"
#include "lower/lower.h"

namespace tilepp::compile {

namespace {

std::string code_of(const ir::KernelSource& source, ir::Variant assumed, const Target& target) {
  return ir::to_string(lower::lower_kernel(source, assumed, target));
}

}  // namespace

// Lowering again without each assumption finds them, so no pass has to report what it has used.
ir::Variant relied_on(const ir::KernelSource& source, ir::Variant variant, const Target& target) {
  const std::string code = code_of(source, variant, target);
  for (size_t i = 0; i < source.assumptions.size(); ++i) {
    const ir::Variant fewer = variant & ~(ir::Variant{1} << i);
    if (fewer != variant && code_of(source, fewer, target) == code) variant = fewer;
  }
  return variant;
}

ir::Variant unaligned_variant(const ir::KernelSource& source) {
  return source.fast_variant() & ~lower::aligned_variant(source);
}

std::vector<codegen::ExportedVariant> export_variants(const ir::KernelSource& source, const Target& target) {
  const ir::Variant fast = relied_on(source, source.fast_variant(), target);
  // What the fast variant has no use for, the aligned one seldom has. One comparison then saves the search.
  const ir::Variant aligned = lower::aligned_variant(source);
  const bool needs_no_more =
      (aligned & ~fast) == 0 || code_of(source, aligned & fast, target) == code_of(source, aligned, target);
  const std::pair<const char*, ir::Variant> kinds[] = {
      {"fast", fast}, {"aligned", needs_no_more ? aligned & fast : relied_on(source, aligned, target)}, {"general", 0}};
  std::vector<codegen::ExportedVariant> variants;
  for (const auto& [name, assumed] : kinds) {
    ir::DeviceKernel kernel = lower_variant(source, assumed, target);
    if (!variants.empty() && ir::to_string(variants.back().kernel) == ir::to_string(kernel)) variants.pop_back();
    variants.push_back({name, assumed, std::move(kernel)});
  }
  if (variants.size() > 1) variants.front().name = "fast";
  return variants;
}

}  // namespace tilepp::compile
