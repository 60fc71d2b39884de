// Bounds, alignment and initialization: each check catches a planted fault, and passes the mended program.
#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(MemoryChecks, GlobalBoundsAndAlignment) {
  const std::string source = R"(
extern "C" __global__ void k(const char* in, int* out, long long offset) {
  out[0] = *(const int*)(in + offset);
})";
  Gpu gpu(compile(source));
  const auto in = gpu.allocate<char>(10, "x");
  const auto out = gpu.allocate<int>(1);
  EXPECT_EQ(gpu.launch("k", {1, 1}, in, out, 4LL), "");
  EXPECT_EQ(out.read()[0], -1) << "fresh memory is poison";
  EXPECT_EQ(
      gpu.launch("k", {1, 1}, in, out, 8LL),
      "kernel.cu:2: out of bounds of x: thread 0 of block 0 accesses 4 bytes at byte offset 8, but it has 10 bytes");
  EXPECT_THAT(gpu.launch("k", {1, 1}, in, out, -4LL),
              HasSubstr("out of bounds of x: thread 0 of block 0 accesses 4 bytes at byte offset -4"));
  EXPECT_THAT(gpu.launch("k", {1, 1}, in, out, 2LL),
              StartsWith("kernel.cu:2: misaligned access to x at byte offset 2"));
  int on_host = 0;
  EXPECT_THAT(gpu.launch("k", {1, 1}, &on_host, out, 0LL), HasSubstr("in no allocation"));
  driver().mem_free(in.pointer);
  gpu.allocate<char>(10);
  EXPECT_THAT(gpu.launch("k", {1, 1}, in, out, 0LL), HasSubstr("in no allocation"));
}

TEST(MemoryChecks, LetATileEndWithinAVectorsLastRegister) {
  const auto load_from_tile_of = [](int bytes) {
    Gpu gpu(ptx_kernel(".shared .align 8 .b8 tile[" + std::to_string(bytes) + R"(];
      ld.shared.v2.b32 {%r1, %r2}, [tile];
      add.u32 %r1, %r1, %r2;
      st.global.u8 [%rd0], %r1;)"),
            {.check_initialized = false});
    return gpu.launch("k", {1, 1}, gpu.allocate<char>(1));
  };
  EXPECT_EQ(load_from_tile_of(6), "");
  EXPECT_THAT(load_from_tile_of(4), HasSubstr("out of bounds of tile"));
}

