// The annotated twins of kernel.h: both make the same programs.
//
//   tilepp run annotated.cpp --kernel nvfp4_quantize --in x=a.npy --set scale=1 --out q=q.npy --out scales=s.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim M{"m"}, K{"k"}, Groups{"groups"}, N{"n"};
constexpr int group = 16;

template <class E = bfloat16, int Rows = 16, int Columns = 256>
TILEPP_KERNEL void nvfp4_quantize(In<E, M, K> x, float scale, Out<float4_e2m1, M, K> q,
                                  Out<float8_e4m3, M, Groups> scales) {
  T.require(K % group == 0 && Groups == K / group, "a row is whole groups of 16");
  for (auto [bx, by] : T.Kernel(T.ceildiv(K, Columns), T.ceildiv(M, Rows), {.threads = 256})) {
    auto values = T.alloc_fragment({Rows, Columns}, f32);
    auto steps = T.alloc_fragment({Rows, Columns / group}, f32);
    T.copy(x(by * Rows, bx * Columns), values);
    T.reduce_absmax(T.view(values, {Rows, Columns / group, group}), steps, {.dim = 2});
    for (auto [i, j] : T.Parallel(Rows, Columns / group)) {
      auto step = T.cast(steps(i, j) * (1.0f / (6.0f * scale)), f8e4m3);
      scales(by * Rows + i, bx * (Columns / group) + j) = step;
      steps(i, j) = 1.0f / (T.max(T.cast(step, f32), 0x1p-9f) * scale);
    }
    for (auto [i, j] : T.Parallel(Rows, Columns)) values(i, j) *= steps(i, j / group);
    T.copy(values, q(by * Rows, bx * Columns));
  }
}

template <int TileM = 128, int TileN = 128, int TileK = 256, int Stages = 4>
TILEPP_KERNEL void nvfp4_gemm(In<float4_e2m1, M, K> a, In<float8_e4m3, M, Groups> a_scales, In<float4_e2m1, N, K> b,
                              In<float8_e4m3, N, Groups> b_scales, float scale, Out<bfloat16, M, N> c) {
  T.require(K % group == 0 && Groups == K / group, "a row is whole groups of 16");
  for (auto [bx, by] : T.Kernel(T.ceildiv(N, TileN), T.ceildiv(M, TileM), {.threads = 256})) {
    auto a_tile = T.alloc_shared({TileM, TileK}, f4e2m1);
    auto b_tile = T.alloc_shared({TileN, TileK}, f4e2m1);
    auto a_steps = T.alloc_shared({TileM, TileK / group}, f8e4m3);
    auto b_steps = T.alloc_shared({TileN, TileK / group}, f8e4m3);
    auto sums = T.alloc_fragment({TileM, TileN}, f32);
    T.clear(sums);
    for (auto step : T.Pipelined(T.ceildiv(K, TileK), {.num_stages = Stages})) {
      T.copy(a(by * TileM, step * TileK), a_tile);
      T.copy(b(bx * TileN, step * TileK), b_tile);
      T.copy(a_scales(by * TileM, step * (TileK / group)), a_steps);
      T.copy(b_scales(bx * TileN, step * (TileK / group)), b_steps);
      T.gemm(T.scaled(a_tile, a_steps), T.scaled(b_tile, b_steps), sums, {.transpose_b = true});
    }
    for (auto [i, j] : T.Parallel(TileM, TileN)) sums(i, j) *= scale;
    T.copy(sums, c(by * TileM, bx * TileN));
  }
}
