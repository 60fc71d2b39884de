#include "ops/digit_sorter.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ops/tiling.h"

namespace tilepp::ops {

DigitSorter::DigitSorter(Builder& builder, DType key_dtype, const SortTile& tile, const Expr& items)
    : keys(builder.alloc_shared({tile.size()}, key_dtype, "sorted_keys")),
      indices(builder.alloc_shared({tile.size()}, u32, "sorted_indices")),
      T(builder),
      tile_(tile),
      warps_(tile.threads / warp_size),
      items_(items),
      counts_(T.alloc_shared({warps_, digit_count}, u32, "counts")),
      warp_sums_(T.alloc_shared({warps_}, u32, "warp_sums")) {
  // The data decide which banks are hit, so a swizzle would only cost instructions.
  for (const Region& shared : {keys, indices, counts_}) T.annotate_layout(shared, Swizzle{});
}

void DigitSorter::enter(const Expr& thread) {
  thread_ = thread;
  lane_ = thread % warp_size;
  warp_ = thread / warp_size;
  own_keys_ = T.alloc_local({tile_.items}, keys.dtype(), "keys");
  own_indices_ = T.alloc_local({tile_.items}, u32, "indices");
}

void DigitSorter::for_each_item(Callback<void(Expr)> visit) const {
  for (auto item : T.Unroll(tile_.items)) T.If(item < items_, [&] { visit(item); });
}

void DigitSorter::for_each_slot(Callback<void(Expr)> visit) const {
  for_each_item([&](const Expr& item) { visit(item * tile_.threads + thread_); });
}

void DigitSorter::load(Callback<Expr(Expr)> key, Callback<Expr(Expr)> index) const {
  for_each_item([&](const Expr& item) {
    const Expr slot = (warp_ * items_ + item) * warp_size + lane_;
    own_keys_(item) = key(slot);
    own_indices_(item) = index(slot);
  });
}

/// By votes, because match.any takes a turn for each distinct value.
Expr DigitSorter::lanes_with_same(const Expr& digit) const {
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

Region DigitSorter::rank_in_warp(const Expr& shift) const {
  for (auto i : T.Unroll(digit_count / warp_size)) counts_(warp_, i * warp_size + lane_) = 0;
  const Region ranks = T.alloc_local({tile_.items}, u32, "ranks");
  const Expr earlier_lanes = T.let((1U << lane_) - 1, "earlier_lanes");
  for_each_item([&](const Expr& item) {
    const Expr digit = T.let(digit_of(own_keys_(item), shift), "digit");
    const Expr equals = lanes_with_same(digit);
    T.sync_warp();
    const Expr rank = T.let(counts_(warp_, digit) + T.cast(T.popcount(equals & earlier_lanes), u32), "rank");
    T.sync_warp();
    T.If(equals >> lane_ == 1, [&] { counts_(warp_, digit) = rank + 1; });
    ranks(item) = rank;
  });
  return ranks;
}

Expr DigitSorter::sum_before(const Expr& value, int threads) const {
  Var sum = T.alloc_var(u32, value, "sum");
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const Expr earlier = T.shuffle_up(sum, distance);
    sum += T.if_then_else(lane_ >= distance, earlier, 0U);
  }
  T.If(lane_ == warp_size - 1, [&] { warp_sums_(warp_) = sum; });
  T.sync_threads();
  for (auto warp : T.Unroll(threads / warp_size - 1)) sum += T.if_then_else(warp < warp_, warp_sums_(warp), 0U);
  return sum - value;
}

void DigitSorter::turn_counts_into_slots(Callback<void(Expr, Expr)> on_digit) const {
  const int owners = std::min(static_cast<int>(std::bit_floor(static_cast<unsigned>(tile_.threads))), digit_count);
  const auto for_each_own_digit = [&](Callback<void(Expr)> visit) {
    T.If(thread_ < owners, [&] {
      for (auto i : T.Unroll(digit_count / owners)) visit(thread_ * (digit_count / owners) + i);
    });
  };
  Var total = T.alloc_var(u32, 0, "total");
  for_each_own_digit([&](const Expr& digit) {
    for (auto warp : T.Unroll(warps_)) total += counts_(warp, digit);
  });
  Var slot = T.alloc_var(u32, sum_before(total, owners), "slot");
  for_each_own_digit([&](const Expr& digit) {
    on_digit(digit, slot);
    for (auto warp : T.Unroll(warps_)) {
      const Expr count = counts_(warp, digit);
      counts_(warp, digit) = slot;
      slot += count;
    }
  });
}

void DigitSorter::sort(const Expr& shift, Callback<void(Expr, Expr)> on_digit) const {
  const Region ranks = rank_in_warp(shift);
  T.sync_threads();
  turn_counts_into_slots(on_digit);
  T.sync_threads();
  for_each_item([&](const Expr& item) { ranks(item) += counts_(warp_, digit_of(own_keys_(item), shift)); });
  for_each_item([&](const Expr& item) {
    keys(ranks(item)) = own_keys_(item);
    indices(ranks(item)) = own_indices_(item);
  });
  T.sync_threads();
}

}  // namespace tilepp::ops
