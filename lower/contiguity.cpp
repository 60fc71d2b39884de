#include "lower/contiguity.h"

#include <numeric>

#include "ir/visit.h"

namespace tilepp::lower {

using namespace ir;

int contiguous_alignment(const Pointer& pointer, const Variable& index, const Lowering& lowering) {
  const Linear offset = lowering.analyzer.linear(pointer.offset);
  if (offset.factor_of(index) != size_of(pointer.dtype) / pointer.unit) return 0;
  Linear rest = offset.filtered([&](const Linear::Term& term) { return !mentions(term.atom, index); });
  if (rest.terms.size() + 1 != offset.terms.size()) return 0;
  rest.constant = offset.constant;
  const int units = static_cast<int>(std::gcd<int64_t>(lowering.analyzer.divisor(rest), 16));
  return std::gcd(units * pointer.unit, lowering.alignment_of(pointer.buffer));
}

std::unordered_set<Variable> bound_variables(const Block& block) {
  std::unordered_set<Variable> bound;
  for_each_stmt(block,
                [&](const Stmt& stmt) { for_each_binding(stmt, [&](auto& variable) { bound.insert(variable); }); });
  return bound;
}

bool is_invariant(const Expr& expr, const std::unordered_set<Variable>& bound) {
  bool invariant = !expr->reads_state;
  for_each_node(expr,
                [&](const Expr& node) { invariant &= !node.as<Variable>() || !bound.contains(*node.as<Variable>()); });
  return invariant;
}

}  // namespace tilepp::lower
