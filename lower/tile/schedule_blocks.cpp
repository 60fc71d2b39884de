// Where the hardware's own grid will not do, blocks get one number, from which the user's indices are computed.

#include "analysis/contiguity.h"
#include "analysis/slope.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/host/assumptions.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// With the usual tiles, the blocks that run together then cover a patch that is about square.
constexpr int default_block_group = 16;

/// The bytes that the kernel's pipelined loops fetch in each trip without regard to `index`.
int64_t bytes_shared_along(const Kernel& kernel, const Variable& index) {
  std::unordered_set<Variable> dependent = {index};
  int64_t bytes = 0;
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (stmt.as<Let>() && uses_any(stmt, dependent)) dependent.insert(stmt.as<Let>()->variable);
  });
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    for_each_stmt(loop && loop->kind == For::Kind::pipelined ? loop->body : Block(), [&](const Stmt& inner) {
      const auto* copy = inner.as<Copy>();
      if (copy && copy->source->buffer->space == Space::global && !uses_any(inner, dependent))
        bytes += as_integer(product(copy->source->shape)).value_or(0) * size_of(copy->source->dtype);
    });
  });
  return bytes;
}

class BlockScheduler {
 public:
  explicit BlockScheduler(Lowering& lowering)
      : lowering_(lowering),
        kernel_(lowering.kernel()),
        where_(lowering.where()),
        is_small_(lowering.analyzer.proves(grid_is_small(kernel_))) {
    choose_order();
  }

  void run() {
    const KernelOptions& options = kernel_.options;
    if (!kernel_.tickets.empty()) return take_tickets();
    if (contains<SyncGrid>(kernel_.body)) return loop_in_each_phase();
    if (group_ == 1 && !options.persistent && pair_axis_ < 0 && lowering_.analyzer.proves(grid_fits(kernel_))) return;
    const Expr total = count_blocks();
    const Variable first = make_variable("first_block");
    const bool loops = options.persistent || !is_small_;
    const Variable block = loops ? make_variable("block") : first;
    Block body = bind_indices(block);
    append(body, kernel_.body);
    if (loops) {
      // Without persistence, the step is the grid's size wherever a second trip happens.
      Expr step = constant(max_launched_blocks);
      if (options.persistent) step = declare_resident_blocks();
      lowering_.block_loop = block;
      body = {make(where_, For{block, first, bounded(total), step, std::move(body)})};
    }
    if (pair_axis_ >= 0) lowering_.cluster = {kernel_.indices[pair_axis_], Expr(first) % 2};
    lowering_.program = {
        make(where_, Kernel{{first}, {min(bounded(total), max_launched_blocks)}, options, std::move(body)})};
  }

 private:
  static constexpr int64_t max_launched_blocks = max_grid_x - 1;
  static constexpr int64_t max_resident_blocks = 1 << 20;

  Expr count_blocks() const {
    Expr total = constant(1);
    for (const Expr& extent : kernel_.grid) total = total * max(extent, 0);
    return total;
  }

  Variable declare_resident_blocks() {
    lowering_.resident_blocks = make_variable("resident_blocks");
    lowering_.analyzer.declare(lowering_.resident_blocks, {1, max_resident_blocks});
    return lowering_.resident_blocks;
  }

  void loop_in_each_phase() {
    const Expr total = bounded(count_blocks());
    const Variable first = make_variable("first_block");
    const Expr step = declare_resident_blocks();
    Block phases;
    for (auto start = kernel_.body.begin();;) {
      const auto end = std::find_if(start, kernel_.body.end(), [](const Stmt& stmt) { return stmt.as<SyncGrid>(); });
      const Variable block = make_variable("block");
      Block body = bind_indices(block);
      body.insert(body.end(), start, end);
      phases.push_back(make(where_, For{block, first, total, step, Cloner().rewrite_block(body)}));
      if (end == kernel_.body.end()) break;
      phases.push_back(*end);
      start = end + 1;
    }
    lowering_.program = {
        make(where_, Kernel{{first}, {min(total, max_launched_blocks)}, kernel_.options, std::move(phases)})};
  }

  void take_tickets() {
    const Expr total = bounded(count_blocks());
    const Label done = make_label("no_more_tiles");
    const Variable ticket = make_variable("ticket", u64);
    Block body = {make(where_, Atomic{AtomicOp::add,
                                      Element{kernel_.tickets[0], {constant(0)}},
                                      constant(1, u64),
                                      {},
                                      MemoryOrder::relaxed,
                                      ticket}),
                  guarded(where_, cast(total, u64) <= Expr(ticket), {make(where_, Exit{done})})};
    // The clamp changes nothing, but gives the analyzer its range.
    const Expr block = bind_value(where_, "block", max(min(cast(ticket, i64), total - 1), 0), body);
    const std::optional<Slope> slope = slope_of_work(kernel_);
    append(body, slope ? bind_longest_first(block, *slope) : bind_indices(block));
    append(body, kernel_.body);
    declare_resident_blocks();
    lowering_.block_loop = make_variable("turn");
    const Stmt turns = counted_loop(where_, lowering_.block_loop, total, std::move(body));
    lowering_.program = {make(where_, Kernel{{make_variable("first_block")},
                                             {min(total, max_launched_blocks)},
                                             kernel_.options,
                                             {make(where_, Scope{done, {turns}})}})};
  }

