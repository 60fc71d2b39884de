#pragma once

#include <tilepp/dsl.h>

#include <cfloat>

#include "samples/row_plan.h"

namespace tilepp::samples {

/// For a row that registers cannot hold. When the peak rises, the total so far is scaled down.
inline void softmax_of_wide_row(Builder& T, const Region& x, const Region& y, const RowPlan& plan) {
  auto cache = T.alloc_shared({plan.cached_chunks, plan.chunk}, x.dtype(), "cache");
  auto peak = T.alloc_fragment({1}, f32, "peak");
  auto total = T.alloc_fragment({1}, f32, "total");
  T.fill(peak, -FLT_MAX);  // It is finite, so that a chunk of nothing but -inf adds 0 and not NaN.
  T.clear(total);
  const auto take_in = [&](const Region& part) {
    auto old_peak = T.let(peak(0), "old_peak");
    T.reduce_max(part, peak, {.clear = false});
    for (auto i : T.Parallel(part.shape(0))) part(i) = T.exp(part(i) - peak(0));
    for (auto i : T.Parallel(1)) total(i) *= T.exp(old_peak - peak(i));
    T.reduce_sum(part, total, {.clear = false});
  };

  auto chunks = T.ceildiv(x.shape(0) - plan.held, plan.chunk);
  for (auto k : T.Serial(chunks)) {
    auto part = T.alloc_fragment({plan.chunk}, f32, "part");
    T.copy(x(plan.held + k * plan.chunk), part, {.fill = -T.infinity(f32)});
    T.If(k < plan.cached_chunks, [&] { T.copy(part, cache(k, all)); });
    take_in(part);
  }
  auto v = T.alloc_fragment({plan.held}, f32, "v");
  T.copy(x(0), v, {.fill = -T.infinity(f32)});
  take_in(v);

  auto scale = T.let(1.0f / total(0), "scale");
  for (auto i : T.Parallel(plan.held)) y(i) = v(i) * scale;
  for (auto k : T.Serial(chunks)) {
    auto part = T.alloc_fragment({plan.chunk}, f32, "part");
    T.If(k < plan.cached_chunks, [&] { T.copy(cache(k, all), part); }).Else([&] {
      T.copy(x(plan.held + k * plan.chunk), part);
    });
    for (auto i : T.Parallel(plan.chunk)) y(plan.held + k * plan.chunk + i) = T.exp(part(i) - peak(0)) * scale;
  }
}

/// The softmax of each row, for rows of up to `width` columns. A row is read once while it fits in registers and in
/// `shared_bytes` of shared memory.
inline Program softmax(int width, DType dtype = f32, int threads = 256, int shared_bytes = portable_shared_bytes) {
  const RowPlan plan = plan_row(width, size_of(dtype), threads, shared_bytes);
  Builder T("softmax");
  auto rows = T.dynamic("rows");
  auto columns = T.dynamic("columns");
  auto x = T.input("x", {rows, columns}, dtype);
  auto y = T.output("y", {rows, columns}, dtype);
  T.require(columns <= width, "a row must fit the tile");
  for (auto row : T.Kernel(rows, {.threads = plan.threads, .fast_math = true})) {
    if (plan.held < width) {
      softmax_of_wide_row(T, x(row, all), y(row, all), plan);
    } else {
      auto v = T.alloc_fragment({width}, f32, "v");
      auto peak = T.alloc_fragment({1}, f32, "peak");
      auto total = T.alloc_fragment({1}, f32, "total");
      T.copy(x(row, 0), v, {.fill = -T.infinity(f32)});
      T.reduce_max(v, peak);
      for (auto i : T.Parallel(width)) v(i) = T.exp(v(i) - peak(0));
      T.reduce_sum(v, total);
      auto scale = 1.0f / total(0);
      for (auto i : T.Parallel(width)) v(i) *= scale;
      T.copy(v, y(row, 0));
    }
  }
  return T.finish();
}

}  // namespace tilepp::samples
