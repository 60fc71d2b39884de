#include "codegen/expression.h"

#include <cmath>

#include "ir/fail.h"

namespace tilepp::codegen {

using namespace ir;

namespace {

enum Precedence : uint8_t { conditional, disjunction, conjunction, bitwise, comparison, sum, term, prefix, primary };

Precedence precedence_of(Op op) {
  switch (op) {
    case Op::logical_or: return disjunction;
    case Op::logical_and: return conjunction;
    case Op::add:
    case Op::sub: return sum;
    case Op::mul:
    case Op::div:
    case Op::mod: return term;
    default: return info(op).signature == Signature::comparison ? comparison : bitwise;
  }
}

bool has_fast_form(Op op) {
  return op == Op::exp || op == Op::exp2 || op == Op::log || op == Op::log2 || op == Op::sqrt || op == Op::rsqrt ||
         op == Op::div;
}

bool is_basic_arithmetic(Op op) { return op == Op::add || op == Op::sub || op == Op::mul || op == Op::div; }

/// For a constant power of two whose reciprocal is a normal number too, so that multiplying gives the same bits.
Expr exact_reciprocal(const Expr& divisor) {
  const auto* value = divisor.as<Scalar>();
  int exponent = 0;
  if (!value || std::abs(std::frexp(value->to_double(), &exponent)) != 0.5 || std::abs(exponent) > 120) return {};
  return Scalar::from_double(1 / value->to_double(), value->dtype);
}

bool is_plain(const Pointer& pointer) {
  return pointer.dtype == pointer.buffer->dtype && pointer.unit == size_of(pointer.dtype);
}

}  // namespace

bool is_single(const Buffer& buffer) {
  return buffer->space == Space::local && as_integer(product(buffer->shape)) == 1;
}

std::string ExpressionPrinter::element(const Pointer& pointer) {
  if (!is_plain(pointer)) return "*" + address(pointer);
  if (is_single(pointer.buffer)) return names_.of(pointer.buffer.get());
  return fmt::format("{}[{}]", names_.of(pointer.buffer.get()), print(pointer.offset));
}

std::string ExpressionPrinter::address(const Pointer& pointer) {
  if (is_plain(pointer)) return "&" + element(pointer);
  return fmt::format("({}*)&(({}*){}{})[{}]", helpers_.type(pointer.dtype),
                     helpers_.type(integer_type(pointer.unit, false)), is_single(pointer.buffer) ? "&" : "",
                     names_.of(pointer.buffer.get()), print(pointer.offset));
}

ExpressionPrinter::Code ExpressionPrinter::code(const Expr& expr) {
  if (const auto* value = expr.as<Scalar>()) return literal(*value);
  if (const auto* variable = expr.as<Variable>()) return {names_.of(variable->get()), primary};
  if (const auto* node = expr.as<Call>()) return operation(*node, expr.dtype());
  if (const auto* read = expr.as<Load>()) {
    const auto& pointer = std::get<Pointer>(read->place);
    return {element(pointer), is_plain(pointer) ? primary : prefix};
  }
  const auto& pointer = std::get<Pointer>(expr.as<AddressOf>()->place);
  if (expr.dtype() == u64) return {"(unsigned long long)" + address(pointer), prefix};
  // Added in 32 bits after the conversion, the offset's constants become the instruction's own.
  const std::string tile = fmt::format("unsigned(__cvta_generic_to_shared({}))", names_.of(pointer.buffer.get()));
  if (as_integer(pointer.offset) == 0) return {tile, primary};
  return {tile + " + " + operand(cast(pointer.offset, u32) * pointer.unit, term), sum};
}

std::string ExpressionPrinter::operand(const Expr& expr, int least_precedence) {
  Code inner = code(expr);
  return inner.precedence < least_precedence ? "(" + inner.text + ")" : std::move(inner.text);
}

ExpressionPrinter::Code ExpressionPrinter::literal(Scalar value) {
  const DType type = value.dtype;
  if (type == boolean) return {value.bits != 0 ? "true" : "false", primary};
  if (is_narrow_float(type)) return {fmt::format("{}{{{:#x}}}", helpers_.type(type), value.bits), primary};
  std::string text;
  if (is_float(type) && !std::isfinite(value.to_double())) {
    return {fmt::format("{}<{}>({:#x}{}) /* {} */", helpers_.use("bit_cast"), helpers_.type(type), value.bits,
                        type == f32 ? "u" : "ull", value.to_double()),
            primary};
  } else if (is_float(type)) {
    text =
        type == f32 ? fmt::format("{}", static_cast<float>(value.to_double())) : fmt::format("{}", value.to_double());
    text += fmt::format("{}{}", text.find_first_of(".e") == std::string::npos ? ".0" : "", type == f32 ? "f" : "");
  } else if (size_of(type) < 4) {
    return {fmt::format("({}){}", helpers_.type(type), value.integer()), prefix};
  } else if (is_signed_integer(type) && value == Scalar::lowest(type)) {
    return {fmt::format("{}{} - 1", value.integer() + 1, type == i64 ? "ll" : ""), sum};
  } else {
    text = (is_signed_integer(type) ? std::to_string(value.integer()) : std::to_string(value.bits) + "u") +
           (size_of(type) == 8 ? "ll" : "");
  }
  return {text, text[0] == '-' ? prefix : primary};
}

ExpressionPrinter::Code ExpressionPrinter::operation(const Call& node, DType result) {
  const std::vector<Expr>& operands = node.operands;
  if (node.op == Op::cast) return conversion(operands[0], result);
  if (node.op == Op::select)
    return {fmt::format("{} ? {} : {}", operand(operands[0], disjunction), operand(operands[1], disjunction),
                        operand(operands[2], disjunction)),
            conditional};
  if (arithmetic_ != Arithmetic::fast && is_float(result) && is_basic_arithmetic(node.op)) return unfused(node, result);
  const bool is_fast = arithmetic_ == Arithmetic::fast && result == f32 && has_fast_form(node.op);
  if (!info(node.op).symbol.empty() && !is_fast) {
    Code computed = infix(node);
    // C++ computes small integers as int.
    if (!is_integer(result) || size_of(result) >= 4) return computed;
    return {fmt::format("({})({})", helpers_.type(result), computed.text), prefix};
  }
  std::string text = node.op == Op::reinterpret ? fmt::format("{}<{}>", helpers_.use("bit_cast"), helpers_.type(result))
                     : is_fast                  ? helpers_.use(fmt::format("fast_{}", info(node.op).name))
                                                : function_for(node.op, result);
  for (size_t i = 0; i < operands.size(); ++i) text += (i == 0 ? "(" : ", ") + print(operands[i]);
  return {text + ")", primary};
}

/// Neither NVRTC nor ptxas fuses an operation whose rounding is spelled out. They do not simplify it either, so this
/// picks the cheaper forms of a division itself.
ExpressionPrinter::Code ExpressionPrinter::unfused(const Call& node, DType type) {
  if (arithmetic_ == Arithmetic::host)
    return {fmt::format("{}({})", helpers_.use("rounded"), infix(node).text), primary};
  const char prefix_letter = type == f32 ? 'f' : 'd';
  const Expr& left = node.operands[0];
  const Expr& right = node.operands[1];
  if (node.op == Op::div) {
    if (const Expr factor = exact_reciprocal(right)) return unfused({Op::mul, {left, factor}}, type);
    if (same(left, constant(1, type))) return {fmt::format("__{}rcp_rn({})", prefix_letter, print(right)), primary};
  }
  return {fmt::format("__{}{}_rn({}, {})", prefix_letter, info(node.op).name, print(left), print(right)), primary};
}

ExpressionPrinter::Code ExpressionPrinter::infix(const Call& node) {
  const std::string_view symbol = info(node.op).symbol;
  if (node.operands.size() == 1) return {fmt::format("{}{}", symbol, operand(node.operands[0], primary)), prefix};
  // Few remember how the bitwise operators bind, or && within ||, so those always get parentheses.
  const Precedence own = precedence_of(node.op);
  const int tighter = own == bitwise ? prefix : own <= conjunction ? comparison : own + 1;
  const bool chains = own != bitwise && own != comparison;
  const bool continues_chain = chains && (own >= sum || as_call(node.operands[0], node.op));
  return {fmt::format("{} {} {}", operand(node.operands[0], continues_chain ? own : tighter), symbol,
                      operand(node.operands[1], tighter)),
          own};
}

std::string ExpressionPrinter::function_for(Op op, DType type) {
  const std::string_view name = info(op).name;
  if (!is_float(type)) return helpers_.use(name);
  if (op == Op::min || op == Op::max) return helpers_.use(fmt::format("f{}", name));
  return fmt::format("::{}{}", op == Op::abs ? "fabs" : name, type == f32 ? "f" : "");
}

ExpressionPrinter::Code ExpressionPrinter::conversion(const Expr& value, DType to) {
  const DType from = value.dtype();
  const std::string type = helpers_.type(to);
  if (is_narrow_float(from)) return {fmt::format("tp::to_f32({})", print(value)), primary};
  if (is_narrow_float(to)) {
    // An integer that f32 cannot hold is far beyond the range of every narrow float but these two.
    const bool rounds_once = from == f32 || size_of(from) < 4 || (is_integer(from) && to != bf16 && to != f8e8m0);
    const std::string wide =
        rounds_once ? print(cast(value, f32)) : fmt::format("{}({})", helpers_.use("round_to_odd"), print(value));
    return {fmt::format("tp::to_{}({})", name_of(to), wide), primary};
  }
  if (is_float(from) && is_integer(to))
    return {fmt::format("{}<{}>({})", helpers_.use("to_integer"), type, print(value)), primary};
  if (type.find(' ') == std::string::npos) return {fmt::format("{}({})", type, print(value)), primary};
  return {fmt::format("({}){}", type, operand(value, prefix)), prefix};
}

}  // namespace tilepp::codegen
