// The steps that neither multiply matrices nor pipeline.

#include "tests/random/scene.h"

namespace tilepp::fuzz {
namespace {

Tile changed(Scene& scene, const Tile& tile) {
  scene.note_change(tile);
  return tile;
}

void copy_step(Scene& scene) {
  const Tile to = changed(scene, scene.any());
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
  const Tile tile = changed(scene, scene.any());
  const Slice rows = scene.dice.percent(50) ? Slice(all) : slice(0, scene.below(tile.rows + 1));
  scene.T.fill(tile.region(rows, all), scene.below(4));
}

void atomic_step(Scene& scene) {
  Builder& T = scene.T;
  const Tile from = scene.any();
  const Tile to = scene.part(from.rows, from.columns, scene.dice.among({i32, f32, i64, f64}), from.id);
  switch (scene.dice.below(4)) {
    case 0: T.atomic_add(to.region, from.region); break;
    case 1: T.atomic_max(to.region, from.region); break;
    case 2: T.atomic_min(to.region, from.region); break;
    default:
      for (auto [i, j] : T.Parallel(from.rows, from.columns))
        T.atomic_add(to.region(T.floormod(T.cast(from.region(i, j), i32), to.rows), j / 2), 1);
  }
  scene.settle(to);
}

/// An element of `tile` for iteration (i, j) of a loop of its shape.
Expr element_near(Scene& scene, const Tile& tile, const Expr& i, const Expr& j) {
  const Region& region = tile.region;
  switch (scene.dice.below(10)) {
    case 0: return region(i, scene.dice.below(tile.columns));
    case 1: return region(scene.dice.below(tile.rows), j);
    case 2: return region(i, (j + 1) % tile.columns);
    case 3: return region(tile.rows - 1 - i, j / 2);
    case 4: return scene.T.if_then_else(j > 0, region(i, scene.T.max(j - 1, 0)), 1);
    default: return region(i, j);
  }
}

void parallel_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const Tile to = changed(scene, scene.any());
  const Tile a = scene.part(to.rows, to.columns, {}, to.id);
  const Tile b = scene.part(to.rows, to.columns, {}, to.id);
  const Expr rows = dice.percent(15) ? scene.below(to.rows + 1) : to.rows;
  const Expr columns = dice.percent(15) ? scene.below(to.columns + 1) : to.columns;
  const Expr bias = scene.below(4);
  const auto body = [&](const Expr& i, const Expr& j) {
    const Expr x = T.cast(element_near(scene, a, i, j), i32);
    const Expr y = T.cast(element_near(scene, b, i, j), i32);
    const auto store = [&](const Expr& value) { to.region(i, j) = Scene::folded(value); };
    switch (dice.below(6)) {
      case 0: return T.If(x > y, [&] { store(x + bias); }).Else([&] { store(y + j); });
      case 1: T.If((i + j) % 3 == 0 || x == 1, [&] { T.Continue(); }); return store(y);
      case 2: {
        Var sum = T.alloc_var(i32);
        for (auto k : T.Serial(T.min(j, 3))) sum += T.cast(a.region(i, k), i32);
        return store(sum + y);
      }
      default: return store(T.cast(to.region(i, j), i32) + x * y + i);
    }
  };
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

void scalar_step(Scene& scene) {
  Builder& T = scene.T;
  const Tile from = scene.any();
  const Tile to = changed(scene, scene.any());
  const Expr row = scene.below(from.rows);
  const Expr column = scene.below(to.columns);
  Var sum = T.alloc_var(i32, T.cast(to.region(0, column), i32));
  for (auto k : T.Serial(std::min<index_t>(from.columns, scene.dice.below(4)))) {
    sum += T.cast(from.region(row, k), i32);
    to.region(k % to.rows, column) = Scene::folded(sum);
  }
  to.region(to.rows - 1, column) = Scene::folded(sum + 1);
}

/// An atomic at block level happens once, and the whole block sees its result.
void ticket_step(Scene& scene) {
  const Tile counts = changed(scene, scene.part(2, 3, i32));
  const Expr row = scene.below(2);
  const Expr ticket = scene.T.atomic_add(counts.region(row, 1), 1);
  counts.region(row, 1) = Scene::folded(counts.region(row, 1));
  scene.T.fill(changed(scene, scene.any()).region(0, all), ticket);
}

void threads_step(Scene& scene) {
  Builder& T = scene.T;
  const index_t rows = scene.extent();
  const Tile to = changed(scene, scene.fresh(rows, 32, scene.dtype(), Memory::shared));
  const int mask = scene.dice.among({1, 5, 16});
  for (auto thread : T.Threads()) {
    const Region pair = T.alloc_local({2}, i32);
    for (auto row : T.Serial(thread / 32, rows, scene.style.threads / 32)) {
      pair(0) = to.region(row, thread % 32);
      pair(1) = T.shuffle_xor(pair(0), mask);
      to.region(row, thread % 32) = pair((row + thread) % 2);
    }
  }
}

/// Works on the bytes of wider integers, and on three axes.
void view_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const index_t rows = scene.extent();
  const index_t words = dice.among({1, 2, 3, 8});
  const Tile from = scene.part(rows, 4 * words);
  const Region wide = dice.percent(50) ? T.alloc_shared({rows, words}, u32) : T.alloc_fragment({rows, words}, u32);
  const Region bytes = T.view(wide, {rows, 4 * words}, i8);
  T.copy(from.region, bytes);
  for (auto [i, j] : T.Parallel(rows, words)) wide(i, j) = wide(i, j) << 8 | wide(i, j) >> 24;
  const Region cube = T.view(bytes, {rows, words, 4});
  T.cummax(cube, {.dim = dice.among({0, 1, 2}), .reverse = dice.percent(30)});
  const Tile sums = scene.part(rows, 4, i32);
  T.reduce_sum(cube, sums.region, {.dim = 1});
  scene.settle(sums);
}

/// Solves y[i] = g[i] * y[i - 1] + x[i], in integers that wrap.
void recurrence_step(Scene& scene) {
  const index_t rows = scene.extent();
  const index_t columns = scene.extent();
  const Tile gains = scene.part(rows, columns, i32);
  const Tile values = scene.part(rows, columns, i32, gains.id);
  const auto compose = [](auto left, auto right) {
    return Builder::tuple(left[0] * right[0], right[0] * left[1] + right[1]);
  };
  const Tile products = scene.allocate(rows, columns, i32, scene.memory());
  scene.T.scan(Builder::zip(gains.region, values.region), Builder::zip(products.region, values.region), compose,
               {scene.dice.among({0, 1}), scene.dice.percent(30), scene.dice.percent(30), {1, 0}});
  scene.step([&] { scene.show(values); });
  scene.T.fill(values.region, 1);
}

/// Associative, but not commutative; its identity is 0.
Expr last_nonzero(const Expr& left, const Expr& right) { return Builder::if_then_else(right != 0, right, left); }

void scan_step(Scene& scene) { scan_of(scene, scene.any()); }
void reduction_step(Scene& scene) { reduction_of(scene, scene.any()); }

void branch_step(Scene& scene) {
  const auto arm = [&] { scene.scope([&] { scene.steps(1 + scene.dice.below(2)); }); };
  const bool has_else = scene.dice.percent(40);
  const Expr condition = scene.condition();
  if (has_else) return scene.T.If(condition, arm).Else(arm);
  scene.T.If(condition, arm);
}

void loop_step(Scene& scene) {
  Builder& T = scene.T;
  const index_t most = scene.dice.among({2, 2, 3});
  const Expr count = scene.dice.percent(50) ? most : most - scene.below(most + 1);
  const auto body = [&](const Expr& index) {
    scene.trip({index, most}, [&] {
      scene.steps(1);
      maybe_leave(scene, 20);
      scene.steps(scene.dice.below(2));
    });
  };
  const index_t form = scene.dice.below(8);
  if (form == 0) {
    for (auto k : T.Unroll(count)) body(k);
  } else if (form == 1) {
    for (auto k : T.Serial(count - 1, -1, -1)) body(k);
  } else if (form == 2) {
    Var next = T.alloc_var(i64);
    T.While([&] { return next < count; }, [&] { body(next++); });
  } else {
    for (auto k : T.Serial(count)) body(k);
  }
}

/// Wide enough for the sums of values that have grown.
DType sum_type(Scene& scene, const Tile& source) {
  return is_float(source.region.dtype()) ? scene.dice.among({f32, f32, f64}) : scene.dice.among({i32, i32, i64});
}

}  // namespace

