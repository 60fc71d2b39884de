// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --in x=x.npy --out y=y.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Columns{"columns"};

template <class E = float, int Size = 64, int Threads = 256>
TILEPP_KERNEL void transpose(In<E, Rows, Columns> x, Out<E, Columns, Rows> y) {
  for (auto [bx, by] : T.Kernel(T.ceildiv(Columns, Size), T.ceildiv(Rows, Size), {.threads = Threads})) {
    auto tile = T.alloc_shared({Size, Size}, type_of<E>);
    T.copy(x(by * Size, bx * Size), tile);
    T.copy(T.transposed(tile), y(bx * Size, by * Size));
  }
}
