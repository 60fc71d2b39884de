// Wrong on purpose: it assumes that blocks run in order. See docs/debugging.md.

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"};

TILEPP_KERNEL void row_offsets(In<int, Rows> lengths, Out<int, Rows> offsets) {
  auto next = T.alloc_global({1}, i32);
  T.clear(next);
  for (auto row : T.Kernel(Rows)) offsets(row) = T.atomic_add(next(0), lengths(row));
}
