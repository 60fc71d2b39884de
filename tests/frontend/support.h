#pragma once

#include "frontend/translation.h"

namespace tilepp::frontend {

/// Two lines: the annotated header, its namespace, and the Dims M and N.
extern const std::string preamble;

/// A request for the checkout's file at `path`, under Clang's warnings.
Request file_request(const std::string& path, std::vector<std::string> kernels = {});
/// A request for `preamble + code`, as the file "kernel.cpp".
Request snippet_request(const std::string& code, std::vector<std::string> kernels = {});

/// The programs. Any diagnostic fails the test.
std::vector<Program> programs_of(const Request& request);
/// All that the translation prints, whether it succeeds or not.
std::string diagnostics_of(const Request& request);

}  // namespace tilepp::frontend
