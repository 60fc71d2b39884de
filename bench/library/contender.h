#pragma once

// One side of a library case, with its own copy of the arrays on the device.

#include <tilepp/runtime.h>

#include "bench/library/cases.h"

namespace tilepp::bench {

class LibraryContender {
 public:
  /// Uploads the inputs, and poisons the outputs.
  LibraryContender(const LibraryCase& chosen, HostArrays& arrays, const Device& device);

  /// These queue the work on the default stream. The first call of each also prepares it.
  void run_tilepp(const LaunchOptions& options = {});
  /// On the calling thread's current context, which must be the device's.
  void run_cub();
  /// Downloads the outputs, and throws if they are wrong.
  void check() const;

 private:
  const LibraryCase& case_;
  HostArrays& arrays_;
  Device device_;
  std::vector<Tensor> tensors_;
  std::optional<Module> module_;
  std::vector<Argument> arguments_;
  std::optional<Tensor> cub_storage_;
};

/// The operation as a user writes it, with dynamic sizes. Its parameters are the first of `arrays`.
Program library_program(const std::string& operation, const HostArrays& arrays);

}  // namespace tilepp::bench
