// Other libraries' arrays, const memory, and handles that are empty.

#include <cuda/std/mdspan>
#include <span>

#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

TEST(Wrap, MakesAPointerToConstReadOnly) {
  for (const Device& device : both_devices()) {
    const Module add = device.compile(add_amount());
    const Tensor x = device.upload(counting(4), {1, 4});
    const Tensor y = device.empty({1, 4}, f32);
    const Tensor constant = device.wrap(static_cast<const float*>(x.data()), {1, 4}, f32);
    add(constant, device.wrap(static_cast<float*>(y.data()), {1, 4}, f32), 10);
    EXPECT_THAT(y.download<int>(), ElementsAre(10, 11, 12, 13));
    expect_error([&] { add(y, constant.view({1, 4}), 1); }, {"writes the argument 'y'", "pointer to const"}, __LINE__);
    expect_error([&] { constant.copy_async(y, nullptr); }, {"read-only"}, __LINE__);
    EXPECT_TRUE(device.wrap(static_cast<const void*>(x.data()), {4}, f32).is_read_only());
    EXPECT_EQ(device.wrap(nullptr, {0}, f32).size(), 0);
  }
}

TEST(Wrap, TakesAnMdspansExtentsStridesAndConstness) {
  namespace cu = cuda::std;
  using Extents = cu::dextents<int, 2>;
  const Device device = compiling_device();
  const Tensor memory = device.upload(counting(12), {12});
  auto* first = static_cast<float*>(memory.data());

  const Tensor rows = device.wrap(cu::mdspan<const float, cu::extents<size_t, cu::dynamic_extent, 4>>(first, 3));
  EXPECT_TRUE(rows.is_read_only());
  EXPECT_THAT(rows.shape(), ElementsAre(3, 4));
  EXPECT_EQ(rows.download<float>(), counting(12));

  const cu::mdspan<float, Extents, cu::layout_left> by_columns(first, 2, 3);
  EXPECT_FALSE(device.wrap(by_columns).is_read_only());
  EXPECT_THAT(device.wrap(by_columns).download<int>(), ElementsAre(0, 2, 4, 1, 3, 5));

  const cu::layout_stride::mapping gaps(Extents(2, 2), cu::array{6, 2});
  EXPECT_THAT(device.wrap(cu::mdspan(first + 1, gaps)).download<int>(), ElementsAre(1, 3, 7, 9));
  EXPECT_THAT(device.wrap(cu::mdspan<float, cu::extents<int>>(first + 5)).download<int>(), ElementsAre(5));
  EXPECT_EQ(device.wrap(cu::mdspan<float, Extents>(nullptr, 0, 3)).size(), 0);
}

TEST(Wrap, TakesASpanAsAnyDtypeOfItsSize) {
  const Device device = compiling_device();
  const Tensor halves = device.upload(counting(3), {3}, f16);
  const std::span bits(static_cast<uint16_t*>(halves.data()), 3);
  EXPECT_THAT(device.wrap(bits, f16).download<int>(), ElementsAre(0, 1, 2));
  EXPECT_THAT(device.wrap(bits.subspan(1, 1)).download<int>(), ElementsAre(0x3C00));
  expect_error([&] { device.wrap(bits, f32); }, {"take 2 bytes", "f32 takes 4"}, __LINE__);
  std::vector<float> on_host(3);
  expect_error([&] { device.wrap(on_host); }, {"Device::upload"}, __LINE__);
}

TEST(Handles, StartEmptyAndSaySo) {
  struct {
    Device device;
    Program program;
    Module module;
    Tensor x, y;
  } held;
  EXPECT_FALSE(held.device || held.program || held.module || held.x);
  expect_error([&] { held.device.empty({1}, f32); }, {"Device is empty", "Device::open"}, __LINE__);
  expect_error([&] { held.device.synchronize(); }, {"Device is empty"}, 0);
  expect_error([&] { held.module(held.x); }, {"Module is empty", "Device::compile"}, __LINE__);
  expect_error([&] { held.module.device(); }, {"Module is empty"}, 0);
  expect_error([&] { held.x.download<float>(); }, {"Tensor is an empty handle"}, __LINE__);
  expect_error([&] { held.x.view({}); }, {"Tensor is an empty handle"}, __LINE__);
  expect_error([&] { held.x.shape(); }, {"Tensor is an empty handle"}, 0);
  expect_error([&] { emit(held.program); }, {"Program is empty"}, 0);
  expect_error([&] { export_program(held.program); }, {"Program is empty"}, 0);
  for (const Device& device : both_devices())
    expect_error([&] { device.compile(held.program); }, {"Program is empty", "Builder::finish"}, 0);

  held.device = compiling_device();
  held.program = add_amount();
  held.module = held.device.compile(held.program);
  held.x = held.device.upload(counting(4), {1, 4});
  expect_error([&] { held.module(held.x, held.y, 1); }, {"'y' is an empty Tensor handle"}, __LINE__);
  held.y = held.device.empty({1, 4}, f32);
  held.module(held.x, held.y, 1);
  EXPECT_THAT(held.y.download<int>(), ElementsAre(1, 2, 3, 4));
}

TEST(Arguments, WithOtherStridesGetAdviceThatWorks) {
  const Device device = compiling_device();
  const Tensor matrix = device.upload(counting(16), {4, 4});
  const Tensor transposed = matrix.view({4, 4}, {1, 4});
  const Tensor mirrored = matrix.view({4, 4}, {4, -1}, 3);
  const Tensor y = device.empty({4, 4}, f32);
  for (const bool strided : {false, true}) {
    const Module add = device.compile(add_amount({.strided = strided}));
    expect_error([&] { add(transposed, y, 1); }, {"it is transposed", "T.transposed", "dim for each stride"}, __LINE__);
    expect_error([&] { add(mirrored, y, 1); }, {"copy, or declare the parameter with"}, __LINE__);
  }
  Builder T("any_strides");
  auto x = T.input("x", {4, 4}, f32, {.strides = {T.dynamic("row_stride"), T.dynamic("column_stride")}});
  T.copy(x, T.output("y", {4, 4}, f32));
  const Module copy = device.compile(T.finish());
  for (const Tensor& source : {transposed, matrix.view({4, 4}, {-1, -4}, 15), matrix.view({4, 4}, {0, -1}, 3)}) {
    copy(source, y);
    EXPECT_EQ(y.download<int>(), source.download<int>());
  }
}

}  // namespace
}  // namespace tilepp::test
