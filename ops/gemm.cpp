#include "ops/gemm.h"

#include <algorithm>

#include "ops/reduce.h"

namespace tilepp::ops {
namespace {

/// Where one `b` serves the whole batch, that is only more rows.
GemmJob with_batch_in_rows(Builder& T, GemmJob job) {
  if (job.b.rank() == 2 && job.a.rank() > 2 && is_dense(job.a) && is_dense(job.c))
    for (Region* region : {&job.a, &job.c}) *region = merged(T, *region, 0, region->rank() - 1);
  return job;
}

Values batch_shape(const Region& c) {
  const Values extents = c.extents();
  return {extents.begin(), extents.end() - 2};
}

class GemmLauncher {
 public:
  GemmLauncher(Builder& builder, const GemmJob& job, const GemmShape& shape, const Target& target)
      : T(builder),
        job_(job),
        shape_(shape),
        target_(target),
        sum_(ir::gemm_accumulator_type(job.a.dtype(), job.b.dtype(), job.c.dtype())) {}

  /// A block for each tile of the first `rows` rows of tiles.
  void multiply_whole(const GemmTile& tile, const Expr& rows) const {
    const auto launch = [&](const Expr& height, int cluster) {
      const KernelOptions options{.threads = tile.threads, .persistent = target_.has(feature::tma), .cluster = cluster};
      // Each block of a pair on tcgen05 holds only half of `b`, which leaves room for more stages.
      GemmTile staged = tile;
      if (cluster > 1 && target_.has(feature::tcgen05))
        staged.stages = tile.stages * (tile.m + tile.n) / (tile.m + tile.n / 2);
      for (auto [x, y, z] : T.Kernel(T.ceildiv(shape_.n, tile.n), height, shape_.batch, options)) {
        const Region c = part(job_.c, z, y * tile.m, tile.m, x * tile.n, tile.n);
        const Region sums = T.alloc_fragment({tile.m, tile.n}, sum_, "sums");
        job_.clear ? T.clear(sums) : T.copy(c, sums);
        accumulate(staged, z, y * tile.m, x * tile.n, 0, T.ceildiv(shape_.k, tile.k), sums);
        T.copy(sums, c);
      }
    };
    // Two blocks fetch the `b` of the widest tile together.
    const bool may_pair = tile.n > tile.m && tile.m >= 128 && target_.has(feature::multicast);
    choose(T, {{may_pair && rows % 2 == 0, [&] { launch(T.let(rows / 2, "pairs") * 2, 2); }},
               {true, [&] { launch(rows, 1); }}});
  }

  void multiply_in_parts(const GemmTile& tile, const Expr& whole_rows, const Expr& span, const Expr& steps) const {
    const Values grid = {shape_.batch, T.let(T.ceildiv(shape_.n, tile.n), "columns"),
                         T.let(T.max(T.ceildiv(shape_.m, tile.m) - whole_rows, 1), "rows")};
    const Expr tiles = T.let(product(grid), "tiles");
    const Expr blocks = T.let(T.ceildiv(tiles * span, steps), "blocks");
    const Expr height = T.let(T.min(shape_.m, tile.m), "height");
    // No two parts have the same sum of their block's number and their tile's.
    const Region parts = T.alloc_global({blocks + tiles, height, tile.n}, sum_, "partial_products");
    const auto corner_of = [&](const Expr& number) -> Values {
      const Values place = unflatten(number, grid);
      return {T.let(T.min(place[0], shape_.batch - 1), "matrix"), T.let((whole_rows + place[2]) * tile.m, "row"),
              T.let(place[1] * tile.n, "column")};
    };
    for (auto block : T.Kernel(blocks, {.threads = tile.threads})) {
      const Expr first = block * steps;
      for (auto number : T.Serial(first / span, T.min(T.ceildiv(first + steps, span), tiles))) {
        const Values at = corner_of(number);
        const Region sums = T.alloc_fragment({tile.m, tile.n}, sum_, "sums");
        T.clear(sums);
        accumulate(tile, at[0], at[1], at[2], T.max(first - number * span, 0),
                   T.min(T.min(first + steps - number * span, span), T.ceildiv(shape_.k, tile.k)), sums);
        T.copy(sums, parts(block + number, 0, 0));
      }
    }
    const int strip = std::min(1024 / tile.n, tile.m);
    for (auto [y, number] : T.Kernel(T.ceildiv(height, strip), tiles, {.threads = 256})) {
      const Values at = corner_of(number);
      const Region c = part(job_.c, at[0], at[1] + y * strip, strip, at[2], tile.n);
      const Region sums = T.alloc_fragment({strip, tile.n}, sum_, "sums");
      job_.clear ? T.clear(sums) : T.copy(c, sums);
      const Monoid add(T, {sum_});
      for (auto block : T.Serial(number * span / steps, T.ceildiv((number + 1) * span, steps)))
        for (auto [i, j] : T.Parallel(strip, tile.n))
          sums(i, j) = add({sums(i, j)}, {parts(block + number, y * strip + i, j)})[0];
      T.copy(sums, c);
    }
  }

