#include <dlfcn.h>
#include <tilepp/export.h>

#include <algorithm>

#include "codegen/launcher.h"
#include "codegen/names.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "runtime/files.h"
#include "runtime/hand_written.h"
#include "runtime/libcuda.h"
#include "runtime/pipeline.h"

namespace tilepp {
namespace {

std::vector<std::string> chosen_archs(const std::vector<std::string>& asked) {
  std::vector<std::string> archs;
  for (const std::string& arch : asked.empty() ? std::vector<std::string>(1) : asked)
    if (const std::string_view name = runtime::choose_target(arch).name; std::ranges::count(archs, name) == 0)
      archs.emplace_back(name);
  return archs;
}

/// One source serves all of `archs`, so for several it keeps to the earliest instructions and the least memory.
ir::Target common_target(const std::vector<std::string>& archs) {
  if (archs.size() == 1) return ir::target_named(archs[0]);
  ir::Target common = ir::targets[0];
  common.max_shared_bytes = INT32_MAX;
  for (const std::string& arch : archs)
    common.max_shared_bytes = std::min(common.max_shared_bytes, ir::target_named(arch).max_shared_bytes);
  return common;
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

codegen::ExportedProgram lower_for_export(const Program& program, std::string function,
                                          const std::vector<std::string>& archs, std::vector<Remark>& remarks) {
  codegen::ExportedProgram exported{std::move(function), runtime::lower_program(program)};
  const ir::Target target = common_target(archs);
  for (const ir::KernelSource& source : exported.host.kernels) {
    std::vector<ir::DeviceKernel>& variants = exported.variants.emplace_back();
    variants.push_back(runtime::lower_variant(source, source.fast_variant(), target));
    if (source.fast_variant() != 0) variants.push_back(runtime::lower_variant(source, 0, target));
    runtime::add_remarks(variants.front(), remarks);
    // The user's own text is compiled now, so that a mistake is reported at its line and not in the exported file.
    if (runtime::inline_ptx_of(source).empty()) continue;
    for (const std::string& arch : archs) runtime::compile_kernels({variants.data(), 1}, {&source, 1}, arch);
  }
  ir::for_each_stmt(exported.host.function.body, [&](const ir::Stmt& stmt) {
    if (const auto* call = stmt.as<ir::CallKernel>())
      for (const std::string& arch : archs)
        exported.parameter_types[call] = runtime::compile_hand_written(*call, stmt.where(), arch).parameters;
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
  const std::vector<std::string> archs = chosen_archs(options.archs);
  Export result;
  codegen::Names taken;
  std::vector<codegen::ExportedProgram> lowered;
  for (size_t i = 0; i < programs.size(); ++i) {
    const std::string* asked = options.functions.empty() ? nullptr : &options.functions[i];
    lowered.push_back(
        lower_for_export(programs[i], function_name(programs[i], asked, taken, result.remarks), archs, result.remarks));
  }
  result.name = options.name.empty() ? lowered.front().function : options.name;
  codegen::LauncherFiles files =
      codegen::print_launcher_files(lowered, taken.fresh(result.name + "_last_error"), archs);
  result.header = std::move(files.header);
  result.source = std::move(files.source);
  return result;
}

void Export::write(const std::string& directory) const {
  runtime::write_file(directory, name + ".h", header);
  runtime::write_file(directory, name + ".cu", source);
}

}  // namespace tilepp
