#pragma once

#include <tilepp/dsl.h>

#include "samples/tiling.h"

namespace tilepp::samples {

/// c = scale * a * transpose(b), from f8 to bf16. Tensor cores read f8 fastest when both operands' rows run along the
/// sum, so `b` has a row for each column of `c`.
inline Program fp8_gemm(const Tiling& tile = {128, 128, 128, 4, {.threads = 256}}) {
  Builder T("fp8_gemm");
  auto m = T.dynamic("m");
  auto k = T.dynamic("k");
  auto n = T.dynamic("n");
  auto a = T.input("a", {m, k}, f8e4m3);
  auto b = T.input("b", {n, k}, f8e4m3);
  auto scale = T.scalar("scale", f32);
  auto c = T.output("c", {m, n}, bf16);
  for (auto [bx, by] : T.Kernel(T.ceildiv(n, tile.n), T.ceildiv(m, tile.m), tile.kernel)) {
    auto a_tile = T.alloc_shared({tile.m, tile.k}, f8e4m3, "a_tile");
    auto b_tile = T.alloc_shared({tile.n, tile.k}, f8e4m3, "b_tile");
    auto sums = T.alloc_fragment({tile.m, tile.n}, f32, "sums");
    T.clear(sums);
    for (auto step : T.Pipelined(T.ceildiv(k, tile.k), {.num_stages = tile.stages})) {
      T.copy(a(by * tile.m, step * tile.k), a_tile);
      T.copy(b(bx * tile.n, step * tile.k), b_tile);
      T.gemm(a_tile, b_tile, sums, {.transpose_b = true});
    }
    for (auto [i, j] : T.Parallel(tile.m, tile.n)) sums(i, j) *= scale;
    T.copy(sums, c(by * tile.m, bx * tile.n));
  }
  return T.finish();
}

}  // namespace tilepp::samples
