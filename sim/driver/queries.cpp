// The driver entry points that need no context.
#include <cstdio>

#include "sim/driver/entries.h"

namespace tilepp::sim {
namespace {

struct ErrorText {
  CUresult error;
  const char* name;
  const char* description;
};

#define TILEPP_ERROR_TEXT(error, description) {error, #error, description}
constexpr ErrorText kErrorTexts[] = {
    TILEPP_ERROR_TEXT(CUDA_SUCCESS, "no error"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "the context is missing or destroyed"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_NO_BINARY_FOR_GPU, "the program holds no code for this device"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_INVALID_PTX, "the PTX cannot be loaded"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_INVALID_HANDLE, "the handle is not one of this context"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_ILLEGAL_STATE, "the stream is in the wrong state for this call"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_NOT_READY, "the work has not finished"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed during a capture"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call invalidated the capture"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream would wait for a captured stream"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_NOT_FOUND, "the module has no such symbol"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel accessed memory out of bounds"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the launch needs too many registers"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_LAUNCH_TIMEOUT, "a kernel does not end"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_ASSERT, "an assertion failed in a kernel"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel executed an illegal instruction"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed one of the simulator's checks"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "the blocks of a cooperative launch do not fit at once"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the cluster does not fit the grid or the kernel"),
    TILEPP_ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support this"),
};
#undef TILEPP_ERROR_TEXT

template <const char* ErrorText::* text>
CUresult get_error_text(CUresult error, const char** result) {
  *result = nullptr;
  for (const ErrorText& entry : kErrorTexts) {
    if (entry.error == error) *result = entry.*text;
  }
  return *result != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

std::optional<int> attribute_of(const Device& device, CUdevice_attribute attribute) {
  const Arch& arch = device.arch;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return arch.version / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return arch.version % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return device.options.sm_count;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return kLanes;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kMaxBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return kMaxBlockDims[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return kMaxGridDims[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return arch.threads_per_sm;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return arch.blocks_per_sm;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return kRegistersPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return arch.max_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return arch.shared_bytes_per_sm;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return kReservedSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH: return kMaxPitch;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return arch.l2_bytes;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED: return arch.version >= 90 ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return 1;
    default: return std::nullopt;
  }
}

CUresult device_get_attribute(int* value, CUdevice_attribute attribute, CUdevice handle) {
  const Device* device = Device::from_handle(handle);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  const std::optional<int> found = attribute_of(*device, attribute);
  if (!found) return CUDA_ERROR_NOT_SUPPORTED;
  *value = *found;
  return CUDA_SUCCESS;
}

CUresult device_get_name(char* name, int length, CUdevice handle) {
  const Device* device = Device::from_handle(handle);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  if (length < 1) return CUDA_ERROR_INVALID_VALUE;
  std::snprintf(name, length, "Tilepp simulator (%s)", device->options.arch.c_str());
  return CUDA_SUCCESS;
}

CUresult device_get(CUdevice* device, int ordinal) {
  const std::vector<CUdevice> handles = Device::handles();
  if (ordinal < 0 || ordinal >= std::ssize(handles)) return CUDA_ERROR_INVALID_DEVICE;
  *device = handles[ordinal];
  return CUDA_SUCCESS;
}

CUresult primary_ctx_retain(CUcontext* context, CUdevice handle) {
  Device* device = Device::from_handle(handle);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  const std::lock_guard lock(device->mutex);
  ++device->context_references;
  return give(context, device->context());
}

CUresult primary_ctx_release(CUdevice handle) {
  Device* device = Device::from_handle(handle);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  const std::lock_guard lock(device->mutex);
  if (device->context_references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--device->context_references == 0) device->reset();
  return CUDA_SUCCESS;
}

}  // namespace

void add_driver_queries(DriverTable& table) {
  table.init = [](unsigned) { return CUDA_SUCCESS; };
  table.driver_get_version = [](int* version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
  };
  table.get_error_name = get_error_text<&ErrorText::name>;
  table.get_error_string = get_error_text<&ErrorText::description>;
  table.device_get = device_get;
  table.device_get_count = [](int* count) {
    *count = static_cast<int>(Device::handles().size());
    return CUDA_SUCCESS;
  };
  table.device_get_name = device_get_name;
  table.device_get_attribute = device_get_attribute;
  table.primary_ctx_retain = primary_ctx_retain;
  table.primary_ctx_release = primary_ctx_release;
}

}  // namespace tilepp::sim
