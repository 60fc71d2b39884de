#include <dlfcn.h>
#include <tilepp/export.h>

#include <algorithm>

#include "codegen/launcher.h"
#include "codegen/names.h"
#include "ir/fail.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "runtime/files.h"
#include "runtime/hand_written.h"
#include "runtime/libcuda.h"
#include "runtime/pipeline.h"

namespace tilepp {
namespace {

using Targets = std::vector<const ir::Target*>;

Targets chosen_targets(const std::vector<std::string>& archs) {
  Targets targets;
  for (const std::string& arch : archs.empty() ? std::vector<std::string>(1) : archs)
    if (const ir::Target* target = &runtime::choose_target(arch); std::ranges::count(targets, target) == 0)
      targets.push_back(target);
  return targets;
}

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
  if (is_in_c_library(name)) name = taken.fresh(name + "_launch");
  if (name != wanted)
    remarks.push_back(
        {program.function().where,
         fmt::format("the C function is named '{}', as '{}' is taken or is no plain identifier", name, wanted)});
  return name;
}

/// Targets for which the kernel lowers alike share a version.
std::vector<codegen::KernelVersion> lower_versions(const ir::KernelSource& source, const Targets& targets,
                                                   std::vector<Remark>& remarks) {
  std::vector<codegen::KernelVersion> versions;
  std::vector<std::string> texts;
  for (const ir::Target* target : targets) {
    std::vector<ir::DeviceKernel> variants = {runtime::lower_variant(source, source.fast_variant(), *target)};
    if (source.fast_variant() != 0) variants.push_back(runtime::lower_variant(source, 0, *target));
    runtime::add_remarks(variants.front(), remarks);
    // The user's own text is compiled now, so that a mistake is reported at its line and not in the exported file.
    if (!runtime::inline_ptx_of(source).empty())
      runtime::compile_kernels({variants.data(), 1}, {&source, 1}, target->name);
    std::string text;
    for (const ir::DeviceKernel& variant : variants) text += ir::to_string(variant);
    const size_t index = std::ranges::find(texts, text) - texts.begin();
    if (index == texts.size()) {
      texts.push_back(std::move(text));
      versions.push_back({{}, std::move(variants)});
    }
    versions[index].targets.push_back(target);
  }
  return versions;
}

codegen::ExportedProgram lower_for_export(const Program& program, std::string function, const Targets& targets,
                                          std::vector<Remark>& remarks) {
  codegen::ExportedProgram exported{std::move(function), runtime::lower_program(program)};
  for (const ir::KernelSource& source : exported.host.kernels)
    exported.versions.push_back(lower_versions(source, targets, remarks));
  ir::for_each_stmt(exported.host.function.body, [&](const ir::Stmt& stmt) {
    if (const auto* call = stmt.as<ir::CallKernel>())
      for (const ir::Target* target : targets)
        exported.parameter_types[call] = runtime::compile_hand_written(*call, stmt.where(), target->name).parameters;
  });
  return exported;
}

}  // namespace

Export export_programs(const std::vector<Program>& programs, const ExportOptions& options) {
  if (programs.empty()) fail({}, "there are no programs to export");
  if (!options.functions.empty() && options.functions.size() != programs.size())
    fail({}, "there are {} programs to export, but {} function names", programs.size(), options.functions.size());
  if (options.name.find('/') != std::string::npos)
    fail({}, "the export's name '{}' holds a '/'; give the directory to Export::write", options.name);
  const Targets targets = chosen_targets(options.archs);
  Export result;
  codegen::Names taken;
  std::vector<codegen::ExportedProgram> lowered;
  for (size_t i = 0; i < programs.size(); ++i) {
    const std::string* asked = options.functions.empty() ? nullptr : &options.functions[i];
    lowered.push_back(lower_for_export(programs[i], function_name(programs[i], asked, taken, result.remarks), targets,
                                       result.remarks));
  }
  result.name = options.name.empty() ? lowered.front().function : options.name;
  codegen::LauncherFiles files =
      codegen::print_launcher_files(lowered, taken.fresh(result.name + "_last_error"), targets);
  result.header = std::move(files.header);
  result.source = std::move(files.source);
  return result;
}

void Export::write(const std::string& directory) const {
  runtime::write_file(directory, name + ".h", header);
  runtime::write_file(directory, name + ".cu", source);
}

}  // namespace tilepp
