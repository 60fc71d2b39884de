#include "ops/sweep.h"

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

/// A block's work in one pass. Thread `d` looks after digit `d`.
class Sweeper::Tile {
 public:
  Tile(const Sweeper& sweeper, const SweptTile& tile, const Expr& pass, const Region& room)
      : T(sweeper.T),
        sweeper_(sweeper),
        input_(sweeper.job_.input),
        shape_(sweeper.tile_),
        pass_(pass),
        tile_(tile),
        first_(sweeper.first_of(tile)),
        left_(sweeper.length_of(tile)),
        sorter_(T, input_, shape_, digit_bits, room),
        offsets_(T.alloc_shared({digit_count}, u32, "offsets")),
        sum_(T, shape_.threads) {
    T.annotate_layout(offsets_, Swizzle{});
  }

  void run() const {
    for (auto thread : T.Threads()) {
      choose(T, {{pass_ == 0, [&] { load(thread, input_); }},
                 {true, [&] { load(thread, sweeper_.buffer_.entries((pass_ + 1) % 2, input_.length)); }}});
      T.sync_threads();
      Var base = T.alloc_var(u32, 0, "base");
      const DigitGroup group =
          sorter_.sort(thread, pass_ * digit_bits, [&](const Expr& count) { base = publish(thread, count); });
      T.If(thread < digit_count, [&] {
        offsets_(thread) = look_back(thread, group.count, base) - group.first_slot;
        T.If(!is_last(), [&] { sweeper_.status(pass_ + 1, tile_.slot, thread) = 0; });
      });
      T.sync_threads();
      choose(T, {{is_last(), [&] { write(thread, sweeper_.job_.output); }},
                 {true, [&] { write(thread, sweeper_.buffer_.writer(pass_ % 2)); }}});
    }
  }

 private:
  Expr is_last() const { return pass_ == sweeper_.passes_ - 1; }

  void load(const Expr& thread, const Entries& entries) const {
    by_fullness(T, left_, shape_.size(), [&](bool is_full) {
      sorter_.load(thread, entries, tile_.run.line, first_, [&](const Expr& slot) { return is_full || slot < left_; });
    });
  }

  void write(const Expr& thread, const EntryWriter& output) const {
    const auto write_slot = [&](const Expr& slot) {
      const Values entry = sorter_.entry_at(slot);
      const Expr digit = input_.code.digit_of(entry[0], pass_ * digit_bits, digit_bits);
      const Expr position = tile_.run.start + T.let(offsets_(digit) + T.cast(slot, u32), "position");
      output.key(tile_.run.line, position, entry[0]);
      if (input_.tag_dtype) output.tag(tile_.run.line, position, entry[1]);
    };
    by_fullness(T, left_, shape_.size(), [&](bool is_full) {
      shape_.for_each_slot(T, thread, [&](const Expr&, const Expr& slot) {
        choose(T, {{is_full || slot < left_, [&] { write_slot(slot); }}});
      });
    });
  }

  // A status is 0 until it is ready. Then it is one more than the tile's count, and later `inclusive()` more than the
  // place after the tile's last entry of that digit. The first tile's is only ever one more than that place.

  uint32_t inclusive() const { return shape_.size() + 2; }

