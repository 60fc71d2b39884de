// The scene's matrices.

#include "tests/random/formula.h"
#include "tests/random/scene.h"

namespace tilepp::fuzz {

index_t Scene::ragged(index_t size) {
  if (dice.percent(55)) return size;
  const index_t change = dice.percent(style.is_tidy ? 97 : 30) ? dice.among({-16, 16, -16, 16, -8}) : dice.below(9) - 5;
  return size + change > 0 ? size + change : size;
}

Region Scene::source(index_t rows, index_t columns, DType type, const std::optional<Turn>& walk) {
  const int odd = style.is_tidy ? 1 : 20;
  if (dice.percent(odd)) return T.transposed(source(columns, rows, type, walk));
  if (const auto old = choose([&](const Tile& tile) { return !kernel_ || tile.id != kernel_->divided; }, true)) {
    const Expr row = walk ? walk->index * rows : below(3) - 1;
    return old->region(slice(row, rows), slice(dice.percent(odd) ? below(3) : 0, columns));
  }
  if (!walk && dice.percent(odd)) return region({rows, columns}, {.dtype = type, .use = Use::read});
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
    if (dice.percent(odd)) start = start + (dice.percent(85) ? below(5) - 2 : Formula(*this).index());
    if (dice.percent(8)) start = start + dice.among({-16, 16});
    shape.push_back(ragged(sizes[axis] * turn.count));
    subscripts.emplace_back(slice(start, sizes[axis], step));
  }
  return tensor(shape, {.dtype = type, .use = Use::read, .may_be_empty = true}).sliced(subscripts);
}

Region Scene::destination(index_t rows, index_t columns, const Needs& needs, const Turn& turn) {
  if (dice.percent(style.is_tidy ? 3 : 15)) return T.transposed(destination(columns, rows, needs, turn));
  const index_t step = !style.is_tidy && dice.percent(10) ? 2 : 1;
  const index_t first = dice.percent(style.is_tidy ? 10 : 30) ? dice.among({-1, 1, 2, 8, 16}) % columns : 0;
  const index_t width = ragged(columns * step);
  const Slice across = slice(first, columns, step);
  if (dice.percent(50))
    return tensor({ragged(turn.count * rows), width}, needs)(slice(turn.index * rows, rows), across);
  return tensor({turn.count, ragged(rows), width}, needs)(turn.index, slice(0, rows), across);
}

Region Scene::result(index_t rows, index_t columns, DType type) {
  return destination(rows, columns, {.dtype = type, .use = Use::write, .may_be_empty = true}, visit_);
}

void Scene::show(const Tile& tile) {
  const DType type = dice.percent(70) ? tile.region.dtype() : dice.among({f32, f16, i32});
  T.copy(tile.region, result(tile.rows, tile.columns, type));
}

Tile Scene::allocate(index_t rows, index_t columns, DType type, Memory where) {
  if (where == Memory::local && rows * columns > 24) where = Memory::fragment;
  Tile tile{{}, rows, columns, where, dice.next()};
  tile.region = where == Memory::parameter ? destination(rows, columns, {.dtype = type, .may_be_empty = true}, block_)
                                           : region({rows, columns}, {type, where});
  return tile;
}

Tile Scene::fresh(index_t rows, index_t columns, DType type, Memory where) {
  const index_t down = dice.percent(rows < 64 ? 12 : 4) ? 2 : 1;
  const index_t across = dice.percent(12) ? 2 : 1;
  const Tile tile = allocate(rows * down, columns * across, type, where);
  if (where != Memory::parameter)
    T.copy(source(tile.rows, tile.columns, dice.percent(85) ? type : dtype()), tile.region);
  offer(tile);
  return cut(tile, rows, columns);
}

/// Each tile draws its own lot, so that the choice seldom changes when another step is dropped.
std::optional<Tile> Scene::choose(Callback<bool(const Tile&)> suits, bool of_host) {
  const uint64_t salt = dice.next();
  const auto lot = [&](const Tile& tile) { return Dice(salt ^ tile.id).next(); };
  std::optional<Tile> best;
  for (size_t i = 0; i < tiles_.size(); ++i) {
    const bool is_of_level = !kernel_ || of_host == (i < kernel_->host_tiles);
    if (is_of_level && suits(tiles_[i]) && (!best || lot(tiles_[i]) > lot(*best))) best = tiles_[i];
  }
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

Tile Scene::changed(const Tile& tile) {
  changed_.insert(tile.id);
  return tile;
}

void Scene::each(const Tile& tile, Callback<void(const Expr&, const Expr&)> body) {
  if (!in_kernel()) {
    for (auto i : T.Kernel(tile.rows))
      for (auto j : T.Parallel(tile.columns)) body(i, j);
  } else if (tile.memory == Memory::local) {
    for (auto i : T.Serial(tile.rows))
      for (auto j : T.Serial(tile.columns)) body(i, j);
  } else {
    for (auto [i, j] : T.Parallel(tile.rows, tile.columns)) body(i, j);
  }
}

void Scene::settle(const Tile& tile) {
  step([&] { show(tile); });
  each(tile, [&](const Expr& i, const Expr& j) { tile.region(i, j) = folded(tile.region(i, j)); });
}

}  // namespace tilepp::fuzz
