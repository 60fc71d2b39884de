#pragma once

// Device-wide copy and fill, traced at host level.

#include <tilepp/dsl.h>

namespace tilepp::ops {

/// The regions do not overlap. Elements outside `source` read as `outside`.
void copy(Builder& T, const Region& source, const Region& destination, const Expr& outside);
void fill(Builder& T, const Region& destination, const Expr& value);

}  // namespace tilepp::ops
