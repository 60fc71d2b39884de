#pragma once

#include "tests/random/generate.h"

namespace tilepp::fuzz {

enum class Mode : uint8_t {
  run,    ///< The simulator must agree with the reference interpreter, and find no fault.
  lower,  ///< The program must get as far as CUDA text, which is much quicker.
};

struct Verdict {
  enum class Kind : uint8_t {
    passed,
    too_large,  ///< It needs more shared memory than there is.
    invalid,    ///< The Builder or the reference interpreter refuses it.
    threw,
    differs,
  };
  Kind kind = Kind::passed;
  std::string message = {};

  bool failed() const { return kind > Kind::too_large; }
};

Verdict check(const Recipe& recipe, Mode mode);

/// Drops steps from a failing recipe for as long as it fails in the same way.
Recipe shrink(Recipe recipe, Mode mode, Verdict::Kind failure);

}  // namespace tilepp::fuzz
