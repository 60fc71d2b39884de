// Cooperative launches, with the barrier of CUDA's own cooperative groups.
#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

const std::string kRotation = R"(
#include <cooperative_groups.h>
extern "C" __global__ void __launch_bounds__(1024) rotate(int* cells, int synchronizes) {
  const int size = gridDim.x * blockDim.x, i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int round = 0; round < 3; ++round) {
    cells[(round + 1) % 2 * size + i] = cells[round % 2 * size + (i + blockDim.x) % size] + 1;
    if (synchronizes) cooperative_groups::this_grid().sync();
  }
}
)";

struct Rotation {
  explicit Rotation(const Options& options = {}) : gpu(ptx(), options) {}

  static const std::string& ptx() {
    static const std::string compiled = compile(kRotation);
    return compiled;
  }

  CUresult launch(unsigned blocks, unsigned threads, int is_cooperative = 1, int synchronizes = 1) {
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = is_cooperative}};
    const CUlaunchConfig config{blocks, 1, 1, threads, 1, 1, 0, nullptr, &attribute, 1};
    void* arguments[] = {&cells.pointer, &synchronizes};
    return driver().launch_kernel_ex(&config, gpu.function("rotate"), arguments, nullptr);
  }
  std::string fault() { return gpu.simulator.last_fault().value_or(Fault{}).message; }

  Gpu gpu;
  Buffer<int> cells = gpu.upload(std::vector(size_t{2} * 5 * 64, 0), "cells");
};

TEST(CooperativeLaunch, RunsAllBlocksAtOnce) {
  for (const uint64_t seed : {1, 2}) {
    Rotation rotation({.seed = seed, .resident_blocks = 1});
    EXPECT_EQ(rotation.launch(5, 64), CUDA_SUCCESS) << rotation.fault();
    const std::vector<int> cells = rotation.cells.read();
    EXPECT_THAT(std::vector(cells.begin() + std::ssize(cells) / 2, cells.end()), Each(3));
  }
}

TEST(CooperativeLaunch, OrdersNothingByItself) {
  Rotation rotation;
  EXPECT_NE(rotation.launch(5, 64, 1, 0), CUDA_SUCCESS);
  EXPECT_THAT(rotation.fault(), HasSubstr("race"));
}

TEST(CooperativeLaunch, IsRefusedIfItsBlocksDoNotFit) {
  Rotation rotation({.sm_count = 2});
  EXPECT_EQ(rotation.launch(5, 1024), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  EXPECT_THAT(rotation.fault(), HasSubstr("has 5 blocks, and only 4 run at once"));
}

TEST(CooperativeLaunch, IsNeededForTheGridsBarrier) {
  Rotation rotation;
  EXPECT_NE(rotation.launch(5, 64, 0), CUDA_SUCCESS);
  EXPECT_THAT(rotation.fault(), HasSubstr("trap"));
}

}  // namespace
}  // namespace tilepp::sim
