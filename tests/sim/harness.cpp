#include "tests/sim/harness.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <nvrtc.h>

#include <algorithm>
#include <stdexcept>

namespace tilepp::sim {
namespace {

std::string_view without_first_newline(std::string_view source) {
  return source.substr(source.starts_with('\n') ? 1 : 0);
}

void check(CUresult result, const std::string& what) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(fmt::format("error {}: {}", static_cast<int>(result), what));
}

}  // namespace

std::string compile(const std::string& source, const std::string& arch, const char* flag) {
  const std::string text(without_first_newline(source));
  const std::string target = "-arch=compute_" + arch.substr(3);
  const char* options[] = {target.c_str(), "-std=c++17", "-I" TILEPP_CUDA_INCLUDE, "-I" TILEPP_CUDA_INCLUDE "/cccl",
                           flag};
  // NVRTC opens this by its bare name, so it misses a Toolkit that only this program's run path leads to.
  dlopen(TILEPP_NVRTC_BUILTINS, RTLD_NOW);
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, text.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const bool compiled = nvrtcCompileProgram(program, std::size(options), options) == NVRTC_SUCCESS;
  size_t size = 0;
  (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, output.data());
  nvrtcDestroyProgram(&program);
  if (!compiled) throw std::runtime_error(output);
  return output;
}

std::string ptx_kernel(const std::string& body, const std::string& arch) {
  return fmt::format(R"(.version 8.8
.target {}
.address_size 64
.visible .entry k(.param .u64 out) {{
  .reg .pred %p<8>;
  .reg .b16 %h<8>;
  .reg .b32 %r<32>;
  .reg .b64 %rd<8>;
  ld.param.u64 %rd0, [out]; mov.u32 %r0, %tid.x;
{}
}})",
                     arch, body);
}

Gpu::Gpu(const std::string& ptx, Options options, const ModuleInfo& info) : simulator(std::move(options)) {
  const CUresult result = simulator.load_module(&module_, ptx, info);
  check(result, simulator.last_fault().value_or(Fault{}).message);
  check(driver().ctx_push_current(simulator.context()), "push the context");
}

Gpu::~Gpu() { driver().ctx_pop_current(nullptr); }

CUfunction Gpu::function(const char* name) const {
  CUfunction found = nullptr;
  check(driver().module_get_function(&found, module_, name), name);
  return found;
}

CUdeviceptr Gpu::allocate_bytes(size_t bytes, const void* values, const std::string& name) {
  CUdeviceptr pointer = 0;
  check(driver().mem_alloc(&pointer, bytes), "allocate");
  if (values != nullptr) check(driver().memcpy_htod_async(pointer, values, bytes, nullptr), "copy");
  simulator.name_allocation(pointer, name);
  return pointer;
}

std::string Gpu::launch_packed(const char* kernel, Shape shape, void** arguments) {
  const CUresult result = driver().launch_kernel(function(kernel), shape.blocks, 1, 1, shape.threads, 1, 1,
                                                 shape.shared_bytes, nullptr, arguments, nullptr);
  const std::optional<Fault> fault = simulator.last_fault();
  EXPECT_EQ(result != CUDA_SUCCESS, fault.has_value());
  if (!fault) return "";
  return fmt::format("{}:{}: {}", fault->file.substr(fault->file.rfind('/') + 1), fault->line, fault->message);
}

int size_of(CUtensorMapDataType type) { return std::array{1, 2, 4, 4, 8, 8, 2, 4, 8, 2}.at(type); }

CUtensorMap make_tensor_map(CUdeviceptr pointer, int element_bytes, const std::vector<uint64_t>& extents,
                            const std::vector<uint32_t>& box, int swizzle) {
  // The first three data types have 1, 2 and 4 bytes.
  return make_tensor_map(pointer, static_cast<CUtensorMapDataType>(element_bytes / 2), extents, box, swizzle);
}

CUtensorMap make_tensor_map(CUdeviceptr pointer, CUtensorMapDataType type, const std::vector<uint64_t>& extents,
                            const std::vector<uint32_t>& box, int swizzle) {
  std::vector<uint64_t> strides;
  strides.push_back(type >= CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B ? extents[0] / 2 : extents[0] * size_of(type));
  for (size_t axis = 1; axis < extents.size(); ++axis) strides.push_back(extents[axis] * strides.back());
  const std::vector<uint32_t> steps(extents.size(), 1);
  CUtensorMap map;
  check(driver().tensor_map_encode_tiled(&map, type, extents.size(), reinterpret_cast<void*>(pointer), extents.data(),
                                         strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                         static_cast<CUtensorMapSwizzle>(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "make a tensor map");
  return map;
}

std::string line_with(const std::string& source, const std::string& text) {
  const std::string_view lines = without_first_newline(source);
  const size_t position = lines.find(text);
  if (position == std::string_view::npos) throw std::runtime_error("no line holds " + text);
  return fmt::format("kernel.cu:{}", 1 + std::ranges::count(lines.substr(0, position), '\n'));
}

std::vector<int> small_integers(size_t count) {
  std::vector<int> values(count);
  uint32_t state = 1;
  for (int& value : values) {
    state = state * 1664525 + 1013904223;
    value = static_cast<int>((state >> 16) % 17) - 8;
  }
  return values;
}

}  // namespace tilepp::sim
