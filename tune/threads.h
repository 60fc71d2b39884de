#pragma once

#include <functional>

#include "compile/in_parallel.h"

namespace tilepp::tuning {

using compile::in_parallel;

/// Calls `work`; and on another thread `alarm`, if the work lasts over `seconds`.
void watch(double seconds, const std::function<void()>& work, const std::function<void()>& alarm);

}  // namespace tilepp::tuning
