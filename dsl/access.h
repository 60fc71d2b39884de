#pragma once

// The untyped core of Builder, for the Clang front end and for code that splices kernels into existing IR.
//
// Everything else is reached through the public members: `Operand(value, where)` and `TextOperand(text, where)` carry a
// location, `Region::at` and `Region::sliced` take vectors, `Builder::scan_values` takes a combiner over vectors.
//
// A handle may be used until the construct in which it was made is closed; to carry a value out, assign it to a Var
// declared outside. Copying a Var declares a new variable, so keep one behind a pointer: `new Var(T.alloc_var(...))`.

#include <tilepp/dsl.h>

#include "ir/function.h"

namespace tilepp::dsl {

// Values.

/// A constant of exactly this dtype. Unlike a plain number, it does not adapt to the other operand.
Expr typed_constant(ir::Scalar value);
/// The value, if it is known while tracing.
std::optional<ir::Scalar> as_scalar(const Expr& value);
/// `op`, after C++'s promotions and conversions. For `cast` and `reinterpret` use Builder's members.
Expr apply(ir::Op op, const std::vector<Expr>& operands, const Location& where);
/// `target = value`, for an element that was saved. Its indices keep the values that they had then.
void store(const Element& target, const Expr& value, const Location& where);

/// Ends the run unless `index` is from 0 to below `length`. It is no statement, so it leaves an expression whole.
void check_array_index(Trace& trace, const Expr& index, const Expr& length, const Location& where);

// Constructs. Each `open_` is matched by one `close`.

/// Any loop that Builder offers to a range-`for`. Returns its indices.
std::vector<Expr> open_loop(Trace& trace, const LoopHeader& header);
/// Repeats until it is left. Like the loops above, it is a target of `T.Break` and `T.Continue`.
void open_endless_loop(Trace& trace, const Location& where);
void open_if(Trace& trace, const Expr& condition, const Location& where);
/// Goes from the first arm of the innermost `open_if` to its second. One `close` ends both.
void begin_else(Trace& trace, const Location& where);
/// A block that `exit_scope` can leave. If nothing does, its statements join the enclosing block.
ir::Label open_scope(Trace& trace, std::string name, const Location& where);
void close(Trace& trace);

/// Goes to the end of an open scope. Leaving a Kernel, Parallel or Threads is an error that suggests `continue`.
void exit_scope(Trace& trace, const ir::Label& label, const Location& where);

// Existing IR. What is wrapped counts as bound outside the trace, on the host.

Expr wrap(Trace& trace, const ir::Expr& value);
Region wrap(Trace& trace, const ir::View& view);
/// The value as IR that reads no state, for a statement passed to `emit`.
ir::Expr unwrap(Trace& trace, const Expr& value, const Location& where);
const ir::View& unwrap(const Region& region);
/// Appends a statement without blocks of its own.
void emit(Trace& trace, const ir::Stmt& statement);
/// Ends the trace like `Builder::finish`, and returns only its statements.
ir::Block take_block(Trace& trace, const Location& where);

}  // namespace tilepp::dsl
