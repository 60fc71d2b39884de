// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --in heat=plate.npy --set tolerance=1e-4 --set most_sweeps=1000 --out heat=settled.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Columns{"columns"};

TILEPP_KERNEL void stencil(InOut<float, Rows, Columns> heat, float tolerance, int64_t most_sweeps,
                           Out<int64_t, 1> sweeps) {
  auto spare = T.alloc_global({Rows, Columns}, f32);
  auto changes = T.alloc_global({T.ceildiv(Rows, 8), T.ceildiv(Columns, 128)}, f32);
  auto largest = T.alloc_global({1}, f32);
  const auto sweep = [&](Region<float> from, Region<float> to) {
    for (auto [bx, by] : T.Kernel(changes.shape(1), changes.shape(0))) {
      auto change = T.alloc_fragment({8, 128}, f32);
      for (auto [i, j] : T.Parallel(8, 128)) {
        const index_t r = by * 8 + i, c = bx * 128 + j;
        const float mean = (from(r - 1, c) + from(r + 1, c) + from(r, c - 1) + from(r, c + 1)) * 0.25f;
        const float next = r > 0 && r < Rows - 1 && c > 0 && c < Columns - 1 ? mean : from(r, c);
        change(i, j) = next - from(r, c);
        to(r, c) = next;
      }
      T.reduce_absmax(T.view(change, {8 * 128}), changes(by, bx));
    }
  };

  T.clear(sweeps);
  for (auto done : T.Serial(0, most_sweeps, 8)) {
    for ([[maybe_unused]] auto pair : T.Serial(4)) {
      sweep(heat, spare);
      sweep(spare, heat);
    }
    T.fill(sweeps, done + 8);
    T.reduce_max(T.view(changes, {changes.shape(0) * changes.shape(1)}), largest);
    if (T.read(largest(0)) <= tolerance) break;
  }
}
