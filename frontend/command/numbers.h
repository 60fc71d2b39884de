#pragma once

// Numbers that come from outside the program: in arrays, and on the command line.

#include "ir/scalar.h"

namespace tilepp::frontend {

/// `value` as a `dtype`. Floats round; an integer or boolean dtype takes only what it holds exactly.
std::optional<ir::Scalar> fit(ir::Scalar value, DType dtype);

/// An integer, a float, `true` or `false`, if that is all of `text`.
std::optional<ir::Scalar> parse_number(std::string_view text);

}  // namespace tilepp::frontend
