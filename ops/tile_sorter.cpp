#include "ops/tile_sorter.h"

#include <algorithm>

#include "ops/monoid.h"

namespace tilepp::ops {
namespace {

void for_each_item(Builder& T, int items, const Expr& has_one_more, Callback<void(Expr item)> visit) {
  for (auto item : T.Unroll(items)) visit(item);
  T.If(has_one_more, [&] { visit(items); });
}

/// If a thread holds so many bytes of each entry, beside its slot and the 32 counts of the ranker's scan. More spill.
int most_items_holding(int bytes) { return bytes == 4 ? 35 : bytes == 8 ? 22 : bytes == 12 ? 15 : 12; }

/// Otherwise the tags stay in shared memory until the keys have moved.
bool holds_tags(const Entries& like, const SortTile& tile) { return tile.items <= most_items_holding(like.bytes()); }

int counter_bytes(int digit_bits) { return 4 * RadixRanker::counters_for(digit_bits); }

int start_of_tags(const Entries& like, const SortTile& tile, int digit_bits) {
  const int key_bytes = tile.size() * size_of(like.code.key_dtype());
  return holds_tags(like, tile) ? key_bytes : std::max(key_bytes, counter_bytes(digit_bits));
}

Region part_of(Builder& T, const Region& room, int first_byte, int length, DType dtype) {
  return T.view(room(slice(first_byte / 8, length * size_of(dtype) / 8)), {length}, dtype);
}

}  // namespace

void SortTile::for_each_slot(Builder& T, const Expr& thread, Callback<void(Expr, Expr)> visit) const {
  for_each_item(T, items, thread < warp_size, [&](const Expr& item) { visit(item, item * threads + thread); });
}

int TileSorter::most_items(const Entries& like) { return most_items_holding(size_of(like.code.key_dtype())); }

int TileSorter::shared_bytes(const Entries& like, const SortTile& tile, int digit_bits) {
  const int tag_bytes = like.tag_dtype ? tile.size() * size_of(*like.tag_dtype) : 0;
  return std::max(start_of_tags(like, tile, digit_bits) + tag_bytes, counter_bytes(digit_bits));
}

Region TileSorter::allocate_room(Builder& T, const Entries& like, const SortTile& tile, int digit_bits) {
  const Region room = T.alloc_shared({shared_bytes(like, tile, digit_bits) / 8}, u64, "entries");
  T.annotate_layout(room, Swizzle{});
  return room;
}

Region TileSorter::counters_in(Builder& T, const Region& room, int digit_bits) {
  return part_of(T, room, 0, RadixRanker::counters_for(digit_bits), u32);
}

TileSorter::TileSorter(Builder& builder, const Entries& like, const SortTile& tile, int digit_bits, const Region& room)
    : T(builder),
      like_(like),
      tile_(tile),
      digit_bits_(digit_bits),
      ranker_(T, tile.threads, digit_bits, counters_in(T, room, digit_bits)) {
  const bool packs = like.tag_dtype && like.bytes() == 8 && holds_tags(like, tile);
  words_ = {part_of(T, room, 0, tile.size(), packs ? u64 : like.code.key_dtype())};
  if (like.tag_dtype && !packs)
    words_.push_back(part_of(T, room, start_of_tags(like, tile, digit_bits), tile.size(), *like.tag_dtype));
}

Regions TileSorter::allocate_own(const Regions& words) const {
  Regions own;
  for (const Region& word : words) own.push_back(T.alloc_local({tile_.items + 1}, word.dtype(), "own"));
  return own;
}

Values TileSorter::words_of(const Values& entry) const {
  return words_.size() == entry.size() ? entry : Values{T.cast(entry[1], u64) << 32 | T.cast(entry[0], u64)};
}

Values TileSorter::entry_at(const Expr& slot) const {
  if (words_[0].dtype() == like_.code.key_dtype()) return elements_at(words_, {slot});
  const Expr word = T.let(words_[0](slot), "entry");
  return {T.cast(word, u32), T.cast(word >> 32, u32)};
}

void TileSorter::load(const Expr& thread, const Entries& entries, const Expr& line, const Expr& first,
                      Callback<Expr(Expr)> exists) const {
  // All loads are under way before the first is stored.
  const Regions own = allocate_own(words_);
  tile_.for_each_slot(T, thread, [&](const Expr& item, const Expr& slot) {
    Values entry = {entries.key_if(exists(slot), line, first + slot)};
    if (entries.tag_dtype) entry.push_back(entries.tag_if(exists(slot), line, first + slot));
    store_at(own, {item}, words_of(entry));
  });
  tile_.for_each_slot(T, thread,
                      [&](const Expr& item, const Expr& slot) { store_at(words_, {slot}, elements_at(own, {item})); });
}

DigitGroup TileSorter::sort(const Expr& thread, const Expr& shift, Callback<void(Expr)> on_counted) const {
  const auto for_each_own = [&](Callback<void(Expr item)> visit) {
    for_each_item(T, tile_.items, thread >= tile_.threads - warp_size, visit);
  };
  const Expr first = thread % warp_size * (tile_.size() / warp_size) + thread / warp_size * tile_.items;
  const auto gather = [&](const Regions& words) {
    const Regions own = allocate_own(words);
    for_each_own([&](const Expr& item) { store_at(own, {item}, elements_at(words, {first + item})); });
    T.sync_threads();
    return own;
  };
  // Each holds its entry's counter, and then its slot.
  const Region places = T.alloc_local({tile_.items + 1}, u32, "places");
  const auto scatter = [&](const Regions& own, const Regions& words) {
    for_each_own([&](const Expr& item) { store_at(words, {places(item)}, elements_at(own, {item})); });
  };

  const Regions held = holds_tags(like_, tile_) ? words_ : Regions{words_[0]};
  const Regions own = gather(held);
  ranker_.clear(thread);
  T.sync_threads();
  for_each_own([&](const Expr& item) {
    const Expr key = T.cast(own[0](item), like_.code.key_dtype());
    places(item) = ranker_.count(thread, like_.code.digit_of(key, shift, digit_bits_));
  });
  T.sync_threads();
  DigitGroup group = ranker_.scan(thread);
  on_counted(group.count);
  T.sync_threads();
  ranker_.take_turns(thread,
                     [&] { for_each_own([&](const Expr& item) { places(item) = ranker_.take_slot(places(item)); }); });
  scatter(own, held);
  if (held.size() < words_.size()) scatter(gather({words_[1]}), {words_[1]});
  return group;
}

}  // namespace tilepp::ops
