#include "ops/reduce.h"

#include <algorithm>

namespace tilepp::ops {
namespace {

constexpr int reducing_threads = 256;
/// For each multiprocessor: about as many as it runs at once.
constexpr int blocks_to_keep_busy = 8;

/// What a block reads at a time.
struct ReducedTile {
  int length;
  int lines;
};

using PartWriter = std::function<void(const Expr& group, const Expr& line, const Expr& part, const Values& total)>;

/// A block takes `trips` tiles, one after another along its lines.
void reduce_parts(Builder& T, const ReducedLines& lines, const Monoid& monoid, const ReducedTile& tile,
                  const Expr& parts, const Expr& trips, const PartWriter& write) {
  const Values grid = {lines.groups, T.let(T.ceildiv(lines.width, tile.lines), "strips"), parts};
  const Extents shape = lines.are_rows ? Extents{tile.lines, tile.length} : Extents{tile.length, tile.lines};
  const int axis = lines.are_rows ? 1 : 0;
  const Expr all_trips = T.let(T.ceildiv(lines.length, tile.length), "all_trips");
  for (auto block : T.Kernel(product(grid), {.threads = reducing_threads})) {
    Values place = unflatten(block, grid);
    for (size_t i = 0; i < place.size(); ++i) place[i] = T.let(T.min(place[i], T.max(grid[i] - 1, 0)), "tile");
    const Expr first_line = place[1] * tile.lines;
    const Regions values = monoid.allocate(shape, "values");
    const Regions totals = monoid.allocate({tile.lines}, "totals");
    const auto set_values = [&](Callback<Values(Expr line, Expr position, const Values& old)> value) {
      for (auto [i, j] : T.Parallel(shape.values[0], shape.values[1]))
        store_at(values, {i, j},
                 value(first_line + (lines.are_rows ? i : j), lines.are_rows ? j : i, elements_at(values, {i, j})));
    };
    const auto read = [&](const Expr& trip, const Expr& line, const Expr& position) {
      return lines.read(place[0], line, trip * tile.length + position);
    };
    const Expr first = T.let(place[2] * trips, "first_trip");
    set_values([&](const Expr& line, const Expr& position, const Values&) { return read(first, line, position); });
    if (!monoid.commutes()) monoid.reduce(values, totals, axis);
    for (auto trip : T.Serial(first + 1, T.min(first + trips, all_trips))) {
      // If the order is free, threads exchange their totals only once.
      set_values([&](const Expr& line, const Expr& position, const Values& old) {
        return monoid.commutes() ? monoid.then(old, read(trip, line, position)) : read(trip, line, position);
      });
      if (!monoid.commutes()) monoid.reduce(values, totals, axis, false);
    }
    if (monoid.commutes()) monoid.reduce(values, totals, axis);
    for (auto i : T.Parallel(tile.lines))
      T.If(first_line + i < lines.width, [&] { write(place[0], first_line + i, place[2], elements_at(totals, {i})); });
  }
}

void reduce_whole_lines(Builder& T, const ReducedLines& lines, const Monoid& monoid, const ReducedTile& tile) {
  reduce_parts(
      T, lines, monoid, tile, index_t{1}, T.let(T.ceildiv(lines.length, tile.length), "trips"),
      [&](const Expr& group, const Expr& line, const Expr&, const Values& total) { lines.write(group, line, total); });
}

void reduce_long_lines(Builder& T, const ReducedLines& lines, const Monoid& monoid, const ReducedTile& tile,
                       const Target& target) {
  constexpr int least_trips = 2;
  const Expr strips = T.max(lines.groups * T.ceildiv(lines.width, tile.lines), 1);
  const Expr all_trips = T.let(T.ceildiv(lines.length, tile.length), "all_trips");
  const Expr wanted = T.max(blocks_to_keep_busy * target.multiprocessors / strips, 1);
  const Expr trips = T.let(T.max(T.ceildiv(all_trips, wanted), least_trips), "trips");
  const Expr parts = T.let(T.ceildiv(all_trips, trips), "parts");
  const auto in_two_launches = [&] {
    const Expr pitch = T.let(padded(lines.are_rows ? parts : lines.width), "pitch");
    Regions partial;
    for (const DType dtype : monoid.dtypes())
      partial.push_back(T.alloc_global({lines.groups, lines.are_rows ? lines.width : parts, pitch}, dtype, "partial"));
    const auto at = [&](const Expr& group, const Expr& line, const Expr& part) {
      return lines.are_rows ? Values{group, line, part} : Values{group, part, line};
    };
    reduce_parts(T, lines, monoid, tile, parts, trips,
                 [&](const Expr& group, const Expr& line, const Expr& part, const Values& total) {
                   store_at(partial, at(group, line, part), total);
                 });
    const auto read = [&](const Expr& group, const Expr& line, const Expr& part) {
      return either_of(part < parts && line < lines.width, elements_at(partial, at(group, line, part)),
                       monoid.identity());
    };
    const int across = lines.are_rows ? 1 : std::min(tile.lines, warp_size);
    reduce_whole_lines(T, {lines.groups, lines.width, parts, lines.are_rows, read, lines.write}, monoid,
                       {4 * reducing_threads / across, across});
  };
  choose(T, {{parts > 1, in_two_launches}, {true, [&] { reduce_whole_lines(T, lines, monoid, tile); }}});
}

/// All groups of columns as one, so that narrow groups share a block. Each is filled up to a power of two of vectors,
/// which spares the threads a division.
ReducedLines side_by_side(Builder& T, const ReducedLines& lines) {
  constexpr int vector = 4;
  const Expr log_vectors = T.let(T.ceil_log2(T.max(T.ceildiv(lines.width, vector), 1)), "log_vectors");
  const Expr vectors = T.let(index_t{1} << log_vectors, "vectors");
  const auto group_of = [=](const Expr& column) { return column / vector >> log_vectors; };
  const auto line_of = [=](const Expr& column) { return (column / vector & (vectors - 1)) * vector + column % vector; };
  const auto read = [=](const Expr&, const Expr& column, const Expr& position) {
    return lines.read(group_of(column), line_of(column), position);
  };
  const auto write = [=, &T](const Expr&, const Expr& column, const Values& total) {
    T.If(line_of(column) < lines.width, [&] { lines.write(group_of(column), line_of(column), total); });
  };
  return {index_t{1}, lines.groups * vectors * vector, lines.length, false, read, write};
}

/// A thread takes whole columns.
void reduce_short_columns(Builder& T, const ReducedLines& lines, const Monoid& monoid, const ReducedTile& tile) {
  choose(T, {{lines.groups == 1 || lines.width > tile.lines / 2, [&] { reduce_whole_lines(T, lines, monoid, tile); }},
             {true, [&] { reduce_whole_lines(T, side_by_side(T, lines), monoid, tile); }}});
}

}  // namespace

void reduce_lines(Builder& T, const ReducedLines& lines, const Monoid& monoid, const Target& target) {
  const int elements = monoid.bytes() <= 12 ? 4096 : 2048;
  const auto whole = [&](int length) {
    return [&, length] { reduce_whole_lines(T, lines, monoid, {length, elements / length}); };
  };
  const auto in_parts = [&](int across) {
    return [&, across] { reduce_long_lines(T, lines, monoid, {elements / across, across}, target); };
  };
  if (lines.are_rows) {
    // A block takes several rows, unless there is only one, or they are so few and long that each should have its own.
    const Expr are_several = lines.width > 1;
    choose(T, {{are_several && lines.length <= 4, whole(4)},
               {are_several && lines.length <= 48, whole(16)},
               {are_several && lines.length <= 256, whole(64)},
               {are_several && lines.length <= T.if_then_else(lines.width > target.multiprocessors, 2048, 1024),
                whole(512)},
               {true, in_parts(lines.least_rows)}});
  } else {
    // With many groups, a few trips down full tiles take less time than a half-empty tile for each group.
    const auto groups_fill = [&](const Expr& waves) {
      return lines.groups > 1 && lines.length <= 256 && lines.groups >= waves * target.multiprocessors;
    };
    const Expr are_narrow = lines.width <= 64 && lines.length * lines.width <= elements / 2;
    choose(T, {{lines.length <= 16 || groups_fill(lines.length / 2),
                [&] { reduce_short_columns(T, lines, monoid, {4, elements / 4}); }},
               {are_narrow && groups_fill(lines.length / 32),
                [&] { reduce_whole_lines(T, side_by_side(T, lines), monoid, {32, elements / 32}); }},
               {lines.width <= 4, in_parts(4)},
               {lines.width <= 8, in_parts(8)},
               {lines.width <= 64, in_parts(32)},
               {true, in_parts(128)}});
  }
}

void reduce(Builder& T, const Reduction& reduction, const Target& target) {
  const Monoid& monoid = reduction.monoid;
  Regions sources = reduction.sources;
  const int axis = merge_around(T, {&sources}, reduction.axis);
  const Values shape = sources[0].extents();
  const int fastest = static_cast<int>(shape.size()) - (is_column_major(sources[0]) ? 2 : 1);
  const bool are_rows = axis == fastest;
  const Values results = reduction.destinations[0].extents();
  Values others = shape;
  others.erase(others.begin() + axis);
  // Rows are all one group. Columns form one for each index of the remaining axes.
  const int across = fastest - (axis < fastest ? 1 : 0);
  Values groups = are_rows ? Values() : others;
  if (!are_rows) groups.erase(groups.begin() + across);
  const auto place_of = [&](const Expr& group, const Expr& line) {
    Values place = are_rows ? unflatten(line, others) : unflatten(group, groups);
    if (!are_rows) place.insert(place.begin() + across, line);
    return place;
  };
  const auto read = [&](const Expr& group, const Expr& line, const Expr& position) {
    Values indices = place_of(group, line);
    indices.insert(indices.begin() + axis, position);
    return monoid.read(sources, indices, position);
  };
  const auto write = [&](const Expr& group, const Expr& line, const Values& total) {
    const Values place = place_of(group, line);
    Expr flat = index_t{0};
    for (size_t i = 0; i < place.size(); ++i) flat = flat * others[i] + place[i];
    monoid.write(reduction.destinations, place.size() == results.size() ? place : unflatten(flat, results), total,
                 !reduction.clear);
  };
  reduce_lines(T,
               {T.let(product(groups), "groups"), are_rows ? T.let(product(others), "rows") : others[across],
                shape[axis], are_rows, read, write},
               monoid, target);
}

}  // namespace tilepp::ops
