#include "ops/tile_sorter.h"

#include <algorithm>

#include "ops/monoid.h"

namespace tilepp::ops {
namespace {

constexpr int counter_rows = 1 << (TileSorter::digit_bits - 1);
/// With a row of zeros, which makes a thread's share of the scan odd.
constexpr int padded_rows = counter_rows + 1;

}  // namespace

TileSorter::TileSorter(Builder& builder, const std::vector<DType>& dtypes, int threads)
    : T(builder), threads_(threads), sum_(T, threads) {
  int words = 0;
  for (const DType dtype : dtypes) words += size_of(dtype) / 4;
  items_ = items_for(4 * words);
  const Region room = T.alloc_shared({threads * std::max(padded_rows, words * items_) / 2}, u64, "entries");
  T.annotate_layout(room, Swizzle{});
  counters_ = T.view(room(slice(0, threads * padded_rows / 2)), {threads * padded_rows}, u32);
  int start = 0;
  for (const DType dtype : dtypes) {
    const int length = size() * size_of(dtype) / 8;
    entries.push_back(T.view(room(slice(start, length)), {size()}, dtype));
    start += length;
  }
}

Regions TileSorter::allocate_own() const {
  Regions own;
  for (const Region& shared : entries) own.push_back(T.alloc_local({items_}, shared.dtype(), "own"));
  return own;
}

void TileSorter::load(const Expr& thread, Callback<Values(Expr)> entry) const {
  const Regions own = allocate_own();
  for (auto i : T.Unroll(items_)) store_at(own, {i}, entry(i * threads_ + thread));
  for (auto i : T.Unroll(items_)) store_at(entries, {i * threads_ + thread}, elements_at(own, {i}));
}

void TileSorter::for_each_slot(const Expr& thread, Callback<void(Expr)> visit) const {
  for (auto i : T.Unroll(items_)) visit(i * threads_ + thread);
}

void TileSorter::sort(const Expr& thread, Callback<Expr(const Values&)> digit_of) const {
  const Regions own = allocate_own();
  for (auto i : T.Unroll(items_)) store_at(own, {i}, elements_at(entries, {thread * items_ + i}));
  T.sync_threads();
  for (auto row : T.Unroll(padded_rows)) counters_(row * threads_ + thread) = 0;
  const Region halves = T.view(counters_, {2 * threads_ * padded_rows}, u16);
  const Region counter_of = T.alloc_local({items_}, u32, "counter_of");
  const Region slots = T.alloc_local({items_}, u32, "slots");
  for (auto i : T.Unroll(items_)) {
    const Expr digit = T.let(digit_of(elements_at(own, {i})), "digit");
    counter_of(i) = (digit % counter_rows * threads_ + T.cast(thread, u32)) * 2 + digit / counter_rows;
    slots(i) = halves(counter_of(i));
    halves(counter_of(i)) = slots(i) + 1;
  }
  T.sync_threads();

  Var count = T.alloc_var(u32, 0, "count");
  for (auto i : T.Unroll(padded_rows)) count += counters_(thread * padded_rows + i);
  const Expr before = sum_.before(thread, count);
  // The upper halves count the later digits, which follow all of the lower halves'.
  Var first = T.alloc_var(u32, before + (sum_.total() << 16), "first");
  for (auto i : T.Unroll(padded_rows)) {
    const Expr pair = counters_(thread * padded_rows + i);
    counters_(thread * padded_rows + i) = first;
    first += pair;
  }
  T.sync_threads();

  for (auto i : T.Unroll(items_)) slots(i) += halves(counter_of(i));
  T.sync_threads();
  for (auto i : T.Unroll(items_)) store_at(entries, {slots(i)}, elements_at(own, {i}));
  T.sync_threads();
}

}  // namespace tilepp::ops
