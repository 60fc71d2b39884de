#pragma once

// Makes, reads and writes C++ objects, by calling the Builder.

#include <string>

#include "frontend/value.h"

namespace tilepp::frontend {

/// How an object is to be kept.
struct Storage {
  /// A value with a name is computed once, where it is declared. A temporary has none.
  std::string name;
  bool is_mutable = false;

  Storage part(std::string_view suffix) const;
};

class Memory {
 public:
  explicit Memory(Builder& builder) : builder_(builder) {}

  /// A new object that holds `value`.
  Value create(const Value& value, const Storage& storage, const Location& where);
  /// The object's value now.
  Value read(const Value& object, const Location& where);
  void write(const Value& object, const Value& value, const Location& where);

  /// Calls each arm that the condition leaves possible, inside a run-time branch if both are.
  void branch(const Expr& condition, Callback<void()> if_true, Callback<void()> if_false, const Location& where);

  /// Only a kernel has local memory. On the host, an array is so many variables.
  bool in_kernel = false;
  /// Counts reads of what can change, so that a caller can tell whether an expression is invariant.
  int state_reads = 0;

 private:
  Value create_aggregate(const Aggregate& aggregate, const Storage& storage, const Location& where);
  void clear(const Value& object, const Location& where);
  void write_pointer(const Pointer& pointer, const Value& value, const Location& where);

  Builder& builder_;
};

/// `condition ? first : second`, for values that have been read.
Value select(const Expr& condition, const Value& first, const Value& second, const Location& where);

}  // namespace tilepp::frontend
