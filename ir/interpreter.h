#pragma once

// The reference interpreter: what a program means, computed on the CPU from the IR as the user wrote it. It shares no
// address arithmetic with the compiler, so each can check the other.

#include <functional>
#include <unordered_map>

#include "ir/function.h"

namespace tilepp::ir {

/// A call's arguments, already checked against the parameters.
struct InterpreterArguments {
  /// Each dim, scalar parameter, and stride of a strided tensor.
  std::unordered_map<Variable, Scalar> values;
  /// Each tensor's first element, in host memory.
  std::unordered_map<Buffer, void*> tensors;
};

struct InterpreterOptions {
  /// Takes each printed line, without its newline. If empty, lines go to standard output.
  std::function<void(std::string_view)> print;
  /// The most loop iterations that one block, or the host, may run, and the most work that a loop with no end in sight
  /// may do. It ends endless loops.
  uint64_t step_limit = UINT64_MAX;
  /// Called now and then, between blocks and between a loop's trips. It may throw to end the run.
  std::function<void()> poll;
};

/// Runs blocks one after another, in order. Throws an Error, at the user's line, for:
/// - an index outside a shared tile, a fragment or a local array;
/// - a read of what nothing has written: on-chip memory, a temporary, an output;
/// - a race between iterations of a Parallel, between threads, or between blocks;
/// - a failed Require, an integer division by zero, a shift out of range, signed overflow, the step limit;
/// - a compare-and-swap outside its region;
/// - inline PTX and hand-written kernels, which need the simulator.
///
/// Returns a remark for each line whose elements fell outside a tensor, with their number.
std::vector<Remark> interpret(const Function& function, const InterpreterArguments& arguments,
                              const InterpreterOptions& options = {});

}  // namespace tilepp::ir
