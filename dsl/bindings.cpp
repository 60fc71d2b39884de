#include "dsl/bindings.h"

#include "ir/rewrite.h"
#include "ir/visit.h"

namespace tilepp::dsl {
namespace {

/// Makes a position's own code use the values that are saved for later anyway, so that each is read once.
class SavedValueSharer : public ir::Rewriter {
 public:
  explicit SavedValueSharer(Position& position) : position_(position) {}

  void run() {
    for (PendingLet& let : position_.lets) {
      originals_.push_back(let.value);
      if (let.is_used) let.value = rewrite_operands(let.value);
    }
    for (ir::Stmt& stmt : position_.statements) stmt = rewrite_fields(stmt);
  }

  ir::Block rewrite_block(const ir::Block& block) override { return block; }

  ir::Expr rewrite_expr(const ir::Expr& expr) override {
    const auto found = position_.let_of_node.find(expr.get());
    if (found == position_.let_of_node.end() || !position_.lets[found->second].escapes) return rewrite_operands(expr);
    return position_.lets[found->second].variable;
  }

 private:
  Position& position_;
  std::vector<ir::Expr> originals_;  ///< Keeps the keys of `let_of_node` alive.
};

/// Guards form a tree, with "always" at its root. A Let runs under the deepest guard that covers all its uses.
class LetPlacer {
 public:
  LetPlacer(const Position& position, ir::Block& out)
      : position_(position), out_(out), guard_of_(position.lets.size(), none), is_emitted_(position.lets.size()) {
    for (size_t let = 0; let < position.lets.size(); ++let) let_of_[position.lets[let].variable] = let;
  }

  void run() {
    std::vector<size_t> roots = position_.escaping;
    add_lets_of(position_.statements, roots);
    for (const size_t let : roots) guard_of_[let] = always;
    for (size_t let = guard_of_.size(); let-- > 0;)
      if (guard_of_[let] != none) spread_guard(let);
    for (const size_t let : roots) emit_let(let);
  }

 private:
  static constexpr size_t always = 0;
  static constexpr size_t none = -1;

  struct Guard {
    size_t parent;  ///< Always an earlier one.
    ir::Expr condition;
    Location where;
    ir::Expr holds;  ///< With its ancestors' conditions, once emitted.
  };

  std::vector<size_t> lets_in(const ir::Expr& expr) const {
    std::vector<size_t> lets;
    ir::for_each_node(expr, [&](const ir::Expr& node) {
      const auto* variable = node.as<ir::Variable>();
      if (const auto found = variable ? let_of_.find(*variable) : let_of_.end(); found != let_of_.end())
        lets.push_back(found->second);
    });
    return lets;
  }

  void add_lets_of(const ir::Block& statements, std::vector<size_t>& lets) const {
    for (const ir::Stmt& stmt : statements) {
      // A loop that T.Break leaves stands in a Scope, but its bounds belong to this position.
      if (const auto* scope = stmt.as<ir::Scope>()) add_lets_of(scope->body, lets);
      ir::for_each_operand(stmt, [&](const ir::Expr& operand) {
        for (const size_t let : lets_in(operand)) lets.push_back(let);
      });
    }
  }

  size_t common_guard(size_t a, size_t b) const {
    if (a == none) return b;
    while (a != b && a != always) {
      size_t& later = a > b ? a : b;
      later = guards_[later].parent;
    }
    return a;
  }

  void need(const ir::Expr& expr, size_t guard) {
    for (const size_t let : lets_in(expr)) guard_of_[let] = common_guard(guard_of_[let], guard);
  }

  void spread_guard(size_t index) {
    const PendingLet& let = position_.lets[index];
    const size_t guard = guard_of_[index];
    if (!is_guard(let.value)) return need(let.value, guard);
    const auto& [op, operands] = *let.value.as<ir::Call>();
    need(operands[0], guard);
    for (size_t arm = 1; arm < operands.size(); ++arm) {
      const bool runs_if_false = op == ir::Op::logical_or || arm == 2;
      guards_.push_back({guard, runs_if_false ? ir::negation(operands[0]) : operands[0], let.where, {}});
      need(operands[arm], guards_.size() - 1);
    }
  }

  ir::Expr emit_guard(size_t index) {
    Guard& guard = guards_[index];
    if (guard.holds) return guard.holds;
    const ir::Expr outer = emit_guard(guard.parent);
    for (const size_t let : lets_in(guard.condition)) emit_let(let);
    const ir::Variable variable = ir::make_variable("needed", boolean);
    out_.push_back(ir::make(guard.where, ir::Let{variable, ir::both(outer, guard.condition)}));
    return guard.holds = variable;
  }

  /// Depth first, on a stack of its own: a long sum is a long chain of Lets.
  void emit_let(size_t root) {
    std::vector<size_t> stack = {root};
    while (!stack.empty()) {
      const size_t index = stack.back();
      const PendingLet& let = position_.lets[index];
      if (is_emitted_[index]) {
        stack.pop_back();
        continue;
      }
      const ir::Expr needed = emit_guard(guard_of_[index]);
      std::vector<size_t> missing = lets_in(let.value);
      std::erase_if(missing, [&](size_t other) { return is_emitted_[other]; });
      stack.insert(stack.end(), missing.rbegin(), missing.rend());
      if (!missing.empty()) continue;
      const ir::Expr value = ir::select(needed, let.value, ir::constant(0, let.value.dtype()));
      out_.push_back(ir::make(let.where, ir::Let{let.variable, value}));
      is_emitted_[index] = true;
    }
  }

  const Position& position_;
  ir::Block& out_;
  std::unordered_map<ir::Variable, size_t> let_of_;
  std::vector<Guard> guards_ = {{always, {}, {}, ir::truth(true)}};
  std::vector<size_t> guard_of_;
  std::vector<bool> is_emitted_;
};

}  // namespace

bool is_guard(const ir::Expr& expr) {
  return as_call(expr, ir::Op::logical_and) || as_call(expr, ir::Op::logical_or) || as_call(expr, ir::Op::select);
}

void flatten(Position& position, ir::Block& out) {
  if (!position.escaping.empty()) SavedValueSharer(position).run();
  if (!position.lets.empty()) LetPlacer(position, out).run();
  out.insert(out.end(), position.checks.begin(), position.checks.end());
  out.insert(out.end(), position.statements.begin(), position.statements.end());
}

}  // namespace tilepp::dsl
