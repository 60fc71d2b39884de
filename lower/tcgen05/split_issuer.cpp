// The issuer is best off in a warp of its own, where it never waits for the block's arithmetic. That warp runs the
// backward slice of its statements, as the producer does.

#include "analysis/invariance.h"
#include "ir/fail.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

const Threads* as_issuers(const Stmt& stmt) {
  const auto* threads = stmt.as<Threads>();
  return threads && threads->is_issuers ? threads : nullptr;
}

const Buffer& barriers_of(const Mbarrier& node) { return buffer_of(node.address.as<AddressOf>()->place); }

/// In a pair, the first block's issuer starts all work. The second's only passes on each wait that it has come through.
class PairIssuers : public Rewriter {
 public:
  explicit PairIssuers(const Lowering& lowering) : is_first_(eq(lowering.pair_rank, 0)) {
    for_each_stmt(lowering.program, [&](const Stmt& stmt) {
      if (const Mbarrier* wait = wait_in(stmt)) relayed_.insert(barriers_of(*wait));
    });
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const Location& where = stmt.where();
    if (const auto* init = stmt.as<Mbarrier>();
        init && init->action == Mbarrier::Action::init && relayed_.contains(barriers_of(*init)))
      return out.push_back(make(where, Mbarrier{init->action, init->address, init->operand + cast(is_first_, u32)}));
    if (!as_issuers(stmt)) return out.push_back(rewrite_fields(stmt));
    Block body = as_issuers(stmt)->body;
    if (const Mbarrier* wait = wait_in(stmt)) {
      body.push_back(make(
          where, Mbarrier{Mbarrier::Action::arrive_in_cluster, wait->address, constant(0, u32), negation(is_first_)}));
    } else {
      body = {guarded(where, is_first_, std::move(body))};
    }
    out.push_back(in_issuer(where, std::move(body)));
  }

 private:
  static const Mbarrier* wait_in(const Stmt& stmt) {
    if (!as_issuers(stmt)) return nullptr;
    const Block& body = as_issuers(stmt)->body;
    const auto found = std::ranges::find_if(body, &Stmt::as<Mbarrier>);
    return found == body.end() ? nullptr : found->as<Mbarrier>();
  }

  Expr is_first_;
  std::unordered_set<Buffer> relayed_;
};

class InlineIssuer : public Rewriter {
 public:
  explicit InlineIssuer(const ThreadGroup& group) : group_(group) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const Threads* issuer = as_issuers(stmt);
    if (!issuer) return out.push_back(rewrite_fields(stmt));
    const Location& where = stmt.where();
    Block warp = in_elected_lane(where, issuer->body);
    warp.push_back(make(where, SyncWarp{}));
    out.push_back(in_each_thread(where, {guarded(where, eq(group_.warp, 0), std::move(warp))}));
  }

 private:
  const ThreadGroup& group_;
};

/// Whether it could. `first` is the node after the producer's.
bool split_off(const Outline& outline, int first, Lowering& lowering) {
  std::vector<int> seeds;
  for (int node = first; node < outline.size(); ++node)
    if (as_issuers(outline[node].stmt)) seeds.push_back(node);
  const std::vector<bool> needed =
      backward_slice(outline, Outline::root, seeds, [](int) { return false; }, [](int) { return false; });
  for (int node = first; node < outline.size(); ++node) {
    if (!needed[node] || as_issuers(outline[node].stmt) || outline[node].stmt.as<Require>()) continue;
    for (const Buffer& buffer : outline[node].buffers) {
      if (is_readable_by_any_role(outline, buffer) || lowering.broadcast_cells.contains(buffer)) continue;
      lowering.remarks.push_back(
          {outline[node].stmt.where(),
           fmt::format("the block's first warp issues the gemms, between its other work: the way to them depends on "
                       "'{}', which the block writes",
                       buffer->name)});
      return false;
    }
  }
  const Label end = make_label("issuer");
  const Outline::Emit for_issuer = [&](int node, Block& out) {
    const Stmt& stmt = outline[node].stmt;
    if (node < first || !needed[node]) return;
    if (as_issuers(stmt)) return append(out, as_issuers(stmt)->body);
    // The block reports the failure when it gets here.
    const auto* require = stmt.as<Require>();
    out.push_back(require ? guarded(stmt.where(), negation(require->condition), {make(stmt.where(), Exit{end})})
                          : outline.rebuild(node, for_issuer));
  };
  const Block role = {make(lowering.where(), Scope{end, outline.rebuild_children(Outline::root, for_issuer)})};
  // The issuer's code comes before the block's, so the tiles are declared before both.
  Block tiles;
  const Outline::Emit for_block = [&](int node, Block& out) {
    const Stmt& stmt = outline[node].stmt;
    if (node == first)
      out.push_back(make(lowering.where(), Threads{make_variable("thread"), Cloner().rewrite_block(role), 1, true}));
    const bool is_tile = stmt.as<Allocate>() && stmt.as<Allocate>()->buffer->space == Space::shared;
    if (!as_issuers(stmt)) (is_tile ? tiles : out).push_back(outline.rebuild(node, for_block));
  };
  const Block body = outline.rebuild_children(Outline::root, for_block);
  append(tiles, body);
  lowering.replace_body(std::move(tiles));
  return true;
}

}  // namespace

void split_issuer(Lowering& lowering) {
  if (!contains<Threads>(lowering.program, &Threads::is_issuers)) return;
  if (lowering.pair_rank) lowering.program = PairIssuers(lowering).rewrite_block(lowering.program);
  const Block body = lowering.kernel().body;
  if (const auto producer = find_producer(body); producer != body.end()) {
    const Outline outline(body);
    if (split_off(outline, outline.children(Outline::root)[producer - body.begin() + 1], lowering)) return;
  }
  lowering.program = InlineIssuer(lowering.group).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
