// A scan over the rows of a dense matrix as one line, which starts afresh at each row.

#include "ops/line_scan.h"

namespace tilepp::ops {

void scan_end_to_end(Builder& T, const ScanJob& job, const ScanTile& tile) {
  const Expr row_length = job.sources[0].shape(-1);
  // Tiles have fewer than 2^15 elements, in which a longer row begins at most once.
  const Expr period = T.let(T.min(row_length, tile.length), "period");
  const Expr reciprocal = T.let(T.cast(UINT32_MAX / period + 1, u32), "reciprocal");
  ScanJob flat = job;
  flat.axis = 0;
  for (Regions* regions : {&flat.sources, &flat.destinations})
    for (Region& region : *regions) region = merged(T, region, 0, region.rank());
  const LineScan scan(T, flat, tile, true);
  scan.look_back.clear();
  scan.launch(
      [&](const Values& place) -> ScannedTile {
        // Backwards, the scan starts afresh at the last element of a row.
        const Expr into_row = T.let((place[0] * tile.length + (job.reverse ? 1 : 0)) % row_length, "into_row");
        const Expr first =
            T.let(T.clamp(T.if_then_else(into_row == 0, 0, row_length - into_row), 0, tile.length), "first_start");
        // A number below 2^16 is a multiple of the period if, times the period's reciprocal, it has next to no
        // fraction.
        return {
            [=](const Expr& i) { return i >= first && Builder::cast(i - first, u32) * reciprocal <= reciprocal - 1; }};
      },
      [&](const Values& place) { return scan.tiling.tiles(flat.destinations, place); });
}

}  // namespace tilepp::ops
