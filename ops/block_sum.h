#pragma once

#include "ops/tiling.h"

namespace tilepp::ops {

/// For code in T.Threads: the sum of `value` over this lane and the earlier ones. It is right in the first `lanes`.
inline Var running_sum_in_warp(Builder& T, const Expr& lane, const Expr& value, int lanes = warp_size) {
  Var sum = T.alloc_var(value.dtype(), value, "sum");
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Expr earlier = T.shuffle_up(sum, distance);
    sum += T.if_then_else(lane >= distance, earlier, T.cast(0, value.dtype()));
  }
  return sum;
}

/// A sum of u32 values over a block's threads, for code in T.Threads.
class BlockSum {
 public:
  /// In the kernel.
  BlockSum(Builder& builder, int threads)
      : T(builder), warps_(threads / warp_size), warp_sums_(T.alloc_shared({warps_}, u32, "warp_sums")) {}

  /// The sum of `value` over the earlier threads. All threads take part, and a barrier must pass before the next call.
  Expr before(const Expr& thread, const Expr& value) const {
    const Expr lane = thread % warp_size;
    Var sum = running_sum_in_warp(T, lane, T.cast(value, u32));
    T.If(lane == warp_size - 1, [&] { warp_sums_(thread / warp_size) = sum; });
    T.sync_threads();
    for (auto warp : T.Unroll(warps_ - 1)) {
      const Expr earlier = T.let(warp_sums_(warp), "earlier");
      sum += T.if_then_else(warp < thread / warp_size, earlier, 0U);
    }
    return sum - value;
  }

 private:
  Builder& T;
  int warps_;
  Region warp_sums_;
};

}  // namespace tilepp::ops
