// The stand-in CUDA runtime's kernels: the registration and launch hooks that nvcc's host code calls, and the public
// functions that take a kernel.
#include <cstdio>
#include <map>
#include <mutex>

#include "sim/cudart/current.h"
#include "sim/cudart/fatbin.h"
#include "sim/driver/device.h"

namespace tilepp::sim {
namespace {

struct Registry {
  struct Entry {
    const void* fatbin;
    const char* name;
  };
  std::mutex mutex;
  std::map<const void*, Entry> kernels;  // by the address of the host stub
  std::map<std::pair<CUdevice, const void*>, CUmodule> modules;
};

// Registration runs before main, and unregistration after it.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};
// A stack, because a launch's arguments are evaluated after its configuration and may launch kernels themselves.
thread_local std::vector<Configuration> configurations;

CUresult load(Device& device, const void* fatbin, CUmodule* module) {
  const std::string ptx(find_ptx(fatbin, device.arch));
  if (ptx.empty()) {
    std::fprintf(stderr, "error: the program holds no PTX for %s; compile it with --no-compress -arch=compute_%d\n",
                 device.options.arch.c_str(), device.arch.version);
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  }
  const CUresult result = driver().module_load_data(module, ptx.c_str());
  if (result != CUDA_SUCCESS) print_fault(device);
  return result;
}

// Loads the kernel's module on the current device the first time.
cudaError_t find_function(const void* stub, CUfunction* function) {
  Device& device = current_device();
  const std::lock_guard lock(registry().mutex);
  const auto kernel = registry().kernels.find(stub);
  if (kernel == registry().kernels.end()) return record(CUDA_ERROR_INVALID_HANDLE);
  CUmodule& module = registry().modules[{device.handle, kernel->second.fatbin}];
  if (module == nullptr) {
    if (const cudaError_t error = record(load(device, kernel->second.fatbin, &module))) return error;
  }
  return record(driver().module_get_function(function, module, kernel->second.name));
}

// The two interfaces lay out their attributes alike.
CUlaunchConfig for_driver(const cudaLaunchConfig_t& config) {
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  const auto shared_bytes = static_cast<unsigned>(std::min<size_t>(config.dynamicSmemBytes, UINT32_MAX));
  return {config.gridDim.x,  config.gridDim.y,  config.gridDim.z,
          config.blockDim.x, config.blockDim.y, config.blockDim.z,
          shared_bytes,      config.stream,     reinterpret_cast<CUlaunchAttribute*>(config.attrs),
          config.numAttrs};
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* fatbin) { return static_cast<void**>(fatbin); }
void __cudaRegisterFatBinaryEnd(void** /*fatbin*/) {}
char __cudaInitModule(void** /*fatbin*/) { return 1; }

void __cudaUnregisterFatBinary(void** handle) {
  const auto* fatbin = static_cast<const void*>(handle);
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().kernels, [&](const auto& entry) { return entry.second.fatbin == fatbin; });
  std::erase_if(registry().modules, [&](const auto& entry) { return entry.first.second == fatbin; });
}

void __cudaRegisterFunction(void** fatbin, const char* stub, char* /*function*/, const char* name, int /*thread_limit*/,
                            uint3* /*thread*/, uint3* /*block*/, dim3* /*block_shape*/, dim3* /*grid*/, int* /*warp*/) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels[stub] = {static_cast<const void*>(fatbin), name};
}

// A module's variables work in its kernels. The host cannot reach them, so there is nothing to record.
void __cudaRegisterVar(void** /*fatbin*/, char* /*shadow*/, char* /*address*/, const char* /*name*/, int /*is_extern*/,
                       size_t /*bytes*/, int /*is_constant*/, int /*is_global*/) {}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  *grid = configurations.back().grid;
  *block = configurations.back().block;
  *shared_bytes = configurations.back().shared_bytes;
  *static_cast<cudaStream_t*>(stream) = configurations.back().stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
  CUfunction function = nullptr;
  if (const cudaError_t error = find_function(stub, &function)) return error;
  const CUlaunchConfig translated = for_driver(*config);
  const cudaError_t error = call_driver(&DriverTable::launch_kernel_ex, &translated, function, arguments, nullptr);
  if (error != cudaSuccess && error != cudaErrorInvalidResourceHandle && error != cudaErrorNotSupported) {
    print_fault(current_device());
  }
  return error;
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream};
  return cudaLaunchKernelExC(&config, stub, arguments);
}

// A kernel's handle is the address of its stub.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* stub, const cudaLaunchConfig_t* config) {
  CUfunction function = nullptr;
  if (const cudaError_t error = find_function(stub, &function)) return error;
  const CUlaunchConfig translated = for_driver(*config);
  return call_driver(&DriverTable::occupancy_max_clusters, clusters, function, &translated);
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  CUfunction function = nullptr;
  if (const cudaError_t error = find_function(stub, &function)) return error;
  return call_driver(&DriverTable::func_set_attribute, function, static_cast<CUfunction_attribute>(attribute), value);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  CUfunction function = nullptr;
  if (const cudaError_t error = find_function(stub, &function)) return error;
  const auto get = [&](CUfunction_attribute attribute) {
    int value = 0;
    driver().func_get_attribute(&value, attribute, function);
    return value;
  };
  *attributes = {};
  attributes->sharedSizeBytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  attributes->maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  attributes->ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION);
  attributes->binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  attributes->maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads,
                                                                   size_t shared_bytes, unsigned /*flags*/) {
  CUfunction function = nullptr;
  if (const cudaError_t error = find_function(stub, &function)) return error;
  return call_driver(&DriverTable::occupancy_max_blocks, blocks, function, threads, shared_bytes);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads,
                                                          size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, stub, threads, shared_bytes, 0);
}

}  // extern "C"
}  // namespace tilepp::sim
