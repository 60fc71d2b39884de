#include "lower/thread/hoist_common.h"

#include <utility>

#include "ir/effects.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/thread/path_condition.h"

namespace tilepp::lower {

using namespace ir;

namespace {

bool touches_memory(const Expr& expr) {
  bool found = false;
  for_each_node(expr,
                [&](const Expr& node) { found |= node.as<Load>() && is_memory(buffer_of(node.as<Load>()->place)); });
  return found;
}

bool touches_memory(const Block& block) {
  return std::ranges::any_of(effects_of(block).buffers, [](const auto& use) { return is_memory(use.first); });
}

class CommonHoister : public Rewriter {
 public:
  CommonHoister(Variable index, int width, const Block& body, Analyzer& analyzer, Block& before)
      : index_(std::move(index)),
        width_(width),
        effects_(effects_of(body)),
        varying_(bound_variables(body)),
        analyzer_(analyzer),
        before_(before) {
    varying_.insert(index_);
    for_each_stmt(body, [&](const Stmt& stmt) {
      if (const auto* allocation = stmt.as<Allocate>()) allocated_.insert(allocation->buffer);
      if (const auto* assignment = stmt.as<Assign>()) varying_.insert(assignment->variable);
      if (const auto* let = stmt.as<Let>()) values_[let->variable] = let->value;
      if (const auto* branch = stmt.as<If>(); branch && touches_memory(Block{stmt})) note_needed(branch->condition);
      for_each_access(stmt, [&](const Place& place, unsigned) {
        if (is_memory(buffer_of(place))) note_needed(std::get<Pointer>(place).offset);
      });
    });
    for_each_node(body, [&](const Expr& node) {
      if (node.as<Call>() && is_lazy(node.as<Call>()->op) && guards_memory(*node.as<Call>()))
        note_needed(node.as<Call>()->operands[0]);
    });
  }

  Expr rewrite_expr(const Expr& expr) override {
    const auto* node = expr.as<Call>();
    if (!node || !is_lazy(node->op)) return expr->reads_state ? rewrite_operands(expr) : expr;
    std::vector<Expr> operands = {guards_memory(*node) ? condition_of(node->operands[0])
                                                       : rewrite_expr(node->operands[0])};
    for (size_t i = 1; i < node->operands.size(); ++i)
      operands.push_back(
          under(operands[0], i == 1 && node->op != Op::logical_or, [&] { return rewrite_expr(node->operands[i]); }));
    return call(node->op, std::move(operands));
  }

  Place rewrite_place(const Place& place) override {
    auto pointer = std::get<Pointer>(place);
    pointer.offset = is_memory(pointer.buffer) ? with_named_parts(pointer.offset) : pointer.offset;
    return pointer;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    where_ = stmt.where();
    if (const auto* branch = stmt.as<If>()) {
      If result{touches_memory(Block{stmt}) ? condition_of(branch->condition) : branch->condition};
      result.then_body = under(result.condition, true, [&] { return rewrite_block(branch->then_body); });
      result.else_body = under(result.condition, false, [&] { return rewrite_block(branch->else_body); });
      out.push_back(make(stmt.where(), std::move(result)));
    } else if (const auto* let = stmt.as<Let>(); let && needed_.contains(let->variable) && !let->variable->is_mutable) {
      const Expr value = rewrite_expr(let->value);
      if (!is_common(value)) return out.push_back(make(stmt.where(), Let{let->variable, value}));
      before_.push_back(make(stmt.where(), Let{let->variable, select(reached_, value, constant(0, value.dtype()))}));
      analyzer_.define(let->variable, before_.back().as<Let>()->value);
      varying_.erase(let->variable);
    } else {
      out.push_back(stmt.as<Let>() || stmt.as<Assign>() || stmt.as<Store>() || stmt.as<Atomic>() ? rewrite_fields(stmt)
                                                                                                 : stmt);
    }
    // What follows may rely on it.
    has_stopped_ |= contains<Require>({stmt}) || exits_early({stmt});
  }

 private:
  static bool guards_memory(const Call& lazy) {
    return std::any_of(lazy.operands.begin() + 1, lazy.operands.end(),
                       [](const Expr& operand) { return touches_memory(operand); });
  }

  void note_needed(const Expr& expr) {
    for_each_node(expr, [&](const Expr& node) {
      const auto* variable = node.as<Variable>();
      if (variable && needed_.insert(*variable).second && values_.contains(*variable))
        note_needed(values_.at(*variable));
    });
  }

  /// Whether it can be computed before the loop, at this point.
  bool is_common(const Expr& expr) const {
    bool is = reached_ && !has_stopped_;
    for_each_node(expr, [&](const Expr& node) {
      if (const auto* variable = node.as<Variable>()) is &= !varying_.contains(*variable);
      if (const auto* read = node.as<Load>())
        is &= !effects_.changes(buffer_of(read->place)) && !allocated_.contains(buffer_of(read->place));
    });
    return is;
  }

  /// Names the largest common parts of `expr` that read state.
  Expr with_named_parts(const Expr& expr) {
    if (!expr->reads_state) return expr;
    const auto* node = expr.as<Call>();
    const bool is_sum = node && (node->op == Op::add || node->op == Op::sub || node->op == Op::mul);
    if (!is_sum && is_common(expr)) return named(select(reached_, expr, constant(0, expr.dtype())));
    if (!node || is_lazy(node->op)) return rewrite_expr(expr);
    std::vector<Expr> operands;
    for (const Expr& operand : node->operands) operands.push_back(with_named_parts(operand));
    if (info(node->op).signature != Signature::conversion) return call(node->op, std::move(operands));
    return node->op == Op::cast ? cast(operands[0], expr.dtype()) : reinterpret(operands[0], expr.dtype());
  }

  Expr named(const Expr& value) {
    for (const Stmt& earlier : before_)
      if (earlier.as<Let>() && same(earlier.as<Let>()->value, value)) return Variable(earlier.as<Let>()->variable);
    return bind_value(where_, "common", value, before_);
  }

  Expr condition_of(const Expr& condition) {
    if (const Call* parts = as_call(condition, Op::logical_and)) {
      const Expr first = condition_of(parts->operands[0]);
      return both(first, under(first, true, [&] { return condition_of(parts->operands[1]); }));
    }
    const bool is_shared = !condition->reads_state && is_uniform(condition, index_, width_, analyzer_);
    return is_shared ? substitute(condition, {{index_, constant(0)}}) : with_named_parts(condition);
  }

  template <class Rewrite>
  std::invoke_result_t<Rewrite> under(const Expr& condition, bool holds, Rewrite rewrite) {
    return under_condition(reached_, varying_, condition, holds, rewrite);
  }

  Variable index_;
  int width_;
  Effects effects_;
  std::unordered_set<Variable> varying_;
  std::unordered_set<Buffer> allocated_;
  Analyzer& analyzer_;
  Block& before_;
  Substitution values_;
  std::unordered_set<Variable> needed_;
  Expr reached_ = truth(true);  ///< Null where that differs between the iterations.
  bool has_stopped_ = false;
  Location where_;
};

}  // namespace

Block hoist_common(const Variable& index, int width, const Block& body, Analyzer& analyzer, Block& before) {
  return CommonHoister(index, width, body, analyzer, before).rewrite_block(body);
}

}  // namespace tilepp::lower
