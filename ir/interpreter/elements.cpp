#include "ir/interpreter/elements.h"

#include <cmath>

#include "ir/fail.h"
#include "ir/messages.h"

namespace tilepp::ir::interpreter {

void Elements::expect_shape(const Extents& expected) const {
  if (shape() != expected)
    fail(machine_.where, "the region of `{}` has shape {} where {} is needed", region_.storage->buffer->name,
         bracketed(shape()), bracketed(expected));
}

std::vector<Elements> elements_of(Machine& machine, const std::vector<View>& views, Touch touch) {
  std::vector<Elements> all;
  for (const View& view : views) all.emplace_back(machine, view, touch);
  return all;
}

std::vector<size_t> bounds_of_segments(Machine& machine, const std::vector<View>& offsets, size_t length) {
  if (offsets.empty()) return {0, length};
  const Elements given(machine, offsets[0]);
  std::vector<size_t> bounds;
  for (size_t i = 0; i < given.size(); ++i) {
    const int64_t start = convert(given.read(i), i64).integer();
    const int64_t end = i + 1 < given.size() ? convert(given.read(i + 1), i64).integer() : static_cast<int64_t>(length);
    if (start < 0 || end < start) fail(machine.where, bad_offset_message, i, start, end);
    bounds.push_back(start);
  }
  return bounds;
}

bool is_below(Scalar a, Scalar b) {
  const Scalar operands[] = {a, b};
  if (!is_float(a.dtype)) return evaluate(Op::lt, a.dtype, operands)->bits != 0;
  return std::isnan(b.to_double()) ? !std::isnan(a.to_double()) : a.to_double() < b.to_double();
}

}  // namespace tilepp::ir::interpreter
