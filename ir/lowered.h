#pragma once

// What lowering hands to the code generator and the runtime.

#include "ir/function.h"

namespace tilepp::ir {

/// A condition that the host checks at launch, and that a kernel's variant may rely on.
struct Assumption {
  /// If set: this tensor's address is a multiple of 16.
  Buffer aligned;
  /// Otherwise: a boolean expression of host values.
  Expr condition;
};

/// Bit `i` says that assumption `i` holds.
using Variant = uint64_t;

/// What a kernel may overlap, on a target with programmatic dependent launch.
struct LaunchOverlap {
  bool with_previous = false;
  bool with_next = false;
  /// The tensors that the previous kernel may still be writing when this one starts.
  std::vector<Buffer> unsettled_tensors;
};

/// One T.Kernel, with what is known around it.
struct KernelSource {
  std::string name;  ///< A C identifier, unique in the program.
  Stmt kernel;
  Block lets;                           ///< The enclosing immutable host Lets, outermost first.
  std::vector<Expr> facts;              ///< Conditions that hold at every launch.
  std::vector<Assumption> assumptions;  ///< At most 64.
  LaunchOverlap overlap;

  /// Aligned tensors of ordinary size. The general variant is 0.
  Variant fast_variant() const { return assumptions.empty() ? 0 : ~Variant{0} >> (64 - assumptions.size()); }
};

/// The function's body holds only scalar code, Allocate (freed at the end of its block), Read, Launch and
/// CallKernel. A Launch does nothing if an extent of its grid is below 1.
struct HostProgram {
  Function function;
  std::vector<KernelSource> kernels;
};

/// A kernel's parameter: a map of the tensor, passed by value, whose address the u64 `scalar` stands for; or else the
/// tensor's address; or else `value`, computed on the host.
struct KernelParameter {
  Buffer tensor;
  bool read_only = false;  ///< Nothing changes the tensor from the kernel's start to its end.
  Variable scalar;
  Expr value;  ///< Of `scalar`'s dtype.
  std::optional<TensorMap> map;
};

struct SharedTile {
  Buffer buffer;
  int offset;
  int bytes;
};

enum class Start : uint8_t {
  in_order,
  early,       ///< The kernel has a GridDependencyWait, so it may be launched before the previous one has ended.
  cooperative  ///< It has a SyncGrid, so all of its blocks must run at once.
};

/// One variant of a kernel, as each of its threads runs it.
struct DeviceKernel {
  std::string name;
  Location where;
  std::vector<KernelParameter> parameters;
  std::vector<Expr> grid;  ///< Three i64 host expressions, within CUDA's limits.
  /// If set, the kernel is persistent: the launch cuts `grid[0]` down to the blocks (in whole clusters) that the device
  /// runs at once, and this i32 stands for gridDim.x.
  Variable resident_blocks;
  int cluster = 1;  ///< Blocks along x in a cluster. The code itself declares it, and it divides `grid[0]`.
  int threads = 0;  ///< With any that lowering added.
  /// The threads that a Barrier waits for, from thread 0.
  int synchronized_threads = 0;
  /// The block has a multiprocessor to itself, and its warps trade registers.
  bool trades_registers = false;
  /// ptxas is to save registers so that this many blocks run at once, and no more. 0 leaves that to it.
  int min_blocks = 0;
  bool fast_math = false;
  Start start = Start::in_order;
  std::vector<SharedTile> tiles;
  int shared_bytes = 0;  ///< All of it is dynamic shared memory.
  /// i32 stand-ins for threadIdx.x and blockIdx.x, y and z.
  Variable thread;
  std::vector<Variable> block;
  Block body;
  std::vector<Remark> remarks;
};

}  // namespace tilepp::ir
