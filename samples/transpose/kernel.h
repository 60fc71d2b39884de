#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// y = x transposed. Going through a shared tile lets both the reads and the writes run along rows.
inline Program transpose(DType dtype = f32, int size = 64, int threads = 256) {
  Builder T("transpose");
  auto rows = T.dynamic("rows");
  auto columns = T.dynamic("columns");
  auto x = T.input("x", {rows, columns}, dtype);
  auto y = T.output("y", {columns, rows}, dtype);
  for (auto [bx, by] : T.Kernel(T.ceildiv(columns, size), T.ceildiv(rows, size), {.threads = threads})) {
    auto tile = T.alloc_shared({size, size}, dtype, "tile");
    T.copy(x(by * size, bx * size), tile);
    T.copy(T.transposed(tile), y(bx * size, by * size));
  }
  return T.finish();
}

}  // namespace tilepp::samples
