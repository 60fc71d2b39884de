#include "ops/segments.h"

#include "ir/messages.h"

namespace tilepp::ops {

Segments::Segments(Builder& builder, Region offsets, const Expr& length, int tile_length)
    : T(builder),
      offsets_(std::move(offsets)),
      length_(length),
      tile_length_(tile_length),
      count_(T.let(T.max(offsets_.shape(0) - 1, 0), "segments")),
      tiles_(T.let(T.ceildiv(length, tile_length), "tiles")),
      passed_(T.alloc_global({T.let(padded(tiles_ + 1), "borders")}, i64, "passed_offsets")) {}

void Segments::prepare(const Regions& zeroed, Callback<void(Expr, Expr, Expr)> on_segment) const {
  constexpr int threads = 256;
  constexpr int share = 4 * threads;
  Expr blocks = T.max(T.ceildiv(tiles_ + 1, threads), T.ceildiv(count_ + 1, share));
  for (const Region& words : zeroed) blocks = T.max(blocks, T.ceildiv(words.shape(0), share));
  for (auto block : T.Kernel(blocks, {.threads = threads})) {
    for (const Region& words : zeroed) T.clear(words(slice(block * share, share)));
    for (auto i : T.Parallel(share)) {
      const Expr number = block * share + i;
      T.If(number <= count_, [&] {
        const Expr start = T.let(T.cast(offsets_(number), i64), "start");
        const Expr end = T.let(T.if_then_else(number < count_, T.cast(offsets_(number + 1), i64), length_), "end");
        require(T, 0 <= start && start <= end, ir::bad_offset_message, {number, start, end});
        // An end past the last element is reported where the offsets fall, or where they finish.
        T.If(number < count_ && end <= length_, [&] { on_segment(number, start, end); });
      });
    }
    for (auto i : T.Parallel(threads)) {
      const Expr tile = block * threads + i;
      T.If(tile <= tiles_, [&] { passed_(tile) = search(tile * tile_length_, 0, count_ + 1); });
    }
  }
}

Expr Segments::search(const Expr& position, const Expr& low, const Expr& high) const {
  Var first = T.alloc_var(i64, low, "low");
  Var end = T.alloc_var(i64, high, "high");
  T.While([&] { return first < end; },
          [&] {
            const Expr middle = T.let((first + end) >> 1, "middle");
            T.If(T.cast(offsets_(middle), i64) <= position, [&] { first = middle + 1; }).Else([&] { end = middle; });
          });
  return first;
}

// The clamps change nothing, but let the compiler index with 32 bits.

Expr Segments::offset(const Expr& number) const { return T.clamp(T.cast(offsets_(number), i64), 0, length_); }

Expr Segments::passed(const Expr& tile) const { return T.let(T.clamp(passed_(tile), 0, count_ + 1), "passed"); }

Segments::Within Segments::within(const Expr& tile) const {
  const Expr first = passed(tile);
  return {tile * tile_length_, first, passed(tile + 1)};
}

void Segments::for_each_offset(const Within& tile, Callback<void(Expr, Expr)> visit) const {
  // Any number of empty segments may lie in one tile. Then each element searches instead.
  T.If(tile.end - tile.first <= 4 * tile_length_, [&] {
     for (auto i : T.Parallel(tile.end - tile.first))
       visit(tile.first + i, T.let(T.clamp(offset(tile.first + i) - tile.start, 1, tile_length_), "distance"));
   }).Else([&] {
    for (auto i : T.Parallel(tile_length_)) {
      const Expr number = T.let(search(tile.start + i, tile.first, tile.end), "number");
      T.If(number < tile.end && offset(number) == tile.start + i + 1, [&] { visit(number, i + 1); });
    }
  });
}

Region Segments::marks(const Within& tile, bool before) const {
  const Region words = T.alloc_shared({tile_length_ / 32 + 1}, u32, "marks");
  const Expr at_start = T.let(!before && has_offset_at_start(tile), "at_start");
  for (auto i : T.Parallel(words.shape(0))) words(i) = i == 0 && at_start;
  for_each_offset(tile, [&](const Expr&, const Expr& distance) {
    const Expr i = distance - (before ? 1 : 0);
    T.atomic_or(words(i / 32), 1U << i % 32);
  });
  return words;
}

Expr Segments::is_marked(const Region& marks, const Expr& i) { return (marks(i / 32) & 1U << i % 32) != 0; }

}  // namespace tilepp::ops
