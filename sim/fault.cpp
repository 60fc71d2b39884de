#include "sim/fault.h"

namespace tilepp::sim {

void throw_fault(FaultKind kind, fmt::string_view format, fmt::format_args arguments) {
  throw FaultError({.kind = kind, .message = fmt::vformat(format, arguments)});
}

std::string SourceLine::text() const { return line == 0 ? "an unknown line" : fmt::format("{}:{}", file, line); }

void SourceLine::attach_to(FaultError& error) const {
  if (error.fault.line != 0) return;
  error.fault.file = file;
  error.fault.line = line;
}

}  // namespace tilepp::sim
