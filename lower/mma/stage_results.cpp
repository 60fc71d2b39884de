// A thread holds pairs of an accumulator's columns, so its own stores would write parts of sectors. A loop in that
// layout leaves its values in a fragment instead, and a FragmentStore writes them.

#include <map>
#include <numeric>
#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "analysis/contiguity.h"
#include "analysis/region.h"
#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/shared/swizzle_atoms.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int least_row_bytes = 32;
constexpr int most_row_bytes = 128;

/// How many tiles of 8 columns a warp holds side by side; 0 if the layout is not an accumulator's.
int column_tiles_of(const Layout& layout) {
  using Source = Digit::Source;
  const auto starts_with = [&](int axis, const Digit& first, const Digit& second) {
    return layout.axes[axis].size() >= 2 && layout.axes[axis][0] == first && layout.axes[axis][1] == second;
  };
  if (layout.axes.size() != 2 || !starts_with(0, {Source::lane, 8, 4}, {Source::reg, 2}) ||
      !starts_with(1, {Source::reg, 2}, {Source::lane, 4, 1}))
    return 0;
  return layout.axes[1].size() > 2 && layout.axes[1][2].in_registers() ? layout.axes[1][2].size : 1;
}

/// The same loop, with its two indices swapped if that gives it an accumulator's layout.
Stmt upright(const Stmt& stmt) {
  Parallel loop = *stmt.as<Parallel>();
  if (loop.indices.size() != 2) return stmt;
  std::swap(loop.layout->axes[0], loop.layout->axes[1]);
  if (column_tiles_of(*loop.layout) == 0) return stmt;
  std::swap(loop.indices[0], loop.indices[1]);
  std::swap(loop.extents[0], loop.extents[1]);
  for (View& output : loop.outputs) output = transposed(output);
  return make(stmt.where(), std::move(loop));
}

/// A store or a plain atomic addition to a tensor.
struct Output {
  const Pointer* pointer = nullptr;
  Expr value;

  explicit Output(const Stmt& stmt) {
    const auto* atomic = stmt.as<Atomic>();
    const Place* place = stmt.as<Store>()                       ? &stmt.as<Store>()->place
                         : atomic && is_plain_addition(*atomic) ? &atomic->place
                                                                : nullptr;
    if (!place || buffer_of(*place)->space != Space::global) return;
    pointer = &std::get<Pointer>(*place);
    value = atomic ? atomic->value : stmt.as<Store>()->value;
  }
};

/// Splits a loop's body into what computes one output's value, and what finds its place.
class OutputSplitter {
 public:
  OutputSplitter(const Parallel& loop, const Stmt& output, Pointer held, Variable value)
      : effects_(effects_of(loop.body)), output_(output), held_(std::move(held)), value_(std::move(value)) {
    unplaced_ = bound_variables(loop.body);
    succeeds = split(loop.body, computing, placing);
  }

  bool succeeds;
  Block computing;
  Block placing;

 private:
  /// Whether any thread can evaluate it, after the loop.
  bool is_positional(const Expr& expr) const {
    bool is = true;
    for_each_node(expr, [&](const Expr& node) {
      if (const auto* variable = node.as<Variable>()) is &= !unplaced_.contains(*variable);
      if (const auto* read = node.as<Load>())
        is &= buffer_of(read->place)->space != Space::fragment && !effects_.changes(buffer_of(read->place));
    });
    return is;
  }

  /// Whether it may be computed where a guard would have kept it from that.
  bool is_harmless(const Expr& expr) const {
    bool is = true;
    for_each_node(expr, [&](const Expr& node) {
      const auto* operation = node.as<Call>();
      is &= !(node.as<Load>() && buffer_of(node.as<Load>()->place)->space != Space::fragment) &&
            !(operation && is_integer(node.dtype()) && may_be_undefined(operation->op));
    });
    return is;
  }

  bool split(const Block& block, Block& compute, Block& place) {
    bool found = false;
    for (const Stmt& stmt : block) {
      bool holds_output = false;
      for_each_stmt({stmt}, [&](const Stmt& inner) { holds_output |= inner.get() == output_.get(); });
      if (holds_output) {
        if (!(stmt.as<If>() ? split_branch(stmt, compute, place) : split_output(stmt, compute, place))) return false;
        found = true;
        continue;
      }
      compute.push_back(stmt);
      const auto* let = stmt.as<Let>();
      if (found || !let || let->variable->is_mutable || !is_positional(let->value)) continue;
      unplaced_.erase(let->variable);
      place.push_back(stmt);
    }
    return found;
  }

