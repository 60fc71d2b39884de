// A loop and the fragments that it indexes want layouts that agree, through the index maps between them. The largest
// loop without one picks it, by the cost to all that it is connected to, and it spreads from there.

#include <bit>
#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "lower/layout/conversion.h"
#include "lower/passes.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Stands for the trips of a loop whose count is not known.
constexpr int64_t usual_trips = 8;
/// A fragment that a small loop walks in parts may take this many registers, or a few times its fair share.
constexpr int64_t most_registers_for_gaps = 64;
/// Costs are estimates, so the usual layout gives way only to one that is clearly cheaper.
constexpr double clear_gain = 0.9;
constexpr double gain_worth_converting = 0.6;

struct Node {
  LoopSummary summary;
  double frequency;
  std::optional<Layout> layout;
};

bool is_leaf(const Stmt& stmt) {
  return stmt.as<Parallel>() || stmt.as<Threads>() || stmt.as<FragmentScan>() || stmt.as<FragmentReduce>();
}

/// Summarizes each block-level statement, in order, under the facts that hold there.
class Collector : public AnalyzingRewriter {
 public:
  explicit Collector(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }
  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    nodes.push_back(
        {summarize(stmt, lowering_), frequency_, stmt.as<Parallel>() ? stmt.as<Parallel>()->layout : std::nullopt});
    const double outer = frequency_;
    if (const auto* loop = stmt.as<For>()) frequency_ *= static_cast<double>(static_trips(*loop).value_or(usual_trips));
    if (stmt.as<Loop>()) frequency_ *= usual_trips;
    if (!is_leaf(stmt)) rewrite_fields(stmt);
    frequency_ = outer;
    out.push_back(stmt);
  }

  std::vector<Node> nodes;

 private:
  Lowering& lowering_;
  double frequency_ = 1;
};

/// Layouts that follow from one choice.
struct Spread {
  std::vector<std::pair<Node*, Layout>> loops;
  std::unordered_map<Buffer, Layout> fragments;
};

/// Scans and reductions pay for each line that crosses lanes or warps.
double cost_of_lines(const LoopSummary& summary, const Layout& layout) {
  const std::vector<Digit>& digits = layout.axes[summary.preferences.combined_axes[0]];
  const bool scans = !summary.preferences.scanned_axes.empty();
  double lines = layout.registers();
  double each = 0;
  for (const Digit& digit : digits) {
    if (digit.in_registers() && (!scans || &digit == digits.data())) lines /= digit.size;
    if (digit.source == Digit::Source::lane)
      each += 3.0 * (std::bit_width(static_cast<unsigned>(digit.size)) - (scans ? 0 : 1));
    if (digit.source == Digit::Source::warp) each += 10.0 + digit.size;
  }
  return lines * each;
}

class Solver {
 public:
  Solver(std::vector<Node>& nodes, Lowering& lowering)
      : nodes_(nodes), lowering_(lowering), layouts_(lowering.fragment_layouts), threads_(lowering.group.size) {
    for (Node& node : nodes) {
      for (const FragmentUse& use : node.summary.uses)
        if (use.map && use.map->is_injective()) followers_[use.fragment()].push_back(&node);
      const auto* scan = node.summary.stmt.as<FragmentScan>();
      const auto* reduce = node.summary.stmt.as<FragmentReduce>();
      if (scan) reserve(scan->values, scan->carries, node);
      if (reduce) reserve(reduce->values, reduce->totals, node);
    }
  }

  void solve() {
    std::vector<Node*> by_size;
    std::unordered_set<Buffer> seen;
    for (Node& node : nodes_) {
      for (const FragmentUse& use : node.summary.uses)
        if (layouts_.contains(use.fragment()) && seen.insert(use.fragment()).second)
          commit(spread({}, {use.fragment()}));
      if (node.summary.stmt.as<Parallel>() || node.summary.combines()) by_size.push_back(&node);
    }
    std::ranges::stable_sort(by_size, std::greater(), [](const Node* node) {
      return std::pair(saturating_product(node->summary.capacity), node->summary.combines());
    });
    for (Node* node : by_size)
      if (!node->layout && !waits_for_owner(*node)) choose_for(*node);
    for (Node* node : by_size)
      if (!node->layout) choose_for(*node);
    for (const Node& node : nodes_)
      for (const FragmentUse& use : node.summary.uses)
        if (!layouts_.contains(use.fragment()))
          layouts_[use.fragment()] = choose_layout(*static_shape(use.fragment()->shape), {}, threads_);
  }

 private:
  /// Scans and reductions convert nothing, so their temporaries take no layout but theirs.
  void reserve(const std::vector<Buffer>& values, const std::vector<Buffer>& totals, const Node& node) {
    for (size_t i = 1; i < values.size(); ++i) owners_[values[i]] = &node;
    for (const Buffer& total : totals) owners_[total] = &node;
  }

  bool waits_for_owner(const Node& node) const {
    return !node.summary.combines() && std::ranges::any_of(node.summary.uses, [&](const FragmentUse& use) {
      return use.map && use.map->is_injective() && owners_.contains(use.fragment()) &&
             !layouts_.contains(use.fragment());
    });
  }

