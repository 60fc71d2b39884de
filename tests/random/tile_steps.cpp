// Copies, fills and scalar code on matrices.

#include "tests/random/formula.h"
#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

/// An element of `tile` for iteration (i, j) of a loop of its shape.
Expr element_near(Scene& scene, const Tile& tile, const Expr& i, const Expr& j) {
  const Region& region = tile.region;
  switch (scene.dice.below(12)) {
    case 0: return region(i, scene.dice.below(tile.columns));
    case 1: return region(scene.dice.below(tile.rows), j);
    case 2: return region(i, (j + 1) % tile.columns);
    case 3: return region(tile.rows - 1 - i, j / 2);
    case 4: return scene.T.if_then_else(j > 0, region(i, scene.T.max(j - 1, 0)), 1);
    case 5: return scene.T.if_then_else(i + 1 < tile.rows && tile.rows > 1, region(tile.rows > 1 ? i + 1 : i, j), 2);
    case 6: return region(i, scene.T.floormod(Formula(scene, {}, {i, j}).index(), tile.columns));
    default: return region(i, j);
  }
}

/// The body of a loop that computes `to` from `a` and `b`.
struct Elementwise {
  Scene& scene;
  Tile to;
  Tile a;
  Tile b;
  Expr bias;

  void operator()(const Expr& i, const Expr& j) const {
    Builder& T = scene.T;
    const Expr x = T.cast(element_near(scene, a, i, j), i32);
    const Expr y = T.cast(element_near(scene, b, i, j), i32);
    const auto store = [&](const Expr& value) { to.region(i, j) = scene.folded(value); };
    switch (scene.dice.below(9)) {
      case 0: return T.If(x > y, [&] { store(x + bias); }).Else([&] { store(y + j); });
      case 1: T.If((i + j) % 3 == 0 || x == 1, [&] { T.Continue(); }); return store(y);
      case 2: return store(search_row(i, j) + y);
      case 3: {
        const Region pair = T.alloc_local({2}, b.region.dtype());
        pair(x & 1) = y;
        pair(~x & 1) = bias;
        return store(pair(j % 2));
      }
      case 4: T.If(Formula(scene, {x, y}, {i, j}).truth(), [&] { store(x); }); return;
      default: return store(T.cast(to.region(i, j), i32) + x * y + i);
    }
  }

  Expr search_row(const Expr& i, const Expr& j) const {
    Builder& T = scene.T;
    Var sum = T.alloc_var(i32);
    for (auto k : T.Serial(T.min(j, 3))) {
      sum += T.cast(a.region(i, k), i32);
      if (scene.dice.percent(40)) T.If(sum > 1, [&] { T.Break(); });
    }
    return sum;
  }
};

}  // namespace

void copy_step(Scene& scene) {
  const Tile to = scene.changed(scene.any());
  Region from = scene.dice.percent(30) ? scene.source(to.rows, to.columns, scene.dtype())
                                       : scene.part(to.rows, to.columns).region;
  const Expr fill = scene.dice.percent(30) ? scene.below(4) : 0;
  if (scene.dice.percent(75)) return scene.T.copy(from, to.region, {.fill = fill});
  const Slice some = slice(0, scene.below(to.columns + 1));
  if (scene.dice.percent(50)) return scene.T.copy(from(all, some), to.region(all, some), {.fill = fill});
  from = from(scene.below(to.rows), some);
  scene.T.copy(from, to.region(scene.below(to.rows), some), {.fill = fill});
}

void fill_step(Scene& scene) {
  const Tile tile = scene.changed(scene.any());
  const Slice rows = scene.dice.percent(50) ? Slice(all) : slice(0, scene.below(tile.rows + 2) - 1);
  scene.T.fill(tile.region(rows, all), scene.below(4));
}

