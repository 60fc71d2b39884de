#pragma once

// Whether two programs are the same program, however they were spelled.

#include "ir/function.h"

namespace tilepp::ir {

/// Nothing if the functions are equal up to names and locations. Otherwise the first place where they differ, as text.
std::optional<std::string> first_difference(const Function& a, const Function& b);

/// A function with the same meaning, without the marks of how it was written down: which values got names, which
/// variables were declared mutable, and which scopes and values are never used. It is for comparing, not for compiling.
Function canonicalize(const Function& function);

}  // namespace tilepp::ir
