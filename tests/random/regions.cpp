// The scene's parameters, and its regions of any rank.

#include <numeric>
#include <utility>

#include "tests/random/scene.h"

namespace tilepp::fuzz {
namespace {

/// Row-major, with `padding` elements after each row and `spacing` from one element to the next.
Shape padded_strides(const Shape& shape, index_t padding, index_t spacing) {
  Shape strides(shape.size());
  index_t stride = spacing;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = stride * shape[axis] + (axis + 1 == shape.size() ? padding : 0);
  }
  return strides;
}

bool is_global(Memory memory) { return memory == Memory::parameter || memory == Memory::temporary; }

std::vector<Subscript> whole_axes(const Shape& shape) { return {shape.size(), Slice(all)}; }

}  // namespace

index_t count_of(const Shape& shape) { return std::reduce(shape.begin(), shape.end(), index_t{1}, std::multiplies()); }

DType Scene::dtype() {
  if (dice.percent(style.is_tidy ? 50 : 25)) return style.operand;
  if (!style.is_signed && dice.percent(50)) return dice.among({u8, u16, u32, u64});
  return dice.among({f32, f32, f32, i32, i32, f16, bf16, i8, i16, i64, f64, f8e4m3, f8e5m2});
}

Memory Scene::memory() {
  if (!in_kernel()) return dice.percent(65) ? Memory::parameter : Memory::temporary;
  if (dice.percent(8)) return Memory::local;
  return dice.among({Memory::parameter, Memory::shared, Memory::shared, Memory::fragment, Memory::fragment});
}

index_t Scene::extent() {
  const index_t size = dice.percent(style.is_tidy ? 95 : 25)
                           ? dice.among({8, 8, 16, 16, 16, 16, 32, 32, 32, 64})
                           : dice.among({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 9, 12, 17, 20, 24, 31, 33, 40, 65});
  // The time to compile grows with the elements that a thread holds.
  return shrinkable(kernel().threads < 128 && size > 24 ? size / 2 : size);
}

Expr Scene::extent_of_parameter(index_t size) {
  switch (dice.below(12)) {
    case 0: return number(size, i32);
    case 1: return size % 4 == 0 ? number(size / 4) * 4 : T.ceildiv(number(2 * size - 1), 2);
    default: return T.dynamic("n");
  }
}

Region Scene::tensor(Shape shape, const Needs& needs) {
  test::RandomTensor data{std::move(shape), needs.dtype,
                          needs.is_positive ? 1
                          : style.is_signed ? -needs.magnitude
                                            : 0,
                          needs.magnitude, static_cast<unsigned>(dice.next())};
  const Dice outer = std::exchange(dice, Dice(data.seed));
  const index_t rank = std::ssize(data.shape);
  index_t dynamic_axes = dice.percent(40) ? dice.below(64) : 0;
  if (style.is_misaligned) data.offset = dice.below(5) * (is_packed(needs.dtype) ? 2 : 1);
  if (style.has_empty_tensors && needs.may_be_empty && rank > 0 && dice.percent(25)) {
    data.shape[dice.below(rank)] = 0;
    if (dice.percent(80)) dynamic_axes = 63;
  }
  TensorOptions options;
  if (!needs.is_dense && !is_packed(needs.dtype) && rank > 0 && dice.percent(12)) {
    const index_t spacing = style.is_tidy || dice.percent(70) ? 1 : dice.among({2, 3});
    data.strides = padded_strides(data.shape, style.is_tidy ? 16 : dice.among({1, 4, 16}), spacing);
    if (needs.use == Use::read && rank > 1 && dice.percent(10)) data.strides[0] = 0;
    options.strided = spacing == 1 && dice.percent(60);
    for (size_t axis = 0; !options.strided && axis < data.shape.size(); ++axis)
      options.strides.values.push_back(dice.percent(30) ? T.dynamic("pitch") : Expr(data.strides[axis]));
  }
  Extents extents;
  for (index_t axis = 0; axis < rank; ++axis)
    extents.values.push_back((dynamic_axes >> axis & 1) != 0 ? extent_of_parameter(data.shape[axis])
                                                             : Expr(data.shape[axis]));
  const bool is_output = needs.use == Use::write && dice.percent(40);
  dice = outer;
  arguments_.emplace_back(data);
  if (needs.use == Use::read) return T.input("x", extents, needs.dtype, options);
  return is_output ? T.output("y", extents, needs.dtype, options) : T.inout("y", extents, needs.dtype, options);
}

void Scene::annotate(const Region& tile, Memory where) {
  if (tile.rank() == 2 && !is_packed(tile.dtype()) && dice.percent(40)) {
    const index_t run = dice.among({1, 2, 4});
    const Expr pitch = tile.extents()[1] + dice.among({0, 1, 4, 8});
    const bool is_by_columns = dice.percent(30);
    return T.annotate_layout(tile, [&](const Expr& i, const Expr& j) {
      if (where == Memory::shared) return is_by_columns ? j * tile.extents()[0] + i : i * pitch + j;
      return is_by_columns ? i / run % 32 : i % 4 * 8 + j / run % 8;
    });
  }
  if (where == Memory::shared)
    return T.annotate_layout(tile, dice.among<Swizzle>({{}, {3, 4, 3}, {1, 4, 3}, {2, 3, 2}, {3, 2, 5}}));
  Blocked layout;
  const int last = tile.rank() - 1;
  layout.elements[dice.below(last + 1)] = dice.among({1, 2, 3, 4});
  layout.lanes[0] = last == 0 ? 32 : dice.among({1, 4, 8, 32});
  if (last > 0) layout.lanes[last] = 32 / layout.lanes[0];
  layout.warps[dice.below(last + 1)] = dice.percent(80) ? kernel().threads / 32 : 1;
  T.annotate_layout(tile, layout);
}

