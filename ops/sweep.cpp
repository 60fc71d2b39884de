#include "ops/sweep.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/block_sum.h"
#include "ops/copy.h"

namespace tilepp::ops {
namespace {

constexpr AtomicOptions unordered{.order = MemoryOrder::relaxed};

/// Traces `body` for a full tile, which needs no guards, and for any other.
void by_fullness(Builder& T, const Expr& left, int size, Callback<void(bool is_full)> body) {
  T.If(left == size, [&] { body(true); }).Else([&] { body(false); });
}

}  // namespace

/// A block's work in one pass. Each warp holds a part of the tile, 32 entries at a time. Lanes find their equals by
/// voting on the digit's bits, and count them in the warp's own counters. Thread `d` then looks after digit `d`.
class Sweeper::Tile {
 public:
  Tile(const Sweeper& sweeper, const SweptTile& tile, const Expr& pass)
      : T(sweeper.T),
        sweeper_(sweeper),
        input_(sweeper.job_.input),
        shape_(sweeper.tile_),
        warps_(shape_.threads / warp_size),
        pass_(pass),
        tile_(tile),
        first_(sweeper.first_of(tile)),
        left_(sweeper.length_of(tile)),
        sorted_keys_(allocate({shape_.size()}, input_.code.key_dtype(), "sorted_keys")),
        sorted_tags_(input_.tag_dtype ? allocate({shape_.size()}, *input_.tag_dtype, "sorted_tags") : Region()),
        counts_(allocate({warps_, digit_count}, u32, "counts")),
        offsets_(allocate({digit_count}, u32, "offsets")),
        sum_(T, shape_.threads) {}

  void run() const {
    for (auto thread : T.Threads()) {
      const Region keys = load(thread, input_.code.key_dtype(), &Entries::key_if);
      const Region slots = rank_in_warp(thread, keys);
      T.sync_threads();
      const auto [count, first] = turn_counts_into_slots(thread);
      const Expr base = first_of_digit(thread, count);
      T.sync_threads();
      for (auto i : T.Unroll(shape_.items))
        slots(i) = slots(i) / digit_count + counts_(thread / warp_size, slots(i) % digit_count);
      for (auto i : T.Unroll(shape_.items)) sorted_keys_(slots(i)) = keys(i);
      // The tags take the keys' registers, and arrive during the look-back.
      const Region tags = input_.tag_dtype ? load(thread, *input_.tag_dtype, &Entries::tag_if) : Region();
      T.If(thread < digit_count, [&] {
        offsets_(thread) = look_back(thread, count, base) - first;
        T.If(!is_last(), [&] { sweeper_.status(pass_ + 1, tile_.slot, thread) = 0; });
      });
      if (input_.tag_dtype)
        for (auto i : T.Unroll(shape_.items)) sorted_tags_(slots(i)) = tags(i);
      T.sync_threads();
      choose(T, {{is_last(), [&] { write(thread, sweeper_.job_.output); }},
                 {true, [&] { write(thread, sweeper_.buffer_.writer(pass_ % 2)); }}});
    }
  }

 private:
  /// The data decide which banks are hit, so a swizzle would only cost instructions.
  Region allocate(const Extents& shape, DType dtype, const char* name) const {
    const Region shared = T.alloc_shared(shape, dtype, name);
    T.annotate_layout(shared, Swizzle{});
    return shared;
  }
  Expr is_last() const { return pass_ == sweeper_.passes_ - 1; }
  Expr digit_of(const Expr& key) const { return input_.code.digit_of(key, pass_ * digit_bits, digit_bits); }

