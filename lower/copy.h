#pragma once

#include "lower/lowering.h"

namespace tilepp::lower {

/// Appends the loops that carry out `copy`, whether or not its regions overlap.
void expand_copy(const Location& where, const ir::Copy& copy, Lowering& lowering, ir::Block& out);

/// The product of `extents`, or INT64_MAX if that is larger.
int64_t saturating_product(const std::vector<int64_t>& extents);

}  // namespace tilepp::lower
