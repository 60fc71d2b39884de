#include "ops/radix_ranker.h"

namespace tilepp::ops {
namespace {

constexpr int vector_length = 4;
constexpr int vectors_in_row = warp_size / vector_length;

}  // namespace

// In PTX, because NVRTC takes twice the instructions for the address, and works it out again where it is next used.
Expr count_in_bank(Builder& T, const Element& first_counter, const Expr& digit) {
  Var counter = T.alloc_var(u32, 0, "counter");
  T.ptx("mad.lo.u32 %0, %1, 128, %2; red.shared.add.u32 [%0], 1;", {counter}, {digit, T.address_of(first_counter)});
  return counter;
}

RadixRanker::RadixRanker(Builder& builder, int threads, int digit_bits, Region counters)
    : T(builder), threads_(threads), digits_(1 << digit_bits), counters_(std::move(counters)), sum_(T, threads) {}

void RadixRanker::clear(const Expr& thread) const {
  for (auto i : T.Unroll(digits_ * vectors_in_row / threads_))
    for (auto k : T.Unroll(vector_length)) counters_((i * threads_ + thread) * vector_length + k) = 0;
}

Expr RadixRanker::count(const Expr& thread, const Expr& digit) const {
  return count_in_bank(T, counters_(T.cast(thread, u32) % warp_size), digit);
}

DigitGroup RadixRanker::scan(const Expr& thread) const {
  // A thread walks its digit's row. Neighbours start at different vectors and wrap round, to stay in different banks.
  const Expr start = T.cast(thread, u32) % vectors_in_row;
  const auto counter = [&](const Expr& step, const Expr& k) {
    return counters_(thread * warp_size + (start + T.cast(step, u32)) % vectors_in_row * vector_length + k);
  };
  const auto ends_row = [&](const Expr& step) { return start + step == vectors_in_row - 1; };

  const Region counts = T.alloc_local({vectors_in_row, vector_length}, u32, "counts");
  Var count = T.alloc_var(u32, 0, "count");
  Var from_start = T.alloc_var(u32, 0, "from_start");
  T.If(thread < digits_, [&] {
    for (auto step : T.Unroll(vectors_in_row)) {
      for (auto k : T.Unroll(vector_length)) counts(step, k) = counter(step, k);
      for (auto k : T.Unroll(vector_length)) count += counts(step, k);
      from_start = T.if_then_else(ends_row(step), count, from_start);
    }
  });
  const Expr first = T.let(sum_.before(thread, count), "first");
  T.If(thread < digits_, [&] {
    Var slot = T.alloc_var(u32, first + count - from_start, "slot");
    for (auto step : T.Unroll(vectors_in_row)) {
      const Region slots = T.alloc_local({vector_length}, u32, "slots");
      for (auto k : T.Unroll(vector_length)) slots(k) = slot, slot += counts(step, k);
      for (auto k : T.Unroll(vector_length)) counter(step, k) = slots(k);
      slot = T.if_then_else(ends_row(step), first, slot);
    }
  });
  return {first, T.let(count, "count")};
}

void RadixRanker::take_turns(const Expr& thread, Callback<void()> turn) const {
  rolled_loop(T, threads_ / warp_size, [&](const Expr& warp) {
    T.If(thread / warp_size == warp, [&] { turn(); });
    T.sync_threads();
  });
}

Expr RadixRanker::take_slot(const Expr& counter) const {
  Var slot = T.alloc_var(u32, 0, "slot");
  T.ptx("atom.shared.add.u32 %0, [%1], 1;", {slot}, {counter});
  return slot;
}

}  // namespace tilepp::ops
