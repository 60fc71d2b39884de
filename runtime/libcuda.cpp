#include "runtime/libcuda.h"

#include <dlfcn.h>

#include "ir/fail.h"
#include "runtime/environment.h"

namespace tilepp::runtime {
namespace {

std::string load(DriverTable& driver) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) return "NVIDIA's driver, libcuda.so.1, is not installed";
  const char* missing = nullptr;
  const auto resolve = [&]<class Function>(Function& entry, const char* symbol) {
    entry = reinterpret_cast<Function>(dlsym(library, symbol));
    if (!entry) missing = symbol;
  };
#define TILEPP_RESOLVE(member, function) resolve(driver.member, TILEPP_DRIVER_SYMBOL(function));
  TILEPP_DRIVER_FUNCTIONS(TILEPP_RESOLVE)
#undef TILEPP_RESOLVE
  if (missing) return fmt::format("NVIDIA's driver is too old to have {}", missing);

  if (const CUresult result = driver.init(0); result != CUDA_SUCCESS) {
    const char* reason = "unknown error";
    driver.get_error_string(result, &reason);
    return fmt::format("NVIDIA's driver says: {}", reason ? reason : "unknown error");
  }
  int version = 0;
  driver.driver_get_version(&version);
  if (version / 1000 < CUDA_VERSION / 1000)
    return fmt::format("NVIDIA's driver is for CUDA {}, but Tilepp was built with CUDA {}", version / 1000,
                       CUDA_VERSION / 1000);
  return {};
}

}  // namespace

const Libcuda& libcuda() {
  static const Libcuda loaded = [] {
    Libcuda result;
    result.problem = load(result.driver);
    return result;
  }();
  return loaded;
}

int compute_capability(const DriverTable& driver, CUdevice device) {
  int major = 0;
  int minor = 0;
  driver.device_get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver.device_get_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return major * 10 + minor;
}

const ir::Target& target_for(int capability) {
  for (const ir::Target& target : ir::targets)
    if (target.version == capability) return target;
  // Every later GPU has this target's instructions, and at least its shared memory.
  return ir::target_named(capability > 89 ? "sm_89" : "sm_86");
}

const ir::Target& target_or_default(const std::string& arch) {
  return ir::target_named(arch.empty() ? "sm_90a" : arch);
}

const ir::Target& choose_target(const std::string& arch) {
  const std::string name = arch.empty() ? environment("TILEPP_ARCH") : arch;
  CUdevice device = 0;
  if (name.empty() && libcuda().problem.empty() && libcuda().driver.device_get(&device, 0) == CUDA_SUCCESS)
    return target_for(compute_capability(libcuda().driver, device));
  return target_or_default(name);
}

}  // namespace tilepp::runtime
