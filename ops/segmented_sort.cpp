// Short segments are sorted together, by the block of the window of elements in which they start. Long ones go through
// onesweep, for which each window has two slots: one for a tile of the segment that it starts in, and one for the first
// tile of a segment that starts later in it.

#include "ops/onesweep.h"
#include "ops/segments.h"
#include "ops/sort.h"
#include "ops/tile_sorter.h"

namespace tilepp::ops {
namespace {

/// Also the longest of the short segments.
constexpr int window = 2048;
/// Where no segment is longer, each entry counts those before it, which is less work than a radix sort.
constexpr int longest_counted = 32;
constexpr int slot_bits = 16;

/// A block's short segments. An entry's tag is its slot, below the slot at which its segment starts.
class ShortSegments {
 public:
  ShortSegments(Builder& builder, const SortJob& job, const Segments& segments, const Expr& block, int threads)
      : T(builder), job_(job), code_(job.input.code), sorter_(T, {code_.key_dtype(), u32}, threads) {
    const Segments::Within own = segments.within(block);
    const Expr first =
        T.if_then_else(own.first > 0 && segments.offset(own.first - 1) == own.start, own.first - 1, own.first);
    T.If(first >= own.end, [&] { T.Continue(); });
    begin_ = T.let(segments.offset(first), "begin");
    const Expr last_start = T.let(segments.offset(own.end - 1), "last_start");
    const Expr last_end = segments.offset(own.end);
    const Expr takes_last =
        own.end <= segments.count() && last_start < own.start + window && last_end - last_start <= window;
    count_ = T.let(T.clamp(T.if_then_else(takes_last, last_end, last_start) - begin_, 0, 2 * window), "count");
    T.If(count_ == 0, [&] { T.Continue(); });

    const Region marks = segments.marks(own);
    const Expr skipped = T.let(T.clamp(begin_ - own.start, 0, window), "skipped");
    const Region heads = T.alloc_fragment({window}, i32, "heads");
    for (auto i : T.Parallel(window)) heads(i) = T.if_then_else(Segments::is_marked(marks, i), i - skipped, 0);
    T.cummax(heads);
    const Region starts = T.alloc_shared({window}, u16, "starts");
    T.copy(heads, starts);
    const Region is_long = T.alloc_shared({1}, u32, "is_long");
    T.clear(is_long);
    for (auto thread : T.Threads()) {
      Var longest = T.alloc_var(i32, 0, "longest");
      sorter_.load(thread, [&](const Expr& slot) -> Values {
        const Expr start =
            T.let(T.if_then_else(slot < count_, starts(T.min(skipped + slot, window - 1)), 2 * window - 1), "start");
        longest = T.max(longest, T.if_then_else(slot < count_, T.cast(slot, i32) - start, 0));
        return {job.input.key_if(slot < count_, 0, begin_ + slot), T.cast(start << slot_bits | slot, u32)};
      });
      T.If(T.vote_any(longest >= longest_counted) && thread % warp_size == 0, [&] { T.atomic_or(is_long(0), 1); });
    }
    T.If(is_long(0) == 0, [&] { sort_by_counting(); }).Else([&] { sort_by_digits(); });
  }

 private:
  void write(const Expr& slot, const Expr& key, const Expr& from) const {
    job_.output.key(0, begin_ + slot, key);
    if (job_.input.tag_dtype) job_.output.tag(0, begin_ + slot, job_.input.tag(0, begin_ + from));
  }

  void sort_by_counting() const {
    const Region& keys = sorter_.entries[0];
    const Region& tags = sorter_.entries[1];
    for (auto thread : T.Threads()) {
      for (auto slot : T.Serial(thread, count_, sorter_.threads())) {
        const Expr key = T.let(keys(slot), "key");
        const Expr order = T.let(code_.order_of(key), "order");
        const Expr start = T.let(tags(slot) >> slot_bits, "start");
        Var place = T.alloc_var(u32, start, "place");
        Var other = T.alloc_var(u32, start, "other");
        T.While([&] { return tags(other) >> slot_bits == start; },
                [&] {
                  const Expr theirs = T.let(code_.order_of(keys(other)), "theirs");
                  place += T.if_then_else(other < T.cast(slot, u32), theirs <= order, theirs < order);
                  ++other;
                });
        write(place, key, slot);
      }
    }
  }

  void sort_by_digits() const {
    constexpr int width = TileSorter::digit_bits;
    const int key_passes = (code_.bits() + width - 1) / width;
    for (auto thread : T.Threads()) {
      for (auto pass : T.Serial(key_passes + 2)) {
        sorter_.sort(thread, [&](const Values& entry) {
          const Expr of_start = entry[1] >> T.cast(slot_bits + (pass - key_passes) * width, u32) & ((1U << width) - 1);
          return T.if_then_else(pass < key_passes, code_.digit_of(entry[0], pass * width, width), of_start);
        });
      }
      sorter_.for_each_slot(thread, [&](const Expr& slot) {
        T.If(slot < count_,
             [&] { write(slot, sorter_.entries[0](slot), sorter_.entries[1](slot) & ((1U << slot_bits) - 1)); });
      });
    }
  }

  Builder& T;
  const SortJob& job_;
  KeyCode code_;
  TileSorter sorter_;
  Expr begin_;
  Expr count_;
};

SweptTile long_tile_at(Builder& T, const Segments& segments, const Expr& slot, int size) {
  const Expr first = slot / 2 * window;
  const Expr starts_later = slot % 2 == 1;
  const Expr end = segments.passed(slot / 2 + slot % 2);
  const Expr start = T.let(segments.offset(end - 1), "start");
  const Expr length = T.let(T.max(segments.offset(end) - start, 0), "length");
  const Expr number = T.let(T.ceildiv(T.max(first - start, 0), size), "tile");
  const Expr at = start + number * size;
  const Expr exists = end > 0 && end <= segments.count() && length > window && (!starts_later || start > first) &&
                      at < first + window && number * size < length;
  return {T.let(exists, "exists"), 0, start, length, number, start / window, [=](const Expr& earlier) {
            return (start + earlier * size) / window * 2 + (earlier == 0 && start % window != 0);
          }};
}

}  // namespace

void sort_segments(Builder& T, const SortJob& job, const Region& keys, const Region& offsets) {
  const Expr& length = job.input.length;
  const Segments segments(T, offsets, length, window);
  segments.prepare({}, [&](const Expr& segment, const Expr& start, const Expr& end) {
    require(T, start == end || (is_inside(T, keys, {start}) && is_inside(T, keys, {end - 1})), segment_outside_message,
            {segment});
  });
  const int threads = job.input.code.key_dtype() == u64 ? 512 : 256;
  for (auto block : T.Kernel(segments.tiles(), {.threads = threads})) ShortSegments(T, job, segments, block, threads);
  const SortTile tile{256, 2 * window / 256};
  const auto tile_at = [&](const Expr& slot) { return long_tile_at(T, segments, slot, tile.size()); };
  choose(T, {{length > window, [&] { onesweep(T, job, {tile, 2 * segments.tiles(), segments.tiles(), 1, tile_at}); }}});
}

}  // namespace tilepp::ops
