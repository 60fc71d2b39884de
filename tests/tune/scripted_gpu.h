#pragma once

#include <map>
#include <mutex>

#include "sim/simulator.h"

namespace tilepp::test {

/// A driver that the runtime takes for a GPU's. It loads cubins and computes on the simulator, but its clock follows a
/// script. As on a GPU, an event has no time until the host has waited for it, and a kernel's fault shows only later
/// and never goes away. There is one at a time.
class ScriptedGpu {
 public:
  static constexpr int l2_bytes = 4096;
  static constexpr double fill_microseconds = 100;  ///< Of each memset and each copy on the device.

  /// What the script knows of a launch.
  struct Launch {
    std::string kernel;  ///< Without its "_kernel".
    unsigned threads;
    double now;    ///< Microseconds of work so far.
    bool is_cold;  ///< A memset has emptied L2 since the last kernel.
  };

  explicit ScriptedGpu(const sim::Options& options = {});
  ScriptedGpu(const ScriptedGpu&) = delete;

  CUdevice device() const { return simulator_.device(); }
  const DriverTable& driver() const { return table_; }

  std::function<double(const Launch&)> microseconds = [](const Launch&) { return 1000.0; };
  std::function<void()> on_load = [] {};  ///< Called on the thread that loads a cubin.
  int driver_version = CUDA_VERSION;
  CUresult fault = CUDA_SUCCESS;  ///< Once set, the context is lost.
  double now = 0;
  std::map<std::string, int> launches;  ///< By kernel.

 private:
  struct Stamp {
    double time;
    bool is_done;
  };

  void script_kernels();
  void script_memory();
  void script_events();

  sim::Simulator simulator_;
  DriverTable table_ = sim::driver();
  std::mutex names_mutex_;
  std::map<CUfunction, std::string> names_;
  std::map<CUevent, Stamp> stamps_;
  bool is_cold_ = true;
};

}  // namespace tilepp::test
