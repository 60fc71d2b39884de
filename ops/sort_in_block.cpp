// T.sort and T.topk in a kernel. Operands in registers pass through shared memory.

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/region.h"
#include "dsl/access.h"
#include "ir/build.h"
#include "lower/tile/copy.h"
#include "ops/sort.h"
#include "ops/sorting_network.h"

namespace tilepp::ops {
namespace {

constexpr int few = 16;
/// Larger operands are not copied to be kept apart from the results.
constexpr int64_t max_copied_elements = 8192;

bool is_in_registers(const ir::View& view) {
  return view->buffer->space == ir::Space::fragment || view->buffer->space == ir::Space::local;
}

/// The Builder would refuse these copies, since it does not know that the regions are the kernel's own.
void copy_view(Builder& T, const ir::View& from, const ir::View& to) {
  dsl::emit(T.trace(), ir::make({}, ir::Copy{from, to, ir::constant(0, to->dtype)}));
}

Region tile_like(Builder& T, const ir::View& view, const std::vector<int64_t>& capacity) {
  Region tile = T.alloc_shared(static_shape(view->shape).value_or(capacity), view->dtype, view->buffer->name + "_tile");
  if (static_shape(view->shape)) return tile;
  std::vector<ir::Cut> cuts;
  for (const ir::Expr& extent : view->shape) cuts.push_back({ir::constant(0), extent});
  return dsl::wrap(T.trace(), sliced(dsl::unwrap(tile), cuts));
}

/// For a region of a tensor that may be larger than any tile.
Region flat_tile_for(Builder& T, const ir::View& view) {
  const Expr count = dsl::wrap(T.trace(), ir::product(view->shape));
  require(T, count <= max_copied_elements,
          "in a kernel, T.sort and T.topk write over a tensor's region only if it has at most 8192 elements; write to "
          "another");
  const ir::View tile = dsl::unwrap(T.alloc_shared({max_copied_elements}, view->dtype, view->buffer->name + "_tile"));
  return dsl::wrap(T.trace(),
                   reshaped(sliced(tile, {{ir::constant(0), ir::product(view->shape)}}), view->shape, view->dtype));
}

void sort_lines(Builder& T, const SortJob& job, int threads, int64_t most_lines, int64_t longest, int64_t most_kept) {
  const auto working = static_cast<int64_t>(std::bit_floor(static_cast<unsigned>(threads)));
  const auto rounded = [](int64_t count) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, int64_t{1} << 32))));
  };
  const auto log2 = [](int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); };
  const int64_t length = rounded(longest);
  const int64_t most_items = working > 512 ? 4 : working > 256 ? 8 : 16;
  // All threads have work, if the lines are long enough or many.
  const int64_t share =
      std::min(std::max<int64_t>(length * rounded(std::min(most_lines, working)) / working, 2), most_items / 2);
  const bool keeps_few = most_kept <= std::min<int64_t>(few, most_items) && most_kept < longest;
  const int64_t items =
      keeps_few ? std::max(rounded(most_kept), share) : std::min(std::max(share, length / working), most_items);
  const int64_t lanes = std::clamp<int64_t>(
      length / items, 1,
      keeps_few ? std::max<int64_t>(working / rounded(most_lines), std::min<int64_t>(warp_size, working)) : working);
  const bool fits = length <= lanes * items;
  const SortingNetwork network(T, job,
                               {threads, static_cast<int>(items), log2(lanes), static_cast<int>(lanes), log2(length)},
                               !fits && !keeps_few);
  for (auto line : T.Serial(0, job.input.lines, network.lines())) {
    if (keeps_few) {
      network.keep_few(line);
    } else {
      fits ? network.sort(line) : network.sort_in_batches(line);
    }
  }
}

}  // namespace

void sort_in_block(Builder& T, const SortOperands& given, int threads) {
  lower::Analyzer analyzer;
  const auto capacity_of = [&](const Regions& regions) {
    std::vector<int64_t> least(regions[0].rank(), INT64_MAX);
    for (const Region& region : regions)
      std::ranges::transform(least, lower::capacity_of(dsl::unwrap(region), analyzer), least.begin(),
                             [](int64_t a, int64_t b) { return std::min(a, b); });
    return least;
  };
  std::vector<int64_t> capacity = capacity_of(given.sources);
  std::vector<int64_t> results = capacity_of(given.destinations);
  std::ranges::transform(results, capacity, results.begin(), [](int64_t a, int64_t b) { return std::min(a, b); });
  if (as_integer(ir::product(dsl::unwrap(given.destinations[0])->shape)) == 0) return;

  // Sources that may overlap a result go to a tile: always if they are small, and else if they turn out to overlap.
  SortOperands operands = given;
  std::vector<size_t> large_sources;
  ir::Expr large_are_apart = ir::truth(true);
  for (size_t i = 0; i < given.sources.size(); ++i) {
    const ir::View view = dsl::unwrap(given.sources[i]);
    ir::Expr is_apart = ir::truth(true);
    for (const Region& destination : given.destinations)
      if (!is_in_registers(dsl::unwrap(destination)) && lower::may_overlap(view, dsl::unwrap(destination), analyzer))
        is_apart = both(is_apart, lower::are_apart(view, dsl::unwrap(destination)));
    if (!is_in_registers(view) && as_integer(is_apart) == 1) continue;
    if (view->buffer->space == ir::Space::global && lower::saturating_product(capacity) > max_copied_elements) {
      large_sources.push_back(i);
      large_are_apart = both(large_are_apart, is_apart);
    } else {
      operands.sources[i] = tile_like(T, view, capacity);
      copy_view(T, view, dsl::unwrap(operands.sources[i]));
    }
  }
  for (Region& destination : operands.destinations)
    if (is_in_registers(dsl::unwrap(destination))) destination = tile_like(T, dsl::unwrap(destination), results);

  const int64_t longest = std::exchange(capacity[given.axis], 1);
  const auto sort = [&](const SortOperands& those) {
    sort_lines(T, sort_job_for(T, those, given.sources[0]), threads, lower::saturating_product(capacity), longest,
               results[given.axis]);
  };
  const auto sort_copies = [&] {
    SortOperands copied = operands;
    for (const size_t i : large_sources) {
      copied.sources[i] = flat_tile_for(T, dsl::unwrap(given.sources[i]));
      copy_view(T, dsl::unwrap(given.sources[i]), dsl::unwrap(copied.sources[i]));
    }
    sort(copied);
  };
  if (large_sources.empty()) {
    sort(operands);
  } else {
    T.If(dsl::wrap(T.trace(), large_are_apart), [&] { sort(operands); }).Else(sort_copies);
  }
  for (size_t i = 0; i < given.destinations.size(); ++i)
    if (is_in_registers(dsl::unwrap(given.destinations[i])))
      copy_view(T, dsl::unwrap(operands.destinations[i]), dsl::unwrap(given.destinations[i]));
}

}  // namespace tilepp::ops
