// Each warpgroup has a named barrier, at which it waits until the one before it has issued its gemms. The barriers are
// primed once for the kernel, so a warpgroup may run any distance ahead between two loops.

#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Barrier 0 is the whole block's, and 1 the consumers'.
constexpr int first_barrier = 2;

class PingPongOrderer : public Rewriter {
 public:
  explicit PingPongOrderer(const ThreadGroup& group)
      : count_(group.size / warpgroup_size), own_(Expr(group.warp) / (warpgroup_size / warp_size)) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  Block rewrite_block(const Block& block) override {
    Block out;
    size_t start = 0;
    for (const Stmt& stmt : block) {
      const auto* mark = stmt.as<PingPong>();
      if (!mark) out.push_back(stmt.as<Threads>() ? stmt : rewrite_fields(stmt));
      // A warpgroup that waited at a block barrier would never pass its turn on.
      if (mark ? mark->begins : stmt.as<Barrier>() != nullptr) start = out.size();
      if (!mark || mark->begins) continue;
      out.insert(out.begin() + static_cast<std::ptrdiff_t>(start), on_barrier(stmt.where(), own_, true));
      out.push_back(on_barrier(stmt.where(), (own_ + 1) % count_, false));
    }
    return out;
  }

  Stmt prime(const Location& where) const { return on_barrier(where, constant(0), false, eq(own_, count_ - 1)); }
  Stmt drain(const Location& where) const { return on_barrier(where, constant(0), true, eq(own_, 0)); }

 private:
  static Stmt on_barrier(const Location& where, const Expr& whose, bool waits, const Expr& condition = {}) {
    const Stmt arrival = make(where, NamedBarrier{whose + first_barrier, 2 * warpgroup_size, waits});
    return in_each_thread(where, {condition ? guarded(where, condition, {arrival}) : arrival});
  }

  int count_;
  Expr own_;
};

}  // namespace

void order_ping_pong(Lowering& lowering) {
  if (!contains<PingPong>(lowering.program)) return;
  PingPongOrderer orderer(lowering.group);
  Block body = orderer.rewrite_block(lowering.kernel().body);
  body.insert(find_producer(body) + 1, orderer.prime(lowering.where()));
  body.push_back(orderer.drain(lowering.where()));
  lowering.replace_body(std::move(body));
}

}  // namespace tilepp::lower
