#include <cfenv>
#include <thread>

#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

using ::testing::HasSubstr;

TEST(Driver, FillsEveryEntry){
#define EXPECT_FILLED(member, function) EXPECT_NE(driver().member, nullptr) << #member;
    TILEPP_DRIVER_FUNCTIONS(EXPECT_FILLED)
#undef EXPECT_FILLED
}

TEST(Driver, RefusesOptionsThatMakeNoDevice) {
  EXPECT_THAT([] { Simulator({.arch = "sm_70"}); },
              ::testing::ThrowsMessage<std::invalid_argument>(HasSubstr("use one of sm_80")));
  EXPECT_THROW(Simulator({.sm_count = 0}), std::invalid_argument);
}

TEST(Driver, EnforcesLaunchLimits) {
  Gpu gpu(ptx_kernel("", "sm_80"), {.arch = "sm_86"}, {.kernels = {{.name = "k", .registers = 128}}});
  const auto run = [&](Shape shape) { return gpu.launch("k", shape, 0ULL); };
  EXPECT_EQ(run({1, 512, 48 << 10}), "");
  EXPECT_THAT(run({0, 32}), HasSubstr("the grid (0, 1, 1)"));
  EXPECT_THAT(run({1, 1025}), HasSubstr("the block (1025, 1, 1)"));
  EXPECT_THAT(run({1, 544}), HasSubstr("544 threads of 128 registers"));
  EXPECT_THAT(run({1, 32, 99 << 10}), HasSubstr("its limit is 49152"));
  const auto opt_in = [&](int bytes) {
    return driver().func_set_attribute(gpu.function("k"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  };
  EXPECT_EQ(opt_in(100 << 10), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(opt_in(99 << 10), CUDA_SUCCESS);
  EXPECT_EQ(run({1, 32, 99 << 10}), "");
  int blocks = 0;
  driver().occupancy_max_blocks(&blocks, gpu.function("k"), 128, 0);
  EXPECT_EQ(blocks, 4);
  driver().occupancy_max_blocks(&blocks, gpu.function("k"), 128, 40 << 10);
  EXPECT_EQ(blocks, 2);
}

TEST(Driver, EnforcesLaunchBounds) {
  Gpu gpu(compile(R"(extern "C" __global__ void __launch_bounds__(64) k() {})"));
  EXPECT_THAT(gpu.launch("k", {1, 65}), HasSubstr("65 threads, and the limit is 64"));
}

TEST(Driver, MemoryHasACapacityAndBounds) {
  Gpu gpu(ptx_kernel(""), {.memory_bytes = 1000});
  const auto buffer = gpu.allocate<uint16_t>(300);
  CUdeviceptr other = 0;
  EXPECT_EQ(driver().mem_alloc_async(&other, 401, nullptr), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(gpu.simulator.live_allocations(), 1);
  EXPECT_EQ(driver().memset_d16_async(buffer.pointer, 7, 301, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver().memset_d16_async(buffer.pointer, 7, 300, nullptr), CUDA_SUCCESS);
  EXPECT_EQ(buffer.read(), std::vector<uint16_t>(300, 7));
  EXPECT_EQ(driver().mem_free(buffer.pointer + 2), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver().mem_free(buffer.pointer), CUDA_SUCCESS);
  EXPECT_EQ(driver().mem_free(buffer.pointer), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(gpu.simulator.live_allocations(), 0);
  EXPECT_EQ(driver().mem_alloc(&other, 1000), CUDA_SUCCESS);
}

TEST(Driver, DevicesShareNothing) {
  Gpu first(ptx_kernel(""));
  const CUdeviceptr pointer = first.allocate<int>(1).pointer;
  CUstream stream = nullptr;
  ASSERT_EQ(driver().stream_create(&stream, 0), CUDA_SUCCESS);
  {
    Gpu second(ptx_kernel(""));
    second.allocate<int>(1);
    EXPECT_EQ(driver().memset_d8_async(pointer, 0, 1, nullptr), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(driver().stream_synchronize(stream), CUDA_ERROR_INVALID_HANDLE);
  }
  EXPECT_EQ(driver().memset_d8_async(pointer, 0, 1, stream), CUDA_SUCCESS);
  std::thread([] { EXPECT_EQ(driver().ctx_synchronize(), CUDA_ERROR_INVALID_CONTEXT); }).join();
}

TEST(Driver, ReportsProgress) {
  std::vector<uint64_t> done;
  Gpu gpu(ptx_kernel(""), {.progress = [&](const Progress& progress) {
            done.push_back(progress.blocks_done * 100 / progress.blocks);
          }});
  gpu.launch("k", {4, 32}, 0ULL);
  EXPECT_THAT(done, ::testing::ElementsAre(25, 50, 75, 100));
}

TEST(Driver, IgnoresTheCallersRoundingMode) {
  Gpu gpu(ptx_kernel("add.f32 %r1, 1.0, 0f00000001; st.f32 [%rd0], %r1;"));
  const auto out = gpu.allocate<float>(1);
  std::fesetround(FE_UPWARD);
  gpu.launch("k", {1, 1}, out);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(out.read()[0], 1.0F);
}

std::string load_error(const std::string& ptx) {
  Simulator simulator({.arch = "sm_80"});
  CUmodule module = nullptr;
  EXPECT_EQ(simulator.load_module(&module, ptx), CUDA_ERROR_INVALID_PTX) << ptx;
  return simulator.last_fault().value_or(Fault{}).message;
}

TEST(Loading, RefusesWhatItCannotRun) {
  const auto error = [](const std::string& body) { return load_error(ptx_kernel(body, "sm_80")); };
  EXPECT_EQ(error("tex.1d.v4.f32.s32 %r1;"),
            "PTX line 10: tex.1d.v4.f32.s32: the simulator does not know this instruction");
  EXPECT_THAT(error("add.fast.s32 %r1, 1, 2;"), HasSubstr("does not know .fast"));
  EXPECT_THAT(error("add.s32 %r1, 1;"), HasSubstr("too few operands"));
  EXPECT_THAT(error("add.s32 %r1, 1, 2, 3;"), HasSubstr("too many operands"));
  EXPECT_THAT(error("add.s32 %r1, %r32, 2;"), HasSubstr("'%r32' is not declared"));
  EXPECT_THAT(error("add.s64 %rd1, %r1, 2;"), HasSubstr("%r1 is narrower than 8 bytes"));
  EXPECT_THAT(error("bra %r1;"), HasSubstr("expected a label"));
  EXPECT_THAT(error("add.s32 %r1, 1 2;"), HasSubstr("PTX line 10: expected ';', found '2'"));
  EXPECT_THAT(error(std::string(1000, '{')), HasSubstr("levels of nesting"));
  EXPECT_THAT(load_error(ptx_kernel("call f;", "sm_80") + ".func f { call f; }"), HasSubstr("f is recursive"));
  EXPECT_THAT(load_error(ptx_kernel("", "sm_90a")), HasSubstr("PTX for sm_90a does not run on sm_80"));
}

TEST(Loading, EveryTruncationIsAnError) {
  const std::string ptx = ptx_kernel("/* c */ .pragma \"a\\\"\"; L: @!%p1 ld.v2.f32 {%r1, %r2}, [%rd0+-4];", "sm_80");
  for (size_t length = ptx.find(".visible") + 1; length < ptx.size(); ++length)
    EXPECT_NE(load_error(ptx.substr(0, length)), "");
}

}  // namespace
}  // namespace tilepp::sim
