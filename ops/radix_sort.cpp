// Radix sorts, from the least significant digit up. Places past a line's end hold the last key, and so stay last.

#include "ops/digit_sorter.h"
#include "ops/scan.h"
#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

/// One digit's pass over lines of many tiles.
class RadixPass {
 public:
  RadixPass(Builder& builder, const Entries& input, const SortTile& tile)
      : T(builder),
        tile_(tile),
        tiles_(T.let(T.ceildiv(input.length, tile.size()), "tiles")),
        places_(T.alloc_global({input.lines, tiles_ * digit_count}, u32, "sort_places")) {}

  void count(const Entries& input, const Expr& shift) const {
    for (auto block : T.Kernel(input.lines * tiles_, {.threads = tile_.threads})) {
      const Expr line = T.let(block / tiles_, "line");
      const Expr tile = T.let(block % tiles_, "tile");
      const Region keys = T.alloc_fragment({tile_.size()}, input.key_dtype(), "keys");
      const Region counts = T.alloc_shared({digit_count}, u32, "counts");
      for (auto i : T.Parallel(tile_.size())) keys(i) = input.key(line, tile * tile_.size() + i);
      T.clear(counts);
      for (auto i : T.Parallel(tile_.size())) T.atomic_add(counts(digit_of(keys(i), shift)), 1);
      for (auto digit : T.Parallel(digit_count)) place(line, digit, tile) = counts(digit);
    }
  }

  void turn_counts_into_places() const {
    scan_long_rows(T, {places_, places_, 1, {ir::Combiner::Kind::sum, u32}, false, true});
  }

  void move(const Entries& input, const EntryWriter& output, const Expr& shift) const {
    for (auto block : T.Kernel(input.lines * tiles_, {.threads = tile_.threads})) {
      const Expr line = T.let(block / tiles_, "line");
      const Expr tile = T.let(block % tiles_, "tile");
      const Expr start = tile * tile_.size();
      DigitSorter sorter(T, input.key_dtype(), tile_, tile_.items);
      // What to add to an entry's slot in the sorted tile, for its position in the line.
      const Region offsets = T.alloc_shared({digit_count}, u32, "offsets");
      for (auto thread : T.Threads()) {
        sorter.enter(thread);
        // Thread `d` is the one that hears of digit `d`, and reads its place early.
        const Expr own_place = T.let(T.if_then_else(thread < digit_count, place(line, thread, tile), 0U), "place");
        sorter.load([&](const Expr& slot) { return input.key(line, start + slot); },
                    [&](const Expr& slot) { return input.index(line, start + slot); });
        sorter.sort(shift, [&](const Expr& digit, const Expr& first) { offsets(digit) = own_place - first; });
        sorter.for_each_slot([&](const Expr& slot) {
          const Expr key = sorter.keys(slot);
          const Expr position = T.let(offsets(digit_of(key, shift)) + T.cast(slot, u32), "position");
          T.If(start + slot < input.length, [&] { output(line, position, key, sorter.indices(slot)); });
        });
      }
    }
  }

 private:
  Element place(const Expr& line, const Expr& digit, const Expr& tile) const {
    return places_(line, digit * tiles_ + tile);
  }

  Builder& T;
  SortTile tile_;
  Expr tiles_;
  Region places_;  ///< For each digit and tile: how many entries there are, and then where the first one goes.
};

}  // namespace

void sort_within_blocks(Builder& T, const SortJob& job, const SortTile& tile) {
  const Entries& input = job.input;
  const Expr items = T.let(T.ceildiv(input.length, tile.threads), "items");
  for (auto line : T.Kernel(input.lines, {.threads = tile.threads})) {
    DigitSorter sorter(T, input.key_dtype(), tile, items);
    for (auto thread : T.Threads()) {
      sorter.enter(thread);
      sorter.load([&](const Expr& slot) { return input.key(line, slot); },
                  [&](const Expr& slot) { return input.index(line, slot); });
      for (auto pass : T.Serial(input.key_bytes)) {
        T.If(pass > 0, [&] { sorter.load(sorter.keys, sorter.indices); });
        sorter.sort(pass * digit_bits, [](const Expr&, const Expr&) {});
      }
      sorter.for_each_slot([&](const Expr& slot) { job.output(line, slot, sorter.keys(slot), sorter.indices(slot)); });
    }
  }
}

void sort_across_blocks(Builder& T, const SortJob& job, const SortTile& tile) {
  const Entries& input = job.input;
  const int passes = input.key_bytes;
  const RadixPass radix(T, input, tile);
  if (passes == 1) {
    radix.count(input, 0);
    radix.turn_counts_into_places();
    return radix.move(input, job.output, 0);
  }
  const EntryBuffer buffer(T, input, std::min(passes - 1, 2), input.length);
  for (auto pass : T.Serial(passes)) {
    const Expr shift = T.let(pass * digit_bits, "shift");
    const Entries moved = buffer.entries(T.let((pass + 1) % 2, "from"), input.length);
    const EntryWriter next = buffer.writer(T.let(pass % 2, "to"));
    choose(T, {{pass == 0, [&] { radix.count(input, 0); }}, {true, [&] { radix.count(moved, shift); }}});
    radix.turn_counts_into_places();
    choose(T, {{pass == 0, [&] { radix.move(input, next, 0); }},
               {passes > 2 && pass < passes - 1, [&] { radix.move(moved, next, shift); }},
               {true, [&] { radix.move(moved, job.output, (passes - 1) * digit_bits); }}});
  }
}

}  // namespace tilepp::ops
