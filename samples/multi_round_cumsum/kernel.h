#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// The running sums of rows of any length, in several launches. The first scans each tile by itself, and each round
/// then doubles the length of the finished runs. `T.cumsum` at host level does the same job in one pass.
inline Program multi_round_cumsum(DType dtype = f32, int tile = 1024, int threads = 256) {
  Builder T("multi_round_cumsum");
  auto rows = T.dynamic("rows");
  auto columns = T.dynamic("columns");
  auto x = T.input("x", {rows, columns}, dtype);
  auto y = T.output("y", {rows, columns}, dtype);
  auto tiles = T.let(T.ceildiv(columns, tile), "tiles");
  auto rounds = T.let(T.ceil_log2(tiles), "rounds");
  for (auto [t, row] : T.Kernel(tiles, rows, {.threads = threads}))
    T.cumsum(x(row, slice(t * tile, tile)), y(row, slice(t * tile, tile)));
  for (auto round : T.Serial(rounds)) {
    for (auto [t, row] : T.Kernel(tiles, rows, {.threads = threads})) {
      // Each odd run takes the total of the even run before it, which this round does not change.
      auto run = t >> round;
      T.If(run % 2 == 0, [&] { T.Continue(); });
      auto carry = y(row, (run << round) * tile - 1);
      for (auto i : T.Parallel(tile)) y(row, t * tile + i) += carry;
    }
  }
  return T.finish();
}

}  // namespace tilepp::samples
