#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Whether anything outside the block could tell when the statement ran. A failed check writes to the host's memory.
bool reaches_outside(const Stmt& stmt) {
  const Effects effects = effects_of({stmt});
  return effects.prints || effects.unknown || contains<Require>({stmt}) || contains<CallDevice>({stmt}) ||
         std::ranges::any_of(effects.buffers, [](const auto& use) { return use.first->space == Space::global; });
}

}  // namespace

void overlap_launches(Lowering& lowering) {
  const LaunchOverlap& overlap = lowering.overlap;
  if (!overlap.with_previous && !overlap.with_next) return;
  const Location where = lowering.where();
  Block body = lowering.kernel().body;
  const auto producer = find_producer(body) - body.cbegin();

  // These stand before the roles part, so every thread runs them. A kernel that touches nothing waits all the same,
  // because the next one takes its end for the end of all earlier work.
  Block control;
  if (overlap.with_previous) control.push_back(make(where, GridDependencyWait{}));
  // The signal follows the wait, so at most two kernels overlap. It counts only once every block has started, so the
  // next kernel takes no room that this one needs. A block that may be cancelled never gives it.
  if (overlap.with_next && !contains<TryCancel>(body)) {
    const Stmt signal = make(where, LaunchDependents{});
    if (producer == std::ssize(body)) {
      control.push_back(signal);
    } else {
      // Such a block runs for long, and its last stages and its results are work enough to hide a launch.
      Threads role = *body[producer].as<Threads>();
      role.body.push_back(signal);
      body[producer] = make(body[producer].where(), std::move(role));
    }
  }
  body.insert(std::find_if(body.begin(), body.begin() + producer, reaches_outside), control.begin(), control.end());
  lowering.replace_body(std::move(body));
}

}  // namespace tilepp::lower
