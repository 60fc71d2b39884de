// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --in x=x.npy --out y=y.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Columns{"columns"};

template <class E = float, int Tile = 1024, int Threads = 256>
TILEPP_KERNEL void multi_round_cumsum(In<E, Rows, Columns> x, Out<E, Rows, Columns> y) {
  const index_t tiles = T.ceildiv(Columns, Tile);
  const index_t rounds = T.ceil_log2(tiles);
  for (auto [t, row] : T.Kernel(tiles, Rows, {.threads = Threads}))
    T.cumsum(x(row, slice(t * Tile, Tile)), y(row, slice(t * Tile, Tile)));
  for (index_t round = 0; round < rounds; ++round) {
    for (auto [t, row] : T.Kernel(tiles, Rows, {.threads = Threads})) {
      // Each odd run takes the total of the even run before it, which this round does not change.
      const index_t run = t >> round;
      if (run % 2 == 0) continue;
      const E carry = y(row, (run << round) * Tile - 1);
      for (auto i : T.Parallel(Tile)) y(row, t * Tile + i) += carry;
    }
  }
}
