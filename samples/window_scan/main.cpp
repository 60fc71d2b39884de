#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/window_scan/kernel.h"

using namespace tilepp;

int main() {
  const index_t images = 3;
  const int height = 16, width = 64;
  const int top = 5, left = 3, window_height = 8, window_width = 40;
  const std::vector<float> x = samples::whole_numbers<float>(images * height * width, -9, 9);

  const Device device = Device::open();
  const Tensor y = device.empty({images, height, width}, f32);
  const Module scan = device.compile(samples::window_scan(height, width, window_height, window_width));
  scan(device.upload(x, {images, height, width}), y, top, left);

  std::vector<double> expected(x.begin(), x.end());
  for (index_t image = 0; image < images; ++image) {
    for (int i = 0; i < window_height; ++i) {
      const index_t first = (image * height + top + i) * width + left;
      double sum = 0;
      for (index_t at = first; at < first + window_width; ++at) {
        sum += x[at];
        expected[at] = sum + (i > 0 ? expected[at - width] : 0);
      }
    }
  }
  return samples::check("window_scan", y, expected);
}
