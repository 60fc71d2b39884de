#include <dlfcn.h>

#include <algorithm>
#include <exception>
#include <optional>

#include "codegen/launcher.h"
#include "codegen/names.h"
#include "compile/emit.h"
#include "compile/export_variants.h"
#include "compile/files.h"
#include "compile/hand_written.h"
#include "compile/hand_written_files.h"
#include "compile/in_parallel.h"
#include "compile/pipeline.h"
#include "ir/fail.h"
#include "ir/printer.h"
#include "ir/visit.h"

namespace tilepp::compile {
namespace {

using Targets = std::vector<const Target*>;
using Programs = std::vector<codegen::ExportedProgram>;

/// Whether a C function of this name would clash with, or stand in for, one that every CUDA program has.
bool is_in_c_library(const std::string& name) {
  static void* const libraries = dlopen("libm.so.6", RTLD_LAZY);  // It leads to libc too.
  constexpr std::string_view others[] = {"main",  "min",     "max",    "norm", "rsqrt",
                                         "rcbrt", "normcdf", "erfinv", "tp",   "std"};
  return std::ranges::count(others, name) > 0 || dlsym(libraries, name.c_str()) != nullptr;
}

std::string function_name(const Program& program, const std::string* asked, codegen::Names& taken,
                          std::vector<Remark>& remarks) {
  const std::string& wanted = asked ? *asked : program.name();
  std::string name = taken.fresh(wanted);
  if (is_in_c_library(name) || codegen::is_declared_by_cuda(name)) name = taken.fresh(name + "_launch");
  if (name != wanted)
    remarks.push_back(
        {program.function().where,
         fmt::format("the C function is named '{}', as '{}' is taken or is no plain identifier", name, wanted)});
  return name;
}

/// Whether `version` is also what the kernel, whose fast variant for `target` is `fast`, lowers to there.
bool suits(const codegen::KernelVersion& version, const ir::KernelSource& source, const ir::DeviceKernel& fast,
           const Target& target) {
  return ir::to_string(fast) == ir::to_string(version.variants.front().kernel) &&
         std::ranges::all_of(version.variants, [&](const codegen::ExportedVariant& variant) {
           return ir::to_string(lower_variant(source, variant.assumed, target)) == ir::to_string(variant.kernel);
         });
}

/// Finds or makes the kernel's version for `target`. The user's own text is compiled now, so that a mistake is reported
/// at its line and not in the exported file.
ir::DeviceKernel add_version(std::vector<codegen::KernelVersion>& versions, const ir::KernelSource& source,
                             const Target& target) {
  ir::DeviceKernel fast = lower_variant(source, source.fast_variant(), target);
  if (!hand_written_code_of(source).empty()) compile_kernels({&fast, 1}, {&source, 1}, target.name);
  auto version = std::ranges::find_if(versions, [&](const auto& one) { return suits(one, source, fast, target); });
  if (version == versions.end()) version = versions.insert(version, {{}, export_variants(source, target)});
  version->targets.push_back(&target);
  return fast;
}

/// A device-wide operation on dynamic shapes has dozens of kernels, so they take every core.
void add_target(Programs& programs, const Target& target, std::vector<Remark>& remarks) {
  struct Task {
    std::vector<codegen::KernelVersion>& versions;
    const ir::KernelSource& source;
    ir::DeviceKernel fast = {};
    std::exception_ptr failure = nullptr;
  };
  std::vector<Task> tasks;
  for (codegen::ExportedProgram& program : programs) {
    program.versions.resize(program.host.kernels.size());
    for (size_t i = 0; i < program.versions.size(); ++i)
      tasks.push_back({program.versions[i], program.host.kernels[i]});
  }
  in_parallel(tasks.size(), 0, [&](size_t i) {
    try {
      tasks[i].fast = add_version(tasks[i].versions, tasks[i].source, target);
    } catch (...) {
      tasks[i].failure = std::current_exception();
    }
  });
  // Errors and remarks come in the order of the kernels, whichever thread was first.
  for (const Task& task : tasks) {
    if (task.failure) std::rethrow_exception(task.failure);
    add_remarks(task.fast, remarks);
  }
  for (codegen::ExportedProgram& program : programs) {
    ir::for_each_stmt(program.host.function.body, [&](const ir::Stmt& stmt) {
      if (const auto* call = stmt.as<ir::CallKernel>())
        program.parameter_types[call] = compile_hand_written(*call, stmt.where(), target.name).parameters;
    });
  }
}

int most_shared_bytes(const Programs& programs, const Target& target) {
  int most = 0;
  for (const codegen::ExportedProgram& program : programs)
    for (const std::vector<codegen::KernelVersion>& versions : program.versions)
      for (const codegen::KernelVersion& version : versions)
        for (const codegen::ExportedVariant& variant : version.variants)
          if (std::ranges::count(version.targets, &target) > 0) most = std::max(most, variant.kernel.shared_bytes);
  return most;
}

/// The target whose PTX serves later GPUs, which is added to `programs` if need be; null if there is none. PTX for an
/// architecture whose name ends in 'a' runs on no other, and some later GPUs have only sm_89's shared memory.
const Target* add_portable_target(Programs& programs, const Targets& asked, std::vector<Remark>& remarks) {
  const Target& smallest = target_named("sm_89");
  const Target& larger = target_named("sm_80");
  for (const Target* target : asked)
    if (!target->name.ends_with('a') && most_shared_bytes(programs, *target) <= smallest.max_shared_bytes)
      return target;
  const auto try_to_add = [&](const Target& target) -> std::optional<Error> {
    if (std::ranges::count(asked, &target) > 0) return std::nullopt;
    Programs extended = programs;
    std::vector<Remark> unasked;
    try {
      add_target(extended, target, unasked);
    } catch (const Error& error) {
      return error;
    }
    programs = std::move(extended);
    return std::nullopt;
  };
  const std::optional<Error> obstacle = try_to_add(smallest);
  if (!obstacle) return &smallest;
  const bool fits_larger = !try_to_add(larger);
  remarks.push_back({obstacle->where(), fmt::format("the export runs on {}, because {}",
                                                    fits_larger ? "a later GPU only if that has enough shared memory"
                                                                : "no GPU later than those that it is for",
                                                    obstacle->message())});
  return fits_larger ? &larger : nullptr;
}

}  // namespace

Export export_for(const Targets& chosen, const std::vector<Program>& programs, const ExportOptions& options) {
  if (programs.empty()) fail({}, "there are no programs to export");
  if (!options.functions.empty() && options.functions.size() != programs.size())
    fail({}, "there are {} programs to export, but {} function names", programs.size(), options.functions.size());
  if (options.name.find('/') != std::string::npos)
    fail({}, "the export's name '{}' holds a '/'; give the directory to Export::write", options.name);
  Export result;
  codegen::Names taken;
  Programs lowered;
  const Target& newest = **std::ranges::max_element(chosen, {}, &Target::version);
  for (size_t i = 0; i < programs.size(); ++i) {
    const std::string* asked = options.functions.empty() ? nullptr : &options.functions[i];
    lowered.push_back({function_name(programs[i], asked, taken, result.remarks), lower_program(programs[i], newest)});
  }
  for (const Target* target : chosen) add_target(lowered, *target, result.remarks);
  const Target* portable = add_portable_target(lowered, chosen, result.remarks);
  result.name = options.name.empty() ? lowered.front().function : options.name;
  const codegen::SharedFunctions shared{taken.fresh(result.name + "_last_error"),
                                        taken.fresh(result.name + "_set_allocator")};
  codegen::LauncherFiles files = codegen::print_launcher_files(lowered, shared, {chosen, portable});
  result.header = std::move(files.header);
  result.source = std::move(files.source);
  return result;
}

}  // namespace tilepp::compile

void tilepp::Export::write(const std::string& directory) const {
  compile::protect_hand_written(directory, name);
  compile::write_file(directory, name + ".h", header);
  compile::write_file(directory, name + ".cu", source);
}
