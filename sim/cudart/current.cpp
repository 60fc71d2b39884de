// The stand-in CUDA runtime's device and errors.
#include "sim/cudart/current.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "sim/driver/device.h"

namespace tilepp::sim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

const char* error_text(CUresult (*get_text)(CUresult, const char**), cudaError_t error) {
  const char* text = nullptr;
  return get_text(static_cast<CUresult>(error), &text) == CUDA_SUCCESS ? text : "unrecognized error code";
}

void* find_entry_point(std::string_view symbol) {
#define TILEPP_DRIVER_ENTRY(member, function) {#function, reinterpret_cast<void*>(driver().member)},
  const std::pair<std::string_view, void*> entries[] = {TILEPP_DRIVER_FUNCTIONS(TILEPP_DRIVER_ENTRY)};
#undef TILEPP_DRIVER_ENTRY
  for (const auto& [name, entry] : entries) {
    if (name == symbol) return entry;
  }
  return nullptr;
}

}  // namespace

Device& current_device() {
  CUcontext context = nullptr;
  driver().ctx_get_current(&context);
  if (Device* device = Device::from_context(context)) return *device;
  // Never destroyed, because destructors of static objects may free its memory.
  static auto* const own = [] {
    Options options{.blocks_in_order = true};
    if (const char* arch = std::getenv("TILEPP_ARCH"); arch != nullptr && *arch != '\0') options.arch = arch;
    return new Device(options);
  }();
  driver().ctx_set_current(own->context());
  return *own;
}

void print_fault(Device& device) {
  const std::lock_guard lock(device.mutex);
  if (!device.last_fault) return;
  const Fault& fault = *device.last_fault;
  if (fault.line != 0) std::fprintf(stderr, "%s:%d: ", fault.file.c_str(), fault.line);
  std::fprintf(stderr, "error: %s\n", fault.message.c_str());
}

// The two interfaces number their errors alike.
cudaError_t record(CUresult result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess) last_error = error;
  return error;
}

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return error_text(driver().get_error_name, error); }
const char* cudaGetErrorString(cudaError_t error) { return error_text(driver().get_error_string, error); }

// The current device is always number 0, and the only one.
cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return record(device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call_driver(&DriverTable::device_get_attribute, value, static_cast<CUdevice_attribute>(attribute),
                     device == 0 ? current_device().handle : -1);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* status) {
  current_device();
  *function = find_entry_point(symbol);
  if (status != nullptr)
    *status = *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(symbol, function, CUDA_VERSION, flags, status);
}

}  // extern "C"
}  // namespace tilepp::sim
