#include "frontend/value.h"

#include <algorithm>

#include "dsl/access.h"
#include "ir/fail.h"

namespace tilepp::frontend {
namespace {

bool identical(const Expr& a, const Expr& b) {
  const std::optional<ir::Scalar> constant = dsl::as_scalar(a);
  return a.node() == b.node() || (constant && constant == dsl::as_scalar(b));
}

template <class Subscripted>
bool identical_elements(const Subscripted& a, const Subscripted& b) {
  return a.region.node() == b.region.node() &&
         std::ranges::equal(a.indices, b.indices, [](const Expr& i, const Expr& j) { return identical(i, j); });
}

const Pointer& pointer_in(const Value& value, const Location& where) {
  const auto* pointer = value.as<Pointer>();
  if (!pointer || pointer->array->as<Nothing>()) fail(where, "this pointer points to nothing; give it a value first");
  return *pointer;
}

/// A search by halves, so that a large table costs few comparisons.
Value pick(const std::vector<Value>& elements, size_t first, size_t last, const Operand& index) {
  if (last - first == 1) return elements[first];
  const size_t middle = (first + last) / 2;
  return choose(index < integer(middle), pick(elements, first, middle, index), pick(elements, middle, last, index));
}

}  // namespace

Box box(Value value) { return std::make_shared<Value>(std::move(value)); }

Value record_of(std::vector<Value> parts) { return Aggregate{std::make_shared<std::vector<Value>>(std::move(parts))}; }

Value array_of(std::vector<Value> elements) {
  return Aggregate{std::make_shared<std::vector<Value>>(std::move(elements)), true};
}

Expr integer(int64_t value, DType dtype) { return dsl::typed_constant(ir::Scalar::from_integer(value, dtype)); }

const Expr& scalar_in(const Value& value, const Location& where) {
  if (const auto* scalar = value.as<Expr>()) return *scalar;
  fail(where, "expected a number here, and got {}",
       value.as<Region>() ? "a region; pick an element of it" : "an object");
}

std::vector<Value> parts_of(const Value& value) {
  if (const auto* aggregate = value.as<Aggregate>()) return *aggregate->parts;
  return {value};
}

std::string text_in(const Value& pointer, const Location& where) {
  const Pointer& start = pointer_in(pointer, where);
  const auto* characters = start.array->as<Aggregate>();
  const std::optional<index_t> offset = scalar_in(*start.offset, where).constant();
  std::string text;
  for (size_t i = offset.value_or(0); characters && offset && i < characters->parts->size(); ++i) {
    const auto* character = (*characters->parts)[i].as<Expr>();
    if (!character || !character->constant()) break;
    if (*character->constant() == 0) return text;
    text += static_cast<char>(*character->constant());
  }
  fail(where, "this text must be known at compile time; pass a string literal");
}

index_t length_of(const Value& array) {
  if (const auto* local = array.as<LocalArray>()) return *local->region.shape(local->indices.size()).constant();
  if (const auto* choice = array.as<Choice>()) return length_of(*choice->first);
  return std::ssize(*std::get<Aggregate>(array).parts);
}

bool identical(const Value& a, const Value& b) {
  if (a.index() != b.index()) return false;
  if (const auto* x = a.as<Expr>()) return identical(*x, *b.as<Expr>());
  if (const auto* x = a.as<Mutable>()) return x->variable == b.as<Mutable>()->variable;
  if (const auto* x = a.as<Place>()) return identical_elements(*x, *b.as<Place>());
  if (const auto* x = a.as<LocalArray>()) return identical_elements(*x, *b.as<LocalArray>());
  if (const auto* x = a.as<Reference>()) return identical(*x->target, *b.as<Reference>()->target);
  if (const auto* x = a.as<Function>()) return x->declaration == b.as<Function>()->declaration;
  if (const auto* x = a.as<Region>()) return x->node() == b.as<Region>()->node();
  if (const auto* x = a.as<Pointer>()) return x->offset == b.as<Pointer>()->offset;
  if (const auto* x = a.as<Choice>()) return x->first == b.as<Choice>()->first;
  if (const auto* x = a.as<Aggregate>()) {
    const Aggregate& y = *b.as<Aggregate>();
    return x->parts == y.parts ||
           std::ranges::equal(*x->parts, *y.parts, [](const Value& p, const Value& q) { return identical(p, q); });
  }
  return a.as<Nothing>() != nullptr;
}

Value member(const Value& record, size_t position, const Location& where) {
  if (const auto* choice = record.as<Choice>())
    return choose(choice->condition, member(*choice->first, position, where), member(*choice->second, position, where));
  const auto* aggregate = record.as<Aggregate>();
  if (!aggregate) fail(where, "the members of this object are not available in a kernel");
  if (position >= aggregate->parts->size()) fail(where, "this member is used before it is initialized");
  const Value& part = (*aggregate->parts)[position];
  return part.as<Reference>() ? *part.as<Reference>()->target : part;
}

Value subscript(const Value& array, const Expr& index, const Location& where) {
  if (const auto* choice = array.as<Choice>())
    return choose(choice->condition, subscript(*choice->first, index, where), subscript(*choice->second, index, where));
  if (const auto* local = array.as<LocalArray>()) {
    std::vector<Expr> indices = local->indices;
    indices.push_back(index);
    if (std::ssize(indices) < local->region.rank(where)) return LocalArray{local->region, indices};
    return Place{local->region, indices};
  }
  const Aggregate& aggregate = std::get<Aggregate>(array);
  const std::vector<Value>& elements = *aggregate.parts;
  const std::optional<index_t> known = index.constant();
  if (!aggregate.is_array && known != 0)
    fail(where, "this pointer is to one object, so it cannot move; to reach a tensor's other elements, pass a slice");
  if (!known && !elements.empty())
    return pick(elements, 0, elements.size(), {Builder::cast({index, where}, i64), where});
  if (!known || *known < 0 || *known >= std::ssize(elements))
    fail(where, "index {} is outside this array of {} elements", known.value_or(0), elements.size());
  return elements[*known];
}

Value choose(const Expr& condition, const Value& first, const Value& second) {
  if (const std::optional<ir::Scalar> known = dsl::as_scalar(condition)) return known->bits != 0 ? first : second;
  return Choice{condition, box(first), box(second)};
}

Value pointer_into(const Value& array, const Expr& offset) { return Pointer{box(array), box(offset)}; }

Value pointer_to(const Value& object) { return pointer_into(record_of({object}), integer(0)); }

Value dereference(const Value& pointer, const Location& where) {
  const Pointer& into = pointer_in(pointer, where);
  return subscript(*into.array, scalar_in(*into.offset, where), where);
}

Expr chosen_length(const Value& array, const Location& where) {
  const auto* choice = array.as<Choice>();
  if (!choice) return integer(length_of(array));
  const Expr first = chosen_length(*choice->first, where);
  const Expr second = chosen_length(*choice->second, where);
  return identical(first, second) ? first
                                  : Builder::if_then_else({choice->condition, where}, {first, where}, {second, where});
}

Value advance(const Value& pointer, const Expr& distance, const Location& where) {
  const Pointer& start = pointer_in(pointer, where);
  return pointer_into(*start.array,
                      Operand(scalar_in(*start.offset, where), where) + Builder::cast({distance, where}, i64));
}

Expr distance_between(const Value& a, const Value& b, const Location& where) {
  const Pointer& left = pointer_in(a, where);
  const Pointer& right = pointer_in(b, where);
  if (!identical(*left.array, *right.array)) fail(where, "a kernel can compare pointers only within one array");
  return Operand(scalar_in(*left.offset, where), where) - scalar_in(*right.offset, where);
}

}  // namespace tilepp::frontend
