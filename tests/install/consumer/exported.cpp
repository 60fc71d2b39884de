#include <cuda_runtime_api.h>
#include <hidden.h>

#include <cstdio>
#include <vector>

#include "scan.h"

int main() {
  constexpr int rows = 3;
  std::vector<float> values(rows * hidden, 2);
  const size_t bytes = values.size() * sizeof(float);
  void* x = nullptr;
  void* y = nullptr;
  if (cudaMalloc(&x, bytes) || cudaMalloc(&y, bytes) || cudaMemcpy(x, values.data(), bytes, cudaMemcpyHostToDevice) ||
      row_cumsum(static_cast<float*>(x), static_cast<float*>(y), rows, nullptr) ||
      cudaMemcpy(values.data(), y, bytes, cudaMemcpyDeviceToHost))
    return 1;
  std::printf("last sum: %g\n", values.back());
}
