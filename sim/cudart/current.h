// What the stand-in CUDA runtime's functions share.
//
// The stand-in lets code that nvcc compiled run on the simulator. Like the real runtime it acts on the calling
// thread's current context. Where there is none it makes a device of its own, whose blocks start in order. A kernel's
// fault goes to stderr, because the C interface carries only a number.
#pragma once

#include <cuda_runtime_api.h>

#include "sim/simulator.h"

namespace tilepp::sim {

Device& current_device();

// Keeps a failure for cudaGetLastError.
cudaError_t record(CUresult result);

template <class Entry, class... Arguments>
cudaError_t call_driver(Entry DriverTable::* entry, Arguments... arguments) {
  current_device();
  return record((driver().*entry)(arguments...));
}

}  // namespace tilepp::sim
