// Kernels, branches, loops, variables and messages; and the choice among all steps.

#include "tests/random/formula.h"
#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

KernelOptions choose_options(Scene& scene) {
  Dice& dice = scene.dice;
  const bool is_tidy = scene.style.is_tidy;
  const int threads = dice.percent(is_tidy ? 95 : 35) ? dice.among({128, 128, 128, 128, 256, 256, 384})
                      : dice.percent(75)              ? dice.among({32, 64, 64, 96, 160, 224})
                                                      : 32 * static_cast<int>(1 + dice.below(32));
  return {.threads = threads,
          .fast_math = dice.percent(scene.style.operand == f32 ? 40 : 6),  // It lets tf32 take wgmma and tcgen05.
          .persistent = dice.percent(25),
          .block_group = dice.among({0, 0, 0, 1, 1, 2, 2, 3}),
          .cluster = dice.percent(is_tidy ? 60 : 15) ? 2 : 1,
          .tma = dice.percent(92),
          .warp_specialize = dice.percent(82),
          .overlap = dice.percent(95),
          .ping_pong = dice.percent(90),
          .stage_results = dice.percent(92),
          .balanced = dice.percent(8),
          .tensor_memory = !scene.style.is_tall || dice.percent(97)};
}

Shape choose_grid(Scene& scene, const KernelOptions& options) {
  Dice& dice = scene.dice;
  Shape grid = options.cluster == 2 && dice.percent(80)
                   ? dice.among<Shape>({{2}, {2}, {4}, {2, 1}, {2, 2}, {2, 2}, {2, 1, 2}})
                   : dice.among<Shape>(
                         {{1}, {1}, {2}, {3}, {5}, {1, 1}, {2, 1}, {1, 2}, {2, 3}, {1, 1, 2}, {2, 1, 2}, {1, 3, 2}});
  for (index_t& extent : grid) extent = scene.shrinkable(extent);
  return grid;
}

void kernel_body(Scene& scene) {
  const bool is_short = scene.style.is_host_program || scene.style.is_tidy;
  for (index_t left = is_short ? scene.dice.among({1, 1, 1, 2}) : scene.dice.among({1, 2, 2, 3}); left > 0; --left) {
    if (scene.dice.percent(4)) scene.step([&] { scene.T.If(!scene.condition(), [&] { scene.T.Continue(); }); });
    scene.steps(1);
  }
}

void scan_step(Scene& scene) { scan_of(scene, scene.any()); }
void reduction_step(Scene& scene) { reduction_of(scene, scene.any()); }

void host_step(Scene& scene) {
  Dice& dice = scene.dice;
  if (scene.depth() <= 2 && dice.percent(22)) return dice.percent(40) ? branch_step(scene) : loop_step(scene);
  // A kernel has more to do with a tensor that the host has made.
  if (dice.percent(20)) scene.step([&] { scene.any(); });
  dice.among({kernel_step, kernel_step, kernel_step, kernel_step, ranked_step, ranked_step, ranked_step, ranked_step,
              copy_step, fill_step, scan_step, variable_step, message_step})(scene);
}

void block_step(Scene& scene) {
  Dice& dice = scene.dice;
  const bool may_nest = scene.depth() <= 3 && scene.visits() <= 8;
  if (may_nest && dice.percent(scene.style.is_tidy ? 90 - 28 * scene.depth() : 4)) return pipeline_step(scene);
  if (may_nest && dice.percent(20)) return dice.percent(45) ? branch_step(scene) : loop_step(scene);
  if (dice.percent(scene.style.is_tidy ? 35 : 7)) return gemm_step(scene);
  if (dice.percent(25))
    return dice.among({index_map_step, index_map_step, index_map_step, index_map_step, narrow_float_step, unpack_step})(
        scene);
  if (dice.percent(30))
    return dice.among({ticket_step, tally_step, threads_step, threads_step, walk_step, walk_step, bytes_step,
                       recurrence_step, variable_step, variable_step, message_step})(scene);
  dice.among({copy_step, copy_step, fill_step, atomic_step, parallel_step, parallel_step, formula_step, formula_step,
              scalar_step, scan_step, reduction_step, ranked_step, ranked_step, ranked_step})(scene);
}

}  // namespace

void random_step(Scene& scene) {
  // This draws nothing from the scene's dice, so the listed seeds keep their other steps.
  if (Dice(~Dice(scene.dice).next()).percent(4)) return storage_only_step(scene);
  scene.in_kernel() ? block_step(scene) : host_step(scene);
}

