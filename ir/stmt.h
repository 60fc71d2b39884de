#pragma once

// Statements. Each lists its operands in `fields()`, from which traversal, rewriting, comparison and verification are
// derived. A name is in scope from the statement that binds it to the end of the enclosing block, and is bound once.

#include "ir/hardware.h"
#include "ir/layout.h"

namespace tilepp::ir {

struct StmtNode;

class Stmt {
 public:
  explicit Stmt(std::shared_ptr<const StmtNode> node) : node_(std::move(node)) {}

  const StmtNode* operator->() const { return node_.get(); }
  const StmtNode* get() const { return node_.get(); }
  inline const Location& where() const;
  /// The statement as a `T`; null when it is another kind.
  template <class T>
  const T* as() const;

 private:
  std::shared_ptr<const StmtNode> node_;
};
using Block = std::vector<Stmt>;

struct LabelNode {
  std::string name;
};
using Label = std::shared_ptr<const LabelNode>;
Label make_label(std::string name);

// Scalar code: on the host, in a block, or in a thread.

/// Binds a value, or declares a mutable variable with its first value.
struct Let {
  Binding<Variable> variable;
  Expr value;
  TILEPP_FIELDS(value, variable)
};

struct Assign {
  Variable variable;
  Expr value;
  TILEPP_FIELDS(variable, value)
};

/// A user's layout: the thread that holds each element of a fragment, or each element's place in a shared tile.
struct LayoutFunction {
  std::vector<Variable> indices;
  Expr value;  ///< An i64 of the indices and constants alone.

  Expr at(const std::vector<Expr>& element) const;
  bool operator==(const LayoutFunction& other) const;
};

/// A shared tile's order, from a LayoutFunction. It repeats for each stage.
struct TileOrder {
  LayoutFunction place;
  std::vector<int64_t> shape;
  int64_t span;   ///< The elements that it takes, with its gaps.
  int run_bytes;  ///< So many aligned bytes stay together and aligned.
};

/// What lowering has decided about a fragment or a shared tile.
struct Placement {
  std::optional<Layout> layout;    ///< A fragment's.
  std::optional<Swizzle> swizzle;  ///< A tile's.
  bool in_swizzle_atoms = false;   ///< The tile has the order that wgmma and TMA want.
  bool is_split_by_warp = false;   ///< Each warp touches only a part of its own, and orders those accesses itself.
  int offset = -1;                 ///< Its first byte in shared memory, or first column in tensor memory.
  std::shared_ptr<const TileOrder> order;

