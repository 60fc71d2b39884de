// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --in a=a.npy --in b=b.npy --out c=c.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim N{"n"};

template <class E = float, int Tile = 1024, int Threads = 256>
TILEPP_KERNEL void vector_add(In<E, N> a, In<E, N> b, Out<E, N> c) {
  for (auto block : T.Kernel(T.ceildiv(N, Tile), {.threads = Threads})) {
    // The last tile needs no guard: outside a tensor, a read gives 0 and a write is dropped.
    for (auto i : T.Parallel(Tile)) c(block * Tile + i) = a(block * Tile + i) + b(block * Tile + i);
  }
}
