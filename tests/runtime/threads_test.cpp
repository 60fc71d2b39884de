// Many threads at once. `scripts/sanitize thread` runs these under ThreadSanitizer.

#include <latch>
#include <thread>

#include "samples/gemm/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

constexpr int thread_count = 4;

void run_together(const std::function<void(int)>& work) {
  std::latch start(thread_count);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < thread_count; ++thread)
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
}

void expect_scan_of_ones(const Device& device, const Module& cumsum, index_t width, index_t misalignment = 0) {
  const Tensor ones = device.upload(std::vector<float>(width + misalignment, 1), {width + misalignment});
  const Tensor y = device.empty({1, width}, f32);
  cumsum(ones.view({1, width}, {width, 1}, misalignment), y);
  EXPECT_EQ(y.download<float>(), counting(width, 1.0F));
}

TEST(Threads, TraceAndCompileProgramsOfTheirOwn) {
  const ScopedVariable no_cache("TILEPP_CACHE_DIR", "");
  const Device shared = compiling_device();
  run_together([&](int thread) {
    const Device device = thread % 2 == 0 ? shared : compiling_device();
    expect_scan_of_ones(device, device.compile(samples::row_cumsum(40 + thread, 32)), 40 + thread);
  });
}

TEST(Threads, CompileTheVariantsOfOneModule) {
  const ScopedVariable no_cache("TILEPP_CACHE_DIR", "");
  for (const Device& device : both_devices()) {
    const Module cumsum = device.compile(samples::row_cumsum(64, 32));
    run_together([&](int thread) {
      expect_scan_of_ones(device, cumsum, 64, thread % 2);
      EXPECT_THAT(cumsum.remarks(), testing::IsEmpty());
    });
  }
}

TEST(Threads, LowerOneProgramToTheSameText) {
  Builder T("sorted_sums");
  const Expr n = T.dynamic("n");
  const Region sums = T.alloc_global({n}, f32);
  T.cumsum(T.input("x", {n}, f32), sums);
  const Region values = T.output("values", {4}, f32);
  T.topk(sums, values, T.output("indices", {4}, i32));
  for (const Program& program : {samples::gemm(), T.finish()}) {
    std::array<std::string, thread_count> texts;
    run_together([&](int thread) { texts[thread] = emit(program, {.arch = "sm_90a"}); });
    EXPECT_THAT(texts, testing::Each(emit(program, {.arch = "sm_90a"})));
  }
}

}  // namespace
}  // namespace tilepp::test
