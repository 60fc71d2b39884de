#pragma once

// How candidates share a budget of the GPU's time.

#include <optional>

#include "runtime/stopwatch.h"

namespace tilepp::tuning {

/// Times that many runs of a contender. Nothing if it failed, and it is then not asked for again.
using TimeBatch = std::function<std::optional<runtime::Laps>(size_t contender, int runs)>;

/// Each contender's median microseconds, or nothing if it failed. A GPU's clock rises as it wakes and falls as it heats
/// up, so after a warm-up they take many short turns.
std::vector<std::optional<double>> race(size_t contenders, double seconds, const TimeBatch& time_batch,
                                        const std::function<void(size_t done, size_t total)>& progress);

}  // namespace tilepp::tuning
