// Scans and reductions.

#include "dsl/handles.h"
#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

/// Associative, but not commutative; its identity is 0.
struct LastNonzero {
  Builder& T;
  bool branches;

  Expr operator()(const Expr& left, const Expr& right) const {
    if (!branches) return Builder::if_then_else(right != 0, right, left);
    Var last = T.alloc_var(left.dtype(), left);
    T.If(right != 0, [&] { last = right; });
    return last;
  }
};

/// A product of floats would overflow, or meet a zero first, depending on the order.
bool may_multiply(const Region& source, const Region& destination) {
  return is_integer(source.node()->view->dtype) && is_integer(destination.dtype());
}

}  // namespace

DType total_type(Scene& scene, DType source) {
  if (scene.dice.percent(25)) return scene.dtype();
  return is_float(source) ? scene.dice.among({f32, f32, f64}) : scene.dice.among({i32, i32, i64});
}

void random_scan(Scene& scene, const Region& source, const Region& destination) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const int rank = destination.rank();
  ScanOptions options{dice.percent(40) ? -1 : static_cast<int>(dice.below(rank)), dice.percent(30), dice.percent(30)};
  const index_t kind = dice.below(destination.dtype() == boolean ? 2 : 7);
  if (kind == 0) return T.cummax(source, destination, options);
  if (kind == 1) return T.cummin(source, destination, options);
  if (kind == 2 && may_multiply(source, destination)) return T.cumprod(source, destination, options);
  if (kind != 3) return T.cumsum(source, destination, options);
  if (options.exclusive || dice.percent(50)) options.identity = 0;
  T.scan(source, destination, LastNonzero{T, dice.percent(30)}, options);
}

void random_reduction(Scene& scene, const Region& source, const Region& destination, ReduceOptions options) {
  Builder& T = scene.T;
  const index_t kind = scene.dice.below(9);
  if (kind == 0 && (destination.dtype() == i32 || destination.dtype() == i64))
    return T.reduce_argmax(source, destination, {options.dim});
  if (kind <= 1) return T.reduce_max(source, destination, options);
  if (kind == 2) return T.reduce_min(source, destination, options);
  if (kind == 3) return T.reduce_absmax(source, destination, options);
  if (kind == 4 && may_multiply(source, destination)) return T.reduce_prod(source, destination, options);
  if (kind != 5) return T.reduce_sum(source, destination, options);
  if (scene.dice.percent(50)) options.identity = 0;
  T.reduce(source, destination, LastNonzero{T, scene.dice.percent(30)}, options);
}

void scan_of(Scene& scene, const Tile& source) {
  const Tile to = scene.dice.percent(40)
                      ? source
                      : scene.part(source.rows, source.columns, total_type(scene, source.region.dtype()));
  random_scan(scene, source.region, to.region);
  scene.settle(to);
}

void reduction_of(Scene& scene, const Tile& source) {
  Dice& dice = scene.dice;
  const int axis = dice.among({0, 1, 1});
  const index_t count = axis == 0 ? source.columns : source.rows;
  const DType type = dice.percent(15) ? i32 : total_type(scene, source.region.dtype());
  if (dice.percent(50)) {
    const Tile to = scene.part(axis == 0 ? 1 : count, axis == 0 ? count : 1, type, dice.percent(70) ? source.id : 0);
    random_reduction(scene, source.region, to.region, {axis, dice.percent(60)});
    return scene.settle(to);
  }
  const Region line = scene.region({count}, {type, dice.percent(80) ? Memory::fragment : Memory::shared});
  random_reduction(scene, source.region, line, {axis});
  scene.each(scene.changed(source), [&](const Expr& i, const Expr& j) {
    source.region(i, j) = scene.folded(scene.folded(source.region(i, j)) + scene.folded(line(axis == 0 ? j : i)));
  });
}

/// Solves y[i] = g[i] * y[i - 1] + x[i] in integers that wrap, for all of y or only its last element.
void recurrence_step(Scene& scene) {
  Dice& dice = scene.dice;
  const index_t rows = scene.extent();
  const index_t columns = scene.extent();
  const Tile gains = scene.part(rows, columns, i32);
  const Tile values = scene.part(rows, columns, i32, gains.id);
  const auto compose = [](auto left, auto right) {
    const Expr gain = Builder::cast(right[0], u32);
    return Builder::tuple(gain * left[0], gain * left[1] + right[1]);
  };
  const auto sources = Builder::zip(gains.region, values.region);
  const int axis = dice.among({0, 1});
  if (dice.percent(35)) {
    const index_t count = axis == 0 ? columns : rows;
    const Region products = scene.region({count}, {i32, scene.memory()});
    const Region lasts = scene.region({count}, {.dtype = i32, .use = Use::write});
    return scene.T.reduce(sources, Builder::zip(products, lasts), compose, {.dim = axis, .identity = {1, 0}});
  }
  const Tile products = scene.allocate(rows, columns, i32, scene.memory());
  scene.T.scan(sources, Builder::zip(products.region, values.region), compose,
               {axis, dice.percent(30), dice.percent(30), {1, 0}});
  scene.settle(values);
}

}  // namespace tilepp::fuzz
