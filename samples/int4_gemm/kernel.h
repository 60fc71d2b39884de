#pragma once

#include <tilepp/dsl.h>

#include "samples/tiling.h"

namespace tilepp::samples {

/// c = a * transpose(w), for weights stored in 4 bits: w(j, l) = codes(j, l) * scales(j, l / group). Only the packed
/// bytes cross the memory bus.
inline Program int4_gemm(int group = 128, const Tiling& tile = {64, 128, 64, 3, {.threads = 128}}) {
  Builder T("int4_gemm");
  auto m = T.dynamic("m");
  auto k = T.dynamic("k");
  auto n = T.dynamic("n");
  auto a = T.input("a", {m, k}, f16);
  auto codes = T.input("codes", {n, k}, i4);
  auto scales = T.input("scales", {n, T.ceildiv(k, group)}, f16);
  auto c = T.output("c", {m, n}, f16);
  T.require(k % 2 == 0 && group % tile.k == 0, "a row must be whole bytes, and a step all of one group");
  for (auto [bx, by] : T.Kernel(T.ceildiv(n, tile.n), T.ceildiv(m, tile.m), tile.kernel)) {
    auto a_tile = T.alloc_shared({tile.m, tile.k}, f16, "a_tile");
    auto packed = T.alloc_shared({tile.n, tile.k}, i4, "packed");
    auto weights = T.alloc_shared({tile.n, tile.k}, f16, "weights");
    auto sums = T.alloc_fragment({tile.m, tile.n}, f32, "sums");
    T.clear(sums);
    for (auto step : T.Pipelined(T.ceildiv(k, tile.k), {.num_stages = tile.stages})) {
      T.copy(a(by * tile.m, step * tile.k), a_tile);
      T.copy(codes(bx * tile.n, step * tile.k), packed);
      for (auto [j, l] : T.Parallel(tile.n, tile.k))
        weights(j, l) = T.cast(packed(j, l), f16) * scales(bx * tile.n + j, step / (group / tile.k));
      T.gemm(a_tile, weights, sums, {.transpose_b = true});
    }
    T.copy(sums, c(by * tile.m, bx * tile.n));
  }
  return T.finish();
}

}  // namespace tilepp::samples
