#include "ops/scan.h"

#include <algorithm>
#include <bit>

#include "dsl/access.h"
#include "ops/line_scan.h"
#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

constexpr int sector_bytes = 32;

bool scans_rows(const ScanJob& job) { return job.axis == job.sources[0].rank() - 1; }

std::vector<Expr> other_extents(const ScanJob& job) {
  std::vector<Expr> extents = job.sources[0].extents();
  extents.erase(extents.begin() + job.axis);
  return extents;
}

Tiling tiling_for(Builder& T, const ScanJob& job, const ScanTile& tile) {
  std::vector<int> sizes(job.sources[0].rank(), Tiling::one);
  if (tile.lines > 1 && sizes.size() > 1) sizes[sizes.size() - (scans_rows(job) ? 2 : 1)] = tile.lines;
  sizes[job.axis] = tile.length;
  return {T, job.sources[0], sizes};
}

/// Blocks loop along their lines if there are enough of them, or if the lines are short.
void scan_long_lines(Builder& T, const ScanJob& job, int lines) {
  const ScanTiles::Block& block = lines == 1 ? job.tiles.long_row : job.tiles.long_columns;
  const ScanTile part = tile_of(block, job.monoid, lines);
  std::vector<Expr> blocks = other_extents(job);
  if (lines > 1) blocks.back() = T.ceildiv(blocks.back(), lines);
  const Expr length = job.sources[0].shape(job.axis);
  std::vector<Case> cases;
  // A row that would leave most of a block's tile empty gets a smaller one.
  if (lines == 1)
    for (const ScanTile& fitted : {ScanTile{part.length / 4, 1, 128}, ScanTile{part.length / 2, 1, 256}})
      cases.push_back({length <= fitted.length, [&, fitted] { scan_within_blocks(T, job, fitted); }});
  cases.push_back({product(blocks) >= job.tiles.enough_blocks || length <= part.length,
                   [&] { scan_within_blocks(T, job, {Tiling::whole, lines, job.tiles.looping_threads}); }});
  cases.push_back({true, [&] { lines == 1 ? scan_long_rows(T, job, part) : scan_long_columns(T, job, part); }});
  choose(T, cases);
}

void scan_rows(Builder& T, const ScanJob& job) {
  if (job.sources[0].rank() == 1) return scan_long_lines(T, job, 1);
  const Expr length = job.sources[0].shape(-1);
  const int elements = tile_of(job.tiles.short_rows, job.monoid).length;
  std::vector<Case> cases;
  if (std::ranges::all_of(job.sources, is_dense) && std::ranges::all_of(job.destinations, is_dense)) {
    // Tiles of rows waste memory traffic on rows that start within a sector, and threads on rows under half their
    // width.
    const int per_sector =
        sector_bytes / std::min(size_of(job.sources[0].dtype()), size_of(job.destinations[0].dtype()));
    const Expr width = index_t{1} << T.ceildiv(T.ceil_log2(T.min(length, elements)), 2) * 2;
    const ScanTile part = tile_of(job.tiles.end_to_end, job.monoid);
    cases.push_back({length != 4 && (length % per_sector != 0 || 2 * length < width),
                     [&, part] { scan_end_to_end(T, job, part); }});
  }
  for (int width = 4; width < elements; width *= 4)
    cases.push_back({length <= width, [&, width] {
                       scan_within_blocks(T, job, {width, elements / width, job.tiles.short_rows.threads});
                     }});
  cases.push_back({true, [&] { scan_long_lines(T, job, 1); }});
  choose(T, cases);
}

void scan_columns(Builder& T, const ScanJob& job) {
  const Expr strip = T.min(job.sources[0].shape(-1), warp_size);
  const Expr has_lines_for_all = strip == warp_size && product(other_extents(job)) >= job.tiles.enough_blocks * 256;
  std::vector<Case> cases = {
      {job.sources[0].shape(job.axis) * strip <= 2048 || has_lines_for_all, [&] { scan_within_threads(T, job); }}};
  for (int columns = 4; columns < warp_size; columns *= 2)
    cases.push_back({strip <= columns, [&, columns] { scan_long_lines(T, job, columns); }});
  cases.push_back({true, [&] { scan_long_lines(T, job, warp_size); }});
  choose(T, cases);
}

/// Scans transposed views as the tensors lie in memory.
void undo_transposes(Builder& T, ScanJob& job) {
  const auto is_transposed = [](const Region& region) {
    return dsl::unwrap(region)->kind == ir::ViewNode::Kind::transpose;
  };
  while (std::ranges::all_of(job.sources, is_transposed) && std::ranges::all_of(job.destinations, is_transposed)) {
    for (Regions* regions : {&job.sources, &job.destinations})
      for (Region& region : *regions) region = dsl::wrap(T.trace(), dsl::unwrap(region)->base);
    const int last = job.sources[0].rank() - 1;
    if (job.axis >= last - 1) job.axis = 2 * last - 1 - job.axis;
  }
}

}  // namespace

ScanTile tile_of(const ScanTiles::Block& block, const Monoid& monoid, int lines) {
  const int elements = std::max(block.bytes / monoid.bytes(), warp_size);
  return {static_cast<int>(std::bit_floor(static_cast<unsigned>(elements))) / lines, lines, block.threads};
}

