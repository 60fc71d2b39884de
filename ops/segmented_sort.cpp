// The elements are cut into windows. A segment that is no longer than a window is sorted by the block of the window in
// which it ends. Longer ones are listed there, for a last phase that takes all of them through all passes of onesweep.

#include <algorithm>
#include <bit>

#include "ops/block_sum.h"
#include "ops/segments.h"
#include "ops/sort.h"
#include "ops/sorting_network.h"
#include "ops/sweep.h"

namespace tilepp::ops {
namespace {

constexpr int window_bits = 12;
constexpr int window = 1 << window_bits;

/// A block's short segments. One of class `k` takes 2^k lanes of a sorting network, and a warp has segments of one
/// class. The highest classes come first, so that each segment's lanes start at a multiple of their number.
class ShortSegments {
 public:
  static NetworkShape shape_for(const Entries& input) {
    const int items = packs_in_one_word(input, window_bits) ? 16 : 8;
    return {window / items, items, index_t{0}, window / items, window_bits};
  }

  ShortSegments(Builder& builder, const SortJob& job, const Segments& segments, const Segments::Within& own)
      : T(builder),
        shape_(shape_for(job.input)),
        classes_(std::bit_width(static_cast<unsigned>(shape_.threads))),
        network_(T, job, shape_),
        start_(own.start),
        counts_(T.alloc_shared({warp_size}, u32, "counts")),
        listed_(T.alloc_shared({2 * shape_.threads + window}, u32, "listed")) {
    T.annotate_layout(listed_, Swizzle{});
    T.clear(counts_);
    segments.for_each_offset(own, [&](const Expr& end, const Expr& distance) {
      const Expr length = T.let(own.start + distance - segments.offset(end - 1), "length");
      T.If(end > 0 && 0 < length && length <= window, [&] {
        const Expr log_lanes = T.let(32 - T.clz(T.cast((length - 1) / shape_.items, u32)), "log_lanes");
        entry(log_lanes, T.atomic_add(counts_(log_lanes), 1)) = distance << 16 | length;
      });
    });
  }

  void sort() const {
    for (auto thread : T.Threads()) {
      // Lane `i` counts the warps that the highest `i + 1` classes take.
      const Expr lane = T.cast(thread % warp_size, i32);
      const Expr own_class = T.max(classes_ - 1 - lane, 0);
      const Expr count = T.let(T.if_then_else(lane < classes_, T.cast(counts_(own_class), i32), 0), "count");
      const Expr own_warps = T.let(T.ceildiv(count << own_class, warp_size), "own_warps");
      const Expr warps = running_sum_in_warp(T, lane, own_warps, classes_);
      const auto rank_of = [&](const Expr& warp) {
        return T.let(T.cast(T.popcount(T.ballot(lane < classes_ - 1 && warp >= warps)), i32), "rank");
      };
      for (auto first : T.Serial(0, T.shuffle(warps, classes_ - 1), shape_.threads / warp_size)) {
        const Expr warp = T.cast(first + thread / warp_size, i32);
        const Expr rank = rank_of(warp);
        const Expr log_lanes = T.clamp(classes_ - 1 - rank, 0, classes_ - 1);
        const Expr number =
            T.let(((warp - T.shuffle(warps - own_warps, rank)) * warp_size + lane) >> log_lanes, "number");
        const Expr exists = number < T.shuffle(count, rank);
        const Expr listed = T.let(T.if_then_else(exists, entry(log_lanes, number), 0U), "listed");
        const Expr length = listed & 0xffff;
        network_.sort_runs(thread, {0, start_ + (listed >> 16) - length, length}, log_lanes,
                           classes_ - 1 - rank_of(T.cast(first, i32)));
      }
    }
  }

 private:
  /// It holds where the segment ends in the window, above its length. Each class has room for twice the next one's.
  Element entry(const Expr& log_lanes, const Expr& number) const {
    return listed_((2 * shape_.threads >> log_lanes) + number);
  }

  Builder& T;
  NetworkShape shape_;
  int classes_;
  SortingNetwork network_;
  Expr start_;
  Region counts_;  ///< For each class.
  Region listed_;
};

/// Each of their tiles goes through stages: the count of its digits, and then the passes. Blocks take those by ticket,
/// stage after stage, and wait until the segment's tiles have all finished the stage before.
class LongSegments {
 public:
  /// On the host.
  LongSegments(Builder& builder, const SortJob& job, const Segments& segments, const SortTile& tile)
      : T(builder),
        segments_(segments),
        tile_(tile),
        most_slots_(T.let(job.input.length / tile_.size() + job.input.length / (window + 1), "most_slots")),
        sweeper_(T, job, tile_, segments.tiles(), most_slots_),
        counters_(T.alloc_global({4}, u32, "counters")),
        tiles_(T.alloc_global({most_slots_, 4}, u32, "long_tiles")),
        finished_(T.alloc_global({T.let(padded(segments.tiles()), "windows")}, u32, "finished")) {}

  /// It must be zero before the first segment is listed.
  const Region& counters() const { return counters_; }

