// Wrong on purpose: it reverses rows in place, and its iterations race. See docs/debugging.md.

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"};

TILEPP_KERNEL void reverse_rows(In<float, Rows, 128> x, Out<float, Rows, 128> y) {
  for (auto row : T.Kernel(Rows)) {
    auto tile = T.alloc_shared({128}, f32);
    T.copy(x(row, all), tile);
    for (auto i : T.Parallel(128)) tile(i) = tile(127 - i);
    T.copy(tile, y(row, all));
  }
}
