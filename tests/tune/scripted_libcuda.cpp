// A scripted GPU as libcuda.so.1, on which whole programs take the paths that they take on a GPU. Its times are made
// up.

#include <cmath>

#include "tests/tune/scripted_gpu.h"

namespace tilepp::test {
namespace {

/// Blocks of 512 threads are the fastest, and those of 64 fault.
const DriverTable& scripted_driver() {
  // Never destroyed, because destructors of static objects may call it.
  static const ScriptedGpu* const only = [] {
    auto* scripted = new ScriptedGpu({.blocks_in_order = true, .checks = false});
    scripted->microseconds = [scripted](const ScriptedGpu::Launch& launch) {
      if (launch.threads == 64) scripted->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
      return 1e5 * (1 + std::abs(std::log2(launch.threads / 512.0)));
    };
    return scripted;
  }();
  return only->driver();
}

}  // namespace
}  // namespace tilepp::test

// The loader asks each resolver for its function's address.
// NOLINTBEGIN(bugprone-macro-parentheses): `function` is a declarator.
#define TILEPP_EXPORT(member, function)                                                                \
  extern "C" decltype(function)* resolve_##member() { return tilepp::test::scripted_driver().member; } \
  extern "C" [[gnu::ifunc("resolve_" #member)]] decltype(function) function;
// NOLINTEND(bugprone-macro-parentheses)
TILEPP_DRIVER_FUNCTIONS(TILEPP_EXPORT)
