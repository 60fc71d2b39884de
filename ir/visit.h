#pragma once

// Read-only traversal.

#include <functional>

#include "ir/stmt.h"

namespace tilepp::ir {

/// Calls `visit` on each statement, nested ones too, parents first.
void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit);
/// Calls `visit` on each of the statement's own blocks.
void for_each_block(const Stmt& stmt, const std::function<void(const Block&)>& visit);
/// Calls `visit` on each of the statement's own expressions, those of its places and views too.
void for_each_operand(const Stmt& stmt, const std::function<void(const Expr&)>& visit);
/// Calls `visit` on `expr` and all below it, parents first. It enters indices and views, but not buffers' shapes.
void for_each_node(const Expr& expr, const std::function<void(const Expr&)>& visit);
/// The same, for every expression anywhere in `block`.
void for_each_node(const Block& block, const std::function<void(const Expr&)>& visit);
/// Calls `visit` on each variable that the statement itself binds.
void for_each_binding(const Stmt& stmt, const std::function<void(const Variable&)>& visit);

/// Whether `block` has a statement of that kind, nested or not, that passes `test`.
template <class Kind, class Test = bool (*)(const Kind&)>
bool contains(const Block& block, Test test = [](const Kind&) { return true; }) {
  bool found = false;
  for_each_stmt(block,
                [&](const Stmt& stmt) { found = found || (stmt.as<Kind>() && std::invoke(test, *stmt.as<Kind>())); });
  return found;
}

/// Where the first statement of that kind stands, nested or not.
template <class Kind>
std::optional<Location> first_place_of(const Block& block) {
  std::optional<Location> place;
  for_each_stmt(block, [&](const Stmt& stmt) {
    if (!place && stmt.as<Kind>()) place = stmt.where();
  });
  return place;
}

bool mentions(const Expr& expr, const Variable& variable);
/// The variables that `block` uses and does not bind, in order of first use.
std::vector<Variable> free_variables(const Block& block);
/// Whether an Exit in `block` goes to a Scope outside it.
bool exits_early(const Block& block);

}  // namespace tilepp::ir
