#include "ops/sort.h"

#include "ops/tiling.h"

namespace tilepp::ops {

void sort(Builder& T, const SortJob& job) {
  const Expr& length = job.input.length;
  const int items = job.input.key_bytes == 8 ? 8 : 16;
  std::vector<Case> cases = {{length <= max_network_length, [&] { sort_within_warps(T, job); }}};
  for (const SortTile tile : {SortTile{64, items}, {256, items}, {512, items}})
    cases.push_back({length <= tile.size(), [&, tile] { sort_within_blocks(T, job, tile); }});
  cases.push_back({true, [&] { sort_across_blocks(T, job, {256, items}); }});
  choose(T, cases);
}

}  // namespace tilepp::ops
