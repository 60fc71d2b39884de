#include "ir/rewrite.h"

#include <algorithm>

#include "ir/fields.h"

namespace tilepp::ir {
namespace {

bool identical(const Place& a, const Place& b) {
  if (a.index() != b.index()) return false;
  if (const auto* x = std::get_if<Element>(&a)) {
    const auto& y = std::get<Element>(b);
    return x->view == y.view && std::ranges::equal(x->indices, y.indices, {}, &Expr::get, &Expr::get);
  }
  const auto& x = std::get<Pointer>(a);
  const auto& y = std::get<Pointer>(b);
  return x.buffer == y.buffer && x.offset.get() == y.offset.get() && x.unit == y.unit && x.dtype == y.dtype;
}

template <class Key, class Value>
Value find_or(const std::unordered_map<Key, Value>& map, const Key& key, const Value& fallback) {
  const auto found = map.find(key);
  return found == map.end() ? fallback : found->second;
}

}  // namespace

/// Rewrites fields in place, and notes whether any changed.
struct Rewriter::Fields {
  Rewriter& rewriter;
  bool changed = false;

  template <class Handle>
  void replace(Handle& field, Handle value) {
    changed |= field.get() != value.get();
    field = std::move(value);
  }

  template <class Field>
  void operator()(Field& /*plain data*/) {}
  template <class Handle>
  void operator()(Binding<Handle>& field) {
    if (field) replace<Handle>(field, rewriter.bind(field));
  }
  void operator()(Variable& field) { replace(field, rewriter.use(field)); }
  void operator()(Buffer& field) { replace(field, rewriter.use(field)); }
  void operator()(Label& field) { replace(field, rewriter.use(field)); }
  void operator()(View& field) { replace(field, rewriter.rewrite_view(field)); }
  void operator()(Expr& field) {
    if (field) replace(field, rewriter.rewrite_expr(field));
  }
  void operator()(Place& field) {
    Place place = rewriter.rewrite_place(field);
    changed |= !identical(place, field);
    field = std::move(place);
  }
  void operator()(Pointer& field) {
    Place place = field;
    (*this)(place);
    field = std::get<Pointer>(std::move(place));
  }
  void operator()(Block& field) {
    Block block = rewriter.rewrite_block(field);
    changed |= !std::ranges::equal(block, field, {}, &Stmt::get, &Stmt::get);
    field = std::move(block);
  }
};

Place Rewriter::rewrite_place(const Place& place) {
  if (const auto* pointer = std::get_if<Pointer>(&place))
    return Pointer{use(pointer->buffer), rewrite_expr(pointer->offset), pointer->unit, pointer->dtype};
  Element element = std::get<Element>(place);
  element.view = rewrite_view(element.view);
  for (Expr& index : element.indices) index = rewrite_expr(index);
  return element;
}

Block Rewriter::rewrite_block(const Block& block) {
  Block out;
  out.reserve(block.size());
  for (const Stmt& stmt : block) rewrite_stmt(stmt, out);
  return out;
}

Expr Rewriter::rewrite_operands(const Expr& expr) {
  if (expr.as<Scalar>()) return expr;
  if (const auto* variable = expr.as<Variable>()) {
    Variable used = use(*variable);
    return used == *variable ? expr : Expr(std::move(used));
  }
  Fields fields{*this};
  if (const auto* node = expr.as<Call>()) {
    std::vector<Expr> operands = node->operands;
    for (Expr& operand : operands) fields(operand);
    if (!fields.changed) return expr;
    if (node->op == Op::cast) return cast(operands[0], expr.dtype());
    if (node->op == Op::reinterpret) return reinterpret(operands[0], expr.dtype());
    return call(node->op, std::move(operands));
  }
  const auto* read = expr.as<Load>();
  const auto* address = expr.as<AddressOf>();
  Place place = read ? read->place : address->place;
  fields(place);
  if (!fields.changed) return expr;
  return read ? load(std::move(place)) : address_of(std::move(place), address->access, address->bytes);
}

Stmt Rewriter::rewrite_fields(const Stmt& stmt) {
  const auto rewrite_node = [&](auto node) {
    Fields fields{*this};
    for_each_field(node, fields);
    return fields.changed ? make(stmt.where(), std::move(node)) : stmt;
  };
  return std::visit(rewrite_node, stmt->value);
}

View Rewriter::rewrite_view(const View& view) {
  const auto changed_to = [&](const View& other) { return view->is_guarded ? other : unguarded(other); };
  if (view->kind == ViewNode::Kind::whole) {
    Buffer buffer = use(view->buffer);
    return buffer == view->buffer ? view : changed_to(whole(std::move(buffer)));
  }
  Fields fields{*this};
  ViewNode node = *view;
  fields(node.base);
  for (Cut& cut : node.cuts)
    for (Expr* part : {&cut.start, &cut.size, &cut.step}) fields(*part);
  if (node.kind == ViewNode::Kind::reshape) for_each_field(node.shape, fields);
  if (!fields.changed) return view;
  if (node.kind == ViewNode::Kind::slice) return changed_to(sliced(node.base, std::move(node.cuts)));
  if (node.kind == ViewNode::Kind::reshape) return changed_to(reshaped(node.base, std::move(node.shape), node.dtype));
  return changed_to(transposed(node.base));
}

Expr substitute(const Expr& expr, const Substitution& values) {
  struct Substituter : Rewriter {
    explicit Substituter(const Substitution& substitution) : values(substitution) {}
    Expr rewrite_expr(const Expr& node) override {
      const auto* variable = node.as<Variable>();
      return variable ? find_or(values, *variable, node) : rewrite_operands(node);
    }
    const Substitution& values;
  };
  return Substituter(values).rewrite_expr(expr);
}

Block replace_buffers(const Block& block, const std::unordered_map<Buffer, Buffer>& replacements) {
  struct Replacer : Rewriter {
    explicit Replacer(const std::unordered_map<Buffer, Buffer>& map) : buffers(map) {}
    using Rewriter::use;
    Buffer use(const Buffer& buffer) override { return find_or(buffers, buffer, buffer); }
    const std::unordered_map<Buffer, Buffer>& buffers;
  };
  return Replacer(replacements).rewrite_block(block);
}

Expr Cloner::rewrite_expr(const Expr& expr) {
  const auto* variable = expr.as<Variable>();
  return variable ? find_or(values_, *variable, expr) : rewrite_operands(expr);
}

Variable Cloner::bind(const Variable& variable) {
  Variable copy = std::make_shared<const VariableNode>(*variable);
  values_[variable] = copy;
  return copy;
}

Buffer Cloner::bind(const Buffer& buffer) {
  BufferNode copy = *buffer;
  for (Expr& extent : copy.shape) extent = rewrite_expr(extent);
  for (Expr& stride : copy.strides) stride = rewrite_expr(stride);
  return buffers_[buffer] = std::make_shared<const BufferNode>(std::move(copy));
}

Label Cloner::bind(const Label& label) { return labels_[label] = make_label(label->name); }

Variable Cloner::use(const Variable& variable) { return *rewrite_expr(variable).as<Variable>(); }

Buffer Cloner::use(const Buffer& buffer) { return find_or(buffers_, buffer, buffer); }

Label Cloner::use(const Label& label) { return find_or(labels_, label, label); }

}  // namespace tilepp::ir