  const Layout* layout_of(const Buffer& fragment, const Spread& spread) const {
    if (const auto found = layouts_.find(fragment); found != layouts_.end()) return &found->second;
    const auto found = spread.fragments.find(fragment);
    return found != spread.fragments.end() ? &found->second : nullptr;
  }

  /// Gives the fragments of the newest loop in `spread` their layouts, and appends those that are new to `queue`.
  void place_fragments(Spread& spread, std::vector<Buffer>& queue, bool is_probe) const {
    const auto& [node, layout] = spread.loops.back();
    for (const FragmentUse& use : node->summary.uses) {
      const Buffer& fragment = use.fragment();
      if (!use.map || (use.writes && !use.map->is_injective()) || layout_of(fragment, spread)) continue;
      if (const auto owner = owners_.find(fragment); owner != owners_.end() && owner->second != node) continue;
      std::optional<Layout> own = use.map->to_fragment(layout);
      const int64_t most = std::max(most_registers_for_gaps, 2 * element_count(fragment) / threads_);
      if (!own || (!is_probe && !use.map->gaps().empty() && own->registers() > most)) continue;
      spread.fragments[fragment] = std::move(*own);
      queue.push_back(fragment);
    }
  }

  /// A loop follows what it writes rather than what it reads, since reads can be shuffled.
  std::optional<Layout> layout_following(const Node& node, const Buffer& fragment, const Spread& spread) const {
    for (const bool wants_written : {true, false}) {
      for (const FragmentUse& use : node.summary.uses) {
        const Layout* known = layout_of(use.fragment(), spread);
        if (!use.map || !known || !(wants_written ? use.writes : use.fragment() == fragment)) continue;
        if (std::optional<Layout> layout = use.map->to_loop(*known)) return layout;
      }
    }
    return std::nullopt;
  }

  /// A queue rather than recursion, since a chain of fragments may be as long as the kernel.
  Spread spread(Spread result, std::vector<Buffer> queue, bool is_probe = false) const {
    std::unordered_set<const Node*> placed;
    if (!result.loops.empty()) {
      placed.insert(result.loops[0].first);
      place_fragments(result, queue, is_probe);
    }
    for (size_t next = 0; next < queue.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
      const Buffer fragment = queue[next];
      const auto followers = followers_.find(fragment);
      if (followers == followers_.end()) continue;
      for (Node* node : followers->second) {
        if (node->layout || placed.contains(node)) continue;
        std::optional<Layout> layout = layout_following(*node, fragment, result);
        if (!layout) continue;
        placed.insert(node);
        result.loops.emplace_back(node, std::move(*layout));
        place_fragments(result, queue, is_probe);
      }
    }
    return result;
  }

  void commit(Spread spread) {
    for (auto& [node, layout] : spread.loops) node->layout = std::move(layout);
    layouts_.merge(spread.fragments);
  }

  void choose_for(Node& seed) {
    const LayoutPreferences preferences = preferences_around(seed);
    std::optional<Spread> best;
    double least = 0;
    const std::vector<LayoutPreferences> candidates = variations_of(preferences);
    std::vector<Layout> tried;
    for (const LayoutPreferences& candidate : candidates) {
      std::vector<int64_t> shape = choose_tile(seed.summary.capacity, candidate, threads_);
      for (const FragmentUse& use : seed.summary.uses)
        for (int axis = 0; use.map && axis < std::ssize(shape); ++axis)
          if (use.map->uses(axis) && (use.map->axes() || seed.summary.capacity[axis] <= max_held_elements * threads_))
            shape[axis] = std::max(seed.summary.capacity[axis], extent_along(use, axis));
      const Layout layout = choose_layout(shape, candidate, threads_);
      if (std::ranges::count(tried, layout) > 0) continue;
      tried.push_back(layout);
      Spread result = spread({{{&seed, layout}}}, {});
      const double cost = candidates.size() > 1 ? settle(result) * (best ? 1 : clear_gain) : 0;
      if (best && cost >= least) continue;
      best = std::move(result);
      least = cost;
    }
    commit(std::move(*best));
  }

  /// The extent of the fragment's axis that is the loop's `axis`, if there is one.
  static int64_t extent_along(const FragmentUse& use, int axis) {
    if (!use.map->axes()) return 1;
    return *as_integer(use.fragment()->shape[std::ranges::find(*use.map->axes(), axis) - use.map->axes()->begin()]);
  }

  double cost_of_loop(const LoopSummary& summary, const Layout& layout, const LayoutOf& known) {
    double cost = layout.registers();
    for (const MemoryAccess& access : summary.accesses) cost += cost_of(access, layout);
    for (int axis = 0; axis < std::ssize(summary.capacity); ++axis)
      cost *= std::max(1.0, static_cast<double>(summary.capacity[axis]) / static_cast<double>(layout.span(axis)));
    return cost + (summary.combines() ? cost_of_lines(summary, layout)
                                      : plan_conversions(summary, layout, known, lowering_).cost);
  }

