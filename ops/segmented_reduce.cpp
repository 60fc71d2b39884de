// Reductions of segments, in one launch and with no shared memory.
//
// The elements and the ends of segments are merged into one path, as in Merrill and Garland, "Merge-based parallel
// sparse matrix-vector multiplication" (2016), and each warp takes an equal share of it. Two of a share's segments may
// reach beyond it: its *head* began earlier and ends here, and its *tail* goes on. After a barrier of the whole grid,
// each head is joined to the tails before it.

#include <algorithm>
#include <array>

#include "dsl/access.h"
#include "ops/phases.h"
#include "ops/reduce.h"
#include "ops/segments.h"

namespace tilepp::ops {
namespace {

constexpr int warps_in_block = 8;
/// A share takes at least so many round trips to memory, which cost about as much as finding and joining it.
constexpr int least_trips = 5;
constexpr int largest_share = 1 << 30;
constexpr int probe_bits = 4;
constexpr int probes = 1 << probe_bits;

/// The same in all lanes.
struct PathPoint {
  Expr segment;  ///< The first that has not ended.
  Expr position;
  Expr cuts_segment;
};

/// What the host works out, and the two phases share. A warp reads a *row* of elements with one vector in each lane.
/// Within a long segment it reads a *batch* of rows at a time.
struct PathShares {
  PathShares(Builder& builder, const Reduction& given, Region segment_offsets, const Target& target)
      : T(builder),
        reduction(given),
        monoid(given.monoid),
        offsets(unguarded(T, segment_offsets)),
        length(given.sources[0].shape(0)),
        segments(T.let(T.max(offsets.shape(0) - 1, 0), "segments")) {
    int widest = 4;
    int loaded_bytes = 0;
    for (const Region& source : given.sources) {
      sources.push_back(unguarded(T, source));
      widest = std::max(widest, size_of(source.dtype()));
      loaded_bytes += std::max(size_of(source.dtype()), 4);
    }
    resident_blocks = monoid.bytes() <= 8 ? 4 : monoid.bytes() <= 16 ? 3 : 2;
    items = 16 / widest;
    rows = std::clamp((monoid.commutes() ? 128 : 64) / (items * loaded_bytes), 1, 8);
    const int batch = rows * row();
    // A row in which segments end takes a trip of its own, which up to 32 of them share.
    weight = T.let(T.clamp(length / T.max(segments, 1) * rows, std::max(batch / warp_size, 1), batch), "weight");
    const Expr path = T.let(length + weight * segments, "path");
    const int most = target.multiprocessors * resident_blocks * warps_in_block;
    size = T.let(T.clamp(T.ceildiv(path, most * batch), least_trips, largest_share / batch) * batch, "share_size");
    count = T.let(T.max(T.ceildiv(path, size), 1), "shares");
    first_step = T.let(index_t{1} << T.max(T.ceil_log2(segments + 1) - 1, 0) / probe_bits * probe_bits, "first_step");
    const Expr room = T.let(padded(count), "room");
    head_segments = unguarded(T, T.alloc_global({room}, i64, "head_segments"));
    for (const DType dtype : monoid.dtypes()) {
      heads.push_back(unguarded(T, T.alloc_global({room}, dtype, "heads")));
      tails.push_back(unguarded(T, T.alloc_global({room}, dtype, "tails")));
    }
  }

  int row() const { return warp_size * items; }
  /// Bad offsets are reported by the share that they fall in. Until then the clamp keeps the others in bounds.
  Expr start_of(const Expr& segment) const { return T.clamp(T.cast(offsets(segment), i64), 0, length); }
  Expr place_on_path(const Expr& segment) const { return start_of(segment) + weight * segment; }

  Regions allocate_accumulators(const Extents& shape, std::string_view name) const {
    Regions arrays;
    for (const DType dtype : monoid.dtypes()) arrays.push_back(T.alloc_local(shape, dtype, name));
    return arrays;
  }
  Regions allocate_total(std::string_view name) const {
    const Regions total = allocate_accumulators({1}, name);
    store_at(total, {0}, monoid.identity());
    return total;
  }
  void append(const Regions& total, const Values& later) const {
    store_at(total, {0}, monoid.then(elements_at(total, {0}), later));
  }
  void write(const Expr& segment, const Expr& start, const Values& total) const {
    monoid.write(reduction.destinations, {segment}, monoid.counted_from(start, total), !reduction.clear);
  }

