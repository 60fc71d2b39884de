#pragma once

#include <tilepp/dsl.h>

#include <cmath>
#include <numbers>

#include "samples/tiling.h"

namespace tilepp::samples {

inline constexpr Tiling attention_tiling = {128, 128, 0, 2, {.threads = 256, .fast_math = true}};

/// softmax(q * transpose(k) / sqrt(depth)) * v, for tensors of shape (batch, length, heads, depth). A block walks its
/// queries past the keys, and keeps a running softmax: when a row's peak rises, all that it has summed is scaled down.
inline Program attention(int depth, bool causal, DType dtype = f16, const Tiling& tile = attention_tiling) {
  Builder T("attention");
  auto batches = T.dynamic("batches");
  auto length = T.dynamic("length");
  auto heads = T.dynamic("heads");
  auto q = T.input("q", {batches, length, heads, depth}, dtype);
  auto k = T.input("k", {batches, length, heads, depth}, dtype);
  auto v = T.input("v", {batches, length, heads, depth}, dtype);
  auto out = T.output("out", {batches, length, heads, depth}, dtype);
  const double to_exponent = std::numbers::log2e / std::sqrt(depth);
  const Expr row_tiles = T.ceildiv(length, tile.m);
  for (auto [bx, head, batch] : T.Kernel(row_tiles, heads, batches, tile.kernel)) {
    auto queries = T.alloc_shared({tile.m, depth}, dtype, "queries");
    auto keys = T.alloc_shared({tile.n, depth}, dtype, "keys");
    auto values = T.alloc_shared({tile.n, depth}, dtype, "values");
    auto scores = T.alloc_fragment({tile.m, tile.n}, f32, "scores");
    auto weights = T.alloc_fragment({tile.m, tile.n}, dtype, "weights");
    auto sums = T.alloc_fragment({tile.m, depth}, f32, "sums");
    auto peak = T.alloc_fragment({tile.m}, f32, "peak");
    auto shrink = T.alloc_fragment({tile.m}, f32, "shrink");
    auto total = T.alloc_fragment({tile.m}, f32, "total");

    // Causal rows further down see more keys. They start first, so that the last blocks to run are short ones.
    const Expr first_row = (causal ? row_tiles - 1 - bx : bx) * tile.m;
    const Expr seen_by_any = causal ? T.min(first_row + tile.m, length) : length;
    const Expr seen_by_all = causal ? first_row : length;
    T.copy(q(batch, slice(first_row, tile.m), head, all), queries);
    T.clear(sums);
    T.clear(total);
    T.fill(peak, -T.infinity(f32));
    for (auto step : T.Pipelined(T.ceildiv(seen_by_any, tile.n), {.num_stages = tile.stages})) {
      const Expr first_key = step * tile.n;
      T.copy(k(batch, slice(first_key, tile.n), head, all), keys);
      T.copy(v(batch, slice(first_key, tile.n), head, all), values);
      T.gemm(queries, keys, scores, {.transpose_b = true, .clear_accum = true});
      T.If(first_key + tile.n > seen_by_all, [&] {
        for (auto [i, j] : T.Parallel(tile.m, tile.n)) {
          const Expr is_seen = causal ? first_key + j <= first_row + i : first_key + j < length;
          scores(i, j) = T.if_then_else(is_seen, scores(i, j), -T.infinity(f32));
        }
      });
      T.copy(peak, shrink);
      T.reduce_max(scores, peak, {.clear = false});
      for (auto i : T.Parallel(tile.m)) {
        shrink(i) = T.exp2((shrink(i) - peak(i)) * to_exponent);
        total(i) *= shrink(i);
      }
      for (auto [i, j] : T.Parallel(tile.m, tile.n))
        scores(i, j) = T.exp2(scores(i, j) * to_exponent - peak(i) * to_exponent);
      for (auto [i, j] : T.Parallel(tile.m, depth)) sums(i, j) *= shrink(i);
      T.reduce_sum(scores, total, {.clear = false});
      T.copy(scores, weights);
      T.gemm(weights, values, sums);
    }
    for (auto [i, j] : T.Parallel(tile.m, depth)) sums(i, j) /= total(i);
    T.copy(sums, out(batch, slice(first_row, tile.m), head, all));
  }
  return T.finish();
}

}  // namespace tilepp::samples
