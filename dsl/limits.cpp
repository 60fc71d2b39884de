#include "dsl/limits.h"

#include <algorithm>

#include "ir/fail.h"
#include "ir/limits.h"

namespace tilepp::dsl {

Nesting Nesting::in_block(std::string_view construct, const Location& where) const {
  Nesting inner = *this;
  if (++inner.depth > ir::max_nesting)
    fail(where,
         "this {} is nested more than {} deep, which is the limit; each arm of an else-if chain and each case of a "
         "switch counts as a level, so turn a long one into separate branches or a table",
         construct, ir::max_nesting);
  return inner;
}

Nesting Nesting::in_loop(std::string_view construct, int64_t unrolled_trips, const Location& where) const {
  Nesting inner = in_block(construct, where);
  if (++inner.loops > ir::max_loop_nesting)
    fail(where, "this {} is inside {} other loops, which is the limit; merge some of them", construct,
         ir::max_loop_nesting);
  if (unrolled_trips > 1) {
    constexpr int64_t too_many = ir::max_statements + 1;
    inner.copies = std::min(copies * std::min(unrolled_trips, too_many), too_many);
    inner.unrolled = where;
  }
  return inner;
}

void StatementCount::add(const Nesting& nesting, const Location& where) {
  count_ += nesting.copies;
  if (count_ <= ir::max_statements) return;
  if (nesting.copies > 1)
    fail(nesting.unrolled,
         "with this T.Unroll written out, the program has more than {} statements, which is the limit; use T.Serial",
         ir::max_statements);
  fail(where,
       "the program has more than {} statements, which is the limit; C++ that runs while tracing repeats them, so use "
       "T.Serial for a long loop",
       ir::max_statements);
}

void check_nesting(const ir::View& view, const Location& where) {
  int depth = 0;
  for (const ir::ViewNode* level = view.get(); level->base; level = level->base.get()) ++depth;
  if (depth > ir::max_view_nesting)
    fail(where,
         "this region of `{}` is made by more than {} slices and views of one another, which is the limit; slice "
         "`{}` itself",
         view->buffer->name, ir::max_view_nesting, view->buffer->name);
}

}  // namespace tilepp::dsl
