#include "tests/random/scene.h"

#include <utility>

namespace tilepp::fuzz {

void Scene::enter_block(const Turn& block, std::vector<Expr> scalars) {
  block_ = visit_ = block;
  scalars_ = std::move(scalars);
}

void Scene::steps(index_t count) {
  for (index_t i = 0; i < count; ++i) step([&] { random_step(*this); });
}

void Scene::step(Callback<void()> body) {
  const uint64_t seed = dice.next() >> 32;
  if (recipe_.dropped.contains(seed)) return;
  traced_.push_back(seed);
  const Dice outer = std::exchange(dice, Dice(seed));
  body();
  dice = outer;
}

void Scene::scope(Callback<void()> body) {
  const size_t outer = tiles_.size();
  ++depth_;
  body();
  --depth_;
  for (size_t i = outer; i < tiles_.size(); ++i) {
    const Tile tile = tiles_[i];
    if (!changed_.contains(tile.id) || tile.memory == Memory::global) continue;
    const Dice saved = std::exchange(dice, Dice(tile.id));
    step([&] { show(tile); });
    dice = saved;
  }
  tiles_.resize(outer);
}

void Scene::trip(const Turn& turn, Callback<void()> body) {
  const Turn outer = std::exchange(visit_, {visit_.index * turn.count + turn.index, visit_.count * turn.count});
  scalars_.push_back(turn.index);
  scope(body);
  scalars_.pop_back();
  visit_ = outer;
}

DType Scene::dtype() {
  if (dice.percent(40)) return style.operand;
  if (!style.is_signed && dice.percent(30)) return dice.among({u8, u16, u32, u64});
  return dice.among({f32, f32, f32, i32, i32, f16, bf16, i8, i16, i64, f64, f8e4m3, f8e5m2});
}

index_t Scene::extent() {
  const index_t size = dice.percent(style.is_tidy ? 95 : 25)
                           ? dice.among({8, 16, 16, 16, 32, 32, 32, 64})
                           : dice.among({1, 1, 2, 3, 4, 5, 7, 9, 12, 17, 20, 24, 31, 33, 40, 65});
  // The time to compile grows with the elements that a thread holds.
  return style.threads < 128 && size > 24 ? size / 2 : size;
}

Expr Scene::below(index_t count) {
  if (count == 1 || dice.percent(15)) return dice.below(count);
  Expr value = scalars_[dice.below(std::ssize(scalars_))];
  if (dice.percent(50)) value = value + scalars_.back();
  if (dice.percent(style.is_tidy ? 6 : 25)) {
    const Tile tile = any();
    value = value + T.cast(tile.region(dice.below(tile.rows), tile.columns - 1), i32);
  }
  return dice.percent(80) ? T.floormod(value + dice.below(count), count) : T.clamp(value, 0, count - 1);
}

Expr Scene::condition() {
  const Expr value = below(dice.among({2, 3, 4}));
  return dice.percent(70) ? value != 0 : value == 1;
}

index_t Scene::ragged(index_t size) {
  if (dice.percent(55)) return size;
  const index_t change = dice.percent(style.is_tidy ? 95 : 30) ? dice.among({-16, 16, -16, 16, -8}) : dice.below(9) - 5;
  return size + change > 0 ? size + change : size;
}

Region Scene::tensor(Shape shape, DType type, bool is_written) {
  TensorPlan plan{std::move(shape), type, is_written};
  plan.seed = dice.next();
  // The choices of a step stay the same whatever the style.
  Dice own(plan.seed);
  if (own.percent(40)) plan.dynamic_axes = own.below(8);
  if (own.percent(10)) plan.padding = style.is_tidy ? 16 : own.among({1, 4, 16});
  if (style.is_misaligned) plan.offset = own.among({0, 1, 2, 3, 4});
  if (style.has_empty_tensors && own.percent(25)) {
    plan.shape[own.below(std::ssize(plan.shape))] = 0;
    plan.dynamic_axes = 7;
  }
  return declare_(plan);
}

Region Scene::source(index_t rows, index_t columns, DType type, const std::optional<Turn>& walk) {
  const int odd = style.is_tidy ? 1 : 20;
  if (dice.percent(odd)) return T.transposed(source(columns, rows, type, walk));
  const index_t sizes[] = {rows, columns};
  const index_t walking = dice.below(2);
  Shape shape;
  std::vector<Subscript> subscripts;
  if (dice.percent(20)) {
    shape.push_back(2);
    subscripts.emplace_back(below(3));
  }
  for (index_t axis = 0; axis < 2; ++axis) {
    const Turn turn = walk && axis == walking ? *walk : dice.percent(50) ? Turn{below(2), 2} : Turn{0, 1};
    const index_t step = dice.percent(odd) ? dice.among({2, 3, -1}) : 1;
    Expr start = turn.index * sizes[axis] + (step < 0 ? sizes[axis] - 1 : 0);
    if (dice.percent(odd)) start = start + below(5) - 2;
    if (dice.percent(8)) start = start + dice.among({-16, 16});
    shape.push_back(ragged(sizes[axis] * turn.count));
    subscripts.emplace_back(slice(start, sizes[axis], step));
  }
  return tensor(shape, type, false).sliced(subscripts);
}

Region Scene::destination(index_t rows, index_t columns, DType type, const Turn& turn) {
  if (dice.percent(style.is_tidy ? 3 : 15)) return T.transposed(destination(columns, rows, type, turn));
  const index_t step = !style.is_tidy && dice.percent(10) ? 2 : 1;
  const index_t first = dice.percent(style.is_tidy ? 10 : 30) ? dice.among({-1, 1, 2, 8, 16}) % columns : 0;
  const index_t width = ragged(columns * step);
  const Slice across = slice(first, columns, step);
  if (dice.percent(50))
    return tensor({ragged(turn.count * rows), width}, type, true)(slice(turn.index * rows, rows), across);
  return tensor({turn.count, ragged(rows), width}, type, true)(turn.index, slice(0, rows), across);
}

void Scene::show(const Tile& tile) {
  const DType type = dice.percent(70) ? tile.region.dtype() : dice.among({f32, f16, i32});
  T.copy(tile.region, destination(tile.rows, tile.columns, type, visit_));
}

void Scene::annotate(const Region& tile, Memory where) {
  if (where == Memory::shared)
    return T.annotate_layout(tile, dice.among<Swizzle>({{}, {3, 4, 3}, {1, 4, 3}, {2, 3, 2}, {3, 2, 5}}));
  Blocked layout;
  const int last = tile.rank() - 1;
  layout.elements[dice.below(last + 1)] = dice.among({1, 2, 3, 4});
  layout.lanes[0] = last == 0 ? 32 : dice.among({1, 4, 8, 32});
  if (last > 0) layout.lanes[last] = 32 / layout.lanes[0];
  layout.warps[dice.below(last + 1)] = dice.percent(80) ? style.threads / 32 : 1;
  T.annotate_layout(tile, layout);
}

Tile Scene::allocate(index_t rows, index_t columns, DType type, Memory where) {
  Tile tile{{}, rows, columns, where, dice.next()};
  if (where == Memory::global) {
    tile.region = destination(rows, columns, type, block_);
    return tile;
  }
  const auto make = [&](const Extents& shape, DType stored) {
    const Region whole =
        where == Memory::shared ? T.alloc_shared(shape, stored, "tile") : T.alloc_fragment(shape, stored, "held");
    if (dice.percent(style.is_tidy ? 2 : 10)) annotate(whole, where);
    return whole;
  };
  switch (dice.below(style.is_tidy ? 150 : 16)) {
    case 0: tile.region = T.view(make({rows * columns}, type), {rows, columns}); break;
    case 1: tile.region = T.transposed(make({columns, rows}, type)); break;
    case 2: tile.region = make({2, rows, columns}, type)(below(2), all, all); break;
    case 3:
      tile.region = T.view(make({rows, columns}, integer_type(size_of(type), false)), {rows, columns}, type);
      break;
    default: tile.region = make({rows, columns}, type);
  }
  return tile;
}

Tile Scene::fresh(index_t rows, index_t columns, DType type, Memory where) {
  const index_t down = dice.percent(rows < 64 ? 12 : 4) ? 2 : 1;
  const index_t across = dice.percent(12) ? 2 : 1;
  const Tile tile = allocate(rows * down, columns * across, type, where);
  if (where != Memory::global) T.copy(source(tile.rows, tile.columns, dice.percent(85) ? type : dtype()), tile.region);
  offer(tile);
  return cut(tile, rows, columns);
}

/// Each tile draws its own lot, so that the choice seldom changes when another step is dropped.
std::optional<Tile> Scene::choose(Callback<bool(const Tile&)> suits) {
  const uint64_t salt = dice.next();
  const auto lot = [&](const Tile& tile) { return Dice(salt ^ tile.id).next(); };
  std::optional<Tile> best;
  for (const Tile& tile : tiles_)
    if (suits(tile) && (!best || lot(tile) > lot(*best))) best = tile;
  return dice.percent(80) ? best : std::nullopt;
}

Slice Scene::range(index_t size, index_t within) {
  if (dice.percent(style.is_tidy ? 90 : 40)) return slice(below(within / size) * size, size);
  if (dice.percent(15)) return slice(below(within - size + 1) + size - 1, size, -1);
  const index_t step = 2 * size <= within && dice.percent(50) ? 2 : 1;
  return slice(below(within - (size - 1) * step), size, step);
}

Tile Scene::cut(Tile tile, index_t rows, index_t columns) {
  if (tile.rows == rows && tile.columns == columns) return tile;
  const Slice down = range(rows, tile.rows);
  return {tile.region(down, range(columns, tile.columns)), rows, columns, tile.memory, tile.id};
}

Tile Scene::any() {
  const index_t rows = extent();
  const index_t columns = extent();
  const DType type = dtype();
  const auto old = choose([](const Tile&) { return true; });
  if (!old) return fresh(rows, columns, type, memory());
  return dice.percent(70) ? *old : cut(*old, std::min(rows, old->rows), std::min(columns, old->columns));
}

Tile Scene::part(index_t rows, index_t columns, std::optional<DType> type, uint64_t avoided) {
  const bool flips = dice.percent(15);
  const DType new_type = type.value_or(dtype());
  auto old = choose([&](const Tile& tile) {
    return tile.id != avoided && (!type || tile.region.dtype() == type) && tile.rows >= (flips ? columns : rows) &&
           tile.columns >= (flips ? rows : columns);
  });
  if (!old) return fresh(rows, columns, new_type, memory());
  if (flips) old = Tile{T.transposed(old->region), old->columns, old->rows, old->memory, old->id};
  return cut(*old, rows, columns);
}

void Scene::settle(const Tile& tile) {
  step([&] { show(tile); });
  for (auto [i, j] : T.Parallel(tile.rows, tile.columns)) tile.region(i, j) = folded(tile.region(i, j));
}

}  // namespace tilepp::fuzz
