#include "ir/interpreter/machine.h"

#include <algorithm>
#include <cmath>

#include "ir/fail.h"
#include "ir/overflow.h"

namespace tilepp::ir::interpreter {
namespace {

/// Stamps the granule. Gives the kind of an earlier touch that races with this one, if there is one.
template <class Actors>
std::optional<Touch> stamp(Actors& actors, History& history, size_t granules, size_t granule, Touch touch) {
  for (const Touch earlier : {Touch::write, Touch::atomic_write, Touch::read, Touch::atomic_read}) {
    const std::vector<Stamp>& stamps = history[static_cast<int>(earlier)];
    if (!stamps.empty() && conflict(earlier, touch) && actors.is_unordered(stamps[granule])) return earlier;
  }
  std::vector<Stamp>& stamps = history[static_cast<int>(touch)];
  if (stamps.empty()) stamps.resize(granules);
  // Someone else's stamp is the one to keep: our own could not race with what we do next.
  if (!actors.is_unordered(stamps[granule])) stamps[granule] = actors.now();
  return std::nullopt;
}

const char* verb_of(Touch touch) {
  constexpr const char* verbs[] = {"reads", "writes", "atomically reads", "atomically updates"};
  return verbs[static_cast<int>(touch)];
}

std::string name_of_actor(const Extents& index) {
  return index.size() == 1 ? std::to_string(index[0]) : bracketed(index);
}

Scalar flushed(Scalar value) {
  const auto number = static_cast<float>(value.to_double());
  return std::fpclassify(number) == FP_SUBNORMAL ? Scalar::from_double(std::copysign(0.0, number), f32) : value;
}

Scalar updated(AtomicOp op, Space space, Scalar old, Scalar value) {
  const std::optional<Op> operation = operation_of(op);
  if (!operation) return value;
  if (op == AtomicOp::add && space == Space::global && old.dtype == f32) {
    // PTX's atom.add.f32 flushes subnormal inputs and results in global memory, and keeps them in shared memory.
    const Scalar inputs[] = {flushed(old), flushed(value)};
    return flushed(*evaluate(Op::add, f32, inputs));
  }
  const Scalar operands[] = {old, value};
  return *evaluate(*operation, old.dtype, operands);
}

[[noreturn]] void report_overflow(const Location& where, Op op, std::span<const Scalar> operands) {
  const OpInfo& about = info(op);
  const std::string a = to_string(operands.front());
  const std::string b = to_string(operands.back());
  const std::string text = operands.size() == 1   ? fmt::format("{}({})", op == Op::neg ? about.symbol : about.name, a)
                           : about.symbol.empty() ? fmt::format("{}({}, {})", about.name, a, b)
                                                  : fmt::format("{} {} {}", a, about.symbol, b);
  const DType dtype = operands.front().dtype;
  fail(where, "signed overflow: {} does not fit {}; {}cast to {} if it should wrap", text, name_of(dtype),
       dtype == i32 ? "compute in i64, or " : "", name_of(integer_type(size_of(dtype), false)));
}

}  // namespace

void refuse(const Location& where, const char* what) {
  fail(where, "the reference interpreter cannot run {}; run this program on the simulator or a GPU", what);
}

Scalar Machine::evaluate(const Expr& expr) {
  if (const auto* value = expr.as<Scalar>()) return *value;
  if (const auto* variable = expr.as<Variable>()) {
    const auto found = frame->values.find(variable->get());
    if (found == frame->values.end()) throw InternalError(fmt::format("variable `{}` has no value", (*variable)->name));
    return found->second;
  }
  if (const auto* node = expr.as<Call>()) return evaluate(*node, expr.dtype());
  if (!expr.as<Load>()) refuse(where, "code that takes addresses");
  const auto [region, offset] = locate(expr.as<Load>()->place, Touch::read);
  return offset == outside ? Scalar{expr.dtype(), 0} : read(*region, offset);
}

Scalar Machine::evaluate(const Call& node, DType dtype) {
  Scalar operands[3] = {evaluate(node.operands[0])};
  const bool first = operands[0].bits != 0;
  if (node.op == Op::select) return evaluate(node.operands[first ? 1 : 2]);
  if (node.op == Op::logical_and || node.op == Op::logical_or)
    return first == (node.op == Op::logical_or) ? operands[0] : evaluate(node.operands[1]);
  for (size_t i = 1; i < node.operands.size(); ++i) operands[i] = evaluate(node.operands[i]);
  if (overflows(node.op, operands[0], operands[1])) report_overflow(where, node.op, {operands, node.operands.size()});
  if (const auto result = ir::evaluate(node.op, dtype, {operands, node.operands.size()})) return *result;
  if (node.op == Op::shl || node.op == Op::shr)
    fail(where, "a shift of an {} by {} bits; the count must be from 0 to {}", name_of(dtype), to_string(operands[1]),
         8 * size_of(dtype) - 1);
  fail(where, "integer division by zero, of {}; guard the division", to_string(operands[0]));
}

Extents Machine::evaluate(const std::vector<Expr>& exprs) {
  Extents numbers;
  for (const Expr& expr : exprs) numbers.push_back(evaluate(expr).integer());
  return numbers;
}

EvaluatedView& Machine::resolve(const View& view) {
  EvaluatedView& region = regions_[view.get()];
  if (region.levels.empty()) {
    region.dtype = view->dtype;
    for (const ViewNode* node = view.get(); node; node = node->base.get())
      region.levels.push_back(
          {node, Extents(node->shape.size()), Extents(node->cuts.size()), Extents(node->cuts.size())});
  }
  region.storage = frame->buffers.at(view->buffer.get()).get();
  for (EvaluatedView::Level& level : region.levels) {
    region.storage->refine(width_in_bits(level.view->dtype));
    if (!level.view->base) {
      level.shape = region.storage->shape;
      break;
    }
    for (size_t axis = 0; axis < level.shape.size(); ++axis)
      level.shape[axis] = evaluate(level.view->shape[axis]).integer();
    for (size_t axis = 0; axis < level.starts.size(); ++axis) {
      const Cut& cut = level.view->cuts[axis];
      level.starts[axis] = evaluate(cut.start).integer();
      if (cut.size) level.steps[axis] = evaluate(cut.step).integer();
    }
  }
  return region;
}

std::pair<EvaluatedView*, int64_t> Machine::locate(const Place& place, Touch touch) {
  const auto* element = std::get_if<Element>(&place);
  ensure(element, "the interpreter is given unlowered IR");
  // An index may itself load from this view, so the view is resolved last.
  const size_t bottom = index_stack_.size();
  for (const Expr& index : element->indices) index_stack_.push_back(evaluate(index).integer());
  EvaluatedView& region = resolve(element->view);
  const int64_t offset = region.locate(std::span(index_stack_).subspan(bottom), where);
  index_stack_.resize(bottom);
  if (offset == outside) overhangs.add(where, region.storage->buffer, touch, 1);
  return {&region, offset};
}

Scalar Machine::read(const EvaluatedView& region, int64_t offset, Touch touch) {
  if (!region.storage->read_only) check(*region.storage, offset, width_in_bits(region.dtype), touch);
  return region.storage->read(offset, region.dtype);
}

void Machine::write(const EvaluatedView& region, int64_t offset, Scalar value, Touch touch) {
  Storage& storage = *region.storage;
  if (storage.read_only)
    fail(where, "`{}` is an input, so it cannot be written; declare it inout", storage.buffer->name);
  check(storage, offset, width_in_bits(region.dtype), touch);
  if (touch == Touch::write && !storage.published.empty()) storage.published.erase(offset);
  storage.write(offset, convert(value, region.dtype));
}

Scalar Machine::update(const EvaluatedView& region, int64_t offset, AtomicOp op, MemoryOrder order, Scalar value,
                       Scalar expected, bool wants_old) {
  auto& published = region.storage->published;
  const auto found = published.find(offset);
  const Stamp carried = op == AtomicOp::store || found == published.end() ? 0 : found->second;
  if (order == MemoryOrder::acquire || order == MemoryOrder::acq_rel) {
    blocks.acquire(carried);
    threads_acquired = in_threads;
  }
  const bool needs_old = op != AtomicOp::store && (wants_old || op != AtomicOp::exchange);
  const Scalar old = needs_old ? read(region, offset, Touch::atomic_read) : Scalar{region.dtype, 0};
  if (op == AtomicOp::load || (op == AtomicOp::cas && old != expected)) return old;
  write(region, offset, updated(op, region.storage->buffer->space, old, convert(value, region.dtype)),
        Touch::atomic_write);
  if (order == MemoryOrder::release || order == MemoryOrder::acq_rel) {
    published[offset] = blocks.release(carried);
  } else if (op == AtomicOp::store) {
    published.erase(offset);
  }
  return old;
}

void Machine::check(Storage& storage, int64_t offset, int size, Touch touch) {
  const Space space = storage.buffer->space;
  const auto last = static_cast<size_t>((offset + size - 1) / storage.granule);
  for (auto granule = static_cast<size_t>(offset / storage.granule); granule <= last; ++granule) {
    const auto check_among = [&](auto& actors, History& history, bool of_blocks) {
      if (const auto theirs = stamp(actors, history, storage.granules(), granule, touch))
        report_race(storage, offset, of_blocks, history[static_cast<int>(*theirs)][granule], *theirs, touch);
    };
    if (iterations.now() && space != Space::local && !threads_acquired)
      check_among(iterations, storage.by_iterations, false);
    if (blocks.now() && space == Space::global) check_among(blocks, storage.by_blocks, true);
    if (storage.written.empty()) continue;
    if (is_write(touch)) storage.written[granule] = 1;
    if (!storage.written[granule])
      fail(where, "{} is uninitialized when it is read; write or fill it first", storage.describe(offset));
  }
}

void Machine::report_race(const Storage& storage, int64_t offset, bool of_blocks, Stamp other, Touch theirs,
                          Touch ours) {
  const auto name = [&](Stamp stamp) {
    if (!of_blocks)
      return fmt::format("{} {}", siblings.noun,
                         name_of_actor(coordinates_of(iterations.owner(stamp), siblings.shape)));
    Extents index = coordinates_of(blocks.owner(stamp), grid);
    std::ranges::reverse(index);
    return "block " + name_of_actor(index);
  };
  fail(where, "race on {}: {} {} it and {} {} it; {}", storage.describe(offset), name(other), verb_of(theirs),
       name(of_blocks ? blocks.now() : iterations.now()), verb_of(ours),
       of_blocks ? "use atomics, order the blocks with a release and an acquire, or use two kernels" : siblings.remedy);
}

uint64_t Machine::work_limit(uint64_t trips) const {
  return trips <= options.step_limit ? UINT64_MAX : work + std::min(options.step_limit, UINT64_MAX - work);
}

void Machine::count_work() {
  constexpr uint64_t work_between_polls = 1 << 16;
  if (++work < next_poll_ || !options.poll) return;
  next_poll_ = work + work_between_polls;
  options.poll();
}

void Machine::count_step(uint64_t most_work) {
  count_work();
  if (++steps > options.step_limit || work > most_work)
    fail(where,
         "this loop has not ended within the step limit of {} {}; if it does end, raise step_limit (--step-limit){}",
         options.step_limit, steps > options.step_limit ? "iterations" : "iterations and elements",
         blocks.now()
             ? ". The reference interpreter runs blocks and threads in order, so one may wait only on an earlier one"
             : "");
}

void Machine::begin_iterations(Siblings those) {
  siblings = std::move(those);
  threads_acquired = false;
  work += count_of(siblings.shape);
  if (!iterations.begin(count_of(siblings.shape)))
    fail(where, "the reference interpreter runs at most 2^32 parallel iterations in a call; use smaller tensors");
}

}  // namespace tilepp::ir::interpreter
