#include "ir/effects.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Tiles up to this size keep their memory if they can: reusing it would save little, and cost a barrier.
constexpr int64_t small_tile_bytes = 1024;
constexpr int64_t bank_row_bytes = 128;

struct Tile {
  Buffer buffer;
  int64_t bytes;
  int64_t alignment;
  int allocated;  ///< Statements are numbered in order.
  int first = INT32_MAX;
  int last = -1;
  int64_t offset = 0;
};

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

class Lifetimes {
 public:
  explicit Lifetimes(const Lowering& lowering) : lowering_(lowering) {
    walk(lowering.kernel().body);
    std::erase_if(tiles, [](const Tile& tile) { return tile.last < 0; });
  }

  std::vector<Tile> tiles;

 private:
  void walk(const Block& block) {
    for (const Stmt& stmt : block) {
      const int start = ++now_;
      if (const auto* allocation = stmt.as<Allocate>(); allocation && allocation->buffer->space == Space::shared)
        add(allocation->buffer);
      const bool is_loop = stmt.as<For>() || stmt.as<Loop>();
      if (!stmt.as<Threads>()) for_each_block(stmt, [&](const Block& inner) { walk(inner); });
      Effects effects = is_loop || stmt.as<Threads>() ? effects_of({stmt}) : own_effects(stmt);
      // A stage may be filled until it is acquired, even if nothing reads it.
      for_each_stmt(is_loop || stmt.as<Release>() ? Block{stmt} : Block(), [&](const Stmt& inner) {
        for (const Buffer& stages : inner.as<Release>() ? inner.as<Release>()->tiles : std::vector<Buffer>())
          effects.add(stages, reads);
      });
      // A tile from outside a loop may carry data from one trip to the next.
      for (const auto& [buffer, mask] : effects.buffers) {
        const auto found = index_.find(buffer);
        if (found == index_.end() || tiles[found->second].allocated > start) continue;
        Tile& tile = tiles[found->second];
        tile.first = std::min(tile.first, start);
        tile.last = std::max(tile.last, now_);
      }
      if (stmt.as<Threads>()) pin_tiles(*stmt.as<Threads>());
      if (stmt.as<Acquire>()) pin_issuers_stages(*stmt.as<Acquire>());
    }
  }

  /// Some tiles' uses are not ordered by the block's barriers, so those keep their memory. The user's PTX may keep an
  /// address, another block may signal an mbarrier late, and the producer and the issuer read when they like. TMA may
  /// fill a tile from the start.
  void pin_tiles(const Threads& threads) {
    for_each_stmt(threads.body, [&](const Stmt& stmt) {
      for_each_access(stmt, [&](const Place& place, unsigned mask) {
        const auto found = index_.find(buffer_of(place));
        if (found == index_.end()) return;
        Tile& tile = tiles[found->second];
        if (mask == (reads | writes) || mask == synchronizes || (threads.producers > 0 && mask == reads) ||
            threads.is_issuers || lowering_.broadcast_cells.contains(tile.buffer))
          tile.last = INT32_MAX;
        // A gemm of one trip may still run in the next.
        if (mask == (by_async_proxy | starts_writing) || threads.is_issuers) tile.first = 0;
      });
    });
  }

  /// The block does not learn when stages that the issuer awaits have been filled, even if no gemm is left to read
  /// them.
  void pin_issuers_stages(const Acquire& acquire) {
    if (!contains<Threads>(acquire.body, [](const Threads& threads) { return threads.is_issuers; })) return;
    for (const Buffer& stages : acquire.tiles) tiles[index_.at(stages)].last = INT32_MAX;
  }

  void add(const Buffer& buffer) {
    int64_t bytes = element_count(buffer) * size_of(buffer->dtype);
    if (const auto order = lowering_.tile_orders.find(buffer); order != lowering_.tile_orders.end())
      bytes = bytes / saturating_product(order->second->shape) * order->second->span;
    // A swizzle permutes whole blocks.
    if (const auto swizzle = lowering_.swizzles.find(buffer); swizzle != lowering_.swizzles.end())
      bytes = round_up(bytes, int64_t{1} << (swizzle->second.base + swizzle->second.bits));
    index_[buffer] = tiles.size();
    // The hardware swizzles atoms by their addresses, not their offsets.
    const int64_t alignment = lowering_.atom_tiles.contains(buffer) ? 8 * bank_row_bytes
                              : bytes >= bank_row_bytes             ? bank_row_bytes
                                                                    : 16;
    tiles.push_back({buffer, bytes, alignment, now_});
  }

  const Lowering& lowering_;
  std::unordered_map<Buffer, size_t> index_;
  int now_ = 0;
};

/// Gives each tile, largest first, the lowest offset that is free for its whole life. Returns the bytes used.
int64_t place(std::vector<Tile>& tiles, int64_t never_reuse_up_to) {
  std::vector<const Tile*> by_offset;
  int64_t end = 0;
  for (Tile& tile : tiles) {
    tile.offset = 0;
    for (const Tile* other : by_offset) {
      const bool coexists = (other->first <= tile.last && tile.first <= other->last) || tile.bytes <= never_reuse_up_to;
      if (coexists && other->offset < tile.offset + tile.bytes)
        tile.offset = std::max(tile.offset, round_up(other->offset + other->bytes, tile.alignment));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, tile.offset, {}, &Tile::offset), &tile);
    end = std::max(end, tile.offset + tile.bytes);
  }
  return end;
}

[[noreturn]] void refuse(const std::vector<Tile>& tiles, int64_t needed, const Target& target) {
  const Tile& culprit = *std::ranges::find_if(
      tiles, [&](const Tile& tile) { return tile.offset + tile.bytes > target.max_shared_bytes; });
  std::string list;
  for (const Tile& tile : tiles)
    if (tile.first <= culprit.last && culprit.first <= tile.last)
      list += fmt::format("{}'{}' takes {}", list.empty() ? "" : ", ", tile.buffer->name, tile.bytes);
  throw SharedOverflow(
      culprit.buffer->where,
      fmt::format(
          "the kernel needs {} bytes of shared memory, but a block on {} has {} ({}); use smaller tiles or a narrower "
          "dtype",
          needed, target.name, target.max_shared_bytes, list));
}

}  // namespace

void plan_shared(Lowering& lowering) {
  std::vector<Tile> tiles = Lifetimes(lowering).tiles;
  std::ranges::stable_sort(tiles, std::greater(), &Tile::bytes);
  // A block with a producer and several warpgroups has its multiprocessor to itself, so saving memory gains nothing.
  const Block& body = lowering.kernel().body;
  const bool is_alone = find_producer(body) != body.end() && lowering.group.size > warpgroup_size;
  int64_t needed = is_alone ? place(tiles, INT64_MAX) : INT64_MAX;
  if (needed > lowering.target.max_shared_bytes) needed = place(tiles, small_tile_bytes);
  if (needed > lowering.target.max_shared_bytes) needed = place(tiles, 0);
  if (needed > lowering.target.max_shared_bytes) refuse(tiles, needed, lowering.target);
  for (const Tile& tile : tiles)
    lowering.tiles.push_back({tile.buffer, static_cast<int>(tile.offset), static_cast<int>(tile.bytes)});
}

}  // namespace tilepp::lower