  /// Also sets apart each loop that only reads fragments, and gains more by a layout of its own than converting costs.
  double settle(Spread& spread) {
    const LayoutOf known = [&](const Buffer& fragment) { return layout_of(fragment, spread); };
    double total = 0;
    for (auto& [node, layout] : spread.loops) {
      const LoopSummary& summary = node->summary;
      double cost = cost_of_loop(summary, layout, known);
      if (!summary.combines() && !summary.uses.empty() && std::ranges::none_of(summary.uses, &FragmentUse::writes) &&
          choose_tile(summary.capacity, summary.preferences, threads_) == summary.capacity) {
        const Layout own = choose_layout(summary.capacity, summary.preferences, threads_);
        if (const double apart = cost_of_loop(summary, own, known); apart < cost * gain_worth_converting) {
          layout = own;
          cost = apart;
        }
      }
      total += node->frequency * cost;
    }
    return total;
  }

  /// The preferences of all loops that would follow `seed`, on its axes. A layout in which every element has a thread
  /// of its own shows, wherever it spreads, which of the seed's digits are which.
  LayoutPreferences preferences_around(Node& seed) const {
    const std::vector<int64_t>& shape = seed.summary.capacity;
    if (shape.empty() || saturating_product(shape) > INT32_MAX) return seed.summary.preferences;
    Layout probe{std::vector<std::vector<Digit>>(shape.size())};
    std::vector<int> strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (axis + 1 < shape.size()) strides[axis] = strides[axis + 1] * static_cast<int>(shape[axis + 1]);
      if (shape[axis] > 1) probe.axes[axis] = {{Digit::Source::warp, static_cast<int>(shape[axis]), strides[axis]}};
    }
    const auto on_seed = [&](const Digit& digit) {
      const auto axis = static_cast<int>(
          std::ranges::find_if(strides, [&](int stride) { return stride <= digit.stride; }) - strides.begin());
      return DigitRange{axis, digit.stride / strides[axis], digit.size};
    };

    LayoutPreferences preferences{.run_time_axes = seed.summary.preferences.run_time_axes};
    const Spread reached = spread({{{&seed, probe}}}, {}, true);
    for (const auto& [node, layout] : reached.loops) {
      const auto lowest_of = [&, &own = layout](int axis) {
        const auto found = std::ranges::find_if_not(own.axes[axis], &Digit::in_registers);
        return found == own.axes[axis].end() ? std::nullopt : std::optional(on_seed(*found));
      };
      for (LayoutPreferences::Run run : node->summary.preferences.runs) {
        const std::optional<DigitRange> digits = lowest_of(run.axis);
        if (!digits) continue;
        // Where the seed's loop is finer or coarser, so many of its iterations make up the same run.
        const Digit& first = layout.axes[run.axis][0];
        if (first.in_registers()) run.width = std::max(run.width / first.size, 1);
        if (digits->weight > 16 / run.width || !std::has_single_bit(static_cast<uint64_t>(digits->weight))) continue;
        run.axis = digits->axis;
        run.width *= static_cast<int>(digits->weight);
        preferences.runs.push_back(run);
      }
      for (const int axis : node->summary.preferences.combined_axes) {
        const std::optional<DigitRange> digits = lowest_of(axis);
        if (!digits) continue;
        preferences.combined_axes.push_back(digits->axis);
        if (!node->summary.preferences.scanned_axes.empty()) preferences.scanned_axes.push_back(digits->axis);
      }
      for (const FragmentUse& use : node->summary.uses) {
        const auto fragment = reached.fragments.find(use.fragment());
        if (!use.map || fragment == reached.fragments.end() || saturating_product(node->summary.capacity) == 1)
          continue;
        for (const DigitRange& gap : use.map->gaps())
          for (const Digit& digit : digits_in(fragment->second.axes[gap.axis], gap).value_or(std::vector<Digit>()))
            if (!digit.in_registers()) preferences.held.push_back(on_seed(digit));
      }
    }
    return preferences;
  }

  std::vector<Node>& nodes_;
  Lowering& lowering_;
  std::unordered_map<Buffer, Layout>& layouts_;
  int threads_;
  std::unordered_map<Buffer, std::vector<Node*>> followers_;  ///< The loops that can take a fragment's layout.
  std::unordered_map<Buffer, const Node*> owners_;
};

/// Writes the layouts into the loops. It meets statements in the Collector's order.
class Converter : public AnalyzingRewriter {
 public:
  Converter(const std::vector<Node>& nodes, Lowering& lowering)
      : AnalyzingRewriter(lowering.analyzer), next_(nodes.begin()), lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const Node& node = *next_++;
    convert_layouts(is_leaf(stmt) ? stmt : rewrite_fields(stmt), node.summary, node.layout, lowering_, out);
  }

 private:
  std::vector<Node>::const_iterator next_;
  Lowering& lowering_;
};

}  // namespace

void infer_layouts(Lowering& lowering) {
  Collector collector(lowering);
  collector.rewrite_block(lowering.program);
  Solver(collector.nodes, lowering).solve();
  lowering.program = Converter(collector.nodes, lowering).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
