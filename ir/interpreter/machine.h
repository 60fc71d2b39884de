#pragma once

// The state of a run. machine.cpp evaluates expressions and checks memory accesses; statements.cpp, regions.cpp and
// threads.cpp run statements.

#include "ir/interpreter.h"
#include "ir/interpreter/overhangs.h"
#include "ir/interpreter/storage.h"

namespace tilepp::ir::interpreter {

/// The values of the names in scope. Each thread of a Threads has its own.
struct Frame {
  std::unordered_map<const VariableNode*, Scalar> values;
  std::unordered_map<const BufferNode*, std::shared_ptr<Storage>> buffers;
};

/// The label that an Exit is on its way to; null when statements ran to their end.
using Exiting = const LabelNode*;

/// The values that a For gives its index.
struct Counter {
  int64_t value;
  int64_t stop;
  int64_t step;

  uint64_t trips_left() const {
    if (done()) return 0;
    const auto distance = static_cast<uint64_t>(stop) - static_cast<uint64_t>(value);
    return (step > 0 ? (distance - 1) / step : (-distance - 1) / -static_cast<uint64_t>(step)) + 1;
  }
  bool done() const { return step > 0 ? value >= stop : value <= stop; }
  void next() {
    if (__builtin_add_overflow(value, step, &value)) value = stop;
  }
};

/// What Iterations stand for, in messages.
struct Siblings {
  const char* noun = "";
  Extents shape;
  const char* remedy = "";
};

struct Machine {
  explicit Machine(const InterpreterOptions& settings) : options(settings) {}

  void set(const Variable& variable, Scalar value) { frame->values[variable.get()] = value; }
  Scalar evaluate(const Expr& expr);
  Extents evaluate(const std::vector<Expr>& exprs);
  /// The view as it is now. It stays valid until the same view is resolved again.
  EvaluatedView& resolve(const View& view);
  /// The element's region, and its offset there. One that is outside counts as `touch` among the overhangs.
  std::pair<EvaluatedView*, int64_t> locate(const Place& place, Touch touch);

  /// These take offsets that are not `outside`.
  Scalar read(const EvaluatedView& region, int64_t offset, Touch touch = Touch::read);
  void write(const EvaluatedView& region, int64_t offset, Scalar value, Touch touch = Touch::write);
  /// Gives the old value if `wants_old`.
  Scalar update(const EvaluatedView& region, int64_t offset, AtomicOp op, MemoryOrder order, Scalar value,
                Scalar expected, bool wants_old);

  Exiting run(std::span<const Stmt> statements);
  Counter start(const For& loop);
  /// The `work` at which a loop that starts now is taken to be endless. One with few enough `trips` is sure to end.
  uint64_t work_limit(uint64_t trips = UINT64_MAX) const;
  /// Counts a block or a trip, and polls if it is time.
  void count_work();
  /// Counts an iteration of a loop against the step limit.
  void count_step(uint64_t most_work);
  void begin_iterations(Siblings those);

  const InterpreterOptions& options;
  Frame* frame = nullptr;
  Location where;
  uint64_t steps = 0;
  /// Of the whole run: trips, blocks, iterations, threads and the elements of regions. Each takes about as long.
  uint64_t work = 0;
  Overhangs overhangs;
  int threads = 0;
  Extents grid;  ///< z, y, x: the order in which blocks are numbered.
  Blocks blocks;
  Iterations iterations;
  Siblings siblings;
  /// An acquire happened since the last barrier, so threads may have ordered themselves.
  bool threads_acquired = false;
  bool in_threads = false;

 private:
  Scalar evaluate(const Call& node, DType dtype);
  void check(Storage& storage, int64_t offset, int size, Touch touch);
  [[noreturn]] void report_race(const Storage& storage, int64_t offset, bool of_blocks, Stamp other, Touch theirs,
                                Touch ours);

  std::unordered_map<const ViewNode*, EvaluatedView> regions_;
  Extents index_stack_;
  uint64_t next_poll_ = 0;
};

void execute(Machine& machine, const Threads& node);
void execute(Machine& machine, const Copy& node);
void execute(Machine& machine, const Fill& node);
void execute(Machine& machine, const AtomicRegion& node);
void execute(Machine& machine, const Scan& node);
void execute(Machine& machine, const Reduce& node);
void execute(Machine& machine, const Gemm& node);
inline void execute(Machine& machine, const LibraryCall& node) { node.operation->interpret(machine, node); }

[[noreturn]] void refuse(const Location& where, const char* what);

}  // namespace tilepp::ir::interpreter
