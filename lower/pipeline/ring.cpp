#include "lower/pipeline/ring.h"

#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/shared/tensor_copy.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;
using Action = Mbarrier::Action;

namespace {

bool is_meeting(const Stmt& stmt) { return contains<SyncRoles>({stmt}); }

/// Gives the TMA in issued code to the leader.
class LeaderGuard : public Rewriter {
 public:
  explicit LeaderGuard(Expr is_leader) : is_leader_(std::move(is_leader)) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* boxes = stmt.as<Threads>();
    out.push_back(boxes ? in_each_thread(stmt.where(), {guarded(stmt.where(), is_leader_, boxes->body)})
                        : rewrite_fields(stmt));
  }

 private:
  Expr is_leader_;
};

/// Makes one thread's code of issued code that is all TMA, and adds up the bytes that it expects.
class BoxCollector : public Rewriter {
 public:
  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* boxes = stmt.as<Threads>()) return append(out, rewrite_block(boxes->body));
    if (const auto* expectation = stmt.as<Mbarrier>()) {
      bytes += trips_ * as_integer(expectation->operand).value();
      return;
    }
    const int64_t outer = trips_;
    if (const auto* loop = stmt.as<For>()) trips_ *= static_trips(*loop).value();
    out.push_back(rewrite_fields(stmt));
    trips_ = outer;
  }

  int64_t bytes = 0;

 private:
  int64_t trips_ = 1;
};

class RingConsumer : public Rewriter {
 public:
  RingConsumer(const std::function<const Ring*(const Prefetch&)>& ring_of,
               const std::function<int(const Ring&)>& slack_of)
      : ring_of_(ring_of), slack_of_(slack_of) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  Block rewrite_block(const Block& block) override {
    Block out;
    StageSelector selector;
    const size_t outer = held_.size();
    bool selects = false;
    for (size_t i = 0; i < block.size(); ++i) {
      if (const Ring* ring = block[i].as<Prefetch>() ? ring_of_(*block[i].as<Prefetch>()) : nullptr) {
        const auto [first, end] = users_of(block, i + 1, ring->tiles());
        held_.push_back({ring, first, end, scopes_.size()});
        continue;
      }
      for (Held& held : std::span(held_).subspan(outer)) {
        if (held.first_user != i) continue;
        held.ring->acquire(selector, out);
        selects = held.is_acquired = true;
      }
      Block rewritten;
      rewrite_stmt(block[i], rewritten);
      append(out, selects ? selector.rewrite_block(rewritten) : rewritten);
      for (auto held = held_.begin() + static_cast<std::ptrdiff_t>(outer); held != held_.end();) {
        if (held->end_of_users == i + 1) out.push_back(held->ring->release(slack_of_(*held->ring)));
        held = held->end_of_users == i + 1 ? held_.erase(held) : held + 1;
      }
    }
    return out;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* exit = stmt.as<Exit>()) give_back_before(*exit, out);
    const auto* scope = stmt.as<Scope>();
    if (scope) scopes_.push_back(scope->label);
    out.push_back(stmt.as<Parallel>() || stmt.as<Threads>() ? stmt : rewrite_fields(stmt));
    if (scope) scopes_.pop_back();
  }

 private:
  /// A stage that has been filled for the statements at hand.
  struct Held {
    const Ring* ring;
    size_t first_user;
    size_t end_of_users;
    size_t scopes;  ///< How many enclose its Prefetch.
    bool is_acquired = false;
  };

  void give_back_before(const Exit& exit, Block& out) const {
    const auto scope = std::ranges::find(scopes_, exit.label);
    const size_t staying = scope == scopes_.end() ? 0 : scope - scopes_.begin() + 1;
    for (const Held& held : held_) {
      if (held.scopes < staying) continue;
      StageSelector unused;
      if (!held.is_acquired) held.ring->acquire(unused, out);
      out.push_back(held.ring->release(slack_of_(*held.ring)));
    }
  }

  const std::function<const Ring*(const Prefetch&)>& ring_of_;
  const std::function<int(const Ring&)>& slack_of_;
  std::vector<Held> held_;
  std::vector<Label> scopes_;
};

}  // namespace

Buffer BarrierSetup::allocate_barriers(const Location& where, std::string name, int count) {
  return allocate(where, std::move(name), Space::shared, u64, {count}, declarations);
}

