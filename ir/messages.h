#pragma once

// Run-time errors that the reference interpreter and compiled kernels word alike.

#include "ir/stmt.h"

namespace tilepp::ir {

inline constexpr const char* bad_offset_message =
    "T.segments needs offsets that never fall and lie within its source, but offset {} is {}, and the next offset or "
    "the source's length is {}";

/// Says that `operation` was given an element outside its view, and goes on with `rest`.
inline Text outside_message(const std::string& operation, const Element& element, const std::string& rest) {
  Text text{std::vector<std::string>(element.indices.size() + 1, ", "), element.indices};
  text.pieces.back().clear();
  text.pieces.front() = operation + " at [";
  text.pieces.back() +=
      "] is outside " + std::string(element.view->base ? "a view of `" : "`") + element.view->buffer->name + "`" + rest;
  return text;
}

inline Text swap_outside_message(const Element& target) {
  return outside_message("T.atomic_cas", target, ", where its result would read as success; guard it");
}

inline Text read_outside_message(const Element& source) {
  return outside_message("T.read", source, "; read only an element that exists");
}

}  // namespace tilepp::ir
