// The driver table, and its entry points for contexts, modules and launches.
#include "sim/driver/entries.h"
#include "sim/machine/tensor_map.h"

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
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      shape.is_programmatic = attribute.value.programmaticStreamSerializationAllowed != 0;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      shape.is_cooperative = attribute.value.cooperative != 0;
    } else {
      return std::nullopt;
    }
  }
  return shape;
}

CUresult launch_configured(Device& device, const CUlaunchConfig* config, CUfunction function, void** arguments,
                           void** extra) {
  if (!is_valid(device, config->hStream)) return CUDA_ERROR_INVALID_HANDLE;
  const std::optional<LaunchShape> shape = shape_of(kernel_of(function), *config);
  if (!shape || extra != nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  return device.launch(function, *shape, arguments, config->hStream);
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
  bind_entry(table.module_unload, [](Device& device, CUmodule module) {
    if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
    return erase_handle(device.modules, module);
  });
  bind_entry(table.module_get_function, [](Device&, CUfunction* function, CUmodule module, const char* name) {
    auto& kernels = reinterpret_cast<Module*>(module)->kernels;
    const auto found = std::ranges::find(kernels, name, &Kernel::name);
    return found == kernels.end() ? CUDA_ERROR_NOT_FOUND : give(function, reinterpret_cast<CUfunction>(&*found));
  });
  bind_entry<get_function_attribute>(table.func_get_attribute);
  bind_entry<set_function_attribute>(table.func_set_attribute);
  bind_entry(table.occupancy_max_blocks,
             [](Device& device, int* blocks, CUfunction function, int threads, size_t shared) {
               return give(blocks, device.occupancy(kernel_of(function), threads, shared));
             });
  bind_entry<max_clusters>(table.occupancy_max_clusters);
  bind_entry<launch_configured>(table.launch_kernel_ex);
  bind_entry(table.launch_kernel, [](Device& device, CUfunction function, unsigned grid_x, unsigned grid_y,
                                     unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                                     unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
    const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
    return launch_configured(device, &config, function, arguments, extra);
  });
  bind_entry(table.tensor_map_encode_tiled, [](Device& device, auto... rest) {
    return device.record_faults([&] {
      if (device.arch.version < 90) return CUDA_ERROR_NOT_SUPPORTED;
      encode_tensor_map(device.arch.version, rest...);
      return CUDA_SUCCESS;
    });
  });
}

DriverTable make_driver() {
  DriverTable table;
  table.ctx_get_current = [](CUcontext* context) { return give(context, contexts.entries[contexts.top]); };
  table.ctx_set_current = ctx_set_current;
  table.ctx_push_current = ctx_push_current;
  table.ctx_pop_current = ctx_pop_current;
  table.ctx_get_id = [](CUcontext context, unsigned long long* id) {
    Device* device = Device::from_context(context);
    if (device == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    const std::lock_guard lock(device->mutex);
    return give(id, device->context_id);
  };
  add_driver_queries(table);
  add_driver_memory(table);
  add_kernels(table);
  add_driver_streams(table);
  return table;
}

}  // namespace

Device* device_of_thread() { return Device::from_context(contexts.entries[contexts.top]); }

const DriverTable& driver() {
  static const DriverTable table = make_driver();
  return table;
}

}  // namespace tilepp::sim
