#include "lower/pipeline/producer.h"

#include <map>
#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "analysis/invariance.h"
#include "analysis/simplify.h"
#include "ir/visit.h"
#include "lower/pipeline/channel.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// A warp issues this many pieces of a stage in passing. More get a whole warpgroup.
constexpr int64_t max_pieces_for_a_warp = 256;

const Prefetch* as_producers(const Stmt& stmt) {
  const auto* prefetch = stmt.as<Prefetch>();
  return prefetch && prefetch->issuer == Prefetch::Issuer::producer ? prefetch : nullptr;
}

/// What the producer runs, and how it learns each value.
class ProducerSlice {
 public:
  ProducerSlice(const Outline& outline, const std::vector<int>& seeds) : outline_(outline) {
    std::map<int, std::vector<int>> by_loop;
    for (const int seed : seeds) by_loop[outline.pipelined_loop_of(seed)].push_back(seed);
    by_loop.erase(Outline::root);
    for (const auto& [loop, loads] : by_loop) {
      for (const Buffer& buffer : Invariance(outline, loop).slice(loads).buffers)
        if (!is_readable_by_any_role(outline, buffer)) borrowed[loop].push_back(buffer);
    }
    needed = backward_slice(
        outline, Outline::root, seeds, [&](int node) { return is_sent(node); }, [](int) { return false; });
  }

  /// An atomic that only hands out numbers may as well be taken early.
  bool is_ticket(int node) const {
    const auto* atomic = outline_[node].stmt.as<Atomic>();
    const Effects& kernel = outline_.effects_of(Outline::root);
    if (!atomic || kernel.acquires || kernel.releases || kernel.unknown) return false;
    const Buffer& counter = buffer_of(atomic->place);
    for (int other = 0; other < outline_.size(); ++other)
      if (other != node && !is_control(outline_[other].stmt) && outline_[other].effects.on(counter) != 0) return false;
    return atomic->op == AtomicOp::add && counter->space == Space::global && kernel.on(counter) == updates_atomically &&
           std::ranges::all_of(outline_[node].buffers,
                               [&](auto& buffer) { return buffer == counter || can_read(node, buffer); });
  }

  bool is_sent(int node) const {
    return !is_ticket(node) &&
           std::ranges::any_of(outline_[node].buffers, [&](const Buffer& buffer) { return !can_read(node, buffer); });
  }

  bool borrows(const Buffer& buffer) const {
    return std::ranges::any_of(borrowed, [&](const auto& loan) { return std::ranges::count(loan.second, buffer) > 0; });
  }

  std::vector<bool> needed;
  /// For each loop, what the block writes elsewhere and lends to the producer while that loop runs.
  std::map<int, std::vector<Buffer>> borrowed;

 private:
  bool can_read(int node, const Buffer& buffer) const {
    return is_readable_by_any_role(outline_, buffer) || std::ranges::any_of(borrowed, [&](const auto& loan) {
             return outline_.encloses(loan.first, node) && std::ranges::count(loan.second, buffer) > 0;
           });
  }

  const Outline& outline_;
};

/// Names the operands that the producer may have to be sent, so that each message is the value of one variable.
class OperandNamer : public Rewriter {
 public:
  explicit OperandNamer(const Outline& outline) : outline_(outline) {}

  Expr rewrite_expr(const Expr& expr) override {
    bool is_private = false;
    for_each_node(expr, [&](const Expr& node) {
      is_private |= node.as<Load>() && !is_readable_by_any_role(outline_, buffer_of(node.as<Load>()->place));
    });
    return is_private ? bind_value(where_, "value", expr, *before_) : expr;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* store = stmt.as<Store>();
    const bool sets_scalar = stmt.as<Assign>() || (stmt.as<Let>() && stmt.as<Let>()->variable->is_mutable) ||
                             (store && buffer_of(store->place)->space == Space::local);
    before_ = &out;
    where_ = stmt.where();
    Stmt named = sets_scalar || is_control(stmt) ? rewrite_fields(stmt) : stmt;
    out.push_back(std::move(named));
  }

 private:
  const Outline& outline_;
  Block* before_ = nullptr;
  Location where_;
};

/// Calls `replace` on each of the producer's Prefetches, with the analyzer at its place.
class PrefetchReplacer : public AnalyzingRewriter {
 public:
  using Replace = std::function<Block(const Stmt&)>;
  PrefetchReplacer(Analyzer& analyzer, Replace replace) : AnalyzingRewriter(analyzer), replace_(std::move(replace)) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }
  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    append(out, stmt.as<Prefetch>() ? replace_(stmt) : Block{rewrite_fields(stmt)});
  }

 private:
  Replace replace_;
};

