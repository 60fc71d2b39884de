#include <fmt/format.h>
#include <tilepp/signature.h>

#include <algorithm>
#include <set>

#include "frontend/command/commands.h"
#include "frontend/command/npy.h"
#include "frontend/command/numbers.h"
#include "frontend/command/report.h"
#include "frontend/files.h"
#include "runtime/progress_line.h"
#include "runtime/shapes.h"

namespace tilepp::frontend {
namespace {

using Role = ParameterInfo::Role;
using Assignments = std::map<std::string, std::string>;

template <class... Args>
[[noreturn]] void misuse(fmt::format_string<Args...> text, Args&&... args) {
  throw UsageError(fmt::format(text, std::forward<Args>(args)...));
}

std::vector<std::string> names_of(const std::vector<ParameterInfo>& parameters, const std::set<Role>& roles) {
  std::vector<std::string> names;
  for (const ParameterInfo& parameter : parameters)
    if (roles.contains(parameter.role)) names.push_back(parameter.name);
  return names;
}

Assignments parse_assignments(std::string_view flag, const std::vector<std::string>& texts,
                              const std::vector<std::string>& known) {
  Assignments assignments;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size())
      misuse("{} takes NAME={}, and got '{}'", flag, flag == "--set" ? "NUMBER" : "FILE.npy", text);
    const std::string name = text.substr(0, equals);
    if (known.empty()) misuse("this kernel takes no {}, and got '{}'", flag, text);
    if (std::ranges::count(known, name) == 0)
      misuse("{} names '{}', but for this kernel it takes: {}", flag, name, fmt::join(known, ", "));
    if (!assignments.emplace(name, text.substr(equals + 1)).second) misuse("{} names '{}' twice", flag, name);
  }
  return assignments;
}

Number number_from(const std::string& name, const std::string& text) {
  const std::optional<ir::Scalar> value = parse_number(text);
  if (!value) misuse("--set {}={} is not a number; write it like 3, -0.5, 1e-6 or true", name, text);
  if (is_float(value->dtype)) return value->to_double();
  return value->dtype == u64 ? Number(value->bits) : Number(value->integer());
}

/// What the command line gives each parameter and dim.
struct Bindings {
  Assignments inputs;
  Assignments outputs;
  std::map<std::string, Number> values;
};

Bindings bind(const RunCommand& command, const Program& program, const std::vector<ParameterInfo>& parameters) {
  const std::vector<std::string> inputs = names_of(parameters, {Role::input, Role::inout});
  const std::vector<std::string> scalars = names_of(parameters, {Role::scalar});
  std::vector<std::string> settable = scalars;
  std::ranges::copy(dims_of(program), std::back_inserter(settable));

  Bindings bindings{parse_assignments("--in", command.inputs, inputs),
                    parse_assignments("--out", command.outputs, names_of(parameters, {Role::output, Role::inout}))};
  for (const auto& [name, text] : parse_assignments("--set", command.values, settable))
    bindings.values[name] = number_from(name, text);
  for (const std::string& name : inputs)
    if (!bindings.inputs.contains(name)) misuse("the input '{0}' has no data; add --in {0}=FILE.npy", name);
  for (const std::string& name : scalars)
    if (!bindings.values.contains(name)) misuse("the scalar '{0}' has no value; add --set {0}=NUMBER", name);
  return bindings;
}

/// A fault in the file is shown at the parameter that it is for.
Array load(const ParameterInfo& parameter, const std::string& path) {
  try {
    return parse_npy(read_file(path), parameter.dtype, fmt::format("'{}'", path));
  } catch (const Error& error) {
    throw Error(parameter.where, fmt::format("input '{}': {}", parameter.name, error.message()));
  }
}

std::map<std::string, Tensor> make_tensors(const Device& device, const Program& program,
                                           const std::vector<ParameterInfo>& parameters, const Bindings& bindings) {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, Shape> given;
  for (const ParameterInfo& parameter : parameters) {
    if (!bindings.inputs.contains(parameter.name)) continue;
    const Array array = load(parameter, bindings.inputs.at(parameter.name));
    const Tensor tensor = device.empty(array.shape, array.dtype, parameter.where);
    tensor.write(array.bytes.data(), array.dtype);
    tensors.emplace(parameter.name, tensor);
    given.emplace(parameter.name, array.shape);
  }
  const std::vector<Shape> shapes = infer_shapes(program, given, bindings.values);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].role != Role::output) continue;
    const Tensor tensor = device.empty(shapes[i], parameters[i].dtype, parameters[i].where);
    tensor.poison();
    tensors.emplace(parameters[i].name, tensor);
  }
  return tensors;
}

std::string npy_of(const Tensor& tensor) {
  Array array{tensor.dtype(), tensor.shape(),
              std::string(runtime::byte_size(tensor.shape(), tensor.dtype(), {}), '\0')};
  tensor.read(array.bytes.data(), array.dtype);
  return format_npy(array);
}

}  // namespace

FileUses files_of(const RunCommand& command) {
  const auto add = [](const char* option, const std::vector<std::string>& assignments, std::vector<FileUse>& uses) {
    // One without a path is refused when the parameters are bound.
    for (const std::string& text : assignments)
      if (const size_t equals = text.find('='); equals != std::string::npos && equals + 1 < text.size())
        uses.push_back({option, text.substr(equals + 1), text.substr(0, equals)});
  };
  FileUses files;
  add("--in", command.inputs, files.inputs);
  add("--out", command.outputs, files.outputs);
  if (!command.report_path.empty()) files.outputs.push_back({"--report", command.report_path});
  return files;
}

Run run_program(const RunCommand& command, const Program& program, const LaunchOptions& options) {
  const std::vector<ParameterInfo> parameters = parameters_of(program);
  const Bindings bindings = bind(command, program, parameters);

  runtime::ProgressLine progress(stderr);
  const Device device = Device::open({.kind = command.device,
                                      .arch = command.arch,
                                      .print = command.print,
                                      .seed = command.seed,
                                      .progress = [&](const Progress& done) { progress.update(done); },
                                      .step_limit = command.step_limit});
  const Module module = device.compile(program);
  const std::map<std::string, Tensor> tensors = make_tensors(device, program, parameters, bindings);

  std::vector<Argument> arguments;
  for (const ParameterInfo& parameter : parameters) {
    if (parameter.role == Role::scalar) {
      arguments.emplace_back(bindings.values.at(parameter.name), parameter.where);
    } else {
      arguments.emplace_back(tensors.at(parameter.name), parameter.where);
    }
  }
  module.launch(arguments, options, Location{});
  device.synchronize();
  progress.erase();

  std::vector<OutputFile> files;
  for (const auto& [name, path] : bindings.outputs) files.push_back({path, npy_of(tensors.at(name))});
  if (!command.report_path.empty()) files.push_back({command.report_path, report_json(*options.report)});
  return {std::move(files), module.remarks()};
}

std::vector<Remark> execute(const RunCommand& command, const Translation& translation) {
  check_overwrites(files_of(command), translation);
  std::vector<LaunchReport> launches;
  Run run = run_program(command, translation.kernels().front().program,
                        {.report = command.report_path.empty() ? nullptr : &launches});
  write_files(run.files);
  return std::move(run.remarks);
}

}  // namespace tilepp::frontend
