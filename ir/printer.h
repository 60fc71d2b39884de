#pragma once

// The IR as text, for people. Within one call, different things that share a name get suffixes: `x`, `x.1`, `x.2`.

#include "ir/lowered.h"

namespace tilepp::ir {

std::string to_string(const Expr& expr);
std::string to_string(const View& view);
/// These end with a newline.
std::string to_string(const Block& block);
std::string to_string(const Function& function);
std::string to_string(const HostProgram& program);
std::string to_string(const DeviceKernel& kernel);

/// The statement's first line, without a newline.
std::string headline(const Stmt& stmt);
/// The kind of statement, in lower case: "copy", "parallel".
std::string_view kind_of(const Stmt& stmt);

}  // namespace tilepp::ir
