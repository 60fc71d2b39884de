#include "lower/pipeline/issue_order.h"

#include <map>

#include "ir/visit.h"
#include "lower/mma/in_flight.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// What a statement does that others' places depend on.
struct Summary {
  Effects effects;
  std::unordered_set<Variable> used;
  std::unordered_set<Variable> set;
  bool stays_in_place = false;
  /// What follows may rely on a T.require, but it may run earlier than it stands.
  bool checks = false;

  explicit Summary(const Stmt& stmt) : effects(effects_of({stmt})) {
    for (const Variable& variable : free_variables({stmt})) used.insert(variable);
    for_each_binding(stmt, [&](const Variable& variable) { set.insert(variable); });
    for_each_stmt({stmt}, [&](const Stmt& inner) {
      if (const auto* assign = inner.as<Assign>()) set.insert(assign->variable);
    });
    if (const auto* allocation = stmt.as<Allocate>()) effects.add(allocation->buffer, writes);
    const bool is_hand_over = stmt.as<Release>() || (stmt.as<Acquire>() && !stmt.as<Acquire>()->tiles.empty());
    checks = contains<Require>({stmt});
    const bool synchronizes = contains<Mbarrier>({stmt}) || contains<Barrier>({stmt}) || contains<Commit>({stmt}) ||
                              contains<Wait>({stmt}) || contains<Fence>({stmt}) || contains<SyncRoles>({stmt});
    stays_in_place = !is_hand_over && (synchronizes || exits_early({stmt}) || effects.unknown || effects.prints ||
                                       effects.acquires || effects.releases);
    if (is_hand_over) effects = {};
  }
};

bool meet(const std::unordered_set<Variable>& a, const std::unordered_set<Variable>& b) {
  return std::ranges::any_of(a, [&](const Variable& variable) { return b.contains(variable); });
}

bool share_data(const Summary& earlier, const Summary& later) {
  return meet(earlier.set, later.used) || meet(earlier.set, later.set) || meet(earlier.used, later.set) ||
         std::ranges::any_of(later.effects.buffers, [&](const auto& use) {
           return earlier.effects.on(use.first) != 0 &&
                  (earlier.effects.changes(use.first) || later.effects.changes(use.first));
         });
}

bool conflict(const Summary& earlier, const Summary& later) {
  return earlier.stays_in_place || later.stays_in_place || earlier.checks || share_data(earlier, later);
}

bool touches_any(const Summary& summary, const std::vector<Buffer>& tiles) {
  return std::ranges::any_of(tiles, [&](const Buffer& tile) { return summary.effects.on(tile) != 0; });
}

/// A stage is used between its Acquire and its Release. An Acquire may pass one Release of each ring that has slack.
bool orders_stages(const Block& block, const std::vector<Summary>& summaries, size_t earlier, size_t later) {
  const auto* acquire = block[earlier].as<Acquire>();
  if (const auto* release = block[later].as<Release>())
    return touches_any(summaries[earlier], release->tiles) || (acquire && acquire->tiles == release->tiles);
  if (acquire) return touches_any(summaries[later], acquire->tiles);
  const auto* release = block[earlier].as<Release>();
  if (!release || !block[later].as<Acquire>()) return false;
  return release->slack == 0 || std::any_of(block.begin() + static_cast<std::ptrdiff_t>(earlier) + 1,
                                            block.begin() + static_cast<std::ptrdiff_t>(later), [&](const Stmt& stmt) {
                                              return stmt.as<Release>() && stmt.as<Release>()->tiles == release->tiles;
                                            });
}

class ListScheduler {
 public:
  ListScheduler(const Block& block, const Dependences& dependences)
      : block_(block), dependences_(dependences), is_placed_(block.size()) {}

  std::vector<size_t> run() {
    while (order_.size() < block_.size())
      if (!start_gemms()) place(next_statement());
    return std::move(order_);
  }

 private:
  /// How many of the gemms in flight the statement has to wait for.
  size_t waits_of(size_t index) const {
    size_t count = in_flight_.size();
    while (count > 0 && !must_finish_before(*in_flight_[count - 1], block_[index], dependences_.effects_of(index)))
      --count;
    return count;
  }

  void place(size_t index) {
    in_flight_.erase(in_flight_.begin(), in_flight_.begin() + static_cast<std::ptrdiff_t>(waits_of(index)));
    if (const TileGemm* gemm = as_asynchronous_gemm(block_[index])) in_flight_.push_back(gemm);
    is_placed_[index] = true;
    order_.push_back(index);
  }

  /// Whether it only prepares for others, at no cost.
  bool is_preparation(size_t index) const {
    const Stmt& stmt = block_[index];
    const bool is_scalar = stmt.as<Let>() || stmt.as<Assign>() || stmt.as<Allocate>() || stmt.as<Require>();
    return (is_scalar && waits_of(index) == 0) || (stmt.as<Acquire>() && !stmt.as<Acquire>()->tiles.empty());
  }

