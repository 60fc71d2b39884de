#include <tilepp/tilepp.h>

#include <cstdio>

using namespace tilepp;

int main() {
  Builder T("row_cumsum");
  auto rows = T.dynamic("rows");
  auto x = T.input("x", {rows, 128}, f32);
  auto y = T.output("y", {rows, 128}, f32);
  for (auto row : T.Kernel(rows, {.threads = 128})) {
    auto smem = T.alloc_shared({128}, f32);
    T.copy(x(row, all), smem);
    T.cumsum(T.view(smem, {1, 128}), {.dim = 1});
    T.copy(smem, y(row, all));
  }

  const Device device = Device::open();
  const Tensor sums = device.empty({3, 128}, f32);
  device.compile(T.finish())(device.upload(std::vector<float>(3 * 128, 2), {3, 128}), sums);
  std::printf("last sum: %g\n", sums.download<float>().back());
}
