// Which kernels start early, and that they still see what came before. The simulator checks each access of theirs.

#include "samples/gemm/kernel.h"
#include "tests/runtime/driver_support.h"

namespace tilepp::test {
namespace {

using testing::Not;

/// Each step adds 1 to y. Step 0 runs `first` blocks, step 1 follows it, and then come a hand-written step, two in a
/// loop, and one after a read.
Program chain_of_steps() {
  Builder T("chain");
  auto y = T.inout("y", {1}, i32);
  const auto step = [&](const Expr& blocks) {
    for (auto block : T.Kernel(blocks, {.threads = 32})) y(block) += 1;
  };
  step(T.scalar("first", i64));
  step(1);
  T.call_kernel("__global__ void add(int* y) { ++*y; }", "add", {1}, {1}, y);
  for (auto trip : T.Serial(2)) step(trip < 2);
  step(T.read(y(0)) != 0);
  return T.finish();
}

/// A letter for each launch of one call: 'e' if it may start early.
std::string launches_of(const Program& program, index_t first, const char* arch = "sm_90a") {
  static std::string letters;
  letters.clear();
  const sim::Simulator memory;
  DriverTable table = sim::driver();
  table.module_load_data = [](auto...) { return CUDA_SUCCESS; };
  table.module_get_function = [](auto...) { return CUDA_SUCCESS; };
  table.launch_kernel = [](auto...) { return letters += '-', CUDA_SUCCESS; };
  table.launch_kernel_ex = [](const CUlaunchConfig* config, auto...) {
    EXPECT_EQ(config->numAttrs, 1);
    EXPECT_EQ(config->attrs->id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    return letters += 'e', CUDA_SUCCESS;
  };
  const Device device = open_as_gpu(table, memory, arch);
  device.compile(program)(device.upload(std::vector{1}, {1}), first);
  return letters;
}

TEST(DependentLaunch, StartsOnlyGeneratedKernelsThatFollowAKernel) {
  const Program program = chain_of_steps();
  EXPECT_EQ(launches_of(program, 1), "-e-ee-");
  EXPECT_EQ(launches_of(program, 0), "--ee-");
  EXPECT_EQ(launches_of(program.with(DependentLaunch::across_calls), 1), "ee-ee-");
  EXPECT_EQ(launches_of(program.with(DependentLaunch::never), 1), "------");
  EXPECT_EQ(launches_of(program.with(DependentLaunch::across_calls), 1, "sm_80"), "------");
}

TEST(DependentLaunch, KeepsTheOrderOfAllKindsOfSteps) {
  const Device device = compiling_device();
  const Tensor y = device.upload(std::vector{1}, {1});
  const Module chain = device.compile(chain_of_steps().with(DependentLaunch::across_calls));
  for (const int first : {1, 0, 1}) chain(y, first);
  EXPECT_THAT(y.download<int>(), ElementsAre(18));
}

TEST(DependentLaunch, PassesResultsFromCallToCall) {
  const Device device = compiling_device();
  const Module chained = device.compile(add_amount().with(DependentLaunch::across_calls));
  const Module plain = device.compile(reverse_through_temporary());
  const Tensor a = device.upload(counting(8), {2, 4});
  const Tensor b = device.empty({2, 4}, f32);
  const auto as_integers = [&](const Tensor& tensor) { return device.wrap(tensor.data(), {8}, i32); };
  chained(a, b, 1);
  chained(b, a, 1);
  plain(as_integers(a), as_integers(b));
  chained(b, a, 1);
  EXPECT_THAT(a.download<float>().front(), testing::FloatEq(10));
  EXPECT_THAT(a.download<float>().back(), testing::FloatEq(3));
}

TEST(DependentLaunch, LetsGemmsWithProducersFollowEachOther) {
  const Device device = compiling_device();
  const Module gemm = device.compile(samples::gemm(f16, {64, 64, 32, 2, {}}).with(DependentLaunch::across_calls));
  std::vector<int> shift(64 * 64);
  for (int row = 0; row < 64; ++row) shift[row * 64 + (row + 1) % 64] = 1;
  const Tensor a = device.upload(shift, {64, 64}, f16);
  const Tensor square = device.empty({64, 64}, f16);
  gemm(a, a, square);
  gemm(square, square, a);
  std::vector<int> expected(64 * 64);
  for (int row = 0; row < 64; ++row) expected[row * 64 + (row + 4) % 64] = 1;
  EXPECT_EQ(a.download<int>(), expected);
}

TEST(DependentLaunch, WaitsInAKernelThatTouchesNothing) {
  Builder T("with_idle_kernel");
  auto y = T.inout("y", {1}, i32);
  for (auto block : T.Kernel(1)) y(block) += 1;
  for ([[maybe_unused]] auto block : T.Kernel(1)) T.alloc_shared({1}, f32);
  for (auto block : T.Kernel(1)) y(block) *= 5;
  const Device device = compiling_device();
  const Tensor value = device.upload(std::vector{1}, {1});
  device.compile(T.finish())(value);
  EXPECT_THAT(value.download<int>(), ElementsAre(10));
}

TEST(DependentLaunch, CostsOnlyTheKernelsAndTensorsThatItConcerns) {
  const auto cuda_of = [](const Program& program) { return emit(program, {.arch = "sm_90a"}); };
  EXPECT_THAT(cuda_of(add_amount()), Not(HasSubstr("griddepcontrol")));
  const std::string two_kernels = cuda_of(reverse_through_temporary());
  EXPECT_THAT(two_kernels, HasSubstr("__restrict__ x"));
  EXPECT_THAT(two_kernels, Not(HasSubstr("__restrict__ staged")));

  const std::string gemm = cuda_of(samples::gemm().with(DependentLaunch::across_calls));
  size_t position = 0;
  for (const char* next : {"prefetch.tensormap", "mbarrier.init", "griddepcontrol.wait", "cp.async.bulk.tensor",
                           "griddepcontrol.launch_dependents", "wgmma.mma_async"}) {
    EXPECT_GT(gemm.find(next), position) << next;
    position = gemm.find(next);
    ASSERT_NE(position, std::string::npos) << next;
  }
}

}  // namespace
}  // namespace tilepp::test
