#include <random>
#include <set>

#include "codegen/tensor_checks.h"
#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

TEST(Arguments, AreRefusedByNameAtTheCallersLine) {
  for (const Device& device : both_devices()) {
    const Module add = device.compile(add_amount());
    const Tensor x = device.empty({3, 4}, f32);
    const Tensor y = device.empty({3, 4}, f32);
    const Tensor wide = device.empty({3, 8}, f32);
    const Tensor foreign = simulator().empty({3, 4}, f32);
    const Tensor odd = device.wrap(static_cast<char*>(wide.data()) + 2, {3, 4}, f32);
    expect_error([&] { add(x, y); }, {"'add_amount' takes 3 arguments (x, y, amount)", "given 2"}, __LINE__);
    expect_error([&] { add(); }, {"given 0"}, __LINE__);
    expect_error([&] { add(x, 1, 1); }, {"'y' must be a tensor of f32"}, __LINE__);
    expect_error([&] { add(x, y, x); }, {"'amount' must be a number"}, __LINE__);
    expect_error([&] { add(device.empty({3, 4}, f16), y, 1); }, {"'x' has dtype f16", "f32"}, __LINE__);
    expect_error([&] { add(x.view({12}), y, 1); }, {"'x' has shape (12), of rank 1", "rank 2"}, __LINE__);
    expect_error([&] { add(wide, y, 1); }, {"'x' has shape (3, 8)", "(rows, 4) = (3, 4)"}, __LINE__);
    expect_error([&] { add(x, y.slice(0, 0, 2), 1); }, {"'y' has shape (2, 4)", "from axis 0 of 'x'"}, __LINE__);
    expect_error([&] { add(wide.slice(1, 0, 4), y, 1); }, {"'x' has strides (8, 1)", "(4, 1)", "strided"}, __LINE__);
    expect_error([&] { add(x, foreign, 1); }, {"'y' is on another device"}, __LINE__);
    expect_error([&] { add(odd, y, 1); }, {"'x'", "multiple of its element size"}, __LINE__);
    expect_error([&] { add(x, x, 1); }, {"'y' is written, but overlaps the argument 'x'", "inout"}, __LINE__);
    expect_error([&] { add(x, y, 128); }, {"'amount' is of type i8", "128", "-128 to 127"}, __LINE__);
    expect_error([&] { add(x, y, 0.5); }, {"'amount'", "0.5"}, __LINE__);
    expect_error([&] { add(x, y, UINT64_MAX); }, {"'amount'", "18446744073709551615"}, __LINE__);
  }
}

TEST(Arguments, WithNoCallerAreRefusedAtTheDeclaration) {
  Builder T("f");
  const int line = (T.scalar("flag", boolean), __LINE__);
  const Module module = compiling_device().compile(T.finish());
  expect_error([&] { module.launch({2}, {}, Location{}); }, {"'flag'"}, line);
}

TEST(Arguments, StridedOnesMayInterleaveOrRunBackwards) {
  for (const Device& device : both_devices()) {
    const Module add = device.compile(add_amount({.strided = true}));
    const Tensor matrix = device.upload(counting(16), {2, 8});
    const Tensor left = matrix.slice(1, 0, 4);
    const Tensor right = matrix.slice(1, 4, 4);
    add(left, right, 100);
    EXPECT_THAT(right.download<int>(), ElementsAre(100, 101, 102, 103, 108, 109, 110, 111));
    add(matrix.view({2, 4}, {-8, 1}, 8), right, -1.0);
    EXPECT_THAT(right.download<int>(), ElementsAre(7, 8, 9, 10, -1, 0, 1, 2));
    expect_error([&] { add(left, matrix.slice(1, 3, 4), 1); }, {"overlaps"}, __LINE__);
    expect_error([&] { add(left, right.view({2, 4}, {0, 1}), 1); }, {"'y'", "its elements overlap"}, __LINE__);
    expect_error([&] { add(matrix.view({2, 4}, {8, 2}), right, 1); }, {"'x' has strides (8, 2)", "(8, 1)"}, __LINE__);
  }
}

TEST(Arguments, EmptyTensorsLaunchNothing) {
  const Device device = compiling_device();
  const Tensor none = device.empty({0, 4}, f32);
  std::vector<LaunchReport> reports;
  device.compile(add_amount()).launch({none, none, 1}, {.report = &reports});
  EXPECT_TRUE(reports.empty());
}

