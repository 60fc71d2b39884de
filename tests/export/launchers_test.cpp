// Exported launchers, through the CUDA runtime alone: the simulator's stand-in here, and the real one in the GPU kit.

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <numeric>

#include "first.h"
#include "matrix.h"
#include "second.h"
#include "tests/export/on_device.h"
#include "versioned.h"

extern "C" int row_cumsum_from_c(const float* x, float* y, int64_t rows);

namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using tilepp::test::OnDevice;

template <class E>
std::vector<E> counting(size_t count, E first) {
  std::vector<E> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(Launcher, RunsAlignedAndMisalignedTensors) {
  for (const int offset : {0, 1}) {
    const OnDevice x(std::vector<float>(257, 1));
    const OnDevice y(std::vector<float>(257, -1));
    ASSERT_EQ(row_cumsum_from_c(x.data() + offset, y.data() + offset, 2), 0) << first_last_error();
    std::vector<float> expected(257, -1);
    for (int i = 0; i < 256; ++i) expected[offset + i] = i % 128 + 1;
    EXPECT_EQ(y.values(), expected);
  }
  EXPECT_EQ(row_cumsum(nullptr, nullptr, 0, nullptr), 0);
}

TEST(Launcher, RefusesWrongArgumentsByName) {
  const OnDevice x(std::vector<float>(512));
  const auto refusal = [](int status) { return status == cudaErrorInvalidValue ? first_last_error() : "no refusal"; };
  EXPECT_THAT(refusal(row_cumsum(x.data(), x.data() + 64, 1, nullptr)), HasSubstr("'y' is written, but overlaps"));
  EXPECT_THAT(refusal(row_cumsum(nullptr, x.data(), 1, nullptr)), HasSubstr("'x' is a null pointer"));
  EXPECT_THAT(refusal(row_cumsum(x.data(), x.data() + 128, -1, nullptr)),
              AllOf(HasSubstr("kernel.h:"), HasSubstr("error: the dim 'rows' is -1, but must be from 0 to")));
}

TEST(Launcher, RunsHostLoopsOnTheCallersStream) {
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  const OnDevice y(std::vector<int>(9, 1));
  ASSERT_EQ(doubling(y.data(), 0, 9, stream), 0) << first_last_error();
  EXPECT_EQ(y.values(), counting(9, 1));
  cudaStreamDestroy(stream);
}

TEST(Launcher, TakesTemporariesFromTheCallersAllocator) {
  struct Arena {
    char* memory;
    std::vector<long> events = {};  ///< Bytes taken, and as negative numbers given back.
  };
  const auto allocate = [](size_t bytes, cudaStream_t, void* context) -> void* {
    static_cast<Arena*>(context)->events.push_back(static_cast<long>(bytes));
    return static_cast<Arena*>(context)->memory;
  };
  const auto release = [](void*, size_t bytes, cudaStream_t, void* context) {
    static_cast<Arena*>(context)->events.push_back(-static_cast<long>(bytes));
  };
  const OnDevice room(std::vector<int>(3));
  const OnDevice y(std::vector<int>(2, 5));
  Arena arena{reinterpret_cast<char*>(room.data())};
  first_set_allocator(allocate, release, &arena);
  EXPECT_EQ(doubling(y.data(), 0, 2, nullptr), 0) << first_last_error();
  EXPECT_THAT(y.values(), ElementsAre(5, 10));
  EXPECT_THAT(room.values(), ElementsAre(5, 5, 0));
  arena.memory += 4;
  EXPECT_EQ(doubling(y.data(), 0, 2, nullptr), cudaErrorInvalidValue);
  EXPECT_THAT(first_last_error(), HasSubstr("no multiple of 16"));
  arena.memory = nullptr;
  EXPECT_EQ(doubling(y.data(), 0, 2, nullptr), cudaErrorMemoryAllocation);
  first_set_allocator(nullptr, nullptr, nullptr);
  EXPECT_EQ(doubling(y.data(), 0, 2, nullptr), 0) << first_last_error();
  EXPECT_THAT(arena.events, ElementsAre(8, -8, 8, -8, 8));
}

TEST(Launcher, SelectsSortsAndScansWithTheWholeDevice) {
  const std::vector<int16_t> rising = counting<int16_t>(9000, 1);
  const OnDevice x(std::vector(rising.rbegin(), rising.rend()));
  const OnDevice order(std::vector<int>(9000));
  const OnDevice sums(std::vector<int64_t>(9000));
  const OnDevice best(std::vector<int16_t>(3));
  const OnDevice where(std::vector<int>(3, -1));
  ASSERT_EQ(whole_device(x.data(), order.data(), sums.data(), best.data(), where.data(), nullptr), 0)
      << first_last_error();
  EXPECT_THAT(best.values(), ElementsAre(9000, 8999, 8998));
  EXPECT_THAT(where.values(), ElementsAre(0, 1, 2));
  EXPECT_EQ(x.values(), rising);
  const std::vector<int> positions = counting(9000, 0);
  EXPECT_EQ(order.values(), std::vector(positions.rbegin(), positions.rend()));
  std::vector<int64_t> expected = counting<int64_t>(9000, 1);
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  EXPECT_EQ(sums.values(), expected);
}

TEST(Launcher, LeaksNothingWhenItFails) {
  const OnDevice y(std::vector<int>(13, 1));
  size_t before = 0;
  size_t after = 0;
  size_t total = 0;
  cudaMemGetInfo(&before, &total);
  EXPECT_EQ(doubling(y.data(), 100, 13, nullptr), cudaErrorInvalidValue);
  EXPECT_THAT(first_last_error(), HasSubstr("13 is \"unlucky\" */ 100%s \\"));
  EXPECT_EQ(doubling(y.data(), 2 * total, 12, nullptr), cudaErrorMemoryAllocation);
  EXPECT_THAT(first_last_error(), AllOf(HasSubstr("'spare room'"), HasSubstr(std::to_string(2 * total))));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(y.values(), std::vector<int>(13, 1));
  cudaMemGetInfo(&after, &total);
  // A GPU's free memory also changes with other processes.
  const char* device = std::getenv("TILEPP_DEVICE");
  if (device && std::string_view(device) == "gpu") return;
  EXPECT_EQ(after, before);
}

TEST(Launcher, TakesStridesScalarsAndAnyNames) {
  const OnDevice x(counting<float>(6, 0));
  const OnDevice y(std::vector<float>(4));
  // 2049 is no f16, and rounds to 2048.
  ASSERT_EQ(exp_launch(x.data(), 4, y.data(), 2049, true, -1, 2, nullptr), 0) << second_last_error();
  EXPECT_THAT(y.values(), ElementsAre(4084, 4085, 4088, 4089));
  EXPECT_EQ(exp_launch(x.data(), 4, y.data(), 1, false, 0, 2, nullptr), cudaErrorInvalidValue);
  EXPECT_THAT(second_last_error(), AllOf(HasSubstr("write_exports.cpp:"), HasSubstr("division by zero")));
}

TEST(Launcher, LoopsOnWhatItReads) {
  // In f16's bits: 8, 4, 2 and 1, which the negative stride reverses.
  const OnDevice x(std::vector<uint16_t>{0x4800, 0x4400, 0x4000, 0x3C00});
  const OnDevice counts(std::vector<int8_t>{3, 5});
  const OnDevice flags(std::vector<uint8_t>{0, 2});
  const auto* skip = reinterpret_cast<const bool*>(flags.data());
  ASSERT_EQ(halve_until_small(x.data() + 3, counts.data(), skip + 1, -1, nullptr), 0) << second_last_error();
  EXPECT_THAT(x.values(), ElementsAre(0x4800, 0x4400, 0x4000, 0x3C00));
  ASSERT_EQ(halve_until_small(x.data() + 3, counts.data(), skip, -1, nullptr), 0) << second_last_error();
  EXPECT_THAT(x.values(), ElementsAre(0x4800, 0x3800, 0x3400, 0x3000));
  EXPECT_EQ(halve_until_small(x.data(), counts.data() + 1, skip, 1, nullptr), cudaErrorInvalidValue);
  EXPECT_THAT(second_last_error(), HasSubstr("T.read at [4] is outside `x`"));

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_EQ(halve_until_small(x.data(), counts.data(), skip, 1, stream), cudaErrorStreamCaptureUnsupported);
  EXPECT_THAT(second_last_error(), HasSubstr("cannot be captured in a graph"));
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST(Launcher, OptsInToLargeSharedMemory) {
  std::vector<float> values = counting<float>(16384, 0);
  const OnDevice x(values);
  ASSERT_EQ(large_tile(x.data(), nullptr), 0) << second_last_error();
  EXPECT_EQ(x.values(), std::vector(values.rbegin(), values.rend()));
}

TEST(Launcher, MakesTensorMapsAndPersistentGrids) {
  constexpr int m = 136;
  constexpr int k = 72;
  constexpr int n = 200;
  std::vector<uint16_t> a(m * k);
  std::vector<uint16_t> b(k * n);
  std::vector<uint16_t> expected(m * n);
  // In f16's bits: each row of `a` picks one row of `b`, whose elements all differ.
  std::iota(b.begin(), b.end(), 0x0400);
  for (int row = 0; row < m; ++row) {
    a[row * k + row * 7 % k] = 0x3C00;
    std::copy_n(&b[row * 7 % k * n], n, &expected[row * n]);
  }
  const OnDevice left(a);
  const OnDevice right(b);
  for (const auto gemm : {paired_gemm, lone_gemm}) {
    const OnDevice c(std::vector<uint16_t>(m * n));
    ASSERT_EQ(gemm(left.data(), right.data(), c.data(), m, k, n, nullptr), 0) << matrix_last_error();
    EXPECT_EQ(c.values(), expected);
  }
}

TEST(Launcher, KeepsHandWrittenSourcesApart) {
  const OnDevice y(std::vector<float>(4, 1));
  ASSERT_EQ(scale(y.data(), 2, nullptr), 0) << first_last_error();
  ASSERT_EQ(scale_too(y.data(), 1, nullptr), 0) << second_last_error();
  EXPECT_THAT(y.values(), ElementsAre(1, 100, 10, 1));
  EXPECT_EQ(scale(y.data(), int64_t{1} << 40, nullptr), cudaErrorInvalidValue);
  EXPECT_THAT(first_last_error(), HasSubstr("argument 2 of the kernel is 1099511627776"));
}

TEST(Launcher, TakesTheVersionForItsGpu) {
  int major = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  const OnDevice count(std::vector<int>(1));
  ASSERT_EQ(count_blocks(count.data(), nullptr), 0) << versioned_last_error();
  EXPECT_THAT(count.values(), ElementsAre(major == 9 ? 9 : 8));
}

}  // namespace