  Builder& T;
  const Reduction& reduction;
  const Monoid& monoid;
  Region offsets;
  Regions sources;
  Expr length;
  Expr segments;
  int resident_blocks;  ///< In a multiprocessor.
  int items;            ///< In a lane's vector.
  int rows;             ///< In a batch.
  Expr weight;          ///< A segment's end takes as much of the path as so many elements.
  Expr size;
  Expr count;
  Expr first_step;       ///< Between the probes of the search for a border.
  Region head_segments;  ///< -1 for a share with no head.
  Regions heads;
  Regions tails;
};

/// One warp's walk along its share. Lane `i` looks after the `i`th of the segments that have not ended, up to the
/// share's last.
class ShareWalk {
 public:
  ShareWalk(const PathShares& shares, const Expr& share, const Expr& lane)
      : T(shares.T), shares_(shares), monoid_(shares.monoid), share_(share), lane_(lane) {}

  void run() const {
    const std::array<PathPoint, 2> borders = find_borders();
    const PathPoint& first = borders[0];
    const PathPoint& last = borders[1];
    const Expr head =
        T.let(T.if_then_else(first.cuts_segment && first.segment < last.segment, first.segment, -1), "head");
    T.If(lane_ == 0, [&] { shares_.head_segments(share_) = head; });
    // From here on, positions count from the share's first row, in 32 bits.
    const uint32_t row = shares_.row();
    const Expr origin = T.let(first.position / row * row, "origin");
    const auto in_share = [&](const Expr& position) {
      return T.cast(T.max(T.min(position, last.position), first.position) - origin, u32);
    };
    const Expr span = T.let(in_share(last.position), "span");
    const Regions carry = shares_.allocate_total("carry");  // Only the first lane's counts.
    Var segment = T.alloc_var(i64, first.segment + lane_, "segment");
    Var position = T.alloc_var(u32, in_share(first.position), "position");
    const auto advance = [&] {
      const Expr own = T.let(T.clamp(segment, 0, last.segment), "own");
      const auto [start, end] = checked_offsets(own);
      const Expr stop = T.let(T.max(in_share(end), position), "stop");
      const Expr next_stop = T.shuffle(stop, 0);
      T.If(position % row == 0 && next_stop - position >= row, [&] {
        take_whole_rows(origin + position / row * row, T.let((next_stop - position) / row, "rows"), carry);
        position = next_stop / row * row;
      });
      T.If(T.vote_all(own == last.segment && position == span), [&] { T.Break(); });

      const Expr base = T.let(position / row * row, "base");
      const Expr place = T.let(stop - base, "place");
      const Expr ends = T.let(own < last.segment && place < row, "ends");
      // More segments may end in this row than there are lanes.
      const Expr limit = T.let(T.min(T.shuffle(stop, warp_size - 1), base + row), "limit");
      const Values total = take_row(origin + base, position % row, limit - base, ends, place, carry);
      const Values result = either_of(start == end, monoid_.identity(), total);
      T.If(ends, [&] {
        T.If(own == head, [&] { store_at(shares_.heads, {share_}, result); }).Else([&] {
          shares_.write(own, start, result);
        });
      });
      segment = own + T.popcount(T.ballot(ends));
      position = limit;
    };
    T.While([] { return Expr(true); }, advance);
    T.If(lane_ == 0, [&] { store_at(shares_.tails, {share_}, elements_at(carry, {0})); });
  }

 private:
  /// Each half of the warp searches for one. The results never fall from one border to the next, even if offsets do.
  std::array<PathPoint, 2> find_borders() const {
    const Expr side = lane_ / probes;
    const Expr border = T.let((share_ + side) * shares_.size, "border");
    Var found = T.alloc_var(u64, 0, "found");
    Var step = T.alloc_var(u64, shares_.first_step, "step");
    T.While([&] { return step > 0; },
            [&] {
              const Expr probe = T.min(found + (lane_ % probes + 1) * step, shares_.segments);
              const Expr votes = T.ballot(shares_.place_on_path(T.let(T.cast(probe, i64), "probe")) <= border);
              found += T.popcount((votes >> side * probes) % (1U << (probes - 1))) * step;
              step /= probes;
            });
    const Expr segment = T.let(T.clamp(T.cast(found, i64), 0, shares_.segments), "segment");
    const Expr whole_rows = T.max(border - shares_.weight * segment, 0) / shares_.row() * shares_.row();
    const Expr end = shares_.start_of(T.min(segment + 1, shares_.segments));
    const Expr position = T.let(T.min(T.max(whole_rows, shares_.start_of(segment)), end), "position");
    const Expr cutting_lanes = T.ballot(shares_.start_of(segment) < position);
    const auto point_in = [&](int lane) -> PathPoint {
      return {T.shuffle(segment, lane), T.shuffle(position, lane), (cutting_lanes & 1U << lane) != 0};
    };
    return {point_in(0), point_in(probes)};
  }

