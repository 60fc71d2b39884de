// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --kernel 'histogram<256>' --in keys=keys.npy --out counts=counts.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim N{"n"};

template <int Bins, int Tile = 4096, int Threads = 256>
TILEPP_KERNEL void histogram(In<int, N> keys, Out<int, Bins> counts) {
  T.clear(counts);
  for (auto block : T.Kernel(T.ceildiv(N, Tile), {.threads = Threads})) {
    auto local = T.alloc_shared({Bins}, i32);
    T.clear(local);
    for (auto i : T.Parallel(Tile)) {
      const int key = keys(block * Tile + i);
      if (block * Tile + i < N && key >= 0 && key < Bins) T.atomic_add(local(key), 1);
    }
    T.atomic_add(counts, local);
  }
}
