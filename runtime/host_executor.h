#pragma once

#include "runtime/cuda_backend.h"

namespace tilepp::runtime {

/// Lowers `program`, and resolves its host level into steps that a launch runs without looking anything up. Kernels
/// that always run are lowered at once, so that their errors surface here. Needs the device's context entered.
std::shared_ptr<Executable> make_host_executor(const Program& program, std::shared_ptr<CudaBackend> device);

}  // namespace tilepp::runtime
