#include "lower/layout/memory_access.h"

#include <numeric>

#include "analysis/simplify.h"
#include "ir/effects.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/layout/choose_layout.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int widest_access_bytes = 16;
/// What an instruction costs beside its sectors.
constexpr double issue_cost = 2;

/// A mask of a loop's axes.
using Axes = uint64_t;

class AccessFinder {
 public:
  AccessFinder(const Parallel& loop, Lowering& lowering)
      : loop_(loop), lowering_(lowering), analyzer_(lowering.analyzer) {}

  std::vector<MemoryAccess> find(const Block& body) {
    walk(body, 0);
    std::ranges::stable_sort(touches_, {}, [](const Touch& touch) { return touch.offset.constant; });
    std::vector<MemoryAccess> accesses;
    for (size_t first = 0; first < touches_.size(); ++first) {
      if (touches_[first].is_counted) continue;
      std::vector<const Touch*> group = {&touches_[first]};
      for (size_t next = first + 1; next < touches_.size(); ++next) {
        if (touches_[next].is_counted || !follows(*group.back(), touches_[next])) continue;
        touches_[next].is_counted = true;
        if (touches_[next].offset.constant != group.back()->offset.constant) group.push_back(&touches_[next]);
      }
      accesses.push_back(describe(group));
    }
    return accesses;
  }

 private:
  struct Touch {
    Pointer pointer;
    Linear offset;
    bool writes;
    int widest;   ///< Bytes.
    Axes masked;  ///< Along these, data decide which iterations make it.
    bool is_counted = false;
  };

  /// The axes along which `expr` changes in a way that only the run shows.
  Axes hidden_axes(const Expr& expr) const {
    Axes axes = 0;
    for_each_node(expr, [&](const Expr& node) {
      if (node.as<Variable>() && depends_.contains(*node.as<Variable>())) axes |= depends_.at(*node.as<Variable>());
      if (node.as<Load>()) axes |= plain_axes(node);
    });
    return axes;
  }

  Axes plain_axes(const Expr& expr) const {
    Axes axes = 0;
    for (size_t axis = 0; axis < std::min<size_t>(loop_.indices.size(), 64); ++axis)
      if (mentions(expr, loop_.indices[axis])) axes |= Axes{1} << axis;
    return axes;
  }

  void walk(const Block& block, Axes masked) {
    for (const Stmt& stmt : block) {
      for_each_operand(stmt, [&](const Expr& operand) { walk(operand, masked); });
      const auto* atomic = stmt.as<Atomic>();
      if (const auto* store = stmt.as<Store>()) add(store->place, true, widest_access_bytes, masked);
      if (atomic) {
        const bool has_vectors = is_plain_addition(*atomic) && buffer_of(atomic->place)->space == Space::global;
        add(atomic->place, true, has_vectors ? lowering_.target.atomic_add_bytes(dtype_of(atomic->place)) : 1, masked);
      }
      const auto* let = stmt.as<Let>();
      const bool is_value = let && !let->variable->is_mutable;
      for_each_binding(stmt, [&](const Variable& variable) {
        depends_[variable] = is_value         ? plain_axes(let->value) | hidden_axes(let->value)
                             : stmt.as<For>() ? 0
                                              : ~Axes{0};
      });
      // Nothing is vectorized in a loop or a scope.
      const auto* branch = stmt.as<If>();
      for_each_block(
          stmt, [&](const Block& inner) { walk(inner, branch ? masked | hidden_axes(branch->condition) : ~Axes{0}); });
    }
  }

  void walk(const Expr& expr, Axes masked) {
    if (!expr->reads_state) return;
    if (const auto* read = expr.as<Load>()) {
      walk(std::get<Pointer>(read->place).offset, masked);
      return add(read->place, false, widest_access_bytes, masked);
    }
    const auto* node = expr.as<Call>();
    for (size_t i = 0; node && i < node->operands.size(); ++i)
      walk(node->operands[i], i > 0 && is_lazy(node->op) ? masked | hidden_axes(node->operands[0]) : masked);
  }

  void add(const Place& place, bool writes, int widest, Axes masked) {
    const auto& pointer = std::get<Pointer>(place);
    if (is_memory(pointer.buffer))
      touches_.push_back({pointer, analyzer_.linear(pointer.offset), writes, widest, masked});
  }

  /// Whether `next` touches the same element as `last`, or the one after it.
  static bool follows(const Touch& last, const Touch& next) {
    Linear distance = next.offset;
    return next.pointer.buffer == last.pointer.buffer && next.pointer.dtype == last.pointer.dtype &&
           next.pointer.unit == last.pointer.unit && next.writes == last.writes && distance.add(last.offset, -1) &&
           distance.terms.empty() && (distance.constant == 0 || distance.constant == units_in(last.pointer));
  }

  static int units_in(const Pointer& pointer) { return size_of(pointer.dtype) / pointer.unit; }

