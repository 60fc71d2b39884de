#include "ir/verifier.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/effects.h"
#include "ir/fail.h"
#include "ir/fields.h"
#include "ir/printer.h"
#include "ir/visit.h"

namespace tilepp::ir {
namespace {

/// Who runs a statement. A mask of these says where a kind of statement may stand.
enum Runner : uint8_t { host = 1, block = 2, iteration = 4, thread = 8, combining = 16 };
constexpr unsigned device = block | iteration | thread;

const char* describe(Runner runner) {
  constexpr const char* places[] = {"on the host", "at block level", "in a Parallel", "in a thread", "in a combiner"};
  return places[std::countr_zero(unsigned{runner})];
}

template <class Node, class... Kinds>
constexpr bool is_one_of = (std::is_same_v<Node, Kinds> || ...);

template <class Node>
constexpr unsigned allowed_runners(bool lowering) {
  if (is_one_of<Node, Kernel, CallKernel, Launch, Read>) return host;
  if (is_one_of<Node, Copy, Fill, AtomicRegion, Scan, Reduce, Gemm, LibraryCall>) return host | block;
  if (is_one_of<Node, Parallel, Threads, Annotate>) return block;
  if (is_one_of<Node, SyncGrid>) return lowering ? device : unsigned{block};
  if (is_one_of<Node, FragmentScan, FragmentReduce, FragmentGather, TileGemm, FragmentStore, Prefetch, Acquire, Release,
                PingPong>)
    return lowering ? block : 0;
  if (is_one_of<Node, Barrier, Shuffle, SyncWarp, Vote, OrAcrossLanes, Mbarrier, TryCancel, QueryCancel>)
    return lowering ? device : unsigned{thread};
  if (is_one_of<Node, Move, Elect, NamedBarrier, SyncRoles, SetRegisters, Commit, Wait, Fence, AsyncCopy, TensorCopy,
                BulkCopy, MoveMatrices, Mma, Wgmma, RoundToWord, PairOp, Permute, VectorAdd, GridDependencyWait,
                LaunchDependents, PrefetchTensorMap, TensorAllocate, TensorMove, CopyScales, TensorMma, TensorCommit>)
    return lowering ? device : 0;
  if (is_one_of<Node, CallDevice>) return lowering ? device : iteration | thread;
  if (is_one_of<Node, Atomic, Ptx>) return device;
  return host | device | combining;
}

/// The last level at which a statement like this may stand.
Level last_level_of(const Stmt& stmt) {
  if (stmt.as<Copy>() || stmt.as<Fill>() || stmt.as<AtomicRegion>() || stmt.as<Scan>() || stmt.as<Reduce>() ||
      stmt.as<Annotate>() || stmt.as<Gemm>() || stmt.as<Prefetch>())
    return Level::tile;
  if (const auto* loop = stmt.as<Parallel>()) return loop->layout ? Level::scheduled : Level::tile;
  const bool is_on_fragments = stmt.as<FragmentScan>() || stmt.as<FragmentReduce>() || stmt.as<FragmentGather>() ||
                               stmt.as<TileGemm>() || stmt.as<FragmentStore>();
  return is_on_fragments ? Level::scheduled : Level::per_thread;
}

class Verifier {
 public:
  /// With `lowering`, the statements that only passes make are allowed.
  Verifier(Runner runner, bool lowering) : runner_(runner), lowering_(lowering) {}

  template <class Handle>
  void bind(const Handle& name) {
    expect(ever_bound_.insert(name.get()).second, "`{}` is bound twice", name->name);
    in_scope_[name.get()] = boundaries_;
    bound_order_.push_back(name.get());
  }

  /// From now on, variables and global buffers that `stmt` does not bind count as bound outside it.
  void assume_free_names_bound(const Stmt& stmt) {
    bound_inside_.emplace();
    for_each_stmt({stmt}, [&](const Stmt& inner) {
      for_each_binding(inner, [&](const Variable& variable) { bound_inside_->insert(variable.get()); });
    });
  }

