// The storage-only dtypes. Their tiles stay unknown to other steps, which might update them atomically.

#include "tests/random/formula.h"
#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

DType storage_only_type(Scene& scene) {
  // Fast math may flush the f8e8m0 that stands for 0.
  const bool keeps_subnormals = !scene.kernel().fast_math;
  return scene.dice.among({f4e2m1, f4e2m1, i4, i4, u4, keeps_subnormals ? f8e8m0 : u4});
}

/// Writes all of `to`, in one of the ways that do or do not fill whole bytes.
void move_elements(Scene& scene, const Region& from, const Tile& to) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const Region& into = to.region;
  switch (dice.below(8)) {
    case 0: return scene.each(to, [&](const Expr& i, const Expr& j) { into(i, j) = from(i, j); });
    case 1:
      return scene.each(to, [&](const Expr& i, const Expr& j) { into(i, to.columns - 1 - j) = from(i, j) * 1.25f; });
    case 2:
      T.fill(into, scene.below(4));
      return scene.each(to, [&](const Expr& i, const Expr& j) {
        T.If(Formula(scene, {}, {i, j}).truth(), [&] { into(i, j) = into(i, j) + from(i, j / 2); });
      });
    case 3: return T.copy(from, into, {.fill = scene.below(4)});
    default: return T.copy(from, into);
  }
}

/// Changes some columns, which may start or end within a byte.
void change_part(Scene& scene, const Tile& tile) {
  Dice& dice = scene.dice;
  const index_t width = 1 + dice.below(tile.columns);
  const index_t grain = dice.among({1, 2});
  const auto part = [&] {
    return tile.region(all, slice(scene.below((tile.columns - width) / grain + 1) * grain, width));
  };
  const Region to = part();
  if (dice.percent(50)) return scene.T.fill(to, scene.below(4));
  scene.T.copy(part(), to);
}

}  // namespace

void storage_only_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const index_t rows = scene.extent();
  const index_t columns = scene.extent();
  DType type = storage_only_type(scene);
  Region from = scene.source(rows, columns, dice.percent(60) ? type : scene.dtype());
  for (index_t left = scene.shrinkable(dice.among({1, 2, 2, 3})); left > 0; --left) {
    const Tile to = scene.allocate(rows, columns, type, scene.memory());
    move_elements(scene, from, to);
    if (dice.percent(30)) scene.step([&] { change_part(scene, to); });
    from = to.region;
    if (dice.percent(20)) type = storage_only_type(scene);
  }
  if (dice.percent(85)) return T.copy(from, scene.result(rows, columns, dice.percent(60) ? type : f32));
  const int dim = dice.among({0, 1});
  T.cummax(from, scene.result(rows, columns, f32), {.dim = dim});
}

}  // namespace tilepp::fuzz
