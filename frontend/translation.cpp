#include "frontend/translation.h"

#include <fmt/format.h>
#include <llvm/Support/CrashRecoveryContext.h>

#include <algorithm>
#include <future>

#include "frontend/ast/parsed_file.h"
#include "frontend/ast/translator.h"
#include "frontend/files.h"

namespace tilepp::frontend {
namespace {

using Severity = ParsedFile::Severity;
using Declarations = std::vector<KernelDeclaration>;

bool has_arguments(const std::string& spelling) { return spelling.find('<') != std::string::npos; }

std::string listed(const Declarations& kernels) {
  std::vector<std::string> names;
  for (const KernelDeclaration& kernel : kernels)
    names.push_back(kernel.qualified_name + (kernel.needs_arguments ? "<...>" : kernel.template_arguments));
  return fmt::to_string(fmt::join(names, ", "));
}

/// The kernel that `spelling` names. With template arguments, they are the declaration's, which then has no function.
KernelDeclaration find(const Declarations& kernels, const std::string& spelling, const Request& request) {
  const size_t bracket = std::min(spelling.find('<'), spelling.size());
  std::string name = spelling.substr(0, bracket);
  std::erase(name, ' ');
  if (name.starts_with("::")) name.erase(0, 2);
  Declarations found;
  for (const KernelDeclaration& kernel : kernels)
    if (kernel.template_arguments.empty() && (name.empty() || ("::" + kernel.qualified_name).ends_with("::" + name)))
      found.push_back(kernel);
  const auto is_inexact = [&](const KernelDeclaration& kernel) { return kernel.qualified_name != name; };
  if (!std::ranges::all_of(found, is_inexact)) std::erase_if(found, is_inexact);
  if (found.empty())
    throw UsageError(fmt::format("'{}' has no kernel '{}'; its kernels are: {}", request.path, name, listed(kernels)));
  if (found.size() > 1)
    throw UsageError(fmt::format("'{}' names several kernels: {}", name.empty() ? spelling : name, listed(found)));
  if (name.empty()) name = found.front().qualified_name;

  KernelDeclaration kernel = found.front();
  kernel.template_arguments = spelling.substr(bracket);
  if (kernel.function && has_arguments(spelling))
    throw UsageError(fmt::format("the kernel '{0}' is no template; write {1} {0}", name, request.kernel_option));
  if (kernel.needs_arguments && !has_arguments(spelling))
    throw UsageError(fmt::format("the kernel '{0}' is a template; give its arguments, as in {1} '{0}<...>'", name,
                                 request.kernel_option));
  return kernel;
}

Declarations requested_of(const Declarations& kernels, const Request& request) {
  if (kernels.empty())
    throw Error({}, fmt::format("'{}' has no kernel; mark a function with TILEPP_KERNEL", request.path));
  Declarations chosen;
  for (const std::string& spelling : request.kernels) chosen.push_back(find(kernels, spelling, request));
  if (!chosen.empty()) return chosen;

  // A template that the file instantiates itself stands for those instances.
  const auto is_instantiated = [&](const KernelDeclaration& kernel) {
    return !kernel.function && std::ranges::any_of(kernels, [&](const KernelDeclaration& other) {
      return other.function && other.qualified_name == kernel.qualified_name;
    });
  };
  std::ranges::remove_copy_if(kernels, std::back_inserter(chosen), is_instantiated);
  if (chosen.size() > 1 && !request.all_by_default)
    throw UsageError(fmt::format("'{}' has several kernels; choose one with {}: {}", request.path,
                                 request.kernel_option, listed(chosen)));
  for (const KernelDeclaration& kernel : chosen)
    if (kernel.needs_arguments) find(kernels, kernel.qualified_name, request);
  return chosen;
}

struct Selection {
  std::unique_ptr<ParsedFile> file;
  Declarations kernels;
};

/// Clang instantiates a template only while it parses. So a file is parsed twice if it must be read to learn which
/// templates are wanted.
Selection select_kernels(const Request& request, std::ostream& diagnostics) {
  const std::string text = request.text ? *request.text : read_file(request.path);
  const auto parse = [&](const std::vector<std::string>& instances) {
    return std::make_unique<ParsedFile>(request, text, instances, diagnostics);
  };
  if (!request.kernels.empty() && std::ranges::all_of(request.kernels, has_arguments)) {
    Selection guess{parse(request.kernels)};
    for (size_t i = 0; i < request.kernels.size() && !guess.file->has_errors(); ++i)
      guess.kernels.push_back(guess.file->instance(i));
    if (!guess.file->has_errors()) return guess;
  }

  Selection selection{parse({})};
  if (selection.file->has_errors()) return selection;
  const Declarations chosen = requested_of(selection.file->kernels(), request);
  if (std::ranges::all_of(chosen, &KernelDeclaration::function)) return {std::move(selection.file), chosen};
  std::vector<std::string> instances;
  for (const KernelDeclaration& kernel : chosen) {
    const bool takes_defaults = !kernel.function && kernel.template_arguments.empty();
    instances.push_back(kernel.qualified_name + (takes_defaults ? "<>" : kernel.template_arguments));
  }
  selection.file = parse(instances);
  if (selection.file->has_errors() && selection.file->has_misspelled_instance()) {
    selection.file->release_diagnostics();
    throw UsageError(fmt::format("the arguments in {} do not fit the template", request.kernel_option));
  }
  for (size_t i = 0; i < instances.size() && !selection.file->has_errors(); ++i)
    selection.kernels.push_back(selection.file->instance(i));
  return selection;
}

Program translate_or_refuse(const KernelDeclaration& kernel, ParsedFile& file) {
  Translator translator(kernel.function);
  const auto show_warnings = [&] {
    for (const Remark& warning : translator.warnings()) file.report(Severity::warning, warning.where, warning.message);
  };
  try {
    Program program = translator.translate();
    show_warnings();
    return program;
  } catch (const Error& error) {
    show_warnings();
    file.report(Severity::error, error.where(), error.message());
    for (const Remark& note : translator.call_notes()) file.report(Severity::note, note.where, note.message);
    throw Refused();
  }
}

}  // namespace

Translation::Translation(const Request& request, std::ostream& diagnostics) {
  std::packaged_task<void()> work([&] {
    Selection selection = select_kernels(request, diagnostics);
    file_ = std::move(selection.file);
    file_->release_diagnostics();
    if (file_->has_errors()) throw Refused();
    for (const KernelDeclaration& kernel : selection.kernels)
      kernels_.push_back(
          {translate_or_refuse(kernel, *file_).with(request.dependent_launch), kernel.template_arguments});
  });
  // Clang and the translator both recurse once for each operator of a long expression.
  constexpr unsigned stack_bytes = 1U << 30;
  llvm::CrashRecoveryContext().RunSafelyOnThread([&] { work(); }, stack_bytes);
  work.get_future().get();
}

Translation::~Translation() = default;

std::vector<std::string> Translation::dependencies() const { return file_->dependencies(); }

void Translation::report(const Error& error) const { file_->report(Severity::error, error.where(), error.message()); }

void Translation::report(const Remark& remark) const { file_->report(Severity::remark, remark.where, remark.message); }

}  // namespace tilepp::frontend