  /// A segment's start and end. One more segment follows the real ones, and ends with the source.
  std::pair<Expr, Expr> checked_offsets(const Expr& segment) const {
    const Expr start = T.let(T.cast(shares_.offsets(segment), i64), "start");
    const Expr end = T.let(
        T.if_then_else(segment < shares_.segments, T.cast(shares_.offsets(segment + 1), i64), shares_.length), "end");
    require_ordered(T, segment, start, end);
    return {start, end};
  }

  Regions load_rows(const Expr& base, int rows, Callback<Expr(Expr row, Expr position)> is_wanted) const {
    const Regions values = shares_.allocate_accumulators({rows, shares_.items}, "values");
    for (auto row : T.Unroll(rows)) {
      for (auto item : T.Unroll(shares_.items)) {
        const Expr at = base + row * shares_.row() + lane_ * shares_.items + item;
        Expr inside = is_wanted(row, at);
        for (const Region& source : shares_.sources)
          if (may_overhang(dsl::unwrap(source))) inside = inside && is_inside(T, source, {at});
        store_at(values, {row, item}, monoid_.accumulators_of(elements_at(shares_.sources, {at}), inside, at));
      }
    }
    return values;
  }

  /// Adds so many rows from `start` on to `carry`.
  void take_whole_rows(const Expr& start, const Expr& rows, const Regions& carry) const {
    // If the order is free, lanes exchange their totals only once.
    const Regions total = shares_.allocate_total("total");
    const auto exchange = [&] {
      shares_.append(carry, monoid_.total_of_lanes(elements_at(total, {0})));
      store_at(total, {0}, monoid_.identity());
    };
    const auto take_batch = [&](const Expr& batch, const Expr& count) {
      const Regions values = load_rows(T.let(start + T.cast(batch, i64) * (shares_.rows * shares_.row()), "base"),
                                       shares_.rows, [&](const Expr& i, const Expr&) { return i < count; });
      for (auto i : T.Unroll(shares_.rows)) {
        for (auto item : T.Unroll(shares_.items)) shares_.append(total, elements_at(values, {i, item}));
        if (!monoid_.commutes()) exchange();
      }
    };
    const Expr batches = T.let(rows / shares_.rows, "batches");
    rolled_loop(T, batches, [&](const Expr& batch) { take_batch(batch, shares_.rows); });
    const Expr left = T.let(rows % shares_.rows, "left");
    T.If(left > 0, [&] { take_batch(batches, left); });
    if (monoid_.commutes()) exchange();
  }