void BarrierSetup::initialize(const Location& where, const Buffer& barriers, int arrivals) {
  const Variable stage = make_variable("stage");
  const Stmt init = make(where, Mbarrier{Action::init, barrier_at(barriers, stage), constant(arrivals, u32)});
  initializations.push_back(counted_loop(where, stage, barriers->shape[0], {init}, For::Kind::unrolled));
}

Block::const_iterator end_of_setup(const Block& body) {
  if (const auto producer = find_producer(body); producer != body.end()) return producer + 1;
  return std::find_if(body.rbegin(), body.rend(), is_meeting).base();
}

void add_setup(BarrierSetup setup, Lowering& lowering) {
  if (setup.initializations.empty()) return;
  const Location& where = lowering.where();
  const bool is_clustered = lowering.is_clustered();
  setup.initializations.push_back(
      make(where, Fence{is_clustered ? Fence::Kind::mbarrier_init : Fence::Kind::shared_proxy}));
  Block code = std::move(setup.declarations);
  code.push_back(in_first_thread(where, std::move(setup.initializations), lowering.group));
  code.push_back(in_each_thread(where, {make(where, SyncRoles{is_clustered})}));
  append(code, setup.afterwards);
  Block body = lowering.kernel().body;
  const auto meeting = std::find_if(body.rbegin(), body.rend(), is_meeting);
  body.insert(meeting == body.rend() ? body.begin() : body.erase(std::prev(meeting.base())), code.begin(), code.end());
  lowering.replace_body(std::move(body));
}

Expr barrier_at(const Buffer& barriers, const Expr& index) {
  return address_of(pointer_to(barriers, index), synchronizes);
}

Ring::Ring(const Location& where, const Prefetch& prefetch, int stages, Lowering& lowering, BarrierSetup& setup)
    : tiles_(prefetch.tiles),
      lowering_(&lowering),
      where_(where),
      full_(setup.allocate_barriers(where, tiles_[0]->name + "_full", stages)),
      empty_(setup.allocate_barriers(where, tiles_[0]->name + "_empty", stages)),
      filling_(where, "fill_slot", stages, 0, setup.declarations),
      reading_(where, "read_slot", stages, 0, setup.declarations),
      releasing_(where, "release_slot", stages, 0, setup.declarations) {
  for (const Buffer& tile : tiles_)
    staged_.push_back(allocate_stages(tile, stages, prefetch.background, lowering, setup.declarations));
  find_readers(lowering.program);
  is_read_by_block_ |= !is_read_by_issuer_;
  // A new mbarrier counts its phase before the first as complete, so the first round of fills does not wait.
  setup.declarations.push_back(make(where, Let{fill_phase_, constant(1, u32)}));
  setup.declarations.push_back(make(where, Let{read_phase_, constant(0, u32)}));
}

void Ring::find_readers(const Block& block) {
  for (const Stmt& stmt : block) {
    const Effects effects = own_effects(stmt);
    if (std::ranges::any_of(tiles_, [&](const Buffer& tile) { return effects.on(tile) != 0; }))
      (stmt.as<TileGemm>() && stmt.as<TileGemm>()->uses_tensor_memory() ? is_read_by_issuer_ : is_read_by_block_) =
          true;
    if (!stmt.as<Prefetch>() || stmt.as<Prefetch>()->tiles != tiles_)
      for_each_block(stmt, [&](const Block& inner) { find_readers(inner); });
  }
}

void Ring::select(StageSelector& selector, const Expr& stage) const {
  for (size_t i = 0; i < tiles_.size(); ++i) selector.select(tiles_[i], staged_[i], stage);
}

Stmt Ring::on_barrier(Action action, const Buffer& barriers, const Expr& stage, const Expr& operand,
                      const Expr& predicate) const {
  return make(where_, Mbarrier{action, barrier_at(barriers, stage), operand, predicate});
}

