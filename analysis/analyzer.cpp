#include "analysis/analyzer.h"

#include <numeric>

#include "ir/visit.h"

namespace tilepp::lower {

using namespace ir;

namespace {

// Limits that keep each query short, however long the program is.
constexpr int max_definition_depth = 4;
constexpr size_t max_definition_terms = 16;
constexpr int max_chained_facts = 2;
constexpr size_t max_facts = 128;
/// Early exits and requirements leave room for the facts of the loops and guards after them.
constexpr size_t max_passed_facts = 64;

bool is_analyzable(DType type) { return type == boolean || (is_integer(type) && type != u64); }

int64_t multiply_divisors(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? 1 : std::abs(product);
}

template <class Answers, class Compute>
auto remembered(Answers& answers, const Expr& question, Compute compute) {
  if (const auto found = answers.find(question.get()); found != answers.end()) return found->second.second;
  const auto answer = compute();
  answers.emplace(question.get(), std::pair(question, answer));
  return answer;
}

bool always_exits(const Block& block) { return !block.empty() && block.back().as<Exit>(); }

}  // namespace

void Analyzer::declare(const Variable& variable, Interval range, int64_t divisor) {
  variables_[variable] = {range, divisor};
  forget_answers();
}

void Analyzer::forget_answers() {
  // `clear` would take time for every bucket that the largest query so far has left.
  if (!ranges_.empty()) ranges_ = Answers<Interval>();
  if (!divisors_.empty()) divisors_ = Answers<int64_t>();
}

void Analyzer::declare_index(const Variable& index, const Expr& extent) {
  declare(index, {0, std::max<int64_t>(range(extent).high, 1) - 1});
  if (!as_integer(extent)) assume_order(index, extent, 1);
}

void Analyzer::define(const Variable& variable, const Expr& value) {
  if (variable->is_mutable || !is_analyzable(variable->dtype)) return;
  Linear sum = linear(value);
  Known known{range(sum), divisor(sum)};
  for (const Linear::Term& term : sum.terms) {
    for_each_node(term.atom, [&](const Expr& node) {
      const auto found = node.as<Variable>() ? variables_.find(*node.as<Variable>()) : variables_.end();
      if (found != variables_.end() && found->second.value)
        known.depth = std::max(known.depth, found->second.depth + 1);
    });
  }
  if (!value->reads_state && known.depth <= max_definition_depth && sum.terms.size() <= max_definition_terms)
    known.value = std::move(sum);
  variables_[variable] = std::move(known);
  forget_answers();
}

void Analyzer::assume(const Expr& condition, bool holds) {
  const auto* node = condition.as<Call>();
  if (!node) return;
  const Expr& a = node->operands.front();
  const Expr& b = node->operands.back();
  if (node->op == Op::logical_not) {
    assume(a, !holds);
  } else if (node->op == (holds ? Op::logical_and : Op::logical_or)) {
    assume(a, holds);
    assume(b, holds);
  } else if (node->op == Op::lt || node->op == Op::le) {
    assume_order(holds ? a : b, holds ? b : a, (node->op == Op::lt) == holds ? 1 : 0);
  } else if (node->op == (holds ? Op::eq : Op::ne)) {
    assume_order(a, b, 0);
    assume_order(b, a, 0);
    if (as_integer(b) == 0) assume_multiple(a);
  }
}

/// Assumes `a + offset <= b`.
void Analyzer::assume_order(const Expr& a, const Expr& b, int64_t offset) {
  if (a->reads_state || b->reads_state || bounds_.size() >= max_facts) return;
  const auto sum = difference(a, b, offset);
  if (!sum || sum->terms.empty()) return;
  bounds_.push_back(*sum);
  forget_answers();
  // A block index below ceildiv(n, c) is one whose tile starts below n.
  const auto limit = linear(b);
  if (offset != 1 || limit.terms.size() != 1 || limit.terms[0].factor != 1 || limit.constant != 0) return;
  if (const Call* count = as_call(limit.terms[0].atom, Op::ceildiv); count && as_integer(count->operands[1]) > 0)
    assume_order(cast(a, i64) * cast(count->operands[1], i64), cast(count->operands[0], i64), 1);
}

void Analyzer::assume_multiple(const Expr& remainder) {
  const Call* node = as_call(remainder, Op::mod);
  if (!node || remainder->reads_state || !is_analyzable(remainder.dtype())) return;
  const int64_t modulus = as_integer(node->operands[1]).value_or(0);
  const Linear sum = linear(node->operands[0]);
  if (modulus <= 1 || sum.terms.size() != 1 || sum.constant % modulus != 0) return;
  multiples_.push_back({sum.terms[0].atom, modulus / std::gcd(modulus, sum.terms[0].factor)});
  forget_answers();
}

void Analyzer::enter(const Stmt& stmt, int which) {
  if (const auto* branch = stmt.as<If>()) {
    assume(branch->condition, which == 0);
  } else if (const auto* loop = stmt.as<For>()) {
    const Interval step = range(loop->step);
    Interval values = range(loop->start).join(range(loop->stop));
    if (step.low > 0) values = {range(loop->start).low, std::max(range(loop->stop).high, INT64_MIN + 1) - 1};
    values.high = std::max(values.low, values.high);
    declare(loop->index, values, std::gcd(divisor(loop->start), divisor(loop->step)));
    if (step.low <= 0 && step.high >= 0) return;
    const bool upwards = step.low > 0;
    const Expr index = Variable(loop->index);
    if (!upwards || !as_integer(loop->start)) assume(upwards ? loop->start <= index : index <= loop->start);
    if (!upwards || !as_integer(loop->stop)) assume(upwards ? index < loop->stop : loop->stop < index);
  } else if (const auto* parallel = stmt.as<Parallel>()) {
    for (size_t i = 0; i < parallel->indices.size(); ++i) declare_index(parallel->indices[i], parallel->extents[i]);
  } else if (const auto* kernel = stmt.as<Kernel>()) {
    for (size_t i = 0; i < kernel->indices.size(); ++i) declare_index(kernel->indices[i], kernel->grid[i]);
  }
}

void Analyzer::pass(const Stmt& stmt) {
  if (const auto* let = stmt.as<Let>()) define(let->variable, let->value);
  // All lanes take part, so what holds of the value here holds in the lane that it comes from.
  if (const auto* shuffle = stmt.as<Shuffle>(); shuffle && is_analyzable(shuffle->value.dtype()))
    declare(shuffle->result, range(shuffle->value), divisor(shuffle->value));
  if (bounds_.size() >= max_passed_facts) return;
  if (const auto* require = stmt.as<Require>()) assume(require->condition);
  if (const auto* branch = stmt.as<If>(); branch && always_exits(branch->then_body)) assume(branch->condition, false);
}

Linear Analyzer::linear(const Expr& expr, Names names) const {
  if (!is_analyzable(expr.dtype())) return {{{expr, 1}}};
  if (const auto value = as_integer(expr); value && value != INT64_MIN) return {{}, *value};
  if (const auto* variable = expr.as<Variable>(); variable && names == Names::expanded) {
    const auto found = variables_.find(*variable);
    if (found != variables_.end() && found->second.value) return *found->second.value;
  }
  if (const auto* node = expr.as<Call>()) {
    // A narrower type or a shift may wrap, which a sum in exact integers would not show. A range that overflows
    // reaches both ends of i64.
    auto sum = expand(*node, expr.dtype(), names);
    const Interval unwrapped = Interval::of(expr.dtype()).meet({INT64_MIN + 1, INT64_MAX});
    if (sum && ((expr.dtype() == i64 && node->op != Op::shl) || range(*sum).within(unwrapped))) return std::move(*sum);
  }
  return {{{expr, 1}}};
}

std::optional<Linear> Analyzer::expand(const Call& node, DType type, Names names) const {
  const Expr& a = node.operands.front();
  const Expr& b = node.operands.back();
  Linear sum;
  const auto add = [&](const Expr& operand, int64_t scale) { return sum.add(linear(operand, names), scale); };
  bool exact = false;
  switch (node.op) {
    case Op::cast: exact = type != boolean && is_analyzable(a.dtype()) && add(a, 1); break;
    case Op::neg: exact = add(a, -1); break;
    case Op::add: exact = add(a, 1) && add(b, 1); break;
    case Op::sub: exact = add(a, 1) && add(b, -1); break;
    case Op::mul: exact = as_integer(b) ? add(a, *as_integer(b)) : as_integer(a) && add(b, *as_integer(a)); break;
    case Op::shl: exact = as_integer(b) >= 0 && as_integer(b) < 62 && add(a, int64_t{1} << *as_integer(b)); break;
    default: break;
  }
  return exact ? std::optional(std::move(sum)) : std::nullopt;
}

std::optional<Linear> Analyzer::difference(const Expr& a, const Expr& b, int64_t offset) const {
  if (!is_analyzable(a.dtype())) return std::nullopt;
  Linear sum = linear(a);
  if (!sum.add(linear(b), -1) || !sum.add({{}, offset})) return std::nullopt;
  return sum;
}

std::optional<Linear> Analyzer::excess(const Expr& comparison) const {
  const auto* node = comparison.as<Call>();
  if (!node || (node->op != Op::lt && node->op != Op::le)) return std::nullopt;
  return difference(node->operands[0], node->operands[1], node->op == Op::lt ? 1 : 0);
}

Interval Analyzer::range(const Expr& expr) const { return range(linear(expr)); }

Interval Analyzer::declared_range(const Variable& variable) const {
  const auto found = variables_.find(variable);
  return found != variables_.end() ? found->second.range : Interval::of(variable->dtype);
}

Interval Analyzer::range(const Linear& sum) const {
  Interval total{sum.constant, sum.constant};
  for (const auto& [atom, factor] : sum.terms) {
    const Interval part = apply(Op::mul, atom_range(atom), {factor, factor});
    total = apply(Op::add, total, part);
  }
  return total;
}

Interval Analyzer::atom_range(const Expr& atom) const {
  const Interval of_type = Interval::of(atom.dtype());
  if (!is_analyzable(atom.dtype())) return of_type;
  Interval values = of_type;
  if (const auto* variable = atom.as<Variable>()) {
    values = declared_range(*variable);
  } else if (atom.as<Call>()) {
    values = remembered(ranges_, atom, [&] { return call_range(atom); });
  }
  for (const Linear& bound : bounds_) {
    if (bound.terms.size() != 1 || !same(bound.terms[0].atom, atom)) continue;
    const int64_t factor = bound.terms[0].factor;
    const int64_t limit =
        apply(Op::floordiv, {-bound.constant, -bound.constant}, {std::abs(factor), std::abs(factor)}).low;
    const Interval tighter = values.meet(factor > 0 ? Interval{INT64_MIN, limit} : Interval{-limit, INT64_MAX});
    // Facts contradict each other only in code that never runs.
    if (tighter.low <= tighter.high) values = tighter;
  }
  return values;
}

Interval Analyzer::call_range(const Expr& atom) const {
  const Interval of_type = Interval::of(atom.dtype());
  const auto& [op, operands] = *atom.as<Call>();
  Interval values = of_type;
  if (op == Op::select) {
    values = range(operands[1]).join(range(operands[2]));
  } else if (operands[0].dtype() == atom.dtype() && atom.dtype() != boolean) {
    Interval second = operands.size() > 1 ? range(operands[1]) : Interval{};
    // A fact on a sum shows in no range.
    if (op == Op::div && second.low < 0 && second.high > 0 && proves(0 <= operands[1])) second.low = 0;
    values = apply(op, range(operands[0]), second);
  }
  return values.within(of_type) ? values : of_type;
}

int64_t Analyzer::divisor(const Linear& sum) const {
  int64_t common = std::abs(sum.constant);
  for (const auto& [atom, factor] : sum.terms) common = std::gcd(common, multiply_divisors(factor, atom_divisor(atom)));
  return common;
}

int64_t Analyzer::atom_divisor(const Expr& atom) const {
  if (!is_analyzable(atom.dtype())) return 1;
  int64_t known = 1;
  if (const auto* variable = atom.as<Variable>()) {
    if (const auto found = variables_.find(*variable); found != variables_.end()) known = found->second.divisor;
  } else if (atom.as<Call>() && is_integer(atom.dtype())) {
    known = remembered(divisors_, atom, [&] { return call_divisor(atom); });
  }
  for (const auto& [multiple, factor] : multiples_)
    if (same(multiple, atom)) known = multiply_divisors(known, factor / std::gcd(known, factor));
  return known;
}

int64_t Analyzer::call_divisor(const Expr& atom) const {
  const auto* node = atom.as<Call>();
  int64_t known = 1;
  const auto of = [&](int operand) { return divisor(node->operands[operand]); };
  const int64_t by = as_integer(node->operands.back()).value_or(0);
  switch (node->op) {
    case Op::cast:
    case Op::shl: known = of(0); break;
    case Op::mul: known = multiply_divisors(of(0), of(1)); break;
    case Op::select: known = std::gcd(of(1), of(2)); break;
    case Op::add:
    case Op::sub:
    case Op::min:
    case Op::max:
    case Op::mod:
    case Op::floormod: known = std::gcd(of(0), of(1)); break;
    case Op::div:
    case Op::floordiv:
    case Op::ceildiv: known = by > 0 && of(0) % by == 0 ? of(0) / by : 1; break;
    default: break;
  }
  // Only powers of two survive wrapping.
  if (atom.dtype() != i64 || node->op == Op::shl) known &= -known;
  return known;
}

bool Analyzer::proves(const Expr& condition, bool value) const {
  if (const auto known = as_integer(condition)) return (*known != 0) == value;
  const auto* node = condition.as<Call>();
  if (!node) return false;
  const Expr& a = node->operands.front();
  const Expr& b = node->operands.back();
  switch (node->op) {
    case Op::logical_not: return proves(a, !value);
    case Op::logical_and:
    case Op::logical_or:
      if ((node->op == Op::logical_and) == value) return proves(a, value) && proves(b, value);
      return proves(a, value) || proves(b, value);
    case Op::lt: return value ? proves_order(a, b, 1) : proves_order(b, a, 0);
    case Op::le: return value ? proves_order(a, b, 0) : proves_order(b, a, 1);
    case Op::eq:
    case Op::ne:
      if ((node->op == Op::eq) == value) return proves_order(a, b, 0) && proves_order(b, a, 0);
      return proves_order(a, b, 1) || proves_order(b, a, 1);
    default: return false;
  }
}

/// Whether `a + offset <= b`.
bool Analyzer::proves_order(const Expr& a, const Expr& b, int64_t offset) const {
  const auto sum = difference(a, b, offset);
  return sum && proves_nonpositive(*sum, max_chained_facts);
}

bool Analyzer::proves_nonpositive(const Linear& sum, int facts_to_try) const {
  if (range(sum).high <= 0) return true;
  if (facts_to_try == 0) return false;
  for (const auto& [atom, factor] : sum.terms) {
    // A minimum is at most either operand, and a maximum at least either.
    const Call* bounded = as_call(atom, factor > 0 ? Op::min : Op::max);
    if (!bounded) continue;
    for (const Expr& operand : bounded->operands) {
      Linear rest = sum;
      if (rest.add({{{atom, factor}}}, -1) && rest.add(linear(operand), factor) &&
          proves_nonpositive(rest, facts_to_try - 1))
        return true;
    }
  }
  for (const Linear& bound : bounds_) {
    if (bound.terms.size() < 2) continue;
    for (const auto& [atom, factor] : bound.terms) {
      const int64_t own = sum.factor_of(atom);
      if (own % factor != 0 || own / factor <= 0) continue;
      Linear rest = sum;
      if (rest.add(bound, -(own / factor)) && proves_nonpositive(rest, facts_to_try - 1)) return true;
      break;
    }
  }
  return false;
}

}  // namespace tilepp::lower
