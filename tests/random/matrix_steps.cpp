// Gemms, and pipelined loops around them.

#include <algorithm>

#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

/// Gives a tile of these rows and columns.
using Supply = Callback<Tile(index_t, index_t)>;

DType operand_type(Scene& scene) { return scene.dice.percent(93) ? scene.style.operand : scene.dtype(); }

index_t result_rows(Scene& scene) {
  if (scene.style.is_tall && scene.style.is_tidy)
    return scene.shrinkable(scene.dice.among({64, 128, 128, 128, 128, 256}));
  return scene.style.is_tidy && scene.dice.percent(90)
             ? scene.shrinkable(scene.dice.among({64, 64, 64, scene.kernel().threads > 128 ? 128 : 64}))
             : scene.extent();
}

index_t depth_of_product(Scene& scene) {
  if (!scene.style.is_tidy || scene.dice.percent(10)) return scene.extent();
  return scene.shrinkable(scene.dice.among({32, 32, 32, 32, 64, 64, 128}) / std::min(size_of(scene.style.operand), 2));
}

index_t result_columns(Scene& scene) {
  if (scene.style.is_tall && scene.dice.percent(40)) return scene.shrinkable(scene.dice.among({32, 32, 64, 128}));
  return std::max<index_t>(scene.extent(), scene.style.is_tidy && scene.dice.percent(80) ? 16 : 1);
}

