#include <tilepp/tilepp.h>

#include <iostream>

using namespace tilepp;

/// y += a * x
Program axpy() {
  Builder T("axpy");
  auto n = T.dynamic("n");
  auto a = T.scalar("a", f32);
  auto x = T.input("x", {n}, f32);
  auto y = T.inout("y", {n}, f32);
  for (auto block : T.Kernel(T.ceildiv(n, 1024)))
    for (auto i : T.Parallel(1024)) y(block * 1024 + i) += a * x(block * 1024 + i);
  return T.finish();
}

int main() {
  try {
    const Device device = Device::open();
    const Tensor x = device.upload(std::vector<float>{1, 2, 3}, {3});
    const Tensor y = device.upload(std::vector<float>{10, 20, 30}, {3});
    device.compile(axpy())(0.5, x, y);
    for (const float value : y.download<float>()) std::cout << value << '\n';
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
