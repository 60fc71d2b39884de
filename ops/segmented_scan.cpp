// A scan of segments is that of one line, which starts afresh at each offset.

#include <algorithm>

#include "ops/line_scan.h"
#include "ops/segments.h"

namespace tilepp::ops {
namespace {

constexpr int word_bits = 32;
/// A warp marks so many elements at a time. Their words lie in different banks.
constexpr int longest_part = warp_size * word_bits;

/// A warp's lanes take the part's offsets in turn, with a few loads under way at a time.
void mark_each_offset(Builder& T, const Segments& segments, const Segments::Within& part, const Expr& lane,
                      const Region& words) {
  constexpr int batch = 4;
  const Region offsets = unguarded(T, segments.offsets());
  for (auto start : T.Serial(part.first, part.end, batch * warp_size)) {
    const Expr first = T.let(start + lane, "first");
    const auto exists = [&](const Expr& i) { return first + i * warp_size < part.end; };
    const Region own = T.alloc_local({batch}, u32, "own");
    for (auto i : T.Unroll(batch)) own(i) = T.if_then_else(exists(i), T.cast(offsets(first + i * warp_size), u32), 0U);
    for (auto i : T.Unroll(batch)) {
      const Expr place = (own(i) - T.cast(part.start + 1, u32)) % segments.tile_length();
      T.If(exists(i), [&] { T.atomic_or(words(place / word_bits), 1U << place % word_bits); });
    }
  }
}

/// A shared tile with a bit for each element of the `parts` from `first` on, which is set where the scan starts afresh.
Region mark_offsets(Builder& T, const Segments& segments, const Expr& first, int parts, int threads) {
  const int length = segments.tile_length();
  const int words = (length + word_bits - 1) / word_bits;
  const Region marks = T.alloc_shared({parts * words}, u32, "marks");
  T.annotate_layout(marks, Swizzle{});
  for (auto thread : T.Threads()) {
    const Expr lane = thread % warp_size;
    for (auto part : T.Serial(thread / warp_size, parts, threads / warp_size)) {
      const Segments::Within own = segments.within(first + part);
      const Expr own_word = part * words + lane;
      T.If(lane < words, [&] { marks(own_word) = 0; });
      T.sync_warp();
      T.If(segments.has_few_offsets(own), [&] {
         mark_each_offset(T, segments, own, lane, marks(slice(part * words, words)));
       }).ElseIf(lane < words, [&] {
        for (auto bit : T.Serial(word_bits))
          segments.if_offset_at(own, lane * word_bits + bit + 1, [&](const Expr&) { marks(own_word) |= 1U << bit; });
      });
    }
  }
  return marks;
}

void scan_in_tiles(Builder& T, const ScanJob& job, const Region& offsets, const ScanTile& tile) {
  const int part = std::min(tile.length, longest_part);
  // Forwards, the scan starts afresh at an offset, and backwards at the element before it.
  const Segments segments(T, offsets, job.sources[0].shape(0), part, job.reverse ? 0 : -1);
  const LineScan scan(T, job, tile, true);
  launch(T, segments.preparation(scan.look_back.state()));
  scan.launch(
      [&](const Values& place) -> ScannedTile {
        const int parts = tile.length / part;
        const Region marks = mark_offsets(T, segments, place[0] * parts, parts, scan.threads());
        return {[marks](const Expr& i) { return (marks(i / word_bits) & 1U << i % word_bits) != 0; }};
      },
      [&](const Values& place) {
        const Expr low = T.let(segments.offset(0), "low");
        const Expr high = T.let(segments.offset(segments.count()), "high");
        Regions destinations;
        for (const Region& whole : job.destinations)
          destinations.push_back(whole(slice(low, high - low))(slice(place[0] * tile.length - low, tile.length)));
        return destinations;
      });
}

}  // namespace

void scan_segments(Builder& T, const ScanJob& job, const Region& offsets) {
  const ScanTile tile = tile_of(job.tiles.end_to_end, job.monoid);
  const ScanTile quarter{std::max(tile.length / 4, warp_size), 1, tile.threads / 2};
  choose(T, {{job.sources[0].shape(0) <= tile.length / 2, [&] { scan_in_tiles(T, job, offsets, quarter); }},
             {true, [&] { scan_in_tiles(T, job, offsets, tile); }}});
}

}  // namespace tilepp::ops
