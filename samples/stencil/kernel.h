#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Jacobi's method for the heat in a plate whose edges are held fixed. It ends once a sweep changes no cell by more
/// than `tolerance`, or after `most_sweeps`. Asking the device costs a wait, so the host asks only after every 8
/// sweeps.
inline Program stencil() {
  Builder T("stencil");
  auto rows = T.dynamic("rows");
  auto columns = T.dynamic("columns");
  auto heat = T.inout("heat", {rows, columns}, f32);
  auto tolerance = T.scalar("tolerance", f32);
  auto most_sweeps = T.scalar("most_sweeps", i64);
  auto sweeps = T.output("sweeps", {1}, i64);

  auto spare = T.alloc_global({rows, columns}, f32, "spare");
  auto changes = T.alloc_global({T.ceildiv(rows, 8), T.ceildiv(columns, 128)}, f32, "changes");
  auto largest = T.alloc_global({1}, f32, "largest");
  const auto sweep = [&](const Region& from, const Region& to) {
    for (auto [bx, by] : T.Kernel(changes.shape(1), changes.shape(0))) {
      auto change = T.alloc_fragment({8, 128}, f32, "change");
      for (auto [i, j] : T.Parallel(8, 128)) {
        auto r = by * 8 + i, c = bx * 128 + j;
        auto mean = T.let((from(r - 1, c) + from(r + 1, c) + from(r, c - 1) + from(r, c + 1)) * 0.25f, "mean");
        auto next = T.let(T.if_then_else(r > 0 && r < rows - 1 && c > 0 && c < columns - 1, mean, from(r, c)), "next");
        change(i, j) = next - from(r, c);
        to(r, c) = next;
      }
      T.reduce_absmax(T.view(change, {8 * 128}), changes(by, bx));
    }
  };

  T.clear(sweeps);
  for (auto done : T.Serial(0, most_sweeps, 8)) {
    for ([[maybe_unused]] auto pair : T.Serial(4)) {
      sweep(heat, spare);
      sweep(spare, heat);
    }
    T.fill(sweeps, done + 8);
    T.reduce_max(T.view(changes, {changes.shape(0) * changes.shape(1)}), largest);
    T.If(T.read(largest(0)) <= tolerance, [&] { T.Break(); });
  }
  return T.finish();
}

}  // namespace tilepp::samples
