// Wrong on purpose: the tile's padding takes part in the minimum. See docs/debugging.md.

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Columns{"columns"};

TILEPP_KERNEL void row_min(In<float, Rows, Columns> x, Out<float, Rows> y) {
  for (auto row : T.Kernel(Rows)) {
    auto values = T.alloc_fragment({256}, f32);
    T.copy(x(row, 0), values);
#ifdef SHOW
    if (row == 0) T.print("{}", values(slice(Columns - 2, 4)));
#endif
    T.reduce_min(values, y(row));
  }
}
