// wgmma and TMA reach shared memory through the async proxy, and barriers alone do not order that with ordinary
// accesses. A thread fences after it writes what they will read, and before it releases what they will overwrite.

#include "ir/effects.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

struct TileAccesses {
  bool proxy_reads = false;
  bool proxy_writes = false;
  bool ordinary_fills = false;  ///< By cp.async or the producer, whose writes an mbarrier hands over.
  bool ordinary_uses = false;
};

class ProxyFencer : public Rewriter {
 public:
  explicit ProxyFencer(const Lowering& lowering) : lowering_(lowering) {
    for (const Stmt& part : lowering.kernel().body) {
      const bool is_producer = part.as<Threads>() && part.as<Threads>()->producers > 0;
      for_each_stmt({part}, [&](const Stmt& stmt) {
        for_each_access(stmt, [&](const Place& place, unsigned mask) { note(buffer_of(place), mask, is_producer); });
      });
    }
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const Stmt fence = make(stmt.where(), Fence{Fence::Kind::shared_proxy});
    if (const auto* acquire = stmt.as<Acquire>()) {
      const bool needs_fence = any_of(
          acquire->tiles, [](auto& tile) { return tile.ordinary_fills && (tile.proxy_reads || tile.proxy_writes); });
      for (const Stmt& part : rewrite_block(acquire->body))
        out.push_back(needs_fence && part.as<Threads>() ? fenced(part) : part);
    } else if (const auto* release = stmt.as<Release>()) {
      if (any_of(release->tiles, [](auto& tile) { return tile.ordinary_uses && tile.proxy_writes; }))
        out.push_back(in_each_thread(stmt.where(), {fence}));
      append(out, release->body);
    } else if (const auto* threads = stmt.as<Threads>()) {
      out.push_back(threads->producers == 0 && writes_for_proxy(threads->body) ? fenced(stmt) : stmt);
    } else {
      out.push_back(rewrite_fields(stmt));
    }
  }

 private:
  static Stmt fenced(const Stmt& stmt) {
    Threads threads = *stmt.as<Threads>();
    threads.body.push_back(make(stmt.where(), Fence{Fence::Kind::shared_proxy}));
    return make(stmt.where(), std::move(threads));
  }

  void note(const Buffer& buffer, unsigned mask, bool is_producer) {
    if (buffer->space != Space::shared) return;
    TileAccesses& tile = tiles_[buffer];
    if ((mask & by_async_proxy) != 0) {
      ((mask & reads) != 0 ? tile.proxy_reads : tile.proxy_writes) = true;
    } else {
      (is_producer || mask == starts_writing ? tile.ordinary_fills : tile.ordinary_uses) = true;
    }
  }

  template <class Test>
  bool any_of(const std::vector<Buffer>& buffers, Test test) {
    return std::ranges::any_of(buffers, [&](const Buffer& buffer) { return test(tiles_[buffer]); });
  }

  bool writes_for_proxy(const Block& code) {
    return std::ranges::any_of(effects_of(code).buffers, [&](const auto& use) {
      const TileAccesses& tile = tiles_[use.first];
      return (tile.proxy_reads || tile.proxy_writes) && (use.second & (writes | updates_atomically)) != 0 &&
             !lowering_.warp_tiles.contains(use.first);
    });
  }

  const Lowering& lowering_;
  std::unordered_map<Buffer, TileAccesses> tiles_;
};

}  // namespace

void fence_proxies(Lowering& lowering) {
  if (contains<Acquire>(lowering.program) || lowering.uses_tensor_cores)
    lowering.program = ProxyFencer(lowering).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
