#pragma once

// Statements that stand for one PTX instruction each, which a thread runs. An operand in memory is an AddressOf, and
// its mask says what the instruction does there. Operands in registers are Pointers into local arrays.
// codegen/hardware.cpp has their text, and the section of the PTX manual is named in brackets.

#include <tilepp/options.h>

#include "ir/node.h"

namespace tilepp::ir {

// Cooperation between threads. Users write the first five in Threads, too.

/// Orders the memory accesses of a warp's lanes, all of which take part. [bar.warp.sync]
struct SyncWarp {
  TILEPP_FIELDS()
};

/// A u32 with a bit for each lane in which `condition` holds. All lanes take part. [vote.sync]
struct Vote {
  Expr condition;
  Binding<Variable> result;
  TILEPP_FIELDS(condition, result)
};

/// The bitwise or of a u32 over the warp. All lanes take part. [redux.sync]
struct OrAcrossLanes {
  Expr value;
  Binding<Variable> result;
  TILEPP_FIELDS(value, result)
};

/// An operation on a u64 in shared memory. [mbarrier]
struct Mbarrier {
  enum class Action : uint8_t {
    init,              ///< `operand` is the count of arrivals that ends a phase.
    arrive,            ///< With `operand`, the phase also waits for that many bytes.
    expect,            ///< The phase waits for `operand` more bytes.
    await_copies,      ///< The phase waits for this thread's AsyncCopies so far.
    wait,              ///< Until the phase of parity `operand` has ended.
    poll,              ///< The same without suspending the thread, which any architecture can do.
    arrive_in_cluster  ///< On the same barrier in the block whose rank is `operand`.
  };
  Action action;
  Expr address;
  Expr operand;    ///< A u32.
  Expr predicate;  ///< If set, only threads in which it holds take part.
  TILEPP_FIELDS(action, address, operand, predicate)
};

/// Asks to cancel a block that has not started, and arrives on `barrier`, whose phase ends once the 16 bytes of
/// `answer` are written. [clusterlaunchcontrol.try_cancel]
struct TryCancel {
  Expr answer;
  Expr barrier;
  bool multicasts = false;  ///< The other blocks of the cluster get the answer too, and must expect its bytes.
  TILEPP_FIELDS(answer, barrier, multicasts)
};

/// The cancelled block's index as a u32, or all ones. [clusterlaunchcontrol.query_cancel]
struct QueryCancel {
  Expr answer;
  Binding<Variable> result;
  TILEPP_FIELDS(answer, result)
};

/// A u32 that is 1 in one lane, always the same, and 0 in the others. All lanes take part. [elect.sync]
struct Elect {
  Binding<Variable> result;
  TILEPP_FIELDS(result)
};

/// Arrives on the barrier of that `number`, which opens once `threads` have. [bar]
struct NamedBarrier {
  Expr number;
  int threads;
  bool waits;
  TILEPP_FIELDS(number, threads, waits)
};

/// Waits for the threads of all roles: in the block, or in its whole cluster. [barrier, barrier.cluster]
struct SyncRoles {
  bool across_cluster;
  TILEPP_FIELDS(across_cluster)
};

/// Ends a phase of a persistent kernel: all of the grid's blocks finish what stands before it, and their writes show,
/// before any goes on. It stands directly in the kernel's body, and only tensors pass from one phase to the next. The
/// launch is cooperative.
struct SyncGrid {
  TILEPP_FIELDS()
};

/// Gives each thread of the warpgroup `count` registers. [setmaxnreg]
struct SetRegisters {
  int count;
  bool increases;
  TILEPP_FIELDS(count, increases)
};

// Programmatic dependent launch.

/// Waits until the kernels before this one in its stream have ended, and their writes show. [griddepcontrol.wait]
struct GridDependencyWait {
  TILEPP_FIELDS()
};

/// Lets the next kernel start once one thread of every block has said so. [griddepcontrol.launch_dependents]
struct LaunchDependents {
  TILEPP_FIELDS()
};

// Asynchronous work.

/// Each of these counts its own groups of work.
enum class AsyncUnit : uint8_t { copy, bulk, wgmma };

/// Closes a group of what this thread has started. [commit_group]
struct Commit {
  AsyncUnit unit;
  TILEPP_FIELDS(unit)
};

/// Waits for all but the `pending` newest groups, and so ends their accesses. Bulk groups that have written nothing
/// named here need only have finished reading. [wait_group]
struct Wait {
  AsyncUnit unit;
  int pending;
  std::vector<Buffer> has_read;
  std::vector<Buffer> has_written;
  std::vector<Pointer> accumulators;
  bool stays_after_work = false;  ///< The work before it is meant to overlap what it waits for.
  TILEPP_FIELDS(unit, pending, has_read, has_written, accumulators, stays_after_work)
};

struct Fence {
  enum class Kind : uint8_t {
    compiler,       ///< Only keeps the compiler from moving work on `registers` across it.
    wgmma,          ///< Orders work on `registers` before the next Wgmma. [wgmma.fence]
    shared_proxy,   ///< Orders ordinary accesses to shared memory and the async proxy's. [fence.proxy.async]
    proxy,          ///< The same for all memory.
    mbarrier_init,  ///< Shows new mbarriers to the cluster. [fence.mbarrier_init]
    tensor_loads,   ///< Waits for the warp's loads from tensor memory. [tcgen05.wait]
    tensor_stores,  ///< The same for its stores.
    before_sync,    ///< Keeps earlier work on tensor memory before a later arrival. [tcgen05.fence]
    after_sync,     ///< Keeps later work on it after an earlier wait.
  };
  Kind kind;
  std::vector<Pointer> registers;
  TILEPP_FIELDS(kind, registers)
};

/// Starts copying the 4, 8 or 16 bytes that the addresses declare. Those past the u32 `valid_bytes` are zeros, and are
/// not read. [cp.async]
struct AsyncCopy {
  Expr to;
  Expr from;
  Expr valid_bytes;
  Cache cache = Cache::normal;
  TILEPP_FIELDS(to, from, valid_bytes, cache)
};

/// How the tensor memory accelerator sees a tensor: in tiled mode without interleaving, and as zeros outside. The
/// variant's assumptions make sure that the map can be encoded.
struct TensorMap {
  DType dtype;
  std::vector<Expr> shape;    ///< Host values, outermost first.
  std::vector<Expr> strides;  ///< In elements.
  std::vector<int> box;
  int swizzle_bytes;  ///< 0, 32, 64 or 128.

