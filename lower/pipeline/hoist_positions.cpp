// A gather finds its rows by divisions and by loads from tables, which are often the same in every trip. NVRTC hoists
// neither out of a rolled loop over the rows, and no load out of its guard.

#include <bit>
#include <utility>

#include "analysis/contiguity.h"
#include "ir/effects.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Each takes a register or two for the whole loop.
constexpr int max_hoisted_positions = 32;
constexpr int64_t max_written_copies = 16;

/// For one pipelined loop.
class PositionHoister : public Rewriter {
 public:
  PositionHoister(const Stmt& loop, const Lowering& lowering, bool is_producers)
      : where_(loop.where()), lowering_(lowering), varying_(bound_variables({loop})), is_loading_(is_producers) {}

  Expr rewrite_expr(const Expr& original) override {
    if (!is_loading_) return original;
    if (const auto* variable = original.as<Variable>(); variable && definitions_.contains(*variable))
      return definitions_.at(*variable);
    Expr expr = rewrite_operands(original);
    if (!is_costly(expr)) return expr;
    const Expr safe = made_safe(expr);
    for (const Stmt& earlier : before)
      if (same(earlier.as<Let>()->value, safe)) return Variable(earlier.as<Let>()->variable);
    return bind_value(where_, "position", safe, before);
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const bool was_loading = is_loading_;
    is_loading_ |= stmt.as<Threads>() && contains<AsyncCopy>({stmt});
    if (!is_loading_ || !stmt.as<For>() || !write_out(*stmt.as<For>(), out)) keep(stmt, out);
    is_loading_ = was_loading;
  }

  Block before;

 private:
  void keep(const Stmt& original, Block& out) {
    const Stmt stmt = rewrite_fields(original);
    const auto* let = stmt.as<Let>();
    if (let && is_loading_ && !let->variable->is_mutable && is_fixed(let->value)) {
      definitions_[let->variable] = let->value;
    } else {
      out.push_back(stmt);
    }
  }

  /// Writes out a loop of copies if its trips have positions of their own to hoist.
  bool write_out(const For& loop, Block& out) {
    const int64_t trips = static_trips(loop).value_or(INT32_MAX);
    if (trips * written_ > max_written_copies || !contains<AsyncCopy>(loop.body)) return false;
    const int64_t outer = std::exchange(written_, written_ * trips);
    Block copies;
    bool differ = false;
    std::unordered_set<Variable> first_names;
    for (int64_t trip = 0; trip < trips; ++trip) {
      const Block body = Cloner({{loop.index, loop.start + loop.step * trip}}).rewrite_block(loop.body);
      varying_.merge(bound_variables(body));
      const Block copy = rewrite_block(body);
      if (trip == 0) first_names = names_used_by(copy);
      differ |= names_used_by(copy) != first_names;
      append(copies, copy);
    }
    written_ = outer;
    if (differ) append(out, copies);
    return differ;
  }

  std::unordered_set<Variable> names_used_by(const Block& block) const {
    const std::unordered_set<Variable> hoisted = bound_variables(before);
    std::unordered_set<Variable> names;
    for (const Variable& variable : free_variables(block))
      if (hoisted.contains(variable)) names.insert(variable);
    return names;
  }

  bool is_fixed(const Expr& expr) const { return !expr->reads_state && is_invariant(expr, varying_); }

  bool is_costly(const Expr& expr) const {
    if (const auto* read = expr.as<Load>()) {
      const auto& [table, offset, unit, dtype] = std::get<Pointer>(read->place);
      return is_integer(dtype) && dtype == table->dtype && unit == size_of(dtype) &&
             lowering_.constant_tensors.contains(table) && is_fixed(offset) &&
             std::ranges::equal(table->strides, row_major_strides(table->shape),
                                [](const Expr& a, const Expr& b) { return same(a, b); });
    }
    const Call* division = as_call(expr, Op::div) ? as_call(expr, Op::div) : as_call(expr, Op::mod);
    return division && is_integer(expr.dtype()) && is_fixed(expr) &&
           !std::has_single_bit(static_cast<uint64_t>(as_integer(division->operands[1]).value_or(0)));
  }

  /// Before the loop, the conditions that it stood under may not hold.
  Expr made_safe(const Expr& expr) const {
    if (const auto* read = expr.as<Load>()) {
      const auto& pointer = std::get<Pointer>(read->place);
      return select(both(0 <= pointer.offset, pointer.offset < product(pointer.buffer->shape)), expr,
                    constant(0, expr.dtype()));
    }
    const Call& division = *expr.as<Call>();
    const Expr& divisor = division.operands[1];
    if (lowering_.at_launch.proves(0 < divisor)) return expr;
    if (lowering_.at_launch.proves(0 <= divisor)) return call(division.op, {division.operands[0], max(divisor, 1)});
    return call(division.op, {division.operands[0], select(eq(divisor, 0), constant(1, expr.dtype()), divisor)});
  }

  Location where_;
  const Lowering& lowering_;
  std::unordered_set<Variable> varying_;
  Substitution definitions_;
  bool is_loading_;
  int64_t written_ = 1;
};

class PipelineHoister : public Rewriter {
 public:
  explicit PipelineHoister(const Lowering& lowering) : lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& original, Block& out) override {
    const auto* threads = original.as<Threads>();
    const bool outer = std::exchange(in_producer_, in_producer_ || (threads && threads->producers > 0));
    const Stmt stmt = rewrite_fields(original);
    in_producer_ = outer;
    if (!stmt.as<For>() || stmt.as<For>()->kind != For::Kind::pipelined || !contains<AsyncCopy>({stmt}))
      return out.push_back(stmt);
    PositionHoister hoister(stmt, lowering_, in_producer_);
    For loop = *stmt.as<For>();
    loop.body = hoister.rewrite_block(loop.body);
    const std::unordered_set<Variable> hoisted = bound_variables(hoister.before);
    const auto held =
        std::ranges::count_if(free_variables(loop.body), [&](auto& name) { return hoisted.contains(name); });
    // Outside the producer, the loops over rows are unrolled, and NVRTC moves their divisions itself.
    const bool gains = in_producer_ ? held > 0 : !effects_of(hoister.before).buffers.empty();
    if (!gains || held > max_hoisted_positions) return out.push_back(stmt);
    append(out, hoister.before);
    out.push_back(make(stmt.where(), std::move(loop)));
  }

 private:
  const Lowering& lowering_;
  bool in_producer_ = false;
};

}  // namespace

void hoist_positions(Lowering& lowering) {
  if (contains<AsyncCopy>(lowering.program))
    lowering.program = PipelineHoister(lowering).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
