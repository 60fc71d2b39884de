#include "ir/stmt.h"

#include "ir/narrow.h"
#include "ir/rewrite.h"

#include <algorithm>

namespace tilepp::ir {

Label make_label(std::string name) { return std::make_shared<const LabelNode>(LabelNode{std::move(name)}); }

Expr LayoutFunction::at(const std::vector<Expr>& element) const {
  Substitution values;
  for (size_t axis = 0; axis < indices.size(); ++axis) values[indices[axis]] = element[axis];
  return substitute(value, values);
}

bool LayoutFunction::operator==(const LayoutFunction& other) const {
  return indices.size() == other.indices.size() && same(value, other.at({indices.begin(), indices.end()}));
}

std::optional<Op> operation_of(AtomicOp op) {
  switch (op) {
    case AtomicOp::add: return Op::add;
    case AtomicOp::max: return Op::max;
    case AtomicOp::min: return Op::min;
    case AtomicOp::bit_and: return Op::bit_and;
    case AtomicOp::bit_or: return Op::bit_or;
    case AtomicOp::bit_xor: return Op::bit_xor;
    default: return std::nullopt;
  }
}

std::optional<int64_t> static_trips(const For& loop) {
  const auto start = as_integer(loop.start);
  const auto stop = as_integer(loop.stop);
  const auto step = as_integer(loop.step);
  int64_t distance = 0;
  if (!start || !stop || !step || __builtin_sub_overflow(*stop, *start, &distance)) return std::nullopt;
  if (distance == 0 || (distance > 0) != (*step > 0)) return 0;
  return (distance - (*step > 0 ? 1 : -1)) / *step + 1;
}

DType accumulator_type(Combiner::Kind kind, DType source, DType destination) {
  source = wider_type(source);
  const auto widened = [](DType type) { return is_narrow_float(type) ? f32 : type; };
  if (kind == Combiner::Kind::argmax) return widened(source);
  if (is_integer(source) && !is_float(destination)) {
    // Comparisons need a dtype that holds the source's values. Conversion to a float keeps their order.
    if (kind == Combiner::Kind::absmax) return integer_type(std::max(size_of(source), size_of(destination)), false);
    const bool holds_source = source == destination || (size_of(destination) > size_of(source) &&
                                                        (is_signed_integer(destination) || !is_signed_integer(source)));
    if ((kind == Combiner::Kind::max || kind == Combiner::Kind::min) && !holds_source) return source == u64 ? u64 : i64;
  }
  if (!is_float(source)) return widened(destination);
  return source == f64 || destination == f64 ? f64 : f32;
}

DType gemm_accumulator_type(DType a, DType b, DType c) {
  if (a == f64 || b == f64 || c == f64) return f64;
  if (is_float(a) || is_float(b) || is_float(c)) return f32;
  return size_of(c) == 8 ? c : i32;
}

bool TensorMap::operator==(const TensorMap& other) const {
  const auto alike = [](const Expr& a, const Expr& b) { return same(a, b); };
  return dtype == other.dtype && box == other.box && swizzle_bytes == other.swizzle_bytes &&
         std::ranges::equal(shape, other.shape, alike) && std::ranges::equal(strides, other.strides, alike);
}

template <class T>
Stmt make(const Location& where, T statement) {
  auto node = std::make_shared<StmtNode>();
  node->value.emplace<T>(std::move(statement));
  node->where = where;
  return Stmt(std::move(node));
}

#define TILEPP_KIND(Kind, name) template Stmt make(const Location&, Kind);
TILEPP_STATEMENTS(TILEPP_KIND)
#undef TILEPP_KIND

}  // namespace tilepp::ir
