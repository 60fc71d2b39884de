#include <algorithm>
#include <span>
#include <unordered_set>

#include "ir/effects.h"
#include "ir/equality.h"
#include "ir/fields.h"
#include "ir/rewrite.h"
#include "ir/visit.h"

namespace tilepp::ir {
namespace {

/// Inlining a chain of values that each use the last one twice would double the tree at each link.
constexpr int max_inlined_size = 1000;

using Variables = std::unordered_set<Variable>;

void add_variables(const Expr& expr, Variables& found) {
  for_each_node(expr, [&](const Expr& node) {
    if (const auto* variable = node.as<Variable>()) found.insert(*variable);
  });
}

void add_view_variables(const View& view, Variables& found) {
  for (const ViewNode* level = view.get(); level->base; level = level->base.get()) {
    for (const Expr& extent : level->shape) add_variables(extent, found);
    for (const Cut& cut : level->cuts) {
      add_variables(cut.start, found);
      if (cut.size) add_variables(cut.step, found);
    }
  }
}

/// How a block uses its names.
struct Usage {
  Variables read;
  Variables pinned;  ///< Read where the IR allows no load and no mutable variable.
  Variables assigned;
  std::unordered_map<Variable, int> operand_counts;
  std::unordered_set<Label> exited;

  explicit Usage(const Block& block) {
    for_each_stmt(block, [&](const Stmt& stmt) { add(stmt); });
    read.insert(pinned.begin(), pinned.end());
  }

 private:
  void add(const Stmt& stmt) {
    const bool has_bounds = stmt.as<For>() || stmt.as<Kernel>() || stmt.as<Parallel>();
    for_each_operand(stmt, [&](const Expr& operand) {
      add_variables(operand, has_bounds ? pinned : read);
      for_each_node(operand, [&](const Expr& node) {
        if (const auto* variable = node.as<Variable>()) ++operand_counts[*variable];
      });
    });
    for_each_access(stmt, [&](const Place& place, unsigned /*mask*/) {
      if (const auto* element = std::get_if<Element>(&place)) add_view_variables(element->view, pinned);
    });
    std::visit([&](const auto& node) { add_regions(node); }, stmt->value);
    if (const auto* allocate = stmt.as<Allocate>())
      for (const Expr& extent : allocate->buffer->shape) add_variables(extent, pinned);
    if (const auto* assign = stmt.as<Assign>()) assigned.insert(assign->variable);
    if (const auto* ptx = stmt.as<Ptx>()) {
      assigned.insert(ptx->outputs.begin(), ptx->outputs.end());
      read.insert(ptx->outputs.begin(), ptx->outputs.end());
    }
    if (const auto* exit = stmt.as<Exit>()) exited.insert(exit->label);
  }

  template <class Node>
  void add_regions(const Node& node) {
    for_each_field(node, [&]<class Field>(const Field& field) {
      if constexpr (std::is_same_v<Field, View>) add_view_variables(field, pinned);
    });
    if constexpr (requires { node.combiner; }) {
      for_each_node(node.combiner.body, [&](const Expr& expr) { add_variables(expr, pinned); });
      for (const Expr& result : node.combiner.results) add_variables(result, pinned);
    }
  }
};

bool may_change(const Stmt& stmt, const Usage& usage, const Expr& value) {
  const Effects effects = effects_of({stmt});
  bool changes = effects.unknown || effects.acquires || effects.releases || effects.synchronizes;
  for_each_node(value, [&](const Expr& node) {
    if (const auto* read = node.as<Load>()) changes |= effects.changes(buffer_of(read->place));
    if (const auto* variable = node.as<Variable>()) changes |= usage.assigned.contains(*variable);
  });
  return changes;
}

/// Whether `value` still gives what it gave before `rest`, at each use of `variable` there.
bool holds_at_each_use(const Variable& variable, const Expr& value, std::span<const Stmt> rest) {
  bool stale = false;
  for (const Stmt& stmt : rest) {
    const Usage usage({stmt});
    if (stale && usage.read.contains(variable)) return false;
    if (stale || !may_change(stmt, usage, value)) continue;
    stale = true;
    // A statement evaluates its own operands before it has any effect.
    const bool repeats = !stmt.as<If>() && !stmt.as<Scope>();
    bool holds = true;
    for_each_block(stmt, [&](const Block& inner) {
      holds &= repeats ? !Usage(inner).read.contains(variable) : holds_at_each_use(variable, value, inner);
    });
    if (!holds) return false;
  }
  return true;
}

/// Drops the exits to `label` that are the last thing that `block` does.
Block without_final_exits(Block block, const Label& label) {
  if (block.empty()) return block;
  const Stmt last = block.back();
  if (const auto* exit = last.as<Exit>(); exit && exit->label == label) block.pop_back();
  if (const auto* branch = last.as<If>()) {
    If trimmed{branch->condition, without_final_exits(branch->then_body, label),
               without_final_exits(branch->else_body, label)};
    block.back() = make(last.where(), std::move(trimmed));
  }
  return block;
}

/// One round of every rule. A round may give the next one more to do.
class Canonicalizer : public Rewriter {
 public:
  Canonicalizer(const Block& body, bool moves_loads) : usage_(body), moves_loads_(moves_loads) {}

