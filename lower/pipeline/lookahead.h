#pragma once

// Loads that the block's own threads issue early.

#include "lower/pipeline/ring.h"

namespace tilepp::lower {

/// `body` without the Prefetches of `first_thread` and `all_threads`.
///
/// In a pipelined loop, each trip waits for its own stage, and then runs the loads' slice of a later trip, to refill
/// the stage that the trip before it read. One barrier between the two serves both. The slice has its own copies of the
/// variables that it changes. Where a wgmma can run on into the next trip, the refill is of the stage before that one.
ir::Block look_ahead(const ir::Block& body, Lowering& lowering, BarrierSetup& setup);

}  // namespace tilepp::lower
