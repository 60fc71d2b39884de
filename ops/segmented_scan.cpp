// Scans and reductions of segments. A segment's total is the last result of its scan.

#include "ops/reduce.h"
#include "ops/restarting_scan.h"
#include "ops/segments.h"

namespace tilepp::ops {
namespace {

Restarts restarts_forwards(Builder& T, const Segments& segments, const Expr& tile, int length) {
  const Segments::Within own = segments.within(tile);
  const Expr has_offsets = own.first < own.end;
  const Expr begun = T.let(segments.offset(own.first - 1), "begun");
  const Expr first = T.if_then_else(begun == own.start, 0,
                                    T.if_then_else(has_offsets, segments.offset(own.first) - own.start, length));
  const Expr last = T.if_then_else(has_offsets, segments.offset(own.end - 1) - own.start, 0);
  const Region marks = segments.marks(own);
  return {{0, tile, T.let(begun / length, "since"), has_offsets || begun == own.start},
          T.let(T.clamp(first, 0, length), "first_start"),
          T.let(T.clamp(last, 0, length), "last_start"),
          [marks](const Expr& step) { return Segments::is_marked(marks, step); }};
}

Restarts restarts_backwards(Builder& T, const Segments& segments, const Expr& ticket, int length) {
  const Expr last_tile = segments.tiles() - 1;
  const Segments::Within own = segments.within(last_tile - ticket);
  const Expr has_offsets = own.first < own.end;
  const auto step_at = [&](const Expr& number) {
    return T.clamp(own.start + length - segments.offset(number), 0, length);
  };
  const Expr first = T.let(T.if_then_else(has_offsets, step_at(own.end - 1), length), "first_start");
  const Expr last = T.let(T.if_then_else(has_offsets, step_at(own.first), 0), "last_start");
  const Expr begun =
      T.if_then_else(own.end <= segments.count(), last_tile - (segments.offset(own.end) - 1) / length, 0);
  const Expr since = T.let(T.if_then_else(first == 0, ticket, begun), "since");
  const Region marks = segments.marks(own);
  return {{0, ticket, since, has_offsets}, first, last, [marks, length](const Expr& step) {
            return Segments::is_marked(marks, length - step);
          }};
}

constexpr ScanTiles::Block segments_block = {16384, 256};

}  // namespace

void scan_segments(Builder& T, const ScanJob& job, const Region& offsets) {
  const ScanTile tile = tile_of(job.tiles.end_to_end, job.monoid);
  const Segments segments(T, offsets, job.sources[0].shape(0), tile.length);
  const RestartingScan scan(T, job, tile);
  segments.prepare({scan.look_back.state()}, [](const Expr&, const Expr&, const Expr&) {});
  scan.launch(
      [&](const Expr& ticket) {
        return (job.reverse ? restarts_backwards : restarts_forwards)(T, segments, ticket, tile.length);
      },
      [&](const Expr& number, const RestartingScan::Results& result_at) {
        const Expr start = number * tile.length;
        const Expr low = T.let(T.clamp(segments.offset(0) - start, 0, tile.length), "low");
        const Expr high = T.let(T.clamp(segments.offset(segments.count()) - start, 0, tile.length), "high");
        for (auto i : T.Parallel(tile.length))
          T.If(low <= i && i < high, [&] { job.monoid.write(job.destinations, {start + i}, result_at(i)); });
      });
}

void reduce_segments(Builder& T, const Reduction& reduction, const Region& offsets) {
  const Monoid& monoid = reduction.monoid;
  const ScanTile tile = tile_of(segments_block, monoid);
  const Segments segments(T, offsets, reduction.sources[0].shape(0), tile.length);
  const RestartingScan scan(T, {reduction.sources, {}, 0, monoid}, tile);
  const auto write = [&](const Expr& segment, const Expr& start, const Values& total) {
    monoid.write(reduction.destinations, {segment}, monoid.counted_from(start, total), !reduction.clear);
  };
  segments.prepare({scan.look_back.state()}, [&](const Expr& segment, const Expr& start, const Expr& end) {
    T.If(start == end, [&] { write(segment, start, monoid.identity()); });
  });
  scan.launch(
      [&](const Expr& ticket) {
        const Restarts all = restarts_forwards(T, segments, ticket, tile.length);
        return Restarts{all.place, all.first, all.last, all.begins_at, all.last > 0};
      },
      [&](const Expr& number, const RestartingScan::Results& result_at) {
        Regions totals;
        for (const DType dtype : monoid.dtypes()) totals.push_back(T.alloc_shared({tile.length}, dtype, "totals"));
        for (auto i : T.Parallel(tile.length)) store_at(totals, {i}, result_at(i));
        const Segments::Within own = segments.within(number);
        segments.for_each_offset(own, [&](const Expr& end, const Expr& distance) {
          const Expr start = T.let(segments.offset(end - 1), "start");
          T.If(end > 0 && start < own.start + distance,
               [&] { write(end - 1, start, elements_at(totals, {distance - 1})); });
        });
      });
}

}  // namespace tilepp::ops
