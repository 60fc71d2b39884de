// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --kernel 'softmax<4096, half>' --in x=x.npy --out y=y.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Columns{"columns"};

template <int Width, class E = float, int Threads = 256>
TILEPP_KERNEL void softmax(In<E, Rows, Columns> x, Out<E, Rows, Columns> y) {
  T.require(Columns <= Width, "a row must fit the tile");
  for (auto row : T.Kernel(Rows, {.threads = Threads, .fast_math = true})) {
    auto v = T.alloc_fragment({Width}, f32);
    auto peak = T.alloc_fragment({1}, f32);
    auto total = T.alloc_fragment({1}, f32);
    T.copy(x(row, 0), v, {.fill = -T.infinity(f32)});
    T.reduce_max(v, peak);
    for (auto i : T.Parallel(Width)) v(i) = T.exp(v(i) - peak(0));
    T.reduce_sum(v, total);
    const float scale = 1.0f / total(0);
    for (auto i : T.Parallel(Width)) v(i) *= scale;
    T.copy(v, y(row, 0));
  }
}
