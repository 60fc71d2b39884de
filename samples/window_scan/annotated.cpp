// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --kernel 'window_scan<32,64,8,40>' --in x=x.npy --set top=5 --set left=3 --out y=y.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Images{"images"};

template <int Height, int Width, int WindowHeight, int WindowWidth, int Threads = 256>
TILEPP_KERNEL void window_scan(In<float, Images, Height, Width> x, Out<float, Images, Height, Width> y, index_t top,
                               index_t left) {
  T.require(top >= 0 && top + WindowHeight <= Height, "the window's rows must lie inside the image");
  T.require(left >= 0 && left + WindowWidth <= Width, "the window's columns must lie inside the image");
  for (auto image : T.Kernel(Images, {.threads = Threads})) {
    auto tile = T.alloc_shared({Height, Width}, f32);
    T.copy(x(image, all, all), tile);
    auto window = tile(slice(top, WindowHeight), slice(left, WindowWidth));
    T.cumsum(window, {.dim = 1});
    T.cumsum(window, {.dim = 0});
    T.copy(tile, y(image, all, all));
  }
}