  void check_extents(const std::vector<Expr>& extents) {
    for (const Expr& extent : extents) {
      visit(extent);
      check_fixed_index(extent);
    }
  }

  void visit(const Block& statements) {
    for (const Stmt& stmt : statements) {
      const Stmt* outer = std::exchange(stmt_, &stmt);
      std::visit([&](const auto& node) { visit_statement(node); }, stmt->value);
      stmt_ = outer;
    }
  }

  template <class... Args>
  void expect(bool holds, fmt::format_string<Args...> problem, Args&&... args) const {
    if (!holds) reject(fmt::vformat(problem, fmt::make_format_args(args...)));
  }

 private:
  [[noreturn]] void reject(const std::string& problem) const {
    if (!stmt_) throw InternalError("invalid IR: " + problem);
    throw InternalError(
        fmt::format("invalid IR: {}, in `{}` from {}", problem, headline(*stmt_), to_string(stmt_->where())));
  }

  // Scopes.

  void unbind_after(size_t count) {
    for (; bound_order_.size() > count; bound_order_.pop_back()) in_scope_.erase(bound_order_.back());
  }

  template <class Handle>
  void use(const Handle& name, const char* kind, bool may_be_free) {
    expect(name != nullptr, "a {} is missing", kind);
    if (in_scope_.contains(name.get())) return;
    if (may_be_free && bound_inside_ && !bound_inside_->contains(name.get())) return;
    expect(!ever_bound_.contains(name.get()), "{} `{}` is used outside its scope", kind, name->name);
    reject(fmt::format("{} `{}` is used but never bound", kind, name->name));
  }

  /// Whether no Kernel, Parallel, Threads or Combiner lies between the name's binding and here.
  bool is_own(const void* name) const {
    const auto found = in_scope_.find(name);
    return found != in_scope_.end() && found->second == boundaries_;
  }

  template <class Node>
  void visit_statement(const Node& node) {
    expect(allowed_runners<Node>(lowering_) & runner_, "{} may not stand {}", kind_of(*stmt_), describe(runner_));
    const size_t outer_names = bound_order_.size();
    bool has_blocks = false;
    for_each_field(node, [&]<class Field>(const Field& field) {
      if constexpr (std::is_same_v<Field, Block>) {
        has_blocks = true;
        visit_body(node, field);
      } else {
        visit(field);
      }
    });
    if constexpr (requires { node.axis, node.combiner; }) check_combiner(node.combiner);
    check(node);
    if (has_blocks) unbind_after(outer_names);
  }

  template <class Node>
  void visit_body(const Node& node, const Block& body) {
    constexpr bool is_combiner = requires { node.combiner; };
    constexpr bool is_boundary = is_combiner || is_one_of<Node, Kernel, Parallel, FragmentStore, Threads>;
    const Runner outer = runner_;
    const size_t outer_names = bound_order_.size();
    if (is_boundary)
      runner_ = is_combiner                                ? combining
                : is_one_of<Node, Kernel>                  ? block
                : is_one_of<Node, Parallel, FragmentStore> ? iteration
                                                           : thread;
    boundaries_ += is_boundary;
    visit(body);
    if constexpr (is_combiner) {
      for (const Expr& result : node.combiner.results) visit(result);
    } else {
      unbind_after(outer_names);
    }
    boundaries_ -= is_boundary;
    runner_ = outer;
  }

  // Fields.

  template <class Field>
  void visit(const Field& /*plain data*/) {}
  template <class Handle>
  void visit(const Binding<Handle>& name) {
    if (name) bind<Handle>(name);
  }
  void visit(const Variable& variable) { use(variable, "variable", true); }
  void visit(const Label& label) { use(label, "label", false); }
  void visit(const Buffer& buffer) { use(buffer, "buffer", buffer && buffer->space == Space::global); }

