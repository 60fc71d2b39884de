#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// y = A * x, for a matrix in compressed sparse rows. Both steps divide the work by entries and not by rows, so one
/// long row holds no block up.
inline Program spmv() {
  Builder T("spmv");
  auto bounds = T.dynamic("bounds");
  auto entries = T.dynamic("entries");
  auto columns = T.dynamic("columns");
  auto rows = T.dynamic("rows");
  auto offsets = T.input("offsets", {bounds}, i32);
  auto indices = T.input("indices", {entries}, i32);
  auto values = T.input("values", {entries}, f32);
  auto x = T.input("x", {columns}, f32);
  auto y = T.output("y", {rows}, f32);
  T.require(rows == bounds - 1);

  auto products = T.alloc_global({entries}, f32, "products");
  for (auto block : T.Kernel(T.ceildiv(entries, 1024), {.threads = 256})) {
    for (auto i : T.Parallel(1024)) {
      auto entry = block * 1024 + i;
      products(entry) = values(entry) * x(indices(entry));
    }
  }
  T.reduce_sum(T.segments(products, offsets), y);
  return T.finish();
}

}  // namespace tilepp::samples