Region Scene::storage(const Shape& shape, const Needs& needs) {
  if (needs.memory == Memory::parameter) {
    if (needs.use == Use::read || visit_.count == 1) return tensor(shape, needs);
    Shape all_visits = shape;
    all_visits.insert(all_visits.begin(), visit_.count);
    std::vector<Subscript> own = whole_axes(all_visits);
    own[0] = Operand(visit_.index);
    return tensor(all_visits, needs).sliced(own);
  }
  if (needs.memory == Memory::temporary) {
    Extents extents;
    for (const index_t size : shape) extents.values.push_back(maybe_hidden(size, 30));
    return T.alloc_global(extents, needs.dtype, "temporary");
  }
  if (needs.memory == Memory::local) return T.alloc_local(shape, needs.dtype, "own");
  const Region whole = needs.memory == Memory::shared ? T.alloc_shared(shape, needs.dtype, "tile")
                                                      : T.alloc_fragment(shape, needs.dtype, "held");
  if (!shape.empty() && dice.percent(style.is_tidy ? 2 : 10)) annotate(whole, needs.memory);
  return whole;
}

/// Drops an axis, or takes part of one. In global memory the part may overhang.
Region Scene::slice_of_larger(const Shape& shape, Needs needs, int layers) {
  Shape larger = shape;
  if (shape.empty() || (shape.size() < 4 && dice.percent(35))) {
    const index_t axis = needs.is_dense ? 0 : dice.below(std::ssize(shape) + 1);
    larger.insert(larger.begin() + axis, 2);
    std::vector<Subscript> subscripts = whole_axes(larger);
    subscripts[axis] = Operand(below(is_global(needs.memory) ? 3 : 2));
    needs.may_be_empty = false;
    return disguised(larger, needs, layers).sliced(subscripts);
  }
  const index_t axis = needs.is_dense ? 0 : dice.below(std::ssize(shape));
  const index_t step = needs.is_dense ? 1 : dice.among({1, 1, 1, 1, 2, -1, -2});
  const index_t reach = std::max<index_t>(shape[axis] - 1, 0) * std::abs(step);
  const index_t slack = dice.among({1, 2, 4, 8});
  larger[axis] = reach + 1 + slack;
  Expr start = below(slack + 1) + (step < 0 ? reach : 0);
  if (is_global(needs.memory) && dice.percent(40)) start = start + dice.among<index_t>({-3, -1, slack, 5});
  needs.may_be_empty = !needs.is_dense && layers == 0;
  std::vector<Subscript> subscripts = whole_axes(larger);
  for (size_t other = 0; needs.may_be_empty && other < shape.size(); ++other)
    subscripts[other] = slice(0, shape[other]);
  subscripts[axis] = slice(start, shape[axis], needs.is_dense ? Expr(1) : maybe_hidden(step, 8));
  return disguised(larger, needs, layers).sliced(subscripts);
}

/// A parameter keeps its dtype, because it comes with data.
Region Scene::view_of_other(const Shape& shape, Needs needs, int layers) {
  const DType type = needs.dtype;
  index_t count = count_of(shape);
  needs.is_dense = true;
  needs.may_be_empty = false;
  const index_t bits = count * width_in_bits(type);
  if (needs.memory != Memory::parameter && type != boolean && bits % 8 == 0 && dice.percent(40)) {
    const int bytes = std::gcd(bits / 8, dice.among({1, 2, 4, 8}));
    needs.dtype = integer_type(bytes, false);
    count = bits / 8 / bytes;
    // A slice of narrower elements might start within one of ours, and its edge might cut one.
    if (bytes < size_of(type)) layers = 0;
  }
  const index_t rows = std::gcd(count, dice.among({1, 2, 6, 16}));
  return T.view(disguised(rows == 1 ? Shape{count} : Shape{rows, count / rows}, needs, layers), shape, type);
}

Region Scene::disguised(const Shape& shape, const Needs& needs, int layers) {
  if (layers == 0) return storage(shape, needs);
  const index_t form = dice.below(4);
  if (form == 0 && shape.size() >= 2 && !needs.is_dense) {
    Shape flipped = shape;
    std::swap(flipped.back(), flipped[shape.size() - 2]);
    return T.transposed(disguised(flipped, needs, layers - 1));
  }
  return form <= 1 ? view_of_other(shape, needs, layers - 1) : slice_of_larger(shape, needs, layers - 1);
}

Region Scene::region(const Shape& shape, Needs needs) {
  const index_t count = count_of(shape);
  if (needs.memory == Memory::local && count > 24) needs.memory = Memory::fragment;
  if (needs.memory == Memory::fragment && count > index_t{64} * kernel().threads) needs.memory = Memory::shared;
  const int chance = needs.is_whole ? 0 : style.is_tidy ? 3 : is_global(needs.memory) ? 45 : 25;
  return disguised(shape, needs, dice.percent(chance) ? dice.among({1, 1, 1, 2, 2, 3}) : 0);
}

}  // namespace tilepp::fuzz