  bool operator==(const Placement&) const = default;
};

/// Uninitialized storage: global on the host, anything else in a kernel.
struct Allocate {
  Binding<Buffer> buffer;
  Placement placement;
  TILEPP_FIELDS(buffer, placement)
};

struct If {
  Expr condition;
  Block then_body;
  Block else_body;
  TILEPP_FIELDS(condition, then_body, else_body)
};

/// `index` runs from `start` towards `stop` by `step`, which is not 0 and has either sign. None of them reads state.
struct For {
  enum class Kind : uint8_t { serial, unrolled, pipelined, rolled };
  Binding<Variable> index;
  Expr start;
  Expr stop;
  Expr step;
  Block body;
  Kind kind = Kind::serial;
  int stages = 0;          ///< For `pipelined`.
  bool has_trips = false;  ///< The generated code is to show that it runs at least once.
  bool ascends = false;    ///< Its step is known to be positive, so the generated code need not ask.
  TILEPP_FIELDS(start, stop, step, index, body, kind, stages, has_trips, ascends)
};

/// How often the loop runs, if its bounds are constants.
std::optional<int64_t> static_trips(const For& loop);

/// Repeats until an Exit leaves it.
struct Loop {
  Block body;
  TILEPP_FIELDS(body)
};

/// What Exit leaves. Around a loop that is `break`, around a loop's body `continue`, around an inlined call `return`.
struct Scope {
  Binding<Label> label;
  Block body;
  TILEPP_FIELDS(label, body)
};

/// Goes to the end of an enclosing Scope. It never crosses a Kernel, Parallel, Threads or Combiner.
struct Exit {
  Label label;
  TILEPP_FIELDS(label)
};

/// Text with values in it: `pieces[0] values[0] pieces[1] ...`, one more piece than values.
struct Text {
  std::vector<std::string> pieces;
  std::vector<Expr> values;
  TILEPP_FIELDS(pieces, values)
};

/// Ends the run with `message` as an error unless `condition` holds.
struct Require {
  Expr condition;
  Text message;
  TILEPP_FIELDS(condition, message)
};

/// Prints a line.
struct Print {
  Text text;
  TILEPP_FIELDS(text)
};

struct Store {
  Place place;
  Expr value;  ///< Of the place's dtype.
  TILEPP_FIELDS(place, value)
};

enum class AtomicOp : uint8_t { add, max, min, exchange, cas, load, store, bit_and, bit_or, bit_xor };

/// What combines the old value with the operand; nothing if the atomic only loads or replaces it.
std::optional<Op> operation_of(AtomicOp op);

/// On an element in any memory. Outside a global view it does nothing and gives 0. `cas` compares bits.
struct Atomic {
  AtomicOp op;
  Place place;
  Expr value;     ///< Null for `load`.
  Expr expected;  ///< Only for `cas`.
  MemoryOrder order = MemoryOrder::relaxed;
  Binding<Variable> result;  ///< The old value; null when unused.
  TILEPP_FIELDS(op, place, value, expected, order, result)
};

/// Whether nobody can tell when it happens, so that several may be made as one.
inline bool is_plain_addition(const Atomic& atomic) {
  return atomic.op == AtomicOp::add && !atomic.result && atomic.order == MemoryOrder::relaxed;
}

// Parallelism.

/// On the host: runs `body` once for each block, as if on one thread. The extents read no state.
struct Kernel {
  std::vector<Binding<Variable>> indices;
  std::vector<Expr> grid;  ///< x, y, z: one to three. An extent below 1 makes the grid empty.
  KernelOptions options;
  Block body;
  std::vector<View> tickets;  ///< Once a balanced kernel is expanded: a u64 that starts at 0.
  bool has_odd_rows = false;  ///< The twin that is launched when rows of 4-bit elements end within a byte.
  TILEPP_FIELDS(grid, tickets, indices, options, has_odd_rows, body)
};

/// Iterations in any order. The body is scalar code, and assigns only its own variables and local arrays.
struct Parallel {
  std::vector<Binding<Variable>> indices;
  std::vector<Expr> extents;  ///< They read no state. An extent below 1 makes the loop empty.
  Block body;
  std::optional<Layout> layout;  ///< Once scheduled. Where it spans less than an extent, it repeats.
  /// Regions of the loop's shape. Each iteration stores or adds to its own element of each, and to no other of its
  /// tensor.
  std::vector<View> outputs;
  Cache cache = Cache::normal;  ///< For the outputs.
  TILEPP_FIELDS(extents, outputs, indices, body, layout, cache)
};

/// Runs `body` once in each thread of the block. The same rules hold as in Parallel, but threads may cooperate.
struct Threads {
  Binding<Variable> thread;
  Block body;
  /// If above 0, the body is the producer's: it runs beside the rest of the kernel, in this many added threads.
  int producers = 0;
  /// The body is for the issuer alone: the one thread that starts the block's tcgen05 work.
  bool is_issuers = false;
  TILEPP_FIELDS(thread, body, producers, is_issuers)
};

// Operations on regions: in a kernel, or on the host, where they use the whole device. Values convert when stored.

/// The user's hints for a copy. 0 and the first enumerators leave the choice to the compiler.
struct CopyHints {
  int stages = 0;
  Role role = Role::any;
  Cache cache = Cache::normal;

