#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Turns a window of each image into its summed-area table, and copies the rest. The window must lie inside the image;
/// where it starts is decided at run time.
inline Program window_scan(int height, int width, int window_height, int window_width, int threads = 256) {
  Builder T("window_scan");
  auto images = T.dynamic("images");
  auto x = T.input("x", {images, height, width}, f32);
  auto y = T.output("y", {images, height, width}, f32);
  auto top = T.scalar("top", i64);
  auto left = T.scalar("left", i64);
  T.require(top >= 0 && top + window_height <= height, "the window's rows must lie inside the image");
  T.require(left >= 0 && left + window_width <= width, "the window's columns must lie inside the image");
  for (auto image : T.Kernel(images, {.threads = threads})) {
    auto tile = T.alloc_shared({height, width}, f32, "tile");
    T.copy(x(image, all, all), tile);
    auto window = tile(slice(top, window_height), slice(left, window_width));
    T.cumsum(window, {.dim = 1});
    T.cumsum(window, {.dim = 0});
    T.copy(tile, y(image, all, all));
  }
  return T.finish();
}

}  // namespace tilepp::samples
