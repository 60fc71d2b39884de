#include "lower/thread/narrow_indices.h"

#include "analysis/analyzing_rewriter.h"
#include "lower/host/assumptions.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Changes between i32 and u32 without piling up casts.
Expr with_signedness(const Expr& value, DType type) {
  const Call* conversion = as_call(value, Op::cast);
  const auto is_word = [](DType dtype) { return dtype == i32 || dtype == u32; };
  const bool undoes = conversion && conversion->operands[0].dtype() == type && is_word(type) && is_word(value.dtype());
  return undoes ? conversion->operands[0] : cast(value, type);
}

class Narrower : public AnalyzingRewriter {
 public:
  Narrower(std::unordered_map<Variable, Variable> narrowed, FastDivision& division, Analyzer& analyzer)
      : AnalyzingRewriter(analyzer), narrowed_(std::move(narrowed)), division_(division) {}

  Expr rewrite_expr(const Expr& expr) override {
    const auto* node = expr.as<Call>();
    if (node && division_.applies(*node, analyzer_)) return cast(divided(*node), expr.dtype());
    if (expr.dtype() == i64 && (is_narrowed(expr) || (node && node->op != Op::cast && fits(expr))))
      return cast(low_word(expr), i64);
    if (!node || node->operands[0].dtype() != i64) return rewrite_guarded_operands(expr);
    const Expr& a = node->operands.front();
    const Expr& b = node->operands.back();
    if (info(node->op).signature == Signature::comparison && fits(a) && fits(b))
      return call(node->op, {low_word(a), low_word(b)});
    if (info(node->op).signature == Signature::comparison && fits_unsigned(a) && fits_unsigned(b))
      return call(node->op, {with_signedness(low_word(a), u32), with_signedness(low_word(b), u32)});
    if (node->op == Op::cast && (fits(a) || (is_integer(expr.dtype()) && size_of(expr.dtype()) <= 4)))
      return with_signedness(low_word(a), expr.dtype());
    return rewrite_guarded_operands(expr);
  }