  bool operator==(const CopyHints&) const = default;
};

/// Equal shapes. Elements outside `source` read as `fill`. Overlapping regions copy as if through a temporary.
struct Copy {
  View source;
  View destination;
  Expr fill;  ///< Of the destination's dtype.
  CopyHints hints;
  TILEPP_FIELDS(source, destination, fill, hints)
};

struct Fill {
  View destination;
  Expr value;  ///< Of the destination's dtype.
  TILEPP_FIELDS(destination, value)
};

/// An atomic with one operand, of each element of `source` into `destination`, which has its shape.
struct AtomicRegion {
  AtomicOp op;
  View source;
  View destination;
  MemoryOrder order = MemoryOrder::relaxed;
  TILEPP_FIELDS(op, source, destination, order)
};

/// An associative function of two tuples, in accumulator types. Only `custom` uses the fields after `kind`; its body is
/// scalar code that touches no memory but its own local arrays.
struct Combiner {
  enum class Kind : uint8_t { sum, product, max, min, absmax, argmax, custom };
  Kind kind;
  std::vector<Binding<Variable>> left;
  std::vector<Binding<Variable>> right;
  Block body;
  std::vector<Expr> results;   ///< They see the body's names.
  std::vector<Expr> identity;  ///< Empty when the user gave none; elements outside a view are then skipped.
  TILEPP_FIELDS(kind, identity, left, right, body, results)
};

/// The dtype in which a scan or reduction combines elements: f32 for narrow floats, the destination's for integers.
DType accumulator_type(Combiner::Kind kind, DType source, DType destination);

/// All regions have one shape; there are several only under a custom combiner. The sources are read before any
/// destination is written. With `reverse`, the earlier element in scan order, the higher index, is the left operand.
struct Scan {
  std::vector<View> sources;
  std::vector<View> destinations;
  int axis;
  bool reverse;
  bool exclusive;  ///< A custom combiner then has an identity.
  Combiner combiner;
  /// On the host, there may be one: the offsets of the sources' segments, each of which is a line of its own.
  std::vector<View> offsets;
  TILEPP_FIELDS(sources, destinations, offsets, axis, reverse, exclusive, combiner)
};

/// Destinations have the sources' shape without `axis`. A line of no elements gives the identity, or else 0.
/// `argmax` gives the lowest index of the largest value, and NaN is the largest.
struct Reduce {
  std::vector<View> sources;
  std::vector<View> destinations;
  int axis;
  bool clear;  ///< If false, the destination's old value is the leftmost operand. Always true for `argmax`.
  Combiner combiner;
  std::vector<View> offsets;  ///< As in Scan. Destinations then have an element for each segment.
  TILEPP_FIELDS(sources, destinations, offsets, axis, clear, combiner)
};

/// The user's hints for a gemm. The defaults leave the choice to the compiler.
struct GemmHints {
  int stage = -1;  ///< 1 puts it off until the loop's next trip, and 0 keeps it in its own.
  int order = 0;   ///< Among gemms that could start, the lowest does.
  int warps_along_m = 0;

  bool operator==(const GemmHints&) const = default;
};

/// The scales of a gemm's operand. Each multiplies a group of neighbours along K.
struct Scaling {
  std::vector<View> scales;  ///< None, or one of the operand's shape, with K divided by the group's length.
  /// What the two views hold, once narrow dtypes are stored as bytes. A 4-bit operand's view then has half of K.
  DType element_type = u8;
  DType scale_type = u8;
  TILEPP_FIELDS(scales, element_type, scale_type)