/// Makes one thread's code of block-level code that needs no barriers.
class ProducerDistributor : public AnalyzingRewriter {
 public:
  explicit ProducerDistributor(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* threads = stmt.as<Threads>()) return append(out, threads->body);
    if (const auto* wait = stmt.as<Acquire>()) return append(out, rewrite_block(wait->body));
    if (const auto* choice = stmt.as<If>();
        choice && choice->else_body.size() == 1 &&
        (contains<TensorCopy>(choice->then_body) || contains<BulkCopy>(choice->then_body)))
      for_each_stmt(choice->else_body, [&](const Stmt& inner) { fallbacks_.insert(inner.get()); });
    if (!stmt.as<Parallel>()) return out.push_back(rewrite_fields(stmt));
    for (const Stmt& simplified : simplify({stmt}, analyzer_)) {
      Parallel loop = *simplified.as<Parallel>();
      loop.layout = producer_layout(simplified, fallbacks_.contains(stmt.get()), lowering_);
      Block distributed;
      distribute_loop(make(stmt.where(), std::move(loop)), {}, lowering_, distributed);
      append(out, LoopRoller().rewrite_block(distributed[0].as<Threads>()->body));
    }
  }

 private:
  /// NVRTC would unroll these, and then keep every address in a register for the whole pipeline.
  struct LoopRoller : Rewriter {
    Expr rewrite_expr(const Expr& expr) override { return expr; }
    void rewrite_stmt(const Stmt& original, Block& out) override {
      const Stmt stmt = rewrite_fields(original);
      if (!stmt.as<For>() || stmt.as<For>()->kind != For::Kind::serial) return out.push_back(stmt);
      For loop = *stmt.as<For>();
      loop.kind = For::Kind::rolled;
      out.push_back(make(stmt.where(), std::move(loop)));
    }
  };

  Lowering& lowering_;
  std::unordered_set<const StmtNode*> fallbacks_;
};

class Specializer {
 public:
  Specializer(const Block& body, Lowering& lowering, BarrierSetup& setup)
      : lowering_(lowering), setup_(setup), where_(lowering.where()), outline_(body), slice_(outline_, prefetches()) {}

  Block run() {
    make_rings();
    make_channels();
    Block producer =
        issue_loads(outline_.rebuild_children(Outline::root, [&](int node, Block& out) { produce(node, out); }));
    producer = fill_rings({make(where_, Scope{end_, std::move(producer)})});
    initialize_barriers();
    Block body = {distributed(producer)};
    append(body, consume_rings(
                     outline_.rebuild_children(Outline::root, [&](int node, Block& out) { consume(node, out); }),
                     [&](const Prefetch& prefetch) { return &ring_of(prefetch); },
                     [](const Ring& ring) { return ring.stages() - 1; }));
    return body;
  }

 private:
  std::vector<int> prefetches(const Buffer& tile = nullptr) const {
    std::vector<int> nodes;
    for (int node = 0; node < outline_.size(); ++node)
      if (const Prefetch* prefetch = as_producers(outline_[node].stmt);
          prefetch && (!tile || prefetch->tiles[0] == tile))
        nodes.push_back(node);
    return nodes;
  }

  Ring& ring_of(const Prefetch& prefetch) { return *std::ranges::find(rings_, prefetch.tiles, &Ring::tiles); }

  void make_rings() {
    for (const int node : prefetches()) {
      const Prefetch& prefetch = *outline_[node].stmt.as<Prefetch>();
      const std::vector<int> all = prefetches(prefetch.tiles[0]);
      if (all[0] != node) continue;
      int stages = 1;
      for (const int other : all) stages = std::max(stages, outline_[other].stmt.as<Prefetch>()->stages);
      rings_.emplace_back(outline_[node].stmt.where(), prefetch, stages, lowering_, setup_);
      if (lowering_.cluster) find_multicast_tiles(prefetch.tiles, all);
    }
  }

