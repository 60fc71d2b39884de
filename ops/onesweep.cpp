#include "ops/onesweep.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/block_sum.h"
#include "ops/copy.h"

namespace tilepp::ops {
namespace {

constexpr int sweep_bits = 8;
constexpr int digit_count = 1 << sweep_bits;
constexpr AtomicOptions unordered{.order = MemoryOrder::relaxed};

/// What the launches share, in rows of a word for each digit.
class SweepState {
 public:
  /// On the host. All but the odd passes' statuses start as zeros.
  SweepState(Builder& T, const SweepPlan& plan, int passes)
      : passes_(passes),
        slots_(plan.slots),
        first_status_(T.let(1 + plan.histograms * passes, "first_status")),
        rows_(T.alloc_global({T.let(first_status_ + std::min(passes, 2) * slots_, "rows"), digit_count}, u32,
                             "sort_counts")) {
    fill(T, T.view(rows_(slice(0, first_status_ + slots_), all), {(first_status_ + slots_) * digit_count}), 0);
  }

  Element ticket(const Expr& pass) const { return rows_(0, pass); }
  Element count(const Expr& histogram, const Expr& pass, const Expr& digit) const {
    return rows_(1 + histogram * passes_ + pass, digit);
  }
  /// Even and odd passes have their own, and each clears the other's.
  Element status(const Expr& pass, const Expr& slot, const Expr& digit) const {
    return rows_(first_status_ + pass % 2 * slots_ + slot, digit);
  }

 private:
  int passes_;
  Expr slots_;
  Expr first_status_;
  Region rows_;
};

void count_digits(Builder& T, const Entries& input, const SweepPlan& plan, const SweepState& state, int passes) {
  const int size = plan.tile.size();
  for (auto block : T.Kernel(T.ceildiv(plan.slots, plan.slots_per_counter), {.threads = plan.tile.threads})) {
    const Region counts = T.alloc_shared({passes, digit_count}, u32, "counts");
    T.annotate_layout(counts, Swizzle{});
    T.clear(counts);
    const Expr end = T.let(T.min((block + 1) * plan.slots_per_counter, plan.slots), "end");
    for (auto slot : T.Serial(block * plan.slots_per_counter, end)) {
      const SweptTile tile = plan.tile_at(slot);
      T.If(!tile.exists, [&] { T.Continue(); });
      const Expr left = T.let(T.min(tile.length - tile.number * size, size), "left");
      const Region keys = T.alloc_fragment({size}, input.code.key_dtype(), "keys");
      for (auto i : T.Parallel(size)) keys(i) = input.key_if(i < left, tile.line, tile.start + tile.number * size + i);
      for (auto i : T.Parallel(size)) {
        T.If(i < left, [&] {
          for (int pass = 0; pass < passes; ++pass)
            T.atomic_add(counts(pass, input.code.digit_of(keys(i), pass * sweep_bits, sweep_bits)), 1);
        });
      }
      T.If(slot == end - 1 || (tile.number + 1) * size >= tile.length, [&] {
        for (auto [pass, digit] : T.Parallel(passes, digit_count)) {
          T.If(counts(pass, digit) > 0,
               [&] { T.atomic_add(state.count(tile.histogram, pass, digit), counts(pass, digit)); });
          counts(pass, digit) = 0;
        }
      });
    }
  }
}

/// A block's work in one pass. Each warp holds a run of the tile, 32 entries at a time. Lanes find their equals by
/// voting on the digit's bits, and count them in the warp's own counters. Thread `d` then looks after digit `d`.
class Sweep {
 public:
  Sweep(Builder& builder, const Entries& input, const SweepPlan& plan, const SweepState& state, const Expr& pass,
        const Expr& slot)
      : T(builder),
        input_(input),
        state_(state),
        shape_(plan.tile),
        warps_(shape_.threads / warp_size),
        pass_(pass),
        slot_(slot),
        tile_(plan.tile_at(slot)),
        first_(T.let(tile_.start + tile_.number * shape_.size(), "first")),
        left_(T.let(T.min(tile_.length - tile_.number * shape_.size(), shape_.size()), "left")),
        room_(T.alloc_shared({shape_.size()}, input.tag_dtype == u64 ? u64 : input.code.key_dtype(), "sorted")),
        counts_(T.alloc_shared({warps_, digit_count}, u32, "counts")),
        offsets_(T.alloc_shared({digit_count}, u32, "offsets")),
        sum_(T, shape_.threads) {
    // The data decide which banks are hit, so a swizzle would only cost instructions.
    for (const Region& shared : {room_, counts_, offsets_}) T.annotate_layout(shared, Swizzle{});
  }

