#include "ir/expr.h"

#include <algorithm>

#include "ir/fail.h"

namespace tilepp::ir {
namespace {

constexpr int max_size = 1 << 24;

size_t mix(size_t hash, size_t more) { return (hash ^ more) * 0x9E3779B97F4A7C15U + (hash >> 29); }

Expr leaf(decltype(ExprNode::value) value, DType dtype, bool reads_state, size_t hash) {
  return Expr(std::make_shared<const ExprNode>(ExprNode{std::move(value), dtype, reads_state, 1, hash}));
}

void absorb(ExprNode& parent, const Expr& child) {
  parent.reads_state |= child->reads_state;
  parent.size = std::min(parent.size + child->size, max_size);
  parent.hash = mix(parent.hash, child->hash);
}

template <class Node>
Expr place_node(Node value, DType dtype, bool reads_state) {
  const Place& place = value.place;
  ExprNode node{Scalar{}, dtype, reads_state, 1, std::hash<Buffer>()(buffer_of(place))};
  if (const auto* element = std::get_if<Element>(&place)) {
    ensure(element->indices.size() == element->view->shape.size(), "an element has an index for each axis");
    for (const Expr& index : element->indices) absorb(node, index);
  } else {
    absorb(node, std::get<Pointer>(place).offset);
  }
  node.value = std::move(value);
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

DType result_type(Op op, const std::vector<Expr>& operands) {
  const Signature signature = info(op).signature;
  const DType type = operands.back().dtype();
  const bool conditional = signature == Signature::conditional;
  bool fits = std::all_of(operands.begin() + conditional, operands.end(), [&](auto& e) { return e.dtype() == type; });
  switch (signature) {
    case Signature::conversion: fits = false; break;
    case Signature::arithmetic: fits &= type != boolean; break;
    case Signature::integral: fits &= is_integer(type); break;
    case Signature::floating: fits &= is_float(type); break;
    case Signature::logical: fits &= type == boolean; break;
    case Signature::conditional: fits &= operands[0].dtype() == boolean; break;
    case Signature::ordering:
    case Signature::comparison: break;
  }
  if (!fits)
    throw InternalError(
        fmt::format("{} does not take {} and {}", info(op).name, name_of(operands[0].dtype()), name_of(type)));
  return signature == Signature::comparison ? boolean : type;
}

/// The operand or constant that an identity reduces the call to, or null.
Expr apply_identity(Op op, const std::vector<Expr>& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  const auto left = as_integer(a);
  const auto right = as_integer(b);
  switch (op) {
    case Op::add: return left == 0 ? b : right == 0 ? a : Expr();
    case Op::sub: return right == 0 ? a : Expr();
    case Op::mul:
      if (left == 1 || (right == 0 && !a->reads_state)) return b;
      return right == 1 || (left == 0 && !b->reads_state) ? a : Expr();
    case Op::div:
    case Op::floordiv:
    case Op::ceildiv: return right == 1 ? a : Expr();
    case Op::logical_and: return left == 1 || right == 0 ? b : left == 0 || right == 1 ? a : Expr();
    case Op::logical_or: return left == 0 || right == 1 ? b : left == 1 || right == 0 ? a : Expr();
    case Op::select: return left == 1 ? operands[1] : left == 0 ? b : Expr();
    default: return {};
  }
}

Expr call_node(Op op, DType dtype, std::vector<Expr> operands) {
  if (std::all_of(operands.begin(), operands.end(), [](const Expr& e) { return e.as<Scalar>(); })) {
    Scalar values[3];
    for (size_t i = 0; i < operands.size(); ++i) values[i] = *operands[i].as<Scalar>();
    if (const auto folded = evaluate(op, dtype, {values, operands.size()})) return *folded;
  }
  ExprNode node{Scalar{}, dtype, false, 1, mix(static_cast<size_t>(op), static_cast<size_t>(dtype))};
  for (const Expr& operand : operands) absorb(node, operand);
  node.value = Call{op, std::move(operands)};
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

bool same(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](auto& x, auto& y) { return ir::same(x, y); });
}

bool same(const Place& a, const Place& b) {
  if (a.index() != b.index()) return false;
  if (const auto* x = std::get_if<Element>(&a)) {
    const auto& y = std::get<Element>(b);
    return ir::same(x->view, y.view) && same(x->indices, y.indices);
  }
  const auto& x = std::get<Pointer>(a);
  const auto& y = std::get<Pointer>(b);
  return x.buffer == y.buffer && x.unit == y.unit && x.dtype == y.dtype && ir::same(x.offset, y.offset);
}

}  // namespace

Variable make_variable(std::string name, DType dtype, bool is_mutable) {
  return std::make_shared<const VariableNode>(VariableNode{std::move(name), dtype, is_mutable});
}

Expr::Expr(Scalar value) : Expr(leaf(value, value.dtype, false, mix(value.bits, static_cast<size_t>(value.dtype)))) {}

Expr::Expr(Variable variable) {
  const VariableNode& node = *variable;
  *this = leaf(std::move(variable), node.dtype, node.is_mutable, mix(1, std::hash<const void*>()(&node)));
}

Expr constant(int64_t value, DType dtype) { return Scalar::from_integer(value, dtype); }

Expr call(Op op, std::vector<Expr> operands) {
  ensure(std::ssize(operands) == info(op).operands, "a call has its operation's number of operands");
  const DType dtype = result_type(op, operands);
  if (Expr reduced = apply_identity(op, operands)) return reduced;
  return call_node(op, dtype, std::move(operands));
}

Expr cast(Expr value, DType to) { return value.dtype() == to ? value : call_node(Op::cast, to, {std::move(value)}); }

Expr reinterpret(Expr value, DType to) {
  ensure(size_of(value.dtype()) == size_of(to), "reinterpret keeps the size");
  return value.dtype() == to ? value : call_node(Op::reinterpret, to, {std::move(value)});
}

Expr load(Place place) {
  const DType dtype = dtype_of(place);
  return place_node(Load{std::move(place)}, dtype, true);
}

Expr address_of(Place place, unsigned access, int bytes) {
  const Space space = buffer_of(place)->space;
  const DType dtype = space == Space::shared || space == Space::tensor ? u32 : u64;
  return place_node(AddressOf{std::move(place), access, bytes}, dtype, false);
}

std::optional<int64_t> as_integer(const Expr& expr) {
  const auto* value = expr.as<Scalar>();
  if (!value || is_float(value->dtype)) return std::nullopt;
  return value->integer();
}

const Call* as_call(const Expr& expr, Op op) {
  const auto* node = expr.as<Call>();
  return node && node->op == op ? node : nullptr;
}

bool same(const Expr& a, const Expr& b) {
  if (a.get() == b.get()) return true;
  if (!a || !b || a->hash != b->hash || a.dtype() != b.dtype() || a->value.index() != b->value.index()) return false;
  if (const auto* value = a.as<Scalar>()) return *value == *b.as<Scalar>();
  if (const auto* variable = a.as<Variable>()) return *variable == *b.as<Variable>();
  if (const auto* node = a.as<Call>())
    return node->op == b.as<Call>()->op && same(node->operands, b.as<Call>()->operands);
  if (const auto* node = a.as<Load>()) return same(node->place, b.as<Load>()->place);
  return same(a.as<AddressOf>()->place, b.as<AddressOf>()->place);
}

bool same(const View& a, const View& b) {
  if (a == b) return true;
  if (!a || !b || a->kind != b->kind || a->buffer != b->buffer || a->dtype != b->dtype ||
      a->is_guarded != b->is_guarded)
    return false;
  const auto same_cut = [](const Cut& x, const Cut& y) {
    return same(x.start, y.start) && same(x.size, y.size) && (!x.size || same(x.step, y.step));
  };
  return same(a->shape, b->shape) && same(a->base, b->base) &&
         std::equal(a->cuts.begin(), a->cuts.end(), b->cuts.begin(), b->cuts.end(), same_cut);
}

}  // namespace tilepp::ir
