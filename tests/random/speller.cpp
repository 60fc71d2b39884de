#include "tests/random/speller.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace tilepp::fuzz {
namespace {

bool is_small(ir::Scalar value) { return is_integer(value.dtype) && std::abs(value.to_double()) < 1e9; }

std::string literal(ir::Scalar value) {
  const std::string_view type = name_of(value.dtype);
  if (value.dtype == boolean) return to_string(value);
  if (is_small(value)) {
    const char* suffix = value.dtype == i64 ? "L" : value.dtype == u32 ? "U" : value.dtype == u64 ? "UL" : "";
    return size_of(value.dtype) < 4 ? fmt::format("T.cast({}, {})", to_string(value), type) : to_string(value) + suffix;
  }
  if (is_integer(value.dtype)) return fmt::format("T.cast({:#x}UL, {})", value.bits, type);
  if (std::isfinite(value.to_double())) return fmt::format("T.cast({:#}, {})", value.to_double(), type);
  return fmt::format("T.reinterpret({}, {})", literal({integer_type(size_of(value.dtype), false), value.bits}), type);
}

}  // namespace

std::string Speller::name_of_node(const void* node, const std::string& stem) {
  std::string& name = names_[node];
  if (name.empty()) name = fmt::format("{}_{}", stem, counts_[stem]++);
  return name;
}

std::string Speller::value(const ir::Expr& expr) {
  if (const auto* scalar = expr.as<ir::Scalar>()) return literal(*scalar);
  if (const auto* variable = expr.as<ir::Variable>()) return name(*variable);
  if (const auto* read = expr.as<ir::Load>()) return element(read->place);
  return call(std::get<ir::Call>(expr->value), expr.dtype());
}

std::string Speller::argument(const ir::Expr& expr) {
  const auto* scalar = expr.as<ir::Scalar>();
  return scalar && is_small(*scalar) ? to_string(*scalar) : value(expr);
}

std::string Speller::arguments(const std::vector<ir::Expr>& exprs) {
  std::vector<std::string> texts;
  for (const ir::Expr& expr : exprs) texts.push_back(argument(expr));
  return fmt::to_string(fmt::join(texts, ", "));
}

std::string Speller::operand(const ir::Expr& expr) {
  const auto* node = expr.as<ir::Call>();
  return node && !info(node->op).symbol.empty() ? "(" + value(expr) + ")" : value(expr);
}

std::string Speller::call(const ir::Call& node, DType dtype) {
  const ir::OpInfo& op = info(node.op);
  std::vector<std::string> texts;
  for (const ir::Expr& expr : node.operands) texts.push_back(op.symbol.empty() ? value(expr) : operand(expr));
  if (op.signature == ir::Signature::conversion) texts.emplace_back(name_of(dtype));
  if (op.symbol.empty())
    return fmt::format("T.{}({})", node.op == ir::Op::select ? "if_then_else" : op.name, fmt::join(texts, ", "));
  // A division by zero is not folded, and C++ must not do it either.
  if (std::ranges::all_of(node.operands, [](const ir::Expr& expr) { return expr.as<ir::Scalar>(); }))
    texts[0] = "Expr(" + texts[0] + ")";
  return op.operands == 1 ? fmt::format("{}{}", op.symbol, texts[0])
                          : fmt::format("{} {} {}", texts[0], op.symbol, texts[1]);
}

std::string Speller::sliced(const ir::ViewNode& view) {
  const bool has_range = view.rank() > 0;
  std::vector<std::string> texts;
  for (const ir::Cut& cut : view.cuts) {
    if (!cut.size) {
      texts.push_back(has_range ? argument(cut.start) : "Operand(" + argument(cut.start) + ")");
    } else if (as_integer(cut.step) != 1) {
      texts.push_back("slice(" + arguments({cut.start, cut.size, cut.step}) + ")");
    } else {
      const bool is_all = as_integer(cut.start) == 0 && same(cut.size, view.base->shape[texts.size()]);
      texts.push_back(is_all ? "all" : "slice(" + arguments({cut.start, cut.size}) + ")");
    }
  }
  const std::string subscripts = fmt::to_string(fmt::join(texts, ", "));
  return region(view.base) + (has_range ? "(" + subscripts + ")" : ".sliced({" + subscripts + "})");
}

std::string Speller::region(const ir::View& view) {
  switch (view->kind) {
    case ir::ViewNode::Kind::whole: return name(view->buffer);
    case ir::ViewNode::Kind::slice: return sliced(*view);
    case ir::ViewNode::Kind::transpose: return "T.transposed(" + region(view->base) + ")";
    default:
      return fmt::format("T.view({}, {{{}}}, {})", region(view->base), arguments(view->shape), name_of(view->dtype));
  }
}

std::string Speller::regions(const std::vector<ir::View>& views) {
  std::vector<std::string> texts;
  for (const ir::View& view : views) texts.push_back(region(view));
  return fmt::to_string(fmt::join(texts, ", "));
}

std::string Speller::element(const ir::Place& place) {
  const auto& [view, indices] = std::get<ir::Element>(place);
  return region(view) + "(" + arguments(indices) + ")";
}

}  // namespace tilepp::fuzz
