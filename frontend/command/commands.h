#pragma once

// What `tilepp run`, `emit` and `export` do once the command line is read and the file is translated. Each writes its
// files only if all went well, and returns the compiler's remarks.

#include <tilepp/export.h>
#include <tilepp/runtime.h>

#include "frontend/translation.h"

namespace tilepp::frontend {

struct RunCommand {
  /// Each is `name=path`.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Each is `name=number`.
  std::vector<std::string> values;
  DeviceKind device = DeviceKind::automatic;
  std::string arch;
  uint64_t seed = DeviceOptions().seed;
  uint64_t step_limit = DeviceOptions().step_limit;
  std::string report_path;
};
std::vector<Remark> execute(const RunCommand& command, const Translation& translation);

struct EmitCommand {
  EmitOptions options;
  std::string path;  ///< Empty means standard output.
};
std::vector<Remark> execute(const EmitCommand& command, const Translation& translation);

struct ExportCommand {
  /// An empty entry of `functions` leaves that kernel its own name.
  ExportOptions options;
  std::string directory;
  std::string depfile_path;
};
std::vector<Remark> execute(const ExportCommand& command, const Translation& translation);

}  // namespace tilepp::frontend
