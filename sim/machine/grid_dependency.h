// Programmatic dependent launch. A launch with that attribute may start while earlier kernels of its stream still run,
// and only griddepcontrol.wait holds a thread back until they have ended.
//
// Kernels run one at a time all the same. Each leaves the record of its accesses to global memory, and the next is
// checked against the records of those that may still run on a GPU.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sim/machine/access.h"

namespace tilepp::sim {

// What one launch did to global memory.
struct AccessHistory {
  explicit AccessHistory(const Kernel& launched) : kernel(launched), shadow(launched, ordering) {}

  const Kernel& kernel;
  Ordering ordering;
  Shadow shadow;
};

struct RunningKernel {
  std::shared_ptr<AccessHistory> history;
  std::weak_ptr<void> module;  // once it is unloaded, the kernel has ended
  // A wait is only for the kernel just before. That says nothing of this one, if a kernel between them never waited.
  bool outlasts_waits = false;
};

// The kernels of a stream that may still run when its next programmatic launch starts, oldest first.
using RunningKernels = std::deque<RunningKernel>;

class GridDependency {
 public:
  explicit GridDependency(RunningKernels running);

  bool overlaps() const { return !running_.empty(); }

  void wait(Warp& warp, Mask mask);
  void launch_dependents(Warp& warp, Mask mask);
  void note_end(Block& block);

  // Throws if an earlier kernel may still conflict with this access to global memory.
  void check(Warp& warp, int lane, const Place& place, bool is_write) {
    if (overlaps()) check_against_running(warp, lane, place, is_write);
  }

  // Those that may still run when the next launch starts, with `launched` as the last.
  RunningKernels still_running(RunningKernel launched) &&;

 private:
  struct Wait {
    Stamp stamp;  // of lane 0
    Mask lanes;
  };
  struct BlockState;

  bool follows_a_wait(Warp& warp, int lane) const;
  void check_against_running(Warp& warp, int lane, const Place& place, bool is_write) const;

  RunningKernels running_;
  std::vector<Wait> waits_;
  bool waits_before_dependents_ = false;  // in some block, and dependents start only once every block has let them
};

}  // namespace tilepp::sim
