// How a launch uses the driver: streams, threads and temporaries.

#include <thread>

#include "tests/runtime/driver_support.h"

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
  const Device device = open_as_gpu(table, memory, "sm_80");
  EXPECT_EQ(backend_of(device).binary_arch(), "sm_90");
  const Module reverse = device.compile(reverse_through_temporary());
  const Tensor x = device.empty({8}, i32);
  const Tensor y = device.empty({8}, i32);
  reverse.launch({x, y}, {.stream = CU_STREAM_PER_THREAD});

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

TEST(Device, GivesAGpuThatHasNoTargetAllOfItsSharedMemory) {
  // An sm_110 has the limits of an sm_100.
  const sim::Simulator gpu({.arch = "sm_100a"});
  DriverTable table = sim::driver();
  table.device_get_attribute = [](int* value, CUdevice_attribute attribute, CUdevice device) {
    const CUresult result = sim::driver().device_get_attribute(value, attribute, device);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = 11;
    return result;
  };
  const auto with_tile = [](index_t kibibytes) {
    Builder T("with_tile");
    auto y = T.inout("y", {kibibytes, 256}, f32);
    for ([[maybe_unused]] auto block : T.Kernel(1)) {
      auto tile = T.alloc_shared({kibibytes, 256}, f32);
      T.copy(y, tile);
      T.copy(tile, y);
    }
    return T.finish();
  };
  EXPECT_NO_THROW(open_as_gpu(table, gpu, "").compile(with_tile(227)));
  expect_error([&] { open_as_gpu(table, gpu, "").compile(with_tile(228)); }, {"shared memory"}, 0);
  expect_error([&] { open_as_gpu(table, gpu, "sm_89").compile(with_tile(100)); }, {"shared memory"}, 0);
}

}  // namespace
}  // namespace tilepp::test
