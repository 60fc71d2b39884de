// How a launch uses the driver: streams, threads, temporaries, graphs.

#include <dlfcn.h>

#include <thread>

#include "runtime/cuda_backend.h"
#include "sim/simulator.h"
#include "tests/runtime/support.h"

namespace {
thread_local int allocations = 0;
}

void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
// AddressSanitizer has its own of this, whose memory `free` must not get.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tilepp::test {
namespace {

runtime::CudaBackend& backend_of(const Device& device) { return dynamic_cast<runtime::CudaBackend&>(device.backend()); }

std::shared_ptr<CUstream_st> make_stream(const Device& device) {
  const runtime::ContextScope scope = backend_of(device).enter();
  CUstream stream = nullptr;
  EXPECT_EQ(backend_of(device).driver().stream_create(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  return {stream, [device](CUstream made) {
            const runtime::ContextScope again = backend_of(device).enter();
            backend_of(device).driver().stream_destroy(made);
          }};
}

TEST(Module, RunsOnTwoStreamsFromTwoThreads) {
  const Device device = compiling_device();
  const Module reverse = device.compile(reverse_through_temporary());
  const auto work = [&](int first) {
    const auto stream = make_stream(device);
    const Tensor a = device.upload(counting(16, first), {16});
    const Tensor b = device.empty({16}, i32);
    for (int round = 0; round < 20; ++round) {
      reverse.launch({a, b}, {.stream = stream.get()});
      reverse.launch({b, a}, {.stream = stream.get()});
    }
    EXPECT_EQ(a.download<int>(), counting(16, first + 40));
  };
  std::thread other(work, 1000);
  work(0);
  other.join();
}

TEST(Module, FreesTemporariesHoweverALaunchEnds) {
  Builder T("temporaries");
  auto n = T.scalar("n", i64);
  T.alloc_global({100}, f32, "first");
  const int line = (T.alloc_global({n}, f32, "second"), __LINE__);
  T.require(n != 5);
  const Device device = simulator({.memory_bytes = 1 << 20});
  const Module module = device.compile(T.finish());
  module(0);
  module(1000);
  expect_error([&] { module(1 << 20); }, {"out of memory", "'second'", "4194304"}, line);
  expect_error([&] { module(INT64_MAX); }, {"2^63"}, line);
  EXPECT_THROW(module(5), Error);
  EXPECT_EQ(backend_of(device).simulator()->live_allocations(), 0);
}

/// The calls that reach a driver which only pretends to be a GPU.
struct Calls {
  char log[32];
  int count;
  CUstream streams[32];

  CUresult add(char call, CUstream stream = nullptr) {
    streams[count] = stream;
    log[count++] = call;
    return CUDA_SUCCESS;
  }
} calls;

TEST(Module, OnlyQueuesWorkOnTheCallersStream) {
  const sim::Simulator memory;
  DriverTable table = sim::driver();
  table.module_load_data = [](CUmodule*, const void* image) {
    EXPECT_EQ(std::string(static_cast<const char*>(image), 4), "\177ELF");
    return CUDA_SUCCESS;
  };
  table.module_get_function = [](auto...) { return CUDA_SUCCESS; };
  table.ctx_synchronize = [] { return calls.add('w'); };
  table.stream_synchronize = [](CUstream) { return calls.add('w'); };
  table.mem_free_async = [](CUdeviceptr, CUstream stream) { return calls.add('f', stream); };
  table.mem_alloc_from_pool_async = [](CUdeviceptr* pointer, size_t, CUmemoryPool, CUstream stream) {
    *pointer = 256;
    return calls.add('a', stream);
  };
  table.launch_kernel = [](CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                           CUstream stream, void**, void**) { return calls.add('k', stream); };
  const Device device(std::make_shared<runtime::CudaBackend>(table, memory.device(), DeviceOptions{.arch = "sm_80"},
                                                             std::unique_ptr<sim::Simulator>()));
  EXPECT_EQ(backend_of(device).binary_arch(), "sm_90");
  const Module reverse = device.compile(reverse_through_temporary());
  const Tensor x = device.empty({8}, i32);
  const Tensor y = device.empty({8}, i32);
  reverse(x, y);

  calls = {};
  const int before = allocations;
  reverse.launch({x, y}, {.stream = CU_STREAM_PER_THREAD});
  EXPECT_EQ(allocations, before);
  EXPECT_STREQ(calls.log, "akkf");
  EXPECT_THAT(std::vector(calls.streams, calls.streams + 4), testing::Each(CU_STREAM_PER_THREAD));
  CUcontext current = nullptr;
  table.ctx_get_current(&current);
  EXPECT_EQ(current, nullptr);
}

TEST(Device, RefusesAnArchitectureThatItsGpuCannotRun) {
  const sim::Simulator ampere({.arch = "sm_80"});
  expect_error([&] { runtime::CudaBackend(sim::driver(), ampere.device(), {.arch = "sm_90a"}, nullptr); },
               {"sm_90a does not run", "sm_80"}, 0);
}

#define FROM_LIBCUDA(function) reinterpret_cast<decltype(&(function))>(dlsym(libcuda, TILEPP_DRIVER_SYMBOL(function)))

TEST(Module, CanBeCapturedInAGraph) {
  const Device device = compiling_device();
  if (device.kind() != DeviceKind::gpu) GTEST_SKIP() << "only a GPU has graphs";
  void* libcuda = dlopen("libcuda.so.1", RTLD_NOW);
  const Module reverse = device.compile(reverse_through_temporary());
  const Tensor x = device.upload(counting(3, 0), {3});
  const Tensor y = device.upload(counting(3, 50), {3});
  const auto stream = make_stream(device);
  const runtime::ContextScope scope = backend_of(device).enter();
  CUgraph graph = nullptr;
  CUgraphExec runnable = nullptr;
  ASSERT_EQ(FROM_LIBCUDA(cuStreamBeginCapture)(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  reverse.launch({x, y}, {.stream = stream.get()});
  ASSERT_EQ(FROM_LIBCUDA(cuStreamEndCapture)(stream.get(), &graph), CUDA_SUCCESS);
  EXPECT_THAT(y.download<int>(), ElementsAre(50, 51, 52));
  ASSERT_EQ(FROM_LIBCUDA(cuGraphInstantiateWithFlags)(&runnable, graph, 0), CUDA_SUCCESS);
  ASSERT_EQ(FROM_LIBCUDA(cuGraphLaunch)(runnable, stream.get()), CUDA_SUCCESS);
  EXPECT_THAT(y.download<int>(), ElementsAre(3, 2, 1));
  FROM_LIBCUDA(cuGraphExecDestroy)(runnable);
  FROM_LIBCUDA(cuGraphDestroy)(graph);
}

}  // namespace
}  // namespace tilepp::test
