// Atomics, and the escapes that the reference interpreter can run.

#include "dsl/access.h"
#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

AtomicOptions any_order(Dice& dice) {
  if (dice.percent(75)) return {};
  return {dice.among({MemoryOrder::acquire, MemoryOrder::release, MemoryOrder::acq_rel})};
}

/// One in which many additions are exact in any order.
DType counting_type(Scene& scene) { return scene.dice.among({i32, i32, f32, i64, f64, i16, i8}); }

bool may_overhang(const Region& region) {
  const ir::View& view = dsl::unwrap(region);
  return view->buffer->space == ir::Space::global && view->base;
}

Expr random_atomic(Scene& scene, const Element& target, const Expr& value) {
  Builder& T = scene.T;
  const AtomicOptions options = any_order(scene.dice);
  switch (scene.dice.below(is_integer(target.region().dtype()) ? 11 : 8)) {
    case 0: return T.atomic_max(target, value, options);
    case 1: return T.atomic_min(target, value, options);
    case 2: return T.atomic_exchange(target, value, options);
    case 3: {
      // A tile in a tensor may overhang it, and a swap there is an error.
      const index_t expected = scene.dice.below(3);
      if (may_overhang(target.region())) return T.atomic_exchange(target, value, options);
      return T.atomic_cas(target, expected, value, options);
    }
    case 4: {
      Expr old = T.atomic_load(target);
      T.atomic_store(target, value);
      return old;
    }
    case 8: return T.atomic_and(target, value, options);
    case 9: return T.atomic_or(target, value, options);
    case 10: return T.atomic_xor(target, value, options);
    default: return T.atomic_add(target, value, options);
  }
}

void histogram(Scene& scene, const Tile& from) {
  const Tile to = scene.part(from.rows, from.columns, counting_type(scene), from.id);
  scene.each(to, [&](const Expr& i, const Expr& j) {
    scene.T.atomic_add(to.region(scene.T.floormod(scene.T.cast(from.region(i, j), i32), to.rows), j / 2), 1);
  });
  scene.settle(to);
}

Expr random_shuffle(Scene& scene, const Expr& value, const Expr& thread) {
  Builder& T = scene.T;
  const Expr lanes = scene.dice.percent(70) ? Expr(scene.dice.among({0, 1, 5, 16, 31})) : (thread * 7 + 3) % 32;
  switch (scene.dice.below(5)) {
    case 0: return T.shuffle(value, lanes);
    case 1: return T.shuffle_up(value, lanes);
    case 2: return T.shuffle_down(value, lanes);
    case 3: return T.shuffle_xor(value, lanes);
    default: return value;
  }
}

}  // namespace

void atomic_step(Scene& scene) {
  Builder& T = scene.T;
  const Tile from = scene.any();
  const index_t form = scene.dice.below(8);
  if (form < 2) return histogram(scene, from);
  const Tile to = scene.part(from.rows, from.columns, {}, form < 4 || scene.dice.percent(70) ? from.id : 0);
  const AtomicOptions options = any_order(scene.dice);
  if (form < 4) {
    scene.each(to, [&](const Expr& i, const Expr& j) {
      const Expr old = random_atomic(scene, to.region(i, j), from.region(i, j));
      if (scene.dice.percent(60)) scene.result(to.rows, to.columns, old.dtype())(i, j) = old;
    });
  }
  if (form == 4) T.atomic_add(to.region, from.region, options);
  if (form == 5) T.atomic_max(to.region, from.region, options);
  if (form == 6) T.atomic_min(to.region, from.region, options);
  if (form == 7) T.atomic_exchange(to.region, from.region, options);
  scene.settle(to);
}

/// An atomic at block level happens once, and the whole block sees its result.
void ticket_step(Scene& scene) {
  const Tile counts = scene.changed(scene.part(2, 3));
  const Expr row = scene.below(2);
  const Expr ticket = random_atomic(scene, counts.region(row, 1), 1);
  counts.region(row, 1) = scene.folded(counts.region(row, 1));
  scene.T.fill(scene.changed(scene.any()).region(0, all), ticket);
}

