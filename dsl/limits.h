#pragma once

// Refuses a program as soon as it outgrows ir/limits.h.

#include "ir/expr.h"

namespace tilepp::dsl {

/// What surrounds a place in a program.
struct Nesting {
  int depth = 0;
  int loops = 0;
  int64_t copies = 1;  ///< Of each statement here, once unrolled loops are written out.
  Location unrolled;   ///< The innermost of those loops.

  Nesting in_block(std::string_view construct, const Location& where) const;
  /// `unrolled_trips` is 1 for a loop that stays one.
  Nesting in_loop(std::string_view construct, int64_t unrolled_trips, const Location& where) const;
};

class StatementCount {
 public:
  void add(const Nesting& nesting, const Location& where);

 private:
  int64_t count_ = 0;
};

void check_nesting(const ir::View& view, const Location& where);

}  // namespace tilepp::dsl
