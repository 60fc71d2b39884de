// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --kernel 'rms_norm<4096>' --in x=x.npy --in weight=w.npy --set epsilon=1e-6 --out y=y.npy

#include <tilepp/annotated.h>

#include "../row_plan.h"

using namespace tilepp::annotated;
using namespace tilepp::samples;

constexpr Dim Rows{"rows"};

template <int Hidden, class E = float, int Threads = 256, int SharedBytes = portable_shared_bytes>
TILEPP_KERNEL void rms_norm(In<E, Rows, Hidden> x, In<E, Hidden> weight, Out<E, Rows, Hidden> y, float epsilon) {
  constexpr RowPlan plan = plan_row(Hidden, sizeof(E), Threads, SharedBytes);
  constexpr bool is_wide = plan.held < Hidden;
  for (auto row : T.Kernel(Rows, {.threads = plan.threads})) {
    auto total = T.alloc_fragment({1}, f32);
    const auto sum_squares = [&](Region<float> part, bool clear) {
      auto squares = T.alloc_fragment({part.shape(0)}, f32);
      for (auto i : T.Parallel(part.shape(0))) squares(i) = part(i) * part(i);
      T.reduce_sum(squares, total, {.clear = clear});
    };
    // Takes the row's start into registers, writes its results, and gives the row's scale.
    const auto finish_held = [&] {
      auto v = T.alloc_fragment({plan.held}, f32);
      T.copy(x(row, 0), v);
      sum_squares(v, !is_wide);
      const float scale = T.rsqrt(total(0) / Hidden + epsilon);
      for (auto i : T.Parallel(plan.held)) y(row, i) = v(i) * scale * float(weight(i));
      return scale;
    };

    if constexpr (!is_wide) {
      finish_held();
    } else {
      auto cache = T.alloc_shared({plan.cached_chunks, plan.chunk}, x.dtype());
      const int chunks = T.ceildiv(Hidden - plan.held, plan.chunk);
      T.clear(total);
      for (auto k : T.Serial(chunks)) {
        auto part = T.alloc_fragment({plan.chunk}, f32);
        T.copy(x(row, plan.held + k * plan.chunk), part);
        if (k < plan.cached_chunks) T.copy(part, cache(k, all));
        sum_squares(part, false);
      }
      const float scale = finish_held();
      for (auto k : T.Serial(chunks)) {
        auto part = T.alloc_fragment({plan.chunk}, f32);
        const index_t first = plan.held + k * plan.chunk;
        if (k < plan.cached_chunks) {
          T.copy(cache(k, all), part);
        } else {
          T.copy(x(row, first), part);
        }
        for (auto i : T.Parallel(plan.chunk)) y(row, first + i) = part(i) * scale * float(weight(first + i));
      }
    }
  }
}
