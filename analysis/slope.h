#pragma once

#include "ir/stmt.h"

namespace tilepp::lower {

/// Along one axis of a grid, the trips of the blocks' loops only rise, or only fall.
struct Slope {
  size_t axis;
  bool rises;
};

/// For the first such axis. It is an estimate, for ordering work: it takes unknown factors to be positive.
std::optional<Slope> slope_of_work(const ir::Kernel& kernel);

}  // namespace tilepp::lower
