// Follows the groups of wgmma in flight through the block's control flow. Where paths join, each is brought to one
// agreed list of groups by waiting for its oldest. A path may lack the oldest groups of that list, since a wait counts
// from the newest; a flag then tells whether a release is really owed.

#include <utility>

#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/mma/in_flight.h"
#include "lower/passes.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

struct Group {
  Stmt stmt;
  Block releases;           ///< Those that wait for it.
  size_t flagged = 0;       ///< So many of the first releases are owed only if their flags are set.
  bool hides_work = false;  ///< Loops have run since it was issued.

  const TileGemm& gemm() const { return *stmt.as<TileGemm>(); }
  bool uses(const Buffer& buffer) const {
    return gemm().a->buffer == buffer || gemm().b->buffer == buffer || gemm().accumulator == buffer;
  }
  bool is_like(const Group& other) const {
    return stmt.get() == other.stmt.get() && std::ranges::equal(releases, other.releases, {}, &Stmt::get, &Stmt::get);
  }
};
/// Oldest first.
using Groups = std::vector<Group>;

/// How many of the oldest groups it takes to include all that pass `test`.
template <class Test>
size_t count_through(const Groups& groups, Test test) {
  return groups.rend() - std::find_if(groups.rbegin(), groups.rend(), test);
}

/// The newest groups that may stay in flight across a join: each gemm and each release once, with operands in memory.
Groups steady_part(Groups groups) {
  std::unordered_set<const StmtNode*> seen;
  const size_t count = count_through(groups, [&](const Group& group) {
    return !seen.insert(group.stmt.get()).second || group.gemm().a->buffer->space == Space::fragment ||
           std::ranges::any_of(group.releases, [&](const Stmt& release) { return !seen.insert(release.get()).second; });
  });
  groups.erase(groups.begin(), groups.begin() + static_cast<std::ptrdiff_t>(count));
  return groups;
}

bool concerns_groups(const Stmt& stmt) {
  return contains<TileGemm>({stmt}, &TileGemm::is_asynchronous) || contains<Acquire>({stmt}) ||
         contains<Release>({stmt}) || exits_early({stmt});
}

class Awaiter {
 public:
  explicit Awaiter(const Lowering& lowering) : lowering_(lowering), overlaps_(lowering.kernel().options.overlap) {
    for_each_stmt(lowering.program, [&](const Stmt& stmt) {
      if (const TileGemm* gemm = as_asynchronous_gemm(stmt)) accumulators_.insert(gemm->accumulator);
    });
  }

  Block run() {
    Groups groups;
    Block body;
    if (walk(lowering_.kernel().body, groups, body)) retire(groups, groups.size(), body);
    append(flag_declarations_, body);
    return std::move(flag_declarations_);
  }

 private:
  /// Returns whether the block's end can be reached.
  bool walk(const Block& block, Groups& groups, Block& out) {
    for (const Stmt& stmt : block)
      if (!walk(stmt, groups, out)) return false;
    for (const Stmt& stmt : block)
      if (const auto* allocation = stmt.as<Allocate>())
        retire(groups, count_through(groups, [&](const Group& group) { return group.uses(allocation->buffer); }), out);
    return true;
  }

  bool walk(const Stmt& stmt, Groups& groups, Block& out) {
    if (const auto* release = stmt.as<Release>()) return defer(stmt, *release, groups, out), true;
    if (const auto* exit = stmt.as<Exit>()) {
      conform(groups, at_exit_[exit->label], out);
      return out.push_back(stmt), false;
    }
    const bool is_control = stmt.as<If>() || stmt.as<Scope>() || stmt.as<For>() || stmt.as<Loop>();
    const bool descends = is_control && concerns_groups(stmt);
    if (!groups.empty()) {
      const Effects effects = descends ? own_effects(stmt) : effects_of({stmt});
      const auto is_in_the_way = [&](const Group& group) { return must_finish_before(group.gemm(), stmt, effects); };
      retire(groups, count_through(groups, is_in_the_way), out);
      if (stmt.as<Acquire>()) retire(groups, count_beyond_slack(groups), out);
      if (!as_asynchronous_gemm(stmt)) reassure_ptxas(effects, groups, out);
    }
    if (descends && stmt.as<If>()) return walk_branch(stmt, groups, out);
    if (descends && stmt.as<Scope>()) return walk_scope(stmt, groups, out), true;
    if (descends) return walk_loop(stmt, groups, out), true;
    out.push_back(stmt);
    for (Group& group : groups) group.hides_work |= stmt.as<Parallel>() != nullptr;
    if (as_asynchronous_gemm(stmt)) {
      beside_first_gemm_ = beside_first_gemm_.value_or(groups.size());
      groups.push_back({stmt});
    }
    if (!overlaps_) retire(groups, groups.size(), out);
    return true;
  }

