#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Divides each row by its root mean square, and scales each column by its weight.
inline Program rms_norm(int hidden, DType dtype = f32, int threads = 256) {
  Builder T("rms_norm");
  auto rows = T.dynamic("rows");
  auto x = T.input("x", {rows, hidden}, dtype);
  auto weight = T.input("weight", {hidden}, dtype);
  auto y = T.output("y", {rows, hidden}, dtype);
  auto epsilon = T.scalar("epsilon", f32);
  for (auto row : T.Kernel(rows, {.threads = threads})) {
    auto v = T.alloc_fragment({hidden}, f32, "v");
    auto squares = T.alloc_fragment({hidden}, f32, "squares");
    auto total = T.alloc_fragment({1}, f32, "total");
    T.copy(x(row, all), v);
    for (auto i : T.Parallel(hidden)) squares(i) = v(i) * v(i);
    T.reduce_sum(squares, total);
    auto scale = T.rsqrt(total(0) / hidden + epsilon);
    for (auto i : T.Parallel(hidden)) y(row, i) = v(i) * scale * T.cast(weight(i), f32);
  }
  return T.finish();
}

}  // namespace tilepp::samples
