#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Linear attention that forgets. For each head, at each time t:
///
///     state = exp(log_decay(t)) * state + transpose(k(t)) * v(t);    out(t) = q(t) * state
///
/// A block takes a chunk of times at once. A running sum of `log_decay` gives the decay between any two of them, and
/// the rest is matrix products.
inline Program linear_attention(int depth, int chunk = 64, int stages = 2, const KernelOptions& hints = {}) {
  Builder T("linear_attention");
  auto heads = T.dynamic("heads");
  auto length = T.dynamic("length");
  auto q = T.input("q", {heads, length, depth}, f16);
  auto k = T.input("k", {heads, length, depth}, f16);
  auto v = T.input("v", {heads, length, depth}, f16);
  auto log_decay = T.input("log_decay", {heads, length}, f32);
  auto out = T.output("out", {heads, length, depth}, f16);
  for (auto head : T.Kernel(heads, hints)) {
    auto queries = T.alloc_shared({chunk, depth}, f16, "queries");
    auto keys = T.alloc_shared({chunk, depth}, f16, "keys");
    auto values = T.alloc_shared({chunk, depth}, f16, "values");
    auto faded_keys = T.alloc_shared({chunk, depth}, f16, "faded_keys");
    auto old_state = T.alloc_shared({depth, depth}, f16, "old_state");
    auto decay = T.alloc_shared({chunk}, f32, "decay");
    auto state = T.alloc_fragment({depth, depth}, f32, "state");
    auto scores = T.alloc_fragment({chunk, chunk}, f32, "scores");
    auto weights = T.alloc_fragment({chunk, chunk}, f16, "weights");
    auto sums = T.alloc_fragment({chunk, depth}, f32, "sums");
    T.clear(state);
    for (auto step : T.Pipelined(T.ceildiv(length, chunk), {.num_stages = stages})) {
      T.copy(q(head, step * chunk, 0), queries);
      T.copy(k(head, step * chunk, 0), keys);
      T.copy(v(head, step * chunk, 0), values);
      T.cumsum(log_decay(head, slice(step * chunk, chunk)), decay);

      // What earlier chunks left in the state, and then this chunk's own earlier times.
      T.copy(state, old_state);
      T.gemm(queries, old_state, sums, {.clear_accum = true});
      for (auto [i, j] : T.Parallel(chunk, depth)) sums(i, j) *= T.exp(decay(i));
      T.gemm(queries, keys, scores, {.transpose_b = true, .clear_accum = true});
      for (auto [i, j] : T.Parallel(chunk, chunk))
        weights(i, j) = T.if_then_else(j <= i, scores(i, j) * T.exp(decay(i) - decay(j)), 0);
      T.gemm(weights, values, sums);
      T.copy(sums, out(head, step * chunk, 0));

      const Expr whole_chunk = T.let(decay(chunk - 1), "whole_chunk");
      for (auto [i, j] : T.Parallel(chunk, depth)) faded_keys(i, j) = keys(i, j) * T.exp(whole_chunk - decay(i));
      for (auto [i, j] : T.Parallel(depth, depth)) state(i, j) *= T.exp(whole_chunk);
      T.gemm(faded_keys, values, state, {.transpose_a = true});
    }
  }
  return T.finish();
}

}  // namespace tilepp::samples