  void write(const Expr& thread, const EntryWriter& output) const {
    by_fullness(T, left_, shape_.size(), [&](bool is_full) {
      for (auto i : T.Unroll(shape_.items)) {
        const Expr slot = i * shape_.threads + thread;
        choose(T, {{is_full || slot < left_, [&] {
                      const Expr key = T.let(sorted_keys_(slot), "key");
                      const Expr position =
                          tile_.run.start + T.let(offsets_(digit_of(key)) + T.cast(slot, u32), "position");
                      output.key(tile_.run.line, position, key);
                      if (input_.tag_dtype) output.tag(tile_.run.line, position, T.let(sorted_tags_(slot), "tag"));
                    }}});
      }
    });
  }

  /// Places past the end hold the last key, and so stay last.
  Region load(const Expr& thread, DType dtype, decltype(&Entries::key_if) read) const {
    const Region own = T.alloc_local({shape_.items}, dtype, "own");
    const auto from = [&](const Entries& entries) {
      by_fullness(T, left_, shape_.size(), [&](bool is_full) {
        for (auto i : T.Unroll(shape_.items)) {
          const Expr slot = (thread / warp_size * shape_.items + i) * warp_size + thread % warp_size;
          own(i) = (entries.*read)(is_full || slot < left_, tile_.run.line, first_ + slot);
        }
      });
    };
    choose(T, {{pass_ == 0, [&] { from(input_); }},
               {true, [&] { from(sweeper_.buffer_.entries((pass_ + 1) % 2, input_.length)); }}});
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

  /// For each key, the entries before it in this warp that have its digit. The digit lies below that, in the same word:
  /// ptxas would otherwise keep more registers for each entry.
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
      ranks(i) = (T.shuffle(counted, leader) + before) * digit_count + digit;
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
         [&] { T.atomic_store(sweeper_.status(pass_, tile_.slot, thread), total + 1, unordered); });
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

  /// In the first tile, where the run's entries with the thread's digit start. That tile publishes at once.
  Expr first_of_digit(const Expr& thread, const Expr& count) const {
    Var base = T.alloc_var(u32, 0, "base");
    T.If(tile_.number == 0, [&] {
      T.sync_threads();
      base = sum_.before(
          thread,
          T.let(T.if_then_else(thread < digit_count, sweeper_.count(tile_.histogram, pass_, thread), 0U), "in_run"));
      // A place at the very end is of use to nobody, and must not wrap to 0.
      T.If(thread < digit_count,
           [&] { T.atomic_store(sweeper_.status(pass_, tile_.slot, thread), T.max(base + count + 1, 1U), unordered); });
    });
    return base;
  }

  /// The place of the tile's first entry with that digit.
  Expr look_back(const Expr& digit, const Expr& count, const Expr& base) const {
    Var place = T.alloc_var(u32, base, "place");
    for (auto number : T.Serial(tile_.number - 1, -1, -1)) {
      const Expr slot = tile_.slot - tile_.number + number;
      Var status = T.alloc_var(u32, 0, "status");
      T.While([&] { return status == 0; },
              [&] { status = T.atomic_load(sweeper_.status(pass_, slot, digit), unordered); });
      T.If(number > 0 && status >= inclusive(), [&] { place += status - inclusive(), T.Break(); });
      place += status - 1;
    }
    T.If(tile_.number > 0 && place + count <= UINT32_MAX - inclusive(),
         [&] { T.atomic_store(sweeper_.status(pass_, tile_.slot, digit), place + count + inclusive(), unordered); });
    return place;
  }

