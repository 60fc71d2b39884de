#pragma once

// For code that treats all statements alike, by the types of their fields.

#include "ir/stmt.h"

namespace tilepp::ir {

template <class T>
concept HasFields = requires(T& node) { node.fields(); };

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = !std::is_same_v<T, Stmt>;

/// Calls `visit` on each field of `node`, in order. It opens nested records and vectors, but not blocks.
template <class T, class Visit>
void for_each_field(T& node, Visit&& visit) {
  if constexpr (HasFields<T>) {
    std::apply([&](auto&... field) { (for_each_field(field, visit), ...); }, node.fields());
  } else if constexpr (is_vector<std::remove_const_t<T>>) {
    for (auto& item : node) for_each_field(item, visit);
  } else {
    visit(node);
  }
}

}  // namespace tilepp::ir
