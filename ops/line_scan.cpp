#include "ops/line_scan.h"

#include <algorithm>

namespace tilepp::ops {
namespace {

std::vector<int> sizes_for(const ScanJob& job, const ScanTile& tile) {
  std::vector<int> sizes(job.sources[0].rank(), Tiling::one);
  sizes.back() = tile.length;
  return sizes;
}

/// A tile of tuples is shorter, and an exchange of them between threads costs more.
ScanTile with_long_runs(ScanTile tile, const Monoid& monoid) {
  if (monoid.dtypes().size() > 1 && monoid.bytes() > 4) tile.threads /= 2;
  tile.threads = std::min(tile.threads, tile.length);
  return tile;
}

}  // namespace

LineScan::LineScan(Builder& builder, ScanJob job, const ScanTile& tile, bool restarts)
    : tiling(builder, job.sources[0], sizes_for(job, tile)),
      look_back(builder, restarts ? job.monoid.restarting() : job.monoid,
                tiling.count() / Builder::max(tiling.count(job.axis), 1), tiling.count(job.axis)),
      T(builder),
      job_(std::move(job)),
      monoid_(restarts ? job_.monoid.restarting() : job_.monoid),
      tile_(with_long_runs(tile, job_.monoid)),
      run_(tile_.length / tile_.threads) {}

Regions LineScan::load(const Values& place, const ScannedTile& tile) const {
  const Regions sources = tiling.tiles(job_.sources, place);
  Regions staged;
  for (const Region& source : sources) {
    staged.push_back(T.alloc_shared({tile_.length}, source.dtype(), "staged"));
    T.copy(source, staged.back());
  }
  const Regions values = monoid_.allocate({tile_.threads, run_}, "values");
  for (const Region& fragment : values)
    T.annotate_layout(fragment,
                      Blocked{.elements = {1, run_}, .lanes = {warp_size, 1}, .warps = {tile_.threads / warp_size, 1}});
  for (auto [row, j] : T.Parallel(tile_.threads, run_)) {
    const Expr i = row * run_ + j;
    Values own = job_.monoid.accumulators_of(elements_at(staged, {i}), are_inside(T, sources, {i}),
                                             place.back() * tile_.length + i);
    if (tile.begins_at) own.push_back(tile.begins_at(i));
    store_at(values, {row, j}, own);
  }
  return values;
}

Regions LineScan::scan_runs(const Regions& values) const {
  const Regions totals = monoid_.allocate({tile_.threads}, "totals");
  if (job_.exclusive) (job_.reverse ? monoid_.flipped() : monoid_).reduce(values, totals, 1);
  monoid_.scan(values, 1, job_.reverse, job_.exclusive);
  if (!job_.exclusive)
    for (auto row : T.Parallel(tile_.threads))
      store_at(totals, {row}, elements_at(values, {row, job_.reverse ? 0 : run_ - 1}));
  return totals;
}

void LineScan::launch(Callback<ScannedTile(const Values&)> enter,
                      Callback<Regions(const Values&)> destinations_at) const {
  const int threads = tile_.threads;
  const Expr& tiles = tiling.count(job_.axis);
  for ([[maybe_unused]] auto block : T.Kernel(tiling.count(), {.threads = threads})) {
    const Expr ticket = look_back.take_ticket(tiling.count());
    Values place = tiling.place_of(ticket);
    const LookBack::Place in_line{job_.axis == 0 ? 0 : T.let(ticket / tiles, "line"), place.back()};
    if (job_.reverse) place.back() = tiles - 1 - place.back();
    const ScannedTile tile = enter(place);
    const Regions values = load(place, tile);
    const Regions totals = scan_runs(values);
    const Regions before = monoid_.allocate({threads}, "before");
    for (size_t k = 0; k < totals.size(); ++k) T.copy(totals[k], before[k]);
    monoid_.scan(before, 0, job_.reverse, true);
    const Regions published = look_back.allocate_totals(1);
    for (auto row : T.Parallel(threads))
      T.If(row == (job_.reverse ? 0 : threads - 1), [&] {
        look_back.publish(published, in_line, 0, monoid_(elements_at(before, {row}), elements_at(totals, {row})));
      });
    const Regions earlier = look_back.wait_for_earlier(published, in_line, threads);

    const Regions destinations = destinations_at(place);
    Regions staged;
    for (const Region& destination : destinations)
      staged.push_back(T.alloc_shared({tile_.length}, destination.dtype(), "results"));
    for (auto row : T.Parallel(threads))
      store_at(before, {row}, monoid_(elements_at(earlier, {0}), elements_at(before, {row})));
    for (auto [row, j] : T.Parallel(threads, run_)) {
      const Expr i = row * run_ + j;
      Values result = monoid_(elements_at(before, {row}), elements_at(values, {row, j}));
      if (tile.begins_at) result.pop_back();
      const bool resets = tile.begins_at && job_.exclusive;
      job_.monoid.write(staged, {i}, resets ? either_of(tile.begins_at(i), job_.monoid.identity(), result) : result);
    }
    for (size_t k = 0; k < staged.size(); ++k) T.copy(staged[k], destinations[k]);
  }
}

}  // namespace tilepp::ops
