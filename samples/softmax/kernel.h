#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// The softmax of each row, for rows of up to `width` columns. A row is read once and stays in registers.
inline Program softmax(int width, DType dtype = f32, int threads = 256) {
  Builder T("softmax");
  auto rows = T.dynamic("rows");
  auto columns = T.dynamic("columns");
  auto x = T.input("x", {rows, columns}, dtype);
  auto y = T.output("y", {rows, columns}, dtype);
  T.require(columns <= width, "a row must fit the tile");
  for (auto row : T.Kernel(rows, {.threads = threads, .fast_math = true})) {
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
  return T.finish();
}

}  // namespace tilepp::samples
