#pragma once

// The launches in a host program. Any thread may call them, with the device's context entered.

#include <atomic>

#include "runtime/cuda_backend.h"
#include "runtime/host_expr.h"

namespace tilepp::runtime {

/// The work of one call, on its stream.
struct Queue {
  const LaunchOptions& options;
  bool follows_kernel = false;  ///< The next kernel may overlap the one before it.
};

/// One T.Kernel. Each launch picks the variant whose assumptions hold, and compiles it on first use.
class KernelLauncher {
 public:
  /// All three must outlive the launcher.
  KernelLauncher(const ir::KernelSource& source, const Slots& slots, CudaBackend& device);
  ~KernelLauncher();

  /// Does now what can find a mistake in the kernel.
  void check();
  /// Compiles a variant for tensors of ordinary size, which are `aligned` or not. A launch whose own variant is not
  /// compiled then takes a prepared one that suits it.
  void prepare(bool aligned);
  void launch(Frame frame, Queue& queue);
  void rehearse(Frame frame, Rehearsal& rehearsal);
  /// For a launch whose host values are not known.
  void rehearse_fast_variant(Rehearsal& rehearsal) { rehearse(source_.fast_variant(), rehearsal); }
  /// Of the variants so far. Before the first launch, this runs NVRTC once on those that are lowered.
  std::vector<Remark> remarks();

 private:
  struct Compiled;

  void rehearse(ir::Variant variant, Rehearsal& rehearsal);
  ir::Variant variant_for(Frame frame) const;
  const Compiled* find(ir::Variant variant) const;
  const Compiled* find_prepared(ir::Variant met) const;
  const Compiled& compile(ir::Variant variant);
  /// Needs the mutex.
  const Compiled& load(ir::Variant variant, const ir::DeviceKernel& kernel, const compile::Binary& binary,
                       bool is_fast);
  const ir::DeviceKernel& lowered(ir::Variant variant);

  const ir::KernelSource& source_;
  const Slots& slots_;
  CudaBackend& device_;
  std::vector<HostExpr> extents_;
  std::vector<HostExpr> assumptions_;  ///< An address to be aligned, or a condition.

  std::mutex mutex_;  ///< For the containers. Launches follow `newest_` without it.
  std::vector<std::pair<ir::Variant, ir::DeviceKernel>> lowered_;
  std::vector<std::unique_ptr<Compiled>> compiled_;
  std::vector<Remark> remarks_;  ///< Of the compiled variants.
  /// Of the first `previewed_` of `lowered_`, for `remarks` before any is compiled for a launch.
  std::vector<Remark> previewed_remarks_;
  size_t previewed_ = 0;
  std::atomic<const Compiled*> newest_ = nullptr;
  std::array<std::atomic<const Compiled*>, 2> prepared_ = {};  ///< For aligned tensors, and for any.
};

/// One T.call_kernel.
class HandWrittenLauncher {
 public:
  /// Compiles the source.
  HandWrittenLauncher(const ir::CallKernel& call, const Location& where, const Slots& slots, CudaBackend& device);

  void launch(Frame frame, Queue& queue) const;
  void rehearse(Rehearsal& rehearsal) const;
  const std::vector<Remark>& remarks() const { return remarks_; }

 private:
  CudaBackend& device_;
  std::vector<HostExpr> grid_;
  std::vector<HostExpr> block_;
  HostExpr shared_bytes_;
  std::vector<HostExpr> arguments_;
  std::vector<DType> parameters_;
  std::string ptx_;
  std::vector<Remark> remarks_;
  LoadedKernel kernel_;
};

}  // namespace tilepp::runtime
