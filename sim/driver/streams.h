// A device's streams: the order of their work, and their capture into graphs.
//
// Work runs as late as CUDA allows, when something waits for it, and the newest work that may run goes first. So a
// missing wait or a missing dependency gives a wrong result. The default stream is the exception: its work runs at
// once, so that a launch reports its own fault, unless the caller says that it must be late.
#pragma once

#include <list>
#include <map>
#include <set>
#include <thread>

#include "sim/machine/grid_dependency.h"
#include "sim/simulator.h"

namespace tilepp::sim {

// Sets the device's last_fault if it can say why it failed.
using Work = std::function<CUresult()>;

struct Graph {
  std::vector<Work> nodes;
  std::vector<std::shared_ptr<void>> owned;  // user objects and memory, which its copies share
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool is_invalidated = false;
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  std::set<CUdeviceptr> allocations;  // those that it has made and not yet freed
};

// Work is known by its number, in the order of submission.
using WorkSet = std::set<uint64_t>;

struct Stream {
  bool is_blocking = true;  // whether it and the default stream wait for each other
  WorkSet tail;             // what its next work must follow
  std::optional<Capture> capture;
  // What a programmatic launch would overlap, which the kernels fill in as they run. Other work resets it.
  std::shared_ptr<RunningKernels> running;
};

class Streams {
 public:
  enum class Timing : uint8_t { usual, late };

  explicit Streams(std::optional<Fault>& last_fault) : last_fault_(&last_fault) {}

  CUstream create(bool is_blocking);
  // Its work still runs.
  CUresult destroy(CUstream handle);
  // Null for a handle that is not this device's.
  Stream* find(CUstream handle);
  static bool is_default(CUstream handle) { return handle == nullptr || handle == CU_STREAM_LEGACY; }

  // Queues `work`, or adds it to the stream's capture. If the work fails, take_failure says so.
  CUresult submit(CUstream handle, Work work, Timing timing = Timing::usual);
  // The same for work that puts nothing between two kernels on a GPU, such as a free.
  CUresult submit_bookkeeping(CUstream handle, Work work);
  bool is_done(const WorkSet& work) const;
  // Runs `work`, and first whatever it must follow.
  void finish(const WorkSet& work);
  void finish_all();
  bool has_failed() const { return failure_ != CUDA_SUCCESS; }
  // The first failure since the previous call. It restores last_fault to go with it.
  CUresult take_failure();

  // Each of these checks refuses a call, and invalidates the captures that it conflicts with, as the driver does.

  // For a call that no capture allows in any mode, such as a wait for the whole context.
  CUresult check_no_capture();
  // For what CUDA calls potentially unsafe, such as an allocation. It depends on the thread's capture mode.
  CUresult check_unsafe_call();
  // For any use of a stream. The default stream conflicts with the capture of a blocking one.
  CUresult check_use(CUstream handle);
  bool is_capturing_blocking_stream();

  static CUstreamCaptureMode& capture_mode_of_thread();

 private:
  struct Pending {
    Work work;
    WorkSet after;
  };

  void run(uint64_t number);
  void for_each_stream(const std::function<void(Stream&)>& visit);
  CUresult invalidate(const std::function<bool(const Stream&)>& conflicts, CUresult refusal);

  std::optional<Fault>* last_fault_;
  Stream default_{.is_blocking = false};
  std::map<std::thread::id, Stream> per_thread_;
  std::list<Stream> created_;
  WorkSet blocking_work_;  // of blocking streams, since the default stream's last
  std::map<uint64_t, Pending> pending_;
  uint64_t submitted_ = 0;
  CUresult failure_ = CUDA_SUCCESS;
  std::optional<Fault> failure_cause_;
};

}  // namespace tilepp::sim
