// T.require and T.print.

#include <algorithm>

#include "dsl/access.h"
#include "dsl/regions.h"
#include "ir/fail.h"
#include "ir/printer.h"
#include "ir/visit.h"

namespace tilepp {
namespace dsl {
namespace {

Message requirement_message(Trace& trace, const ir::Expr& condition, std::string_view why) {
  std::vector<ir::Variable> variables;
  ir::for_each_node(condition, [&](const ir::Expr& node) {
    const auto* variable = node.as<ir::Variable>();
    // A part of this very condition may be under a guard, and has no name that the user knows.
    if (variable && !trace.is_deferred_here(*variable) && std::ranges::count(variables, *variable) == 0)
      variables.push_back(*variable);
  });
  Message message;
  message << "requirement failed: " << (why.empty() ? ir::to_string(condition) : std::string(why));
  for (const ir::Variable& variable : variables)
    message << (variable == variables.front() ? " (" : ", ") << variable->name << " = " << ir::Expr(variable);
  return message << (variables.empty() ? "" : ")");
}

/// The text around the placeholders.
std::vector<std::string> split_format(const TextOperand& format) {
  std::vector<std::string> pieces(1);
  const std::string_view text = format.text;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view pair = text.substr(at, 2);
    if (pair == "{}") {
      pieces.emplace_back();
      ++at;
      continue;
    }
    if (pair == "{{" || pair == "}}") {
      ++at;
    } else if (text[at] == '{' || text[at] == '}') {
      fail(format.where, "the format of T.print has a stray `{0}`; write `{{}}` for a value, and `{0}{0}` for a brace",
           text[at]);
    }
    pieces.back() += text[at];
  }
  return pieces;
}

/// Opens loops over the region among `values`, if there is one, and returns their indices.
std::vector<Expr> open_element_loops(Trace& trace, const std::vector<ScalarOrRegion>& values, const Location& where) {
  ir::View first;
  std::vector<Expr> extents;
  for (const ScalarOrRegion& value : values) {
    if (!value.region.node()) continue;
    const ir::View view = source_view(trace, value.region, where);
    if (!first) first = view;
    check_same_shape(trace, "T.print", first, view, where);
    extents = value.region.extents();
  }
  std::vector<Expr> indices;
  for (const Expr& extent : extents)
    indices.push_back(open_loop(trace, {LoopHeader::Kind::serial, {0, extent, 1}, where})[0]);
  return indices;
}

}  // namespace
}  // namespace dsl

void dsl::check_array_index(Trace& trace, const Expr& index, const Expr& length, const Location& where) {
  // A combiner also runs on padding, whose results are dropped.
  if (trace.frame(where).level == Level::combiner) return;
  const ir::Expr position = ir::cast(trace.read(index, where), i64);
  const ir::Expr count = trace.read(length, where);
  Message message;
  message << "index " << position << " is outside this array of " << count << " elements";
  trace.check(both(0 <= position, position < count), message, where);
}

void Builder::require(const Operand& condition, std::string_view why) {
  const Location& where = condition.where;
  trace_->expect_level({dsl::Level::host, dsl::Level::block, dsl::Level::iteration, dsl::Level::thread}, "T.require",
                       where);
  const ir::Expr holds = ir::cast(trace_->read(condition.value, where), boolean);
  if (as_integer(holds) == 1) return;
  const dsl::Message message = dsl::requirement_message(*trace_, holds, why);
  if (as_integer(holds) == 0 && trace_->depth() == 1) throw Error(where, message.str());
  trace_->emit(where, ir::Require{holds, message.text()});
}

void Builder::print_values(TextOperand format, const std::vector<ScalarOrRegion>& values) {
  dsl::Trace& trace = *trace_;
  const Location& where = format.where;
  trace.expect_level({dsl::Level::host, dsl::Level::block, dsl::Level::iteration, dsl::Level::thread}, "T.print",
                     where);
  const std::vector<std::string> pieces = dsl::split_format(format);
  if (pieces.size() != values.size() + 1)
    fail(where, "T.print has {} placeholders for {} values; write one `{{}}` for each", pieces.size() - 1,
         values.size());

  const dsl::Unwinder unwinder(trace);
  const std::vector<Expr> indices = dsl::open_element_loops(trace, values, where);
  std::vector<ir::Expr> coordinates;
  for (const Expr& index : indices) coordinates.push_back(trace.read(index, where));
  dsl::Message line;
  if (!indices.empty()) line << coordinates << ": ";
  for (size_t i = 0; i < values.size(); ++i) {
    const Region& region = values[i].region;
    line << pieces[i] << trace.read(region.node() ? region.at(indices, where) : values[i].scalar, where);
  }
  trace.emit(where, ir::Print{(line << pieces.back()).text()});
  for (size_t open = indices.size(); open > 0; --open) trace.close();
}

}  // namespace tilepp
