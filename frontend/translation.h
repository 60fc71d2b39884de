#pragma once

// Annotated C++ to programs: the front end as a library.
//
//   Translation translation({.path = "scan.cpp", .kernels = {"row_cumsum<128>"}}, std::cerr);
//   Module cumsum = device.compile(translation.kernels().front().program);

#include <tilepp/error.h>
#include <tilepp/program.h>

#include <iosfwd>
#include <optional>
#include <vector>

namespace tilepp::frontend {

struct Request {
  std::string path;
  /// The folder that holds tilepp/annotated.h.
  std::string include_directory;
  /// Such as `name`, `space::name` or `name<128, true>`. With none, it is the file's only kernel, which
  /// `<128, true>` means too.
  std::vector<std::string> kernels;
  /// How messages speak of the place where `kernels` were given.
  std::string kernel_option = "--kernel";
  /// With no `kernels`, take every kernel that needs no template arguments.
  bool all_by_default = false;
  std::vector<std::string> clang_flags;
  /// If set, the folder of a compile_commands.json, whose flags for the file come before `clang_flags`.
  std::string build_directory;
  /// If set, it stands for the file's contents.
  std::optional<std::string> text;
  bool color = false;
  DependentLaunch dependent_launch = DependentLaunch::within_call;  ///< For every program.
};

/// The request, or the command line that it came from, is at fault, and not the program.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The program has errors, and the diagnostics have shown them.
class Refused : public std::runtime_error {
 public:
  Refused() : std::runtime_error("the source has errors") {}
};

struct TranslatedKernel {
  Program program;
  /// As in `<128, true>`; empty unless it comes from a template.
  std::string template_arguments;
};

class ParsedFile;

class Translation {
 public:
  /// Parses the file and translates only the requested kernels. Clang's diagnostics and the translator's go to
  /// `diagnostics`, which must outlive this object. Throws Refused, UsageError, or Error if a file cannot be read.
  Translation(const Request& request, std::ostream& diagnostics);
  ~Translation();

  /// In the order requested.
  const std::vector<TranslatedKernel>& kernels() const { return kernels_; }
  /// The source file, all that it includes, and the file that gave its flags.
  std::vector<std::string> dependencies() const;

  /// Shows what a later stage says of these programs as Clang would: with the source line and a caret.
  void report(const Error& error) const;
  void report(const Remark& remark) const;

 private:
  std::unique_ptr<ParsedFile> file_;
  std::vector<TranslatedKernel> kernels_;
};

}  // namespace tilepp::frontend