  /// Both blocks of a cluster must fill the ring equally often, and a tile that they share from the same place.
  void find_multicast_tiles(const std::vector<Buffer>& tiles, const std::vector<int>& loads) {
    const auto is_alike = [&](const std::vector<int>& seeds) {
      const std::vector<bool> nodes = backward_slice(
          outline_, Outline::root, seeds, [&](int node) { return as_producers(outline_[node].stmt) != nullptr; },
          [](int) { return false; });
      for (int node = 0; node < outline_.size(); ++node) {
        const auto* let = outline_[node].stmt.as<Let>();
        if (nodes[node] && !outline_[node].stmt.as<Prefetch>() &&
            ((let && let->variable == lowering_.cluster->index) || !reads_constants(outline_[node].buffers)))
          return false;
      }
      return true;
    };
    for (const Buffer& tile : tiles) {
      std::vector<int> seeds = loads;
      bool is_constant = true;
      for (const int node : loads) {
        is_constant &= reads_constants(outline_[node].buffers);
        for (const Stmt& load : outline_[node].stmt.as<Prefetch>()->body) {
          if (effects_of({load}).on(tile) == 0) continue;
          is_constant &= load.as<Copy>() != nullptr;
          for (const Variable& variable : free_variables({load}))
            std::ranges::copy(outline_.definitions(variable.get()), std::back_inserter(seeds));
        }
      }
      if (is_constant && is_alike(seeds)) multicast_tiles_.push_back(tile);
    }
  }

  bool reads_constants(const std::vector<Buffer>& buffers) const {
    return std::ranges::all_of(buffers,
                               [&](const Buffer& buffer) { return is_readable_by_any_role(outline_, buffer); });
  }

  static Variable value_of(const Stmt& stmt) {
    return stmt.as<Let>() ? stmt.as<Let>()->variable : stmt.as<Atomic>()->result;
  }

  void make_channels() {
    for (int node = 0; node < outline_.size(); ++node) {
      const Stmt& stmt = outline_[node].stmt;
      if (slice_.borrowed.contains(node)) {
        channels_.try_emplace(node, stmt.where(), slice_.borrowed.at(node)[0]->name, nullptr, setup_);
      } else if (slice_.needed[node] && (slice_.is_sent(node) || slice_.is_ticket(node))) {
        channels_.try_emplace(node, stmt.where(), value_of(stmt)->name, value_of(stmt), setup_);
      }
    }
  }

  void produce(int node, Block& out) {
    if (!slice_.needed[node]) return;
    const Stmt& stmt = outline_[node].stmt;
    const Location& where = stmt.where();
    const Channel* channel = channels_.contains(node) ? &channels_.at(node) : nullptr;
    // The block reports the failure when it gets here.
    if (const auto* require = stmt.as<Require>())
      return out.push_back(guarded(where, negation(require->condition), {make(where, Exit{end_})}));
    if (channel && !is_control(stmt)) {
      if (slice_.is_ticket(node)) {
        Atomic atomic = *stmt.as<Atomic>();
        atomic.result = make_variable("taken", atomic.result->dtype);
        Block take = {make(where, atomic)};
        append(take, channel->send(Variable(atomic.result)));
        out.push_back(in_each_thread(where, {guarded(where, is_leader_, std::move(take))}));
      }
      return append(out, channel->receive(value_of(stmt)));
    }
    const Stmt own = outline_.rebuild(node, [&](int child, Block& inner) { produce(child, inner); });
    append(out, channel ? Block{channel->await_offer(), own, channel->give_back(), channel->next_phase()} : Block{own});
  }

  void consume(int node, Block& out) {
    const Stmt own = outline_.rebuild(node, [&](int child, Block& inner) { consume(child, inner); });
    const Location& where = own.where();
    // The producer's code comes first, so what it reads is declared before it.
    if (own.as<Allocate>() && slice_.borrows(own.as<Allocate>()->buffer)) return setup_.declarations.push_back(own);
    if (!channels_.contains(node)) return out.push_back(own);
    const Channel& channel = channels_.at(node);
    if (slice_.borrowed.contains(node)) {
      // TMA may be about to read what these threads wrote, or acquired.
      if (std::ranges::count(slice_.borrowed.at(node), Space::global, &BufferNode::space) > 0)
        out.push_back(in_each_thread(where, {make(where, Fence{Fence::Kind::proxy})}));
      append(out, {channel.offer(), own, channel.await_return(), channel.next_phase()});
    } else if (slice_.is_ticket(node)) {
      append(out, channel.receive(value_of(own), has_issuer_));
      if (has_issuer_) lowering_.broadcast_cells.insert(channel.cell());
    } else {
      const Stmt send = in_first_thread(where, channel.send(value_of(own)), lowering_.group);
      append(out, {own, make(where, Acquire{{}, {send}}), channel.next_phase()});
    }
  }