void kernel_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const KernelOptions options = choose_options(scene);
  const Shape grid = choose_grid(scene, options);
  std::vector<Expr> extents;
  for (const index_t extent : grid) extents.push_back(scene.maybe_hidden(extent, scene.style.is_tidy ? 20 : 35));
  if (dice.percent(scene.style.has_empty_tensors ? 12 : 2)) {
    Expr& emptied = extents[dice.below(std::ssize(grid))];
    emptied = scene.maybe_hidden(dice.among({0, 0, -1}), 50);
  } else if (dice.percent(5)) {
    extents[0] = extents[0] - scene.below(2);
  }
  const auto block = [&](const std::vector<Expr>& indices) {
    Expr flat = 0;
    for (size_t axis = grid.size(); axis-- > 0;) flat = flat * grid[axis] + indices[axis];
    scene.block(options, {flat, count_of(grid)}, indices, [&] { kernel_body(scene); });
  };
  if (grid.size() == 1) {
    for (auto x : T.Kernel(extents[0], options)) block({x});
  } else if (grid.size() == 2) {
    for (auto [x, y] : T.Kernel(extents[0], extents[1], options)) block({x, y});
  } else {
    for (auto [x, y, z] : T.Kernel(extents[0], extents[1], extents[2], options)) block({x, y, z});
  }
}

void branch_step(Scene& scene) {
  Builder& T = scene.T;
  const auto arm = [&] { scene.scope([&] { scene.steps(scene.dice.among({1, 1, 2})); }); };
  const index_t form = scene.dice.below(8);
  const Expr first = scene.condition();
  if (form == 0) {
    const Expr second = scene.condition();
    return T.If(first, arm).ElseIf(second, arm).Else(arm);
  }
  if (form < 3) return T.If(first, arm).Else(arm);
  T.If(first, arm);
}

void loop_step(Scene& scene) {
  Builder& T = scene.T;
  Dice& dice = scene.dice;
  const index_t most = scene.shrinkable(dice.among({2, 2, 3}));
  const Expr count = dice.percent(50) ? most : most - scene.below(most + 1);
  const auto body = [&](const Expr& index) {
    scene.trip({index, most}, [&] {
      scene.steps(1);
      maybe_leave(scene, 20);
      scene.steps(dice.among({0, 0, 1}));
    });
  };
  const index_t form = dice.below(9);
  if (form == 0) {
    for (auto k : T.Unroll(count)) body(k);
  } else if (form <= 2) {
    const Expr step = scene.maybe_hidden(dice.among({-1, -1, 2, -3}), 25);
    const Expr start = scene.below(4) - 1;
    for (auto k : T.Serial(start, start + count * step, step)) body((k - start) / step);
  } else if (form == 3) {
    Var next = T.alloc_var(i64);
    T.While([&] { return next < count; }, [&] { body(next++); });
  } else if (form <= 6) {
    for (auto k : T.Pipelined(count, {.num_stages = dice.among({0, 2, 2, 3, 5})})) body(k);
  } else {
    for (auto k : T.Serial(count)) body(k);
  }
}

void maybe_leave(Scene& scene, int chance) {
  if (!scene.dice.percent(chance)) return;
  scene.step(
      [&] { scene.T.If(!scene.condition(), [&] { scene.dice.percent(50) ? scene.T.Break() : scene.T.Continue(); }); });
}

void variable_step(Scene& scene) {
  const Expr value = scene.dice.percent(50) ? Formula(scene).value() : scene.below(4);
  if (scene.dice.percent(30)) return scene.offer(scene.folded(scene.T.let(value, "named")));
  Var& variable = scene.variable();
  const auto assign = [&] { variable = scene.folded(scene.folded(value) + scene.T.cast(variable, i32)); };
  if (scene.dice.percent(70)) return assign();
  scene.T.If(scene.condition(), assign);
}

void derived_dim_step(Scene& scene) {
  const Expr dim = scene.T.dynamic("derived");
  scene.T.require(dim == scene.number(scene.dice.below(4)) + 1);
  scene.offer(dim);
}

void message_step(Scene& scene) {
  Builder& T = scene.T;
  const Expr number = Formula(scene).index();
  if (!scene.in_kernel()) {
    T.require(T.abs(scene.folded(number)) < 4, "a folded value is small");
    return T.print("host: {}", number);
  }
  const index_t rows = scene.shrinkable(scene.dice.among({1, 2, 3}));
  const Tile tile = scene.part(rows, 3);
  const index_t form = scene.dice.below(3);
  if (form == 0) return T.print("{{tile}} {} 100% {}", tile.region, number);
  if (form == 1) {
    T.require(tile.region(0, 1) < 4, "the data are small");
    return T.print("block: {} {}", tile.region(0, 2), number > 0);
  }
  for (auto [i, j] : T.Parallel(rows, 3)) {
    T.require(tile.region(i, j) <= 3);
    T.If(tile.region(i, j) != 1,
         [&, row = i, column = j] { T.print("{} {}: {}", row, column, tile.region(row, column)); });
  }
}

}  // namespace tilepp::fuzz
