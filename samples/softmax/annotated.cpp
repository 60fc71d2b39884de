// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --kernel 'softmax<4096, half>' --in x=x.npy --out y=y.npy

#include <tilepp/annotated.h>

#include <cfloat>

#include "../row_plan.h"

using namespace tilepp::annotated;
using namespace tilepp::samples;

constexpr Dim Rows{"rows"}, Columns{"columns"};

// For a row that registers cannot hold. When the peak rises, the total so far is scaled down.
template <RowPlan Plan, class E>
void softmax_of_wide_row(Region<E> x, Region<E> y) {
  auto cache = T.alloc_shared({Plan.cached_chunks, Plan.chunk}, x.dtype());
  auto peak = T.alloc_fragment({1}, f32);
  auto total = T.alloc_fragment({1}, f32);
  T.fill(peak, -FLT_MAX);  // It is finite, so that a chunk of nothing but -inf adds 0 and not NaN.
  T.clear(total);
  const auto take_in = [&](Region<float> part) {
    const float old_peak = peak(0);
    T.reduce_max(part, peak, {.clear = false});
    for (auto i : T.Parallel(part.shape(0))) part(i) = T.exp(part(i) - peak(0));
    for (auto i : T.Parallel(1)) total(i) *= T.exp(old_peak - peak(i));
    T.reduce_sum(part, total, {.clear = false});
  };

  const index_t chunks = T.ceildiv(x.shape(0) - Plan.held, Plan.chunk);
  for (auto k : T.Serial(chunks)) {
    auto part = T.alloc_fragment({Plan.chunk}, f32);
    T.copy(x(Plan.held + k * Plan.chunk), part, {.fill = -T.infinity(f32)});
    if (k < Plan.cached_chunks) T.copy(part, cache(k, all));
    take_in(part);
  }
  auto v = T.alloc_fragment({Plan.held}, f32);
  T.copy(x(0), v, {.fill = -T.infinity(f32)});
  take_in(v);

  const float scale = 1.0f / total(0);
  for (auto i : T.Parallel(Plan.held)) y(i) = v(i) * scale;
  for (auto k : T.Serial(chunks)) {
    auto part = T.alloc_fragment({Plan.chunk}, f32);
    if (k < Plan.cached_chunks) {
      T.copy(cache(k, all), part);
    } else {
      T.copy(x(Plan.held + k * Plan.chunk), part);
    }
    for (auto i : T.Parallel(Plan.chunk)) y(Plan.held + k * Plan.chunk + i) = T.exp(part(i) - peak(0)) * scale;
  }
}

template <int Width, class E = float, int Threads = 256, int SharedBytes = portable_shared_bytes>
TILEPP_KERNEL void softmax(In<E, Rows, Columns> x, Out<E, Rows, Columns> y) {
  constexpr RowPlan plan = plan_row(Width, sizeof(E), Threads, SharedBytes);
  T.require(Columns <= Width, "a row must fit the tile");
  for (auto row : T.Kernel(Rows, {.threads = plan.threads, .fast_math = true})) {
    if constexpr (plan.held < Width) {
      softmax_of_wide_row<plan>(x(row, all), y(row, all));
    } else {
      auto v = T.alloc_fragment({Width}, f32);
      auto peak = T.alloc_fragment({1}, f32);
      auto total = T.alloc_fragment({1}, f32);
      T.copy(x(row, 0), v, {.fill = -T.infinity(f32)});
      T.reduce_max(v, peak);
      for (auto i : T.Parallel(Width)) v(i) = T.exp(v(i) - peak(0));
      T.reduce_sum(v, total);
      const float scale = 1.0f / total(0);
      for (auto i : T.Parallel(Width)) v(i) *= scale;
      T.copy(v, y(row, 0));
    }
  }
}
