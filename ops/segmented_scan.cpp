// Scans and reductions of segments. A segment's total is the last result of its scan.

#include "ops/line_scan.h"
#include "ops/reduce.h"
#include "ops/segments.h"

namespace tilepp::ops {
namespace {

/// Backwards, the scan starts afresh at the element before an offset.
ScannedTile tile_with_offsets(const Segments& segments, const Segments::Within& own, bool reverse) {
  return {[marks = segments.marks(own, reverse)](const Expr& i) { return Segments::is_marked(marks, i); }};
}

}  // namespace

void scan_segments(Builder& T, const ScanJob& job, const Region& offsets) {
  const ScanTile tile = tile_of(job.tiles.end_to_end, job.monoid);
  const Segments segments(T, offsets, job.sources[0].shape(0), tile.length);
  const LineScan scan(T, job, tile, true);
  segments.prepare({scan.look_back.state()}, [](const Expr&, const Expr&, const Expr&) {});
  scan.launch(
      [&](const Values& place) { return tile_with_offsets(segments, segments.within(place[0]), job.reverse); },
      [&](const Values& place, LineScan::Results results) {
        const Expr low = T.let(segments.offset(0), "low");
        const Expr high = T.let(segments.offset(segments.count()), "high");
        Regions destinations;
        for (const Region& whole : job.destinations)
          destinations.push_back(whole(slice(low, high - low))(slice(place[0] * tile.length - low, tile.length)));
        scan.write(destinations, results);
      });
}

void reduce_segments(Builder& T, const Reduction& reduction, const Region& offsets) {
  const Monoid& monoid = reduction.monoid;
  const ScanTile tile = tile_of(ScanTiles().end_to_end, monoid);
  const Segments segments(T, offsets, reduction.sources[0].shape(0), tile.length);
  const LineScan scan(T, {reduction.sources, {}, 0, monoid}, tile, true);
  const auto write = [&](const Expr& segment, const Expr& start, const Values& total) {
    monoid.write(reduction.destinations, {segment}, monoid.counted_from(start, total), !reduction.clear);
  };
  segments.prepare({scan.look_back.state()}, [&](const Expr& segment, const Expr& start, const Expr& end) {
    T.If(start == end, [&] { write(segment, start, monoid.identity()); });
  });
  scan.launch(
      [&](const Values& place) {
        const Segments::Within own = segments.within(place[0]);
        T.If(own.first >= own.end, [&] {
          scan.publish_only(place[0], segments.has_offset_at_start(own));
          T.Continue();
        });
        return tile_with_offsets(segments, own, false);
      },
      [&](const Values& place, LineScan::Results results) {
        Regions totals;
        for (const DType dtype : monoid.dtypes()) totals.push_back(T.alloc_shared({tile.length}, dtype, "totals"));
        results([&](const Expr& i, const Values& result) { store_at(totals, {i}, result); });
        const Segments::Within own = segments.within(place[0]);
        segments.for_each_offset(own, [&](const Expr& end, const Expr& distance) {
          const Expr start = T.let(segments.offset(end - 1), "start");
          T.If(end > 0 && start < own.start + distance,
               [&] { write(end - 1, start, elements_at(totals, {distance - 1})); });
        });
      });
}

}  // namespace tilepp::ops
