// The linker's --wrap sends three of the runtime's calls to NVRTC here.

#include "tests/random/skim.h"

#include <nvrtc.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace {
bool is_skimming = false;
/// At the level `mid`, copies of a running wgmma's accumulator are left in the PTX, and the simulator refuses them.
bool has_wgmma = false;
}  // namespace

void tilepp::fuzz::start_skimming() {
  is_skimming = true;
  setenv("TILEPP_CACHE_DIR", "", 1);
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses these names.
extern "C" {
decltype(nvrtcCreateProgram) __real_nvrtcCreateProgram;
decltype(nvrtcCompileProgram) __real_nvrtcCompileProgram;
decltype(nvrtcGetCUBINSize) __real_nvrtcGetCUBINSize;

nvrtcResult __wrap_nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                                      const char* const* headers, const char* const* names) {
  has_wgmma = std::string_view(source).find("wgmma") != std::string_view::npos;
  return __real_nvrtcCreateProgram(program, source, name, count, headers, names);
}

nvrtcResult __wrap_nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (!is_skimming) return __real_nvrtcCompileProgram(program, count, options);
  std::vector<std::string> changed(options, options + count);
  changed.emplace_back(has_wgmma ? "--Ofast-compile=min" : "--Ofast-compile=mid");
  std::vector<const char*> pointers;
  for (std::string& option : changed) {
    if (const size_t at = option.find("=sm_"); at != std::string::npos) option.replace(at, 4, "=compute_");
    pointers.push_back(option.c_str());
  }
  return __real_nvrtcCompileProgram(program, count + 1, pointers.data());
}

/// The runtime takes an empty cubin for a failure.
nvrtcResult __wrap_nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult result = __real_nvrtcGetCUBINSize(program, size);
  if (is_skimming) *size = 1;
  return result;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
