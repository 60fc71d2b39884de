#include "lower/combiner.h"

#include "ir/rewrite.h"
#include "lower/lowering.h"

namespace tilepp::lower {

using namespace ir;
using Kind = Combiner::Kind;

namespace {

Combiner over(Kind kind, const std::vector<DType>& types) {
  Combiner combiner{kind};
  for (const DType type : types) {
    combiner.left.emplace_back(make_variable("left", type));
    combiner.right.emplace_back(make_variable("right", type));
  }
  return combiner;
}

std::vector<Expr> values_of(const std::vector<Binding<Variable>>& variables, size_t count) {
  std::vector<Expr> values;
  for (size_t i = 0; i < count; ++i) values.emplace_back(Variable(variables[i]));
  return values;
}

Combiner arithmetic(Kind kind, DType type) {
  Combiner combiner = over(kind, {type});
  const Expr a = Variable(combiner.left[0]);
  const Expr b = Variable(combiner.right[0]);
  const auto set = [&](const Expr& result, const Expr& identity) {
    combiner.results = {result};
    combiner.identity = {identity};
  };
  switch (kind) {
    case Kind::sum: set(wrapping(Op::add, a, b), constant(0, type)); break;
    case Kind::product: set(wrapping(Op::mul, a, b), constant(1, type)); break;
    case Kind::min: set(min(a, b), Scalar::highest(type)); break;
    case Kind::absmax: set(max(a, b), constant(0, type)); break;
    default: set(max(a, b), Scalar::lowest(type)); break;
  }
  return combiner;
}

Combiner argmax(const Location& where, DType type, DType index_type) {
  Combiner combiner = over(Kind::argmax, {type, index_type});
  const std::vector<Expr> a = values_of(combiner.left, 2);
  const std::vector<Expr> b = values_of(combiner.right, 2);
  const auto is_nan = [&](const Expr& value) { return is_float(type) ? ne(value, value) : truth(false); };
  const auto above = [&](const Expr& x, const Expr& y) { return either(y < x, both(is_nan(x), negation(is_nan(y)))); };
  const Expr wins = either(above(b[0], a[0]), both(negation(above(a[0], b[0])), b[1] < a[1]));
  const Expr right_wins = bind_value(where, "right_wins", wins, combiner.body);
  combiner.results = {select(right_wins, b[0], a[0]), select(right_wins, b[1], a[1])};
  combiner.identity = {Scalar::lowest(type), Scalar::highest(index_type)};
  return combiner;
}

/// The user's code runs only on real elements.
Combiner flagged(const Location& where, const Combiner& inner, std::vector<DType> types) {
  const size_t count = types.size();
  types.push_back(boolean);
  Combiner combiner = over(Kind::custom, types);
  const Expr has_left = Variable(combiner.left.back());
  const Expr has_right = Variable(combiner.right.back());
  const std::vector<Expr> left = values_of(combiner.left, count);
  const std::vector<Expr> right = values_of(combiner.right, count);
  Block on_both;
  const std::vector<Expr> combined = combine(where, inner, left, right, on_both);
  for (size_t i = 0; i < count; ++i) {
    const Variable result = make_variable("combined", types[i], true);
    combiner.body.push_back(make(where, Let{result, select(has_left, left[i], right[i])}));
    on_both.push_back(make(where, Assign{result, combined[i]}));
    combiner.results.emplace_back(result);
  }
  combiner.body.push_back(guarded(where, both(has_left, has_right), std::move(on_both)));
  combiner.results.push_back(either(has_left, has_right));
  for (const DType type : types) combiner.identity.push_back(constant(0, type));
  return combiner;
}

}  // namespace

Expr wrapping(Op op, const Expr& a, const Expr& b) {
  const DType type = a.dtype();
  const DType computed = type == i32 ? u32 : type == i64 ? u64 : type;
  return cast(call(op, {cast(a, computed), cast(b, computed)}), type);
}

Combiner spell_out(const Location& where, const Combiner& combiner, const std::vector<DType>& types, DType index_type) {
  if (combiner.kind == Kind::argmax) return argmax(where, types[0], index_type);
  if (combiner.kind != Kind::custom) return arithmetic(combiner.kind, types[0]);
  return combiner.identity.empty() ? flagged(where, combiner, types) : combiner;
}

std::vector<Expr> combine(const Location& where, const Combiner& combiner, const std::vector<Expr>& left,
                          const std::vector<Expr>& right, Block& out) {
  // A body may use an operand many times, and reads better with a name for it.
  const auto named = [&](const char* name, const Expr& value) {
    return combiner.body.empty() || value->size == 1 ? value : bind_value(where, name, value, out);
  };
  Substitution operands;
  for (size_t i = 0; i < left.size(); ++i) {
    operands[combiner.left[i]] = named("left", left[i]);
    operands[combiner.right[i]] = named("right", right[i]);
  }
  Cloner cloner(std::move(operands));
  append(out, cloner.rewrite_block(combiner.body));
  std::vector<Expr> results;
  for (const Expr& result : combiner.results)
    results.push_back(bind_value(where, "combined", cloner.rewrite_expr(result), out));
  return results;
}

}  // namespace tilepp::lower
