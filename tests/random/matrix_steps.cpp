// Gemms, and pipelined loops around them.

#include "tests/random/scene.h"

namespace tilepp::fuzz {
namespace {

/// Gives a tile of these rows and columns.
using Supply = Callback<Tile(index_t, index_t)>;

DType operand_type(Scene& scene) { return scene.dice.percent(96) ? scene.style.operand : scene.dtype(); }

index_t result_rows(Scene& scene) {
  return scene.style.is_tidy && scene.dice.percent(90)
             ? scene.dice.among({64, 64, 64, scene.style.threads > 128 ? 128 : 64})
             : scene.extent();
}

index_t depth_of_product(Scene& scene) {
  if (!scene.style.is_tidy || scene.dice.percent(10)) return scene.extent();
  return scene.dice.among({32, 32, 32, 64, 64, 128}) / std::min(size_of(scene.style.operand), 2);
}

index_t result_columns(Scene& scene) {
  return std::max<index_t>(scene.extent(), scene.style.is_tidy && scene.dice.percent(80) ? 16 : 1);
}

Tile accumulator(Scene& scene, index_t rows, index_t columns) {
  const DType usual = is_float(scene.style.operand) ? f32 : i32;
  const DType type = scene.dice.percent(90) ? usual : scene.dice.among({f16, f32, f64});
  return scene.allocate(rows, columns, type, scene.dice.percent(90) ? Memory::fragment : scene.memory());
}

Tile started_accumulator(Scene& scene, index_t rows, index_t columns) {
  const Tile sums = accumulator(scene, rows, columns);
  scene.dice.percent(70) ? scene.T.clear(sums.region) : scene.T.copy(scene.part(rows, columns).region, sums.region);
  return sums;
}

/// The operand, and whether it is transposed.
std::pair<Region, bool> either_way(Scene& scene, index_t rows, index_t columns, int chance, Supply supply) {
  if (scene.dice.percent(chance)) return {supply(columns, rows).region, true};
  return {supply(rows, columns).region, false};
}

void multiply(Scene& scene, const Tile& sums, bool clear, Supply left, Supply right) {
  const index_t depth = depth_of_product(scene);
  // wgmma takes 8-bit operands only with K along their rows.
  const bool is_byte = size_of(scene.style.operand) == 1;
  const auto [a, flips_a] = either_way(scene, sums.rows, depth, is_byte ? 8 : 20, left);
  const auto [b, flips_b] = either_way(scene, depth, sums.columns, is_byte ? 85 : 50, right);
  scene.T.gemm(a, b, sums.region, {flips_a, flips_b, clear, scene.dice.percent(60)});
}

Tile resident_operand(Scene& scene, index_t rows, index_t columns) {
  const DType type = operand_type(scene);
  if (scene.dice.percent(35)) return scene.part(rows, columns, type);
  return scene.fresh(rows, columns, type, scene.dice.percent(75) ? Memory::shared : scene.memory());
}

/// Adds `first`, folded, times a tile from `right` to `sums`, as attention does.
void multiply_again(Scene& scene, const Tile& first, const Tile& sums, Supply right) {
  Builder& T = scene.T;
  const Tile a = scene.allocate(first.rows, first.columns, operand_type(scene),
                                scene.dice.percent(80) ? Memory::fragment : Memory::shared);
  const auto [b, flips_b] = either_way(scene, first.columns, sums.columns, 40, right);
  for (auto [i, j] : T.Parallel(a.rows, a.columns)) a.region(i, j) = Scene::folded(first.region(i, j));
  if (scene.dice.percent(40)) scene.step([&] { scene.settle(sums); });
  T.gemm(a.region, b, sums.region, {.transpose_b = flips_b, .tf32 = true});
}

void work_on_result(Scene& scene, const Tile& sums) {
  // A narrow sum of large values would depend on the order.
  if (size_of(sums.region.dtype()) < 4) return;
  if (scene.dice.percent(25)) scene.step([&] { reduction_of(scene, sums); });
  if (scene.dice.percent(15)) scene.step([&] { scan_of(scene, sums); });
}

void finish_result(Scene& scene, const Tile& sums) {
  scene.step([&] { scene.show(sums); });
  work_on_result(scene, sums);
  if (scene.dice.percent(60)) return;
  scene.step([&] {
    scene.settle(sums);
    scene.offer(sums);
  });
}

/// A copy into a shared tile, which the compiler may start early unless something depends on it.
Tile fetch(Scene& scene, index_t rows, index_t columns, const Turn& turn) {
  Dice& dice = scene.dice;
  const DType type = operand_type(scene);
  if (dice.percent(6)) {
    // Part of a larger tile, and its other rows stay unread.
    const Tile both = scene.allocate(2 * rows, columns, type, Memory::shared);
    scene.T.copy(scene.source(2 * rows, columns, type, turn), both.region);
    return {both.region(slice(scene.below(2) * rows, rows), all), rows, columns, both.memory, both.id};
  }
  const Tile tile =
      dice.percent(5) ? scene.part(rows, columns, type) : scene.allocate(rows, columns, type, Memory::shared);
  const Turn walk = dice.percent(15) ? Turn{scene.below(turn.count), turn.count} : turn;
  const Region from =
      dice.percent(8) ? scene.part(rows, columns, type).region : scene.source(rows, columns, type, walk);
  scene.T.copy(from, tile.region, {.fill = dice.percent(3) ? 1 : 0});
  if (dice.percent(40)) scene.offer(tile);
  if (dice.percent(10)) scene.steps(1);
  return tile;
}

}  // namespace

void gemm_step(Scene& scene) {
  const auto resident = [&](index_t rows, index_t columns) { return resident_operand(scene, rows, columns); };
  const index_t rows = result_rows(scene);
  const index_t columns = result_columns(scene);
  if (scene.dice.percent(20)) {
    const Tile sums = scene.part(rows, columns, f32);
    multiply(scene, sums, false, resident, resident);
    return scene.settle(sums);
  }
  const bool clear = scene.dice.percent(50);
  const Tile sums = (clear ? accumulator : started_accumulator)(scene, rows, columns);
  multiply(scene, sums, clear, resident, resident);
  if (scene.dice.percent(25)) scene.step([&] { multiply(scene, sums, false, resident, resident); });
  if (scene.dice.percent(25)) {
    scene.step([&] {
      const Tile second = started_accumulator(scene, rows, result_columns(scene));
      multiply_again(scene, sums, second, resident);
      finish_result(scene, second);
    });
  }
  finish_result(scene, sums);
}

void pipeline_step(Scene& scene) {
  Dice& dice = scene.dice;
  const index_t most = scene.visits() > 4 ? 2 : dice.among({1, 2, 3, 4, 5});
  const Expr count = dice.percent(50) ? most : most - scene.below(most + 1);
  const Expr start = dice.percent(75) ? 0 : scene.below(4) - 1;
  const index_t rows = result_rows(scene);
  const Tile sums = started_accumulator(scene, rows, result_columns(scene));
  const index_t form = dice.below(10);
  const index_t depth = depth_of_product(scene);
  const Tile query = form < 3 ? resident_operand(scene, rows, depth) : Tile();
  for (auto k : scene.T.Pipelined(start, start + count, {.num_stages = dice.among({1, 2, 2, 2, 3, 3, 4})})) {
    const Turn turn{k - start, most};
    const auto fetched = [&](index_t down, index_t across) { return fetch(scene, down, across, turn); };
    scene.trip(turn, [&] {
      maybe_leave(scene, 4);
      if (dice.percent(12)) scene.steps(1);
      if (form < 3) {
        const Tile scores = accumulator(scene, rows, depth_of_product(scene));
        const auto [keys, flips] = either_way(scene, depth, scores.columns, 70, fetched);
        scene.T.gemm(query.region, keys, scores.region, {.transpose_b = flips, .clear_accum = true, .tf32 = true});
        work_on_result(scene, scores);
        multiply_again(scene, scores, sums, fetched);
      } else if (form == 3) {
        const Tile tile = fetched(sums.rows, sums.columns);
        for (auto [i, j] : scene.T.Parallel(sums.rows, sums.columns)) sums.region(i, j) += tile.region(i, j);
      } else {
        multiply(scene, sums, dice.percent(5), fetched, fetched);
        if (dice.percent(15)) scene.step([&] { multiply(scene, sums, false, fetched, fetched); });
      }
      maybe_leave(scene, 4);
      if (dice.percent(8)) scene.step([&] { scene.show(sums); });
      if (dice.percent(30)) scene.steps(1);
    });
  }
  finish_result(scene, sums);
}

}  // namespace tilepp::fuzz