  void run(const EntryWriter& output, bool has_next_pass) const {
    T.If(!tile_.exists, [&] { T.Continue(); });
    const Region sorted_keys = viewed_as(input_.code.key_dtype());
    for (auto thread : T.Threads()) {
      const Region keys = load(thread, input_.code.key_dtype(), &Entries::key_if);
      const Region slots = rank_in_warp(thread, keys);
      T.sync_threads();
      const auto [count, first] = turn_counts_into_slots(thread);
      const Expr base = first_of_digit(thread, count);
      T.sync_threads();
      for (auto i : T.Unroll(shape_.items)) slots(i) += counts_(thread / warp_size, digit_of(keys(i)));
      for (auto i : T.Unroll(shape_.items)) sorted_keys(slots(i)) = keys(i);
      T.If(thread < digit_count, [&] {
        offsets_(thread) = look_back(thread, count, base) - first;
        if (has_next_pass) state_.status(pass_ + 1, slot_, thread) = 0;
      });
      T.sync_threads();

      const Region positions = T.alloc_local({shape_.items}, u32, "positions");
      write(thread, positions, output.key, [&](const Expr& i, const Expr& slot) {
        const Expr key = T.let(sorted_keys(slot), "key");
        positions(i) = offsets_(digit_of(key)) + T.cast(slot, u32);
        return key;
      });
      if (input_.tag_dtype) {
        // They are loaded only now, so that two blocks' registers fit a multiprocessor.
        const Region tags = load(thread, *input_.tag_dtype, &Entries::tag_if);
        const Region sorted_tags = viewed_as(*input_.tag_dtype);
        T.sync_threads();
        for (auto i : T.Unroll(shape_.items)) sorted_tags(slots(i)) = tags(i);
        T.sync_threads();
        write(thread, positions, output.tag,
              [&](const Expr&, const Expr& slot) { return T.let(sorted_tags(slot), "tag"); });
      }
    }
  }

 private:
  Region viewed_as(DType dtype) const {
    return T.view(room_(slice(0, shape_.size() * size_of(dtype) / size_of(room_.dtype()))), {shape_.size()}, dtype);
  }
  Expr digit_of(const Expr& key) const { return input_.code.digit_of(key, pass_ * sweep_bits, sweep_bits); }

  void for_each_slot(const Expr& thread, Callback<void(Expr, Expr)> visit) const {
    for (auto i : T.Unroll(shape_.items)) visit(i, i * shape_.threads + thread);
  }

  /// Traces `body` for a full tile, which needs no guards, and for any other.
  void if_full(Callback<void(bool)> body) const {
    T.If(left_ == shape_.size() && first_ + shape_.size() <= input_.length, [&] { body(true); }).Else([&] {
      body(false);
    });
  }

  void write(const Expr& thread, const Region& positions, const EntryWriter::Writer& output,
             Callback<Expr(Expr, Expr)> value) const {
    if_full([&](bool is_full) {
      for_each_slot(thread, [&](const Expr& i, const Expr& slot) {
        choose(T, {{is_full || slot < left_, [&] {
                      const Expr written = value(i, slot);
                      output(tile_.line, tile_.start + positions(i), written);
                    }}});
      });
    });
  }

  /// Places past the end hold the last key, and so stay last.
  Region load(const Expr& thread, DType dtype, decltype(&Entries::key_if) read) const {
    const Region own = T.alloc_local({shape_.items}, dtype, "own");
    if_full([&](bool is_full) {
      for (auto i : T.Unroll(shape_.items)) {
        const Expr slot = (thread / warp_size * shape_.items + i) * warp_size + thread % warp_size;
        own(i) = (input_.*read)(is_full || slot < left_, tile_.line, first_ + slot);
      }
    });
    return own;
  }

  /// By votes, because match.any takes a turn for each distinct value.
  Expr lanes_with_same(const Expr& digit) const {
    std::string text = "{ .reg .pred set; .reg .b32 votes;";
    for (int bit = 1; bit < digit_count; bit *= 2)
      text += fmt::format(
          " and.b32 votes, %1, {}; setp.ne.u32 set, votes, 0; vote.sync.ballot.b32 votes, set, 0xffffffff;"
          " @!set not.b32 votes, votes; and.b32 %0, %0, votes;",
          bit);
    Var lanes = T.alloc_var(u32, ~0U, "equals");
    T.ptx(text + " }", {lanes}, {digit});
    return lanes;
  }

  /// For each key, the entries before it in this warp that have its digit.
  Region rank_in_warp(const Expr& thread, const Region& keys) const {
    const Expr lane = T.let(T.cast(thread % warp_size, u32), "lane");
    const Expr warp = thread / warp_size;
    for (auto i : T.Unroll(digit_count / warp_size)) counts_(warp, i * warp_size + lane) = 0;
    const Region ranks = T.alloc_local({shape_.items}, u32, "ranks");
    const Expr earlier_lanes = T.let((1U << lane) - 1, "earlier_lanes");
    for (auto i : T.Unroll(shape_.items)) {
      const Expr digit = T.let(digit_of(keys(i)), "digit");
      const Expr equals = lanes_with_same(digit);
      const Expr before = T.let(T.popcount(equals & earlier_lanes), "before");
      const Expr leader = T.let(warp_size - 1 - T.clz(equals), "leader");
      Var counted = T.alloc_var(u32, 0, "counted");
      T.sync_warp();
      T.If(lane == leader, [&] { counted = T.atomic_add(counts_(warp, digit), before + 1); });
      ranks(i) = T.shuffle(counted, leader) + before;
    }
    return ranks;
  }

