#pragma once

// Prints per-thread IR as CUDA C++ that includes no header, for NVRTC and nvcc alike.

#include "codegen/helpers.h"
#include "ir/lowered.h"

namespace tilepp::codegen {

enum class SourceLines : uint8_t {
  directives,  ///< `#line` before each statement, which carries the user's lines into PTX.
  comments,    ///< A comment where the user's line changes, for people.
  none,
};

/// Kernels, and the helper functions that they call.
class CudaSource {
 public:
  explicit CudaSource(SourceLines lines) : lines_(lines) {}

  /// Adds `kernel` as the `extern "C" __global__` function `symbol`. Its body is empty where the preprocessor
  /// finds `condition` false.
  void add(const ir::DeviceKernel& kernel, const std::string& symbol, const std::string& condition = {});
  /// For host code that goes in the same file.
  Helpers& helpers() { return helpers_; }
  /// The helpers in use, then the kernels.
  std::string str() const;

 private:
  SourceLines lines_;
  Helpers helpers_;
  int shared_symbols_ = 0;
  std::string kernels_;
};

struct CudaLine {
  std::string text;
  Location where;  ///< Of the user's statement; unknown for a pragma.
};
/// The kernel alone, without its helpers, a line at a time.
std::vector<CudaLine> cuda_lines(const ir::DeviceKernel& kernel);

/// The `extern __shared__` symbol through which a kernel reaches `kernel.tiles[index]`. Each tile has one of its own,
/// so that the simulator can tell which tile an access means.
std::string shared_symbol(int index);

}  // namespace tilepp::codegen
