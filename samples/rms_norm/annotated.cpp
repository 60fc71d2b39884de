// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --kernel 'rms_norm<4096>' --in x=x.npy --in weight=w.npy --set epsilon=1e-6 --out y=y.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"};

template <int Hidden, class E = float, int Threads = 256>
TILEPP_KERNEL void rms_norm(In<E, Rows, Hidden> x, In<E, Hidden> weight, Out<E, Rows, Hidden> y, float epsilon) {
  for (auto row : T.Kernel(Rows, {.threads = Threads})) {
    auto v = T.alloc_fragment({Hidden}, f32);
    auto squares = T.alloc_fragment({Hidden}, f32);
    auto total = T.alloc_fragment({1}, f32);
    T.copy(x(row, all), v);
    for (auto i : T.Parallel(Hidden)) squares(i) = v(i) * v(i);
    T.reduce_sum(squares, total);
    const float scale = T.rsqrt(total(0) / Hidden + epsilon);
    for (auto i : T.Parallel(Hidden)) y(row, i) = v(i) * scale * float(weight(i));
  }
}
