#include "ops/gemm_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/stmt.h"

namespace tilepp::ops {
namespace {

// In clock cycles, and in bytes for each cycle of one multiprocessor.
constexpr int launch_cycles = 2000;
constexpr int tile_cycles = 600;
constexpr int l2_bytes_per_cycle = 48;
constexpr int memory_bytes_per_cycle = 12;
constexpr int scalar_flops_per_cycle = 128;
/// Fewer steps do not fill a pipeline.
constexpr int least_steps = 4;

int operand_bytes(const GemmKind& kind) { return std::max(size_of(kind.a), size_of(kind.b)); }
int sum_bytes(const GemmKind& kind) { return size_of(ir::gemm_accumulator_type(kind.a, kind.b, kind.c)); }

int flops_per_cycle(const GemmKind& kind, const Target& target) {
  const bool is_rounded_or_exact = operand_bytes(kind) <= 2 || (kind.tf32 && operand_bytes(kind) == 4);
  return is_rounded_or_exact && sum_bytes(kind) == 4 ? target.tensor_flops * 2 / operand_bytes(kind)
                                                     : scalar_flops_per_cycle;
}

}  // namespace

std::vector<GemmTile> gemm_tiles(const GemmKind& kind, const Target& target) {
  constexpr int staging_bytes = 32768;
  const int bytes = operand_bytes(kind);
  const int depth = (flops_per_cycle(kind, target) == scalar_flops_per_cycle && bytes <= 4 ? 64 : 128) / bytes;
  const bool is_16_bit = kind.a == kind.b && is_float(kind.a) && bytes == 2 && sum_bytes(kind) == 4;
  std::vector<GemmTile> tiles;
  if (is_16_bit && target.max_shared_bytes >= 160 << 10) tiles.push_back({128, 256, depth, 4, 256});
  if (sum_bytes(kind) == 4) tiles.push_back({128, 128, depth, 5, 256});
  if (is_16_bit) tiles.push_back({64, 128, depth, 6, 128});
  tiles.insert(tiles.end(), {{64, 64, depth, 6, 128},
                             bytes <= 2 ? GemmTile{16, 32, 512 / bytes, 5, 128} : GemmTile{16, 64, 2 * depth, 5, 128}});
  for (GemmTile& tile : tiles) {
    const int stage = tile.k * (tile.m * size_of(kind.a) + tile.n * size_of(kind.b));
    tile.stages = std::clamp((target.max_shared_bytes - staging_bytes) / stage, 3, tile.stages);
  }
  return tiles;
}

std::vector<GemmPlan> gemm_plans(Builder& T, const GemmKind& kind, const GemmShape& shape, const Target& target) {
  const auto& [batch, m, n, k] = shape;
  const int slots = target.multiprocessors;
  const Expr bytes = batch * (k * (m * size_of(kind.a) + n * size_of(kind.b)) + m * n * size_of(kind.c));
  const Expr memory = T.let(bytes / (memory_bytes_per_cycle * slots), "memory_cycles");
  // It takes most multiprocessors to keep memory busy. Where it sets the pace, a plan with time to spare is the
  // likelier to keep up.
  const int busy = slots * 3 / 4;
  const auto paced = [&](const Expr& cycles, const Expr& blocks) {
    return T.max(cycles, memory * busy / T.clamp(blocks, 1, busy)) + cycles / 8;
  };
  std::vector<GemmPlan> plans = {{"GEMV", -1, 0, 1, 1, T.if_then_else(m == 1 || n == 1, 0, GemmPlan::never)}};
  const std::vector<GemmTile> tiles = gemm_tiles(kind, target);
  for (int number = 0; number < std::ssize(tiles); ++number) {
    const GemmTile& tile = tiles[number];
    const Expr height = T.let(T.min(m, tile.m), "height");
    const Expr rows = T.let(T.ceildiv(m, tile.m), "rows");
    const Expr in_row = T.let(batch * T.ceildiv(n, tile.n), "in_row");
    const Expr count = T.let(T.max(rows * in_row, 1), "tiles");
    const Expr steps = T.let(T.max(T.ceildiv(k, tile.k), 1), "steps");
    // A small tile uses each operand that it takes from shared memory less often.
    const int multiplying = 2 * (tile.m * tile.n + 16 * (tile.m + tile.n)) * tile.k / flops_per_cycle(kind, target);
    const Expr loading = tile.k * (height * size_of(kind.a) + tile.n * size_of(kind.b)) / l2_bytes_per_cycle;
    const Expr step = T.let(T.max(multiplying, loading) + multiplying / 8, "step_cycles");
    const Expr store = T.let(tile_cycles + height * (tile.n * sum_bytes(kind) / l2_bytes_per_cycle), "store_cycles");
    const auto in_waves = [&](const Expr& blocks) { return T.ceildiv(blocks, slots) * (steps * step + store); };
    const auto add = [&](const char* how, const Expr& whole_rows, const Expr& span, const Expr& own,
                         const Expr& applies, const Expr& cost) {
      plans.push_back({fmt::format("{} x {}{}", tile.m, tile.n, how), number, whole_rows, span, own,
                       T.if_then_else(applies, cost, GemmPlan::never)});
    };
    add("", rows, steps, steps, true, paced(in_waves(count), count));

    const Expr split = T.let(T.max(T.ceildiv(steps, T.max(slots / count, 1)), least_steps), "split_steps");
    const Expr parts = T.let(T.ceildiv(steps, split), "parts");
    add(", split-K", 0, parts * split, split, parts > 1,
        paced(split * step + store, count * parts) + 2 * store + launch_cycles);

    const Expr whole_rows =
        T.let(T.if_then_else(batch == 1, count / slots * slots / T.max(in_row, 1), 0), "whole_rows");
    const Expr streamed = T.let((rows - whole_rows) * in_row, "streamed");
    const Expr share = T.let(T.max(T.ceildiv(streamed * steps, slots), least_steps), "streamed_steps");
    add(", stream-K", whole_rows, steps, share, streamed > 0 && streamed <= 4 * slots && steps > least_steps,
        paced(in_waves(whole_rows * in_row) + share * step + (streamed / slots + 2) * store, count * steps / share) +
            3 * store + T.if_then_else(whole_rows > 0, 2, 1) * launch_cycles);
  }
  return plans;
}

}  // namespace tilepp::ops