  /// Publishes the count of the thread's digit, and returns it with the digit's first slot.
  std::pair<Expr, Expr> turn_counts_into_slots(const Expr& thread) const {
    const Region counts = T.alloc_local({warps_}, u32, "of_warps");
    Var total = T.alloc_var(u32, 0, "total");
    for (auto warp : T.Unroll(warps_)) {
      counts(warp) = T.if_then_else(thread < digit_count, counts_(warp, thread), 0U);
      total += counts(warp);
    }
    T.If(thread < digit_count && tile_.number > 0,
         [&] { T.atomic_store(state_.status(pass_, slot_, thread), total + 1, unordered); });
    const Expr first = T.let(sum_.before(thread, total), "first");
    T.If(thread < digit_count, [&] {
      Var slot = T.alloc_var(u32, first, "slot");
      for (auto warp : T.Unroll(warps_)) counts_(warp, thread) = slot, slot += counts(warp);
    });
    return {T.let(total, "count"), first};
  }

  // A status is 0 until it is ready. Then it is one more than the tile's count, and later `inclusive()` more than the
  // place after the tile's last entry of that digit. The first tile's is only ever one more than that place.

  uint32_t inclusive() const { return shape_.size() + 2; }

  /// In the first tile, where the line's entries with the thread's digit start. That tile publishes at once.
  Expr first_of_digit(const Expr& thread, const Expr& count) const {
    Var base = T.alloc_var(u32, 0, "base");
    T.If(tile_.number == 0, [&] {
      T.sync_threads();
      base = sum_.before(
          thread,
          T.let(T.if_then_else(thread < digit_count, state_.count(tile_.histogram, pass_, thread), 0U), "in_line"));
      // A place at the very end is of use to nobody, and must not wrap to 0.
      T.If(thread < digit_count,
           [&] { T.atomic_store(state_.status(pass_, slot_, thread), T.max(base + count + 1, 1U), unordered); });
    });
    return base;
  }

  /// The place of the tile's first entry with that digit.
  Expr look_back(const Expr& digit, const Expr& count, const Expr& base) const {
    Var place = T.alloc_var(u32, base, "place");
    for (auto number : T.Serial(tile_.number - 1, -1, -1)) {
      const Expr slot = T.let(tile_.slot_of(number), "slot");
      Var status = T.alloc_var(u32, 0, "status");
      T.While([&] { return status == 0; },
              [&] { status = T.atomic_load(state_.status(pass_, slot, digit), unordered); });
      T.If(number > 0 && status >= inclusive(), [&] { place += status - inclusive(), T.Break(); });
      place += status - 1;
    }
    T.If(tile_.number > 0 && place + count <= UINT32_MAX - inclusive(),
         [&] { T.atomic_store(state_.status(pass_, slot_, digit), place + count + inclusive(), unordered); });
    return place;
  }

  Builder& T;
  const Entries& input_;
  const SweepState& state_;
  SortTile shape_;
  int warps_;
  Expr pass_;
  Expr slot_;
  SweptTile tile_;
  Expr first_;   ///< The position of the tile's first entry.
  Expr left_;    ///< The tile's entries.
  Region room_;  ///< For the keys, and then the tags.
  Region counts_;
  Region offsets_;  ///< What to add to an entry's slot in the sorted tile, for its position.
  BlockSum sum_;
};

}  // namespace

void onesweep(Builder& T, const SortJob& job, const SweepPlan& plan) {
  const Entries& input = job.input;
  const int passes = input.code.bits() / sweep_bits;
  const SweepState state(T, plan, passes);
  count_digits(T, input, plan, state, passes);
  const auto sweep = [&](const Entries& from, const EntryWriter& to, const Expr& pass, bool has_next_pass) {
    for ([[maybe_unused]] auto block : T.Kernel(plan.slots, {.threads = plan.tile.threads, .min_blocks = 2})) {
      // The clamp changes nothing, but lets the compiler index with 32 bits.
      const Expr slot = T.let(T.clamp(T.cast(T.atomic_add(state.ticket(pass), 1), i64), 0, plan.slots - 1), "slot");
      Sweep(T, from, plan, state, pass, slot).run(to, has_next_pass);
    }
  };
  if (passes == 1) return sweep(input, job.output, 0, false);
  const EntryBuffer buffer(T, input, std::min(passes - 1, 2), input.length);
  sweep(input, buffer.writer(0), 0, true);
  if (passes > 2) {
    for (auto pass : T.Serial(1, passes - 1))
      sweep(buffer.entries(T.let((pass + 1) % 2, "from"), input.length), buffer.writer(T.let(pass % 2, "to")), pass,
            true);
  }
  sweep(buffer.entries(0, input.length), job.output, passes - 1, false);
}

}  // namespace tilepp::ops