  Expr rewrite_expr(const Expr& expr) override {
    const auto* variable = expr.as<Variable>();
    return variable && values_.contains(*variable) ? values_.at(*variable) : rewrite_operands(expr);
  }

  Block rewrite_block(const Block& block) override {
    Block out;
    for (auto at = block.begin(); at != block.end(); ++at) {
      if (const auto* let = at->as<Let>(); let && !usage_.assigned.contains(let->variable)) {
        rewrite_value(*let, at->where(), {at + 1, block.end()}, out);
      } else {
        simplify(rewrite_fields(*at), out);
      }
      if (!out.empty() && out.back().as<Exit>()) break;
    }
    return out;
  }

 protected:
  using Rewriter::bind;
  using Rewriter::use;

  Buffer bind(const Buffer& buffer) override {
    std::vector<Expr> shape = buffer->shape;
    for (Expr& extent : shape) extent = rewrite_expr(extent);
    if (std::ranges::equal(shape, buffer->shape, {}, &Expr::get, &Expr::get)) return buffer;
    return buffers_[buffer] = make_buffer(buffer->name, buffer->space, buffer->dtype, std::move(shape), buffer->where);
  }
  Buffer use(const Buffer& buffer) override { return buffers_.contains(buffer) ? buffers_.at(buffer) : buffer; }

 private:
  void rewrite_value(const Let& let, const Location& where, std::span<const Stmt> rest, Block& out) {
    if (!usage_.read.contains(let.variable)) return;
    const Expr value = rewrite_expr(let.value);
    const bool movable = !value->reads_state || (moves_loads_ && !usage_.pinned.contains(let.variable) &&
                                                 holds_at_each_use(let.variable, value, rest));
    const auto uses = usage_.operand_counts.find(let.variable);
    const bool is_used_once = uses != usage_.operand_counts.end() && uses->second == 1;
    if (movable && (is_used_once || value->size <= max_inlined_size)) {
      values_[let.variable] = value;
      return;
    }
    Variable variable = let.variable;
    if (variable->is_mutable) values_[let.variable] = variable = make_variable(variable->name, variable->dtype);
    out.push_back(make(where, Let{variable, value}));
  }

  void simplify(const Stmt& stmt, Block& out) const {
    const auto splice = [&](const Block& body) { out.insert(out.end(), body.begin(), body.end()); };
    if (const auto* scope = stmt.as<Scope>()) {
      if (!usage_.exited.contains(scope->label)) return splice(scope->body);
      return out.push_back(make(stmt.where(), Scope{scope->label, without_final_exits(scope->body, scope->label)}));
    }
    if (const auto* branch = stmt.as<If>()) {
      if (const auto known = as_integer(branch->condition))
        return splice(*known ? branch->then_body : branch->else_body);
      if (branch->then_body.empty() && branch->else_body.empty()) return;
      const Call* negated = as_call(branch->condition, Op::logical_not);
      if (negated)
        return out.push_back(make(stmt.where(), If{negated->operands[0], branch->else_body, branch->then_body}));
    }
    if (const auto* atomic = stmt.as<Atomic>(); atomic && atomic->result && !usage_.read.contains(atomic->result)) {
      Atomic unnamed = *atomic;
      unnamed.result = {};
      return out.push_back(make(stmt.where(), std::move(unnamed)));
    }
    out.push_back(stmt);
  }

  Usage usage_;
  bool moves_loads_;
  Substitution values_;
  std::unordered_map<Buffer, Buffer> buffers_;
};

}  // namespace

Function canonicalize(const Function& function) {
  Function current = function;
  // Loads move only when nothing else does, so that it does not matter which values between them had names.
  for (bool moves_loads = false;;) {
    Function next = current;
    next.body = Canonicalizer(current.body, moves_loads).rewrite_block(current.body);
    const bool settled = !first_difference(current, next);
    if (settled && moves_loads) return next;
    moves_loads = settled;
    current = std::move(next);
  }
}

}  // namespace tilepp::ir
