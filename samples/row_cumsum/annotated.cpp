// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --kernel 'row_cumsum<128>' --in x=x.npy --out y=y.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"};

template <int Hidden, int Threads = 128, class E = float>
TILEPP_KERNEL void row_cumsum(In<E, Rows, Hidden> x, Out<E, Rows, Hidden> y) {
  for (auto row : T.Kernel(Rows, {.threads = Threads})) {
    auto smem = T.alloc_shared({Hidden}, type_of<E>);
    T.copy(x(row, all), smem);
    T.cumsum(T.view(smem, {1, Hidden}), {.dim = 1});
    T.copy(smem, y(row, all));
  }
}
