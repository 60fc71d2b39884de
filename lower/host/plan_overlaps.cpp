#include "lower/host/plan_overlaps.h"

#include <algorithm>
#include <unordered_set>

#include "ir/effects.h"
#include "ir/visit.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// What may have been launched when the host gets to a statement. An empty grid launches nothing, so no launch hides
/// those before it.
struct EarlierLaunches {
  bool any = false;
  std::unordered_set<int> unfollowed;  ///< The kernels that have no successor yet.
  std::unordered_set<Buffer> written;
};

class OverlapPlanner {
 public:
  explicit OverlapPlanner(std::vector<KernelSource>& kernels) : kernels_(kernels) {}

  void walk(const Block& block, EarlierLaunches& earlier) {
    for (const Stmt& stmt : block) {
      if (const auto* branch = stmt.as<If>()) {
        EarlierLaunches other_arm = earlier;
        walk(branch->then_body, earlier);
        walk(branch->else_body, other_arm);
        earlier.any |= other_arm.any;
        earlier.unfollowed.merge(other_arm.unfollowed);
        earlier.written.merge(other_arm.written);
        continue;
      }
      // All of a loop's launches may have happened in an earlier trip.
      if (stmt.as<For>() || stmt.as<Loop>()) for_each_stmt({stmt}, [&](const Stmt& inner) { add(inner, earlier); });
      for_each_block(stmt, [&](const Block& body) { walk(body, earlier); });
      if (const auto* launch = stmt.as<Launch>()) follow(kernels_[launch->kernel], earlier);
      add(stmt, earlier);
    }
  }

 private:
  void add(const Stmt& stmt, EarlierLaunches& earlier) const {
    const auto* launch = stmt.as<Launch>();
    if (!launch && !stmt.as<CallKernel>()) return;
    earlier.any = true;
    if (launch) earlier.unfollowed.insert(launch->kernel);
    const Effects effects = effects_of({launch ? kernels_[launch->kernel].kernel : stmt});
    for (const auto& [buffer, mask] : effects.buffers)
      if (buffer->space == Space::global && effects.changes(buffer)) earlier.written.insert(buffer);
  }

  void follow(KernelSource& source, EarlierLaunches& earlier) {
    source.overlap.with_previous = earlier.any;
    for (const int kernel : earlier.unfollowed) kernels_[kernel].overlap.with_next = true;
    earlier.unfollowed.clear();
    for (const auto& [buffer, mask] : effects_of({source.kernel}).buffers)
      if (earlier.written.contains(buffer)) source.overlap.unsettled_tensors.push_back(buffer);
  }

  std::vector<KernelSource>& kernels_;
};

}  // namespace

void plan_overlaps(HostProgram& program) {
  const Function& function = program.function;
  if (function.dependent_launch == DependentLaunch::never) return;
  EarlierLaunches earlier;
  if (function.dependent_launch == DependentLaunch::across_calls) {
    earlier.any = true;
    for (const Parameter& parameter : function.parameters)
      if (parameter.tensor) earlier.written.insert(parameter.stored());
    for (KernelSource& source : program.kernels) source.overlap.with_next = true;
  }
  OverlapPlanner(program.kernels).walk(function.body, earlier);
  // A cooperative launch needs the room that its neighbours would take.
  for (KernelSource& source : program.kernels)
    if (contains<SyncGrid>({source.kernel})) source.overlap = {};
}

}  // namespace tilepp::lower
