// Loops, branches and exits.

#include <exception>

#include "dsl/access.h"
#include "dsl/bodies.h"
#include "dsl/values.h"
#include "ir/fail.h"

namespace tilepp {
namespace dsl {
namespace {

using Kind = LoopHeader::Kind;
using Indices = std::vector<ir::Binding<ir::Variable>>;

ir::Variable make_index(const LoopHeader& header, size_t axis, const std::string& generated) {
  return ir::make_variable(axis < header.names.size() ? header.names[axis] : generated);
}

Indices make_indices(const LoopHeader& header, std::string_view prefix, std::string_view letters) {
  Indices indices;
  for (size_t axis = 0; axis < header.bounds.size(); ++axis)
    indices.emplace_back(make_index(header, axis, fmt::format("{}{}", prefix, letters[axis % letters.size()])));
  return indices;
}

bool is_empty(const std::vector<ir::Expr>& extents) {
  for (const ir::Expr& extent : extents)
    if (as_integer(extent).value_or(1) < 1) return true;
  return false;
}

Indices open_kernel(Trace& trace, const LoopHeader& header, const std::vector<ir::Expr>& grid) {
  const Location where = header.where;
  trace.expect_level({Level::host}, "T.Kernel", where);
  const KernelOptions options = header.options;
  if (options.threads < 32 || options.threads > 1024 || options.threads % 32 != 0)
    fail(where, ".threads is {}; use a multiple of 32 from 32 to 1024", options.threads);
  if (options.cluster != 1 && options.cluster != 2)
    fail(where, ".cluster is {}; use 1, or 2 to pair blocks up", options.cluster);
  if (options.block_group < 0)
    fail(where, ".block_group is {}; use the number of blocks in a band, or 0 to let the compiler choose",
         options.block_group);
  Indices indices = make_indices(header, "block_", "xyz");
  trace.open({Construct::Kind::parallel, "T.Kernel", where, Level::block, is_empty(grid),
              [=](ir::Block body) { return ir::make(where, ir::Kernel{indices, grid, options, std::move(body)}); }});
  trace.set_blocks_are_launched_as_numbered(grid.size() == 1 && !options.persistent && !options.balanced &&
                                            options.cluster == 1);
  return indices;
}

Indices open_parallel(Trace& trace, const LoopHeader& header, const std::vector<ir::Expr>& extents) {
  const Location where = header.where;
  if (const Frame& here = trace.frame(where); here.level == Level::iteration)
    fail(where, "T.Parallel cannot nest in {}; give one T.Parallel both extents, or use T.Serial here",
         describe(*here.level_root));
  trace.expect_level({Level::block}, "T.Parallel", where);
  Indices indices = make_indices(header, "", "ijlm");
  trace.open({Construct::Kind::parallel, "T.Parallel", where, Level::iteration, is_empty(extents),
              [=](ir::Block body) { return ir::make(where, ir::Parallel{indices, extents, std::move(body), {}}); }});
  return indices;
}

Indices open_threads(Trace& trace, const LoopHeader& header) {
  const Location where = header.where;
  trace.expect_level({Level::block}, "T.Threads", where);
  const ir::Variable thread = make_index(header, 0, "thread");
  trace.open({Construct::Kind::parallel, "T.Threads", where, Level::thread, false,
              [=](ir::Block body) { return ir::make(where, ir::Threads{thread, std::move(body)}); }});
  return {thread};
}

Indices open_for(Trace& trace, const LoopHeader& header, const std::vector<ir::Expr>& bounds) {
  const Location where = header.where;
  ir::For loop{make_index(header, 0, "k"), bounds.at(0), bounds.at(1), bounds.at(2), {}};
  std::string_view name = "T.Serial";
  if (header.kind == Kind::unrolled) {
    name = "T.Unroll";
    loop.kind = ir::For::Kind::unrolled;
  } else if (header.kind == Kind::pipelined) {
    name = "T.Pipelined";
    if (header.stages < 0) fail(where, ".num_stages is {}; it must not be negative", header.stages);
    loop.kind = ir::For::Kind::pipelined;
    loop.stages = header.stages;
  }
  trace.check(ne(loop.step, 0), Message() << "the step of " << name << " is 0, so it would never end", where);
  const auto has_trips = as_integer(select(0 < loop.step, loop.start < loop.stop, loop.stop < loop.start));
  Construct construct{Construct::Kind::loop, name, where, {}, has_trips == 0, [where, loop](ir::Block body) mutable {
                        loop.body = std::move(body);
                        return ir::make(where, loop);
                      }};
  construct.is_conditional = !has_trips;
  if (header.kind == Kind::unrolled)
    construct.unrolled_trips = as_integer(ceildiv(loop.stop - loop.start, loop.step)).value_or(1);
  trace.open(std::move(construct));
  return {loop.index};
}

/// `chain` is an If with `arms` conditions, each but the first alone at the end of the else-arm before it.
ir::Stmt with_last_else(const ir::Stmt& chain, int arms, ir::Block body) {
  ir::If branch = *chain.as<ir::If>();
  if (arms == 1) {
    branch.else_body = std::move(body);
  } else {
    branch.else_body.back() = with_last_else(branch.else_body.back(), arms - 1, std::move(body));
  }
  return ir::make(chain.where(), std::move(branch));
}

bool last_else_is_dead(const ir::Stmt& chain, int arms) {
  const ir::If& branch = *chain.as<ir::If>();
  return as_integer(branch.condition) == 1 || (arms > 1 && last_else_is_dead(branch.else_body.back(), arms - 1));
}

/// Opens the last arm of the chain of Ifs that was just closed.
void open_else(Trace& trace, int arms, const Location& where) {
  const ir::Stmt chain = trace.last_statement();
  trace.reopen({.name = "else-branch",
                .where = where,
                .is_dead = last_else_is_dead(chain, arms),
                .make = [=](ir::Block body) { return with_last_else(chain, arms, std::move(body)); },
                .is_conditional = true},
               arms);
}

/// Traces `body` as the arm that was just opened, and closes `levels` constructs. A lambda that captures nothing and
/// records nothing, such as `[&] { return; }`, is idle whatever the C++ values around it are. Unless another arm
/// follows, that is a mistake.
void trace_arm(Trace& trace, Callback<void()> body, int levels, const Location& where) {
  run_body(trace, body);
  const bool is_idle = body.captures_nothing() && trace.is_body_empty();
  for (int level = 0; level < levels; ++level) trace.close();
  if (is_idle) trace.position(where)->idle_arm = where;
}

/// The innermost construct that `T.Break` or `T.Continue` can name.
const Construct& innermost_loop(Trace& trace, std::string_view operation, const Location& where) {
  for (size_t depth = trace.frame(where).depth; depth > 0; --depth) {
    const Construct& construct = trace.construct(depth);
    if (construct.kind == Construct::Kind::combiner) break;
    if (construct.kind != Construct::Kind::plain) return construct;
  }
  fail(where, "{} is not inside a loop", operation);
}

[[noreturn]] void refuse_to_leave(const Construct& construct, const Location& where) {
  fail(where,
       "cannot `break` or `return` out of the {} at line {}, whose {} run in any order; use `continue` (T.Continue) to "
       "end this one",
       construct.name, construct.where.line, construct.level == Level::block ? "blocks" : "iterations");
}

TracedLoop<1> counted_loop(Trace& trace, Kind kind, const Expr& start, const Operand& stop, const Expr& step,
                           int stages = 0) {
  return {trace, {kind, {start, stop.value, step}, stop.where, {}, stages}};
}

}  // namespace

std::vector<Expr> open_loop(Trace& trace, const LoopHeader& header) {
  const std::vector<ir::Expr> bounds = fixed_indices(trace, header.bounds, "a loop's bound", header.where);
  for (const ir::Expr& bound : bounds) trace.use(bound, header.where);
  Indices indices;
  switch (header.kind) {
    case Kind::kernel: indices = open_kernel(trace, header, bounds); break;
    case Kind::parallel: indices = open_parallel(trace, header, bounds); break;
    case Kind::threads: indices = open_threads(trace, header); break;
    default: indices = open_for(trace, header, bounds);
  }
  std::vector<Expr> handles;
  for (const ir::Variable& index : indices) handles.push_back(trace.handle(index, header.where));
  return handles;
}

void open_endless_loop(Trace& trace, const Location& where) {
  trace.open({Construct::Kind::loop, "T.While", where, {}, false, [=](ir::Block body) {
                return ir::make(where, ir::Loop{std::move(body)});
              }});
}

void open_if(Trace& trace, const Expr& condition, const Location& where) {
  const ir::Expr test = ir::cast(trace.read(condition, where), boolean);
  trace.use(test, where);
  trace.open({.name = "T.If",
              .where = where,
              .is_dead = as_integer(test) == 0,
              .make = [=](ir::Block body) { return ir::make(where, ir::If{test, std::move(body), {}}); },
              .is_conditional = !as_integer(test)});
}

void begin_else(Trace& trace, const Location& where) {
  trace.close();
  open_else(trace, 1, where);
}

ir::Label open_scope(Trace& trace, std::string name, const Location& where) {
  ir::Label label = ir::make_label(std::move(name));
  trace.open({Construct::Kind::plain, "block", where, {}, false, {}, label});
  return label;
}

void close(Trace& trace) { trace.close(); }

void exit_scope(Trace& trace, const ir::Label& label, const Location& where) {
  for (size_t depth = trace.frame(where).depth; depth > 0; --depth) {
    const Construct& construct = trace.construct(depth);
    if (construct.end == label) return trace.exit(label, where);
    if (construct.level) refuse_to_leave(construct, where);
  }
  throw InternalError("an exit names a scope that is not open");
}

LoopPass::LoopPass(Trace& trace, const LoopHeader& header)
    : trace_(trace), depth_(trace.depth()), exceptions_(std::uncaught_exceptions()) {
  indices_ = open_loop(trace, header);
  enter_body(trace);
}

LoopPass::~LoopPass() {
  leave_body();
  if (!open_) return;
  if (std::uncaught_exceptions() > exceptions_) {
    trace_.discard(depth_);
  } else {
    trace_.abandon(depth_);
  }
}

void LoopPass::operator++() {
  check_body();
  trace_.close();
  open_ = false;
}

}  // namespace dsl

using dsl::Kind;

TracedLoop<1> Builder::Kernel(const Operand& x, const KernelOptions& options) {
  return {*trace_, {Kind::kernel, {x.value}, x.where, options}};
}

TracedLoop<2> Builder::Kernel(const Operand& x, const Operand& y, const KernelOptions& options) {
  return {*trace_, {Kind::kernel, {x.value, y.value}, x.where, options}};
}

TracedLoop<3> Builder::Kernel(const Operand& x, const Operand& y, const Operand& z, const KernelOptions& options) {
  return {*trace_, {Kind::kernel, {x.value, y.value, z.value}, x.where, options}};
}

TracedLoop<1> Builder::Serial(const Operand& stop) { return Serial(0, stop); }

TracedLoop<1> Builder::Serial(const Operand& start, const Operand& stop, const Operand& step) {
  return dsl::counted_loop(*trace_, Kind::serial, start.value, stop, step.value);
}

TracedLoop<1> Builder::Unroll(const Operand& stop) { return Unroll(0, stop); }

TracedLoop<1> Builder::Unroll(const Operand& start, const Operand& stop, const Operand& step) {
  return dsl::counted_loop(*trace_, Kind::unrolled, start.value, stop, step.value);
}

TracedLoop<1> Builder::Pipelined(const Operand& stop, const PipelineOptions& options) {
  return Pipelined(0, stop, options);
}

TracedLoop<1> Builder::Pipelined(const Operand& start, const Operand& stop, const PipelineOptions& options) {
  return dsl::counted_loop(*trace_, Kind::pipelined, start.value, stop, 1, options.num_stages);
}

TracedLoop<1> Builder::Threads(Location where) { return {*trace_, {Kind::threads, {}, where}}; }

Branch Builder::If(const Operand& condition, Callback<void()> body) {
  const dsl::Unwinder unwinder(*trace_);
  dsl::open_if(*trace_, condition.value, condition.where);
  dsl::trace_arm(*trace_, body, 1, condition.where);
  return {*trace_, 1};
}

Branch::Branch(dsl::Trace& trace, int arms) : trace_(trace), arms_(arms), position_(trace.position({})) {}

Branch Branch::ElseIf(const Operand& condition, Callback<void()> body) && {
  const dsl::Unwinder unwinder(trace_);
  open_else(condition.where);
  dsl::open_if(trace_, condition.value, condition.where);
  dsl::trace_arm(trace_, body, 2, condition.where);
  return {trace_, arms_ + 1};
}

void Branch::Else(Callback<void()> body, Location where) && {
  const dsl::Unwinder unwinder(trace_);
  open_else(where);
  dsl::trace_arm(trace_, body, 1, where);
}

void Branch::open_else(const Location& where) {
  if (trace_.position(where) != position_)
    fail(where,
         "a statement came between T.If and this arm; write it directly after, and put a condition that has effects "
         "in a T.If inside Else");
  dsl::open_else(trace_, arms_, where);
}

void Builder::While(Callback<Expr()> condition, Callback<void()> body, Location where) {
  const dsl::Unwinder unwinder(*trace_);
  dsl::open_endless_loop(*trace_, where);
  dsl::run_body(*trace_, [&] {
    If(Operand(!Operand(condition(), where), where), [&] { Break(where); });
    body();
  });
  trace_->close();
}

void Builder::Break(Location where) {
  const dsl::Construct& loop = dsl::innermost_loop(*trace_, "`break` (T.Break)", where);
  if (loop.kind == dsl::Construct::Kind::parallel) dsl::refuse_to_leave(loop, where);
  trace_->exit(loop.end, where);
}

void Builder::Continue(Location where) {
  trace_->exit(dsl::innermost_loop(*trace_, "`continue` (T.Continue)", where).body_end, where);
}

}  // namespace tilepp
