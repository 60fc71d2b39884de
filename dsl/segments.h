#pragma once

#include "dsl/trace.h"

namespace tilepp::dsl {

/// Like `source_view`, for a region that may come from T.segments. `offsets` then gets its offsets, unless it has them.
ir::View segmented_view(Trace& trace, const Region& region, std::vector<ir::View>& offsets, const Location& where);

}  // namespace tilepp::dsl
