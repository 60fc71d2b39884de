// A simulated device: its memory, its loaded modules, and the rules that the driver applies to a launch.
#pragma once

#include <chrono>
#include <deque>
#include <list>
#include <mutex>
#include <optional>

#include "sim/arch.h"
#include "sim/driver/streams.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {

struct ReleaseAllocation {
  GlobalMemory* memory;
  void operator()(const Allocation* allocation) const { memory->release(*allocation); }
};
using OwnedAllocation = std::unique_ptr<Allocation, ReleaseAllocation>;

class Module {
 public:
  Module(GlobalMemory& memory, const Arch& arch, std::string_view ptx, const ModuleInfo& info);

  std::vector<Kernel> kernels;
  // A launch that runs later watches this, to tell whether its kernel is still loaded.
  std::shared_ptr<void> lifetime = std::make_shared<char>();

 private:
  std::vector<OwnedAllocation> variables_;
};

// Counts what a real pool would hold. The memory itself is never reused, so that a stale pointer stays invalid.
struct Pool {
  std::set<CUdeviceptr> allocations;
  uint64_t used = 0;
  uint64_t reserved = 0;
  uint64_t release_threshold = 0;
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  WorkSet work;                // its latest record
  std::shared_ptr<Time> time;  // which that work sets; null before the first record
};

struct UserObject {
  std::shared_ptr<void> value;
  unsigned references;  // the caller's; a graph holds the value itself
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

  // Destroys all that the context holds, as the driver does when its last reference goes.
  void reset();

  // These four set last_fault.
  CUresult load_module(CUmodule* module, std::string_view ptx, const ModuleInfo& info);
  CUresult launch(CUfunction function, const LaunchShape& shape, void** arguments, CUstream stream);
  // On the default stream the work runs at once, and this gives its result.
  CUresult submit_kernels(CUstream stream, Work work);
  CUresult record_faults(const std::function<CUresult()>& work);

  int occupancy(const Kernel& kernel, int threads, uint64_t dynamic_shared_bytes) const;
  int max_threads(const Kernel& kernel) const;
  const Module* module_of(CUfunction function) const;
  // The allocation that holds all of the range, or null.
  Allocation* find_range(CUdeviceptr pointer, size_t bytes);

  const Options options;
  const Arch& arch;
  std::mutex mutex;  // guards the members below
  GlobalMemory memory;
  std::list<Module> modules;
  std::map<const std::byte*, Allocation*> pinned;  // by the host's pointer
  std::list<Pool> pools;
  std::list<Event> events;
  std::list<UserObject> user_objects;
  std::map<CUgraph, std::shared_ptr<Graph>> graphs;
  std::list<std::shared_ptr<const Graph>> executable_graphs;
  std::optional<Fault> last_fault;
  Streams streams{last_fault};
  int context_references = 0;
  uint64_t context_id;
  std::deque<LaunchReport> reports;
  TransferCounts transfers;
  const CUdevice handle;

 private:
  CUresult check_launch(const Kernel& kernel, const LaunchShape& shape);
  uint64_t fitting_blocks(const Kernel& kernel, const LaunchShape& shape) const;
  // Gives the kernels that may still run when the next one starts.
  RunningKernels run(const Kernel& kernel, const std::weak_ptr<void>& module, const LaunchShape& shape,
                     std::vector<std::byte> parameters, RunningKernels running);

  uint64_t launches_ = 0;
};

}  // namespace tilepp::sim
