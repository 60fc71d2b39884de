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
    : T(builder), dtypes_(dtypes), threads_(threads), sum_(T, threads) {
  int words = 0;
  for (const DType dtype : dtypes) words += size_of(dtype) / 4;
  items_ = items_for(4 * words);
  const Region room = T.alloc_shared({threads * std::max(padded_rows, words * items_) / 2}, u64, "entries");
  T.annotate_layout(room, Swizzle{});
  counters_ = T.view(room(slice(0, threads * padded_rows / 2)), {threads * padded_rows}, u32);
  int start = 0;
  for (const DType dtype : dtypes == std::vector{u32, u32} ? std::vector{u64} : dtypes) {
    const int length = size() * size_of(dtype) / 8;
    words_.push_back(T.view(room(slice(start, length)), {size()}, dtype));
    start += length;
  }
}

Regions TileSorter::allocate_own() const {
  Regions own;
  for (const DType dtype : dtypes_) own.push_back(T.alloc_local({items_}, dtype, "own"));
  return own;
}

Values TileSorter::entry_at(const Expr& slot) const {
  if (words_.size() == dtypes_.size()) return elements_at(words_, {slot});
  const Expr word = T.let(words_[0](slot), "entry");
  return {T.cast(word, u32), T.cast(word >> 32, u32)};
}

void TileSorter::store(const Expr& slot, const Values& entry) const {
  store_at(words_, {slot},
           words_.size() == dtypes_.size() ? entry : Values{T.cast(entry[1], u64) << 32 | T.cast(entry[0], u64)});
}

void TileSorter::load(const Expr& thread, Callback<Values(Expr)> entry) const {
  const Regions own = allocate_own();
  for (auto i : T.Unroll(items_)) store_at(own, {i}, entry(i * threads_ + thread));
  for (auto i : T.Unroll(items_)) store(i * threads_ + thread, elements_at(own, {i}));
}

void TileSorter::for_each_slot(const Expr& thread, Callback<void(Expr, const Values&)> visit) const {
  for (auto i : T.Unroll(items_)) visit(i * threads_ + thread, entry_at(i * threads_ + thread));
}

void TileSorter::sort(const Expr& thread, Callback<Expr(const Values&)> digit_of) const {
  const Regions own = allocate_own();
  for (auto i : T.Unroll(items_)) store_at(own, {i}, entry_at(thread * items_ + i));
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
  for (auto i : T.Unroll(items_)) store(slots(i), elements_at(own, {i}));
  T.sync_threads();
}

}  // namespace tilepp::ops
