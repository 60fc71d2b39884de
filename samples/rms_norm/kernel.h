#pragma once

#include <tilepp/dsl.h>

#include "samples/row_plan.h"

namespace tilepp::samples {

/// Divides each row by its root mean square, and scales each column by its weight. A row is read once while it fits in
/// registers and in `shared_bytes` of shared memory.
inline Program rms_norm(int hidden, DType dtype = f32, int threads = 256, int shared_bytes = portable_shared_bytes) {
  const RowPlan plan = plan_row(hidden, size_of(dtype), threads, shared_bytes);
  const bool is_wide = plan.held < hidden;
  Builder T("rms_norm");
  auto rows = T.dynamic("rows");
  auto x = T.input("x", {rows, hidden}, dtype);
  auto weight = T.input("weight", {hidden}, dtype);
  auto y = T.output("y", {rows, hidden}, dtype);
  auto epsilon = T.scalar("epsilon", f32);
  for (auto row : T.Kernel(rows, {.threads = plan.threads})) {
    auto total = T.alloc_fragment({1}, f32, "total");
    const auto sum_squares = [&](const Region& part, bool clear) {
      auto squares = T.alloc_fragment({part.shape(0)}, f32, "squares");
      for (auto i : T.Parallel(part.shape(0))) squares(i) = part(i) * part(i);
      T.reduce_sum(squares, total, {.clear = clear});
    };
    // Takes the row's start into registers, writes its results, and gives the row's scale.
    const auto finish_held = [&] {
      auto v = T.alloc_fragment({plan.held}, f32, "v");
      T.copy(x(row, 0), v);
      sum_squares(v, !is_wide);
      auto scale = T.rsqrt(total(0) / hidden + epsilon);
      for (auto i : T.Parallel(plan.held)) y(row, i) = v(i) * scale * T.cast(weight(i), f32);
      return scale;
    };

    if (!is_wide) {
      finish_held();
    } else {
      auto cache = T.alloc_shared({plan.cached_chunks, plan.chunk}, dtype, "cache");
      auto chunks = T.ceildiv(hidden - plan.held, plan.chunk);
      T.clear(total);
      for (auto k : T.Serial(chunks)) {
        auto part = T.alloc_fragment({plan.chunk}, f32, "part");
        T.copy(x(row, plan.held + k * plan.chunk), part);
        T.If(k < plan.cached_chunks, [&] { T.copy(part, cache(k, all)); });
        sum_squares(part, false);
      }
      auto scale = finish_held();
      for (auto k : T.Serial(chunks)) {
        auto part = T.alloc_fragment({plan.chunk}, f32, "part");
        auto first = plan.held + k * plan.chunk;
        T.If(k < plan.cached_chunks, [&] { T.copy(cache(k, all), part); }).Else([&] { T.copy(x(row, first), part); });
        for (auto i : T.Parallel(plan.chunk)) y(row, first + i) = part(i) * scale * T.cast(weight(first + i), f32);
      }
    }
  }
  return T.finish();
}

}  // namespace tilepp::samples