  bool is_set() const { return !scales.empty(); }
};

/// `c += a * b`, or `c = a * b` with `clear`, for shapes (M, K), (K, N) and (M, N). `a` and `b` are read
/// before `c` is written. Products are summed in `gemm_accumulator_type`. On the host, `c` may have leading axes, which
/// `a` and `b` have too, or lack.
struct Gemm {
  View a;
  View b;
  View c;
  bool clear;
  bool tf32;  ///< f32 operands may be rounded to 10 bits of mantissa.
  GemmHints hints;
  Scaling a_scaling;
  Scaling b_scaling;
  TILEPP_FIELDS(a, b, c, clear, tf32, hints, a_scaling, b_scaling)
};

/// f64 if any of the three is; else f32 if `a`, `b` or `c` is a float; else i32, or `c`'s dtype if that is wider.
DType gemm_accumulator_type(DType a, DType b, DType c);

struct LibraryCall;
namespace interpreter {
struct Machine;
}

/// What the IR knows of an operation that ops/ defines.
struct LibraryOperation {
  std::string_view name;
  void (*interpret)(interpreter::Machine& machine, const LibraryCall& call);
};

/// A call of an operation of <tilepp/library.h>. It reads its operands before it writes any.
struct LibraryCall {
  const LibraryOperation* operation;
  std::vector<View> sources;
  std::vector<View> destinations;
  std::vector<View> offsets;     ///< As in Scan.
  std::vector<int64_t> options;  ///< In an order of the operation's own.
  /// If it has results, a function of one element of the sources, which are its left operands.
  Combiner combiner = {Combiner::Kind::custom};
  TILEPP_FIELDS(operation, sources, destinations, offsets, options, combiner)
};

/// A hint: Blocked for a fragment, Swizzle for a shared tile, and a function for either.
struct Annotate {
  Buffer buffer;
  std::variant<Blocked, Swizzle, LayoutFunction> layout;
  TILEPP_FIELDS(buffer, layout)
};

// Cooperation between threads: written by the user in Threads, or by lowering.

/// Waits for all threads of the block, and orders their memory accesses.
struct Barrier {
  TILEPP_FIELDS()
};

/// Reads `value`, of any dtype, from another lane. All 32 lanes take part.
struct Shuffle {
  enum class Mode : uint8_t { index, up, down, butterfly };
  Mode mode;
  Expr value;
  Expr lane;  ///< i32: the lane, the distance, or the XOR mask.
  Binding<Variable> result;
  TILEPP_FIELDS(mode, value, lane, result)
};

/// Inline PTX. `%0`, `%1`, ... in `text` stand for the outputs and then the inputs, and any other `%` for itself.
/// Outputs are mutable variables that the text may read too. Operands of 16 bits or fewer, booleans too, are .b16.
/// It may read and write the buffers whose addresses it is given.
struct Ptx {
  std::string text;
  std::vector<Variable> outputs;
  std::vector<Expr> inputs;
  bool is_pure = false;  ///< It only computes its outputs, so it may run more than once.
  TILEPP_FIELDS(text, outputs, inputs, is_pure)
};

/// Calls the hand-written `__device__` function `name` of `source`, which touches only the buffers whose addresses it
/// is given. With a result and no address that it may write, it may run more than once.
struct CallDevice {
  std::string source;
  std::string name;
  std::vector<Expr> arguments;  ///< Scalars, and the AddressOf the first element of views.
  Binding<Variable> result;     ///< Null if there is none.
  TILEPP_FIELDS(source, name, arguments, result)
};

/// On the host: launches the hand-written `__global__` function `name` of `source`.
struct CallKernel {
  std::string source;
  std::string name;
  std::vector<Expr> grid;
  std::vector<Expr> block;
  Expr shared_bytes;
  /// Host scalars, and the AddressOf the first element of global views.
  std::vector<Expr> arguments;
  TILEPP_FIELDS(source, name, grid, block, shared_bytes, arguments)
};

/// On the host: waits for the work so far, and gives an element of a tensor. One outside its view is an error.
struct Read {
  Place place;
  Binding<Variable> result;
  TILEPP_FIELDS(place, result)
};

// Only lowering makes these.

/// Scans whole fragments of one layout in place. `carries`, if any, have extent 1 along `axis`: they enter as the
/// leftmost operand and leave as the total. The combiner is spelled out and has an identity, whatever its kind.
struct FragmentScan {
  std::vector<Buffer> values;
  std::vector<Buffer> carries;
  int axis;
  bool reverse;
  bool exclusive;
  Combiner combiner;
  TILEPP_FIELDS(values, carries, axis, reverse, exclusive, combiner)
};

/// Combines each line of `values` onto the right of `totals`, which have extent 1 along `axis`. As for FragmentScan.
struct FragmentReduce {
  std::vector<Buffer> values;
  std::vector<Buffer> totals;
  int axis;
  Combiner combiner;
  TILEPP_FIELDS(values, totals, axis, combiner)
};

/// Sets each element of the fragment `to` to the one of `from` at `offset`, which a lane of the same warp holds.
struct FragmentGather {
  Buffer from;
  Buffer to;
  std::vector<Binding<Variable>> indices;  ///< Of `to`.
  Expr offset;                             ///< It reads no state. Where it is outside `from`, the element is undefined.
  TILEPP_FIELDS(from, to, indices, offset)
};

/// How a matrix lies in tensor memory. Each slab of `rows` takes the columns after the one before.
struct TensorSlabs {
  int rows = 0;        ///< 128, or 64, which take only the first 16 lanes of each 32. 0 if it is not there at all.
  bool folds = false;  ///< The right half of a slab of 64 takes the other 16.

