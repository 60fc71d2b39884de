#include "frontend/command/command_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>
#include <iostream>

#include "frontend/command/commands.h"
#include "target/target.h"

namespace tilepp::frontend {
namespace {

enum ExitStatus { success = 0, faulty_program = 1, wrong_command_line = 2, internal_error = 70 };

constexpr const char* general_help =
    R"(Flags for Clang follow `--`. The exit status is 0, 1 for a fault in the program or its data,
or 2 for a wrong command line. `tilepp COMMAND --help` has more.

Examples:
  tilepp run scan.cpp --kernel 'row_cumsum<128>' --in x=x.npy --out y=y.npy
  tilepp emit scan.cpp --kernel 'row_cumsum<128>' --as ptx
  tilepp explain scan.cpp --kernel 'row_cumsum<128>'
  tilepp export scan.cpp --kernel 'row_cumsum<128>' -o generated)";

constexpr const char* run_help = R"(Examples:
  tilepp run scan.cpp --kernel 'row_cumsum<128>' --in x=x.npy --out y=y.npy
  tilepp run axpy.cpp --set a=0.5 --in x=x.npy --in y=y.npy --out y=sum.npy
  tilepp run softmax.cpp --in x=x.npy --device sim --report counts.json -- -DWIDTH=4096)";

constexpr const char* emit_help = R"(Examples:
  tilepp emit scan.cpp --kernel 'row_cumsum<128>'
  tilepp emit scan.cpp --kernel 'row_cumsum<128>' --as cubin --arch sm_80 -o scan.cubin
  tilepp emit -p build src/softmax.cpp --as ir)";

constexpr const char* export_help = R"(Examples:
  tilepp export kernels.cpp --arch sm_80 --arch sm_90a -o generated
  tilepp export scan.cpp --kernel 'scan_short=row_cumsum<128>' --kernel 'scan_long=row_cumsum<4096>' -o generated)";

constexpr const char* explain_help =
    R"(With any of --in, --out, --set, --report or --device sim, the kernel runs in the simulator, and each
line gets its counters.

Examples:
  tilepp explain scan.cpp --kernel 'row_cumsum<128>'
  tilepp explain scan.cpp --kernel 'row_cumsum<128>' --in x=x.npy -o scan.html)";

constexpr const char* general_flag_help = "Show the variant for any arguments, not that for aligned tensors";

struct CommandLine {
  Request request;
  bool show_remarks = false;
  RunCommand run;
  EmitCommand emit;
  ExportCommand exporting;
  ExplainCommand explain;
};

CLI::Option* add_arch(CLI::Option* option) {
  std::vector<std::string> names;
  for (const Target& target : targets) names.emplace_back(target.name);
  return option->description("Architecture (default: the GPU's, else sm_90a)")->check(CLI::IsMember(names));
}

/// An option that may be repeated, with one value each time.
CLI::Option* add_list(CLI::App& app, const char* flag, std::vector<std::string>& values, const char* form,
                      const char* help) {
  return app.add_option(flag, values, help)->allow_extra_args(false)->type_name(form);
}

/// An option whose value names an enumerator; `names` are in the enumeration's order.
template <class Enum>
void add_choice(CLI::App& app, const char* flag, Enum& choice, const std::vector<std::string>& names,
                const char* help) {
  const auto choose = [&choice, names](const std::string& name) {
    choice = static_cast<Enum>(std::ranges::find(names, name) - names.begin());
  };
  app.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(names));
}

CLI::App& add_command(CLI::App& app, CommandLine& line, const char* name, const char* summary, const char* examples) {
  CLI::App& command = *app.add_subcommand(name, summary)->footer(examples);
  command.add_option("FILE", line.request.path, "Annotated C++ source")->required()->type_name("");
  add_list(command, "--kernel", line.request.kernels, "NAME",
           "A kernel, with any template arguments: 'name<128,true>'");
  command.add_option("-p", line.request.build_directory, "Take Clang's flags from DIR/compile_commands.json")
      ->type_name("DIR");
  add_choice(command, "--dependent-launch", line.request.dependent_launch, {"never", "within-call", "across-calls"},
             "Where a kernel may start before the previous one ends (default: within-call)");
  command.add_flag("--remarks", line.show_remarks, "Show the compiler's remarks, such as hints that it dropped");
  return command;
}

void add_run_options(CLI::App& command, RunCommand& run, const char* device_help) {
  add_list(command, "--in", run.inputs, "NAME=FILE.npy", "Data for an In or an InOut");
  add_list(command, "--out", run.outputs, "NAME=FILE.npy", "Where to save an Out or an InOut");
  add_list(command, "--set", run.values, "NAME=NUMBER", "A scalar parameter, or a Dim that no input gives");
  add_choice(command, "--device", run.device, {"auto", "gpu", "sim", "reference"}, device_help);
  add_arch(command.add_option("--arch", run.arch));
  command.add_option("--seed", run.seed, "Picks the order in which the simulator runs blocks and warps")
      ->capture_default_str()
      ->type_name("N");
  command.add_option("--step-limit", run.step_limit, "Steps after which a run on the CPU takes a loop to be endless")
      ->check(CLI::PositiveNumber.description(""))
      ->capture_default_str()
      ->type_name("N");
  command.add_option("--report", run.report_path, "Save each launch's resources and counters")->type_name("FILE.json");
}

