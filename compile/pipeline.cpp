#include "compile/pipeline.h"

#include <algorithm>
#include <atomic>
#include <sstream>

#include "codegen/cuda.h"
#include "compile/assembler_remarks.h"
#include "compile/environment.h"
#include "compile/files.h"
#include "compile/gemm_winners.h"
#include "ir/build.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/lower.h"
#include "lower/narrow/store_as_bytes.h"
#include "lower/thread/split_arrays.h"
#include "ops/expand.h"

namespace tilepp::compile {
namespace {

/// Writes to stderr if TILEPP_DUMP is 1, else to a numbered file in the directory that it names.
void dump(std::string name, const std::string& text) {
  const std::string destination = environment("TILEPP_DUMP");
  if (!is_on(destination)) return;
  if (destination == "1") return fmt::print(stderr, "// ---- {} ----\n{}", name, text);
  static std::atomic<int> count = 0;
  std::ranges::replace_if(name, [](unsigned char c) { return !std::isalnum(c) && c != '.'; }, '_');
  write_file(destination, fmt::format("{:04}_{}", count++, name), text);
}

lower::Options options_for(const std::string& name) {
  lower::Options options{.verify = is_on(environment("TILEPP_VERIFY"))};
  if (is_on(environment("TILEPP_DUMP")))
    options.dump = [name](std::string_view pass, const std::string& text, double seconds) {
      dump(fmt::format("{}.{}.txt", name, pass), fmt::format("// {} took {:.3f} ms\n{}", pass, seconds * 1e3, text));
    };
  return options;
}

/// The text of line `number`, without its indentation.
std::string line_of(const std::string& source, int number) {
  std::istringstream lines(source);
  std::string line;
  for (int i = 0; i < number; ++i) std::getline(lines, line);
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

[[noreturn]] void report_failure(const CudaUnit& unit, const Binary& binary,
                                 std::span<const ir::KernelSource> sources) {
  const Diagnostic error = first_error(binary);
  const bool from_assembler = error.file.empty();
  ir::Block suspects;
  for (const ir::KernelSource& source : sources) ir::append(suspects, hand_written_code_of(source));
  // Only the sources of functions, and the headers, stand before the first #line.
  const bool in_source = error.file == cuda_unit_name;
  const std::string text = in_source ? line_of(unit.source, error.line) : "";
  auto culprit = std::ranges::find_if(suspects, [&](const ir::Stmt& stmt) {
    const auto* call = stmt.as<ir::CallDevice>();
    return in_source ? call && call->source.find(text) != std::string::npos : stmt.where().line == error.line;
  });
  if (culprit == suspects.end()) culprit = std::ranges::find_if(suspects, &ir::Stmt::as<ir::CallDevice>);
  if (culprit == suspects.end() && from_assembler) culprit = suspects.begin();
  if (culprit == suspects.end())
    throw InternalError("NVRTC refused generated code, which TILEPP_DUMP=1 shows:\n" + binary.log);
  if (culprit->as<ir::Ptx>())
    fail(culprit->where(), "the text of this T.ptx does not assemble for {}: {}", unit.arch, error.message);
  fail(culprit->where(), "this call of `{}` does not compile for {}: {}{}", culprit->as<ir::CallDevice>()->name,
       unit.arch, error.message, in_source ? ", in its source at: " + text : "");
}

void add_new(const std::vector<Remark>& candidates, std::vector<Remark>& remarks) {
  for (const Remark& remark : candidates) {
    const auto repeats = [&](const Remark& other) {
      return other.where.line == remark.where.line && other.message == remark.message;
    };
    if (std::ranges::none_of(remarks, repeats)) remarks.push_back(remark);
  }
}

}  // namespace

ir::HostProgram lower_program(const Program& program, const Target& target) {
  const ir::Function& function = program.function();
  const ops::Tuning tuning{.gemm_winners = [&] { return gemm_winners(target); }};
  return lower::lower_host(lower::store_as_bytes(ops::expand_operations(function, target, tuning)),
                           options_for(function.name));
}

ir::DeviceKernel lower_variant(const ir::KernelSource& source, ir::Variant variant, const Target& target,
                               lower::Decisions* decisions) {
  lower::Options options = options_for(source.name);
  options.decisions = decisions;
  return lower::lower_kernel(source, variant, target, options);
}

Binary compile_kernels(std::span<const ir::DeviceKernel> kernels, std::span<const ir::KernelSource> sources,
                       std::string_view arch) {
  codegen::CudaSource cuda(codegen::SourceLines::directives);
  for (const ir::DeviceKernel& kernel : kernels) cuda.add(lower::split_arrays(kernel), kernel.name);
  const auto calls_functions = [](const ir::DeviceKernel& kernel) { return ir::contains<ir::CallDevice>(kernel.body); };
  const CudaUnit unit{cuda.str(), std::string(arch), {}, std::ranges::any_of(kernels, calls_functions)};
  if (!kernels.empty()) dump(kernels.front().name + ".cu", unit.source);
  Binary binary = compile_cuda(unit);
  if (binary.cubin.empty()) report_failure(unit, binary, sources);
  if (!kernels.empty()) dump(kernels.front().name + ".ptx", binary.ptx);
  return binary;
}

void add_remarks(const ir::DeviceKernel& kernel, std::vector<Remark>& remarks) { add_new(kernel.remarks, remarks); }

void add_remarks(const ir::DeviceKernel& kernel, const Binary& binary, std::vector<Remark>& remarks) {
  add_new(kernel.remarks, remarks);
  add_new(assembler_remarks(binary, kernel), remarks);
}

ir::Block hand_written_code_of(const ir::KernelSource& source) {
  ir::Block found;
  ir::for_each_stmt({source.kernel}, [&](const ir::Stmt& stmt) {
    if (stmt.as<ir::Ptx>() || stmt.as<ir::CallDevice>()) found.push_back(stmt);
  });
  return found;
}

}  // namespace tilepp::compile
