// The host's one way to learn an element.

#include <tilepp/dsl.h>

#include "dsl/regions.h"
#include "dsl/side_effects.h"

namespace tilepp {
namespace {

bool is_plainly_inside(const ir::Element& element) {
  if (element.view->base) return false;
  for (int axis = 0; axis < element.view->rank(); ++axis) {
    const ir::Expr& index = element.indices[axis];
    if (as_integer(both(0 <= index, index < element.view->shape[axis])) != 1) return false;
  }
  return true;
}

}  // namespace

Expr Builder::read(const Element& source, Location where) {
  trace_->expect_level({dsl::Level::host}, "T.read", where);
  const ir::Element element = dsl::source_element(*trace_, source, where);
  const ir::Variable result = ir::make_variable(element.view->buffer->name + "_element", element.view->dtype);
  trace_->emit(where, ir::Read{element, result});
  const Expr value = trace_->handle(result, where);
  // `i < n && T.read(a(i))` would read whatever `i` is. That does no harm only if the read cannot fail.
  return is_plainly_inside(element) ? value : dsl::with_side_effect(value, "T.read", where);
}

}  // namespace tilepp
