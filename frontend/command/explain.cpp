#include <fmt/core.h>
#include <tilepp/explain.h>

#include <filesystem>

#include "frontend/command/commands.h"
#include "runtime/libcuda.h"

namespace tilepp::frontend {
namespace {

bool asks_for_run(const RunCommand& run) {
  return !run.inputs.empty() || !run.outputs.empty() || !run.values.empty() || !run.report_path.empty() ||
         run.device == DeviceKind::simulator;
}

void check_page_path(const ExplainCommand& command, const Translation& translation) {
  std::vector<std::string> taken = translation.dependencies();
  taken.push_back(command.run.report_path);
  for (const auto* assignments : {&command.run.inputs, &command.run.outputs})
    for (const std::string& assignment : *assignments) taken.push_back(assignment.substr(assignment.find('=') + 1));
  const auto resolved = [](const std::string& path) {
    std::error_code error;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  const std::filesystem::path page = resolved(command.path);
  for (const std::string& path : taken)
    if (!page.empty() && !path.starts_with("/dev/") && resolved(path) == page)
      throw UsageError(fmt::format("the page would replace '{}', which this command uses; change -o", path));
}

std::vector<Remark> remarks_in(const Explanation& explanation) {
  std::vector<Remark> remarks;
  for (const explained::Kernel& kernel : explanation.kernels)
    for (const explained::SourceFile& file : kernel.files)
      for (const explained::Line& line : file.lines)
        for (const std::string& message : line.remarks) remarks.push_back({line.where, message});
  return remarks;
}

}  // namespace

std::vector<Remark> execute(const ExplainCommand& command, const Translation& translation) {
  if (command.run.device == DeviceKind::gpu || command.run.device == DeviceKind::reference)
    throw UsageError("only the simulator has counters to explain; use --device sim, or leave it out");
  if (!command.path.empty()) check_page_path(command, translation);
  const Program& program = translation.kernels().front().program;
  ExplainOptions options{std::string(runtime::choose_target(command.run.arch).name), command.general};
  std::vector<LaunchReport> launches;
  std::vector<OutputFile> files;
  if (asks_for_run(command.run)) {
    RunCommand run = command.run;
    run.device = DeviceKind::simulator;
    run.arch = options.arch;
    run.print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); };
    files = run_program(run, program, {.general = command.general, .report = &launches}).files;
    options.report = &launches;
  }
  const Explanation explanation = explain(program, options);
  if (command.path.empty()) {
    write_standard_output(explanation.text(command.color));
  } else {
    files.push_back({command.path, explanation.html()});
  }
  write_files(files);
  return remarks_in(explanation);
}

}  // namespace tilepp::frontend
