#include "ir/rewrite.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// The type in which the hardware computes with `type`.
DType computed(DType type) {
  if (is_narrow_float(type)) return f32;
  if (type == boolean) return u32;
  return size_of(type) < 4 ? integer_type(4, is_signed_integer(type)) : type;
}

bool is_native(const Atomic& atomic, DType type, const Target& target) {
  const bool is_word = size_of(type) >= 4;
  switch (atomic.op) {
    case AtomicOp::add: return is_word || type == f16 || (type == bf16 && target.has(feature::bf16_atomics));
    case AtomicOp::max:
    case AtomicOp::min: return is_word && is_integer(type);
    case AtomicOp::bit_and:
    case AtomicOp::bit_or:
    case AtomicOp::bit_xor:
    case AtomicOp::exchange: return is_word;
    default: return true;
  }
}

Expr bits_of(const Expr& value) {
  return value.dtype() == boolean ? value : reinterpret(value, integer_type(size_of(value.dtype()), false));
}

/// What the atomic leaves in memory.
Expr updated(const Atomic& atomic, const Expr& old) {
  switch (atomic.op) {
    case AtomicOp::add: return old.dtype() == boolean ? either(old, atomic.value) : old + atomic.value;
    case AtomicOp::cas: return select(eq(bits_of(old), bits_of(atomic.expected)), atomic.value, old);
    case AtomicOp::load: return old;
    default: return operation_of(atomic.op) ? call(*operation_of(atomic.op), {old, atomic.value}) : atomic.value;
  }
}

class Legalizer : public Rewriter {
 public:
  explicit Legalizer(const Target& target) : target_(target) {}

  Expr rewrite_expr(const Expr& original) override {
    Expr expr = rewrite_operands(original);
    const auto* node = expr.as<Call>();
    if (!node || node->op == Op::reinterpret || node->op == Op::select ||
        info(node->op).signature == Signature::logical)
      return expr;
    const DType from = node->operands[0].dtype();
    if (node->op == Op::cast)
      return is_narrow_float(from) && expr.dtype() != f32 ? cast(cast(node->operands[0], f32), expr.dtype()) : expr;
    if (computed(from) == from) return expr;
    std::vector<Expr> operands;
    for (const Expr& operand : node->operands)
      operands.push_back(cast(counts_bits(node->op) ? bits_of(operand) : operand, computed(from)));
    const Expr wide = call(node->op, std::move(operands));
    // A conversion would saturate an infinite operand. This dtype is the upper half of f16.
    if (from == f8e5m2 && info(node->op).signature == Signature::ordering)
      return reinterpret(cast(cast(bits_of(cast(wide, f16)), u32) / 256, u8), from);
    return cast(node->op == Op::clz ? wide - (32 - 8 * size_of(from)) : wide, expr.dtype());
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* atomic = stmt.as<Atomic>();
    if (atomic && buffer_of(atomic->place)->space == Space::local)
      return append(out, rewrite_block(plain_update(stmt.where(), *atomic)));
    if (atomic && !is_native(*atomic, dtype_of(atomic->place), target_))
      return append(out, rewrite_block(swap_loop(stmt.where(), *atomic)));
    out.push_back(rewrite_fields(stmt));
  }

 private:
  static Block plain_update(const Location& where, const Atomic& atomic) {
    const Variable old = atomic.result ? Variable(atomic.result) : make_variable("old", dtype_of(atomic.place));
    return {make(where, Let{old, load(atomic.place)}), make(where, Store{atomic.place, updated(atomic, old)})};
  }

  static Block swap_loop(const Location& where, Atomic atomic) {
    Block out;
    atomic.value = bind_value(where, "operand", atomic.value, out);
    auto& pointer = std::get<Pointer>(atomic.place);
    pointer.offset = bind_value(where, "position", pointer.offset, out);
    const Variable first = make_variable("first", pointer.dtype);
    const Variable assumed = make_variable("assumed", pointer.dtype, true);
    const Variable found = make_variable("found", pointer.dtype);
    const Label done = make_label("swapped");
    out.push_back(make(where, Atomic{AtomicOp::load, pointer, {}, {}, MemoryOrder::relaxed, first}));
    out.push_back(make(where, Let{assumed, first}));
    const Block attempt = {
        make(where, Atomic{AtomicOp::cas, pointer, updated(atomic, assumed), assumed, atomic.order, found}),
        guarded(where, eq(bits_of(found), bits_of(assumed)), {make(where, Exit{done})}),
        make(where, Assign{assumed, found})};
    out.push_back(make(where, Scope{done, {make(where, Loop{attempt})}}));
    if (atomic.result) out.push_back(make(where, Let{atomic.result, assumed}));
    return out;
  }

  const Target& target_;
};

}  // namespace

void legalize(Lowering& lowering) { lowering.program = Legalizer(lowering.target).rewrite_block(lowering.program); }

}  // namespace tilepp::lower