  void visit(const Expr& expr) {
    if (!expr) return;
    if (const auto* variable = expr.as<Variable>()) {
      visit(*variable);
    } else if (const auto* node = expr.as<Call>()) {
      for (const Expr& operand : node->operands) visit(operand);
    } else if (const auto* read = expr.as<Load>()) {
      visit(read->place);
      check_reachable(buffer_of(read->place));
    } else if (const auto* address = expr.as<AddressOf>()) {
      visit(address->place);
    }
  }

  void visit(const View& view) {
    expect(view != nullptr, "a region is missing");
    if (!view->base) return visit(view->buffer);
    visit(view->base);
    check_extents(view->shape);
    for (const Cut& cut : view->cuts) {
      check_extents({cut.start});
      if (cut.size) check_extents({cut.step});
      expect(!cut.size || as_integer(cut.step) != 0, "a slice has a step of 0");
    }
  }

  void visit(const Pointer& pointer) {
    visit(pointer.buffer);
    visit(pointer.offset);
    expect(pointer.offset && is_integer(pointer.offset.dtype()), "an offset into `{}` is not an integer",
           pointer.buffer->name);
  }

  void visit(const Place& place) {
    const auto* element = std::get_if<Element>(&place);
    if (!element) return visit(std::get<Pointer>(place));
    visit(element->view);
    expect(element->indices.size() == element->view->shape.size(), "`{}` has {} axes but {} indices",
           element->view->buffer->name, element->view->shape.size(), element->indices.size());
    for (const Expr& index : element->indices) {
      visit(index);
      check_type(index, i64, "an index");
    }
  }

  // What each kind of statement asks of its fields.

  void check_type(const Expr& expr, DType dtype, const char* role) const {
    expect(static_cast<bool>(expr), "{} is missing", role);
    expect(expr.dtype() == dtype, "{} is {} where {} is needed", role, name_of(expr.dtype()), name_of(dtype));
  }

  void check_fixed_index(const Expr& expr, DType dtype = i64) const {
    check_type(expr, dtype, "a bound");
    if (expr->reads_state) reject(fmt::format("the bound `{}` reads memory or a mutable variable", to_string(expr)));
  }

  void check_reachable(const Buffer& buffer) const {
    expect(runner_ != host, "the host touches an element of `{}`", buffer->name);
    expect(runner_ != combining || buffer->space == Space::local, "a combiner touches `{}`", buffer->name);
  }

  void check_assignable(const Variable& variable) const {
    expect(variable->is_mutable, "`{}` is assigned but not mutable", variable->name);
    expect(lowering_ || is_own(variable.get()), "`{}` is assigned {} but declared outside", variable->name,
           describe(runner_));
  }

  void check_indices(const std::vector<Binding<Variable>>& indices, const std::vector<Expr>& extents) const {
    expect(indices.size() == extents.size(), "there are {} indices for {} extents", indices.size(), extents.size());
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      check_loop_variable(indices[axis]);
      check_fixed_index(extents[axis], lowering_ ? extents[axis].dtype() : i64);
    }
  }

  void check_loop_variable(const Variable& index) const {
    expect(index && !index->is_mutable && (lowering_ ? is_integer(index->dtype) : index->dtype == i64),
           "a loop's index is not an immutable i64");
  }

  /// Extents that are not constants are the program's business.
  void check_shape(const View& view, const std::vector<Expr>& shape) const {
    const auto may_equal = [](const Expr& a, const Expr& b) { return !as_integer(a) || !as_integer(b) || same(a, b); };
    expect(std::ranges::equal(view->shape, shape, may_equal), "the region of `{}` has the wrong shape",
           view->buffer->name);
  }

  void check_axis(int axis, const std::vector<Expr>& shape) const {
    expect(axis >= 0 && axis < std::ssize(shape), "axis {} is outside rank {}", axis, shape.size());
  }