  bool operator==(const TensorSlabs&) const = default;
};

/// A Gemm on tensor cores, of static shape, into a whole fragment that has their layout. If that has a third axis, K is
/// split evenly along it.
struct TileGemm {
  View a;  ///< In memory, or a whole fragment in the layout of a left operand.
  View b;  ///< In memory.
  Buffer accumulator;
  bool clear;
  DType operand_type;  ///< What the instruction multiplies; f32 stands for tf32.
  /// The N of each wgmma or tcgen05.mma; 0 for mma.sync.
  int columns;
  /// The instructions sum into temporaries, a part of K at a time, and those are added to the accumulator.
  bool promotes = false;
  GemmHints hints;
  TensorSlabs slabs;  ///< The accumulator's, for tcgen05.
  Scaling a_scaling;  ///< Both or neither.
  Scaling b_scaling;
  TILEPP_FIELDS(a, b, accumulator, clear, operand_type, columns, promotes, hints, slabs, a_scaling, b_scaling)

  /// Whether it is still in flight when the statement ends.
  bool is_asynchronous() const { return columns > 0 && !promotes; }
  bool uses_tensor_memory() const { return slabs.rows > 0; }
};

/// Runs `body`, which stores or adds `value` to a tensor, for each element of a fragment in an accumulator's layout.
/// The elements pass through `staging`, so that they leave in whole rows.
struct FragmentStore {
  Buffer values;
  Buffer staging;
  std::vector<View> outputs;  ///< As in Parallel: the region that `body` writes, if TMA may do so instead.
  Cache cache;
  std::vector<Binding<Variable>> indices;
  Binding<Variable> value;
  Block body;
  bool transposes = false;  ///< The tensor's rows run down the fragment's columns.
  TILEPP_FIELDS(values, staging, outputs, cache, indices, value, body, transposes)

