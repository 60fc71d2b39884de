// A segmented scan over the rows of a dense matrix. Its tiles ignore the rows, so they are full and aligned whatever
// the rows' length.

#include "ops/restarting_scan.h"

namespace tilepp::ops {
namespace {

/// Where rows begin in a tile. Steps count in the order of the scan.
class RowStarts {
 public:
  /// On the host, for tiles of fewer than 2^15 elements. The first row begins after `padding` steps.
  RowStarts(Builder& builder, const Expr& row_length, const Expr& padding, int tile_length)
      : T(builder),
        row_length_(row_length),
        tile_length_(tile_length),
        shift_(T.let(row_length - padding % row_length, "shift")),
        period_(T.let(T.min(row_length, tile_length), "period")),
        reciprocal_(T.let(T.cast(UINT32_MAX / period_ + 1, u32), "reciprocal")) {}

  /// In the kernel.
  Restarts enter(const Expr& tile) const {
    const Expr start = tile * tile_length_;
    const Expr into_row = T.let((start + shift_) % row_length_, "into_row");
    const Expr first =
        T.let(T.clamp(T.if_then_else(into_row == 0, 0, row_length_ - into_row), 0, tile_length_), "first_start");
    const Expr restarts = first < tile_length_;
    const Expr last =
        T.let(T.if_then_else(restarts, first + (tile_length_ - 1 - first) / period_ * period_, 0), "last_start");
    // A number below 2^16 is a multiple of the period if, times the period's reciprocal, it has next to no fraction.
    const auto begins_at = [this, first](const Expr& step) {
      return step >= first && T.cast(step - first, u32) * reciprocal_ <= reciprocal_ - 1;
    };
    return {{0, tile, T.let(T.max(start - into_row, 0) / tile_length_, "since"), restarts}, first, last, begins_at};
  }

 private:
  Builder& T;
  Expr row_length_;
  int tile_length_;
  Expr shift_;
  Expr period_;
  Expr reciprocal_;
};

}  // namespace

void scan_end_to_end(Builder& T, const ScanJob& job, const ScanTile& tile) {
  ScanJob flat = job;
  for (Regions* regions : {&flat.sources, &flat.destinations})
    for (Region& region : *regions) region = merged(T, region, 0, region.rank());
  const RestartingScan scan(T, flat, tile);
  scan.look_back.clear();
  const RowStarts rows(T, job.sources[0].shape(-1),
                       job.reverse ? scan.tiles * tile.length - flat.sources[0].shape(0) : 0, tile.length);
  scan.launch([&](const Expr& ticket) { return rows.enter(ticket); },
              [&](const Expr& number, const RestartingScan::Results& result_at) {
                for (auto i : T.Parallel(tile.length))
                  job.monoid.write(flat.destinations, {number * tile.length + i}, result_at(i));
              });
}

}  // namespace tilepp::ops