IssuedLoads Ring::issue(const Block& loads, const std::vector<Buffer>& multicast_tiles) {
  lowering_->analyzer.declare(filled_stage_, {0, stages() - 1});
  StageSelector selector;
  select(selector, filled_stage_);
  IssueOptions options{barrier_at(full_, filled_stage_)};
  for (size_t i = 0; i < tiles_.size(); ++i)
    if (std::ranges::count(multicast_tiles, tiles_[i]) > 0) options.multicast_tiles.push_back(staged_[i]);
  IssuedLoads issued = issue_loads(selector.rewrite_block(loads), options, *lowering_);
  adopt_tensor_copy_layouts(issued.code, *lowering_);
  is_all_tma_ &= issued.is_all_tma();
  multicasts_ |= contains<TensorCopy>(issued.code, &TensorCopy::multicasts);
  return issued;
}

Block Ring::fill(const Block& code, const Fillers& fillers) const {
  Block out;
  const Expr stage = filling_.stage(where_, out);
  const Block loads = Cloner({{filled_stage_, stage}}).rewrite_block(code);
  const Stmt wait = on_barrier(Action::wait, empty_, stage, fill_phase_);
  if (is_all_tma_) {
    BoxCollector collector;
    const Block boxes = collector.rewrite_block(loads);
    Block all = {wait, on_barrier(Action::arrive, full_, stage, constant(collector.bytes, u32))};
    append(all, boxes);
    out.push_back(in_each_thread(where_, {guarded(where_, fillers.is_leader, std::move(all))}));
  } else {
    out.push_back(in_each_thread(where_, {wait}));
    append(out, LeaderGuard(fillers.is_leader).rewrite_block(loads));
    Block arrival;
    if (contains<AsyncCopy>(loads)) arrival.push_back(on_barrier(Action::await_copies, full_, stage));
    arrival.push_back(on_barrier(Action::arrive, full_, stage));
    out.push_back(in_each_thread(where_, std::move(arrival)));
  }
  filling_.advance(where_, out, fill_phase_);
  return out;
}

Block Ring::drain() const {
  if (!multicasts_ && !(lowering_->pair_rank && is_read_by_issuer_)) return {};
  Block body;
  body.push_back(on_barrier(Action::wait, empty_, filling_.stage(where_, body), fill_phase_));
  filling_.advance(where_, body, fill_phase_);
  return {counted_loop(where_, make_variable("stage"), constant(stages()), std::move(body))};
}

void Ring::initialize(const Fillers& fillers, BarrierSetup& setup) const {
  setup.initialize(where_, full_, is_all_tma_ ? 1 : fillers.count);
  const int readers = (is_read_by_block_ ? lowering_->group.size / warp_size : 0) + (is_read_by_issuer_ ? 1 : 0);
  setup.initialize(where_, empty_, readers * (multicasts_ ? 2 : 1));
}

void Ring::acquire(StageSelector& selector, Block& out) const {
  const Expr stage = reading_.stage(where_, out);
  const Stmt wait = on_barrier(Action::wait, full_, stage, read_phase_);
  Block body;
  if (is_read_by_issuer_) body.push_back(in_issuer(where_, {wait}));
  if (is_read_by_block_) body.push_back(in_each_thread(where_, {wait}));
  reading_.advance(where_, body, read_phase_);
  out.push_back(make(where_, Acquire{staged_, std::move(body)}));
  select(selector, stage);
}

Stmt Ring::release(int slack) const {
  Block body;
  const Expr stage = releasing_.stage(where_, body);
  const Expr lane = lowering_->group.lane;
  // One lane speaks for its warp; in a cluster, one to each block.
  const Stmt arrival = multicasts_ ? on_barrier(Action::arrive_in_cluster, empty_, stage, cast(lane, u32), lane < 2)
                                   : on_barrier(Action::arrive, empty_, stage, {}, eq(lane, 0));
  if (is_read_by_block_) body.push_back(in_each_thread(where_, {make(where_, SyncWarp{}), arrival}));
  const bool in_pair = static_cast<bool>(lowering_->pair_rank);
  const TensorCommit commit{barrier_at(empty_, stage), in_pair, in_pair || multicasts_};
  if (is_read_by_issuer_) body.push_back(in_issuer(where_, {make(where_, commit)}));
  releasing_.advance(where_, body);
  return make(where_, Release{staged_, slack, std::move(body)});
}

Block consume_rings(const Block& body, const std::function<const Ring*(const Prefetch&)>& ring_of,
                    const std::function<int(const Ring&)>& slack_of) {
  return RingConsumer(ring_of, slack_of).rewrite_block(body);
}

}  // namespace tilepp::lower
