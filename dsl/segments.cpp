#include "dsl/segments.h"

#include <utility>

#include "dsl/regions.h"
#include "ir/fail.h"

namespace tilepp {

Region Builder::segments(const Region& x, const Region& offsets, Location where) {
  dsl::RegionNode node = dsl::node_of(x, where);
  node.offsets = std::make_shared<const dsl::RegionNode>(dsl::node_of(offsets, where));
  for (const ir::View& view : {node.view, node.offsets->view})
    if (view->rank() != 1)
      fail(where, "T.segments takes regions of rank 1, but {} has shape {}; use T.view", dsl::describe(view),
           dsl::describe(view->shape));
  if (const DType dtype = node.offsets->view->dtype; !is_integer(dtype) || dtype == boolean)
    fail(where, "T.segments takes offsets that are integers, but {} is {}", dsl::describe(node.offsets->view),
         name_of(dtype));
  return Region(std::make_shared<const dsl::RegionNode>(std::move(node)));
}

ir::View dsl::segmented_view(Trace& trace, const Region& region, std::vector<ir::View>& offsets,
                             const Location& where) {
  if (!region.node() || !region.node()->offsets) return source_view(trace, region, where);
  trace.expect_level({Level::host}, "T.segments", where);
  RegionNode plain = *region.node();
  const ir::View given = source_view(trace, Region(std::exchange(plain.offsets, nullptr)), where);
  if (!offsets.empty() && !same(offsets[0], given))
    fail(where, "zipped regions must have the same segments; write T.segments(T.zip(...), offsets)");
  if (offsets.empty())
    trace.check(
        0 < given->shape[0],
        Message() << "T.segments needs one offset more than there are segments, but " << describe(given) << " is empty",
        where);
  offsets = {given};
  return source_view(trace, Region(std::make_shared<const RegionNode>(std::move(plain))), where);
}

}  // namespace tilepp
