#include "ops/segments.h"

#include <utility>

#include "ir/messages.h"

namespace tilepp::ops {

void require_ordered(Builder& T, const Expr& number, const Expr& start, const Expr& end) {
  require(T, 0 <= start && start <= end, ir::bad_offset_message, {number, start, end});
}

Segments::Segments(Builder& builder, Region offsets, const Expr& length, int tile_length, int origin)
    : T(builder),
      offsets_(std::move(offsets)),
      length_(length),
      tile_length_(tile_length),
      origin_(origin),
      count_(T.let(T.max(offsets_.shape(0) - 1, 0), "segments")),
      tiles_(T.let(T.ceildiv(length, tile_length), "tiles")),
      passed_(T.alloc_global({T.let(padded(tiles_ + 1), "borders")}, i64, "passed_offsets")) {}

Phase Segments::preparation(const Region& zeroed, std::function<void(Expr, Expr, Expr)> on_segment) const {
  constexpr int threads = 256;
  constexpr int share = 4 * threads;
  const Expr blocks = T.max(T.ceildiv(tiles_ + 1, threads), T.ceildiv(T.max(count_ + 1, zeroed.shape(0)), share));
  const auto trace = [this, zeroed, on_segment = std::move(on_segment)](const Expr& block) {
    T.clear(zeroed(slice(block * share, share)));
    for (auto i : T.Parallel(share)) {
      const Expr number = block * share + i;
      T.If(number <= count_, [&] {
        const Expr start = T.let(T.cast(offsets_(number), i64), "start");
        const Expr end = T.let(T.if_then_else(number < count_, T.cast(offsets_(number + 1), i64), length_), "end");
        require_ordered(T, number, start, end);
        // An end past the last element is reported where the offsets fall, or where they finish.
        if (on_segment) T.If(number < count_ && end <= length_, [&] { on_segment(number, start, end); });
      });
    }
    for (auto i : T.Parallel(threads)) {
      const Expr tile = block * threads + i;
      T.If(tile <= tiles_, [&] { passed_(tile) = search(origin_ + tile * tile_length_, 0, count_ + 1); });
    }
  };
  return {T.let(blocks, "blocks"), {.threads = threads}, trace};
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

Expr Segments::passed(const Expr& tile) const {
  return T.let(T.clamp(passed_(T.min(tile, tiles_)), 0, count_ + 1), "passed");
}

Segments::Within Segments::within(const Expr& tile) const {
  const Expr first = passed(tile);
  return {origin_ + tile * tile_length_, first, passed(tile + 1)};
}

void Segments::if_offset_at(const Within& tile, const Expr& distance, Callback<void(Expr)> visit) const {
  const Expr number = T.let(search(tile.start + distance - 1, tile.first, tile.end), "number");
  T.If(number < tile.end && offset(number) == tile.start + distance, [&] { visit(number); });
}

void Segments::for_each_offset(const Within& tile, Callback<void(Expr, Expr)> visit) const {
  T.If(has_few_offsets(tile), [&] {
     for (auto i : T.Parallel(tile.end - tile.first))
       visit(tile.first + i, T.let(T.clamp(offset(tile.first + i) - tile.start, 1, tile_length_), "distance"));
   }).Else([&] {
    for (auto i : T.Parallel(tile_length_))
      if_offset_at(tile, i + 1, [&](const Expr& number) { visit(number, i + 1); });
  });
}

}  // namespace tilepp::ops