  /// In the block of a window in which segments end. Only the first of them can be long.
  void list(const Expr& number, const Segments::Within& own) const {
    const Expr start = T.let(segments_.offset(own.first - 1), "start");
    const Expr length = T.let(segments_.offset(own.first) - start, "length");
    T.If(0 < own.first && length > window, [&] {
      const Expr tiles = T.let(T.ceildiv(length, tile_.size()), "tiles");
      const Expr first = T.let(T.atomic_add(counters_(used_slots), tiles), "first_slot");
      for (auto [tile, word] : T.Parallel(tiles, 4))
        tiles_(first + tile, word) =
            T.if_then_else(word < 2, T.if_then_else(word == 0, start, length), T.if_then_else(word == 2, tile, number));
      sweeper_.clear_histogram(number);
      finished_(number) = 0;
    });
  }

  /// With `resident` blocks in each multiprocessor.
  Phase sorting(int resident, const Target& target) const {
    const auto trace = [this](const Expr&) {
      const Expr slots = T.let(counters_(used_slots), "slots");
      T.While([&] { return slots > 0; },
              [&] {
                const Expr ticket = T.let(T.atomic_add(counters_(next_ticket), 1), "ticket");
                const Expr stage = T.let(ticket / slots, "stage");
                T.If(stage > sweeper_.passes(), [&] { T.Break(); });
                run_stage(tile_in(T.let(ticket - stage * slots, "slot")), stage);
              });
    };
    return {T.min(most_slots_, resident * target.multiprocessors),
            {.threads = tile_.threads, .min_blocks = resident},
            trace};
  }

 private:
  static constexpr int used_slots = 0;
  static constexpr int next_ticket = 1;

  /// The limits change nothing, but let the compiler index with 32 bits.
  SweptTile tile_in(const Expr& slot) const {
    const auto word = [&](int which, const Expr& most) {
      return T.let(T.min(T.cast(tiles_(slot, which), i64), most), "word");
    };
    return {{0, word(0, segments_.length()), word(1, segments_.length())},
            word(2, segments_.length() / tile_.size()),
            T.let(T.min(T.cast(slot, i64), most_slots_), "slot"),
            word(3, segments_.tiles())};
  }

  void run_stage(const SweptTile& tile, const Expr& stage) const {
    const Element finished = finished_(tile.histogram);
    const Region room = sweeper_.allocate_room();
    T.If(stage == 0, [&] {
       sweeper_.clear_status(tile.slot);
       const Region counts = sweeper_.cleared_counts(room);
       sweeper_.count_digits(tile, counts);
       sweeper_.add_to_histogram(counts, tile.histogram);
     }).Else([&] {
      const Expr earlier = T.let(stage * T.cast(T.ceildiv(tile.run.length, tile_.size()), u32), "earlier");
      for (auto thread : T.Threads()) {
        T.If(thread == 0, [&] { T.While([&] { return T.atomic_load(finished) < earlier; }, [] {}); });
        T.sync_threads();
      }
      sweeper_.sweep(tile, T.let(T.clamp(T.cast(stage, i64) - 1, 0, sweeper_.passes() - 1), "pass"), room);
    });
    T.atomic_add(finished, 1, {.order = MemoryOrder::release});
  }

  Builder& T;
  const Segments& segments_;
  SortTile tile_;
  Expr most_slots_;
  Sweeper sweeper_;
  Region counters_;
  Region tiles_;     ///< For each slot: its segment's start and length, the tile's number, and the segment's window.
  Region finished_;  ///< For each window: the stages that its long segment's tiles have finished, in all.
};

}  // namespace

void sort_segments(Builder& T, const SortJob& job, const Region& keys, const Region& offsets, const Target& target) {
  const Segments segments(T, offsets, job.input.length, window);
  const int short_threads = ShortSegments::shape_for(job.input).threads;
  const SortTile whole = Sweeper::tile_for(job.input, target);
  const auto sort_all = [&](bool in_one_launch) {
    // Beside a second block, the loop over tickets takes some of the entries' registers. No tile is larger than the
    // whole one, which fits the shared memory of every architecture in an export.
    const SortTile tile = in_one_launch ? SortTile{short_threads, std::min(whole.items, whole.size() / short_threads)}
                                        : SortTile{whole.threads, whole.items * 7 / 8};
    const LongSegments long_segments(T, job, segments, tile);
    const Phase preparation =
        segments.preparation(long_segments.counters(), [&](const Expr& segment, const Expr& start, const Expr& end) {
          require(T, start == end || (is_inside(T, keys, {start}) && is_inside(T, keys, {end - 1})),
                  segment_outside_message, {segment});
        });
    const auto sort_window = [&](const Expr& number) {
      const Segments::Within own = segments.within(number);
      T.If(own.first < own.end, [&] {
        long_segments.list(number, own);
        ShortSegments(T, job, segments, own).sort();
      });
    };
    const Phase short_sorting{segments.tiles(), {.threads = short_threads}, sort_window};
    const Phase long_sorting = long_segments.sorting(in_one_launch ? 1 : Sweeper::resident_blocks, target);
    const bool may_be_long = job.input.length.constant().value_or(INT64_MAX) > window;
    if (in_one_launch)
      return launch_together(T, may_be_long ? std::vector{preparation, short_sorting, long_sorting}
                                            : std::vector{preparation, short_sorting});
    for (const Phase& phase : {preparation, short_sorting, long_sorting}) launch(T, phase);
  };
  // While no multiprocessor has more than one window, it costs nothing that each phase holds the registers and the
  // shared memory of the largest.
  choose(T, {{segments.tiles() <= target.multiprocessors, [&] { sort_all(true); }}, {true, [&] { sort_all(false); }}});
}

}  // namespace tilepp::ops
