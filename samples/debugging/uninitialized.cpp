// Wrong on purpose: nothing clears the sums. See docs/debugging.md.

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"};

TILEPP_KERNEL void column_sums(In<float, Rows, 128> x, Out<float, 128> y) {
  for (auto block : T.Kernel(1)) {
    auto sums = T.alloc_shared({128}, f32);
    for (auto row : T.Serial(Rows))
      for (auto i : T.Parallel(128)) sums(i) += x(row, i);
    T.copy(sums, y);
  }
}