  /// Scans the row's elements from `from` up to `to`, afresh at the `place` of each lane whose segment `ends`. Gives
  /// such a lane the total before its place, and leaves the last total in `carry`.
  Values take_row(const Expr& base, const Expr& from, const Expr& to, const Expr& ends, const Expr& place,
                  const Regions& carry) const {
    const int items = shares_.items;
    const Regions values = load_rows(base, 1, [&](const Expr&, const Expr& at) { return at < shares_.length; });
    const Expr lane = T.cast(lane_, u32);
    for (int item = 0; item < items; ++item)
      store_at(values, {0, item},
               either_of(lane * items + item - from < to - from, elements_at(values, {0, item}), monoid_.identity()));
    Values restarts;
    Expr restarting_lanes = 0U;
    for (int item = 0; item < items; ++item) {
      const Expr lanes = or_across_lanes(T, T.if_then_else(ends && place % items == item, 1U << place / items, 0U));
      restarts.push_back(T.let((lanes & 1U << lane) != 0, "restarts"));
      restarting_lanes = restarting_lanes | lanes;
    }
    const auto scan_items = [&](const Values& first) {
      std::vector<Values> before = {first};
      for (int item = 0; item < items; ++item)
        before.push_back(
            monoid_.then(either_of(restarts[item], monoid_.identity(), before.back()), elements_at(values, {0, item})));
      return before;
    };
    const auto each = [](Values tuple, Callback<Expr(Expr)> move) {
      std::ranges::transform(tuple, tuple.begin(), move);
      return tuple;
    };

    const Values carried = either_of(lane == 0, elements_at(carry, {0}), monoid_.identity());
    Values running = scan_items(carried).back();
    const Expr reach = T.let(T.clz((restarting_lanes | 1U) << (warp_size - 1 - lane)), "reach");
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const Values earlier = each(running, [&](const Expr& value) { return T.shuffle_up(value, distance); });
      std::ranges::copy(monoid_.then(either_of(distance <= reach, earlier, monoid_.identity()), running),
                        running.begin());
    }
    const std::vector<Values> before = scan_items(
        either_of(lane == 0, carried, each(running, [&](const Expr& value) { return T.shuffle_up(value, 1); })));
    store_at(carry, {0}, each(running, [&](const Expr& value) { return T.shuffle(value, warp_size - 1); }));

    const Regions total = shares_.allocate_total("total");
    for (int item = 0; item < items; ++item) {
      const Values there =
          each(before[item], [&](const Expr& value) { return T.shuffle(value, place / items % warp_size); });
      store_at(total, {0}, either_of(place % items == item, there, elements_at(total, {0})));
    }
    return elements_at(total, {0});
  }

  Builder& T;
  const PathShares& shares_;
  const Monoid& monoid_;
  Expr share_;
  Expr lane_;
};

void walk_share(const PathShares& shares, const Expr& share, const Expr& lane) { ShareWalk(shares, share, lane).run(); }

void join_head(const PathShares& shares, const Expr& share, const Expr& lane) {
  constexpr int run = 4;
  Builder& T = shares.T;
  const Monoid& monoid = shares.monoid;
  const Expr segment = T.let(shares.head_segments(share), "segment");
  T.If(segment >= 0, [&] {
    const Expr first = T.let(T.clamp(shares.place_on_path(segment) / shares.size, 0, share), "first_share");
    const Regions total = shares.allocate_total("total");
    for (auto trip : T.Serial(first / run, T.ceildiv(share, run), warp_size)) {
      const Regions tails = shares.allocate_accumulators({run}, "tails");
      for (auto i : T.Unroll(run)) {
        const Expr earlier = (trip + lane) * run + i;
        store_at(
            tails, {i},
            either_of(first <= earlier && earlier < share, elements_at(shares.tails, {earlier}), monoid.identity()));
      }
      const Regions own = shares.allocate_total("own");
      for (auto i : T.Unroll(run)) shares.append(own, elements_at(tails, {i}));
      shares.append(total, monoid.total_of_lanes(elements_at(own, {0})));
    }
    T.If(lane == 0, [&] {
      shares.append(total, elements_at(shares.heads, {share}));
      shares.write(segment, shares.start_of(segment), elements_at(total, {0}));
    });
  });
}

void in_each_warp(const PathShares& shares, const Expr& block, decltype(walk_share) work) {
  Builder& T = shares.T;
  for (auto thread : T.Threads()) {
    // Only a shuffle shows ptxas that a warp's lanes have the same share.
    const Expr warp = T.shuffle(T.cast(T.cast(thread, u32) / warp_size, i64), 0);
    const Expr share = T.let(block * warps_in_block + warp, "share");
    T.If(share < shares.count,
         [&] { work(shares, share, T.let(T.cast(T.cast(thread, u32) % warp_size, i64), "lane")); });
  }
}

}  // namespace

void reduce_segments(Builder& T, const Reduction& reduction, const Region& offsets, const Target& target) {
  const PathShares shares(T, reduction, offsets, target);
  const Expr blocks = T.let(T.ceildiv(shares.count, warps_in_block), "blocks");
  const KernelOptions options{.threads = warps_in_block * warp_size, .min_blocks = shares.resident_blocks};
  launch_together(T, {{blocks, options, [&](const Expr& block) { in_each_warp(shares, block, walk_share); }},
                      {blocks, options, [&](const Expr& block) { in_each_warp(shares, block, join_head); }}});
}

}  // namespace tilepp::ops
