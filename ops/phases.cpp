#include "ops/phases.h"

#include "dsl/access.h"
#include "ir/build.h"

namespace tilepp::ops {

void launch(Builder& T, const Phase& phase) {
  for (auto block : T.Kernel(phase.blocks, phase.options)) phase.trace(block);
}

void launch_together(Builder& T, const std::vector<Phase>& phases) {
  KernelOptions options = phases.back().options;
  options.persistent = true;
  Expr most = phases[0].blocks;
  for (const Phase& phase : std::span(phases).subspan(1)) most = T.max(most, phase.blocks);
  for (auto block : T.Kernel(most, options)) {
    for (const Phase& phase : phases) {
      if (&phase != phases.data()) dsl::emit(T.trace(), ir::make({}, ir::SyncGrid{}));
      T.If(block < phase.blocks, [&] { phase.trace(block); });
    }
  }
}

}  // namespace tilepp::ops
