// Host-level operations at scale: the bytes that they move, offsets past 2^31, and memory that runs out.

#include <gmock/gmock.h>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

Device compiling_device(DeviceOptions options = {}) {
  options.kind = on_gpu() ? DeviceKind::gpu : DeviceKind::simulator;
  return Device::open(options);
}

TEST(DeviceScale, AScanMovesEachByteOnceAndUsesManyBlocks) {
  const Device device = Device::open({.kind = DeviceKind::simulator, .checks = false});
  for (const auto& [shape, axis] : std::vector<std::pair<Shape, int>>{{{1, 1 << 18}, 1},
                                                                      {{1 << 16, 4}, 1},
                                                                      {{15'001, 17}, 1},
                                                                      {{3, 80'001}, 1},
                                                                      {{1 << 16, 4}, 0},
                                                                      {{1024, 256}, 0},
                                                                      {{4, 1 << 16}, 0}}) {
    SCOPED_TRACE(to_string(shape) + " along " + std::to_string(axis));
    Builder T("lean");
    const Extents extents = {T.dynamic("rows"), T.dynamic("columns")};
    const Region x = T.input("x", extents, f32);
    T.cumsum(x, T.output("y", extents, f32), {.dim = axis});
    const Tensor ones = device.upload(std::vector<float>(shape[0] * shape[1], 1), shape);
    std::vector<LaunchReport> reports;
    device.compile(T.finish()).launch({ones, device.empty(shape, f32)}, {.report = &reports});
    uint64_t bytes = 0;
    for (const LaunchReport& report : reports) {
      bytes += report.global_read_bytes + report.global_write_bytes;
      EXPECT_EQ(report.bank_conflicts, 0);
      EXPECT_EQ(report.local_bytes, 0);
    }
    EXPECT_LE(bytes, 1.05 * 2 * sizeof(float) * ones.size());
    EXPECT_GE(reports.back().grid[0], 16);
  }
}

/// A view of `shape` whose last row lies more than 2^32 elements after its first. Only the rows are ever touched.
Tensor far_apart(const Device& device, const Shape& shape, DType dtype) {
  const index_t pitch = (index_t{1} << 32) / (shape[0] - 1) + 17;
  return device.empty({(shape[0] - 1) * pitch + shape[1]}, dtype).view(shape, {pitch, 1});
}

TEST(DeviceScale, OffsetsPast32BitsStayRight) {
  const Device device = compiling_device();
  for (const auto& [shape, axis] :
       std::vector<std::pair<Shape, int>>{{{40, 10}, 1}, {{2, 20'000}, 1}, {{5, 40}, 0}, {{600, 33}, 0}}) {
    SCOPED_TRACE(to_string(shape) + " along " + std::to_string(axis));
    Builder T("sparse");
    const Extents extents = {T.dynamic("rows"), T.dynamic("columns")};
    const Region x = T.input("x", extents, i8, {.strided = true});
    const Region y = T.output("y", extents, i8, {.strided = true});
    T.copy(x, y);
    T.cumsum(y, {.dim = axis});

    const Array values = whole_numbers(shape, i8);
    const Tensor source = far_apart(device, shape, i8);
    const Tensor sums = far_apart(device, shape, i8);
    source.write(std::vector<int8_t>(values.values.begin(), values.values.end()).data(), i8);
    device.compile(T.finish())(source, sums);
    const std::vector<int8_t> result = sums.download<int8_t>();
    EXPECT_TRUE(std::ranges::equal(result, scanned(values, i8, sum(), {.axis = axis}).values));
  }
}

TEST(DeviceScale, SegmentsPast32BitsAreReduced) {
  Builder T("far");
  const Region x = T.input("x", {T.dynamic("n")}, i8);
  const Region segments = T.segments(x, T.input("offsets", {5}, i64));
  T.reduce_sum(segments, T.output("sums", {4}, i32));
  T.reduce_argmax(segments, T.output("highest", {4}, i64));

  // Only the segments are ever touched. The second crosses 2^32, and several warps' shares.
  constexpr index_t length = 3'000'000;
  constexpr index_t first = (index_t{1} << 32) - length / 2;
  const std::vector<index_t> offsets = {first, first + 5, first + length - 300, first + length - 300, first + length};
  std::vector<int8_t> values(length, 1);
  values[length - 1000] = 3;
  const Device device = compiling_device({.checks = false});
  const Tensor source = device.empty({first + length + 7}, i8);
  source.view({length}, {1}, first).write(values.data(), i8);
  const Tensor sums = device.empty({4}, i32);
  const Tensor highest = device.empty({4}, i64);
  device.compile(T.finish())(source, device.upload(offsets, {5}), sums, highest);
  EXPECT_THAT(sums.download<int>(), testing::ElementsAre(5, length - 303, 0, 300));
  EXPECT_THAT(highest.download<index_t>(), testing::ElementsAre(0, length - 1005, 0, 0));
}

/// Scans `position % 3`, plus 1 in odd lines, and counts the results that match the closed form.
Program checked_cumsum(int axis) {
  Builder T("checked_cumsum");
  const Expr rows = T.scalar("rows", i64);
  const Expr columns = T.scalar("columns", i64);
  const Region right = T.output("right", {1}, i64);
  const Region x = T.alloc_global({rows, columns}, u8, "x");
  const Region y = T.alloc_global({rows, columns}, u32, "y");
  constexpr int tile = 4096;
  const Expr tiles = T.ceildiv(rows * columns, tile);
  const auto position = [&](const Expr& flat) { return axis == 0 ? flat / columns : flat % columns; };
  const auto is_odd_line = [&](const Expr& flat) { return (axis == 0 ? flat % columns : flat / columns) % 2; };

  for (auto block : T.Kernel(tiles)) {
    for (auto i : T.Parallel(tile)) {
      const Expr flat = block * tile + i;
      x(flat / columns, flat % columns) = position(flat) % 3 + is_odd_line(flat);
    }
  }
  T.cumsum(x, y, {.dim = axis});
  T.clear(right);
  for (auto block : T.Kernel(tiles)) {
    const Region matches = T.alloc_fragment({tile}, i32);
    const Region total = T.alloc_fragment({1}, i32);
    for (auto i : T.Parallel(tile)) {
      const Expr flat = block * tile + i;
      const Expr count = T.let(position(flat) + 1);
      const Expr expected = count / 3 * 3 + count % 3 / 2 + count * is_odd_line(flat);
      matches(i) = flat < rows * columns && y(flat / columns, flat % columns) == T.cast(expected, u32);
    }
    T.reduce_sum(matches, total);
    T.atomic_add(right(0), total(0));
  }
  return T.finish();
}

TEST(DeviceScale, AScanTakesOver2To31ElementsOnAGpu) {
  const Device device = compiling_device();
  const index_t count = on_gpu() ? (index_t{1} << 31) + 4'000'032 : 20'000;
  const Tensor right = device.empty({1}, i64);
  const Module along_rows = device.compile(checked_cumsum(1));
  const Module along_columns = device.compile(checked_cumsum(0));
  for (const auto& [module, columns] :
       {std::pair(&along_rows, count), {&along_rows, count / 32}, {&along_rows, 5}, {&along_columns, 4}}) {
    (*module)(count / columns, columns, right);
    EXPECT_EQ(right.download<index_t>()[0], count / columns * columns) << columns << " columns";
  }
}

TEST(DeviceScale, ASortThatRunsOutOfMemorySaysWhereAndRecovers) {
  Builder T("sort");
  const Expr n = T.dynamic("n");
  const Region x = T.input("x", {n}, f32);
  const Region values = T.output("values", {n}, f32);
  const int line = (T.sort(x, values, T.output("indices", {n}, i32)), __LINE__);
  const Device device = Device::open({.kind = DeviceKind::simulator, .memory_bytes = 24 << 20});
  const index_t length = 1 << 20;
  const Module module = device.compile(T.finish());
  const std::vector<Tensor> tensors = {device.empty({length}, f32), device.empty({length}, f32),
                                       device.empty({length}, i32)};
  try {
    module(tensors[0], tensors[1], tensors[2]);
    ADD_FAILURE() << "the temporaries cannot fit";
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::AllOf(testing::HasSubstr("device_scale_test.cpp:" + std::to_string(line)),
                                             testing::HasSubstr("out of memory"), testing::HasSubstr("'sort_")));
  }
  EXPECT_NO_THROW(device.empty({11 << 20}, u8)) << "the first temporary has leaked";
}

}  // namespace
}  // namespace tilepp::test
