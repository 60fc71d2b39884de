#include "ir/effects.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

class ProxyFencer : public Rewriter {
 public:
  /// Instructions that read a whole tile through its address are the asynchronous proxy's.
  explicit ProxyFencer(const Block& program) {
    for_each_node(program, [&](const Expr& node) {
      const auto* address = node.as<AddressOf>();
      if (address && address->access == reads && address->bytes == 0) tiles_.insert(buffer_of(address->place));
    });
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* threads = stmt.as<Threads>();
    if (!threads) return out.push_back(rewrite_fields(stmt));
    const bool needs_fence = std::ranges::any_of(effects_of(threads->body).buffers, [&](const auto& use) {
      return tiles_.contains(use.first) && (use.second & (writes | updates_atomically)) != 0;
    });
    Threads result = *threads;
    result.body.push_back(make(stmt.where(), Instruction{"fence.proxy.async.shared::cta;"}));
    out.push_back(needs_fence ? make(stmt.where(), std::move(result)) : stmt);
  }

 private:
  std::unordered_set<Buffer> tiles_;
};

}  // namespace

void fence_proxies(Lowering& lowering) {
  if (lowering.uses_warpgroups) lowering.program = ProxyFencer(lowering.program).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
