// Walks the block's statements with the accesses made since the last barrier, and adds a barrier before a statement
// that conflicts with them. Control flow at this level is the same in all threads, so a barrier can go anywhere.

#include <utility>

#include "analysis/contiguity.h"
#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/decisions.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

struct Touch {
  Hazard::Kind kind;
  Buffer buffer;  ///< For the first three kinds.
  bool by_first_thread;
  /// An asynchronous access must come after earlier ones where it starts, and before later ones where it is waited for.
  enum class Moment : uint8_t { whole, start, finish } moment = Moment::whole;
  Location where;                          ///< Of one of the statements that touch so.
  std::shared_ptr<const Ownership> owner;  ///< Null if it may be any element, in any thread.

  /// Whoever owns them.
  bool operator==(const Touch& other) const {
    return kind == other.kind && buffer == other.buffer && by_first_thread == other.by_first_thread &&
           moment == other.moment;
  }
  Hazard hazard() const { return {kind, buffer, where, moment == Moment::finish}; }
};
using Touches = std::vector<Touch>;

void add(Touches& touches, Touch touch) {
  // Each statement is compared with all that are pending, so only a few are told apart.
  constexpr int max_owners = 16;
  const auto covers = [&](const Touch& other) {
    return other == touch && (!other.owner || other.owner == touch.owner);
  };
  if (std::ranges::any_of(touches, covers)) return;
  if (!touch.owner || std::ranges::count(touches, touch) == max_owners) {
    std::erase(touches, touch);
    touch.owner = nullptr;
  }
  touches.push_back(std::move(touch));
}

void merge(Touches& touches, const Touches& more) {
  for (const Touch& touch : more) add(touches, touch);
}

class BarrierInserter {
 public:
  explicit BarrierInserter(Lowering& lowering)
      : lowering_(lowering),
        thread_(lowering.group.thread),
        decisions_(lowering.decisions),
        warp_tiles_(lowering.warp_tiles) {
    for (const SharedTile& tile : lowering.tiles) tiles_[tile.buffer] = &tile;
  }

  /// A loop's body is walked twice. The second walk, `only_pending`, checks only the accesses that the previous trip
  /// leaves behind, since the body's own accesses already have their barriers.
  enum class Follow : uint8_t { everything, only_pending };

  Block protect(const Block& block, Touches& pending, Follow follow) {
    Block out;
    for (const Stmt& stmt : block) {
      if (pending.empty() && follow == Follow::only_pending) {
        out.push_back(stmt);
        continue;
      }
      // One barrier before a loop is cheaper than one in it.
      const bool is_loop = stmt.as<For>() || stmt.as<Loop>();
      const Touches touches = touches_of(stmt, is_loop || stmt.as<Threads>());
      // What has been waited for is needed on either path of a branch, so one barrier before it serves both.
      const bool has_waited = std::ranges::count(pending, Touch::Moment::finish, &Touch::moment) > 0;
      const Touches ahead = stmt.as<If>() && has_waited ? touches_of(stmt, true) : touches;
      const auto [earlier, later] = first_conflict(pending, ahead);
      if (earlier) out.push_back(make(stmt.where(), Barrier{}));
      if (earlier && decisions_)
        decisions_->barriers.push_back(
            {stmt.where(), earlier->hazard(), later->hazard(), follow == Follow::only_pending});
      if (earlier || stmt.as<Barrier>() || stmt.as<SyncGrid>()) pending.clear();
      for (const Touch& touch : touches)
        if (follow == Follow::everything && !is_loop && touch.moment != Touch::Moment::start) add(pending, touch);
      out.push_back(descend(stmt, pending, follow));
    }
    return out;
  }

 private:
  Stmt descend(const Stmt& stmt, Touches& pending, Follow follow) {
    if (const auto* branch = stmt.as<If>()) {
      Touches other = pending;
      If result{branch->condition, protect(branch->then_body, pending, follow),
                protect(branch->else_body, other, follow)};
      merge(pending, other);
      return make(stmt.where(), std::move(result));
    }
    if (const auto* scope = stmt.as<Scope>()) {
      Block body = protect(scope->body, pending, follow);
      merge(pending, std::exchange(at_exit_[scope->label], {}));
      return make(stmt.where(), Scope{scope->label, std::move(body)});
    }
    if (const auto* exit = stmt.as<Exit>()) merge(at_exit_[exit->label], std::exchange(pending, {}));
    if (const auto* loop = stmt.as<Loop>())
      return make(stmt.where(), Loop{protect_loop(stmt, loop->body, pending, follow)});
    if (const auto* loop = stmt.as<For>()) {
      For result = *loop;
      result.body = protect_loop(stmt, loop->body, pending, follow);
      return make(stmt.where(), std::move(result));
    }
    return stmt;
  }

  /// The loop may run no times, and the end of one trip comes before the start of the next.
  Block protect_loop(const Stmt& loop, const Block& body, Touches& pending, Follow follow) {
    Touches at_end = pending;
    Block result = protect(body, at_end, follow);
    if (follow == Follow::only_pending) return result;
    merge(pending, at_end);
    std::optional<EarlierTrip> earlier;
    for (Touch& touch : at_end) {
      if (touch.owner && !earlier) earlier.emplace(loop, lowering_.analyzer);
      if (touch.owner) touch.owner = std::make_shared<const Ownership>(earlier->of(*touch.owner));
    }
    return protect(result, at_end, Follow::only_pending);
  }