void scan(Builder& T, ScanJob job) {
  undo_transposes(T, job);
  job.axis = merge_around(T, {&job.sources, &job.destinations}, job.axis);
  scans_rows(job) ? scan_rows(T, job) : scan_columns(T, job);
}

void scan_within_blocks(Builder& T, const ScanJob& job, const ScanTile& tile) {
  const Tiling tiling = tiling_for(T, job, tile);
  const bool in_place = std::ranges::equal(job.sources, job.destinations, [](const Region& from, const Region& to) {
    return same(dsl::unwrap(from), dsl::unwrap(to));
  });
  for (auto block : T.Kernel(tiling.count(), {.threads = tile.threads})) {
    const std::vector<Expr> place = tiling.place_of(block);
    const Regions sources = tiling.tiles(job.sources, place);
    job.monoid.scan_regions(sources, in_place ? sources : tiling.tiles(job.destinations, place),
                            scans_rows(job) ? sources[0].rank() - 1 : 0, job.reverse, job.exclusive);
  }
}

void scan_long_rows(Builder& T, const ScanJob& job, const ScanTile& tile) {
  const LineScan scan(T, job, tile, false);
  scan.look_back.clear();
  scan.launch([](const Values&) { return ScannedTile(); },
              [&](const Values& place) { return scan.tiling.tiles(job.destinations, place); });
}

void scan_long_columns(Builder& T, const ScanJob& job, const ScanTile& tile) {
  const Monoid& monoid = job.monoid;
  const Tiling tiling = tiling_for(T, job, tile);
  const Expr& tiles = tiling.count(job.axis);
  const LookBack look_back(T, monoid, tiling.count() / tiles * tile.lines, tiles);
  look_back.clear();
  for ([[maybe_unused]] auto block : T.Kernel(tiling.count(), {.threads = tile.threads})) {
    std::vector<Expr> place = tiling.place_of(look_back.take_ticket(tiling.count()));
    const Expr step = place[job.axis];
    if (job.reverse) place[job.axis] = tiles - 1 - step;
    Expr strip = index_t{0};
    for (int axis = 0; axis < std::ssize(place); ++axis)
      if (axis != job.axis) strip = strip * tiling.count(axis) + place[axis];
    const LookBack::Place in_lines{T.let(strip * tile.lines, "first_line"), step};

    const Regions sources = tiling.tiles(job.sources, place);
    const Regions destinations = tiling.tiles(job.destinations, place);
    const Regions values = monoid.allocate({tile.length, tile.lines}, "values");
    const Regions totals = monoid.allocate({tile.lines}, "totals");
    for (auto [i, j] : T.Parallel(tile.length, tile.lines)) store_at(values, {i, j}, monoid.read(sources, {i, j}));
    // The total goes out first, and travels while this block scans.
    (job.reverse ? monoid.flipped() : monoid).reduce(values, totals, 0);
    const Regions published = look_back.publish(totals, in_lines);
    monoid.scan(values, 0, job.reverse, job.exclusive);
    const Regions earlier = look_back.wait_for_earlier(published, in_lines, tile.threads);
    for (size_t i = 0; i < totals.size(); ++i) T.copy(earlier[i], totals[i]);
    for (auto [i, j] : T.Parallel(tile.length, tile.lines))
      monoid.write(destinations, {i, j}, monoid(elements_at(totals, {j}), elements_at(values, {i, j})));
  }
}

void scan_within_threads(Builder& T, const ScanJob& job) {
  constexpr int threads = 256;
  constexpr int batch = 8;  // Loads that a thread has under way.
  const Monoid& monoid = job.monoid;
  const std::vector<Expr> others = other_extents(job);
  const Expr lines = T.let(product(others), "lines");
  const Expr length = job.sources[0].shape(job.axis);
  for (auto block : T.Kernel(T.ceildiv(lines, threads), {.threads = threads})) {
    for (auto thread : T.Threads()) {
      std::vector<Expr> line = unflatten(block * threads + thread, others);
      for (Expr& index : line) index = T.let(index, "line");
      const auto at = [&](const Expr& step) {
        std::vector<Expr> indices = line;
        indices.insert(indices.begin() + job.axis, job.reverse ? length - 1 - step : step);
        return indices;
      };
      Regions total;
      Regions values;
      for (const DType dtype : monoid.dtypes()) {
        total.push_back(T.alloc_local({1}, dtype, "total"));
        values.push_back(T.alloc_local({batch}, dtype, "values"));
      }
      store_at(total, {0}, monoid.identity());
      for (auto first : T.Serial(0, length, batch)) {
        for (auto i : T.Unroll(batch)) store_at(values, {i}, monoid.read(job.sources, at(first + i)));
        for (auto i : T.Unroll(batch)) {
          const Values before = elements_at(total, {0});
          store_at(total, {0}, monoid(before, elements_at(values, {i})));
          monoid.write(job.destinations, at(first + i), job.exclusive ? before : elements_at(total, {0}));
        }
      }
    }
  }
}

}  // namespace tilepp::ops
