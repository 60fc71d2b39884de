#pragma once

// A device behind the CUDA driver's interface: a GPU through libcuda, or the simulator.

#include <mutex>

#include "codegen/tensor_maps.h"
#include "compile/nvrtc.h"
#include "ir/lowered.h"
#include "runtime/backend.h"
#include "runtime/primary_context.h"
#include "target/target.h"

namespace tilepp::sim {
class Simulator;
}

namespace tilepp::runtime {

struct LoadedKernel {
  std::shared_ptr<void> module;
  CUfunction function = nullptr;
  std::string name;
  Location where;
  compile::Resources resources;
  bool fast_variant = false;
  ir::Variant variant = 0;
  /// The parameters that are tensors, by position, with their names.
  std::vector<std::pair<size_t, std::string>> tensors;
};

struct LaunchShape {
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};
  uint32_t shared_bytes = 0;
  ir::Start start = ir::Start::in_order;
};

class CudaBackend final : public Backend {
 public:
  /// With `simulator`, `device` is its own. `options` has its `print` set. An empty `arch` means the device's.
  CudaBackend(const DriverTable& driver, CUdevice device, const DeviceOptions& options,
              std::unique_ptr<sim::Simulator> simulator);
  ~CudaBackend() override;

  std::shared_ptr<void> allocate(size_t bytes, const Location& where) override;
  std::shared_ptr<void> map_host(void* host, size_t bytes) override;
  void check_pointer(void* pointer, const Location& where) override;
  void copy_to_device(void* to, const void* from, size_t bytes, Stream stream) override;
  void copy_to_host(void* to, const void* from, size_t bytes, Stream stream) override;
  void copy_on_device(void* to, const void* from, size_t bytes, Stream stream) override;
  void clear(void* memory, size_t bytes) override;
  void poison(void* memory, size_t bytes) override;
  void copy_rows_to_device(char* to, const char* from, const Rows& rows, Stream stream) override;
  void copy_rows_to_host(char* to, const char* from, const Rows& rows, Stream stream) override;
  void poison_rows(char* memory, const Rows& rows) override;
  void synchronize() override;
  void synchronize(Stream stream, std::string_view doing, const Location& where) override;
  void keep_for_graph(Stream stream, const Tensor& tensor) override;
  std::shared_ptr<Executable> compile(const Program& program) override;

  const DriverTable& driver() const { return driver_; }
  /// Null for a GPU.
  sim::Simulator* simulator() const { return simulator_.get(); }
  const Target& target() const { return target_; }
  /// What cubins are made for: the device's own architecture, also when the target is an earlier one.
  const std::string& binary_arch() const { return binary_arch_; }
  /// A GPU has none.
  uint64_t step_limit() const { return step_limit_; }
  void print(std::string_view text) const { print_(text); }
  ContextScope enter() const { return {driver_, context_->handle()}; }
  int attribute(CUdevice_attribute which) const;
  /// Unless the driver's `result` is a success, throws "cannot <doing>" and the reason.
  void check(CUresult result, std::string_view doing, const Location& where = {}) const;

  // These need the context entered.

  /// Sets the kernel's module, function and resources.
  void load(LoadedKernel& kernel, const compile::Binary& binary, const std::string& symbol,
            std::span<const ir::SharedTile> tiles);
  /// Lets the kernel have that much dynamic shared memory.
  void reserve_shared(const LoadedKernel& kernel, int64_t bytes) const;
  /// The blocks, in whole clusters of `cluster`, that the device runs at once.
  uint32_t resident_blocks(const LoadedKernel& kernel, const LaunchShape& shape, int cluster) const;
  void encode(const tilepp_maps::Tensor& tensor, CUtensorMap& map, const LoadedKernel& kernel) const;
  void launch(const LoadedKernel& kernel, const LaunchShape& shape, void** parameters, const LaunchOptions& options);
  /// Waits for the stream's work, and gives the element.
  ir::Scalar read(CUdeviceptr element, DType dtype, Stream stream, const Location& where);
  /// The graph into which `stream` is being captured, or null.
  CUgraph capturing_graph(Stream stream) const;
  /// If `stream` is being captured, makes its graph keep the executable and the tensors among `arguments`.
  void keep_for_graph(Stream stream, Executable& executable, std::span<const Argument> arguments);
  /// The last argument of a kernel that has checks.
  CUdeviceptr failure_record() const;
  /// Makes the pool.
  void prepare_temporaries();
  /// From the pool, in stream order.
  CUdeviceptr allocate_temporary(size_t bytes, const ir::BufferNode& tensor, Stream stream);

 private:
  const void* memory_space() const override { return context_->handle(); }
  void check_allocation(CUresult result, size_t bytes, std::string_view what, const Location& where) const;
  void check_kernel(CUresult result, std::string_view doing, const LoadedKernel& kernel) const;
  /// Throws the simulator's latest fault, if it has one. A fault with no line of the user's is put at `where`.
  void throw_fault(std::string_view kernel, const Location& where) const;
  /// As `check`, for a wait, which also learns of the faults of earlier kernels.
  void check_waited(CUresult result, std::string_view doing, const Location& where) const;
  std::unique_lock<std::mutex> lock_simulator();

  const DriverTable& driver_;
  CUdevice device_;
  std::unique_ptr<sim::Simulator> simulator_;
  std::mutex simulator_mutex_;  ///< Keeps a call together with the fault or the report that it leaves.
  Target target_;
  std::string binary_arch_;
  std::function<void(std::string_view)> print_;
  uint64_t step_limit_;
  std::optional<uint64_t> pool_bytes_;
  std::shared_ptr<PrimaryContext> context_;
  std::once_flag pool_made_;
  CUmemoryPool pool_ = nullptr;
};

/// `options` has its `print` set, and for the simulator its `arch` too.
std::shared_ptr<Backend> open_gpu(const DeviceOptions& options);
std::shared_ptr<Backend> open_simulator(const DeviceOptions& options);

}  // namespace tilepp::runtime
