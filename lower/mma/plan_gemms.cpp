#include "lower/mma/plan_gemms.h"

#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/mma/operand.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// A barrier and what goes through shared memory around it, where an mma costs 4 and a warp's load 2 or 4.
constexpr int64_t exchange_cost = 64;

struct Share {
  WarpGrid grid;
  int64_t instructions = INT64_MAX;  ///< Of the tensor cores, for each warp.
  int64_t cost = INT64_MAX;
};

/// A little padding may buy a better grid.
const Share& cheapest(const std::vector<Share>& shares) {
  const int64_t least = std::ranges::min(shares, {}, &Share::instructions).instructions;
  return *std::ranges::min_element(
      shares, {}, [&](const Share& share) { return std::pair(share.instructions > least + least / 3, share.cost); });
}

Share best_share(const Gemm& gemm, DType type, int down, int warps, bool wants_whole_rows) {
  std::vector<Share> shares;
  for (int across = 1; down * across <= warps; ++across) {
    for (int deep = 1; down * across * deep <= warps; ++deep) {
      if (warps % (down * across * deep) != 0 || !may_split_depth(gemm, type, deep)) continue;
      const int64_t rows = tiles_in(extent_of(gemm.c, 0), 16 * down);
      const int64_t columns = tiles_in(extent_of(gemm.c, 1), 8 * across);
      const int64_t steps = tiles_in(extent_of(gemm.a, 1), step_elements(type)) / deep;
      int64_t cost = steps * (4 * rows * columns + 4 * rows + 2 * columns);
      if (across > 1 && wants_whole_rows) cost += cost / 2 + exchange_cost;
      if (deep > 1) cost += cost / 2 + exchange_cost + 8 * rows * columns * deep;
      shares.push_back({{down, across, deep}, steps * rows * columns, cost});
    }
  }
  return cheapest(shares);
}

}  // namespace

FragmentGroups::FragmentGroups(const Block& program) {
  std::vector<Buffer> by_rows;
  const auto along_rows = [&](const auto* lines) {
    if (!lines || lines->sources[0]->rank() != 2) return;
    if (lines->axis == (lines->sources[0]->kind == ViewNode::Kind::transpose ? 0 : 1))
      by_rows.push_back(lines->sources[0]->buffer);
  };
  for_each_stmt(program, [&](const Stmt& stmt) {
    Buffer first;
    for (const auto& [buffer, mask] : (stmt.as<Parallel>() ? effects_of({stmt}) : own_effects(stmt)).buffers) {
      if (buffer->space != Space::fragment) continue;
      if (!first) first = root_of(buffer);
      if (const Buffer root = root_of(buffer); root != first) parents_[root] = first;
    }
    along_rows(stmt.as<Scan>());
    along_rows(stmt.as<Reduce>());
    const auto* gemm = stmt.as<Gemm>();
    if (gemm) by_rows.push_back(gemm->a->buffer);
    if (gemm && static_shape(gemm->a->shape) && static_shape(gemm->c->shape)) gemms_.push_back(*gemm);
  });
  for (const Buffer& buffer : by_rows)
    if (buffer->space == Space::fragment) by_rows_.insert(root_of(buffer));
}

Buffer FragmentGroups::root_of(Buffer fragment) const {
  for (auto parent = parents_.find(fragment); parent != parents_.end(); parent = parents_.find(fragment))
    fragment = parent->second;
  return fragment;
}

std::vector<Gemm> FragmentGroups::gemms_with(const Gemm& gemm) const {
  std::vector<Gemm> found;
  if (gemm.c->buffer->space == Space::fragment)
    std::ranges::copy_if(gemms_, std::back_inserter(found),
                         [&](const Gemm& other) { return are_connected(other.c->buffer, gemm.c->buffer); });
  const bool has_own = std::ranges::any_of(found, [&](const Gemm& other) { return same(other.c, gemm.c); });
  if (!has_own) found.push_back(gemm);
  return found;
}

Layout accumulator_layout(std::vector<Digit> row_digits, int64_t columns, const WarpGrid& grid, int threads) {
  using Source = Digit::Source;
  // A thread holds pairs of columns, and four lanes a row of 8.
  Layout layout{{std::move(row_digits),
                 {{Source::reg, 2},
                  {Source::lane, 4, 1},
                  {Source::reg, tiles_in(columns, 8 * grid.across)},
                  {Source::warp, grid.across, grid.down * threads}}}};
  if (grid.deep > 1) layout.axes.push_back({{Source::warp, grid.deep, grid.down * grid.across * threads}});
  for (auto& digits : layout.axes) std::erase_if(digits, [](const Digit& digit) { return digit.size == 1; });
  return layout;
}

bool may_split_depth(const Gemm& gemm, DType type, int parts) {
  const int64_t depth = extent_of(gemm.a, 1);
  const int64_t least_part = int64_t{2} * step_elements(type);
  return parts == 1 || (gemm.a->buffer->space != Space::fragment && !gemm.a_scaling.is_set() &&
                        depth % (parts * step_elements(type)) == 0 && depth / parts >= least_part);
}

WarpGrid choose_warp_grid(const Gemm& gemm, DType type, const FragmentGroups& groups, int warps) {
  const bool whole_rows = groups.wants_whole_rows(gemm.c->buffer) || groups.wants_whole_rows(gemm.a->buffer);
  const int asked = gemm.hints.warps_along_m;
  if (asked > 0 && warps % asked == 0) return best_share(gemm, type, asked, warps, whole_rows).grid;
  std::vector<Share> totals;
  for (int down = warps; down > 0; --down) {
    if (warps % down != 0) continue;
    Share& total = totals.emplace_back(Share{{down}, 0, 0});
    for (const Gemm& other : groups.gemms_with(gemm)) {
      if (extent_of(other.c, 0) != extent_of(gemm.c, 0)) continue;
      const Share share = best_share(other, type, down, warps, whole_rows);
      total.instructions += share.instructions;
      total.cost += share.cost;
    }
  }
  return best_share(gemm, type, cheapest(totals).grid.down, warps, whole_rows).grid;
}

}  // namespace tilepp::lower
