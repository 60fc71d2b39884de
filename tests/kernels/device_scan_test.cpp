// Scans at host level.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

Program cumsum_of_any_shape(int rank, DType dtype, const ScanOrder& order) {
  Builder T("device_cumsum");
  std::vector<Expr> shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(T.dynamic("n" + std::to_string(axis)));
  const Region x = T.input("x", shape, dtype);
  const Region y = T.output("y", shape, dtype);
  T.cumsum(x, y, {.dim = order.axis, .reverse = order.reverse, .exclusive = order.exclusive});
  return T.finish();
}

void check_cumsums(const std::vector<Shape>& shapes, DType dtype, const ScanOrder& order,
                   const RunOptions& options = {}) {
  Runner runner(cumsum_of_any_shape(static_cast<int>(shapes[0].size()), dtype, order), options);
  for (const Shape& shape : shapes) {
    SCOPED_TRACE(to_string(shape));
    const Array x = whole_numbers(shape, dtype);
    runner.check({in(x), out(scanned(x, dtype, sum(), order))});
  }
}

TEST(DeviceScan, TakesRowsOfEveryLength) {
  check_cumsums({{1500, 4},
                 {300, 8},
                 {70, 64},
                 {17, 200},
                 {5, 1000},
                 {3, 2000},
                 {3, 4096},
                 {2, 5000},
                 {2, 40'000},
                 {0, 9},
                 {9, 0}},
                f32, {.axis = 1});
}

TEST(DeviceScan, RestartsAtRowsThatBeginAnywhereInATile) {
  const std::vector<Shape> shapes = {{9000, 1}, {7000, 3}, {801, 24}, {9, 4099}, {5, 8191}, {5, 8193}, {3, 300'001}};
  check_cumsums(shapes, f32, {.axis = 1});
  check_cumsums(shapes, i64, {.axis = 1, .reverse = true, .exclusive = true}, {.resident_blocks = 2});
}

TEST(DeviceScan, TakesColumnsOfEveryWidth) {
  check_cumsums({{9, 701}, {1000, 3}, {20'001, 3}, {500, 7}, {2001, 13}, {150, 70}, {1001, 70}, {9001, 1}, {0, 4}}, i32,
                {.axis = 0});
}

TEST(DeviceScan, RunsBackwardsAndExclusively) {
  check_cumsums({{300, 16}, {2, 1504}, {2, 3000}, {2, 5000}, {2, 40'000}}, i32,
                {.axis = 1, .reverse = true, .exclusive = true});
  check_cumsums({{9, 701}, {150, 70}, {1001, 70}}, f32, {.axis = 0, .reverse = true, .exclusive = true});
}

TEST(DeviceScan, TakesAnyAxisOfAnyRank) {
  check_cumsums({{2, 3, 4, 5}}, f32, {.axis = 3});
  check_cumsums({{2, 3, 4, 5}, {2, 700, 5, 8}}, f32, {.axis = 1});
  check_cumsums({{2, 3, 600, 33}}, f32, {.axis = 2});
}

TEST(DeviceScan, RunsMisalignedAndInTheGeneralVariant) {
  check_cumsums({{100, 16}, {2, 20'000}}, f32, {.axis = 1}, thorough);
  check_cumsums({{8, 100}, {600, 40}}, i64, {.axis = 0}, thorough);
}

TEST(DeviceScan, KeepsEachDtypesAccumulator) {
  TestProgram T;
  const Shape shape = {20'000};
  const auto add = [&](const Array& x, DType to) { T.cumsum(T.given(x), T.expecting(scanned(x, to, sum()))); };
  add(whole_numbers(shape, f16, 0, 3), f16);  // A sum in f16 would stall at 2048.
  add(whole_numbers(shape, i8, 50, 100), i8);
  add(whole_numbers(shape, boolean, 0, 1), i32);
  add(whole_numbers(shape, i32, -2'000'000'000, 1'000'000'000), i64);
  add(whole_numbers(shape, f64, 0, index_t{1} << 36), f64);
  T.check();
}

TEST(DeviceScan, TakesProductsAndExtremes) {
  TestProgram T;
  const Array signs = mapped(whole_numbers({20'000}, i32, 0, 1), i32, [](Real bit) { return 1 - 2 * bit; });
  T.cumprod(T.given(signs), T.expecting(scanned(signs, i32, product())));
  Array rising = tabulate({20'000}, f32, [](const Index& i) { return i[0] % 7 * i[0] - 1'000'000; });
  rising[17'000] = not_a_number;
  T.cummax(T.given(rising), T.expecting(scanned(rising, f32, maximum())));
  const Array falling = tabulate({700, 33}, i16, [](const Index& i) { return 9000 - i[0] % 5 * i[0] - i[1]; });
  T.cummin(T.given(falling), T.expecting(scanned(falling, i16, minimum(i16), {.exclusive = true})),
           {.dim = 0, .exclusive = true});
  const Array flags = tabulate({20'000}, boolean, [](const Index& i) { return i[0] == 9000; });
  T.cummax(T.given(flags), T.expecting(scanned(flags, boolean, maximum(boolean))));
  T.check();
}

TEST(DeviceScan, WorksInPlace) {
  TestProgram T;
  for (const auto& [shape, axis] : {std::pair<Shape, int>{{50, 30}, 1}, {{30'000}, 0}, {{20, 30}, 0}, {{600, 33}, 0}}) {
    const Array x = whole_numbers(shape, i32);
    T.cumsum(T.changing(x, scanned(x, i32, sum(), {.axis = axis})), {.dim = axis});
  }
  T.check();
}

TEST(DeviceScan, ReadsAnOverlappingSourceBeforeItWrites) {
  TestProgram T;
  const index_t n = 30'000;
  const Region y =
      T.changing(filled({n}, i32, 1), tabulate({n}, i32, [](const Index& i) { return i[0] < 9000 ? 1 : i[0] - 8999; }));
  T.cumsum(y(slice(0, n - 9000)), y(slice(9000, n - 9000)));
  T.check();
}

TEST(DeviceScan, TakesTheIdentityOutsideItsSource) {
  TestProgram T;
  for (const auto& [shape, axis] :
       {std::pair<Shape, int>{{6, 50}, 1}, {{2, 20'000}, 1}, {{6, 50}, 0}, {{600, 33}, 0}}) {
    const Array x = whole_numbers(shape, f32, -900, -1);
    const Array window = tabulate(shape, f32, [&](const Index& i) {
      const Index moved = {i[0] - 1, i[1] + 3};
      return x.contains(moved) ? x.at(moved) : -inf;
    });
    T.cummax(T.given(x)(slice(-1, shape[0]), slice(3, shape[1])),
             T.expecting(scanned(window, f32, maximum(), {.axis = axis})), {.dim = axis});
  }
  T.check();
}

TEST(DeviceScan, TakesSteppedAndTransposedViews) {
  TestProgram T;
  const Array x = whole_numbers({2, 700, 40}, i32);
  const Region given = T.given(x);
  const Array turned = tabulate({2, 40, 700}, i32, [&](const Index& i) { return x.at({i[0], i[2], i[1]}); });
  T.cumsum(T.transposed(given), T.expecting(scanned(turned, i32, sum(), {.axis = 2})), {.dim = 2});
  T.cumsum(T.transposed(given), T.transposed(T.expecting(scanned(x, i32, sum(), {.axis = 1}))), {.dim = 2});
  const Array picked = tabulate({2, 350, 40}, i32, [&](const Index& i) { return x.at({i[0], 699 - 2 * i[1], i[2]}); });
  for (const int axis : {0, 1, 2})
    T.cumsum(given(all, slice(699, 350, -2), all), T.expecting(scanned(picked, i32, sum(), {.axis = axis})),
             {.dim = axis});
  T.check();
}

TEST(DeviceScan, TakesStridedTensors) {
  Builder T("strided");
  const std::vector<Expr> shape = {T.dynamic("batch"), T.dynamic("rows"), T.dynamic("columns")};
  const Region x = T.input("x", shape, f32, {.strided = true});
  T.cumsum(x, T.output("y", shape, f32), {.dim = -1});
  const Array values = whole_numbers({2, 2, 9000}, f32);
  Datum pitched = in(values);
  pitched.strides = {20'000, 9100, 1};
  Runner(T.finish()).check({pitched, out(scanned(values, f32, sum(), {.axis = 2}))});
}

/// The results of a cumsum of numbers whose sums round, under each of `schedules`.
void expect_equal_bits(const Shape& shape, const std::vector<DeviceOptions>& schedules) {
  const Program program = cumsum_of_any_shape(static_cast<int>(shape.size()), f32, {});
  const index_t width = shape.size() > 1 ? shape[1] : 1;
  std::vector<float> x(shape[0] * width);
  for (size_t i = 0; i < x.size(); ++i) x[i] = 1 / static_cast<float>(1 + i * 7919 % 1013);
  std::vector<float> first;
  for (DeviceOptions options : schedules) {
    options.kind = on_gpu() ? DeviceKind::gpu : DeviceKind::simulator;
    const Device device = Device::open(options);
    const Tensor y = device.empty(shape, f32);
    device.compile(program)(device.upload(x, shape), y);
    if (first.empty()) first = y.download<float>();
    EXPECT_TRUE(y.download<float>() == first) << "seed " << options.seed;
  }
  std::vector<double> totals(width);
  for (size_t i = 0; i < x.size(); ++i) {
    const double total = totals[i % width] += x[i];
    if (!(std::abs(first[i] - total) <= 1e-5 * total))
      FAIL() << "element " << i << " is " << first[i] << ", not " << total;
  }
}

TEST(DeviceScan, GivesTheSameBitsUnderAnySchedule) {
  std::vector<DeviceOptions> schedules;
  for (int seed = 1; seed <= 12; ++seed)
    schedules.push_back({.seed = static_cast<uint64_t>(seed), .resident_blocks = seed <= 3 ? seed : 4 * seed});
  expect_equal_bits({600'000}, schedules);
  schedules.resize(6);
  expect_equal_bits({9000, 32}, schedules);
}

TEST(DeviceScan, CarriesTotalsOverThousandsOfTiles) {
  // The second row begins in one section of 1024 tiles, and ends in the next.
  const Shape shape = {2, on_gpu() ? 50'000'001 : 2'200'001};
  std::vector<int8_t> x(2 * shape[1]);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<int8_t>(i % 101);
  Builder T("long_rows");
  const Region source = T.input("x", shape, i8);
  T.cumsum(source, T.output("y", shape, i64), {.dim = 1});
  const Device device = Device::open({.kind = on_gpu() ? DeviceKind::gpu : DeviceKind::simulator, .checks = false});
  const Tensor y = device.empty(shape, i64);
  device.compile(T.finish())(device.upload(x, shape), y);
  std::vector<int64_t> sums(x.begin(), x.end());
  for (const auto row : {sums.begin(), sums.begin() + shape[1]}) std::partial_sum(row, row + shape[1], row);
  EXPECT_TRUE(y.download<int64_t>() == sums);
}

}  // namespace
}  // namespace tilepp::test