TEST(Arguments, NoOverlapGoesUnnoticed) {
  std::mt19937 random(1);
  const auto pick = [&](int low, int high) { return low + static_cast<int64_t>(random() % (high - low + 1)); };
  int interleaved = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    int64_t shapes[2][2];
    int64_t strides[2][2];
    tilepp_checks::Tensor tensors[2];
    std::multiset<int64_t> bytes[2];
    for (int t = 0; t < 2; ++t) {
      const int size = 1 << pick(0, 1);
      const int64_t start = 1000 + 2 * pick(0, 12);
      for (int axis = 0; axis < 2; ++axis) shapes[t][axis] = pick(1, 3), strides[t][axis] = pick(-8, 8);
      tensors[t] = {"t", reinterpret_cast<void*>(start), size, true, 2, shapes[t], strides[t]};
      for (int i = 0; i < shapes[t][0]; ++i)
        for (int j = 0; j < shapes[t][1]; ++j)
          for (int b = 0; b < size; ++b) bytes[t].insert(start + (i * strides[t][0] + j * strides[t][1]) * size + b);
    }
    char message[256];
    if (!tilepp_checks::check(tensors, 2, message, sizeof message)) continue;
    interleaved += tensors[0].begin < tensors[1].end && tensors[1].begin < tensors[0].end;
    bytes[0].merge(bytes[1]);
    ASSERT_EQ(std::set(bytes[0].begin(), bytes[0].end()).size(), bytes[0].size()) << "trial " << trial;
  }
  EXPECT_GT(interleaved, 50);
}

TEST(Arguments, MustBeAlignedForAtomicsThroughAWiderView) {
  for (const bool on_region : {false, true}) {
    Builder T("count");
    auto bytes = T.inout("bytes", {4}, u8);
    auto amount = T.input("amount", {1}, u32);
    const int line = __LINE__ + 4 + 2 * on_region;
    for ([[maybe_unused]] auto block : T.Kernel(3)) {
      const Region word = T.view(bytes, {1}, u32);
      if (!on_region) {
        T.atomic_add(word(0), amount(0));
      } else {
        T.atomic_add(word, amount);
      }
    }
    const Device device = compiling_device();
    const Module module = device.compile(T.finish());
    const Tensor step = device.upload(std::vector<uint32_t>{0x101}, {1});
    const Tensor memory = device.upload(std::vector<uint8_t>(8), {8});
    expect_error([&] { module(memory.slice(0, 2, 4), step); },
                 {"'bytes' as u32", "multiple of 4 bytes", "starts 2 past"}, line);
    module(memory.slice(0, 4, 4), step);
    EXPECT_THAT(memory.download<uint8_t>(), ElementsAre(0, 0, 0, 0, 3, 3, 0, 0));
  }
}

Program halve() {
  Builder T("halve");
  auto n = T.dynamic("n");
  auto half = T.dynamic("half");
  auto k = T.dynamic("k");
  T.input("x", {n}, f32);
  T.output("y", {half + 1, k}, i32);
  auto rounded = T.let(T.ceildiv(n, 2));
  T.require(half == rounded);
  return T.finish();
}

TEST(Signature, ListsParametersAndInfersShapes) {
  const std::vector<ParameterInfo> parameters = parameters_of(add_amount());
  ASSERT_EQ(parameters.size(), 3);
  EXPECT_EQ(parameters[1].role, ParameterInfo::Role::output);
  EXPECT_EQ(parameters[1].rank, 2);
  EXPECT_EQ(parameters[2].name, "amount");
  EXPECT_EQ(parameters[2].dtype, i8);
  EXPECT_THAT(dims_of(halve()), ElementsAre("n", "half", "k"));
  EXPECT_THAT(infer_shapes(halve(), {{"x", {7}}}, {{"k", 3}}), ElementsAre(Shape{7}, Shape{5, 3}));
  expect_error([] { infer_shapes(halve(), {{"x", {7}}}); }, {"'y'", "nothing gives the value of k"}, 0);
  expect_error([] { infer_shapes(halve(), {{"x", {7}}}, {{"n", 8}}); }, {"'x' has shape (7)", "(n) = (8)"}, 0);
  expect_error([] { infer_shapes(halve(), {{"x", {7, 1}}}); }, {"rank 2"}, 0);
  expect_error([] { infer_shapes(halve(), {}, {{"k", -1}}); }, {"'k'", "negative"}, 0);
  expect_error([] { infer_shapes(halve(), {}, {{"q", 1}}); }, {"no scalar parameter or dim named 'q'"}, 0);
}

TEST(Arguments, ADimMayComeFromARequirement) {
  for (const Device& device : both_devices()) {
    const Module module = device.compile(halve());
    const Tensor x = device.empty({7}, f32);
    EXPECT_NO_THROW(module(x, device.empty({5, 2}, i32)));
    expect_error([&] { module(x, device.empty({0, INT64_MAX}, i32)); }, {"the dim 'k'", "from 0 to"}, __LINE__);
    expect_error([&] { module(x, device.empty({4, 2}, i32)); }, {"'y' has shape (4, 2)", "= (5, 2)"}, __LINE__);
  }
}

}  // namespace
}  // namespace tilepp::test
