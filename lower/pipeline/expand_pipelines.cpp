#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/pipeline/lookahead.h"
#include "lower/pipeline/producer.h"

namespace tilepp::lower {

using namespace ir;

void expand_pipelines(Lowering& lowering) {
  if (contains<Prefetch>(lowering.program)) {
    const Analyzer::Scope scope(lowering.analyzer);
    lowering.analyzer.enter(lowering.program.front(), 0);
    BarrierSetup setup;
    lowering.replace_body(specialize_warps(look_ahead(lowering.kernel().body, lowering, setup), lowering, setup));
    add_setup(std::move(setup), lowering);
  }
  if (lowering.kernel().options.cluster > 1 && !lowering.is_clustered())
    lowering.remarks.push_back(
        {lowering.where(),
         "'.cluster' is dropped: it needs a producer warp, an even grid, and a tile that two blocks fetch alike"});
}

}  // namespace tilepp::lower
