#include <hidden.h>
#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"Rows"};

template <int Hidden>
TILEPP_KERNEL void row_cumsum(In<float, Rows, Hidden> x, Out<float, Rows, Hidden> y) {
  for (auto row : T.Kernel(Rows, {.threads = THREADS})) {
    auto smem = T.alloc_shared({Hidden}, f32);
    T.copy(x(row, all), smem);
    T.cumsum(T.view(smem, {1, Hidden}), {.dim = 1});
    T.copy(smem, y(row, all));
  }
}
