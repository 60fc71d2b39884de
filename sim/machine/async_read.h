// What a bulk copy or a tensor-core instruction reads. It reads through the async proxy, at any time from its issue to
// its completion.
#pragma once

#include <vector>

#include "sim/machine/access.h"

namespace tilepp::sim {

class AsyncRead {
 public:
  // Every write to the bytes must happen before each of `issuers`. Faults are blamed on `lane` of `warp`.
  AsyncRead(Warp& warp, int lane, std::vector<Observer> issuers);
  AsyncRead(Warp& warp, int lane) : AsyncRead(warp, lane, {warp.observer(lane)}) {}

  int lane() const { return lane_; }
  // With `passes_on_undefined`, the caller looks after shared memory that nothing has written.
  void add(const Place& place, bool passes_on_undefined = false);
  // Shared memory stays closed to writes until this completes.
  AsyncOperation start() &&;

 private:
  bool is_ordered(Stamp write) const;
  bool is_safe(Stamp write, const Place& place);

  Warp& warp_;
  int lane_;
  FenceSearch fences_;
  std::vector<Place> places_;
  Stamp latest_write_;  // found to be in order; one copy's bytes all have the same stamp
};

}  // namespace tilepp::sim
