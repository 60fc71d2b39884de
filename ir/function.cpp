#include "ir/function.h"

#include <algorithm>

#include "ir/fail.h"
#include "ir/visit.h"

namespace tilepp {

bool ir::Function::may_be_negative(const Variable& dim) const {
  bool is_stride = false;
  for (const Parameter& parameter : parameters) {
    if (!parameter.tensor) continue;
    if (std::ranges::any_of(parameter.tensor->shape, [&](const Expr& extent) { return mentions(extent, dim); }))
      return false;
    is_stride |= std::ranges::any_of(parameter.tensor->strides, [&](const Expr& stride) { return same(stride, dim); });
  }
  return is_stride;
}

const ir::Function& Program::function() const {
  if (!function_) fail({}, "this Program is empty; assign it one from Builder::finish before its use");
  return *function_;
}

const std::string& Program::name() const { return function().name; }

Program Program::with(DependentLaunch dependent_launch) const {
  auto changed = std::make_shared<ir::Function>(function());
  changed->dependent_launch = dependent_launch;
  return Program(std::move(changed));
}

}  // namespace tilepp
