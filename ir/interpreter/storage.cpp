#include "ir/interpreter/storage.h"

#include <algorithm>
#include <limits>

#include "ir/fail.h"

namespace tilepp::ir::interpreter {
namespace {

constexpr int64_t largest = std::numeric_limits<int64_t>::max();
// Far beyond any device. Filling more would exhaust the host before an allocation failed.
constexpr int64_t max_tile_gib = 1;
constexpr int64_t max_temporary_gib = 1024;

/// `a * b + c`, or a value outside any shape if that overflows.
int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  return __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ? largest : result;
}

bool is_inside(const Extents& index, const Extents& shape) {
  for (size_t axis = 0; axis < index.size(); ++axis)
    if (index[axis] < 0 || index[axis] >= shape[axis]) return false;
  return true;
}

/// What does not fit the inner axes stays in the first one.
void unflatten(int64_t position, const Extents& shape, Extents& index) {
  index.resize(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    index[axis] = axis == 0 ? position : position % extent;
    position /= extent;
  }
}

template <class Item>
void repeat_each(std::vector<Item>& items, int times) {
  std::vector<Item> repeated;
  for (const Item item : items) repeated.insert(repeated.end(), times, item);
  items = std::move(repeated);
}

}  // namespace

std::string bracketed(std::span<const int64_t> numbers) {
  std::string text;
  for (const int64_t number : numbers) text += fmt::format("{}{}", text.empty() ? "" : ", ", number);
  return "[" + text + "]";
}

int64_t count_of(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count = multiply_add(count, std::max<int64_t>(extent, 0), 0);
  return count;
}

Extents coordinates_of(int64_t position, const Extents& shape) {
  Extents index;
  unflatten(position, shape, index);
  return index;
}

void advance(Extents& index, const Extents& shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) break;
    index[axis] = 0;
  }
}

Storage::Storage(Buffer source, Extents extents, Extents pitches, void* tensor, bool is_defined)
    : buffer(std::move(source)),
      shape(std::move(extents)),
      strides(std::move(pitches)),
      granule(width_in_bits(buffer->dtype)) {
  if (count_of(shape) == 0) return;
  bits = multiply_add(count_of(shape), granule, 0);
  if (tensor) {
    data = static_cast<std::byte*>(tensor);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      is_dense &= shape[axis] == 1 || strides[axis] == count_of(std::span(shape).subspan(axis + 1));
  } else {
    const bool is_global = buffer->space == Space::global;
    const int64_t most_gib = is_global ? max_temporary_gib : max_tile_gib;
    if (bits / 8 > most_gib << 30)
      fail(buffer->where,
           "`{}` has the shape {}, but the reference interpreter gives {} at most {} GiB; make it smaller",
           buffer->name, bracketed(shape), is_global ? "a temporary" : "a tile", most_gib);
    owned.resize((bits + 7) / 8);
    data = owned.data();
  }
  if (!is_defined) written.resize(granules());
}

void Storage::refine(int size) {
  if (size >= granule) return;
  repeat_each(written, granule / size);
  for (History* history : {&by_blocks, &by_iterations})
    for (std::vector<Stamp>& stamps : *history) repeat_each(stamps, granule / size);
  granule = size;
}

int64_t Storage::strided(int64_t offset) const {
  const int size = size_of(buffer->dtype);
  int64_t element = 0;
  int64_t rest = offset / size;
  for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) element += rest % shape[axis] * strides[axis];
  return element * size + offset % size;
}

std::string Storage::describe(int64_t offset) const {
  const Extents index = coordinates_of(offset / width_in_bits(buffer->dtype), shape);
  return fmt::format("element {} of `{}`", bracketed(index), buffer->name);
}

int64_t EvaluatedView::locate(std::span<const int64_t> index, const Location& where) {
  const int64_t first = locate_bit(index, 0, where);
  // An element of a wider view is inside only if all the elements under it are.
  const bool is_wider =
      std::ranges::any_of(levels, [&](auto& level) { return width_in_bits(level.view->dtype) < width_in_bits(dtype); });
  return is_wider && locate_bit(index, width_in_bits(dtype) - 1, where) == outside ? outside : first;
}

std::vector<int64_t> EvaluatedView::locate_all(const Location& where) {
  std::vector<int64_t> offsets(count_of(shape()));
  Extents index(shape().size());
  for (int64_t& offset : offsets) {
    offset = locate(index, where);
    advance(index, shape());
  }
  return offsets;
}

int64_t EvaluatedView::locate_bit(std::span<const int64_t> index, int64_t bit, const Location& where) {
  index_.assign(index.begin(), index.end());
  for (const Level& level : levels) {
    if (!is_inside(index_, level.shape)) {
      const Buffer& buffer = storage->buffer;
      if (buffer->space == Space::global) return outside;
      fail(where,
           "index {} is out of bounds for {}{} `{}`, whose shape is {}; keep the index inside, or guard the access",
           bracketed(index_), level.view->base ? "a view of " : "",
           buffer->space == Space::shared  ? "shared tile"
           : buffer->space == Space::local ? "local array"
                                           : "fragment",
           buffer->name, bracketed(level.shape));
    }
    if (level.view->base) descend(level, (&level)[1], bit);
  }
  int64_t element = 0;
  for (size_t axis = 0; axis < index_.size(); ++axis) element = element * storage->shape[axis] + index_[axis];
  return element * width_in_bits(storage->buffer->dtype) + bit;
}

/// Turns `index_`, and the `bit` within that element, into those of the level's base.
void EvaluatedView::descend(const Level& level, const Level& base, int64_t& bit) {
  if (level.view->kind == ViewNode::Kind::transpose) return std::swap(index_.back(), index_[index_.size() - 2]);
  if (level.view->kind == ViewNode::Kind::slice) {
    base_index_ = level.starts;
    auto kept = index_.begin();
    for (size_t axis = 0; axis < base_index_.size(); ++axis)
      if (level.view->cuts[axis].size) base_index_[axis] = multiply_add(*kept++, level.steps[axis], level.starts[axis]);
    return index_.swap(base_index_);
  }
  int64_t position = 0;
  for (size_t axis = 0; axis < index_.size(); ++axis)
    position = multiply_add(position, level.shape[axis], index_[axis]);
  bit = multiply_add(position, width_in_bits(level.view->dtype), bit);
  unflatten(bit / width_in_bits(base.view->dtype), base.shape, index_);
  bit %= width_in_bits(base.view->dtype);
}

}  // namespace tilepp::ir::interpreter
