#pragma once

// NVFP4 stores x(i, l) as q(i, l) * scales(i, l / 16) * scale: a 4-bit float, an 8-bit float for each group of 16, and
// one f32 for the tensor.

#include <tilepp/dsl.h>

#include "samples/tiling.h"

namespace tilepp::samples {

inline constexpr int nvfp4_group = 16;

/// Each group's largest magnitude becomes 6, the largest f4e2m1. `scale` should be the tensor's largest over 6 * 448,
/// so that the groups' scales fit f8e4m3.
inline Program nvfp4_quantize(DType dtype = bf16, int rows = 16, int columns = 256) {
  constexpr int group = nvfp4_group;
  Builder T("nvfp4_quantize");
  auto m = T.dynamic("m");
  auto k = T.dynamic("k");
  auto groups = T.dynamic("groups");
  auto x = T.input("x", {m, k}, dtype);
  auto scale = T.scalar("scale", f32);
  auto q = T.output("q", {m, k}, f4e2m1);
  auto scales = T.output("scales", {m, groups}, f8e4m3);
  T.require(k % group == 0 && groups == k / group, "a row is whole groups of 16");
  for (auto [bx, by] : T.Kernel(T.ceildiv(k, columns), T.ceildiv(m, rows), {.threads = 256})) {
    auto values = T.alloc_fragment({rows, columns}, f32, "values");
    auto steps = T.alloc_fragment({rows, columns / group}, f32, "steps");
    T.copy(x(by * rows, bx * columns), values);
    T.reduce_absmax(T.view(values, {rows, columns / group, group}), steps, {.dim = 2});
    for (auto [i, j] : T.Parallel(rows, columns / group)) {
      auto step = T.cast(steps(i, j) * (1.0f / (6.0f * scale)), f8e4m3);
      scales(by * rows + i, bx * (columns / group) + j) = step;
      steps(i, j) = 1.0f / (T.max(T.cast(step, f32), 0x1p-9f) * scale);  // A group of zeros must not divide by 0.
    }
    for (auto [i, j] : T.Parallel(rows, columns)) values(i, j) *= steps(i, j / group);
    T.copy(values, q(by * rows, bx * columns));
  }
  return T.finish();
}

/// c = scale * a * transpose(b), where `scale` is the product of the two tensors' own. Blackwell's tensor cores apply
/// the groups' scales themselves. Elsewhere the compiler unpacks each tile to bf16, which is exact.
inline Program nvfp4_gemm(const Tiling& tile = {128, 128, 256, 4, {.threads = 256}}) {
  constexpr int group = nvfp4_group;
  Builder T("nvfp4_gemm");
  auto m = T.dynamic("m");
  auto k = T.dynamic("k");
  auto groups = T.dynamic("groups");
  auto n = T.dynamic("n");
  auto a = T.input("a", {m, k}, f4e2m1);
  auto a_scales = T.input("a_scales", {m, groups}, f8e4m3);
  auto b = T.input("b", {n, k}, f4e2m1);
  auto b_scales = T.input("b_scales", {n, groups}, f8e4m3);
  auto scale = T.scalar("scale", f32);
  auto c = T.output("c", {m, n}, bf16);
  T.require(k % group == 0 && groups == k / group, "a row is whole groups of 16");
  for (auto [bx, by] : T.Kernel(T.ceildiv(n, tile.n), T.ceildiv(m, tile.m), tile.kernel)) {
    auto a_tile = T.alloc_shared({tile.m, tile.k}, f4e2m1, "a_tile");
    auto b_tile = T.alloc_shared({tile.n, tile.k}, f4e2m1, "b_tile");
    auto a_steps = T.alloc_shared({tile.m, tile.k / group}, f8e4m3, "a_steps");
    auto b_steps = T.alloc_shared({tile.n, tile.k / group}, f8e4m3, "b_steps");
    auto sums = T.alloc_fragment({tile.m, tile.n}, f32, "sums");
    T.clear(sums);
    for (auto step : T.Pipelined(T.ceildiv(k, tile.k), {.num_stages = tile.stages})) {
      T.copy(a(by * tile.m, step * tile.k), a_tile);
      T.copy(b(bx * tile.n, step * tile.k), b_tile);
      T.copy(a_scales(by * tile.m, step * (tile.k / group)), a_steps);
      T.copy(b_scales(bx * tile.n, step * (tile.k / group)), b_steps);
      T.gemm(T.scaled(a_tile, a_steps), T.scaled(b_tile, b_steps), sums, {.transpose_b = true});
    }
    for (auto [i, j] : T.Parallel(tile.m, tile.n)) sums(i, j) *= scale;
    T.copy(sums, c(by * tile.m, bx * tile.n));
  }
  return T.finish();
}

}  // namespace tilepp::samples