TEST(MemoryChecks, SkipTheBytesThatAWidenedLoadDoesNotUse) {
  const auto load_from_seven_bytes = [](const std::string& mask) {
    Gpu gpu(ptx_kernel(".pragma \"used_bytes_mask " + mask + R"(";
      ld.global.v2.b32 {%r1, %r2}, [%rd0];
      add.u32 %r1, %r1, %r2;
      st.global.u8 [%rd0], %r1;)"));
    return gpu.launch("k", {1, 1}, gpu.allocate<char>(7));
  };
  EXPECT_EQ(load_from_seven_bytes("127"), "");
  EXPECT_THAT(load_from_seven_bytes("0xfe"), HasSubstr("accesses 7 bytes at byte offset 1, but it has 7 bytes"));
}

TEST(MemoryChecks, StaticSharedAndLocalBounds) {
  Gpu gpu(compile(R"(
extern "C" __global__ void k(int* out, int i, int j) {
  __shared__ int first[32], second[32];
  volatile int own[4] = {};
  first[threadIdx.x] = second[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = first[i] + second[i / 2] + own[j];
})"));
  const auto out = gpu.allocate<int>(32);
  EXPECT_EQ(gpu.launch("k", {}, out, 31, 3), "");
  EXPECT_THAT(gpu.launch("k", {}, out, 32, 3), StartsWith("kernel.cu:6: out of bounds of first"));
  EXPECT_THAT(gpu.launch("k", {}, out, 0, 4), StartsWith("kernel.cu:6: out of bounds of local memory"));
}

// Tiles a and b lie side by side, and c reuses the bytes of a.
const std::string kTiles = R"(
extern __shared__ int tile_a[], tile_b[], tile_c[];
extern "C" __global__ void k(int* out, int written, int index, int reuse) {
  if (threadIdx.x < written) tile_a[threadIdx.x] = 1;
  tile_b[32 + threadIdx.x] = 2;
  __syncthreads();
  if (reuse) tile_c[threadIdx.x] = 3;
  __syncthreads();
  out[threadIdx.x] = tile_a[index];
})";

TEST(MemoryChecks, TilesKeepTheirProvenance) {
  Gpu gpu(compile(kTiles), {},
          {.shared_buffers = {{"tile_a", "a", 0, 128}, {"tile_b", "b", 128, 128}, {"tile_c", "c", 0, 128}}});
  const auto out = gpu.allocate<int>(32);
  const Shape shape{1, 32, 256};
  EXPECT_EQ(gpu.launch("k", shape, out, 16, 15, 0), "");
  EXPECT_THAT(gpu.launch("k", shape, out, 32, 32, 0), StartsWith("kernel.cu:8: out of bounds of a"));
  EXPECT_THAT(gpu.launch("k", shape, out, 32, -1, 0), StartsWith("kernel.cu:8: out of bounds of a"));
  EXPECT_THAT(gpu.launch("k", shape, out, 16, 16, 0),
              AllOf(StartsWith("kernel.cu:8:"), HasSubstr("uninitialized shared memory in a at byte offset 64")));
  EXPECT_THAT(gpu.launch("k", shape, out, 32, 0, 1),
              AllOf(HasSubstr("uninitialized"), HasSubstr("last written as part of c")));
  EXPECT_THAT(gpu.launch("k", {1, 32, 252}, out, 32, 0, 0), StartsWith("kernel.cu:4: out of bounds of b"));
}

TEST(MemoryChecks, SymbolsWithoutATableAlias) {
  Gpu gpu(compile(kTiles));
  const auto out = gpu.allocate<int>(32);
  EXPECT_EQ(gpu.launch("k", {1, 32, 256}, out, 0, 40, 0), "");
  EXPECT_EQ(out.read(), std::vector(32, 2));
}

TEST(MemoryChecks, ChecksCanBeTurnedOff) {
  Gpu gpu(compile(kTiles), {.checks = false});
  const auto out = gpu.allocate<int>(32);
  EXPECT_EQ(gpu.launch("k", {1, 32, 256}, out, 0, 0, 0), "");
  EXPECT_EQ(out.read(), std::vector(32, -1));
}

TEST(MemoryChecks, UnusedElementsOfAVectorLoadAreNotChecked) {
  const auto run = [](const std::string& used) {
    Gpu gpu(
        ptx_kernel(".shared .align 16 .b8 s[12]; st.shared.u32 [s], 1; st.shared.u32 [s+8], 2;"
                   "ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [s]; add.u32 %r5, %r1, " +
                   used + ";"));
    return gpu.launch("k", {1, 1}, 0ULL);
  };
  EXPECT_EQ(run("%r3"), "");
  EXPECT_THAT(run("%r2"), HasSubstr("uninitialized"));
  EXPECT_THAT(run("%r4"), HasSubstr("out of bounds of s"));
}

TEST(MemoryChecks, AHugeTensorCanBeTouchedSparsely) {
  Gpu gpu(compile(R"(extern "C" __global__ void k(long long* x) { x[threadIdx.x * (1LL << 28)] = threadIdx.x; })"));
  const auto x = gpu.allocate<long long>(size_t{1} << 33);
  EXPECT_EQ(gpu.launch("k", {}, x), "");
  EXPECT_EQ((Buffer<long long>{x.pointer + (31ULL << 31), 2}.read()), (std::vector{31LL, -1LL}));
  EXPECT_EQ(gpu.simulator.poison(x.pointer, x.count * sizeof(long long)), CUDA_SUCCESS);
  EXPECT_EQ((Buffer<long long>{x.pointer, 1}.read()), std::vector{-1LL});
}

}  // namespace
}  // namespace tilepp::sim