void maybe_leave(Scene& scene, int chance) {
  if (!scene.dice.percent(chance)) return;
  scene.step(
      [&] { scene.T.If(!scene.condition(), [&] { scene.dice.percent(50) ? scene.T.Break() : scene.T.Continue(); }); });
}

void scan_of(Scene& scene, const Tile& source) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const Tile to = dice.percent(40) ? source : scene.part(source.rows, source.columns, sum_type(scene, source));
  ScanOptions options{dice.among({0, 1, 1}), dice.percent(30), dice.percent(30)};
  const index_t kind = dice.below(5);
  // The identities of max and min do not fold into the range of unsigned data.
  if (kind < 2 && scene.style.is_signed) {
    kind == 0 ? T.cummax(source.region, to.region, options) : T.cummin(source.region, to.region, options);
  } else if (kind == 2) {
    options.identity = 0;
    T.scan(source.region, to.region, last_nonzero, options);
  } else {
    T.cumsum(source.region, to.region, options);
  }
  scene.settle(to);
}

void reduction_of(Scene& scene, const Tile& source) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const int axis = dice.among({0, 1, 1});
  const index_t kind = dice.below(7);
  const index_t count = axis == 0 ? source.columns : source.rows;
  const DType type = kind == 0 ? i32 : sum_type(scene, source);
  ReduceOptions options{axis};
  const auto reduce = [&](const Region& to) {
    if (kind == 0 && scene.style.is_signed) return T.reduce_argmax(source.region, to, {axis});
    if (kind == 1 && scene.style.is_signed) return T.reduce_max(source.region, to, options);
    if (kind == 2) return T.reduce_absmax(source.region, to, options);
    if (kind != 3) return T.reduce_sum(source.region, to, options);
    options.identity = 0;
    T.reduce(source.region, to, last_nonzero, options);
  };
  if (dice.percent(50)) {
    const Tile to = scene.part(axis == 0 ? 1 : count, axis == 0 ? count : 1, type, source.id);
    options.clear = dice.percent(60);
    reduce(to.region);
    return scene.settle(to);
  }
  const Region line =
      dice.percent(80) ? T.alloc_fragment({count}, type, "line") : T.alloc_shared({count}, type, "line");
  reduce(line);
  for (auto [i, j] : T.Parallel(source.rows, source.columns))
    source.region(i, j) = Scene::folded(Scene::folded(source.region(i, j)) + Scene::folded(line(axis == 0 ? j : i)));
  scene.note_change(source);
}

void random_step(Scene& scene) {
  Dice& dice = scene.dice;
  const bool may_nest = scene.depth() <= 3 && scene.visits() <= 8;
  if (dice.percent(scene.style.is_tidy ? 75 - 20 * scene.depth() : 12) && may_nest) return pipeline_step(scene);
  if (dice.percent(25) && may_nest) return dice.percent(50) ? branch_step(scene) : loop_step(scene);
  if (dice.percent(20)) return dice.among({ticket_step, threads_step, view_step, recurrence_step})(scene);
  dice.among({copy_step, copy_step, fill_step, atomic_step, parallel_step, parallel_step, scalar_step, scan_step,
              reduction_step, gemm_step, gemm_step})(scene);
}

}  // namespace tilepp::fuzz
