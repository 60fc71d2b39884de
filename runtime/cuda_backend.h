#pragma once

// A device behind the CUDA driver's interface: a GPU through libcuda, or the simulator.

#include <mutex>

#include "codegen/tensor_maps.h"
#include "ir/lowered.h"
#include "ir/target.h"
#include "runtime/backend.h"
#include "runtime/nvrtc.h"
#include "sim/driver_table.h"

namespace tilepp::sim {
class Simulator;
}

namespace tilepp::runtime {

/// Makes a context current for a scope, and then puts the caller's back.
class ContextScope {
 public:
  ContextScope(const DriverTable& driver, CUcontext context) : driver_(driver) {
    CUcontext current = nullptr;
    driver.ctx_get_current(&current);
    pushed_ = current != context && driver.ctx_push_current(context) == CUDA_SUCCESS;
  }
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) driver_.ctx_pop_current(&popped);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  const DriverTable& driver_;
  bool pushed_;
};

struct LoadedKernel {
  std::shared_ptr<void> module;
  CUfunction function = nullptr;
  std::string name;
  Location where;
  Resources resources;
  bool fast_variant = false;
  ir::Variant variant = 0;
  /// The parameters that are tensors, by position, with their names.
  std::vector<std::pair<size_t, std::string>> tensors;
};

struct LaunchShape {
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};
  uint32_t shared_bytes = 0;
};

class CudaBackend final : public Backend {
 public:
  /// With `simulator`, `device` is its own. `options` has its `arch` and `print` set.
  CudaBackend(const DriverTable& driver, CUdevice device, const DeviceOptions& options,
              std::unique_ptr<sim::Simulator> simulator);
  ~CudaBackend() override;

  std::shared_ptr<void> allocate(size_t bytes, const Location& where) override;
  void check_pointer(void* pointer, const Location& where) override;
  void copy_to_device(void* to, const void* from, size_t bytes) override;
  void copy_to_host(void* to, const void* from, size_t bytes) override;
  void copy_on_device(void* to, const void* from, size_t bytes) override;
  void clear(void* memory, size_t bytes) override;
  void poison(void* memory, size_t bytes) override;
  void synchronize() override;
  std::shared_ptr<Executable> compile(const Program& program) override;

  const DriverTable& driver() const { return driver_; }
  /// Null for a GPU.
  sim::Simulator* simulator() const { return simulator_.get(); }
  const ir::Target& target() const { return target_; }
  /// What cubins are made for: the device's own architecture, also when the target is an earlier one.
  const std::string& binary_arch() const { return binary_arch_; }
  /// A GPU has none.
  uint64_t step_limit() const { return step_limit_; }
  void print(std::string_view text) const { print_(text); }
  ContextScope enter() const { return {driver_, context_}; }
  int attribute(CUdevice_attribute which) const;
  /// Unless the driver's `result` is a success, throws "cannot <doing>" and the reason.
  void check(CUresult result, std::string_view doing, const Location& where = {}) const;

  // These need the context entered.

  /// Sets the kernel's module, function and resources.
  void load(LoadedKernel& kernel, const Binary& binary, const std::string& symbol,
            std::span<const ir::SharedTile> tiles);
  /// Lets the kernel have that much dynamic shared memory.
  void reserve_shared(const LoadedKernel& kernel, int64_t bytes) const;
  /// The blocks, in whole clusters of `cluster`, that the device runs at once.
  uint32_t resident_blocks(const LoadedKernel& kernel, const LaunchShape& shape, int cluster) const;
  void encode(const tilepp_maps::Tensor& tensor, CUtensorMap& map, const LoadedKernel& kernel) const;
  void launch(const LoadedKernel& kernel, const LaunchShape& shape, void** parameters, const LaunchOptions& options);
  /// Makes the pool, which cannot be done while a stream is being captured.
  void prepare_temporaries();
  /// From a pool that keeps its memory, in stream order.
  CUdeviceptr allocate_temporary(size_t bytes, const ir::BufferNode& tensor, Stream stream);

 private:
  const void* memory_space() const override { return context_; }
  void check_allocation(CUresult result, size_t bytes, std::string_view what, const Location& where) const;
  void check_kernel(CUresult result, std::string_view doing, const LoadedKernel& kernel) const;
  std::unique_lock<std::mutex> lock_simulator();

  const DriverTable& driver_;
  CUdevice device_;
  std::unique_ptr<sim::Simulator> simulator_;
  std::mutex simulator_mutex_;  ///< Keeps a call together with the fault or the report that it leaves.
  const ir::Target& target_;
  std::string binary_arch_;
  std::function<void(std::string_view)> print_;
  uint64_t step_limit_;
  CUcontext context_ = nullptr;
  std::once_flag pool_made_;
  CUmemoryPool pool_ = nullptr;
};

/// `options` has its `print` set, and for the simulator its `arch` too.
std::shared_ptr<Backend> open_gpu(DeviceOptions options);
std::shared_ptr<Backend> open_simulator(const DeviceOptions& options);

}  // namespace tilepp::runtime
