// How the simulator's parts report a fault. The driver layer turns it into a CUresult.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>

#include "sim/simulator.h"

namespace tilepp::sim {

struct FaultError : std::exception {
  explicit FaultError(Fault thrown) : fault(std::move(thrown)) {}
  const char* what() const noexcept override { return fault.message.c_str(); }
  Fault fault;
};

[[noreturn]] void throw_fault(FaultKind kind, fmt::string_view format, fmt::format_args arguments);

// Throws without a location: whoever knows the current instruction adds it.
template <class... Args>
[[noreturn]] void fail(FaultKind kind, fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_fault(kind, format, fmt::make_format_args(arguments...));
}

struct SourceLine {
  std::string file;
  int line = 0;

  std::string text() const;
  // Gives `error` this location, unless it has one.
  void attach_to(FaultError& error) const;
};

}  // namespace tilepp::sim