  /// Also finds how many threads the loads need.
  Block issue_loads(const Block& producer) {
    return PrefetchReplacer(lowering_.analyzer,
                            [&](const Stmt& stmt) {
                              Prefetch prefetch = *stmt.as<Prefetch>();
                              IssuedLoads issued = ring_of(prefetch).issue(prefetch.body, multicast_tiles_);
                              // A block of several warpgroups gets a whole one added anyway, to trade registers with.
                              if (issued.uses_threads)
                                threads_ = std::max(threads_,
                                                    lowering_.group.size > warpgroup_size ? most_threads_ : warp_size);
                              if (issued.async_pieces + issued.ordinary_accesses > max_pieces_for_a_warp)
                                threads_ = most_threads_;
                              prefetch.body = std::move(issued.code);
                              return Block{make(stmt.where(), std::move(prefetch))};
                            })
        .rewrite_block(producer);
  }

  Block fill_rings(const Block& producer) {
    Block out = PrefetchReplacer(lowering_.analyzer, [&](const Stmt& stmt) {
                  return ring_of(*stmt.as<Prefetch>()).fill(stmt.as<Prefetch>()->body, {threads_, is_leader_});
                }).rewrite_block(producer);
    if (contains<AsyncCopy>(out))
      append(out, {make(where_, Commit{AsyncUnit::copy}), make(where_, Wait{AsyncUnit::copy, 0})});
    for (const Ring& ring : rings_)
      if (Block drain = ring.drain(); !drain.empty()) out.push_back(guarded(where_, is_leader_, std::move(drain)));
    return out;
  }

  void initialize_barriers() {
    const int consumers = lowering_.group.size;
    for (const Ring& ring : rings_) ring.initialize({threads_, is_leader_}, setup_);
    for (const auto& [node, channel] : channels_)
      channel.initialize(slice_.borrowed.contains(node) ? consumers : 1,
                         threads_ + (slice_.is_ticket(node) ? consumers + (has_issuer_ ? 1 : 0) : 0), setup_);
  }

  Stmt distributed(const Block& producer) {
    const ThreadGroup group{.size = std::max(threads_, warp_size), .lane = lowering_.group.lane};
    Block body = {make(where_, Let{group.warp, Expr(group.thread) / warp_size})};
    Expr is_leader = truth(true);
    if (threads_ > 1) {
      const Variable elected = make_variable("elected", u32);
      body.push_back(make(where_, Elect{elected}));
      is_leader = both(ne(elected, 0), eq(group.warp, 0));
    }
    body.push_back(make(where_, Let{is_leader_, is_leader}));
    lowering_.analyzer.declare(group.thread, {0, threads_ - 1});
    lowering_.analyzer.declare(group.warp, {0, group.size / warp_size - 1});
    const ThreadGroup consumers = std::exchange(lowering_.group, group);
    append(body, Cloner().rewrite_block(ProducerDistributor(lowering_).rewrite_block(producer)));
    lowering_.group = consumers;
    return make(where_, Threads{group.thread, std::move(body), threads_});
  }

  Lowering& lowering_;
  BarrierSetup& setup_;
  Location where_;
  Outline outline_;
  ProducerSlice slice_;
  std::vector<Ring> rings_;
  std::vector<Buffer> multicast_tiles_;
  std::map<int, Channel> channels_;
  bool has_issuer_ = has_tensor_memory_gemms(lowering_.program);
  /// The issuer takes a warp of the added warpgroup.
  int most_threads_ = has_issuer_ ? warpgroup_size / 2 : warpgroup_size;
  int threads_ = 1;
  Variable is_leader_ = make_variable("is_leader", boolean);
  Label end_ = make_label("producer");
};

}  // namespace

int count_messages(const Outline& outline, const std::vector<int>& seeds) {
  const ProducerSlice slice(outline, seeds);
  int count = static_cast<int>(slice.borrowed.size());
  for (int node = 0; node < outline.size(); ++node)
    count += slice.needed[node] && (slice.is_sent(node) || slice.is_ticket(node)) ? 1 : 0;
  return count;
}

Block specialize_warps(const Block& body, Lowering& lowering, BarrierSetup& setup) {
  if (!contains<Prefetch>(body, [](const Prefetch& prefetch) { return prefetch.issuer == Prefetch::Issuer::producer; }))
    return body;
  const Outline outline(body);
  return Specializer(OperandNamer(outline).rewrite_block(body), lowering, setup).run();
}

}  // namespace tilepp::lower
