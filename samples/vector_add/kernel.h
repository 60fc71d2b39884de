#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// c = a + b, for any length.
inline Program vector_add(DType dtype = f32, int tile = 1024, int threads = 256) {
  Builder T("vector_add");
  auto n = T.dynamic("n");
  auto a = T.input("a", {n}, dtype);
  auto b = T.input("b", {n}, dtype);
  auto c = T.output("c", {n}, dtype);
  for (auto block : T.Kernel(T.ceildiv(n, tile), {.threads = threads})) {
    // The last tile needs no guard: outside a tensor, a read gives 0 and a write is dropped.
    for (auto i : T.Parallel(tile)) c(block * tile + i) = a(block * tile + i) + b(block * tile + i);
  }
  return T.finish();
}

}  // namespace tilepp::samples