  /// The other indices go in bands, which share data in L2. A band's longest tiles come first, and the last band is
  /// whole.
  Block bind_longest_first(const Expr& block, const Slope& slope) const {
    Block lets;
    const int64_t band = kernel_.options.block_group > 0 ? kernel_.options.block_group : default_block_group;
    const Expr extent = max(kernel_.grid[slope.axis], 1);
    Expr others = constant(1);
    for (size_t axis = 0; axis < kernel_.grid.size(); ++axis)
      if (axis != slope.axis) others = others * max(kernel_.grid[axis], 1);
    others = bounded(others);
    const Expr from_end = bind_value(where_, "from_end", max(bounded(count_blocks()) - 1 - block, 0), lets);
    const Expr band_size = bind_value(where_, "band_size", bounded(extent * band), lets);
    const Expr top = bind_value(where_, "band_top", bounded(from_end / band_size * band), lets);
    const Expr in_band = bind_value(where_, "in_band", from_end % band_size, lets);
    const Expr height = bind_value(where_, "band_height", max(min(others - top, band), 1), lets);
    const Expr rank = min(in_band / height, extent - 1);
    Expr rest = top + in_band % height;
    for (size_t axis = 0; axis < kernel_.grid.size(); ++axis) {
      const Expr count = max(kernel_.grid[axis], 1);
      lets.push_back(make(where_, Let{kernel_.indices[axis], axis != slope.axis ? rest % count
                                                             : slope.rises      ? rank
                                                                                : extent - 1 - rank}));
      if (axis != slope.axis) rest = rest / count;
    }
    return lets;
  }

  void choose_order() {
    if (kernel_.options.persistent && kernel_.tickets.empty() && slope_of_work(kernel_))
      lowering_.remarks.push_back({where_,
                                   "this kernel's blocks have unequal trips, and '.persistent' deals them out by a "
                                   "fixed stride; '.balanced' takes the longest first"});
    const bool is_planar = kernel_.grid.size() > 1;
    const int64_t along_x = bytes_shared_along(kernel_, kernel_.indices[0]);
    const int64_t along_y = is_planar ? bytes_shared_along(kernel_, kernel_.indices[1]) : 0;
    const int asked = kernel_.options.block_group;
    group_ = !is_planar ? 1 : asked > 0 ? asked : along_x > 0 && along_y > 0 ? default_block_group : 1;
    if (asked > 1 && !is_planar)
      lowering_.remarks.push_back({where_, "'.block_group' is dropped: the grid has one axis"});
    // A pair is two blocks in a row: neighbours along y in bands of even height, and along x in plain order.
    const int axis = group_ > 1 ? 1 : 0;
    if (kernel_.options.cluster > 1 && kernel_.tickets.empty() && lowering_.target.has(feature::multicast) &&
        (group_ == 1 || group_ % 2 == 0) && (axis == 0 ? along_x : along_y) > 0 &&
        lowering_.analyzer.divisor(kernel_.grid[axis]) % 2 == 0)
      pair_axis_ = axis;
  }

  /// A count of blocks, in a form that shows the analyzer what the variant assumes.
  Expr bounded(const Expr& count) const { return is_small_ ? min(count, small_grid_blocks) : count; }

  Block bind_indices(const Expr& block) const {
    Block lets;
    std::vector<Expr> extents;
    for (const Expr& extent : kernel_.grid) extents.push_back(max(extent, 1));
    std::vector<Expr> indices(extents.size(), block);
    if (extents.size() == 3) {
      const Expr plane = bind_value(where_, "plane", bounded(extents[0] * extents[1]), lets);
      indices[2] = block / plane;
      indices[0] = indices[1] = bind_value(where_, "in_plane", block % plane, lets);
    }
    if (extents.size() > 1) {
      const Expr band_size = bind_value(where_, "band_size", bounded(extents[0] * group_), lets);
      const Expr top = bind_value(where_, "band_top", bounded(indices[1] / band_size * group_), lets);
      const Expr in_band = bind_value(where_, "in_band", indices[1] % band_size, lets);
      const Expr height =
          group_ == 1 ? constant(1) : bind_value(where_, "band_height", max(min(extents[1] - top, group_), 1), lets);
      indices[0] = in_band / height;
      indices[1] = top + in_band % height;
    }
    // The minimum changes nothing, but gives the analyzer each index's range.
    for (size_t axis = 0; axis < extents.size(); ++axis)
      lets.push_back(make(where_, Let{kernel_.indices[axis], min(indices[axis], extents[axis] - 1)}));
    return lets;
  }

  Lowering& lowering_;
  Kernel kernel_;
  Location where_;
  bool is_small_;
  int group_ = 1;
  int pair_axis_ = -1;
};

}  // namespace

void schedule_blocks(Lowering& lowering) { BlockScheduler(lowering).run(); }

}  // namespace tilepp::lower
