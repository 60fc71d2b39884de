#pragma once

#include "dsl/handles.h"

namespace tilepp::dsl {

/// Whether `expr` is a call that evaluates its later operands only as its first decides.
bool is_guard(const ir::Expr& expr);

/// Appends a finished position to `out`: the pending Lets that are needed, its checks, and its statements.
///
/// A Let that only one arm of a guard needs is evaluated under that arm's condition. For this, a guard whose arms name
/// pending Lets must itself be the whole value of one.
void flatten(Position& position, ir::Block& out);

}  // namespace tilepp::dsl
