#include <tilepp/runtime.h>

#include "samples/check.h"
#include "samples/nvfp4/kernel.h"

using namespace tilepp;

namespace {

constexpr index_t depth = 320, group = samples::nvfp4_group;
constexpr float tensor_scale = 0.25;

struct Quantized {
  Tensor q;
  Tensor scales;
  std::vector<float> values;  ///< What the two stand for.
  int status;
};

/// Each group is f4e2m1's own values times a step, with a 6 among them, so quantizing must give back both.
Quantized quantize(const Module& quantizer, index_t rows) {
  constexpr double levels[] = {0, 0.5, -1, 1.5, -2, 3, -4, 6, -6, 4, -3, 2, -1.5, 1, -0.5};
  const auto picks = samples::whole_numbers<int>(rows * depth, 0, std::ssize(levels) - 1);
  const auto steps = samples::whole_numbers<double>(rows * depth / group, 1, 7);
  std::vector<double> q;
  std::vector<float> values;
  for (index_t i = 0; i < rows * depth; ++i) {
    q.push_back(i % group == i / group % group ? 6 : levels[picks[i]]);
    values.push_back(static_cast<float>(q[i] * steps[i / group] * tensor_scale));
  }
  const Device device = quantizer.device();
  Quantized result{device.empty({rows, depth}, f4e2m1), device.empty({rows, depth / group}, f8e4m3), values, 0};
  quantizer(device.upload(values, {rows, depth}, bf16), tensor_scale, result.q, result.scales);
  result.status = samples::check("nvfp4 values", result.q, q) | samples::check("nvfp4 scales", result.scales, steps);
  return result;
}

}  // namespace

int main() {
  const index_t m = 100, n = 136;
  const Device device = Device::open();
  const Module quantizer = device.compile(samples::nvfp4_quantize());
  const Quantized a = quantize(quantizer, m);
  const Quantized b = quantize(quantizer, n);

  const Tensor c = device.empty({m, n}, bf16);
  const Module gemm = device.compile(samples::nvfp4_gemm());
  gemm(a.q, a.scales, b.q, b.scales, tensor_scale * tensor_scale, c);
  const std::vector<double> expected = samples::matrix_product(a.values, b.values, depth, true);
  return a.status | b.status | samples::check("nvfp4_gemm", c, expected, 0x1p-8);  // bf16 keeps 8 bits.
}
