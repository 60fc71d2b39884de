#include "ir/visit.h"

#include <unordered_set>

#include "ir/fields.h"

namespace tilepp::ir {
namespace {

using ExprVisitor = std::function<void(const Expr&)>;

template <class T, class Visit>
void for_each_field_of_type(const Stmt& stmt, const Visit& visit) {
  const auto filter = [&]<class Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, T>) visit(field);
  };
  std::visit([&](const auto& node) { for_each_field(node, filter); }, stmt->value);
}

void expressions_of(const Expr& expr, const ExprVisitor& visit) {
  if (expr) visit(expr);
}

void expressions_of(const View& view, const ExprVisitor& visit) {
  for (const ViewNode* level = view.get(); level->base; level = level->base.get()) {
    for (const Cut& cut : level->cuts)
      for (const Expr* part : {&cut.start, &cut.size, &cut.step}) expressions_of(*part, visit);
    if (level->kind == ViewNode::Kind::reshape)
      for (const Expr& extent : level->shape) visit(extent);
  }
}

void expressions_of(const Pointer& pointer, const ExprVisitor& visit) { visit(pointer.offset); }

void expressions_of(const Place& place, const ExprVisitor& visit) {
  if (const auto* element = std::get_if<Element>(&place)) {
    expressions_of(element->view, visit);
    for (const Expr& index : element->indices) visit(index);
  } else {
    expressions_of(std::get<Pointer>(place), visit);
  }
}

}  // namespace

void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    for_each_block(stmt, [&](const Block& inner) { for_each_stmt(inner, visit); });
  }
}

void for_each_block(const Stmt& stmt, const std::function<void(const Block&)>& visit) {
  for_each_field_of_type<Block>(stmt, visit);
}

void for_each_binding(const Stmt& stmt, const std::function<void(const Variable&)>& visit) {
  for_each_field_of_type<Binding<Variable>>(stmt, [&](const Variable& variable) {
    if (variable) visit(variable);
  });
}

void for_each_operand(const Stmt& stmt, const ExprVisitor& visit) {
  const auto filter = [&]<class Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, Expr> || std::is_same_v<Field, View> || std::is_same_v<Field, Place> ||
                  std::is_same_v<Field, Pointer>)
      expressions_of(field, visit);
  };
  std::visit([&](const auto& node) { for_each_field(node, filter); }, stmt->value);
}

void for_each_node(const Expr& expr, const ExprVisitor& visit) {
  visit(expr);
  const auto descend = [&](const Expr& child) { for_each_node(child, visit); };
  if (const auto* node = expr.as<Call>()) {
    for (const Expr& operand : node->operands) descend(operand);
  } else if (const auto* read = expr.as<Load>()) {
    expressions_of(read->place, descend);
  } else if (const auto* address = expr.as<AddressOf>()) {
    expressions_of(address->place, descend);
  }
}

void for_each_node(const Block& block, const ExprVisitor& visit) {
  for_each_stmt(block, [&](const Stmt& stmt) { for_each_operand(stmt, [&](auto& e) { for_each_node(e, visit); }); });
}

bool mentions(const Expr& expr, const Variable& variable) {
  bool found = false;
  for_each_node(expr, [&](const Expr& node) { found |= node.as<Variable>() && *node.as<Variable>() == variable; });
  return found;
}

std::vector<Variable> free_variables(const Block& block) {
  std::unordered_set<Variable> seen;
  for_each_stmt(block, [&](const Stmt& stmt) { for_each_binding(stmt, [&](auto& bound) { seen.insert(bound); }); });
  std::vector<Variable> variables;
  for_each_node(block, [&](const Expr& node) {
    if (const auto* variable = node.as<Variable>(); variable && seen.insert(*variable).second)
      variables.push_back(*variable);
  });
  return variables;
}

bool exits_early(const Block& block) {
  std::unordered_set<Label> inside;
  bool found = false;
  for_each_stmt(block, [&](const Stmt& stmt) {
    if (const auto* scope = stmt.as<Scope>()) inside.insert(scope->label);
    if (const auto* exit = stmt.as<Exit>()) found |= !inside.contains(exit->label);
  });
  return found;
}

}  // namespace tilepp::ir