  bool split_branch(const Stmt& stmt, Block& compute, Block& place) {
    If computed = *stmt.as<If>();
    If placed{computed.condition};
    Block inner;
    if (!is_positional(computed.condition) || !split(computed.then_body, inner, placed.then_body)) return false;
    const Store* only = inner.size() == 1 && computed.else_body.empty() ? inner[0].as<Store>() : nullptr;
    computed.then_body = inner;
    compute.push_back(only && is_harmless(only->value) ? inner[0] : make(stmt.where(), std::move(computed)));
    place.push_back(make(stmt.where(), std::move(placed)));
    return true;
  }

  bool split_output(const Stmt& stmt, Block& compute, Block& place) const {
    const Output output(stmt);
    if (stmt.get() != output_.get() || !is_positional(output.pointer->offset)) return false;
    compute.push_back(make(stmt.where(), Store{held_, output.value}));
    place.push_back(stmt.as<Store>() ? make(stmt.where(), Store{*output.pointer, value_})
                                     : make(stmt.where(), Atomic{AtomicOp::add, *output.pointer, value_}));
    return true;
  }

  Effects effects_;
  const Stmt& output_;
  Pointer held_;
  Variable value_;
  std::unordered_set<Variable> unplaced_;
};

class ResultStager : public AnalyzingRewriter {
 public:
  explicit ResultStager(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {
    const KernelOptions& options = lowering.kernel().options;
    const Effects effects = effects_of(lowering.program);
    stages_ = options.stage_results && lowering.budget.staging_buffers > 0;
    // Nobody waits for a box to land, so nothing else in the kernel may depend on it.
    uses_tma_ = options.tma && lowering.target.has(feature::tma) && !effects.releases && !effects.unknown;
    for_each_stmt(lowering.program, [&](const Stmt& stmt) {
      const bool adds = stmt.as<Atomic>() && is_plain_addition(*stmt.as<Atomic>());
      for (const auto& [buffer, mask] : own_effects(stmt).buffers)
        ordered_uses_[buffer] += adds && mask == updates_atomically ? 0 : mask == writes ? 1 : 2;
      if (adds) added_to_.insert(buffer_of(stmt.as<Atomic>()->place));
    });
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (stmt.as<Parallel>()) return stage_outputs(stmt, out);
    const auto* loop = stmt.as<For>();
    const int is_users_loop = stmt.as<Loop>() || (loop && loop->index != lowering_.block_loop) ? 1 : 0;
    users_loops_ += is_users_loop;
    out.push_back(stmt.as<Threads>() ? stmt : rewrite_fields(stmt));
    users_loops_ -= is_users_loop;
  }

  Block allocations;
  std::vector<Buffer> read_by_tma;

 private:
  void stage_outputs(const Stmt& original, Block& out) {
    const Stmt stmt = upright(original);
    Parallel loop = *stmt.as<Parallel>();
    const auto extents = static_shape(loop.extents);
    Block stores;
    if (stages_ && extents && column_tiles_of(*loop.layout) > 0 && (*extents)[0] <= loop.layout->span(0) &&
        (*extents)[1] <= loop.layout->span(1) && std::ranges::min(*extents) > 1 && !exits_early(loop.body)) {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.enter(stmt, 0);
      for (const Stmt& output : outputs_of(stmt))
        stage(output, !runs_along_rows(*Output(output).pointer, loop), loop, out, stores);
    }
    if (stores.empty()) loop = *original.as<Parallel>();
    loop.outputs.clear();
    out.push_back(make(stmt.where(), std::move(loop)));
    append(out, stores);
  }

  /// Those that gain from wide stores, and may wait until the loop has ended.
  Block outputs_of(const Stmt& stmt) {
    const Parallel& loop = *stmt.as<Parallel>();
    const Effects effects = effects_of(loop.body);
    if (effects.acquires || effects.releases) return {};
    // Copies of a thread's work would each have to repeat it, once the loop writes a fragment.
    const bool has_copies = loop.layout->distinct_threads() < lowering_.group.size;
    if (has_copies && (contains<Atomic>(loop.body, [](const Atomic& atomic) { return atomic.result != nullptr; }) ||
                       std::ranges::any_of(effects.buffers, [&](const auto& use) {
                         return is_memory(use.first) && (use.second & reads) != 0 && effects.changes(use.first);
                       })))
      return {};
    Block outputs;
    std::unordered_set<Buffer> changed;
    for_each_stmt(loop.body, [&](const Stmt& inner) {
      const Effects own = own_effects(inner);
      std::erase_if(outputs, [&](const Stmt& earlier) { return own.on(Output(earlier).pointer->buffer) != 0; });
      const Pointer* pointer = Output(inner).pointer;
      if (pointer && !changed.contains(pointer->buffer) && row_bytes(loop, pointer->dtype) >= least_row_bytes &&
          (runs_along_rows(*pointer, loop) || runs_along_columns(*pointer, loop)))
        outputs.push_back(inner);
      for (const auto& [buffer, mask] : own.buffers)
        if (mask != reads) changed.insert(buffer);
    });
    return outputs;
  }

  bool runs_along_rows(const Pointer& pointer, const Parallel& loop) const {
    return contiguous_alignment(pointer, loop.indices[1], lowering_) >= size_of(pointer.dtype);
  }

  /// A warp's elements of 4 bytes or more fill sectors as they are, so only TMA gains from staging those.
  bool runs_along_columns(const Pointer& pointer, const Parallel& loop) const {
    const bool is_box = uses_tma_ && std::ranges::count(loop.outputs, pointer.buffer, &ViewNode::buffer) > 0;
    return (size_of(pointer.dtype) < 4 || is_box) &&
           contiguous_alignment(pointer, loop.indices[0], lowering_) > size_of(pointer.dtype);
  }

  static int row_bytes(const Parallel& loop, DType type) {
    return std::gcd(8 * column_tiles_of(*loop.layout) * size_of(type), most_row_bytes);
  }

  void stage(const Stmt& output, bool transposes, Parallel& loop, Block& before, Block& after) {
    const Location& where = output.where();
    const Buffer tensor = Output(output).pointer->buffer;
    const DType type = Output(output).pointer->dtype;
    const Buffer values = make_buffer(tensor->name + "_values", Space::fragment, type, loop.extents, where);
    const Variable value = make_variable("value", type);
    const std::vector<Expr> at = {Variable(loop.indices[0]), Variable(loop.indices[1])};
    OutputSplitter splitter(loop, output, AccessPtr(whole(values), writes).pointer(at), value);
    if (!splitter.succeeds) return;
    loop.body = std::move(splitter.computing);
    lowering_.fragment_layouts[values] = *loop.layout;
    before.push_back(make(where, Allocate{values}));

    const int columns = row_bytes(loop, type) / size_of(type);
    FragmentStore store{values,
                        transposes ? staging_tile(where, type, columns, FragmentStore::piece_rows)
                                   : staging_tile(where, type, FragmentStore::piece_rows, columns),
                        {},
                        loop.cache,
                        loop.indices,
                        value,
                        std::move(splitter.placing),
                        transposes};
    const auto region = std::ranges::find(loop.outputs, tensor, &ViewNode::buffer);
    const bool adds = output.as<Atomic>() != nullptr;
    if (uses_tma_ && region != loop.outputs.end() && ordered_uses_.at(tensor) == (adds ? 0 : 1) &&
        (adds ? can_add_by_tma(type) : !added_to_.contains(tensor))) {
      store.outputs = {*region};
      if (std::ranges::count(read_by_tma, store.staging) == 0) read_by_tma.push_back(store.staging);
      // An earlier trip may have written the same place.
      if (!adds && users_loops_ > 0)
        after.push_back(in_each_thread(where, {make(where, Wait{AsyncUnit::bulk, 0, {}, {tensor}})}));
    }
    append(after, Cloner().rewrite_block({make(where, std::move(store))}));
  }

  static bool can_add_by_tma(DType type) {
    return type == f32 || type == f16 || type == bf16 || type == i32 || type == u32;
  }

  Buffer staging_tile(const Location& where, DType type, int rows, int columns) {
    Buffer& tile = staging_tiles_[{type, rows, columns}];
    if (tile) return tile;
    const int pieces = lowering_.group.size / warp_size * lowering_.budget.staging_buffers;
    tile = allocate(where, "staged", Space::shared, type, {pieces, rows, columns}, allocations);
    if (const auto atoms = SwizzleAtoms::of(tile, lowering_)) atoms->adopt(lowering_);
    lowering_.swizzles.try_emplace(tile);
    lowering_.warp_tiles.insert(tile);
    return tile;
  }

  Lowering& lowering_;
  bool stages_;
  bool uses_tma_;
  /// For each tensor: 1 for each store, and more for each other use but an addition.
  std::unordered_map<Buffer, int> ordered_uses_;
  std::unordered_set<Buffer> added_to_;
  std::map<std::tuple<DType, int, int>, Buffer> staging_tiles_;
  int users_loops_ = 0;
};

}  // namespace

void stage_results(Lowering& lowering) {
  ResultStager stager(lowering);
  lowering.program = stager.rewrite_block(lowering.program);
  Block body = std::move(stager.allocations);
  append(body, lowering.kernel().body);
  if (!stager.read_by_tma.empty())
    body.push_back(
        in_each_thread(lowering.where(), {make(lowering.where(), Wait{AsyncUnit::bulk, 0, stager.read_by_tma})}));
  lowering.replace_body(std::move(body));
}

}  // namespace tilepp::lower
