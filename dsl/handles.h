#pragma once

// What the public handles point to.
//
// Loads and variable reads stay inside expression trees for as long as no statement intervenes. That is how `&&` can
// guard them, and why `a(i) = v` leaves no load behind. Each value remembers the Position at which it was made; used at
// a later one, it is replaced by a variable that is bound back at its own. See dsl/bindings.h.

#include <tilepp/dsl.h>

#include <unordered_map>

#include "ir/stmt.h"

namespace tilepp::dsl {

/// Who runs a piece of code.
enum class Level : uint8_t { host, block, iteration, thread, combiner };

/// The body of the program, or of a loop, branch or combiner.
struct Frame {
  Trace* trace;                ///< Null once the frame is closed.
  std::string_view construct;  ///< As users write it: "T.Parallel".
  Location where;
  Level level;
  size_t depth;
  const Frame* level_root;  ///< The outermost frame of this level.
  bool is_dead;             ///< Known never to run, so nothing in it is out of bounds.
  bool is_conditional;      ///< Run-time values decide whether it runs.
};

/// A Let that is emitted only if some statement turns out to need it.
struct PendingLet {
  ir::Variable variable;
  ir::Expr value;
  Location where;
  bool is_used = false;
  bool escapes = false;  ///< Something other than its position's own statement needs it.
};

/// The stretch of tracing that ends with a statement. State does not change within it.
struct Position {
  std::shared_ptr<const Frame> frame;
  bool is_conditional = false;   ///< Its frame is, or an exit may skip it.
  std::vector<PendingLet> lets;  ///< In order of creation, which differs between compilers.
  std::unordered_map<const ir::ExprNode*, size_t> let_of_node;
  std::vector<size_t> escaping;  ///< In order of first use, which does not.
  ir::Block checks;              ///< The Requires that the language adds.
  ir::Block statements;
  std::optional<Location> idle_arm;  ///< The T.If just before this ends with an arm that does nothing.
};

/// The call that gave a value, if it also changed something. See dsl/side_effects.h.
struct SideEffect {
  std::string_view what;  ///< Empty if there is none.
  Location where;
  /// A value on the way from the call that a C++ variable held. While that lives, the call was an earlier statement.
  std::weak_ptr<const Value> named;
};

struct Value {
  ir::Expr expr;
  std::shared_ptr<Position> position;  ///< Null for a constant.
  Location where;
  bool is_plain_number = false;
  bool holds_pending = false;  ///< It names a pending Let of its own position.
  SideEffect side_effect;

  /// Whether `expr` is right only at its own position.
  bool is_anchored() const { return expr->reads_state || holds_pending; }
};

struct RegionNode {
  ir::View view;
  std::shared_ptr<Position> position;
  std::shared_ptr<const Frame> home;  ///< Where its buffer was allocated.
  bool is_input = false;
  bool holds_pending = false;
  /// Set for the result of T.segments, which only dsl/segments.h takes apart.
  std::shared_ptr<const RegionNode> offsets = nullptr;
  /// Set for the result of T.scaled, which only T.gemm takes apart.
  std::shared_ptr<const RegionNode> scales = nullptr;
};

// These refuse a handle that is empty.
const Value& value_of(const Expr& expr, const Location& where);
const RegionNode& node_of(const Region& region, const Location& where);

/// The trace of a handle that is in scope. `what` names the handle in the error otherwise.
Trace& trace_of(const Position& position, Callback<std::string()> what, const Location& where);
Trace& trace_of(const Region& region, const Location& where);

/// For messages: "`x`", "a slice of `x`", "(rows, 128)".
std::string describe(const ir::View& view);
std::string describe(const std::vector<ir::Expr>& shape);
std::string describe(const Frame& frame);

/// A run-time message.
class Message {
 public:
  Message& operator<<(std::string_view piece);
  Message& operator<<(const ir::Expr& value);
  Message& operator<<(const std::vector<ir::Expr>& shape);

  const ir::Text& text() const { return text_; }
  /// With each value's expression in its place.
  std::string str() const;

 private:
  ir::Text text_{{""}, {}};
};

}  // namespace tilepp::dsl
