// Calibration of the forms that the compiler emits and that no peer's GEMM has.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "tests/sim/peers/cutlass_kernels.h"
#include "tests/sim/peers/triton_kernel.h"

namespace tilepp::sim {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

TEST(TritonForms, DependentLaunches) {
  const auto run = [](const Sabotage& sabotage) -> std::string {
    TritonKernel kernel("add_one", sabotage);
    std::array buffers{kernel.gpu.upload(std::vector(384, 0.0F)), kernel.gpu.allocate<float>(384)};
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    attribute.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{3, 1, 1, 128, 1, 1, 0, nullptr, &attribute, 1};
    for (int step = 0; step < 4; ++step) {
      CUdeviceptr scratch = 0;
      void* arguments[] = {&buffers[step % 2].pointer, &buffers[1 - step % 2].pointer, &scratch, &scratch};
      driver().launch_kernel_ex(&config, kernel.gpu.function("add_one"), arguments, nullptr);
      if (const std::optional<Fault> fault = kernel.gpu.simulator.last_fault()) return fault->message;
    }
    EXPECT_THAT(buffers[0].read(), Each(4));
    return "";
  };
  EXPECT_EQ(run({}), "");
  EXPECT_THAT(run({"griddepcontrol.wait", "// "}), HasSubstr("early access"));
}

TEST(TritonForms, FastMathAndExtremaThatKeepNans) {
  TritonKernel kernel("fast_math");
  for (const char* form : {"min.NaN.f32", "max.NaN.f32", "lg2.approx", "\tsqrt.approx", "rsqrt.approx", "div.full"})
    EXPECT_TRUE(kernel.has(form)) << form;
  std::vector<float> x(128);
  std::iota(x.begin(), x.end(), 0.37F);
  std::vector<float> y(x.rbegin(), x.rend());
  x[3] = y[5] = NAN;
  std::vector<float> expected(6 * x.size());
  for (int i = 0; i < 128; ++i) {
    const bool has_nan = i == 3 || i == 5;
    const std::array row{has_nan ? NAN : std::min(x[i], y[i]),
                         has_nan ? NAN : std::max(x[i], y[i]),
                         std::log2(x[i]),
                         std::sqrt(x[i]),
                         1 / std::sqrt(x[i]),
                         x[i] / y[i]};
    for (int j = 0; j < 6; ++j) expected[j * 128 + i] = row[j];
  }
  const auto out = kernel.gpu.allocate<float>(expected.size());
  ASSERT_EQ(kernel.launch("fast_math", 1, kernel.gpu.upload(x), kernel.gpu.upload(y), out), "");
  EXPECT_THAT(out.read(), ::testing::Pointwise(::testing::NanSensitiveFloatEq(), expected));
}

TEST(TritonForms, CpAsyncOfEachWidthWithACachePolicy) {
  for (const int width : {1, 2, 4}) {
    TritonKernel kernel(fmt::format("policy_{}", width));
    EXPECT_TRUE(kernel.has("shared.global.L2::cache_hint"));
    std::vector<float> x = Matrix::random(1, 400, 1).values;
    const auto out = kernel.gpu.allocate<float>(512);
    ASSERT_EQ(kernel.launch("copy_with_policy", 1, kernel.gpu.upload(x), out, 400), "");
    x.resize(512);
    EXPECT_EQ(out.read(), x);
    EXPECT_GT(kernel.gpu.report().counters.global_loads_by_width[std::countr_zero(4U * width)], 0);
  }
}

template <size_t... axes>
void expect_box_copy(std::index_sequence<axes...>) {
  constexpr size_t rank = sizeof...(axes);
  TritonKernel kernel(fmt::format("box_{}", rank));
  EXPECT_TRUE(kernel.has("bulk_group.L2::cache_hint"));
  const std::vector<uint64_t> extents{(axes == 0 ? 64U : 3U)...};
  const std::vector<uint64_t> box{(axes == 0 ? 32U : 2U)...};
  std::vector<float> x(((axes == 0 ? 64 : 3) * ...));
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<float> expected(32 << (rank - 1));
  for (size_t i = 0; i < expected.size(); ++i) {
    size_t from = 16 + i % 32;
    for (size_t axis = 1, stride = 64; axis < rank; ++axis, stride *= 3) from += (1 + (i >> (4 + axis)) % 2) * stride;
    expected[i] = x[from];
  }
  const std::array buffers{kernel.gpu.upload(x), kernel.gpu.allocate<float>(expected.size()),
                           kernel.gpu.upload(expected)};
  const auto map = [&](int i) {
    return kernel.tensor_map(i, buffers[i].pointer, i == 0 ? extents : box, CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
  };
  ASSERT_EQ(kernel.launch("copy_box", 1, map(0), int{axes}..., axes..., map(1), int{axes}..., axes..., map(2),
                          int{axes}..., axes...),
            "");
  EXPECT_EQ(buffers[1].read(), expected);
  for (float& value : expected) value *= 2;
  EXPECT_EQ(buffers[2].read(), expected);
}

TEST(TritonForms, TmaOfEachRankWithCachePolicies) {
  expect_box_copy(std::make_index_sequence<1>());
  expect_box_copy(std::make_index_sequence<2>());
  expect_box_copy(std::make_index_sequence<3>());
  expect_box_copy(std::make_index_sequence<4>());
  expect_box_copy(std::make_index_sequence<5>());
}

TEST(CutlassForms, ReductionsOfPackedVectors) {
  const Matrix x = Matrix::random(5, 256, 1);
  Gpu gpu(ptx_kernel(""));
  for (int form = 0; form < 6; ++form) {
    const std::string type = form < 3 ? "f16" : "bf16";
    const auto total = gpu.upload(std::vector<uint8_t>(512));
    ASSERT_TRUE(cute_add_rows(form, 5, on_device(gpu.upload(x.encoded(type))), on_device(total)));
    EXPECT_EQ(total.read(), (Matrix{1, 5, {1, 1, 1, 1, 1}} * x).encoded(type)) << form;
  }
}

TEST(CutlassForms, MixedProductsAndShortLdmatrix) {
  const std::array<std::string, 3> types[] = {{"f16", "f16", "f32"},   {"f16", "f16", "f32"}, {"u8", "s8", "s32"},
                                              {"e4m3", "e5m2", "f32"}, {"u8", "s8", "s32"},   {"e4m3", "e5m2", "f32"}};
  Gpu gpu(ptx_kernel(""));
  for (int form = 0; form < 6; ++form) {
    const int size = form < 4 ? 32 : 64;
    Matrix a = Matrix::random(size, size, 1);
    for (float& value : a.values) value += types[form][0] == "u8" ? 128 : 0;
    const Matrix b = Matrix::random(size, size, 2);
    const void* left = on_device(gpu.upload(a.encoded(types[form][0])));
    const void* right = on_device(gpu.upload(b.encoded(types[form][1])));
    const auto c = gpu.allocate<uint8_t>(4 * a.values.size());
    ASSERT_TRUE(form < 4 ? cute_warp_gemm(form, left, right, on_device(c))
                         : cute_mixed_wgmma(form == 5, left, right, on_device(c)));
    EXPECT_TRUE(c.read() == (a * b.transposed()).encoded(types[form][2])) << form;
  }
}

TEST(CutlassForms, PackedConverters) {
  Gpu gpu(ptx_kernel(""));
  const auto mistakes = gpu.upload(std::vector{0});
  ASSERT_TRUE(cutlass_conversions(on_device(mistakes)));
  EXPECT_EQ(mistakes.read()[0], 0);
}

TEST(CutlassForms, ExpectedBytesAndNamedArrivals) {
  Gpu gpu(ptx_kernel(""));
  const auto out = gpu.allocate<int>(64);
  ASSERT_TRUE(cutlass_hand_over(on_device(gpu.upload(small_integers(64))), on_device(out)));
  EXPECT_EQ(out.read(), small_integers(64));
}

template <class T>
void expect_atomics() {
  Gpu gpu(ptx_kernel(""));
  const auto totals = gpu.upload(std::vector<T>{0, 0, 0, 0, -1, 0, 0, 0, 0, 0});
  ASSERT_TRUE(libcudacxx_atomics(on_device(totals), on_device(gpu.allocate<int>(150))));
  T squares = 0;
  for (T value = 0; value < 150; ++value) squares ^= value * value;
  EXPECT_THAT(totals.read(), ::testing::ElementsAre(149 * 75, 49, -100, 255, ~255, squares, 0, 150, 150, 300));
}

TEST(Libcudacxx, AtomicsOfEachOperationAndOrder) {
  expect_atomics<int>();
  expect_atomics<long long>();
}

}  // namespace
}  // namespace tilepp::sim