void add_run(CLI::App& app, CommandLine& line) {
  add_run_options(add_command(app, line, "run", "Run a kernel on NumPy arrays", run_help), line.run,
                  "Where to run (default: the GPU, else the simulator)");
}

void add_explain(CLI::App& app, CommandLine& line) {
  CLI::App& command = add_command(app, line, "explain", "Show what the compiler did with each line", explain_help);
  command.add_option("-o", line.explain.path, "Write a page with code and pictures instead of text")
      ->type_name("FILE.html");
  command.add_flag("--general", line.explain.general, general_flag_help);
  add_run_options(command, line.explain.run, "Only sim has counters");
}

void add_emit(CLI::App& app, CommandLine& line) {
  CLI::App& command = add_command(app, line, "emit", "Show a kernel at one stage of compilation", emit_help);
  EmitOptions& options = line.emit.options;
  add_choice(command, "--as", options.format, {"ir", "lowered", "cuda", "ptx", "cubin"}, "The stage (default: cuda)");
  add_arch(command.add_option("--arch", options.arch));
  command.add_flag("--general", options.general, general_flag_help);
  command.add_option("-o", line.emit.path, "Write here instead of to standard output")->type_name("FILE");
}

void add_export(CLI::App& app, CommandLine& line) {
  CLI::App& command = add_command(app, line, "export", "Write a .cu and a .h with a C function a kernel", export_help);
  ExportCommand& exporting = line.exporting;
  add_arch(add_list(command, "--arch", exporting.options.archs, "TEXT", "")->delimiter(','));
  command.add_option("-o", exporting.directory, "The folder to write to")->required()->type_name("DIR");
  command.add_option("--name", exporting.options.name, "The files' name (default: FILE's, without its extension)");
  command.add_option("--depfile", exporting.depfile_path, "Write a Make rule of the files read")->type_name("FILE");
}

/// Splits `function=kernel` requests.
void prepare_export(CommandLine& line) {
  ExportOptions& options = line.exporting.options;
  line.request.all_by_default = true;
  if (options.name.empty()) options.name = std::filesystem::path(line.request.path).stem();
  for (std::string& kernel : line.request.kernels) {
    const size_t mark = kernel.find_first_of("=<");
    const bool is_renamed = mark != std::string::npos && kernel[mark] == '=';
    options.functions.push_back(is_renamed ? kernel.substr(0, mark) : "");
    if (is_renamed) kernel.erase(0, mark + 1);
  }
}

template <class Command>
ExitStatus translate_and_execute(const CommandLine& line, const Command& command) {
  const Translation translation(line.request, std::cerr);
  try {
    for (const Remark& remark : execute(command, translation))
      if (line.show_remarks) translation.report(remark);
    return success;
  } catch (const Error& error) {
    translation.report(error);
    return faulty_program;
  }
}

ExitStatus dispatch(std::span<const char* const> arguments, const Installation& installation) {
  CommandLine line;
  line.request.include_directory = installation.include_directory;
  const auto dashes = std::ranges::find(arguments, std::string_view("--"));
  if (dashes != arguments.end()) line.request.clang_flags.assign(dashes + 1, arguments.end());
  std::ranges::copy(installation.clang_flags, std::back_inserter(line.request.clang_flags));
  line.request.color = isatty(STDERR_FILENO) && !std::getenv("NO_COLOR");
  line.explain.color = isatty(STDOUT_FILENO) && !std::getenv("NO_COLOR");

  CLI::App app("Compiles and runs GPU kernels written in annotated C++.", "tilepp");
  app.set_version_flag("--version", "tilepp " TILEPP_VERSION)->description("Print the version and exit");
  app.footer(general_help)->require_subcommand(0, 1);
  add_run(app, line);
  add_emit(app, line);
  add_explain(app, line);
  add_export(app, line);
  try {
    app.parse(static_cast<int>(dashes - arguments.begin()), arguments.data());
  } catch (const CLI::Success& request) {
    app.exit(request);
    return success;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{} (see --help)", error.what()));
  }

  if (app.got_subcommand("export")) {
    prepare_export(line);
    return translate_and_execute(line, line.exporting);
  }
  if (line.request.kernels.size() > 1) throw UsageError("only `tilepp export` takes several --kernel options");
  if (app.got_subcommand("run")) return translate_and_execute(line, line.run);
  line.emit.wants_remarks = line.show_remarks;
  if (app.got_subcommand("emit")) return translate_and_execute(line, line.emit);
  if (app.got_subcommand("explain")) return translate_and_execute(line, line.explain);
  throw UsageError("name a command: run, emit, explain or export (see --help)");
}

ExitStatus complain(std::string_view message, ExitStatus status) {
  std::cerr << "tilepp: error: " << message << '\n';
  return status;
}

}  // namespace

int run_command_line(std::span<const char* const> arguments, const Installation& installation) {
  try {
    return dispatch(arguments, installation);
  } catch (const Refused&) {
    return faulty_program;
  } catch (const UsageError& error) {
    return complain(error.what(), wrong_command_line);
  } catch (const Error& error) {
    return complain(error.message(), faulty_program);
  } catch (const std::bad_alloc&) {
    return complain("out of memory; try smaller tensors", faulty_program);
  } catch (const std::exception& error) {
    return complain(error.what(), internal_error);
  }
}

}  // namespace tilepp::frontend
