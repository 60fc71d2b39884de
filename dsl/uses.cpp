// What happens when a value enters the program. Only then is it known that a load is a load, and that no constant
// condition has removed it, so its checks are here too.

#include <utility>

#include "dsl/trace.h"
#include "ir/fail.h"
#include "ir/visit.h"

namespace tilepp::dsl {
namespace {

void check_bounds(const ir::Element& element, const Location& where) {
  const ir::View& view = element.view;
  if (view->buffer->space == ir::Space::global) return;
  for (int axis = 0; axis < view->rank(); ++axis) {
    const auto index = as_integer(element.indices[axis]);
    const auto extent = as_integer(view->shape[axis]);
    if (index && (*index < 0 || (extent && *index >= *extent)))
      fail(where, "index {} is outside axis {} of {}, whose shape is {}; only tensors may be indexed past their ends",
           *index, axis, describe(view), describe(view->shape));
  }
}

const ir::Element* element_of(const ir::Expr& node) {
  if (const auto* read = node.as<ir::Load>()) return std::get_if<ir::Element>(&read->place);
  if (const auto* address = node.as<ir::AddressOf>()) return std::get_if<ir::Element>(&address->place);
  return nullptr;
}

/// Looks only at what is sure to be evaluated. The reference interpreter reports the rest when it gets there.
void check_defined(const ir::Expr& expr, const Location& where) {
  if (const ir::Element* element = element_of(expr))
    for (const ir::Expr& index : element->indices) check_defined(index, where);
  if (!expr.as<ir::Call>()) return;
  const ir::Call& call = *expr.as<ir::Call>();
  for (size_t i = 0; i < (is_lazy(call.op) ? 1 : call.operands.size()); ++i) check_defined(call.operands[i], where);
  const ir::Expr& last = call.operands.back();
  const auto right = as_integer(last);
  if (!right) return;
  using enum ir::Op;
  const ir::Op op = call.op;
  if (*right == 0 && (op == div || op == mod || op == floordiv || op == floormod || op == ceildiv))
    fail(where, "integer division by zero; the divisor is the constant 0");
  const int bits = 8 * size_of(last.dtype());
  if ((op == shl || op == shr) && (*right < 0 || *right >= bits))
    fail(where, "cannot shift an {} by {}; the count must be from 0 to {}", name_of(last.dtype()), *right, bits - 1);
}

void check_node(const ir::Expr& node, const Frame& frame, const Location& where) {
  const ir::Element* element = element_of(node);
  if (element && frame.level == Level::host && node.as<ir::Load>())
    fail(where, "the host cannot read an element of `{}` directly; use T.read, which waits for the device",
         element->view->buffer->name);
  if (element && !frame.is_dead) check_bounds(*element, where);
}

bool surely_runs(const Position& position) { return !position.is_conditional && !position.frame->is_dead; }

}  // namespace

void Trace::use_at(Position& position, bool escapes, const ir::Expr& expr, const Location& where) {
  struct Use {
    Position* position;
    bool escapes;
    ir::Expr expr;
    Location where;
  };
  if (surely_runs(position)) check_defined(expr, where);
  std::vector<Use> uses = {{&position, escapes, expr, where}};
  for (size_t next = 0; next < uses.size(); ++next) {
    const Use current = uses[next];
    ir::for_each_node(current.expr, [&](const ir::Expr& node) {
      check_node(node, *current.position->frame, current.where);
      if (const ir::Element* element = element_of(node)) use(element->view);
      const auto* variable = node.as<ir::Variable>();
      if (!variable) return;
      unused_results_.erase(*variable);
      const auto found = deferred_.find(*variable);
      if (found == deferred_.end()) return;
      const auto [home, index] = found->second;
      PendingLet& let = home->lets[index];
      if ((current.escapes || home != current.position) && !std::exchange(let.escapes, true)) {
        home->escaping.push_back(index);
        if (surely_runs(*home)) check_defined(let.value, let.where);
      }
      if (!std::exchange(let.is_used, true)) uses.push_back({home, false, let.value, let.where});
    });
  }
}

void Trace::use(const ir::Expr& expr, const Location& where) { use_at(*position(where), false, expr, where); }

void Trace::keep(const ir::Expr& expr, const Location& where) { use_at(*position(where), true, expr, where); }

void Trace::use(const ir::View& view) {
  if (view_checks_.empty() || !view->base) return;
  use(view->base);
  if (auto checks = view_checks_.extract(view))
    for (const ViewCheck& entry : checks.mapped()) add_check(*entry.position, entry.require);
}

void Trace::use(const ir::Element& element, const Location& where) {
  if (!frame(where).is_dead) check_bounds(element, where);
  use(element.view);
}

void Trace::emit(const ir::Stmt& statement) {
  Position& here = *position(statement.where());
  statements_.add(stack_.back().nesting, statement.where());
  ir::for_each_operand(statement, [&](const ir::Expr& operand) { use_at(here, false, operand, statement.where()); });
  here.statements = {statement};
  advance();
}

Expr Trace::emit_atomic(const Location& where, ir::Atomic atomic) {
  const ir::Variable result = ir::make_variable("old", dtype_of(atomic.place));
  atomic.result = result;
  emit(where, std::move(atomic));
  unused_results_.insert(result);
  return handle(result, where);
}

void Trace::drop_unused_result(Position& position) {
  for (ir::Stmt& statement : position.statements) {
    const auto* atomic = statement.as<ir::Atomic>();
    if (!atomic || unused_results_.erase(atomic->result) == 0) continue;
    ir::Atomic silent = *atomic;
    silent.result = {};
    statement = ir::make(statement.where(), std::move(silent));
  }
}

void Trace::check(const ir::Expr& condition, const Message& message, const Location& where, const ir::View& view) {
  if (const auto holds = as_integer(condition)) {
    if (*holds == 0) throw Error(where, message.str());
    return;
  }
  const ir::Stmt require = ir::make(where, ir::Require{condition, message.text()});
  if (view) {
    view_checks_[view].push_back({position(where), require});
  } else {
    add_check(*position(where), require);
  }
}

void Trace::add_check(Position& position, const ir::Stmt& require) {
  ir::for_each_operand(require, [&](const ir::Expr& operand) { use_at(position, true, operand, require.where()); });
  position.checks.push_back(require);
}

}  // namespace tilepp::dsl