/// All blocks add to one tensor: by atomics, or each in the turn that its ticket gives it.
void tally_step(Scene& scene) {
  Builder& T = scene.T;
  const Tile from = scene.any();
  const Region totals = scene.tensor({from.rows, from.columns}, {counting_type(scene)});
  if (scene.dice.percent(50)) return T.atomic_add(totals, from.region);
  const Region turns = scene.tensor({2}, {.dtype = i32, .magnitude = 0});
  const Expr ticket = T.atomic_add(turns(0), 1);
  T.While([&] { return T.atomic_load(turns(1)) != ticket; }, [] {});
  for (auto [i, j] : T.Parallel(from.rows, from.columns)) totals(i, j) += T.cast(from.region(i, j), i32);
  T.atomic_store(turns(1), ticket + 1);
}

/// Permutes a tile's first elements, by shuffles and then by way of the tile itself.
void threads_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  Tile tile = scene.any();
  if (tile.memory == Memory::local) tile = scene.fresh(tile.rows, 32, tile.region.dtype(), Memory::shared);
  scene.changed(tile);
  const index_t threads = scene.kernel().threads;
  const index_t trips = scene.shrinkable(dice.among({1, 1, 2, 3}));
  const index_t count = std::min(tile.rows * tile.columns, trips * threads);
  const auto at = [&](const Expr& flat) { return tile.region(flat / tile.columns, flat % tile.columns); };
  const bool reverses = dice.percent(50);
  for (auto thread : T.Threads()) {
    const Region held = T.alloc_local({trips}, tile.region.dtype());
    for (auto k : dice.percent(50) ? T.Unroll(trips) : T.Serial(trips)) {
      const Expr flat = k * threads + thread;
      held(k) = random_shuffle(scene, T.if_then_else(flat < count, at(flat), T.cast(1, held.dtype())), thread);
    }
    if (reverses || dice.percent(20)) T.sync_threads();
    if (dice.percent(20)) T.If(thread % 5 == 1, [&] { T.Continue(); });
    for (auto flat : T.Serial(thread, count, threads)) at(reverses ? count - 1 - flat : flat) = held(flat / threads);
  }
}

/// A thread or an iteration walks along each row, with a variable that may decide what it reads and writes.
void walk_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const index_t rows = std::min<index_t>(scene.extent(), 32);
  const index_t columns = scene.shrinkable(dice.among({4, 8, 20, 32, 48}));
  const Region from = dice.percent(60) ? scene.source(rows, columns, scene.dtype())
                                       : scene.fresh(rows, columns, scene.dtype(), Memory::shared).region;
  const Tile to = scene.changed(scene.fresh(rows, columns, scene.dtype(), Memory::shared));
  const Region shown = scene.result(rows, columns, scene.dtype());
  const Expr start = dice.percent(75) ? Expr(index_t{0}) : scene.maybe_hidden(dice.among({1, 2, 4}), 30);
  const Expr stop = scene.maybe_hidden(columns, 15);
  const auto walk = [&](const Expr& i) {
    Var state = T.alloc_var(i32, 0);
    for (auto k : dice.percent(40) ? T.Unroll(start, stop) : T.Serial(start, stop)) {
      const auto column = [&] { return dice.among<Expr>({k, k, k, k, columns - 1 - k, k / 2, (k + state) % columns}); };
      const auto statement = [&] {
        const index_t kind = dice.below(5);
        const Expr value = T.cast(kind == 0 ? to.region(i, column()) : from(i, column()), i32);
        if (kind < 3) state = T.floormod(state + value, 4);
        if (kind == 3) to.region(i, column()) = scene.folded(value + state);
        if (kind == 4) shown(i, column()) = T.abs(value) + state;
      };
      for (index_t count = 1 + dice.below(3); count > 0; --count) {
        if (dice.percent(65)) {
          statement();
        } else {
          T.If(dice.among<Expr>({state < 2, k % 3 != 1, k < i, i % 2 == 0}), statement);
        }
      }
    }
    scene.result(rows, 1, i32)(i, 0) = state;
  };
  if (dice.percent(50)) {
    for (auto i : T.Parallel(rows)) walk(i);
  } else {
    for (auto thread : T.Threads()) T.If(thread < rows, [&] { walk(thread); });
  }
}

}  // namespace tilepp::fuzz