  /// For one row of `c`; or with `is_column`, one column.
  void multiply_vector(bool is_column) const {
    constexpr int rows_sharing_the_vector = 4;
    const Region vector = is_column ? T.transposed(job_.b) : job_.a;
    const Region matrix = is_column ? T.transposed(job_.a) : job_.b;
    const Region result = is_column ? T.transposed(job_.c) : job_.c;
    const DType computed = is_float(sum_) ? sum_ : integer_type(size_of(sum_), false);
    const auto element = [&](const Region& region, const Expr& number, const Expr& row, const Expr& column) {
      Values indices = region.rank() > 2 ? unflatten(number, batch_shape(job_.c)) : Values();
      indices.insert(indices.end(), {row, column});
      return region.at(indices);
    };
    const Monoid add(T, {sum_});
    const auto read = [&](const Expr& number, const Expr& line, const Expr& k) -> Values {
      return {T.cast(T.cast(T.cast(element(vector, number, 0, k), sum_), computed) *
                         T.cast(T.cast(element(matrix, number, k, line), sum_), computed),
                     sum_)};
    };
    const auto write = [&](const Expr& number, const Expr& line, const Values& total) {
      const Expr sum = job_.clear ? total[0] : add({element(result, number, 0, line)}, total)[0];
      element(result, number, 0, line) = sum;
    };
    reduce_lines(
        T, {shape_.batch, result.shape(-1), shape_.k, is_column_major(matrix), read, write, rows_sharing_the_vector},
        add, target_);
  }

 private:
  Region part(const Region& region, const Expr& matrix, const Expr& row, int rows, const Expr& column,
              int columns) const {
    std::vector<Subscript> subscripts;
    if (region.rank() > 2)
      for (const Expr& index : unflatten(matrix, batch_shape(job_.c))) subscripts.emplace_back(Operand(index));
    subscripts.insert(subscripts.end(), {slice(row, rows), slice(column, columns)});
    return region.sliced(subscripts);
  }

  /// Adds the steps from `first` up to `end`. Each operand's tile lies as its tensor does.
  void accumulate(const GemmTile& tile, const Expr& matrix, const Expr& row, const Expr& column, const Expr& first,
                  const Expr& end, const Region& sums) const {
    const bool turns_a = is_column_major(job_.a);
    const bool turns_b = is_column_major(job_.b);
    const Region a =
        T.alloc_shared(turns_a ? Extents{tile.k, tile.m} : Extents{tile.m, tile.k}, job_.a.dtype(), "a_tile");
    const Region b =
        T.alloc_shared(turns_b ? Extents{tile.n, tile.k} : Extents{tile.k, tile.n}, job_.b.dtype(), "b_tile");
    for (auto step : T.Pipelined(first, end, {.num_stages = tile.stages})) {
      const Region a_part = part(job_.a, matrix, row, tile.m, step * tile.k, tile.k);
      const Region b_part = part(job_.b, matrix, step * tile.k, tile.k, column, tile.n);
      T.copy(turns_a ? T.transposed(a_part) : a_part, a);
      T.copy(turns_b ? T.transposed(b_part) : b_part, b);
      T.gemm(a, b, sums, {.transpose_a = turns_a, .transpose_b = turns_b, .tf32 = job_.tf32});
    }
  }

