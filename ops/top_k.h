#pragma once

#include "ops/entries.h"

namespace tilepp::ops {

/// At host level: outputs the first `k` entries of each sorted line, where `k` is from 1 to the lines' length. It
/// selects them by their digits, from the most significant down, and sorts only those.
void top_k(Builder& T, const SortJob& job, const Expr& k);

}  // namespace tilepp::ops