  static void defer(const Stmt& stmt, const Release& release, Groups& groups, Block& out) {
    const size_t count = count_through(groups, [&](const Group& group) {
      return std::ranges::any_of(release.tiles, [&](const Buffer& tile) { return group.uses(tile); }) ||
             std::ranges::any_of(group.releases,
                                 [&](const Stmt& owed) { return owed.as<Release>()->tiles == release.tiles; });
    });
    (count == 0 ? out : groups[count - 1].releases).push_back(stmt);
  }

  static size_t count_beyond_slack(const Groups& groups) {
    std::unordered_map<Buffer, int> owed;
    return count_through(groups, [&](const Group& group) {
      return std::ranges::any_of(group.releases, [&](const Stmt& stmt) {
        return ++owed[stmt.as<Release>()->tiles[0]] > stmt.as<Release>()->slack;
      });
    });
  }

  bool walk_branch(const Stmt& stmt, Groups& groups, Block& out) {
    const If& branch = *stmt.as<If>();
    If result{branch.condition};
    Groups other = groups;
    const bool then_ends = walk(branch.then_body, groups, result.then_body);
    const bool else_ends = walk(branch.else_body, other, result.else_body);
    if (then_ends && else_ends) {
      const Groups joined =
          std::max(steady_part(groups), steady_part(other), [](auto& a, auto& b) { return a.size() < b.size(); });
      conform(groups, joined, result.then_body);
      conform(other, joined, result.else_body);
    } else if (else_ends) {
      groups = std::move(other);
    }
    out.push_back(make(stmt.where(), std::move(result)));
    return then_ends || else_ends;
  }

  void walk_scope(const Stmt& stmt, Groups& groups, Block& out) {
    const Scope& scope = *stmt.as<Scope>();
    const Groups joined = at_exit_[scope.label] = rehearse(scope.body, groups);
    Block body;
    if (walk(scope.body, groups, body)) conform(groups, joined, body);
    groups = flagged(joined);
    out.push_back(make(stmt.where(), Scope{scope.label, std::move(body)}));
  }

  void walk_loop(const Stmt& stmt, Groups& groups, Block& out) {
    const Location& where = stmt.where();
    const auto* counted = stmt.as<For>();
    const Block& trip = counted ? counted->body : stmt.as<Loop>()->body;
    retire(groups, groups.size(), out);
    const size_t beside_outer_gemm = beside_first_gemm_.value_or(0);
    const Groups carried = carried_between(trip);
    beside_first_gemm_ = beside_outer_gemm;
    Block all;
    conform(groups, carried, all);
    Block body;
    trip_has_waited_ &= rehearsals_ > 0;
    if (walk(trip, groups, body)) conform(groups, carried, body);
    groups = flagged(carried);
    if (!counted) {
      groups.clear();
      all.push_back(make(where, Loop{std::move(body)}));
      return append(out, all);
    }
    For loop = *counted;
    loop.body = std::move(body);
    loop.has_trips = !carried.empty();
    all.push_back(make(where, loop));
    if (carried.empty()) return append(out, all);
    // ptxas serializes every wgmma if the last wait stands after the join with the path of no trips. Where the
    // guard is proven and dropped, `has_trips` keeps NVRTC from making such a path of its own.
    retire(groups, groups.size(), all);
    out.push_back(
        guarded(where, select(0 < loop.step, loop.start < loop.stop, loop.stop < loop.start), std::move(all)));
  }

  /// The groups that a trip leaves to the next. One that would be awaited before that trip's first gemm hides nothing,
  /// and makes ptxas serialize the loop, so its own trip awaits it.
  Groups carried_between(const Block& trip) {
    Groups carried = rehearse(trip, {});
    if (carried.empty()) return carried;
    beside_first_gemm_.reset();
    rehearse(trip, flagged(carried));
    const size_t kept = std::min(carried.size(), beside_first_gemm_.value_or(0));
    return {carried.end() - static_cast<std::ptrdiff_t>(kept), carried.end()};
  }

