#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Counts the keys that equal 0, 1, ... `bins - 1`, and ignores the others. Each block counts in shared memory first,
/// so that it needs only one global atomic for each bin.
inline Program histogram(int bins, int tile = 4096, int threads = 256) {
  Builder T("histogram");
  auto n = T.dynamic("n");
  auto keys = T.input("keys", {n}, i32);
  auto counts = T.output("counts", {bins}, i32);
  T.clear(counts);
  for (auto block : T.Kernel(T.ceildiv(n, tile), {.threads = threads})) {
    auto local = T.alloc_shared({bins}, i32, "local");
    T.clear(local);
    for (auto i : T.Parallel(tile)) {
      auto key = keys(block * tile + i);
      T.If(block * tile + i < n && key >= 0 && key < bins, [&] { T.atomic_add(local(key), 1); });
    }
    T.atomic_add(counts, local);
  }
  return T.finish();
}

}  // namespace tilepp::samples
