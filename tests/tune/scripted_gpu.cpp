#include "tests/tune/scripted_gpu.h"

#include <elf.h>

#include <algorithm>
#include <span>
#include <utility>

namespace tilepp::test {
namespace {

ScriptedGpu* gpu = nullptr;

/// A cubin with line information holds its PTX, with a zero after each line.
std::string ptx_in(const char* cubin) {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(cubin);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(cubin + header.e_shoff), header.e_shnum);
  std::string ptx;
  for (const Elf64_Shdr& section : sections)
    if (std::string_view(cubin + sections[header.e_shstrndx].sh_offset + section.sh_name) == ".nv_debug_ptx_txt")
      ptx.assign(cubin + section.sh_offset, section.sh_size);
  std::ranges::replace(ptx, '\0', '\n');
  return ptx;
}

}  // namespace

ScriptedGpu::ScriptedGpu(const sim::Options& options) : simulator_(options) {
  gpu = this;
  table_.driver_get_version = [](int* version) {
    *version = gpu->driver_version;
    return CUDA_SUCCESS;
  };
  table_.device_get_attribute = [](int* value, CUdevice_attribute attribute, CUdevice device) {
    const CUresult result = sim::driver().device_get_attribute(value, attribute, device);
    if (attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) *value = l2_bytes;
    return result;
  };
  script_kernels();
  script_memory();
  script_events();
}

void ScriptedGpu::script_kernels() {
  table_.module_load_data = [](CUmodule* module, const void* cubin) {
    gpu->on_load();
    return sim::driver().module_load_data(module, ptx_in(static_cast<const char*>(cubin)).c_str());
  };
  table_.module_get_function = [](CUfunction* function, CUmodule module, const char* name) {
    const CUresult result = sim::driver().module_get_function(function, module, name);
    const std::lock_guard lock(gpu->names_mutex_);
    gpu->names_[*function].assign(name, 0, std::string_view(name).rfind("_kernel"));
    return result;
  };
  table_.launch_kernel_ex = [](const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
    if (gpu->fault) return gpu->fault;
    const std::string& name = gpu->names_.at(function);
    ++gpu->launches[name];
    gpu->now += gpu->microseconds({name, config->blockDimX, gpu->now, std::exchange(gpu->is_cold_, false)});
    const CUresult result = sim::driver().launch_kernel_ex(config, function, arguments, extra);
    if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) return result;
    if (result != CUDA_SUCCESS) gpu->fault = result;
    return CUDA_SUCCESS;
  };
  table_.launch_kernel = [](CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                            unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                            void** arguments, void** extra) {
    const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
    return gpu->table_.launch_kernel_ex(&config, function, arguments, extra);
  };
}

void ScriptedGpu::script_memory() {
  table_.memset_d8_async = [](CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    gpu->now += fill_microseconds;
    gpu->is_cold_ |= bytes > l2_bytes;
    return gpu->fault ? gpu->fault : sim::driver().memset_d8_async(to, value, bytes, stream);
  };
  table_.memcpy_dtod_async = [](auto... arguments) {
    gpu->now += fill_microseconds;
    return gpu->fault ? gpu->fault : sim::driver().memcpy_dtod_async(arguments...);
  };
}

void ScriptedGpu::script_events() {
  table_.event_record = [](CUevent event, CUstream stream) {
    gpu->stamps_[event] = {gpu->now, false};
    return gpu->fault ? gpu->fault : sim::driver().event_record(event, stream);
  };
  table_.event_destroy = [](CUevent event) {
    gpu->stamps_.erase(event);
    return sim::driver().event_destroy(event);
  };
  table_.ctx_synchronize = [] {
    for (auto& [event, stamp] : gpu->stamps_) stamp.is_done = true;
    return gpu->fault ? gpu->fault : sim::driver().ctx_synchronize();
  };
  table_.event_elapsed_time = [](float* milliseconds, CUevent start, CUevent end) {
    if (const CUresult result = sim::driver().event_elapsed_time(milliseconds, start, end)) return result;
    if (!gpu->stamps_.at(start).is_done || !gpu->stamps_.at(end).is_done) return CUDA_ERROR_NOT_READY;
    *milliseconds = static_cast<float>((gpu->stamps_.at(end).time - gpu->stamps_.at(start).time) / 1e3);
    return CUDA_SUCCESS;
  };
}

}  // namespace tilepp::test