  Touches touches_of(const Stmt& stmt, bool with_blocks) const {
    Touches touches;
    if (const auto* threads = stmt.as<Threads>()) {
      if (threads->producers > 0 || threads->is_issuers) return touches;
      for_each_stmt(threads->body, [&](const Stmt& inner) { note(inner, runs_in_first_thread(stmt), touches); });
      const auto owners = lowering_.ownerships.find(threads->thread);
      return owners == lowering_.ownerships.end() ? touches : with_owners(touches, owners->second);
    }
    note(stmt, false, touches);
    for_each_block(stmt, [&](const Block& block) {
      for (size_t i = 0; with_blocks && i < block.size(); ++i) merge(touches, touches_of(block[i], true));
    });
    return touches;
  }

  static void note(const Stmt& stmt, bool by_first_thread, Touches& touches) {
    const auto* atomic = stmt.as<Atomic>();
    const auto* box = stmt.as<TensorCopy>();
    // The mbarriers of its ring order a load.
    if ((box && box->barrier) || (stmt.as<BulkCopy>() && stmt.as<BulkCopy>()->barrier)) return;
    const bool accumulates = (atomic && is_plain_addition(*atomic)) || stmt.as<VectorAdd>();
    const Effects effects = own_effects(stmt);
    const Touch::Moment moment = stmt.as<Wait>() ? Touch::Moment::finish : Touch::Moment::whole;
    const auto touch = [&](Hazard::Kind kind, const Buffer& buffer = nullptr,
                           Touch::Moment when = Touch::Moment::whole) {
      add(touches, {kind, buffer, by_first_thread, when, stmt.where()});
    };
    for (const auto& [buffer, mask] : effects.buffers) {
      if (!is_memory(buffer)) continue;
      if ((mask & reads) != 0) touch(Hazard::Kind::read, buffer, moment);
      if ((mask & writes) != 0) touch(Hazard::Kind::write, buffer, moment);
      if ((mask & starts_writing) != 0) touch(Hazard::Kind::write, buffer, Touch::Moment::start);
      if ((mask & updates_atomically) != 0) touch(accumulates ? Hazard::Kind::accumulate : Hazard::Kind::write, buffer);
    }
    if (effects.acquires) touch(Hazard::Kind::acquire);
    if (effects.releases) touch(Hazard::Kind::release);
    if (effects.prints) touch(Hazard::Kind::print);
    if (effects.unknown) touch(Hazard::Kind::unknown);
  }

  /// One touch for each access that the loop had. A vector may read more than that only of a constant tensor.
  static Touches with_owners(const Touches& touches, const std::vector<Ownership>& owners) {
    Touches owned;
    for (Touch touch : touches) {
      for (const Ownership& owner : owners) {
        const bool matches = touch.kind == Hazard::Kind::read ? (owner.mask & reads) != 0 : owner.mask != reads;
        if (owner.buffer != touch.buffer || !matches) continue;
        touch.owner =
            owner.coordinates.empty() ? nullptr : std::shared_ptr<const Ownership>(std::shared_ptr<void>(), &owner);
        add(owned, touch);
      }
      if (!touch.owner) add(owned, touch);
    }
    return owned;
  }

  bool runs_in_first_thread(const Stmt& stmt) const {
    const auto* threads = stmt.as<Threads>();
    const If* branch = threads && threads->body.size() == 1 ? threads->body[0].as<If>() : nullptr;
    return branch && branch->else_body.empty() && same(branch->condition, eq(thread_, 0));
  }

  /// Null if there is none.
  std::pair<const Touch*, const Touch*> first_conflict(const Touches& earlier, const Touches& later) const {
    for (const Touch& a : earlier)
      for (const Touch& b : later)
        if (conflict(a, b)) return {&a, &b};
    return {};
  }

  bool conflict(const Touch& earlier, const Touch& later) const {
    if (later.moment == Touch::Moment::finish) return false;
    // The compiler takes different tiles not to overlap, so even one thread needs a barrier between them.
    if (earlier.buffer && later.buffer && earlier.buffer != later.buffer)
      return share_memory(earlier.buffer, later.buffer);
    if ((earlier.by_first_thread && later.by_first_thread) || warp_tiles_.contains(later.buffer)) return false;
    if (earlier.kind == Hazard::Kind::unknown || later.kind == Hazard::Kind::unknown) return true;
    const auto is_global = [](const Touch& touch) { return touch.buffer && touch.buffer->space == Space::global; };
    if ((earlier.kind == Hazard::Kind::acquire && is_global(later)) ||
        (later.kind == Hazard::Kind::release && is_global(earlier)))
      return true;
    if (!earlier.buffer || !later.buffer)
      return earlier.kind == Hazard::Kind::print && later.kind == Hazard::Kind::print;
    if (earlier.kind == later.kind && earlier.kind != Hazard::Kind::write) return false;
    return !earlier.owner || !later.owner || may_race(*earlier.owner, *later.owner, lowering_.analyzer);
  }

  bool share_memory(const Buffer& a, const Buffer& b) const {
    if (a->space != Space::shared || b->space != Space::shared) return false;
    const SharedTile& first = *tiles_.at(a);
    const SharedTile& second = *tiles_.at(b);
    return first.offset < second.offset + second.bytes && second.offset < first.offset + first.bytes;
  }

  Lowering& lowering_;
  Expr thread_;
  Decisions* decisions_;
  const std::unordered_set<Buffer>& warp_tiles_;
  std::unordered_map<Buffer, const SharedTile*> tiles_;
  std::unordered_map<Label, Touches> at_exit_;
};

}  // namespace

void insert_barriers(Lowering& lowering) {
  Touches pending;
  lowering.replace_body(
      BarrierInserter(lowering).protect(lowering.kernel().body, pending, BarrierInserter::Follow::everything));
}

}  // namespace tilepp::lower
