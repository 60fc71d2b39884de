// Tilepp beside a program's own CUDA: its streams, pinned memory, graphs and context.

#include <thread>

#include "tests/runtime/driver_support.h"

namespace tilepp::test {
namespace {

class WithStream : public testing::Test {
 protected:
  ~WithStream() override {
    destroy_graph();
    device.synchronize();
  }

  /// Captures what `work` queues on the stream, in CUDA's strictest mode.
  void capture(const std::function<void()>& work) {
    ASSERT_EQ(driver.stream_begin_capture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_NO_THROW(work());
    CUgraph captured = nullptr;
    ASSERT_EQ(driver.stream_end_capture(stream.get(), &captured), CUDA_SUCCESS);
    ASSERT_EQ(driver.graph_instantiate(&graph, captured, 0), CUDA_SUCCESS);
    driver.graph_destroy(captured);
  }
  void replay() const {
    ASSERT_NE(graph, nullptr);
    EXPECT_EQ(driver.graph_launch(graph, stream.get()), CUDA_SUCCESS);
  }
  void destroy_graph() {
    if (graph) driver.graph_exec_destroy(std::exchange(graph, nullptr));
  }
  Module compile_reverse() const { return device.compile(reverse_through_temporary()); }

  const Device device = compiling_device();
  const DriverTable& driver = backend_of(device).driver();
  const runtime::ContextScope scope = backend_of(device).enter();
  std::shared_ptr<CUstream_st> stream = make_stream(device);
  const LaunchOptions on_stream{.stream = stream.get()};
  const Tensor x = device.upload(counting(3, 0), {3});
  const Tensor y = device.upload(counting(3, 50), {3});
  CUgraphExec graph = nullptr;
};
using Transfers = WithStream;
using Queued = WithStream;
using Graphs = WithStream;

TEST_F(Transfers, AreDoneWithPinnedMemoryWhenTheyReturn) {
  void* memory = nullptr;
  ASSERT_EQ(driver.mem_host_alloc(&memory, 3 * sizeof(int), 0), CUDA_SUCCESS);
  const std::span pinned(static_cast<int*>(memory), 3);
  y.read(memory, i32);
  EXPECT_THAT(pinned, ElementsAre(50, 51, 52));
  x.view({2}, {2}).read(memory, i32);
  EXPECT_THAT(pinned, ElementsAre(0, 2, 52));
  y.write(memory, i32);
  std::ranges::fill(pinned, -1);
  EXPECT_THAT(y.download<int>(), ElementsAre(0, 2, 52));
  driver.mem_free_host(memory);
}

TEST_F(Queued, KernelsOutliveTheirModuleAndTheirInputs) {
  compile_reverse().launch({device.upload(counting(3, 10), {3}), y}, on_stream);
  compile_reverse().launch({y, x}, on_stream);
  EXPECT_THAT(x.download<int>(), ElementsAre(12, 13, 14));
}

TEST_F(Queued, KernelsGetTheirOwnReports) {
  const Module reverse = compile_reverse();
  const Tensor many = device.upload(counting(30, 0), {30});
  const Tensor reversed = device.empty({30}, i32);
  std::vector<LaunchReport> queued;
  std::vector<LaunchReport> alone;
  reverse.launch({many, reversed}, on_stream);
  reverse.launch({x, y}, {.stream = stream.get(), .report = &queued});
  device.synchronize();
  reverse.launch({x, y}, {.report = &alone});
  ASSERT_EQ(queued.size(), 2);
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(queued[i].global_write_bytes, alone[i].global_write_bytes);
}

TEST(QueuedOnTheSimulator, AFaultIsThrownByTheNextWaitAtItsLine) {
  Builder T("racing");
  auto y = T.output("y", {1}, i64);
  const int line = __LINE__ + 1;
  for (auto block : T.Kernel(2)) y(0) = block;
  const Device device = simulator();
  const Tensor target = device.empty({1}, i64);
  device.compile(T.finish()).launch({target}, {.stream = CU_STREAM_PER_THREAD});
  expect_error([&] { target.download<int>(); }, {"race"}, line);
  device.synchronize();
}

TEST_F(Graphs, ReplayAModuleThatFirstRunsInTheCapture) {
  const Module reverse = compile_reverse();
  capture([&] { reverse.launch({x, y}, on_stream); });
  EXPECT_THAT(y.download<int>(), ElementsAre(50, 51, 52));
  for (const int first : {0, 20}) {
    x.write(counting(3, first).data(), i32);
    replay();
    EXPECT_THAT(y.download<int>(), ElementsAre(first + 3, first + 2, first + 1));
  }
}

TEST_F(Graphs, SurviveAnythingMadeOrDestroyedDuringTheCapture) {
  const Module reverse = compile_reverse();
  for (const unsigned flags : {CU_STREAM_NON_BLOCKING, CU_STREAM_DEFAULT}) {
    stream = make_stream(device, flags);
    std::optional<Module> used = compile_reverse();
    (*used)(x, y);
    std::optional<Tensor> here = device.empty({8}, f32);
    std::optional<Tensor> elsewhere = device.empty({8}, f32);
    y.poison();
    capture([&] {
      reverse.launch({x, y}, {.stream = stream.get()});
      used.reset();
      here.reset();
      std::thread([&] { elsewhere.reset(); }).join();
      device.empty({8}, f32);
      compile_reverse();
    });
    replay();
    EXPECT_THAT(y.download<int>(), ElementsAre(3, 2, 1));
    destroy_graph();
  }
}

TEST_F(Graphs, KeepTheirCode) {
  {
    const Module reverse = compile_reverse();
    capture([&] { reverse.launch({x, y}, on_stream); });
  }
  device.synchronize();
  replay();
  EXPECT_THAT(y.download<int>(), ElementsAre(3, 2, 1));
}

TEST_F(Graphs, KeepTheirTensorsAndThenLetGoOfThem) {
  capture([&] {
    const Module reverse = compile_reverse();
    const Tensor between = device.empty({3}, i32);
    reverse.launch({x, between}, on_stream);
    reverse.launch({between, y}, on_stream);
  });
  device.synchronize();
  replay();
  destroy_graph();
  EXPECT_THAT(y.download<int>(), ElementsAre(2, 3, 4));
  device.synchronize();
  if (const sim::Simulator* gpu = backend_of(device).simulator()) {
    EXPECT_EQ(gpu->live_allocations(), 2);
  }
}

TEST_F(Graphs, CannotHoldATransfer) {
  ASSERT_EQ(driver.stream_begin_capture(stream.get(), CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_SUCCESS);
  expect_error([&] { x.download<int>(); }, {"cannot wait for the device", "before or after the capture"}, 0);
  CUgraph none = nullptr;
  EXPECT_EQ(driver.stream_end_capture(stream.get(), &none), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

/// Counts x(0) down to 0, and each step up in y(0).
Program count_down() {
  Builder T("count_down");
  auto x = T.inout("x", {3}, i32);
  auto y = T.inout("y", {3}, i32);
  for (auto block : T.Kernel(1, {.threads = 32})) y(0) = 0;
  T.While([&] { return T.read(x(0)) != 0; },
          [&] {
            for (auto block : T.Kernel(1, {.threads = 32})) {
              T.require(x(0) > 0, "the count is negative");
              --x(0), ++y(0);
            }
          });
  return T.finish();
}

TEST_F(Queued, WorkComesBeforeARead) {
  const Module module = device.compile(count_down());
  module.prepare();
  compile_reverse().launch({y, x}, on_stream);
  module.launch({x, y}, on_stream);
  EXPECT_THAT(y.download<int>(), ElementsAre(53, 51, 52));
}

TEST(QueuedOnTheSimulator, AFailedCheckEndsALoopThatReads) {
  const Device device = simulator();
  const Tensor x = device.upload(counting(3, -1), {3});
  const Tensor y = device.empty({3}, i32);
  expect_error([&] { device.compile(count_down()).launch({x, y}, {.stream = CU_STREAM_PER_THREAD}); },
               {"the count is negative"}, 0);
}

TEST_F(Graphs, RefuseAReadAndStayEmpty) {
  const Module module = device.compile(count_down());
  capture([&] { expect_error([&] { module.launch({x, y}, on_stream); }, {"T.read", "cannot be captured"}, 0); });
  replay();
  EXPECT_THAT(y.download<int>(), ElementsAre(50, 51, 52));
}

TEST_F(Queued, CopiesRunInTheirStreamsOrder) {
  void* memory = nullptr;
  ASSERT_EQ(driver.mem_host_alloc(&memory, 5 * sizeof(int), 0), CUDA_SUCCESS);
  const std::span pinned(static_cast<int*>(memory), 5);
  std::ranges::copy(std::array{7, 8, 9, -1, -1}, pinned.begin());
  const Module reverse = compile_reverse();
  const auto queue = [&] {
    const Tensor staged = device.empty({3}, i32);
    staged.write_async(memory, i32, stream.get());
    x.copy_async(staged, stream.get());
    reverse.launch({x, y}, on_stream);
    y.view({2}, {2}).read_async(&pinned[3], i32, stream.get());
  };
  queue();
  device.synchronize(stream.get());
  EXPECT_THAT(pinned, ElementsAre(7, 8, 9, 10, 8));
  capture(queue);
  pinned[0] = 20;
  replay();
  device.synchronize(stream.get());
  EXPECT_THAT(pinned, ElementsAre(20, 8, 9, 10, 21));
  driver.mem_free_host(memory);
}

TEST_F(Queued, CopiesRefuseWhatNeedsTheHost) {
  float values[3] = {};
  const Tensor reversed = x.view({3}, {-1}, 2);
  expect_error([&] { x.read_async(values, f32, nullptr); }, {"cannot convert between i32 and f32"}, __LINE__);
  expect_error([&] { reversed.write_async(values, i32, nullptr); }, {"strides (-1)", "Tensor::write"}, __LINE__);
  expect_error([&] { y.copy_async(reversed, nullptr); }, {"dense"}, __LINE__);
  expect_error([&] { y.copy_async(x.slice(0, 0, 2), nullptr); }, {"shape (2)", "shape (3)"}, __LINE__);
  expect_error([&] { x.slice(0, 1, 2).copy_async(x.slice(0, 0, 2), nullptr); }, {"overlap"}, __LINE__);
  expect_error([&] { y.copy_async(simulator().empty({3}, i32), nullptr); }, {"another device"}, __LINE__);
}

TEST(PrimaryContext, OutlivesTheLastDeviceAndIsRetainedOnce) {
  const sim::Simulator gpu;
  const DriverTable& driver = sim::driver();
  const runtime::ContextScope scope(driver, gpu.context());
  CUdeviceptr mine = 0;
  for (int round = 0; round < 3; ++round) {
    const Device device = open_as_gpu(driver, gpu);
    if (round == 0) driver.mem_alloc(&mine, 4);
  }
  EXPECT_EQ(driver.memset_d32_async(mine, 7, 1, nullptr), CUDA_SUCCESS);
  EXPECT_EQ(driver.primary_ctx_release(gpu.device()), CUDA_SUCCESS);
  EXPECT_EQ(driver.primary_ctx_release(gpu.device()), CUDA_ERROR_INVALID_CONTEXT);
}

TEST(PrimaryContext, UnloadsTheCodeOfAClosedDeviceAtTheNextWait) {
  static int unloaded;
  unloaded = 0;
  const sim::Simulator gpu;
  DriverTable table = sim::driver();
  table.module_load_data = [](auto...) { return CUDA_SUCCESS; };
  table.module_get_function = [](auto...) { return CUDA_SUCCESS; };
  table.launch_kernel = [](auto...) { return CUDA_SUCCESS; };
  table.launch_kernel_ex = [](auto...) { return CUDA_SUCCESS; };
  table.module_unload = [](CUmodule) { return ++unloaded, CUDA_SUCCESS; };
  {
    const Device device = open_as_gpu(table, gpu);
    device.compile(reverse_through_temporary())(device.empty({3}, i32), device.empty({3}, i32));
  }
  EXPECT_EQ(unloaded, 0);
  open_as_gpu(table, gpu).synchronize();
  EXPECT_EQ(unloaded, 2);
}

/// The bytes that the device still holds after a launch whose temporary takes `bytes`, and a wait.
size_t kept_after(const Device& device, index_t bytes) {
  Builder T("temporary");
  T.alloc_global({T.scalar("n", i64)}, u8, "staged");
  device.compile(T.finish())(bytes);
  device.synchronize();
  const runtime::ContextScope scope = backend_of(device).enter();
  size_t free = 0;
  size_t total = 0;
  backend_of(device).driver().mem_get_info(&free, &total);
  return total - free;
}

TEST(Temporaries, KeepASixteenthOfTheDevicesMemoryUnlessToldOtherwise) {
  const Device device = simulator({.memory_bytes = 16 << 20});
  EXPECT_EQ(kept_after(device, 1000), 1000);
  EXPECT_EQ(kept_after(device, 15 << 20), 1 << 20);
  EXPECT_EQ(kept_after(simulator({.pool_bytes = 5000}), 1 << 20), 5000);
}

}  // namespace
}  // namespace tilepp::test