  /// A warp sends so many of the fragment's rows at a time.
  static constexpr int piece_rows = 16;
};

/// The scheduler's decision to run `body`, which loads `tiles`, ahead of where it stands, into a ring of stages.
struct Prefetch {
  enum class Issuer : uint8_t {
    producer,      ///< Added warps, which follow the block's control flow.
    first_thread,  ///< By TMA, `stages - 1` trips ahead in the innermost pipelined loop.
    all_threads,   ///< The same by cp.async. With one stage, it only starts here and ends before the first use.
  };
  std::vector<Buffer> tiles;
  Issuer issuer;
  int stages;
  Expr background;  ///< If set, the constant that the part which `body` leaves out must hold.
  Block body;
  TILEPP_FIELDS(tiles, issuer, stages, background, body)
};

/// Waits for another role, by running `body`: for the next stage of `tiles`, or with none, for a message.
struct Acquire {
  std::vector<Buffer> tiles;
  Block body;
  TILEPP_FIELDS(tiles, body)
};

/// Hands the oldest stage of `tiles` back to whoever fills them, by running `body`. It may happen later than it stands.
struct Release {
  std::vector<Buffer> tiles;
  /// How many releases of these tiles may still be owed at an Acquire of anything. One more could deadlock.
  int slack;
  Block body;
  TILEPP_FIELDS(tiles, slack, body)
};

/// Warpgroups run what lies between a pair of these one after another, as in FlashAttention-3.
struct PingPong {
  bool begins;
  TILEPP_FIELDS(begins)
};

/// Moves `bytes` (a power of two up to 16) between memory and a local array in one aligned access.
struct Move {
  Pointer from;
  Pointer to;
  int bytes;
  TILEPP_FIELDS(from, to, bytes)
};

/// On the host: launches a kernel, by its place in the program's list.
struct Launch {
  int kernel;
  TILEPP_FIELDS(kernel)
};

// Every kind of statement, and its name in print.
// clang-format off
#define TILEPP_STATEMENTS(X)                                                                                          \
  X(Let, "let") X(Assign, "assign") X(Allocate, "allocate") X(If, "if") X(For, "for") X(Loop, "loop")                 \
  X(Scope, "scope") X(Exit, "exit") X(Require, "require") X(Print, "print") X(Store, "store") X(Atomic, "atomic")     \
  X(Kernel, "kernel") X(Parallel, "parallel") X(Threads, "threads") X(Copy, "copy") X(Fill, "fill")                   \
  X(AtomicRegion, "atomic_region") X(Scan, "scan") X(Reduce, "reduce") X(Gemm, "gemm") X(LibraryCall, "call")         \
  X(Annotate, "annotate") X(Barrier, "barrier") X(Shuffle, "shuffle") X(Ptx, "ptx") X(CallKernel, "call_kernel")      \
  X(FragmentScan, "fragment_scan") X(FragmentReduce, "fragment_reduce") X(TileGemm, "tile_gemm")                      \
  X(FragmentStore, "fragment_store") X(Prefetch, "prefetch") X(Acquire, "acquire") X(Release, "release")              \
  X(PingPong, "ping_pong") X(Move, "move") X(Launch, "launch") X(SyncWarp, "sync_warp") X(Vote, "vote")               \
  X(Mbarrier, "mbarrier") X(TryCancel, "try_cancel") X(QueryCancel, "query_cancel") X(Elect, "elect")                 \
  X(NamedBarrier, "named_barrier") X(SyncRoles, "sync_roles") X(SetRegisters, "set_registers") X(Commit, "commit")    \
  X(Wait, "wait") X(Fence, "fence") X(AsyncCopy, "async_copy") X(TensorCopy, "tensor_copy")                           \
  X(MoveMatrices, "move_matrices") X(Mma, "mma") X(Wgmma, "wgmma") X(RoundToWord, "round_to_word")                    \
  X(VectorAdd, "vector_add") X(CallDevice, "call_device") X(FragmentGather, "fragment_gather") X(PairOp, "pair")      \
  X(Permute, "permute") X(BulkCopy, "bulk_copy") X(Read, "read") X(GridDependencyWait, "grid_dependency_wait")        \
  X(LaunchDependents, "launch_dependents") X(PrefetchTensorMap, "prefetch_tensor_map")                                \
  X(TensorAllocate, "tensor_allocate") X(TensorMove, "tensor_move") X(CopyScales, "copy_scales")                      \
  X(TensorMma, "tensor_mma") X(TensorCommit, "tensor_commit") X(SyncGrid, "sync_grid")                                \
  X(OrAcrossLanes, "or_across_lanes")
// clang-format on

template <class Ignored, class... Kinds>
using VariantOfRest = std::variant<Kinds...>;
#define TILEPP_KIND(Kind, name) , Kind
using StmtValue = VariantOfRest<void TILEPP_STATEMENTS(TILEPP_KIND)>;
#undef TILEPP_KIND

struct StmtNode {
  StmtValue value;
  Location where;
};

/// Instantiated in one file for every kind, because the variant's constructors are slow to compile.
template <class T>
Stmt make(const Location& where, T statement);

const Location& Stmt::where() const { return node_->where; }
template <class T>
const T* Stmt::as() const {
  return std::get_if<T>(&node_->value);
}

}  // namespace tilepp::ir
