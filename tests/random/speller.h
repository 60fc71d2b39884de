#pragma once

// Spells the IR's values and regions in the embedded language, whose Builder is named T.

#include <map>

#include "ir/expr.h"

namespace tilepp::fuzz {

class Speller {
 public:
  /// A C++ name for a variable or a buffer, which no other has.
  template <class Handle>
  std::string name(const Handle& handle) {
    return name_of_node(handle.get(), handle->name);
  }

  std::string value(const ir::Expr& expr);
  /// The same, where the language converts to the right dtype anyway.
  std::string argument(const ir::Expr& expr);
  /// With commas between them.
  std::string arguments(const std::vector<ir::Expr>& exprs);
  std::string region(const ir::View& view);
  std::string regions(const std::vector<ir::View>& views);
  std::string element(const ir::Place& place);

 private:
  std::string name_of_node(const void* node, const std::string& stem);
  std::string operand(const ir::Expr& expr);
  std::string call(const ir::Call& node, DType dtype);
  std::string sliced(const ir::ViewNode& view);

  std::map<const void*, std::string> names_;
  std::map<std::string, int> counts_;
};

}  // namespace tilepp::fuzz
