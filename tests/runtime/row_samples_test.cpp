// The softmax and RMSNorm samples, from one column to more than a multiprocessor holds.

#include <cmath>

#include "samples/rms_norm/kernel.h"
#include "samples/softmax/kernel.h"
#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

std::vector<float> wavy_values(index_t count) {
  std::vector<float> values(count);
  for (index_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7919 % 1021) / 128 - 4;
  return values;
}

void expect_close(const Tensor& result, const std::vector<double>& expected, double tolerance) {
  const std::vector<double> values = result.download<double>();
  for (size_t i = 0; i < values.size(); ++i)
    ASSERT_NEAR(values[i], expected[i], tolerance * std::abs(expected[i])) << i;
}

std::vector<double> softmax_of(const std::vector<float>& row) {
  const double peak = std::ranges::max(row);
  std::vector<double> weights;
  for (const float value : row) weights.push_back(std::exp(value - peak));
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  return weights;
}

class RowOfWidth : public testing::TestWithParam<int> {
 protected:
  /// The chip holds 65,536 floats. Each of 8 warps reads whole sectors of 32 bytes.
  void expect_no_waste(index_t other_elements) const {
    EXPECT_EQ(reports.at(0).spill_bytes, 0);
    EXPECT_EQ(reports.at(0).local_bytes, 0);
    const index_t elements = width + std::max(width - 65'536, 0) + other_elements;
    EXPECT_LE(reports.at(0).global_read_bytes, 4 * elements + 8 * 32);
  }

  const int width = GetParam();
  const Device device = compiling_device();
  const std::vector<float> row = wavy_values(width);
  const Tensor x = device.upload(row, {1, width});
  const Tensor y = device.empty({1, width}, f32);
  std::vector<LaunchReport> reports;
};

TEST_P(RowOfWidth, Softmax) {
  device.compile(samples::softmax(width)).launch({x, y}, {.report = &reports});
  expect_close(y, softmax_of(row), 3e-5);
  expect_no_waste(0);
}

TEST_P(RowOfWidth, RmsNorm) {
  const std::vector<float> weights(row.rbegin(), row.rend());
  device.compile(samples::rms_norm(width)).launch({x, device.upload(weights, {width}), y, 0.25}, {.report = &reports});
  const double scale = 1 / std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / width + 0.25);
  std::vector<double> expected;
  for (int i = 0; i < width; ++i) expected.push_back(row[i] * scale * weights[i]);
  expect_close(y, expected, 1e-5);
  expect_no_waste(width);
}

INSTANTIATE_TEST_SUITE_P(Samples, RowOfWidth, testing::Values(1, 1000, 4097, 50'257, 65'536, 262'144));

TEST(WideSoftmax, TakesShorterRowsMasksAndLatePeaks) {
  const Device device = compiling_device();
  const Module softmax = device.compile(samples::softmax(100'000));
  for (const index_t columns : {8, 90'000}) {
    std::vector<float> row = wavy_values(columns);
    std::fill(row.begin() + columns / 4, row.end() - columns / 4, -INFINITY);
    row.back() = 30;
    const Tensor y = device.empty({1, columns}, f32);
    softmax(device.upload(row, {1, columns}), y);
    expect_close(y, softmax_of(row), 3e-5);
  }
}

}  // namespace
}  // namespace tilepp::test
