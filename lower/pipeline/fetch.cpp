#include "lower/pipeline/fetch.h"

#include "ir/visit.h"
#include "lower/contiguity.h"
#include "lower/region.h"

namespace tilepp::lower {

using namespace ir;

namespace {

int async_piece_bytes(const Copy& copy, Lowering& lowering) {
  const int rank = copy.source->rank();
  const int size = size_of(copy.source->dtype);
  const AccessPtr source(copy.source, reads);
  for (int bytes = std::min(16, lowering.alignment_of(copy.destination->buffer));
       rank > 0 && bytes >= std::max(size, 4); bytes /= 2) {
    const int width = bytes / size;
    const Variable element = make_variable("v");
    Indices at(rank);
    at.values.back() = at.values.back() * width + (width > 1 ? Expr(element) : constant(0));
    if (width == 1) return bytes;
    if (*as_integer(copy.source->shape.back()) % width == 0 &&
        contiguous_alignment(source.pointer(at.values), element, lowering) >= bytes &&
        is_uniform(source.inside(at.values), element, width, lowering.analyzer))
      return bytes;
  }
  return 0;
}

bool is_plain_fetch(const Copy& copy) {
  const auto* fill = copy.fill.as<Scalar>();
  return copy.source->buffer->space == Space::global && copy.destination->buffer->space == Space::shared &&
         !copy.destination->base && copy.source->dtype == copy.destination->dtype && static_shape(copy.source->shape) &&
         fill && fill->bits == 0;
}

}  // namespace

Foresight::Foresight(const Block& region) : effects_(effects_of(region)) {
  for_each_stmt(region, [&](const Stmt& stmt) {
    const bool is_known = (stmt.as<Let>() || stmt.as<For>() || stmt.as<Kernel>()) && knows(stmt);
    if (!is_known) for_each_binding(stmt, [&](const Variable& variable) { unknown_.insert(variable); });
  });
}

bool Foresight::is_stable(const Buffer& buffer) const {
  return buffer->space == Space::global && !effects_.changes(buffer) && !effects_.acquires && !effects_.unknown;
}

bool Foresight::knows(const Expr& expr) const {
  bool known = true;
  for_each_node(expr, [&](const Expr& node) {
    if (const auto* variable = node.as<Variable>()) known &= !(*variable)->is_mutable && !unknown_.contains(*variable);
    if (const auto* read = node.as<Load>()) known &= is_stable(buffer_of(read->place));
    known &= !node.as<AddressOf>();
  });
  return known;
}

bool Foresight::knows(const Stmt& stmt) const {
  bool known = !stmt.as<Let>() || !stmt.as<Let>()->variable->is_mutable;
  for_each_operand(stmt, [&](const Expr& operand) { known &= knows(operand); });
  return known;
}

std::unordered_map<Buffer, int> count_uses(const Block& block) {
  std::unordered_map<Buffer, int> uses;
  for_each_stmt(block, [&](const Stmt& stmt) {
    for (const auto& [buffer, mask] : own_effects(stmt).buffers) ++uses[buffer];
  });
  return uses;
}

std::vector<Fetch> find_fetches(const Block& block, const std::unordered_map<Buffer, int>& uses, Lowering& lowering) {
  const Analyzer::Scope scope(lowering.analyzer);
  std::vector<Fetch> fetches;
  for (size_t position = 0; position < block.size(); ++position) {
    lowering.analyzer.pass(block[position]);
    const auto* copy = block[position].as<Copy>();
    if (!copy || !is_plain_fetch(*copy)) continue;
    const Buffer& tile = copy->destination->buffer;
    Fetch fetch{block[position], position, 0, 0};
    int readers = 0;
    for (size_t later = position + 1; later < block.size() && !exits_early({block[later]}); ++later) {
      if (effects_of({block[later]}).on(tile) != reads) continue;
      if (readers == 0) fetch.first_use = later;
      fetch.last_use = later;
      readers += count_uses({block[later]}).at(tile);
    }
    if (readers == 0 || readers + 1 != uses.at(tile)) continue;
    fetch.transfer = TensorTransfer::plan(copy->source, tile, lowering);
    fetch.piece_bytes = async_piece_bytes(*copy, lowering);
    fetches.push_back(std::move(fetch));
  }
  return fetches;
}

Buffer allocate_stages(const Buffer& tile, int count, Lowering& lowering, Block& out) {
  std::vector<int64_t> shape = *static_shape(tile->shape);
  shape.insert(shape.begin(), count);
  Buffer stages = allocate(tile->where, tile->name, Space::shared, tile->dtype, shape, out);
  if (lowering.swizzles.contains(tile)) lowering.swizzles[stages] = lowering.swizzles.at(tile);
  if (lowering.paneled_tiles.contains(tile)) lowering.paneled_tiles.insert(stages);
  return stages;
}

View StageSelector::rewrite_view(const View& view) {
  const auto found = view->base ? selected_.end() : selected_.find(view->buffer);
  if (found == selected_.end()) return Rewriter::rewrite_view(view);
  std::vector<Cut> cuts = {{found->second.second}};
  for (const Expr& extent : view->shape) cuts.push_back({constant(0), extent});
  return sliced(whole(found->second.first), std::move(cuts));
}

Place StageSelector::rewrite_place(const Place& place) {
  auto pointer = std::get<Pointer>(Rewriter::rewrite_place(place));
  const auto found = selected_.find(pointer.buffer);
  if (found == selected_.end()) return pointer;
  const int64_t units = element_count(pointer.buffer) * size_of(pointer.buffer->dtype) / pointer.unit;
  return Pointer{found->second.first, found->second.second * units + pointer.offset, pointer.unit, pointer.dtype};
}

Cursor::Cursor(const Location& where, const std::string& name, int stage_count, int first_stage, Block& out)
    : slot(make_variable(name, u32, true)), stages(stage_count) {
  out.push_back(make(where, Let{slot, constant(first_stage, u32)}));
}

Expr Cursor::stage(const Location& where, Block& out) const {
  return stages == 1 ? constant(0) : bind_value(where, "stage", cast(slot, i64), out);
}

void Cursor::advance(const Location& where, Block& out, const Variable& phase) const {
  const Expr wraps = stages == 1 ? truth(true) : eq(slot, stages - 1);
  if (phase) out.push_back(make(where, Assign{phase, call(Op::bit_xor, {phase, cast(wraps, u32)})}));
  if (stages > 1) out.push_back(make(where, Assign{slot, ir::select(wraps, constant(0, u32), Expr(slot) + 1)}));
}

Stmt for_trip(const Location& where, const For& loop, const Expr& index, const Block& code) {
  const Foresight foresight(loop.body);
  Block trip;
  for (const Stmt& stmt : loop.body)
    if (stmt.as<Let>() && foresight.knows(stmt)) trip.push_back(stmt);
  append(trip, code);
  return guarded(where, index < loop.stop, Cloner({{loop.index, index}}).rewrite_block(trip));
}

}  // namespace tilepp::lower