  void check_combiner(const Combiner& combiner) const {
    const size_t width = combiner.results.size();
    expect(combiner.kind != Combiner::Kind::custom || width > 0, "a custom combiner has no results");
    expect(combiner.left.size() == width && combiner.right.size() == width &&
               (combiner.identity.empty() || combiner.identity.size() == width),
           "a combiner's tuples differ in length");
    for (size_t k = 0; k < width; ++k) {
      const DType dtype = combiner.left[k]->dtype;
      expect(combiner.right[k]->dtype == dtype, "a combiner's operands differ in dtype");
      check_type(combiner.results[k], dtype, "a combiner's result");
      if (!combiner.identity.empty()) check_type(combiner.identity[k], dtype, "a combiner's identity");
    }
  }

  template <class Node>
  void check_lines(const Node& node, bool drops_axis) const {
    const size_t width = node.combiner.kind == Combiner::Kind::custom ? node.combiner.results.size() : 1;
    expect(node.sources.size() == width && node.destinations.size() == width,
           "the combiner takes {} regions on each side", width);
    std::vector<Expr> shape = node.sources[0]->shape;
    check_axis(node.axis, shape);
    for (const View& source : node.sources) check_shape(source, shape);
    if (drops_axis && !node.offsets.empty()) return;
    if (drops_axis) shape.erase(shape.begin() + node.axis);
    for (const View& destination : node.destinations) check_shape(destination, shape);
  }

  void check_text(const Text& text) const {
    expect(text.pieces.size() == text.values.size() + 1, "a text has {} pieces around {} values", text.pieces.size(),
           text.values.size());
  }