  /// What is in flight at the end of `block`, as the list that its paths are to agree on. Any list gives right code.
  Groups rehearse(const Block& block, Groups groups) {
    // Each level walks what is inside it twice.
    constexpr int max_depth = 3;
    if (rehearsals_ == max_depth) return {};
    ++rehearsals_;
    Block unused;
    const bool ends = walk(block, groups, unused);
    --rehearsals_;
    return ends ? steady_part(std::move(groups)) : Groups();
  }

  static Groups flagged(Groups groups) {
    for (Group& group : groups) group = {group.stmt, group.releases, group.releases.size()};
    return groups;
  }

  /// Waits until `groups` are the newest of `target`, and sets the flags to match.
  void conform(Groups& groups, const Groups& target, Block& out) {
    const auto common =
        std::mismatch(groups.rbegin(), groups.rend(), target.rbegin(), target.rend(), std::mem_fn(&Group::is_like));
    retire(groups, groups.rend() - common.first, out);
    const size_t absent = target.size() - groups.size();
    for (size_t i = 0; i < target.size(); ++i)
      for (size_t r = i < absent ? 0 : groups[i - absent].flagged; r < target[i].releases.size(); ++r)
        out.push_back(make(target[i].releases[r].where(), Assign{flag_of(target[i].releases[r]), truth(i >= absent)}));
    groups = flagged(target);
  }

  Variable flag_of(const Stmt& release) {
    Variable& flag = flags_[release.get()];
    if (!flag) {
      flag = make_variable("holds_stage", boolean, true);
      flag_declarations_.push_back(make(release.where(), Let{flag, truth(false)}));
    }
    return flag;
  }

  /// ptxas overlooks the last trip's waits, and would await all groups before a use of that trip's accumulators
  /// (C7517). A wait for nothing satisfies it.
  void reassure_ptxas(const Effects& effects, const Groups& groups, Block& out) {
    const auto is_accumulator = [&](const auto& use) { return accumulators_.contains(use.first); };
    if (trip_has_waited_ || rehearsals_ > 0 || groups.empty() || std::ranges::none_of(effects.buffers, is_accumulator))
      return;
    trip_has_waited_ = true;
    const Location& where = groups.front().stmt.where();
    out.push_back(in_each_thread(where, {make(where, Wait{AsyncUnit::wgmma, static_cast<int>(groups.size())})}));
  }

  /// Waits for the oldest `count` groups.
  void retire(Groups& groups, size_t count, Block& out) {
    if (count == 0) return;
    trip_has_waited_ |= rehearsals_ == 0;
    Wait wait{AsyncUnit::wgmma, static_cast<int>(groups.size() - count)};
    wait.stays_after_work = groups[count - 1].hides_work;
    const Location where = groups.front().stmt.where();
    Block releases;
    for (; count > 0; --count) {
      const Group group = std::move(groups.front());
      groups.erase(groups.begin());
      for (size_t r = 0; r < group.releases.size(); ++r) {
        const Block release = Cloner().rewrite_block({group.releases[r]});
        append(releases, r < group.flagged ? Block{guarded(where, flag_of(group.releases[r]), release)} : release);
      }
      const TileGemm& gemm = group.gemm();
      for (const View& operand : {gemm.a, gemm.b})
        if (operand->buffer->space == Space::shared) wait.has_read.push_back(operand->buffer);
      if (std::ranges::any_of(groups, [&](auto& later) { return later.gemm().accumulator == gemm.accumulator; }))
        continue;
      for (int i = 0; i < lowering_.fragment_layouts.at(gemm.accumulator).registers(); ++i)
        wait.accumulators.push_back(pointer_to(gemm.accumulator, constant(i)));
    }
    out.push_back(in_each_thread(where, {make(where, std::move(wait))}));
    append(out, releases);
  }

  const Lowering& lowering_;
  bool overlaps_;
  std::unordered_set<Buffer> accumulators_;
  bool trip_has_waited_ = true;
  int rehearsals_ = 0;
  /// How many groups were in flight when the walk met its first gemm.
  std::optional<size_t> beside_first_gemm_;
  std::unordered_map<Label, Groups> at_exit_;
  std::unordered_map<const StmtNode*, Variable> flags_;
  Block flag_declarations_;
};

}  // namespace

void await_gemms(Lowering& lowering) {
  if (contains<TileGemm>(lowering.program, &TileGemm::is_asynchronous)) lowering.replace_body(Awaiter(lowering).run());
}

}  // namespace tilepp::lower