  Builder& T;
  const Sweeper& sweeper_;
  const Entries& input_;
  SortTile shape_;
  int warps_;
  Expr pass_;
  SweptTile tile_;
  Expr first_;  ///< The position of the tile's first entry.
  Expr left_;   ///< The tile's entries.
  Region sorted_keys_;
  Region sorted_tags_;
  Region counts_;
  Region offsets_;  ///< What to add to an entry's slot in the sorted tile, for its position.
  BlockSum sum_;
};

SortTile Sweeper::tile_for(const Entries& input, const Target& target) {
  constexpr int threads = 384;
  constexpr int other_shared_bytes = (threads / warp_size + 3) * digit_count * 4;
  const int by_registers = input.code.key_dtype() == u64 || input.tag_dtype == u64 ? 14 : 23;
  return {threads, std::min(by_registers, (target.max_shared_bytes / resident_blocks - other_shared_bytes) / threads /
                                              input.bytes())};
}

Sweeper::Sweeper(Builder& builder, const SortJob& job, const SortTile& tile, const Expr& histograms, const Expr& slots)
    : T(builder),
      job_(job),
      tile_(tile),
      passes_(job.input.code.bits() / digit_bits),
      slots_(slots),
      first_status_(T.let(1 + histograms * passes_, "first_status")),
      rows_(unguarded(T, T.alloc_global({T.let(first_status_ + std::min(passes_, 2) * slots, "rows"), digit_count}, u32,
                                        "sort_counts"))),
      buffer_(T, job.input, std::min(passes_ - 1, 2), job.input.length) {}

Expr Sweeper::first_of(const SweptTile& tile) const {
  return T.let(tile.run.start + tile.number * tile_.size(), "first");
}

Expr Sweeper::length_of(const SweptTile& tile) const {
  return T.let(T.min(tile.run.length - tile.number * tile_.size(), tile_.size()), "left");
}

Element Sweeper::count(const Expr& histogram, const Expr& pass, const Expr& digit) const {
  return rows_(1 + histogram * passes_ + pass, digit);
}

Element Sweeper::status(const Expr& pass, const Expr& slot, const Expr& digit) const {
  return rows_(first_status_ + pass % 2 * slots_ + slot, digit);
}

void Sweeper::clear() const {
  fill(T, T.view(rows_(slice(0, first_status_ + slots_), all), {(first_status_ + slots_) * digit_count}), 0);
}

void Sweeper::clear_histogram(const Expr& histogram) const {
  for (auto [pass, digit] : T.Parallel(passes_, digit_count)) count(histogram, pass, digit) = 0;
}

void Sweeper::clear_status(const Expr& slot) const {
  for (auto digit : T.Parallel(digit_count)) status(0, slot, digit) = 0;
}

Region Sweeper::allocate_counts() const {
  const Region counts = T.alloc_shared({passes_, digit_count}, u32, "counts");
  T.annotate_layout(counts, Swizzle{});
  T.clear(counts);
  return counts;
}

void Sweeper::count_digits(const SweptTile& tile, const Region& counts) const {
  const Entries& input = job_.input;
  const Expr first = first_of(tile);
  const Expr left = length_of(tile);
  for (auto thread : T.Threads()) {
    const auto count = [&](const Expr& key) {
      for (int pass = 0; pass < passes_; ++pass)
        T.atomic_add(counts(pass, input.code.digit_of(key, pass * digit_bits, digit_bits)), 1);
    };
    by_fullness(T, left, tile_.size(), [&](bool is_full) {
      const Region keys = T.alloc_local({tile_.items}, input.code.key_dtype(), "keys");
      const auto slot = [&](const Expr& i) { return i * tile_.threads + thread; };
      for (auto i : T.Unroll(tile_.items))
        keys(i) = input.key_if(is_full || slot(i) < left, tile.run.line, first + slot(i));
      for (auto i : T.Unroll(tile_.items)) choose(T, {{is_full || slot(i) < left, [&] { count(keys(i)); }}});
    });
  }
}

void Sweeper::add_to_histogram(const Region& counts, const Expr& histogram) const {
  for (auto thread : T.Threads()) {
    T.If(thread < digit_count, [&] {
      for (auto pass : T.Unroll(passes_)) {
        const Expr own = T.let(counts(pass, thread), "own");
        T.If(own > 0, [&] { T.atomic_add(count(histogram, pass, thread), own); });
      }
    });
  }
}

void Sweeper::sweep(const SweptTile& tile, const Expr& pass) const { Tile(*this, tile, pass).run(); }

}  // namespace tilepp::ops