  template <class Node>
  void check(const Node& /*node*/) const {}
  void check(const Let& node) const { check_type(node.value, node.variable->dtype, "the value"); }
  void check(const If& node) const { check_type(node.condition, boolean, "the condition"); }
  void check(const Read& node) const { check_type(Variable(node.result), dtype_of(node.place), "the result"); }
  void check(const Print& node) const { check_text(node.text); }
  void check(const Parallel& node) const { check_indices(node.indices, node.extents); }
  void check(const Fill& node) const { check_type(node.value, node.destination->dtype, "the value"); }
  void check(const AtomicRegion& node) const { check_shape(node.destination, node.source->shape); }
  void check(const Reduce& node) const { check_lines(node, true); }
  void check(const Ptx& node) const {
    for (const Variable& output : node.outputs) check_assignable(output);
  }
  void check(const Assign& node) const {
    check_assignable(node.variable);
    check_type(node.value, node.variable->dtype, "the value");
  }
  void check(const Allocate& node) {
    const Space space = node.buffer->space;
    const unsigned levels = space == Space::global  ? unsigned{host}
                            : space == Space::local ? device | combining
                            : lowering_             ? device
                                                    : unsigned{block};
    expect(levels & runner_, "{} memory may not be allocated {}", name_of(space), describe(runner_));
    check_extents(node.buffer->shape);
    const Placement& placement = node.placement;
    expect(space == Space::shared || (!placement.swizzle && (placement.offset < 0 || space == Space::tensor)),
           "only a tile has a place in memory");
    expect(!placement.in_swizzle_atoms || placement.swizzle, "swizzle atoms need a swizzle");
    if (!placement.layout) return;
    expect(space == Space::fragment && placement.layout->axes.size() == node.buffer->shape.size(),
           "a layout is for a fragment of its rank");
    for (int axis = 0; axis < std::ssize(node.buffer->shape); ++axis)
      expect(placement.layout->span(axis) >= as_integer(node.buffer->shape[axis]), "a layout misses part of axis {}",
             axis);
  }
  void check(const Prefetch& node) const {
    expect(node.stages > 0 && !node.tiles.empty(), "a prefetch has no stage");
    for (const auto& [buffer, mask] : effects_of(node.body).buffers)
      expect(mask == reads || std::ranges::count(node.tiles, buffer) > 0, "a prefetch changes `{}`", buffer->name);
  }
  void check(const Mbarrier& node) const {
    check_type(node.address, u32, "the address");
    if (node.operand) check_type(node.operand, u32, "the operand");
    if (node.predicate) check_type(node.predicate, boolean, "the predicate");
  }
  void check(const Vote& node) const { check_type(node.condition, boolean, "the condition"); }
  void check(const AsyncCopy& node) const {
    const auto* address = node.to.as<AddressOf>();
    expect(address && (address->bytes == 4 || address->bytes == 8 || address->bytes == 16),
           "cp.async has no such size");
    check_type(node.valid_bytes, u32, "the size");
  }
  void check(const TensorCopy& node) const {
    expect(node.coordinates.size() == node.map.shape.size() && node.map.box.size() == node.map.shape.size(),
           "a box does not have its map's rank");
    for (const Expr& coordinate : node.coordinates) check_type(coordinate, i32, "a coordinate");
    expect((node.kind == TensorCopy::Kind::load) == static_cast<bool>(node.barrier), "only a load has a barrier");
  }
  void check(const BulkCopy& node) const {
    expect(node.bytes > 0 && node.bytes % 16 == 0, "a bulk copy of {} bytes", node.bytes);
    expect((node.to.dtype() == u32) == static_cast<bool>(node.barrier), "only a load has a barrier");
  }
  void check(const PairOp& node) const {
    expect(std::ssize(node.words) == info(node.op).operands, "{} has {} operands", info(node.op).name,
           node.words.size());
    for (const Expr& word : node.words) check_type(word, integer_type(2 * size_of(node.type), false), "a pair");
  }
  void check(const FragmentGather& node) const {
    check_indices(node.indices, node.to->shape);
    check_fixed_index(node.offset);
  }
  void check(const MoveMatrices& node) const {
    expect(node.words.size() <= 4 && std::has_single_bit(node.words.size()), "a move of {} matrices",
           node.words.size());
  }
  void check(const Wgmma& node) const {
    expect(node.accumulators.size() % 4 == 0 && node.accumulators.size() <= 128, "wgmma has no such width");
    expect(node.a_words.empty() == static_cast<bool>(node.a.low_word), "A is in registers or in a tile");
  }
  void check(const TensorMove& node) const {
    check_type(node.address, u32, "the address");
    expect(node.words.size() <= 128 && std::has_single_bit(node.words.size()), "a move of {} words", node.words.size());
  }
  void check(const TensorMma& node) const {
    expect((node.rows == 64 || node.rows == 128) && node.columns % 8 == 0 && node.columns <= 256,
           "tcgen05.mma has no such shape");
    expect(!node.a_address == static_cast<bool>(node.a.low_word), "A is in tensor memory or in a tile");
  }
  void check(const For& node) const {
    check_loop_variable(node.index);
    for (const Expr& bound : {node.start, node.stop, node.step}) check_fixed_index(bound, node.index->dtype);
    expect(as_integer(node.step) != 0, "a loop has a step of 0");
  }
  void check(const Exit& node) const {
    expect(is_own(node.label.get()), "the exit to `{}` is {} but its scope is outside", node.label->name,
           describe(runner_));
  }
  void check(const Require& node) const {
    check_type(node.condition, boolean, "the condition");
    check_text(node.message);
  }
  void check(const Store& node) const {
    const Buffer& buffer = buffer_of(node.place);
    check_reachable(buffer);
    check_type(node.value, dtype_of(node.place), "the value");
    expect(lowering_ || buffer->space != Space::local || is_own(buffer.get()),
           "local array `{}` is written {} but declared outside", buffer->name, describe(runner_));
  }
  void check(const Atomic& node) const {
    const DType dtype = dtype_of(node.place);
    if (node.op != AtomicOp::load) check_type(node.value, dtype, "the value");
    if (node.op == AtomicOp::cas) check_type(node.expected, dtype, "the expected value");
    if (node.result) check_type(Variable(node.result), dtype, "the result");
  }
  void check(const Kernel& node) const {
    check_indices(node.indices, node.grid);
    expect(!node.grid.empty() && node.grid.size() <= 3, "a grid has {} axes", node.grid.size());
    const int threads = node.options.threads;
    expect(threads > 0 && threads <= 1024 && threads % warp_size == 0, "a block has {} threads", threads);
  }
  void check(const Copy& node) const {
    check_shape(node.destination, node.source->shape);
    check_type(node.fill, node.destination->dtype, "the fill value");
  }
  void check(const Scan& node) const {
    check_lines(node, false);
    expect(!node.exclusive || node.combiner.kind != Combiner::Kind::custom || !node.combiner.identity.empty(),
           "an exclusive scan has no identity");
  }
  void check(const Shuffle& node) const {
    check_type(node.lane, i32, "the lane");
    check_type(node.value, node.result->dtype, "the value");
  }
  void check(const Move& node) const {
    expect(node.bytes <= 16 && std::has_single_bit(static_cast<unsigned>(node.bytes)), "a move of {} bytes",
           node.bytes);
  }

