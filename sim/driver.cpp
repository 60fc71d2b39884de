// The driver entry points that act on the current context.
#include <algorithm>
#include <cstring>

#include "sim/address_space.h"
#include "sim/device.h"
#include "sim/driver_queries.h"
#include "sim/tensor_map.h"

namespace tilepp::sim {
namespace {

// Trivially destructible, so that destructors of static objects may still call the driver.
struct ContextStack {
  std::array<CUcontext, 64> entries{};  // entry 0 is always null
  size_t top = 0;
};
thread_local ContextStack contexts;

CUresult ctx_push_current(CUcontext context) {
  if (Device::from_context(context) == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (contexts.top + 1 == contexts.entries.size()) return CUDA_ERROR_OUT_OF_MEMORY;
  contexts.entries[++contexts.top] = context;
  return CUDA_SUCCESS;
}

CUresult ctx_pop_current(CUcontext* context) {
  if (contexts.top == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (context != nullptr) *context = contexts.entries[contexts.top];
  --contexts.top;
  return CUDA_SUCCESS;
}

CUresult ctx_set_current(CUcontext context) {
  if (context != nullptr && Device::from_context(context) == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  ctx_pop_current(nullptr);
  return context == nullptr ? CUDA_SUCCESS : ctx_push_current(context);
}

// The element of `list` that `handle` points to, or its end.
template <class T>
auto find_handle(std::list<T>& list, const void* handle) {
  return std::ranges::find_if(list, [&](const T& element) { return &element == handle; });
}

template <class T>
CUresult erase_handle(std::list<T>& list, const void* handle) {
  const auto found = find_handle(list, handle);
  if (found == list.end()) return CUDA_ERROR_INVALID_HANDLE;
  list.erase(found);
  return CUDA_SUCCESS;
}

template <class Argument>
bool is_valid(Device& device, Argument argument) {
  if constexpr (std::is_same_v<Argument, CUstream>) {
    return argument == nullptr || argument == CU_STREAM_LEGACY || argument == CU_STREAM_PER_THREAD ||
           find_handle(device.streams, argument) != device.streams.end();
  } else if constexpr (std::is_same_v<Argument, CUevent>) {
    return find_handle(device.events, argument) != device.events.end();
  } else if constexpr (std::is_same_v<Argument, CUmemoryPool>) {
    return find_handle(device.pools, argument) != device.pools.end();
  } else if constexpr (std::is_same_v<Argument, CUmodule>) {
    return find_handle(device.modules, argument) != device.modules.end();
  } else if constexpr (std::is_same_v<Argument, CUfunction>) {
    return device.find_kernel(argument) != nullptr;
  } else {
    return true;
  }
}

// Makes `entry` call Body on the current device, locked, once every handle among the arguments is known to be its own.
template <class Body, class... Arguments>
void bind_entry(CUresult (*&entry)(Arguments...), Body /*stateless*/) {
  entry = [](Arguments... arguments) {
    Device* device = Device::from_context(contexts.entries[contexts.top]);
    if (device == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    const std::lock_guard lock(device->mutex);
    if (!(is_valid(*device, arguments) && ...)) return CUDA_ERROR_INVALID_HANDLE;
    try {
      return Body{}(*device, arguments...);
    } catch (const std::bad_alloc&) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
  };
}

template <class T, class Value>
CUresult give(T* result, Value value) {
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

// Null unless one allocation holds the whole range.
std::byte* host_copy(Device& device, CUdeviceptr pointer, size_t bytes) {
  Allocation* allocation = device.find_range(pointer, bytes);
  return allocation == nullptr ? nullptr : allocation->data(pointer, bytes);
}

CUresult copy_bytes(void* destination, const void* source, size_t bytes) {
  if (bytes == 0) return CUDA_SUCCESS;
  if (destination == nullptr || source == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::memmove(destination, source, bytes);
  return CUDA_SUCCESS;
}

CUresult release(Device& device, CUdeviceptr pointer) {
  if (pointer == 0) return CUDA_SUCCESS;
  const Allocation* allocation = device.memory.find(pointer);
  if (allocation == nullptr || allocation->start != pointer || allocation->is_module_variable) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  device.memory.release(*allocation);
  return CUDA_SUCCESS;
}

CUresult pointer_attribute(Device& device, void* result, CUpointer_attribute attribute, CUdeviceptr pointer) {
  const Allocation* allocation = device.find_range(pointer, 1);
  if (allocation == nullptr) return CUDA_ERROR_INVALID_VALUE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return give(static_cast<CUcontext*>(result), device.context());
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return give(static_cast<unsigned*>(result), CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return give(static_cast<CUdeviceptr*>(result), pointer);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return give(static_cast<int*>(result), device.handle);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(static_cast<CUdeviceptr*>(result), allocation->start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(static_cast<size_t*>(result), allocation->size);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

void add_memory(DriverTable& table) {
  bind_entry(table.mem_alloc, [](Device& device, CUdeviceptr* pointer, size_t bytes) {
    return bytes == 0 ? CUDA_ERROR_INVALID_VALUE : give(pointer, device.memory.allocate(bytes).start);
  });
  const auto allocate_async = [](Device& device, CUdeviceptr* pointer, size_t bytes, auto...) {
    return give(pointer, bytes == 0 ? 0 : device.memory.allocate(bytes).start);
  };
  bind_entry(table.mem_alloc_async, allocate_async);
  bind_entry(table.mem_alloc_from_pool_async, allocate_async);
  bind_entry(table.mem_pool_create, [](Device& device, CUmemoryPool* pool, const CUmemPoolProps*) {
    return give(pool, reinterpret_cast<CUmemoryPool>(&device.pools.emplace_back()));
  });
  bind_entry(table.mem_pool_destroy,
             [](Device& device, CUmemoryPool pool) { return erase_handle(device.pools, pool); });
  bind_entry(table.mem_pool_set_attribute, [](Device&, auto...) { return CUDA_SUCCESS; });
  const auto free = [](Device& device, CUdeviceptr pointer, auto...) { return release(device, pointer); };
  bind_entry(table.mem_free, free);
  bind_entry(table.mem_free_async, free);
  bind_entry(table.mem_get_info, [](Device& device, size_t* available, size_t* total) {
    give(available, device.memory.available());
    give(total, device.memory.capacity());
    return CUDA_SUCCESS;
  });
  bind_entry(table.memcpy_htod_async, [](Device& device, CUdeviceptr to, const void* from, size_t bytes, CUstream) {
    return copy_bytes(host_copy(device, to, bytes), from, bytes);
  });
  bind_entry(table.memcpy_dtoh_async, [](Device& device, void* to, CUdeviceptr from, size_t bytes, CUstream) {
    return copy_bytes(to, host_copy(device, from, bytes), bytes);
  });
  bind_entry(table.memcpy_dtod_async, [](Device& device, CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
    return copy_bytes(host_copy(device, to, bytes), host_copy(device, from, bytes), bytes);
  });
  const auto fill = []<class T>(Device& device, CUdeviceptr pointer, T value, size_t count, CUstream) {
    if (count == 0) return CUDA_SUCCESS;
    if (pointer % sizeof(T) != 0 || count > kMaxAllocationBytes) return CUDA_ERROR_INVALID_VALUE;
    std::byte* data = host_copy(device, pointer, count * sizeof(T));
    if (data == nullptr) return CUDA_ERROR_INVALID_VALUE;
    std::fill_n(reinterpret_cast<T*>(data), count, value);
    return CUDA_SUCCESS;
  };
  bind_entry(table.memset_d8_async, fill);
  bind_entry(table.memset_d16_async, fill);
  bind_entry(table.memset_d32_async, fill);
  bind_entry(table.pointer_get_attribute,
             [](Device& device, auto... rest) { return pointer_attribute(device, rest...); });
}

Kernel& kernel_of(CUfunction function) { return *reinterpret_cast<Kernel*>(function); }

CUresult get_function_attribute(Device& device, int* value, CUfunction_attribute attribute, CUfunction function) {
  const Kernel& kernel = kernel_of(function);
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return give(value, device.max_threads(kernel));
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return give(value, kernel.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return give(value, kernel.resources.local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return give(value, kernel.resources.registers);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return give(value, kernel.target_version);
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return give(value, device.arch.version);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return give(value, kernel.max_dynamic_shared_bytes);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult set_function_attribute(Device& device, CUfunction function, CUfunction_attribute attribute, int value) {
  // The first is a hint. The second permits larger clusters, which are still refused at the launch.
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT ||
      attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    return CUDA_SUCCESS;
  }
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
  Kernel& kernel = kernel_of(function);
  if (value < 0 || value > device.arch.max_shared_bytes() - static_cast<int>(kernel.static_shared_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  kernel.max_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}

// Empty if the configuration has an attribute that the simulator does not know.
std::optional<LaunchShape> shape_of(const Kernel& kernel, const CUlaunchConfig& config) {
  LaunchShape shape{{config.gridDimX, config.gridDimY, config.gridDimZ},
                    {config.blockDimX, config.blockDimY, config.blockDimZ},
                    config.sharedMemBytes};
  std::ranges::copy(kernel.required_cluster, shape.cluster.begin());
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      shape.cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y, attribute.value.clusterDim.z};
    } else if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {  // which only permits overlap
      return std::nullopt;
    }
  }
  return shape;
}

CUresult launch_configured(Device& device, const CUlaunchConfig* config, CUfunction function, void** arguments,
                           void** extra) {
  if (!is_valid(device, config->hStream)) return CUDA_ERROR_INVALID_HANDLE;
  const std::optional<LaunchShape> shape = shape_of(kernel_of(function), *config);
  return shape && extra == nullptr ? device.launch(kernel_of(function), *shape, arguments) : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult max_clusters(Device& device, int* clusters, CUfunction function, const CUlaunchConfig* config) {
  const std::optional<LaunchShape> shape = shape_of(kernel_of(function), *config);
  if (!shape || device.arch.version < 90) return CUDA_ERROR_NOT_SUPPORTED;
  if (shape->cluster_size() < 1 || shape->cluster_size() > kMaxClusterBlocks) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  const int per_sm =
      device.occupancy(kernel_of(function), static_cast<int>(shape->threads()), shape->dynamic_shared_bytes);
  // One cluster always runs, however few SMs the device was given.
  return give(clusters, per_sm == 0 ? 0 : std::max(per_sm * device.options.sm_count / shape->cluster_size(), 1U));
}

void add_kernels(DriverTable& table) {
  bind_entry(table.module_load_data, [](Device& device, CUmodule* module, const void* image) {
    return image == nullptr ? CUDA_ERROR_INVALID_VALUE
                            : device.load_module(module, static_cast<const char*>(image), {});
  });
  bind_entry(table.module_unload, [](Device& device, CUmodule module) { return erase_handle(device.modules, module); });
  bind_entry(table.module_get_function, [](Device&, CUfunction* function, CUmodule module, const char* name) {
    auto& kernels = reinterpret_cast<Module*>(module)->kernels;
    const auto found = std::ranges::find(kernels, name, &Kernel::name);
    return found == kernels.end() ? CUDA_ERROR_NOT_FOUND : give(function, reinterpret_cast<CUfunction>(&*found));
  });
  bind_entry(table.func_get_attribute,
             [](Device& device, auto... rest) { return get_function_attribute(device, rest...); });
  bind_entry(table.func_set_attribute,
             [](Device& device, auto... rest) { return set_function_attribute(device, rest...); });
  bind_entry(table.occupancy_max_blocks,
             [](Device& device, int* blocks, CUfunction function, int threads, size_t shared) {
               return give(blocks, device.occupancy(kernel_of(function), threads, shared));
             });
  bind_entry(table.occupancy_max_clusters, [](Device& device, auto... rest) { return max_clusters(device, rest...); });
  bind_entry(table.launch_kernel_ex, [](Device& device, auto... rest) { return launch_configured(device, rest...); });
  bind_entry(table.launch_kernel, [](Device& device, CUfunction function, unsigned grid_x, unsigned grid_y,
                                     unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                                     unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
    const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
    return launch_configured(device, &config, function, arguments, extra);
  });
  bind_entry(table.tensor_map_encode_tiled, [](Device& device, auto... rest) {
    return device.record_faults([&] {
      if (device.arch.version < 90) return CUDA_ERROR_NOT_SUPPORTED;
      encode_tensor_map(rest...);
      return CUDA_SUCCESS;
    });
  });
}

void add_streams(DriverTable& table) {
  const auto already_done = [](Device&, auto...) { return CUDA_SUCCESS; };
  bind_entry(table.ctx_synchronize, already_done);
  bind_entry(table.stream_synchronize, already_done);
  bind_entry(table.event_synchronize, already_done);
  bind_entry(table.stream_create, [](Device& device, CUstream* stream, unsigned) {
    return give(stream, reinterpret_cast<CUstream>(&device.streams.emplace_back()));
  });
  bind_entry(table.stream_destroy,
             [](Device& device, CUstream stream) { return erase_handle(device.streams, stream); });
  bind_entry(table.event_create, [](Device& device, CUevent* event, unsigned) {
    return give(event, reinterpret_cast<CUevent>(&device.events.emplace_back()));
  });
  bind_entry(table.event_destroy, [](Device& device, CUevent event) { return erase_handle(device.events, event); });
  bind_entry(table.event_record, [](Device&, CUevent event, CUstream) {
    reinterpret_cast<Event*>(event)->recorded = std::chrono::steady_clock::now();
    return CUDA_SUCCESS;
  });
  bind_entry(table.event_elapsed_time, [](Device&, float* milliseconds, CUevent start, CUevent end) {
    const auto from = reinterpret_cast<Event*>(start)->recorded;
    const auto to = reinterpret_cast<Event*>(end)->recorded;
    if (!from || !to) return CUDA_ERROR_INVALID_HANDLE;
    return give(milliseconds, std::chrono::duration<float, std::milli>(*to - *from).count());
  });
}

DriverTable make_driver() {
  DriverTable table;
  table.ctx_get_current = [](CUcontext* context) { return give(context, contexts.entries[contexts.top]); };
  table.ctx_set_current = ctx_set_current;
  table.ctx_push_current = ctx_push_current;
  table.ctx_pop_current = ctx_pop_current;
  add_driver_queries(table);
  add_memory(table);
  add_kernels(table);
  add_streams(table);
  return table;
}

}  // namespace

const DriverTable& driver() {
  static const DriverTable table = make_driver();
  return table;
}

}  // namespace tilepp::sim
