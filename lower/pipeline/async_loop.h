#pragma once

#include "lower/pipeline/fetch.h"

namespace tilepp::lower {

/// Appends `loop` with its `fetches` made by cp.async, `loop.stages - 1` trips ahead. Each trip waits for its own
/// stage, and then refills the one that the trip before it read; one barrier between the two serves both.
void pipeline_with_async_copies(const Location& where, ir::For loop, const std::vector<Fetch>& fetches,
                                Lowering& lowering, ir::Block& out);

}  // namespace tilepp::lower