  Runner runner_;
  bool lowering_;
  int boundaries_ = 0;
  const Stmt* stmt_ = nullptr;
  /// Each visible name, with the number of boundaries around its binding.
  std::unordered_map<const void*, int> in_scope_;
  std::vector<const void*> bound_order_;
  std::unordered_set<const void*> ever_bound_;
  std::optional<std::unordered_set<const void*>> bound_inside_;
};

}  // namespace

void verify(const Function& function) {
  Verifier verifier(host, false);
  for (const Variable& dim : function.dims) verifier.bind(dim);
  for (const Parameter& parameter : function.parameters) {
    if (parameter.scalar) {
      verifier.bind(parameter.scalar);
      continue;
    }
    verifier.bind(parameter.stored());
    if (!parameter.strided) continue;
    for (const Expr& stride : parameter.tensor->strides)
      if (const auto* variable = stride.as<Variable>()) verifier.bind(*variable);
  }
  for (const Parameter& parameter : function.parameters)
    if (parameter.tensor) verifier.check_extents(parameter.tensor->shape);
  verifier.visit(function.body);
}

void verify(const Stmt& kernel, Level level) {
  ensure(kernel.as<Kernel>(), "the statement to verify is a Kernel");
  Verifier verifier(host, true);
  verifier.assume_free_names_bound(kernel);
  verifier.visit(Block{kernel});
  for_each_stmt({kernel}, [&](const Stmt& stmt) {
    if (last_level_of(stmt) < level) verifier.expect(false, "`{}` is left over from an earlier level", headline(stmt));
  });
}

void verify(const DeviceKernel& kernel) {
  Verifier verifier(thread, true);
  verifier.bind(kernel.thread);
  for (const Variable& index : kernel.block) verifier.bind(index);
  if (kernel.resident_blocks) verifier.bind(kernel.resident_blocks);
  std::unordered_set<Buffer> tensors;
  for (const KernelParameter& parameter : kernel.parameters) {
    if (parameter.tensor) {
      if (tensors.insert(parameter.tensor).second) verifier.bind(parameter.tensor);
      if (parameter.map) verifier.bind(parameter.scalar);
      continue;
    }
    verifier.bind(parameter.scalar);
    verifier.expect(parameter.value && parameter.value.dtype() == parameter.scalar->dtype,
                    "parameter `{}` has no value of its dtype", parameter.scalar->name);
  }
  for (const SharedTile& tile : kernel.tiles) {
    verifier.bind(tile.buffer);
    verifier.expect(tile.offset >= 0 && tile.offset + tile.bytes <= kernel.shared_bytes,
                    "tile `{}` lies outside the kernel's {} bytes", tile.buffer->name, kernel.shared_bytes);
  }
  verifier.visit(kernel.body);
}

}  // namespace tilepp::ir
