// Compiling ahead of time, and stopping a simulation.

#include <unistd.h>

#include <filesystem>

#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

Program running_sums() {
  Builder T("running_sums");
  auto n = T.dynamic("n");
  auto x = T.input("x", {n}, i32);
  T.cumsum(x, T.output("y", {n}, i32));
  return T.finish();
}

TEST(Prepare, LeavesNothingForLaterCallsToCompile) {
  const Device device = compiling_device();
  const Module cumsum = device.compile(running_sums());
  cumsum.prepare();

  // Whatever compiles from here on makes this folder.
  const std::string dumps = testing::TempDir() + "tilepp-prepare-" + std::to_string(getpid());
  const ScopedVariable dump("TILEPP_DUMP", dumps);
  for (const index_t length : {1, 7, 64, 1000, 4096, 20'001, 40'000}) {
    for (const index_t start : {0, 1}) {
      const Tensor ones = device.upload(std::vector(length + 1, 1), {length + 1}).slice(0, start, length);
      const Tensor sums = device.empty({length}, i32);
      std::vector<LaunchReport> report;
      cumsum.launch({ones, sums}, {.report = &report});
      EXPECT_EQ(sums.download<int>(), counting(length, 1));
      EXPECT_TRUE(start > 0 || length % 64 != 0 || report.back().fast_variant);
    }
  }
  EXPECT_EQ(std::filesystem::remove_all(dumps), 0);
}

TEST(Interrupted, EndsALaunchAndLeavesTheDeviceUsable) {
  for (const DeviceKind kind : {DeviceKind::simulator, DeviceKind::reference}) {
    bool stops = true;
    const Device device = Device::open({.kind = kind, .interrupted = [&] { return stops; }});
    const Tensor x = device.upload(counting(4), {1, 4});
    const Tensor y = device.empty({1, 4}, f32);
    const Module add = device.compile(add_amount());
    EXPECT_THROW(add(x, y, 1), Interrupted);
    stops = false;
    EXPECT_THROW(add(x, y), ArgumentError);
    add(x, y, 1);
    EXPECT_THAT(y.download<float>(), ElementsAre(1, 2, 3, 4));
  }
}

}  // namespace
}  // namespace tilepp::test
