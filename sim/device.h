// A simulated device: its memory, its loaded modules, and the rules that the driver applies to a launch.
#pragma once

#include <chrono>
#include <deque>
#include <list>
#include <mutex>
#include <optional>

#include "sim/arch.h"
#include "sim/launch.h"

namespace tilepp::sim {

class Module {
 public:
  Module(GlobalMemory& memory, const Arch& arch, std::string_view ptx, const ModuleInfo& info);

  std::vector<Kernel> kernels;

 private:
  struct Release {
    GlobalMemory* memory;
    void operator()(const Allocation* allocation) const { memory->release(*allocation); }
  };
  std::vector<std::unique_ptr<Allocation, Release>> variables_;
};

// Work is done at once and freed memory is never kept, so these have no state.
struct Stream {};
struct Pool {};

struct Event {
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

class Device {
 public:
  // A device is known to the driver for as long as it lives.
  explicit Device(Options device_options);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // These return null if there is no such device.
  static Device* from_handle(CUdevice handle);
  static Device* from_context(CUcontext context);
  static std::vector<CUdevice> handles();

  CUcontext context() const;

  // These three set last_fault.
  CUresult load_module(CUmodule* module, std::string_view ptx, const ModuleInfo& info);
  CUresult launch(const Kernel& kernel, const LaunchShape& shape, void** arguments);
  CUresult record_faults(const std::function<CUresult()>& work);

  int occupancy(const Kernel& kernel, int threads, uint64_t dynamic_shared_bytes) const;
  int max_threads(const Kernel& kernel) const;
  Kernel* find_kernel(CUfunction function);
  // The allocation that holds all of the range, or null.
  Allocation* find_range(CUdeviceptr pointer, size_t bytes);

  const Options options;
  const Arch& arch;
  std::mutex mutex;  // guards the members below
  GlobalMemory memory;
  std::list<Module> modules;
  std::list<Stream> streams;
  std::list<Pool> pools;
  std::list<Event> events;
  std::optional<Fault> last_fault;
  std::deque<LaunchReport> reports;
  const CUdevice handle;

 private:
  CUresult check_launch(const Kernel& kernel, const LaunchShape& shape);

  uint64_t launches_ = 0;
};

}  // namespace tilepp::sim
