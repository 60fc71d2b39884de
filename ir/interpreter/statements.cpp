#include <algorithm>
#include <utility>

#include "ir/fail.h"
#include "ir/interpreter/machine.h"
#include "ir/limits.h"
#include "ir/messages.h"

namespace tilepp::ir::interpreter {
namespace {

std::string spell(Machine& machine, const Text& text) {
  std::string line = text.pieces[0];
  for (size_t i = 0; i < text.values.size(); ++i)
    line += to_string(machine.evaluate(text.values[i])) + text.pieces[i + 1];
  return line;
}

Scalar index_value(int64_t value) { return {i64, static_cast<uint64_t>(value)}; }

template <class Node>
void execute(Machine& /*machine*/, const Node& /*node*/) {
  throw InternalError("the interpreter met a lowered or misplaced statement");
}

void execute(Machine& /*machine*/, const Annotate& /*hint*/) {}
void execute(Machine& machine, const Ptx& /*node*/) { refuse(machine.where, "inline PTX"); }
void execute(Machine& machine, const TryCancel& /*node*/) { refuse(machine.where, "T.try_cancel"); }
void execute(Machine& machine, const QueryCancel& /*node*/) { refuse(machine.where, "T.query_cancel"); }
void execute(Machine& machine, const CallKernel& /*node*/) { refuse(machine.where, "a hand-written kernel"); }
void execute(Machine& machine, const CallDevice& /*node*/) { refuse(machine.where, "a hand-written function"); }
void execute(Machine& machine, const Let& node) { machine.set(node.variable, machine.evaluate(node.value)); }
void execute(Machine& machine, const Assign& node) { machine.set(node.variable, machine.evaluate(node.value)); }

void execute(Machine& machine, const Allocate& node) {
  auto& storage = machine.frame->buffers[node.buffer.get()];
  storage.reset();
  storage = std::make_shared<Storage>(node.buffer, machine.evaluate(node.buffer->shape),
                                      machine.evaluate(node.buffer->strides), nullptr, false);
  // Clearing bytes is far quicker than copying elements.
  machine.work += storage->bits / 8192;
}

Exiting execute(Machine& /*machine*/, const Exit& node) { return node.label.get(); }

Exiting execute(Machine& machine, const If& node) {
  return machine.run(machine.evaluate(node.condition).bits ? node.then_body : node.else_body);
}

Exiting execute(Machine& machine, const Scope& node) {
  const Exiting exiting = machine.run(node.body);
  return exiting == node.label.get() ? nullptr : exiting;
}

Exiting execute(Machine& machine, const For& node) {
  Counter counter = machine.start(node);
  for (const uint64_t most_work = machine.work_limit(counter.trips_left()); !counter.done(); counter.next()) {
    machine.count_step(most_work);
    machine.set(node.index, index_value(counter.value));
    if (const Exiting exiting = machine.run(node.body)) return exiting;
  }
  return nullptr;
}

Exiting execute(Machine& machine, const Loop& node) {
  const uint64_t most_work = machine.work_limit();
  while (true) {
    machine.count_step(most_work);
    if (const Exiting exiting = machine.run(node.body)) return exiting;
  }
}

void execute(Machine& machine, const Require& node) {
  if (!machine.evaluate(node.condition).bits) throw Error(machine.where, spell(machine, node.message));
}

void execute(Machine& machine, const Print& node) {
  const std::string line = spell(machine, node.text);
  machine.options.print ? machine.options.print(line) : fmt::print("{}\n", line);
}

void execute(Machine& machine, const Store& node) {
  const Scalar value = machine.evaluate(node.value);
  const auto [region, offset] = machine.locate(node.place, Touch::write);
  if (offset != outside) machine.write(*region, offset, value);
}

void execute(Machine& machine, const Read& node) {
  const auto [region, offset] = machine.locate(node.place, Touch::read);
  if (offset == outside)
    throw Error(machine.where, spell(machine, read_outside_message(std::get<Element>(node.place))));
  machine.steps += steps_per_launch;
  machine.set(node.result, machine.read(*region, offset));
}

void execute(Machine& machine, const Atomic& node) {
  const Scalar value = node.value ? machine.evaluate(node.value) : Scalar{};
  const Scalar expected = node.expected ? machine.evaluate(node.expected) : Scalar{};
  const auto [region, offset] = machine.locate(node.place, node.op == AtomicOp::load ? Touch::read : Touch::write);
  if (offset == outside && node.op == AtomicOp::cas)
    throw Error(machine.where, spell(machine, swap_outside_message(std::get<Element>(node.place))));
  const Scalar old =
      offset == outside ? Scalar{region->dtype, 0}
                        : machine.update(*region, offset, node.op, node.order, value, expected, node.result != nullptr);
  if (node.result) machine.set(node.result, old);
}

void execute(Machine& machine, const Kernel& node) {
  machine.grid = machine.evaluate(node.grid);
  std::ranges::reverse(machine.grid);
  machine.threads = node.options.threads;
  machine.blocks.begin();
  const uint64_t host_steps = machine.steps + steps_per_launch;
  Extents index(node.grid.size());
  for (int64_t block = 0, count = count_of(machine.grid); block < count; ++block, advance(index, machine.grid)) {
    machine.blocks.enter(block);
    machine.steps = 0;
    machine.count_work();
    for (size_t axis = 0; axis < index.size(); ++axis)
      machine.set(node.indices[axis], index_value(index.rbegin()[axis]));
    machine.run(node.body);
  }
  machine.blocks.leave();
  machine.steps = host_steps;
}

void execute(Machine& machine, const Parallel& node) {
  const Extents shape = machine.evaluate(node.extents);
  machine.begin_iterations({"iteration", shape, "use an atomic or T.reduce_*, or split the T.Parallel loop in two"});
  Extents index(shape.size());
  for (int64_t iteration = 0, count = count_of(shape); iteration < count; ++iteration, advance(index, shape)) {
    machine.iterations.enter(iteration);
    for (size_t axis = 0; axis < index.size(); ++axis) machine.set(node.indices[axis], index_value(index[axis]));
    machine.run(node.body);
  }
  machine.iterations.leave();
}

}  // namespace

Counter Machine::start(const For& loop) {
  const Counter counter{evaluate(loop.start).integer(), evaluate(loop.stop).integer(), evaluate(loop.step).integer()};
  if (counter.step == 0) fail(where, "this loop's step is 0");
  return counter;
}

Exiting Machine::run(std::span<const Stmt> statements) {
  const auto dispatch = [&](const auto& node) -> Exiting {
    if constexpr (std::is_void_v<decltype(execute(*this, node))>) {
      execute(*this, node);
      return nullptr;
    } else {
      return execute(*this, node);
    }
  };
  const Location outer = where;
  Exiting exiting = nullptr;
  for (auto stmt = statements.begin(); stmt != statements.end() && !exiting; ++stmt) {
    where = stmt->where();
    exiting = std::visit(dispatch, (*stmt)->value);
  }
  where = outer;
  return exiting;
}

}  // namespace tilepp::ir::interpreter
