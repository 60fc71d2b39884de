#pragma once

// One run of Clang over a source file, behind an interface that needs none of Clang's headers.

#include "frontend/translation.h"

namespace clang {
class FunctionDecl;
}

namespace tilepp::frontend {

/// A function, or a function template, that is marked TILEPP_KERNEL.
struct KernelDeclaration {
  std::string name;
  std::string qualified_name;
  /// For an explicit instantiation or specialization.
  std::string template_arguments;
  /// Null for a template.
  const clang::FunctionDecl* function = nullptr;
  /// For a template: whether some parameter has no default.
  bool needs_arguments = false;
};

class ParsedFile {
 public:
  enum class Severity : uint8_t { note, remark, warning, error };

  /// Parses `text` as the request's file, and instantiates each of `instances`, which are spelled `name<...>`.
  ParsedFile(const Request& request, const std::string& text, const std::vector<std::string>& instances,
             std::ostream& diagnostics);
  ~ParsedFile();

  bool has_errors() const;
  /// Whether the first error is in how one of the `instances` is spelled, and not in the file.
  bool has_misspelled_instance() const;
  /// Clang's diagnostics are held back until this call, because a parse may be only a trial.
  void release_diagnostics();
  void report(Severity severity, const Location& where, const std::string& message);

  /// In the order of the source.
  std::vector<KernelDeclaration> kernels() const;
  /// Throws a UsageError if it is no kernel.
  KernelDeclaration instance(size_t position) const;
  std::vector<std::string> dependencies() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilepp::frontend
