#include "analysis/slope.h"

#include <unordered_map>

#include "analysis/analyzer.h"
#include "ir/visit.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// What a value may do as one index grows.
enum Trend : uint8_t { steady = 0, up = 1, down = 2, anyhow = up | down };

Trend joined(Trend a, Trend b) { return static_cast<Trend>(a | b); }
Trend opposite(Trend trend) { return trend == up ? down : trend == down ? up : trend; }

class Trends {
 public:
  Trends(const Kernel& kernel, size_t axis) : known_{{kernel.indices[axis], up}} {}

  Trend of_work(const Block& body) {
    Trend work = steady;
    for_each_stmt(body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) known_[let->variable] = of(let->value), analyzer_.pass(stmt);
      const auto* loop = stmt.as<For>();
      if (!loop) return;
      // The linear form cancels what the two bounds have in common.
      const Trend distance = of(analyzer_.linear(loop->stop - loop->start).expr());
      work = joined(work, as_integer(loop->step).value_or(1) < 0 ? opposite(distance) : distance);
    });
    return work;
  }

 private:
  Trend of(const Expr& expr) const {
    if (const auto* variable = expr.as<Variable>()) return known_.contains(*variable) ? known_.at(*variable) : steady;
    const auto* call = expr.as<Call>();
    if (!call) {
      bool moves = false;
      for_each_node(expr, [&](const Expr& node) { moves |= node.as<Variable>() && of(node) != steady; });
      return moves ? anyhow : steady;
    }
    const std::vector<Expr>& operands = call->operands;
    Trend all = steady;
    for (const Expr& operand : operands) all = joined(all, of(operand));
    switch (call->op) {
      case Op::add:
      case Op::min:
      case Op::max:
      case Op::cast: return all;
      case Op::select: return of(operands[0]) == steady ? all : anyhow;
      case Op::neg: return opposite(all);
      case Op::sub: return joined(of(operands[0]), opposite(of(operands[1])));
      case Op::mul:
        return as_integer(operands[0]).value_or(1) < 0 || as_integer(operands[1]).value_or(1) < 0 ? opposite(all) : all;
      case Op::div:
      case Op::floordiv:
      case Op::ceildiv:
      case Op::shr: return joined(of(operands[0]), opposite(of(operands[1])));
      default: return all == steady ? steady : anyhow;
    }
  }

  std::unordered_map<Variable, Trend> known_;
  Analyzer analyzer_;
};

}  // namespace

std::optional<Slope> slope_of_work(const Kernel& kernel) {
  for (size_t axis = 0; axis < kernel.indices.size(); ++axis)
    if (const Trend work = Trends(kernel, axis).of_work(kernel.body); work == up || work == down)
      return Slope{axis, work == up};
  return std::nullopt;
}

}  // namespace tilepp::lower