void parallel_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const Tile to = scene.changed(scene.any());
  const Elementwise body{scene, to, scene.part(to.rows, to.columns, {}, to.id),
                         scene.part(to.rows, to.columns, {}, to.id), scene.below(4)};
  if (to.memory == Memory::local) return scene.each(to, body);
  const Expr rows = dice.percent(15) ? scene.below(to.rows + 1) : to.rows;
  const Expr columns = dice.percent(15) ? scene.below(to.columns + 1) : to.columns;
  const index_t form = dice.below(8);
  if (form == 0) {
    for (auto [j, i] : T.Parallel(columns, rows)) body(i, j);
  } else if (form == 1) {
    for (auto flat : T.Parallel(rows * to.columns)) body(flat / to.columns, flat % to.columns);
  } else if (form == 2) {
    for (auto i : T.Parallel(rows))
      for (auto j : T.Serial(columns)) body(i, j);
  } else {
    for (auto [i, j] : T.Parallel(rows, columns)) body(i, j);
  }
}

void formula_step(Scene& scene) {
  Dice& dice = scene.dice;
  const index_t rows = std::min<index_t>(scene.extent(), 8);
  const index_t columns = scene.extent();
  const Tile to = scene.changed(scene.part(rows, columns));
  const Region table = scene.source(rows, columns, scene.dtype());
  scene.each(to, [&](const Expr& i, const Expr& j) {
    const Expr column = dice.percent(25) ? Formula(scene, {to.region(i, j)}, {i, j}).index() : j;
    Formula formula(scene, {to.region(i, j), table(i, column)}, {i, j});
    const Expr value = formula.value();
    const DType type = dice.percent(65) ? value.dtype() : any_dtype(dice);
    scene.result(rows, columns, type)(i, j) = value;
    if (dice.percent(50)) to.region(i, j) = scene.folded(formula.value());
  });
}

void scalar_step(Scene& scene) {
  Builder& T = scene.T;
  const Tile from = scene.any();
  const Tile to = scene.changed(scene.any());
  const Expr row = scene.below(from.rows);
  const Expr column = scene.below(to.columns);
  const Expr old = to.region(0, column);
  Var sum = T.alloc_var(i32, T.cast(old, i32));
  for (auto k : T.Serial(std::min<index_t>(from.columns, scene.dice.below(4)))) {
    sum += T.cast(from.region(row, k), i32);
    to.region(k % to.rows, column) = scene.folded(sum);
  }
  const Expr value = scene.dice.percent(40) ? Formula(scene, {old, from.region(row, 0)}).value() : sum + 1;
  to.region(to.rows - 1, column) = scene.folded(value);
  if (scene.dice.percent(40)) scene.offer(scene.folded(old));
}

/// Works on the bytes of wider integers, and on three axes.
void bytes_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const index_t rows = scene.extent();
  const index_t words = scene.shrinkable(dice.among({1, 2, 3, 8}));
  const Tile from = scene.part(rows, 4 * words);
  const Memory where = dice.among({Memory::parameter, Memory::shared, Memory::fragment});
  const bool stores_bytes = dice.percent(40);
  const Region stored =
      stores_bytes ? scene.region({rows, 4 * words}, {.dtype = i8, .memory = where, .is_dense = true, .is_whole = true})
                   : scene.region({rows, words}, {.dtype = u32, .memory = where, .is_dense = true});
  const Region wide = T.view(stored, {rows, words}, u32);
  const Region bytes = T.view(stored, {rows, 4 * words}, i8);
  T.copy(from.region, bytes);
  for (auto [i, j] : T.Parallel(rows, words)) wide(i, j) = wide(i, j) << 8 | wide(i, j) >> 24;
  const Region cube = T.view(bytes, {rows, words, 4});
  T.cummax(cube, {.dim = dice.among({0, 1, 2}), .reverse = dice.percent(30)});
  const Tile sums = scene.part(rows, 4, i32);
  T.reduce_sum(cube, sums.region, {.dim = 1});
  scene.settle(sums);
}

}  // namespace tilepp::fuzz