  Builder& T;
  const GemmJob& job_;
  const GemmShape& shape_;
  const Target& target_;
  DType sum_;
};

Expr choose_plan(Builder& T, const std::vector<GemmPlan>& plans, const GemmKind& kind, const GemmShape& shape,
                 const std::vector<GemmWinner>& winners) {
  Expr least = GemmPlan::never;
  Expr choice = 0;
  for (int i = 0; i < std::ssize(plans); ++i) {
    const Expr cost = T.let(plans[i].cost, "cost");
    choice = T.let(T.if_then_else(cost < least, i, choice), "plan");
    least = T.let(T.min(cost, least), "least_cost");
  }
  for (const GemmWinner& winner : winners) {
    const auto plan = std::ranges::find(plans, winner.plan, &GemmPlan::name);
    if (winner.kind != kind || plan == plans.end()) continue;
    const auto& [batch, m, n, k] = winner.shape;
    const Expr wins =
        shape.batch == batch && shape.m == m && shape.n == n && shape.k == k && plan->cost < GemmPlan::never;
    choice = T.let(T.if_then_else(wins, static_cast<int>(plan - plans.begin()), choice), "plan");
  }
  return choice;
}

}  // namespace

std::pair<GemmKind, GemmShape> classify(Builder& T, const GemmJob& given) {
  const GemmJob job = with_batch_in_rows(T, given);
  return {{job.a.dtype(), job.b.dtype(), job.c.dtype(), is_column_major(job.a), is_column_major(job.b), job.tf32},
          {T.let(product(batch_shape(job.c)), "batch"), job.c.shape(-2), job.c.shape(-1), job.a.shape(-1)}};
}

void gemm(Builder& T, const GemmJob& given, const Target& target, const std::vector<GemmWinner>& winners) {
  const GemmJob job = with_batch_in_rows(T, given);
  const std::pair<GemmKind, GemmShape> classified = classify(T, job);
  const GemmShape& shape = classified.second;
  const std::vector<GemmTile> tiles = gemm_tiles(classified.first, target);
  const std::vector<GemmPlan> plans = gemm_plans(T, classified.first, shape, target);
  const Expr choice = choose_plan(T, plans, classified.first, shape, winners);
  const GemmLauncher launcher(T, job, shape, target);

  const auto launch_tile = [&](int number) {
    // The bounds change nothing, but show the compiler what it may divide by.
    const auto chosen = [&](Expr GemmPlan::* field, int least, const Expr& most) {
      Expr value = index_t{least};
      for (int i = 0; i < std::ssize(plans); ++i)
        if (plans[i].tile == number) value = T.if_then_else(choice == i, plans[i].*field, value);
      return T.let(T.max(T.min(value, most), least), "chosen");
    };
    const Expr rows = T.ceildiv(shape.m, tiles[number].m);
    const Expr whole_rows = chosen(&GemmPlan::whole_rows, 0, rows);
    choose(T, {{whole_rows > 0, [&] { launcher.multiply_whole(tiles[number], whole_rows); }}});
    choose(T, {{whole_rows < rows, [&] {
                  launcher.multiply_in_parts(tiles[number], whole_rows, chosen(&GemmPlan::span, 1, INT64_MAX),
                                             chosen(&GemmPlan::steps, 1, INT64_MAX));
                }}});
  };
  std::vector<Case> cases = {{choice == 0 && shape.m == 1, [&] { launcher.multiply_vector(false); }},
                             {choice == 0 && shape.n == 1, [&] { launcher.multiply_vector(true); }}};
  for (int i = 1; i < std::ssize(plans); ++i)
    if (i + 1 == std::ssize(plans) || plans[i + 1].tile != plans[i].tile)
      cases.push_back({choice <= i, [&, i] { launch_tile(plans[i].tile); }});
  choose(T, cases);
}

}  // namespace tilepp::ops