Tile accumulator(Scene& scene, index_t rows, index_t columns) {
  const DType usual = is_float(scene.style.operand) ? f32 : i32;
  const DType type = scene.dice.percent(90) ? usual : scene.dice.among({f16, f32, f64, i64});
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

void multiply(Scene& scene, const Tile& sums, index_t depth, bool clear, Supply supply) {
  // wgmma takes 8-bit operands only with K along their rows.
  const bool is_byte = size_of(scene.style.operand) == 1;
  const auto [a, flips_a] = either_way(scene, sums.rows, depth, is_byte ? 8 : 20, supply);
  const auto [b, flips_b] = either_way(scene, depth, sums.columns, is_byte ? 85 : 50, supply);
  GemmOptions options{flips_a, flips_b, clear, scene.dice.percent(60)};
  if (scene.dice.percent(10)) options.stage = scene.dice.among({0, 1, 1});
  if (scene.dice.percent(10)) options.order = scene.dice.among({-1, 1});
  if (scene.dice.percent(10)) options.warps_along_m = scene.dice.among({1, 2, 3, 4, 8});
  scene.T.gemm(a, b, sums.region, options);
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
  for (auto [i, j] : T.Parallel(a.rows, a.columns)) a.region(i, j) = scene.folded(first.region(i, j));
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
  // A narrow accumulator has rounded its sums, in an order that is not fixed.
  scene.step([&] {
    scene.dice.percent(35) && size_of(sums.region.dtype()) >= 4 ? store_unusually(scene, sums) : scene.show(sums);
  });
  work_on_result(scene, sums);
  if (scene.dice.percent(60)) return;
  scene.step([&] {
    scene.settle(sums);
    scene.offer(sums);
  });
}

/// A gemm on parts of tiles in scope, whose extents may be known only at run time.
void multiply_parts(Scene& scene, index_t rows, index_t columns, index_t depth) {
  const auto some = [&](index_t size) { return slice(0, scene.dice.percent(40) ? scene.below(size + 1) : size); };
  const Tile sums = scene.part(rows, columns, scene.dice.percent(70) ? scene.dice.among({f32, i32}) : scene.dtype());
  const Tile a = scene.part(rows, depth);
  const Tile b = scene.part(depth, columns);
  const Slice parts[] = {some(rows), some(columns), some(depth)};
  const auto& [m, n, k] = parts;
  scene.T.gemm(a.region(m, k), b.region(k, n), sums.region(m, n), {.clear_accum = scene.dice.percent(30)});
  scene.settle(sums);
}

/// A pipelined loop that adds to an accumulator. Its copies into shared tiles may start early, unless something
/// depends on them.
class RandomPipeline {
 public:
  explicit RandomPipeline(Scene& scene)
      : scene_(scene), dice_(scene.dice), T(scene.T), depth_(depth_of_product(scene)), width_(depth_of_product(scene)) {
    const index_t rows = result_rows(scene);
    sums_ = started_accumulator(scene, rows, result_columns(scene));
    if (dice_.percent(22)) query_ = resident_operand(scene, rows, depth_);
    if (!query_ && dice_.percent(15)) second_ = started_accumulator(scene, rows, sums_.columns);
    if (dice_.percent(6)) table_ = kept_table(scene);
    if (dice_.percent(50)) return;
    is_cleared_ = dice_.percent(25);
    filled_rows_ = scene.below(rows + 1);
    set_aside(depth_, query_ ? width_ : rows);
    set_aside(query_ ? width_ : depth_, sums_.columns);
    if (query_) scores_ = accumulator(scene, rows, width_);
  }

  void trace() {
    for (index_t loops = dice_.percent(8) ? 2 : 1; loops > 0; --loops) trace_loop();
    finish_result(scene_, sums_);
    if (second_) finish_result(scene_, *second_);
  }

 private:
  void trace_loop() {
    std::list<Tile> spare = spare_;
    const index_t most = scene_.shrinkable(scene_.visits() > 4 ? 2 : dice_.among({1, 2, 3, 4, 5}));
    const Expr count = dice_.percent(50) ? most : most - scene_.below(most + 1);
    const Expr start = dice_.percent(75) ? 0 : scene_.below(4) - 1;
    const bool walks_by_variable = dice_.percent(10);
    const Expr shift = dice_.percent(12) ? unusual_position(scene_, most) : 0;
    Var position = T.alloc_var(i64);
    for (auto k :
         T.Pipelined(start, start + count, {.num_stages = dice_.among({0, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6})})) {
      walk_ = {(walks_by_variable ? position++ : k - start) + shift, most};
      scene_.trip({k - start, most}, [&] {
        if (dice_.percent(4)) walk_.index = unusual_position(scene_, most);
        if (dice_.percent(88)) return trip();
        T.If(scene_.condition(), [&] { scene_.scope([&] { trip(); }); });
      });
    }
    spare_ = std::move(spare);
  }

  /// Allocates before the loop, for a fetch in either transposition.
  void set_aside(index_t first, index_t second) {
    spare_.push_back(scene_.allocate(first, second, scene_.style.operand, Memory::shared));
    spare_.push_back(scene_.allocate(second, first, scene_.style.operand, Memory::shared));
    if (!is_cleared_) return;
    T.clear(spare_.back().region);
    T.clear(std::prev(spare_.end(), 2)->region);
  }

  void trip() {
    const auto fetched = [&](index_t rows, index_t columns) { return fetch(rows, columns); };
    maybe_leave(scene_, 8);
    if (dice_.percent(8)) scene_.steps(1);
    if (query_) {
      const Tile scores = scores_ ? *scores_ : accumulator(scene_, sums_.rows, width_);
      const auto [keys, flips] = either_way(scene_, depth_, width_, 70, fetched);
      T.gemm(query_->region, keys, scores.region, {.transpose_b = flips, .clear_accum = true, .tf32 = true});
      work_on_result(scene_, scores);
      multiply_again(scene_, scores, sums_, fetched);
    } else if (dice_.percent(12)) {
      const Tile tile = fetch(sums_.rows, sums_.columns);
      scene_.each(sums_, [&](const Expr& i, const Expr& j) { sums_.region(i, j) += tile.region(i, j); });
    } else {
      multiply(scene_, sums_, depth_, dice_.percent(5), fetched);
      if (second_) scene_.step([&] { multiply(scene_, *second_, depth_, false, fetched); });
      if (dice_.percent(15)) scene_.step([&] { multiply(scene_, sums_, width_, false, fetched); });
    }
    maybe_leave(scene_, 4);
    if (dice_.percent(8)) scene_.step([&] { scene_.show(sums_); });
    if (dice_.percent(15)) scene_.steps(1);
  }

  Tile target(index_t rows, index_t columns) {
    const auto spare =
        std::ranges::find_if(spare_, [&](const Tile& tile) { return tile.rows == rows && tile.columns == columns; });
    if (spare != spare_.end()) {
      Tile tile = std::move(*spare);
      spare_.erase(spare);
      return tile;
    }
    const DType type = operand_type(scene_);
    return dice_.percent(8) ? scene_.part(rows, columns, type) : scene_.allocate(rows, columns, type, Memory::shared);
  }

  Tile fetch(index_t rows, index_t columns) {
    if (rows < 64 && dice_.percent(8)) {
      const Tile both = fetch(2 * rows, columns);
      return {both.region(slice(scene_.below(2) * rows, rows), all), rows, columns, both.memory, both.id};
    }
    const size_t spares = spare_.size();
    Tile tile = target(rows, columns);
    const DType type = tile.region.dtype();
    const index_t origin = dice_.below(100);
    if (origin < 8) {
      // Each trip changes what the next one fetches.
      const Tile chained = scene_.allocate(rows, columns, type, Memory::parameter);
      T.copy(chained.region, tile.region);
      T.copy(scene_.source(rows, columns, type, walk_), chained.region);
    } else if (is_cleared_ && spare_.size() < spares && dice_.percent(60)) {
      fetch_part(scene_, tile, walk_, filled_rows_);
    } else if (origin >= 60 && origin < 95 && tile.memory == Memory::shared) {
      fetch_unusually(scene_, tile, walk_, table_);
    } else if (origin < 12) {
      T.copy(scene_.part(rows, columns, type).region, tile.region);
    } else {
      const Turn walk = origin < 25 ? Turn{scene_.below(walk_.count), walk_.count} : walk_;
      CopyOptions options{.fill = origin == 99 ? 1 : 0};
      if (dice_.percent(12))
        options = {0, dice_.among({0, 1, 4}), dice_.among({Role::producer, Role::consumer}),
                   dice_.among({Cache::normal, Cache::evict_first})};
      T.copy(scene_.source(rows, columns, type, walk), tile.region, options);
    }
    if (dice_.percent(40)) scene_.offer(tile);
    if (dice_.percent(5)) scene_.steps(1);
    maybe_leave(scene_, 2);
    return tile;
  }

  Scene& scene_;
  Dice& dice_;
  Builder& T;
  index_t depth_;
  index_t width_;  ///< The depth of a trip's second gemm.
  Tile sums_;
  std::optional<Tile> query_;  ///< If set, the loop is like attention's.
  std::optional<Tile> scores_;
  std::optional<Tile> second_;  ///< Another accumulator.
  std::list<Tile> spare_;
  bool is_cleared_ = false;  ///< The spare tiles are, so a fetch may fill only their first rows.
  Expr filled_rows_;
  std::optional<Region> table_;
  Turn walk_;
};

}  // namespace

void gemm_step(Scene& scene) {
  const auto resident = [&](index_t rows, index_t columns) { return resident_operand(scene, rows, columns); };
  const index_t rows = result_rows(scene);
  const index_t columns = result_columns(scene);
  const index_t depth = depth_of_product(scene);
  if (!scene.style.is_tidy && scene.dice.percent(25)) return multiply_parts(scene, rows, columns, depth);
  if (scene.dice.percent(20)) {
    const Tile sums = scene.part(rows, columns, f32);
    multiply(scene, sums, depth, false, resident);
    return scene.settle(sums);
  }
  const bool clear = scene.dice.percent(50);
  const Tile sums = (clear ? accumulator : started_accumulator)(scene, rows, columns);
  multiply(scene, sums, depth, clear, resident);
  if (scene.dice.percent(25)) scene.step([&] { multiply(scene, sums, depth, false, resident); });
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
  scene.style.has_scales&& scene.dice.percent(80) ? scaled_gemm_step(scene) : RandomPipeline(scene).trace();
}

}  // namespace tilepp::fuzz