  /// Publishes the count of the thread's digit. The first tile returns where the run's entries with that digit start.
  Expr publish(const Expr& thread, const Expr& count) const {
    Var base = T.alloc_var(u32, 0, "base");
    T.If(tile_.number == 0, [&] {
      const Element in_run = sweeper_.count(tile_.histogram, thread * sweeper_.passes_ + pass_);
      base = sum_.before(thread, T.let(T.if_then_else(thread < digit_count, in_run, 0U), "in_run"));
    });
    // A place at the very end is of use to nobody, and must not wrap to 0.
    T.If(thread < digit_count,
         [&] { T.atomic_store(sweeper_.status(pass_, tile_.slot, thread), T.max(base + count + 1, 1U), unordered); });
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
  Expr pass_;
  SweptTile tile_;
  Expr first_;  ///< The position of the tile's first entry.
  Expr left_;   ///< The tile's entries.
  TileSorter sorter_;
  Region offsets_;  ///< What to add to an entry's slot in the sorted tile, for its position.
  BlockSum sum_;
};

SortTile Sweeper::tile_for(const Entries& input, const Target& target) {
  // An export has one tile for all architectures, and the least of them has 99 KiB.
  const int room = std::min(target.max_shared_bytes / resident_blocks, 99 * 1024) - 3 * digit_count * 4;
  SortTile tile{digit_count, TileSorter::most_items(input)};
  while (TileSorter::shared_bytes(input, tile, digit_bits) > room) --tile.items;
  return tile;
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

Element Sweeper::count(const Expr& histogram, const Expr& number) const {
  return rows_(1 + histogram * passes_ + number / digit_count, number % digit_count);
}

Element Sweeper::status(const Expr& pass, const Expr& slot, const Expr& digit) const {
  return rows_(first_status_ + pass % 2 * slots_ + slot, digit);
}

void Sweeper::clear() const {
  fill(T, T.view(rows_(slice(0, first_status_ + slots_), all), {(first_status_ + slots_) * digit_count}), 0);
}

void Sweeper::clear_histogram(const Expr& histogram) const {
  for (auto number : T.Parallel(digit_count * passes_)) count(histogram, number) = 0;
}

void Sweeper::clear_status(const Expr& slot) const {
  for (auto digit : T.Parallel(digit_count)) status(0, slot, digit) = 0;
}

Region Sweeper::cleared_counts(const Region& room) const {
  const Region counts = TileSorter::counters_in(T, room, digit_bits);
  T.clear(counts);
  return counts;
}

void Sweeper::count_digits(const SweptTile& tile, const Region& counts) const {
  const Entries& input = job_.input;
  const Expr first = first_of(tile);
  const Expr left = length_of(tile);
  for (auto thread : T.Threads()) {
    // Neighbouring lanes take the passes in different orders, so that each lane has a bank to itself at every step.
    const Expr lane = T.cast(thread % warp_size, u32);
    const auto count = [&](const Expr& key) {
      for (int step = 0; step < passes_; ++step) {
        const Expr pass = (lane + step) % passes_;
        const Expr bank = pass * (warp_size / passes_) + lane / passes_;
        count_in_bank(T, counts(bank), input.code.digit_of(key, pass * digit_bits, digit_bits));
      }
    };
    by_fullness(T, left, tile_.size(), [&](bool is_full) {
      const Region keys = T.alloc_local({tile_.items + 1}, input.code.key_dtype(), "keys");
      tile_.for_each_slot(T, thread, [&](const Expr& item, const Expr& slot) {
        keys(item) = input.key_if(is_full || slot < left, tile.run.line, first + slot);
      });
      tile_.for_each_slot(T, thread, [&](const Expr& item, const Expr& slot) {
        choose(T, {{is_full || slot < left, [&] { count(keys(item)); }}});
      });
    });
  }
}

void Sweeper::add_to_histogram(const Region& counts, const Expr& histogram) const {
  constexpr int vector_length = 4;
  const int vectors = warp_size / passes_ / vector_length;
  for (auto thread : T.Threads()) {
    for (auto number : T.Serial(thread, digit_count * passes_, tile_.threads)) {
      Var total = T.alloc_var(u32, 0, "total");
      for (auto step : T.Unroll(vectors)) {
        // Neighbouring digits start at different vectors, to stay in different banks.
        const Expr first = (number * vectors + (number / passes_ + step) % vectors) * vector_length;
        const Region part = T.alloc_local({vector_length}, u32, "part");
        for (auto k : T.Unroll(vector_length)) part(k) = counts(first + k);
        for (auto k : T.Unroll(vector_length)) total += part(k);
      }
      T.If(total > 0, [&] { T.atomic_add(count(histogram, number), total); });
    }
  }
}

void Sweeper::sweep(const SweptTile& tile, const Expr& pass, const Region& room) const {
  Tile(*this, tile, pass, room).run();
}

}  // namespace tilepp::ops
