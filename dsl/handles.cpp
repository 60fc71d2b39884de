#include "dsl/handles.h"

#include "dsl/trace.h"
#include "dsl/values.h"
#include "ir/fail.h"
#include "ir/printer.h"

namespace tilepp::dsl {

const Value& value_of(const Expr& expr, const Location& where) {
  if (!expr.node()) fail(where, "this Expr is empty; assign it a value before its use");
  return *expr.node();
}

Location origin_of(const Value* value) { return value ? value->where : Location(); }

const RegionNode& node_of(const Region& region, const Location& where) {
  if (!region.node()) fail(where, "this Region is empty; assign it a tensor or a tile before its use");
  if (region.node()->offsets)
    fail(where, "T.segments gives only a source for a scan, a reduction or T.sort; use {} itself here",
         describe(region.node()->view));
  if (region.node()->scales)
    fail(where, "T.scaled gives only an operand of T.gemm; use {} itself here", describe(region.node()->view));
  return *region.node();
}

Trace& trace_of(const Position& position, Callback<std::string()> what, const Location& where) {
  const Frame& frame = *position.frame;
  if (frame.trace) return *frame.trace;
  if (frame.depth == 0)
    fail(where, "{} belongs to a Builder that has finished; handles work only in the program that made them", what());
  fail(
      where,
      "{} is used outside its scope, {}; make it before that, and use T.alloc_var for a value that must outlive a loop "
      "or branch",
      what(), describe(frame));
}

Trace& trace_of(const Region& region, const Location& where) {
  const RegionNode& node = node_of(region, where);
  return trace_of(*node.position, [&] { return describe(node.view); }, where);
}

std::string describe(const ir::View& view) {
  constexpr std::string_view prefixes[] = {"", "a slice of ", "a view of ", "a transpose of "};
  return fmt::format("{}`{}`", prefixes[static_cast<int>(view->kind)], view->buffer->name);
}

std::string describe(const std::vector<ir::Expr>& shape) { return (Message() << shape).str(); }

std::string describe(const Frame& frame) { return fmt::format("the {} at line {}", frame.construct, frame.where.line); }

Message& Message::operator<<(std::string_view piece) {
  text_.pieces.back() += piece;
  return *this;
}

Message& Message::operator<<(const ir::Expr& value) {
  text_.values.push_back(is_storage_only(value.dtype()) ? cast(value, promoted(value.dtype())) : value);
  text_.pieces.emplace_back();
  return *this;
}

Message& Message::operator<<(const std::vector<ir::Expr>& shape) {
  *this << "(";
  for (size_t axis = 0; axis < shape.size(); ++axis) *this << (axis > 0 ? ", " : "") << shape[axis];
  return *this << ")";
}

std::string Message::str() const {
  std::string result = text_.pieces[0];
  for (size_t i = 0; i < text_.values.size(); ++i) {
    const auto number = ir::as_integer(text_.values[i]);
    result += number ? std::to_string(*number) : ir::to_string(text_.values[i]);
    result += text_.pieces[i + 1];
  }
  return result;
}

}  // namespace tilepp::dsl
