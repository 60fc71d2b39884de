#include <dlpack/dlpack.h>

#include <cmath>

#include "tests/runtime/support.h"

#ifndef DLPACK_MAJOR_VERSION
// As DLPack 1 declares it.
struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace tilepp::test {
namespace {

TEST(Device, FollowsTheEnvironmentUnlessToldOtherwise) {
  const ScopedVariable kind("TILEPP_DEVICE", "reference");
  const ScopedVariable arch("TILEPP_ARCH", "sm_86");
  EXPECT_EQ(Device::open().kind(), DeviceKind::reference);
  EXPECT_EQ(simulator().arch(), "sm_86");
  EXPECT_EQ(simulator({.arch = "sm_80"}).arch(), "sm_80");
}

TEST(Device, RefusesUnknownNames) {
  expect_error([] { simulator({.arch = "sm_75"}); }, {"sm_75", "sm_90a"}, 0);
  const ScopedVariable kind("TILEPP_DEVICE", "tpu");
  expect_error([] { Device::open(); }, {"'tpu'", "auto, gpu, sim or reference"}, 0);
}

TEST(Tensor, ConvertsOnTheWayInAndOut) {
  for (const Device& device : both_devices()) {
    const Tensor halves = device.upload(std::vector{1.0, 2049.0, -1e6}, {3}, f16);
    EXPECT_EQ(halves.dtype(), f16);
    EXPECT_THAT(halves.download<float>(), ElementsAre(1, 2048, -INFINITY));
    EXPECT_THAT(halves.slice(0, 0, 2).download<int16_t>(), ElementsAre(1, 2048));
    EXPECT_THAT(device.upload(std::vector{true, false}, {2}).download<bool>(), ElementsAre(true, false));
    EXPECT_THAT(device.upload(std::vector{7}, {}).download<int>(), ElementsAre(7));
    EXPECT_TRUE(device.empty({3, 0}, f32).download<float>().empty());
  }
}

TEST(Tensor, ViewsShareMemoryAndKeepItAlive) {
  for (const Device& device : both_devices()) {
    const Tensor matrix = device.upload(counting(13), {13}).view({3, 4}, {}, 1);
    EXPECT_THAT(matrix.slice(1, 1, 2).download<int>(), ElementsAre(2, 3, 6, 7, 10, 11));
    EXPECT_THAT(matrix.view({2, 2}, {-1, 4}, 3).download<int>(), ElementsAre(4, 8, 3, 7));
    const int zeros[3] = {};
    matrix.slice(1, 3, 1).write(zeros, i32);
    matrix.slice(1, 0, 2).poison();
    const auto nan = testing::IsNan();
    EXPECT_THAT(matrix.download<float>(), ElementsAre(nan, nan, 3, 0, nan, nan, 7, 0, nan, nan, 11, 0));
  }
}

TEST(Tensor, MayBeHugeIfLittleOfItIsTouched) {
  for (const DeviceKind kind : {DeviceKind::simulator, DeviceKind::reference}) {
    const index_t pitch = index_t{1} << 32;
    const Tensor corners = Device::open({.kind = kind}).empty({2, pitch}, f32).slice(1, pitch - 2, 2);
    corners.write(counting(4).data(), f32);
    EXPECT_EQ(corners.download<float>(), counting(4));
  }
}

TEST(Tensor, RefusesImpossibleShapesAtTheCallersLine) {
  const Device device = compiling_device();
  const Tensor x = device.empty({2, 3}, f32);
  expect_error([&] { device.upload(counting(5), {2, 3}); }, {"(2, 3)", "6 elements", "5 were given"}, __LINE__);
  expect_error([&] { device.empty({2, -3}, f32); }, {"(2, -3)", "negative"}, __LINE__);
  expect_error([&] { device.empty({1L << 40, 1L << 40}, f32); }, {"2^63"}, __LINE__);
  expect_error([&] { x.view({2, 3}, {}, 1); }, {"offset 1", "outside"}, __LINE__);
  expect_error([&] { x.view({3}, {INT64_MAX}); }, {"outside"}, __LINE__);
  expect_error([&] { x.slice(1, 2, 2); }, {"axis 1", "outside"}, __LINE__);
  expect_error([&] { x.slice(2, 0, 1); }, {"no axis 2"}, __LINE__);
}

TEST(Tensor, RunsOutOfMemoryAndRecovers) {
  for (const DeviceKind kind : {DeviceKind::simulator, DeviceKind::reference}) {
    const Device device = Device::open({.kind = kind, .memory_bytes = 1 << 20});
    std::optional<Tensor> held = device.empty({3 << 18}, u8);
    expect_error([&] { device.empty({1 << 19}, u8); }, {"out of memory", "524288", "1048576"}, __LINE__);
    held.reset();
    EXPECT_EQ(device.empty({1 << 19}, u8).size(), 1 << 19);
  }
}

TEST(Tensor, WrapsTheCallersMemory) {
  const Device device = compiling_device();
  const Tensor owner = device.upload(counting(6), {6});
  EXPECT_THAT(device.wrap(owner.data(), {2, 2}, f32, {3, 1}).download<int>(), ElementsAre(0, 1, 3, 4));
  float on_host[2];
  expect_error([&] { device.wrap(on_host, {2}, f32); }, {"not into the memory", "upload"}, __LINE__);
  expect_error([&] { device.wrap(nullptr, {2}, f32); }, {"null"}, __LINE__);
}

TEST(Tensor, TakesOverADlpackTensor) {
  const Device device = compiling_device();
  const Tensor owner = device.upload(counting(6), {6});
  int deleted = 0;
  int64_t shape[] = {2, 2};
  DLManagedTensor managed{{owner.data(), {kDLCUDA, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 8},
                          &deleted,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  {
    const Tensor row = device.from_dlpack(&managed).slice(0, 1, 1);
    EXPECT_THAT(row.download<int>(), ElementsAre(4, 5));
    EXPECT_EQ(deleted, 0);
  }
  EXPECT_EQ(deleted, 1);
  managed.dl_tensor.dtype.code = kDLComplex;
  expect_error([&] { device.from_dlpack(&managed); }, {"no dtype"}, __LINE__);
  managed.dl_tensor.device.device_type = kDLCPU;
  expect_error([&] { device.from_dlpack(&managed); }, {"cannot reach"}, __LINE__);
  EXPECT_EQ(deleted, 3);
}

TEST(Tensor, CountsTheElementsOfDlpacksPairs) {
  const Device device = compiling_device();
  const Tensor owner = device.upload(std::vector<uint8_t>{0x21, 0x43, 0x65, 0xF7}, {4});
  int64_t shape[] = {2, 2};
  int64_t strides[] = {2, 1};
  constexpr uint8_t float4_code = 17;
  DLManagedTensor managed{{owner.data(), {kDLCUDA, 0}, 2, {float4_code, 4, 2}, shape, strides, 0}, nullptr, nullptr};
  const Tensor pairs = device.from_dlpack(&managed);
  EXPECT_THAT(pairs.shape(), ElementsAre(2, 4));
  EXPECT_THAT(pairs.download<float>(), ElementsAre(0.5, 1, 1.5, 2, 3, 4, 6, -6));
  managed.dl_tensor.dtype = {kDLInt, 4, 1};
  EXPECT_THAT(device.from_dlpack(&managed).download<int>(), ElementsAre(1, 2, 3, 4));
  strides[0] = 4;
  expect_error([&] { device.from_dlpack(&managed); }, {"i4 is dense"}, __LINE__);
}

TEST(Tensor, TakesOverAVersionedDlpackTensorAndHeedsItsReadOnlyFlag) {
  const Device device = compiling_device();
  const Tensor owner = device.upload(counting(4), {4});
  const Tensor other = device.empty({1, 4}, f32);
  const Module add = device.compile(add_amount());
  int deleted = 0;
  int64_t shape[] = {1, 4};
  DLManagedTensorVersioned managed{{1, 9},
                                   &deleted,
                                   [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
                                   1,
                                   {owner.data(), {kDLCUDA, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0}};
  {
    const Tensor constant = device.from_dlpack(&managed).slice(0, 0, 1);
    add(constant, other, 10);
    expect_error([&] { add(other, constant, 10); }, {"'y'", "read-only"}, __LINE__);
    expect_error([&] { constant.write(counting(4).data(), f32); }, {"read-only"}, __LINE__);
    expect_error([&] { constant.poison(); }, {"read-only"}, __LINE__);
    EXPECT_EQ(deleted, 0);
  }
  managed.flags = 0;
  const Tensor writable = device.from_dlpack(&managed);
  add(other, writable, 10);
  EXPECT_THAT(owner.download<int>(), ElementsAre(20, 21, 22, 23));
  managed.version.major = 2;
  expect_error([&] { device.from_dlpack(&managed); }, {"version 2.9"}, __LINE__);
  EXPECT_EQ(deleted, 2);
}

}  // namespace
}  // namespace tilepp::test