  bool operator==(const TensorMap& other) const;
};

/// Starts moving a box between a tensor and shared memory. A load counts its bytes on `barrier`; the others join a bulk
/// group. [cp.async.bulk.tensor, cp.reduce.async.bulk.tensor]
struct TensorCopy {
  enum class Kind : uint8_t { load, store, add };
  Kind kind;
  Buffer tensor;
  TensorMap map;
  std::vector<Expr> coordinates;  ///< i32, outermost first.
  Expr tile;
  Expr barrier;
  bool multicasts = false;  ///< To the same place in both blocks of the cluster.
  Cache cache = Cache::normal;
  Expr descriptor;  ///< The address of the encoded map, once that is a parameter of the kernel.
  /// A load names the block's own shared memory, not the cluster's. Without multicast, ptxas makes a call of the
  /// latter.
  bool is_local = false;
  TILEPP_FIELDS(kind, tensor, map, coordinates, tile, barrier, multicasts, cache, descriptor, is_local)
};

/// Brings an encoded map into the cache in which a TensorCopy looks for it. [prefetch]
struct PrefetchTensorMap {
  Expr descriptor;
  TILEPP_FIELDS(descriptor)
};

/// Starts moving a run of bytes between global and shared memory. It starts and ends at multiples of 16. A load counts
/// its bytes on `barrier`, and a store, which has none, joins a bulk group. [cp.async.bulk]
struct BulkCopy {
  Expr to;
  Expr from;
  int bytes;
  Expr barrier;
  Cache cache = Cache::normal;
  bool is_local = false;  ///< As in TensorCopy.
  TILEPP_FIELDS(to, from, bytes, barrier, cache, is_local)
};

// Tensor cores.

/// Moves one 8 x 8 matrix of 16-bit elements for each of `words`. A lane gives the address of one row. [ldmatrix,
/// stmatrix]
struct MoveMatrices {
  bool stores;
  bool transposes;
  Expr address;
  std::vector<Pointer> words;
  TILEPP_FIELDS(stores, transposes, address, words)
};

/// What multiplies each group of neighbours along K, in a row of A or a column of B. [Block scaling]
struct BlockScales {
  int count = 0;  ///< Of groups in the instruction's K; 0 if there are no scales.
  DType type = f8e8m0;
  Expr a;  ///< For Mma a u32 of four scales, and for TensorMma an address in tensor memory.
  Expr b;
  Expr first_byte;  ///< A u32: where among those four the instruction's scales start.
  TILEPP_FIELDS(count, type, a, b, first_byte)
};

/// A warp's product, over 32 bytes of K, of 8 columns and of 4 rows for each accumulator. f32 stands for tf32. [mma]
struct Mma {
  DType a_type;
  DType b_type;
  std::vector<Pointer> accumulators;
  std::vector<Expr> a_words;
  std::vector<Expr> b_words;
  BlockScales scales;
  TILEPP_FIELDS(a_type, b_type, accumulators, a_words, b_words, scales)
};

/// An operand of Wgmma or tcgen05 in shared memory. [Matrix descriptor format]
struct MatrixDescriptor {
  Expr low_word;
  Expr high_word;  ///< A constant.
  bool is_transposed = false;
  TILEPP_FIELDS(low_word, high_word, is_transposed)
};

/// Starts a warpgroup's product, over 32 bytes of K, of 64 rows and of 2 columns for each accumulator. A comes from
/// `a_words` if there are any. [wgmma.mma_async]
struct Wgmma {
  DType a_type;
  DType b_type;
  std::vector<Pointer> accumulators;
  Expr accumulates;  ///< A u32; 0 overwrites the accumulators.
  std::vector<Expr> a_words;
  MatrixDescriptor a;
  MatrixDescriptor b;
  TILEPP_FIELDS(a_type, b_type, accumulators, accumulates, a_words, a, b)
};

// Tensor memory: 128 lanes by 512 columns of words, at addresses `lane << 16 | column`. With `in_pair`, one thread acts
// for both blocks of its cluster, each on its own memories. codegen/tensor_memory.cpp has the text of these.

/// A warp takes columns for its block, and writes the first one's address to `address` in shared memory. Or it frees
/// those at `address`. [tcgen05.alloc]
struct TensorAllocate {
  bool frees;
  Expr address;
  int columns;
  bool in_pair;
  TILEPP_FIELDS(frees, address, columns, in_pair)
};

/// Starts moving 16 of the warp's own 32 lanes to or from `words`. Those are in Mma's order: an accumulator's if they
/// are 4 for each tile of 8 columns, and a 16-bit A's if they are 2. [tcgen05.ld, tcgen05.st]
struct TensorMove {
  bool stores;
  int words_per_tile;
  Expr address;
  std::vector<Pointer> words;
  TILEPP_FIELDS(stores, words_per_tile, address, words)
};

/// Starts copying 32 rows of 16 bytes to 4 columns, in each quarter of the lanes. [tcgen05.cp]
struct CopyScales {
  Expr address;
  MatrixDescriptor source;
  bool in_pair;
  TILEPP_FIELDS(address, source, in_pair)
};

/// One thread starts a product over 32 bytes of K. In a pair, each block has `rows` of A and half of B. [tcgen05.mma]
struct TensorMma {
  DType a_type;
  DType b_type;
  int rows;
  int columns;
  Expr accumulator;
  Expr accumulates;  ///< A u32; 0 overwrites the accumulator.
  Expr a_address;    ///< If set, A is there in tensor memory.
  MatrixDescriptor a;
  MatrixDescriptor b;
  BlockScales scales;
  bool in_pair = false;
  TILEPP_FIELDS(a_type, b_type, rows, columns, accumulator, accumulates, a_address, a, b, scales, in_pair)
};

/// Arrives on `barrier` once all of this thread's TensorMmas and CopyScales so far have ended. [tcgen05.commit]
struct TensorCommit {
  Expr barrier;
  bool in_pair;
  bool multicasts = in_pair;  ///< To the same barrier in both blocks of the cluster.
  TILEPP_FIELDS(barrier, in_pair, multicasts)
};

// Others.

/// Rounds two f32 `values` to narrow floats in one u32 or u16, the first in its low half; or one to tf32. [cvt]
struct RoundToWord {
  DType type;  ///< f32 stands for tf32.
  std::vector<Expr> values;
  Pointer word;
  TILEPP_FIELDS(type, values, word)
};

/// `op` on each half of u32 `words` that hold two 16-bit floats. `cast` widens a u16 of two 8-bit floats to f16.
/// [Half precision floating point instructions]
struct PairOp {
  Op op;
  DType type;
  std::vector<Expr> words;
  Binding<Variable> result;
  TILEPP_FIELDS(op, type, words, result)
};

/// A u32 of those of the eight bytes of `low` and `high` that the nibbles of `selector` name. [prmt]
struct Permute {
  Expr low;
  Expr high;
  Expr selector;
  Binding<Variable> result;
  TILEPP_FIELDS(low, high, selector, result)
};

/// Adds `bytes` of floats from a local array to aligned global memory, each atomically and relaxed. [red]
struct VectorAdd {
  Pointer from;
  Pointer to;
  int bytes;
  TILEPP_FIELDS(from, to, bytes)
};

}  // namespace tilepp::ir