  /// How much the gemm should be the next to start: the hint decides, then how much work it holds up, and then how
  /// little must come first. Nothing if it cannot start, or if it needs work first and `is_first` in a row is false.
  std::optional<std::tuple<int, int, int>> urgency_of(size_t index, bool is_first) const {
    const TileGemm* gemm = as_asynchronous_gemm(block_[index]);
    if (is_placed_[index] || !gemm || waits_of(index) > 0) return std::nullopt;
    int before = 0;
    for (size_t earlier = 0; earlier < index; ++earlier) {
      if (is_placed_[earlier] || !dependences_.precedes(earlier, index) || is_preparation(earlier)) continue;
      if (!is_first || !dependences_.is_work(earlier) || waits_of(earlier) > 0) return std::nullopt;
      ++before;
    }
    int after = 0;
    for (size_t later = index + 1; later < block_.size(); ++later)
      after += dependences_.is_work(later) && dependences_.precedes(index, later) ? 1 : 0;
    return std::tuple(-gemm->hints.order, after, -before);
  }

  /// Starts all the gemms that can, in a row, after all that they need.
  bool start_gemms() {
    const auto row = static_cast<std::ptrdiff_t>(order_.size());
    while (true) {
      const bool is_first = std::ssize(order_) == row;
      std::optional<size_t> best;
      for (size_t index = 0; index < block_.size(); ++index)
        if (urgency_of(index, is_first) > (best ? urgency_of(*best, is_first) : std::nullopt)) best = index;
      if (!best) break;
      for (size_t earlier = 0; earlier < *best; ++earlier)
        if (!is_placed_[earlier] && dependences_.precedes(earlier, *best)) place(earlier);
      place(*best);
    }
    const auto needs_no_gemm = [&](size_t index) {
      return !block_[index].as<TileGemm>() && std::none_of(order_.begin() + row, order_.end(), [&](size_t other) {
        return block_[other].as<TileGemm>() && dependences_.precedes(other, index);
      });
    };
    std::vector<size_t> started(order_.begin() + row, order_.end());
    std::ranges::stable_partition(started, needs_no_gemm);
    std::ranges::copy(started, order_.begin() + row);
    return !started.empty();
  }

  /// The first that waits for the least. Releases go at once, and a stage is acquired only when nothing else is left.
  size_t next_statement() const {
    std::optional<size_t> best;
    const auto cost = [&](size_t index) {
      return std::pair(waits_of(index), block_[index].as<Release>() ? 0 : block_[index].as<Acquire>() ? 2 : 1);
    };
    for (size_t index = 0; index < block_.size(); ++index) {
      bool is_ready = !is_placed_[index];
      for (size_t earlier = 0; is_ready && earlier < index; ++earlier)
        is_ready = is_placed_[earlier] || !dependences_.precedes(earlier, index);
      if (is_ready && (!best || cost(index) < cost(*best))) best = index;
    }
    return *best;
  }

  const Block& block_;
  const Dependences& dependences_;
  std::vector<bool> is_placed_;
  std::vector<size_t> order_;
  std::vector<const TileGemm*> in_flight_;
};

}  // namespace

Dependences::Dependences(const Block& block) {
  const std::vector<Summary> summaries(block.begin(), block.end());
  for (size_t later = 0; later < block.size(); ++later) {
    std::vector<bool>& own = ancestors_.emplace_back(later);
    for (size_t earlier = later; earlier-- > 0;) {
      if (own[earlier] ||
          !(conflict(summaries[earlier], summaries[later]) || orders_stages(block, summaries, earlier, later)))
        continue;
      own[earlier] = true;
      for (size_t i = 0; i < earlier; ++i) own[i] = own[i] || ancestors_[earlier][i];
    }
    const Stmt& stmt = block[later];
    effects_.push_back(summaries[later].effects);
    is_work_.push_back(!effects_.back().buffers.empty() && !as_asynchronous_gemm(stmt) && !stmt.as<Let>() &&
                       !stmt.as<Allocate>() && !stmt.as<Require>());
  }
}

bool can_pass(const Block& deferred, const Block& others) {
  for (const Stmt& other : others) {
    const Summary summary(other);
    const Effects& effects = summary.effects;
    if (contains<Threads>({other}) || effects.prints || effects.acquires || effects.releases) return false;
    for (const Stmt& stmt : deferred)
      if (const Summary own(stmt); own.stays_in_place || own.checks || share_data(own, summary)) return false;
  }
  return true;
}

std::vector<size_t> issue_order(const Block& block, const Dependences& dependences) {
  return ListScheduler(block, dependences).run();
}

int64_t peak_registers(const Block& block, const Lowering& lowering) {
  // A fragment that the block first overwrites lives until its last use. Any other carries values between trips.
  std::map<Buffer, std::pair<size_t, size_t>> lives;
  for (size_t i = 0; i < block.size(); ++i) {
    for (const auto& [buffer, mask] : effects_of({block[i]}).buffers) {
      if (buffer->space != Space::fragment) continue;
      auto& life = lives.try_emplace(buffer, mask == writes ? i : 0, mask == writes ? i : block.size()).first->second;
      life.second = std::max(life.second, i);
    }
  }
  int64_t peak = 0;
  for (size_t i = 0; i < block.size(); ++i) {
    int64_t bytes = 0;
    for (const auto& [fragment, life] : lives) {
      const auto layout = lowering.fragment_layouts.find(fragment);
      const int64_t elements = layout != lowering.fragment_layouts.end()
                                   ? layout->second.registers()
                                   : element_count(fragment) / lowering.group.size + 1;
      if (life.first <= i && i <= life.second) bytes += elements * size_of(fragment->dtype);
    }
    peak = std::max(peak, bytes / 4);
  }
  return peak;
}

}  // namespace tilepp::lower
