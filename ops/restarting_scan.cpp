#include "ops/restarting_scan.h"

namespace tilepp::ops {

RestartingScan::RestartingScan(Builder& builder, ScanJob job, const ScanTile& tile)
    : tiles(builder.let(Builder::ceildiv(job.sources[0].shape(0), tile.length), "tiles")),
      look_back(builder, job.monoid, 1, tiles),
      T(builder),
      job_(std::move(job)),
      tile_(tile) {}

void RestartingScan::scan_tile(const Regions& values, const Restarts& restarts) const {
  Regions flagged = values;
  flagged.push_back(T.alloc_fragment({tile_.length}, boolean, "begins"));
  for (auto i : T.Parallel(tile_.length)) flagged.back()(i) = restarts.begins_at(step_of(i));
  ScanOptions options{.reverse = job_.reverse, .exclusive = job_.exclusive};
  for (const Expr& value : job_.monoid.identity()) options.identity.values.push_back(value);
  options.identity.values.emplace_back(false);
  const auto combine = [&](const Values& left, const Values& right) {
    const Values own(right.begin(), right.end() - 1);
    Values result = either_of(right.back(), own, job_.monoid({left.begin(), left.end() - 1}, own));
    result.push_back(left.back() || right.back());
    return result;
  };
  T.scan_values(flagged, flagged, combine, options);
}

void RestartingScan::launch(Callback<Restarts(const Expr&)> enter,
                            Callback<void(const Expr&, const Results&)> finish) const {
  const Monoid& monoid = job_.monoid;
  const int length = tile_.length;
  for ([[maybe_unused]] auto block : T.Kernel(tiles, {.threads = tile_.threads})) {
    const Expr ticket = look_back.take_ticket(tiles);
    const Expr number = T.let(job_.reverse ? tiles - 1 - ticket : ticket, "tile");
    const Regions values = monoid.allocate({length}, "values");
    for (auto i : T.Parallel(length))
      store_at(values, {i}, monoid.read(job_.sources, {number * length + i}, number * length + i));
    const Restarts restarts = enter(ticket);

    const Regions last_part = monoid.allocate({length}, "last_part");
    const Regions total = monoid.allocate({1}, "total");
    for (auto i : T.Parallel(length))
      store_at(last_part, {i}, either_of(step_of(i) >= restarts.last, elements_at(values, {i}), monoid.identity()));
    (job_.reverse ? monoid.flipped() : monoid).reduce(last_part, total, 0);
    const Regions published = look_back.publish(total, restarts.place);

    choose(T, {{restarts.has_results, [&] { scan_tile(values, restarts); }}});
    Values earlier;
    for (const Region& shared : look_back.wait_for_earlier(published, restarts.place, tile_.threads))
      earlier.push_back(T.let(shared(0), "earlier"));
    const Results result_at = [&](const Expr& i) {
      const Values own = elements_at(values, {i});
      const Values result = either_of(step_of(i) < restarts.first, monoid(earlier, own), own);
      return job_.exclusive ? either_of(restarts.begins_at(step_of(i)), monoid.identity(), result) : result;
    };
    choose(T, {{restarts.has_results, [&] { finish(number, result_at); }}});
  }
}

}  // namespace tilepp::ops
