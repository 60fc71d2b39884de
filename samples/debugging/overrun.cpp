// Wrong on purpose: a value of 100 or more has no bin. See docs/debugging.md.

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"};

TILEPP_KERNEL void count_values(In<int, Rows, 128> x, Out<int, Rows, 100> y) {
  for (auto row : T.Kernel(Rows)) {
    auto bins = T.alloc_shared({100}, i32);
    T.clear(bins);
    for (auto i : T.Parallel(128)) T.atomic_add(bins(x(row, i)), 1);
    T.copy(bins, y(row, all));
  }
}