  /// An offset is in bounds whenever it is used, however large its parts may seem.
  Place rewrite_place(const Place& place) override {
    auto pointer = std::get<Pointer>(place);
    pointer.offset = has_small_offsets(pointer) || fits(pointer.offset) ? low_word(pointer.offset, true)
                                                                        : rewrite_expr(pointer.offset);
    return pointer;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* let = stmt.as<Let>();
        let && !let->variable->is_mutable && let->value.dtype() == i64 && fits(let->value)) {
      const Expr value = low_word(let->value);
      out.push_back(make(stmt.where(), Let{narrow(let->variable), value}));
    } else if (const auto* shuffle = stmt.as<Shuffle>();
               shuffle && shuffle->value.dtype() == i64 && fits(shuffle->value)) {
      out.push_back(make(stmt.where(), Shuffle{shuffle->mode, low_word(shuffle->value), rewrite_expr(shuffle->lane),
                                               narrow(shuffle->result)}));
    } else if (stmt.as<For>()) {
      For loop = rewrite_loop(stmt);
      loop.ascends = analyzer_.proves(0 < stmt.as<For>()->step);
      out.push_back(make(stmt.where(), std::move(loop)));
    } else {
      out.push_back(rewrite_fields(stmt));
    }
  }

 private:
  For rewrite_loop(const Stmt& stmt) {
    const For& loop = *stmt.as<For>();
    if (loop.start.dtype() != i64 || !fits(loop.start) || !fits(loop.stop) || !fits(loop.step) ||
        !fits(loop.stop + loop.step))
      return *rewrite_fields(stmt).as<For>();
    const Variable index = narrow(loop.index);
    return {index,     low_word(loop.start), low_word(loop.stop), low_word(loop.step), rewrite_block(loop.body),
            loop.kind, loop.stages,          loop.has_trips};
  }

  bool fits(const Expr& expr) const { return analyzer_.fits(expr, i32); }
  bool fits_unsigned(const Expr& expr) const { return analyzer_.proves(both(0 <= expr, expr <= int64_t{UINT32_MAX})); }
  bool is_narrowed(const Expr& expr) const { return expr.as<Variable>() && narrowed_.contains(*expr.as<Variable>()); }
  Variable narrow(const Variable& variable) { return narrowed_[variable] = make_variable(variable->name, i32); }

  bool has_small_offsets(const Pointer& pointer) {
    if (pointer.buffer->space != Space::global) return true;
    return analyzer_.proves(offsets_fit(pointer.buffer, pointer.unit));
  }

  /// An i32 with the low 32 bits of an i64. `known_to_fit` vouches for a value whose range does not show it.
  Expr low_word(const Expr& expr, bool known_to_fit = false) {
    if (is_narrowed(expr)) return narrowed_.at(*expr.as<Variable>());
    const auto* node = expr.as<Call>();
    if (!node) return cast(rewrite_operands(expr), i32);
    if (division_.applies(*node, analyzer_)) return divided(*node);
    const std::vector<Expr>& operands = node->operands;
    switch (node->op) {
      case Op::cast:
        if (is_float(operands[0].dtype())) break;
        return with_signedness(rewrite_expr(operands[0]), i32);
      case Op::select: return low_word_of_choice(*node);
      case Op::bit_not:
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor: return call(node->op, low_words(operands, known_to_fit && node->op == Op::bit_xor));
      case Op::neg:
      case Op::add:
      case Op::sub:
      case Op::mul: return low_word_of_sum(expr, known_to_fit);
      case Op::shl:
      case Op::shr:
        if (!analyzer_.range(operands[1]).within({0, 31})) break;
        [[fallthrough]];
      default:
        if (node->op == Op::reinterpret || counts_bits(node->op) || node->op == Op::mulhi || !fits(expr)) break;
        if (std::ranges::all_of(operands, [&](const Expr& operand) { return fits(operand); }))
          return call(node->op, low_words(operands));
    }
    return cast(rewrite_guarded_operands(expr), i32);
  }

  Expr divided(const Call& node) {
    const auto word_of = [&](const Expr& value) {
      return value.dtype() == i64 ? low_word(value) : rewrite_expr(value);
    };
    const Expr dividend = word_of(node.operands[0]);
    Expr quotient = division_.quotient(node, dividend, analyzer_);
    if (node.op == Op::div || node.op == Op::floordiv) return quotient;
    return dividend - quotient * word_of(node.operands[1]);
  }

  std::vector<Expr> low_words(const std::vector<Expr>& operands, bool known_to_fit = false) {
    std::vector<Expr> words;
    for (const Expr& operand : operands) words.push_back(low_word(operand, known_to_fit));
    return words;
  }

  Expr low_word_of_choice(const Call& node) {
    const auto arm = [&](int which) {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.assume(node.operands[0], which == 1);
      return low_word(node.operands[which]);
    };
    return select(rewrite_expr(node.operands[0]), arm(1), arm(2));
  }

  /// Signed arithmetic optimizes better, but only unsigned arithmetic may wrap on the way.
  Expr low_word_of_sum(const Expr& expr, bool known_to_fit) {
    const Call& node = *expr.as<Call>();
    if (std::ranges::all_of(node.operands, [&](const Expr& operand) { return fits(operand); }) &&
        (known_to_fit || fits(expr)))
      return call(node.op, low_words(node.operands));
    const bool only_grows =
        (node.op == Op::add || node.op == Op::mul) &&
        std::ranges::all_of(node.operands, [&](const Expr& operand) { return is_nonnegative(operand); });
    if (known_to_fit && only_grows) return call(node.op, low_words(node.operands, node.op == Op::add));
    std::vector<Expr> words = low_words(node.operands);
    for (Expr& word : words) word = with_signedness(word, u32);
    return cast(call(node.op, std::move(words)), i32);
  }

  /// Also where the range is too wide to hold.
  bool is_nonnegative(const Expr& expr) const {
    if (analyzer_.proves(0 <= expr)) return true;
    const auto* node = expr.as<Call>();
    return node && (node->op == Op::add || node->op == Op::mul) && is_nonnegative(node->operands[0]) &&
           is_nonnegative(node->operands[1]);
  }

  std::unordered_map<Variable, Variable> narrowed_;
  FastDivision& division_;
};

}  // namespace

Block narrow_indices(const Block& block, std::unordered_map<Variable, Variable> narrowed, FastDivision& division,
                     Analyzer& analyzer) {
  return Narrower(std::move(narrowed), division, analyzer).rewrite_block(block);
}

}  // namespace tilepp::lower
