// The host level, and what a Module tells of its launches.

#include <fmt/core.h>

#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

TEST(Host, RunsLoopsBranchesAndExits) {
  Builder T("host");
  auto n = T.scalar("n", i64);
  auto total = T.alloc_var(i32, 0);
  for (auto i : T.Serial(n, 0, -2)) {
    T.If(i == 7, [&] { T.Continue(); });
    T.If(i < 3, [&] { T.Break(); }).Else([&] { total = total + i; });
  }
  auto steps = T.alloc_var(i64, 0);
  T.While([&] { return (Expr(index_t{1}) << steps) < n; }, [&] { steps = steps + 1; });
  T.print("{} {} {} {}", total, steps, T.ceil_log2((1 << 21) + n - 8), T.cast(n, f32) / 2);
  T.If(n != 9 && 1 / (n - 9) == 0, [&] { T.print("unreachable"); });
  const Program program = T.finish();
  std::string printed;
  for (const Device& device : both_devices({.print = [&](std::string_view text) { printed += text; }})) {
    device.compile(program)(9);
    EXPECT_EQ(std::exchange(printed, ""), "17 4 22 4.5\n");
  }
}

TEST(Host, DividesAndNarrowsNumbersOfAnySignAndSize) {
  Builder T("host");
  auto a = T.scalar("a", i64);
  auto b = T.scalar("b", i64);
  T.print("{} {} {} {}", a / b, a % b, T.ceildiv(a, b), T.cast(a, i32));
  std::string printed;
  const Device device =
      Device::open({.kind = DeviceKind::simulator, .print = [&](std::string_view text) { printed = text; }});
  const Module module = device.compile(T.finish());
  for (const int64_t x : std::initializer_list<int64_t>{0, 7, 8, -9, INT64_MAX})
    for (const int64_t y : std::initializer_list<int64_t>{1, 8, 6, -8, int64_t{1} << 62}) {
      module(x, y);
      const int64_t ceiling = x / y + (x % y != 0 && (x < 0) == (y < 0));
      EXPECT_EQ(printed, fmt::format("{} {} {} {}\n", x / y, x % y, ceiling, static_cast<int32_t>(x)));
    }
}

TEST(Host, ReportsFailuresAtTheirLines) {
  Builder T("host");
  auto n = T.scalar("n", i64);
  const int require = (T.require(n < 10, "n is small"), __LINE__);
  const int division = (T.print("{}", 6 / n), __LINE__);
  const Program program = T.finish();
  for (const Device& device : both_devices()) {
    const Module module = device.compile(program);
    expect_error([&] { module(12); }, {"n is small", "12"}, require);
    expect_error([&] { module(0); }, {"zero"}, division);
  }
}

TEST(Host, PassesLoopValuesToKernels) {
  Builder T("rounds");
  auto n = T.dynamic("n");
  auto y = T.inout("y", {n}, i64);
  auto weight = T.alloc_var(i64, 1);
  for (auto round : T.Serial(T.ceil_log2(n))) {
    for (auto i : T.Kernel(n - round, {.threads = 32})) y(i) += weight;
    weight = weight * 100000;
  }
  const Program program = T.finish();
  for (const Device& device : both_devices()) {
    const Tensor values = device.upload(std::vector<int64_t>(5), {5});
    device.compile(program)(values);
    EXPECT_THAT(values.download<int64_t>(), ElementsAre(10000100001, 10000100001, 10000100001, 100001, 1));
  }
}

TEST(Module, CompilesAVariantForTheArgumentsItMeets) {
  Builder T("copy");
  auto x = T.input("x", {128}, f32);
  auto y = T.output("y", {128}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 32})) T.copy(x, y);
  const Device device = compiling_device();
  const Module copy = device.compile(T.finish());
  const Tensor source = device.upload(counting(129), {129});
  const Tensor destination = device.empty({128}, f32);
  std::vector<LaunchReport> reports;
  for (const auto& [offset, general] : {std::pair(0, false), {1, false}, {0, true}, {0, false}}) {
    destination.poison();
    copy.launch({source.slice(0, offset, 128), destination}, {.general = general, .report = &reports});
    EXPECT_EQ(destination.download<float>(), counting<float>(128, offset));
    EXPECT_EQ(reports.back().fast_variant, offset == 0 && !general);
  }
  const LaunchReport& fast = reports.front();
  EXPECT_THAT(fast.grid, ElementsAre(1, 1, 1));
  EXPECT_EQ(fast.threads, 32);
  EXPECT_GT(fast.registers, 0);
  ASSERT_EQ(fast.counted, device.kind() == DeviceKind::simulator);
  if (!fast.counted) return;
  EXPECT_EQ(fast.global_read_bytes, 512);
  EXPECT_EQ(fast.global_loads_by_width[4], 1);
  EXPECT_EQ(reports[1].global_loads_by_width[4], 0);
}

Program through_shared(int elements) {
  Builder T("through_shared");
  auto x = T.input("x", {elements}, f32);
  auto y = T.output("y", {elements}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 1024})) {
    auto tile = T.alloc_shared({elements}, f32, "tile");
    T.copy(x, tile);
    T.copy(tile, y);
  }
  return T.finish();
}

TEST(Module, OptsInToLargeSharedMemory) {
  const Device device = compiling_device();
  const Tensor y = device.empty({16384}, f32);
  device.compile(through_shared(16384))(device.upload(counting(16384), {16384}), y);
  EXPECT_EQ(y.download<float>(), counting(16384));
  expect_error([&] { device.compile(through_shared(65536)); }, {"shared memory"}, 0);
}

TEST(Module, ReportsTheSimulatorsFaultsAtTheUsersLine) {
  Builder T("overrun");
  auto y = T.output("y", {1}, f32);
  auto at = T.scalar("at", i32);
  int overrun = 0;
  int require = 0;
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 32})) {
    auto tile = T.alloc_shared({8}, f32, "window");
    T.clear(tile);
    require = (T.require(at < 100, "at is modest"), __LINE__);
    overrun = (y(0) = tile(at), __LINE__);
  }
  const Device device = simulator();
  const Module module = device.compile(T.finish());
  const Tensor result = device.empty({1}, f32);
  expect_error([&] { module(result, 8); }, {"window"}, overrun);
  expect_error([&] { module(result, 123); }, {"at is modest", "123"}, require);
  module(result, 7);
  EXPECT_THAT(result.download<float>(), ElementsAre(0));
}

TEST(Module, TellsOfProgress) {
  std::vector<uint64_t> done;
  const Device device = simulator({.progress = [&](const Progress& now) { done.push_back(now.blocks_done); }});
  device.compile(add_amount())(device.upload(counting(12), {3, 4}), device.empty({3, 4}, f32), 1);
  EXPECT_THAT(done, ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace tilepp::test