  MemoryAccess describe(const std::vector<const Touch*>& group) {
    const Pointer& pointer = group[0]->pointer;
    MemoryAccess access{pointer.buffer, pointer.buffer->space == Space::global, size_of(pointer.dtype),
                        static_cast<int>(group.size())};
    for (int axis = 0; axis < std::ssize(loop_.indices); ++axis) {
      MemoryAccess::Walk best = walk_along(*group[0], axis);
      for (size_t i = 1; i < group.size(); ++i)
        best = std::ranges::max(best, walk_along(*group[i], axis), {}, &MemoryAccess::Walk::aligned);
      best.width = static_cast<int>(std::gcd<int64_t>(best.aligned, analyzer_.divisor(loop_.extents[axis])));
      access.axes.push_back(best);
    }
    return access;
  }

  MemoryAccess::Walk walk_along(const Touch& touch, int axis) {
    const Variable index = loop_.indices[axis];
    const Axes bit = Axes{1} << std::min(axis, 63);
    bool is_linear = true;
    for (const auto& [atom, factor] : touch.offset.terms) {
      if ((hidden_axes(atom) & bit) != 0) return {factor == units_in(touch.pointer) ? 1 : MemoryAccess::far};
      is_linear &= same(atom, index) || !mentions(atom, index);
    }
    const int64_t most = (touch.masked & bit) != 0 ? 1 : widest_access_bytes;
    if (is_linear) return walk_of(touch, touch.offset, index, most);
    // An offset such as `i / 64 * pitch + i % 64` is linear within each aligned run of iterations.
    for (int64_t run = most; run > 1; run /= 2) {
      const Variable start = make_variable("start");
      const Variable within = make_variable("v");
      analyzer_.declare(start, {0, analyzer_.range(index).high / run});
      analyzer_.declare(within, {0, run - 1});
      const Linear offset = analyzer_.linear(
          simplify(substitute(touch.pointer.offset, {{index, Expr(start) * run + within}}), analyzer_));
      const auto is_plain = [&](const Linear::Term& term) {
        return same(term.atom, within) || !mentions(term.atom, within);
      };
      if (std::ranges::all_of(offset.terms, is_plain)) return walk_of(touch, offset, within, run);
    }
    return {MemoryAccess::far};
  }

  MemoryAccess::Walk walk_of(const Touch& touch, Linear offset, const Variable& index, int64_t most) const {
    const Pointer& pointer = touch.pointer;
    const int64_t factor = offset.factor_of(index);
    if (factor % units_in(pointer) != 0 || std::abs(factor) >= MemoryAccess::far) return {MemoryAccess::far};
    if (factor == 0 || !offset.add({{{index, factor}}}, -1)) return {0};
    // A run that is walked backwards starts at its last iteration.
    if (factor < 0) offset.constant -= factor;
    const int64_t aligned = std::gcd<int64_t>(std::gcd<int64_t>(analyzer_.divisor(offset), 16) * pointer.unit,
                                              std::gcd(lowering_.alignment_of(pointer.buffer), touch.widest));
    const int64_t bytes = std::abs(factor) * pointer.unit;
    return {std::abs(factor) / units_in(pointer), 1,
            static_cast<int>(std::gcd(aligned / std::gcd(aligned, bytes), most))};
  }

  const Parallel& loop_;
  Lowering& lowering_;
  Analyzer& analyzer_;
  std::unordered_map<Variable, Axes> depends_;  ///< For the body's variables.
  std::vector<Touch> touches_;
};

}  // namespace

std::vector<MemoryAccess> memory_accesses(const Parallel& loop, const Block& body, Lowering& lowering) {
  return AccessFinder(loop, lowering).find(body);
}

double cost_of(const MemoryAccess& access, const Layout& layout) {
  double instructions = 1;
  int64_t bytes = access.element_bytes;  // That a thread moves at once.
  int width = 1;
  std::vector<std::pair<int64_t, int>> lanes;  // For each of their digits: the bytes between two, and how many.
  for (int axis = 0; axis < std::ssize(access.axes); ++axis) {
    const std::vector<Digit>& digits = layout.axes[axis];
    int64_t distance = access.axes[axis].step * access.element_bytes;
    if (distance == 0) continue;
    if (access.is_contiguous_along(axis) && width == 1) {
      width = !digits.empty() && digits[0].in_registers() ? std::gcd(access.axes[axis].width, digits[0].size) : 1;
      bytes = distance * width;
    }
    for (const Digit& digit : digits) {
      if (digit.in_registers()) instructions *= digit.size;
      if (digit.source == Digit::Source::lane) lanes.emplace_back(distance, digit.size);
      distance *= digit.size;
    }
  }
  const int64_t moves = (bytes - 1) / widest_access_bytes + 1;
  instructions *= static_cast<double>(moves) / width;
  bytes = std::min<int64_t>(bytes, widest_access_bytes);
  // A swizzle will spread the lanes over the banks.
  if (!access.is_global) return instructions * (issue_cost + static_cast<double>(std::max<int64_t>(bytes / 4, 1)));
  std::ranges::sort(lanes);
  int64_t pieces = 1;
  for (const auto& [distance, count] : lanes) {
    if (distance <= std::max<int64_t>(bytes, sector_bytes)) {
      bytes += distance * (count - 1);
    } else {
      pieces *= count;
    }
  }
  const int64_t sectors = pieces * ((bytes - 1) / sector_bytes + 1);
  return instructions * (issue_cost + static_cast<double>(sectors));
}

}  // namespace tilepp::lower
