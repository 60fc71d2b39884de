#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// The running sums of each row. The scan sees the view's shape, and not the allocation's.
inline Program row_cumsum(int hidden, int threads = 128, DType dtype = f32) {
  Builder T("row_cumsum");
  auto rows = T.dynamic("rows");
  auto x = T.input("x", {rows, hidden}, dtype);
  auto y = T.output("y", {rows, hidden}, dtype);
  for (auto row : T.Kernel(rows, {.threads = threads})) {
    auto smem = T.alloc_shared({hidden}, dtype, "smem");
    T.copy(x(row, all), smem);
    T.cumsum(T.view(smem, {1, hidden}), {.dim = 1});
    T.copy(smem, y(row, all));
  }
  return T.finish();
}

}  // namespace tilepp::samples
