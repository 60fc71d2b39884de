#pragma once

// The library's operations, on vectors of any length. Each source of words has a stride of its own.

#include <tilepp/dsl.h>

namespace tilepp::test {

inline Region stepped_input(Builder& T, const Expr& length) {
  return T.input("x", {length}, i32, {.strides = {T.dynamic("step")}});
}

inline Program total() {
  Builder T("total");
  const Region x = stepped_input(T, T.dynamic("n"));
  T.reduce_sum(x, T.output("sum", {1}, i64));
  return T.finish();
}

/// y[i] = gates[i] * y[i - 1] + x[i], modulo 2^32.
inline Program recurrence() {
  Builder T("recurrence");
  const Expr n = T.dynamic("n");
  const Region x = stepped_input(T, n);
  const Region gates = T.input("gates", {n}, i32);
  const Region y = T.output("y", {n}, i32);
  T.scan(T.zip(gates, x), T.zip(T.alloc_global({n}, i32, "products"), y), [](const auto& left, const auto& right) {
    const auto [gate, sum] = left;
    const auto [next_gate, next] = right;
    return Builder::tuple(gate * next_gate, sum * next_gate + next);
  });
  return T.finish();
}

inline Program segment_sums() {
  Builder T("segment_sums");
  const Region x = stepped_input(T, T.dynamic("n"));
  const Expr segments = T.dynamic("segments");
  const Region offsets = T.input("offsets", {segments + 1}, i32);
  T.reduce_sum(T.segments(x, offsets), T.output("sums", {segments}, i32));
  return T.finish();
}

inline Program odd_ones() {
  Builder T("odd_ones");
  const Region x = stepped_input(T, T.dynamic("n"));
  const Region kept = T.inout("kept", {T.dynamic("room")}, i32);
  T.select(x, [](Expr value) { return (value & 1) != 0; }, kept, T.output("count", {1}, i64));
  return T.finish();
}

inline Program by_segments() {
  Builder T("by_segments");
  const Expr n = T.dynamic("n");
  const Region x = stepped_input(T, n);
  const Region offsets = T.input("offsets", {T.dynamic("bounds")}, i32);
  T.cumsum(T.segments(x, offsets), T.output("sums", {n}, i32));
  T.sort(T.segments(x, offsets), T.output("sorted", {n}, i32));
  return T.finish();
}

/// Sorts `x` by `keys`, and finds where each key's run starts.
inline Program group_by() {
  Builder T("group_by");
  const Expr n = T.dynamic("n");
  const Region x = stepped_input(T, n);
  const Region keys = T.input("keys", {n}, u8);
  const Region y = T.output("y", {n}, i32);
  const Region offsets = T.inout("offsets", {257}, i32);
  const Region sorted = T.alloc_global({n}, u8, "sorted");
  T.sort(T.zip(keys, x), T.zip(sorted, y));
  T.unique(sorted, T.alloc_global({256}, u8, "distinct"), offsets, T.output("count", {1}, i64));
  return T.finish();
}

inline Program requantize() {
  Builder T("requantize");
  const Expr n = T.dynamic("n");
  const Region x = T.input("x", {n}, i4);
  T.copy(x, T.output("y", {n}, f4e2m1));
  return T.finish();
}

}  // namespace tilepp::test
