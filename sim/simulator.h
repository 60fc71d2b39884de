// A simulated GPU that executes PTX on the CPU, behind the CUDA driver's own interface:
//
//   sim::Simulator gpu({.arch = "sm_80"});
//   const DriverTable& driver = sim::driver();
//   driver.ctx_set_current(gpu.context());
//   CUmodule module;
//   gpu.load_module(&module, ptx);
//   ... module_get_function, mem_alloc ...
//   if (driver.launch_kernel(...) != CUDA_SUCCESS) show(gpu.last_fault()->message);
//
// A launch on the default stream finishes before it returns, and reports its kernel's fault itself. Other streams run
// when something waits for them (see sim/driver/streams.h), and the wait reports the fault. Unlike a GPU's, a fault
// does not spoil the context. Device pointers cannot be read by the host. Any thread may call; one device runs one call
// at a time.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/driver_table.h"

namespace tilepp::sim {

struct Progress {
  std::string_view kernel;
  uint64_t blocks_done = 0;
  uint64_t blocks = 0;
};

struct Options {
  std::string arch = "sm_90a";  // a compiler target, sm_103a or sm_121a: sets limits and attributes
  uint64_t seed = 1;            // of the order in which blocks start and warps run
  int sm_count = 4;
  int resident_blocks = 0;       // the most blocks that run at once; 0 is sm_count times the kernel's occupancy
  bool blocks_in_order = false;  // start blocks by rising index, as GPUs happen to and CUB's look-back assumes
  uint64_t memory_bytes = uint64_t{80} << 30;  // capacity; only the pages that are touched take host memory
  bool checks = true;                          // races and uninitialized reads; bounds and alignment are always checked
  bool check_initialized = true;               // of shared memory; CUB's merges read one key too many, and then drop it
  bool fence_cp_async = true;  // wgmma and bulk copies need a proxy fence after cp.async, which Triton leaves out
  bool fence_loads =
      true;  // TMA needs a proxy fence after loads of what it overwrites, which CUTLASS leaves out on sm_120
  bool check_tensor_lanes = true;  // TileLang gives every warp lane 0 of tensor memory, and a GPU takes the warp's own
  bool wait_for_stores = true;     // before a block ends, which CUTLASS leaves out on sm_100
  uint64_t step_limit = 100'000'000;              // warp instructions that may pass while no block ends
  std::function<void(const Progress&)> progress;  // called as each block ends
  std::function<void(std::string_view)> print;    // receives device printf; unset means stdout
  std::function<bool()> interrupted;              // asked often; true ends the launch with a fault
};

// What ptxas knows of a kernel and its PTX does not say.
struct KernelResources {
  std::string name;
  int registers = 0;
  int spill_bytes = 0;
  int local_bytes = 0;
};

// A tile in dynamic shared memory with an `.extern .shared` symbol of its own. Accesses through `symbol` must stay
// in [offset, offset + bytes), and bytes last written through another symbol count as uninitialized.
struct SharedBuffer {
  std::string symbol;
  std::string name;  // for messages
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

struct ModuleInfo {
  std::vector<KernelResources> kernels;
  std::vector<SharedBuffer> shared_buffers;  // of all the module's kernels; each symbol appears once
};

enum class FaultKind {
  invalid_ptx,   // malformed, or an instruction that the simulator does not know
  driver_limit,  // a launch or a call that the driver would refuse
  out_of_bounds,
  misaligned,
  uninitialized,
  race,
  missing_wait,  // or a missing proxy fence
  divergent_barrier,
  deadlock,
  step_limit,
  assertion,  // __assertfail or trap
  illegal_instruction,
  interrupted,
};

struct Fault {
  FaultKind kind = FaultKind::invalid_ptx;
  std::string file;  // the outermost source location; empty where there is none
  int line = 0;
  std::string message;  // without the location
};

struct Counters {
  uint64_t warp_instructions = 0;
  uint64_t barriers = 0;            // block barriers, counted once for each warp that arrives
  uint64_t bank_conflicts = 0;      // shared-memory wavefronts above the least that the accesses need
  uint64_t global_read_bytes = 0;   // 32 for each sector that each warp instruction or bulk copy touches
  uint64_t global_write_bytes = 0;  // atomics count here
  uint64_t poll_bytes = 0;          // relaxed, acquire and volatile loads
  uint64_t async_read_bytes = 0;    // the part of global_read_bytes that cp.async and bulk copies read
  uint64_t tensor_flops = 0;        // 2 M N K for each tensor-core instruction
  // The rest count warp instructions. Plain global loads and stores are indexed by log2 of the bytes a thread moves.
  std::array<uint64_t, 6> global_loads_by_width{};
  std::array<uint64_t, 6> global_stores_by_width{};
  uint64_t memory_instructions = 0;  // loads, stores, atomics and cp.async that touch global memory
  uint64_t shared_accesses = 0;
  uint64_t local_accesses = 0;
  uint64_t atomics = 0;
  uint64_t shuffles = 0;
  uint64_t matrix_instructions = 0;  // mma, wgmma and tcgen05.mma
  uint64_t int64_multiplies = 0;     // not mul.wide and mad.wide, whose operands have 32 bits
  uint64_t int64_divides = 0;
  uint64_t int64_compares = 0;

  Counters& operator+=(const Counters& other);
};

struct LineCounters {
  std::string file;
  int line = 0;
  Counters counters;
};

struct LaunchReport {
  std::string kernel;
  std::array<uint32_t, 3> grid{};
  int threads = 0;
  int registers = 0;
  int shared_bytes = 0;  // static and dynamic
  int spill_bytes = 0;
  bool overlaps = false;  // a programmatic launch that was checked against an earlier kernel
  Counters counters;
  std::vector<LineCounters> lines;  // the lines that ran, by file and line
  // By a warp's index in its block, summed over the blocks.
  std::vector<uint64_t> instructions_by_warp;
  std::vector<uint64_t> shuffles_by_warp;
};

// Fills, and copies within the device, which are work for a GPU as launches are.
struct TransferCounts {
  uint64_t calls = 0;
  uint64_t bytes = 0;  // read and written
};

// The entry points of all simulated devices. As with libcuda, they act on the calling thread's current context.
// module_load_data takes PTX.
const DriverTable& driver();

class Device;

class Simulator {
 public:
  // Throws std::invalid_argument for options that make no device.
  explicit Simulator(Options options = {});
  ~Simulator();
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;

  CUdevice device() const;
  CUcontext context() const;  // the primary context of device()

  // module_load_data with what PTX cannot say.
  CUresult load_module(CUmodule* module, std::string_view ptx, const ModuleInfo& info = {});

  // Makes the host's memory an allocation, at an address that is aligned as `host` is.
  CUdeviceptr map_host(void* host, size_t bytes);
  void unmap_host(CUdeviceptr pointer);

  // Gives the allocation that holds `pointer` a name for messages. Other pointers are ignored.
  void name_allocation(CUdeviceptr pointer, std::string_view name);
  // Makes the bytes what fresh memory is: all ones, which is a NaN in every floating-point type.
  CUresult poison(CUdeviceptr pointer, size_t bytes);
  size_t live_allocations() const;

  // Why the latest load, launch or tensor map failed; empty if it did not.
  std::optional<Fault> last_fault() const;
  // The launches that finished since the previous call, oldest first. Only the latest 4096 are kept.
  std::vector<LaunchReport> take_reports();
  // Those that ran since the previous call.
  TransferCounts take_transfers();

 private:
  std::unique_ptr<Device> device_;
};

}  // namespace tilepp::sim
