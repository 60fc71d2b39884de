// One launch of a kernel: the state that its blocks share, and the seeded scheduler that starts blocks and
// interleaves their warps.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "sim/machine/cluster.h"
#include "sim/machine/global_memory.h"
#include "sim/machine/grid_dependency.h"

namespace tilepp::sim {

using Dim3 = std::array<uint32_t, 3>;

inline Dim3 coordinates(uint64_t index, const Dim3& extents) {
  return {static_cast<uint32_t>(index % extents[0]), static_cast<uint32_t>(index / extents[0] % extents[1]),
          static_cast<uint32_t>(index / extents[0] / extents[1])};
}

struct LaunchShape {
  Dim3 grid{};
  Dim3 block{};
  uint32_t dynamic_shared_bytes = 0;
  Dim3 cluster{1, 1, 1};
  bool is_programmatic = false;  // it may start before the stream's previous kernel has ended
  bool is_cooperative = false;   // all of its blocks run at once

  uint64_t blocks() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint32_t cluster_size() const { return cluster[0] * cluster[1] * cluster[2]; }
  uint64_t clusters() const { return blocks() / cluster_size(); }
  Dim3 cluster_grid() const { return {grid[0] / cluster[0], grid[1] / cluster[1], grid[2] / cluster[2]}; }
  uint64_t block_index(uint64_t cluster_index, uint32_t rank) const;
  uint32_t threads() const { return block[0] * block[1] * block[2]; }
  uint32_t warps() const { return (threads() + kLanes - 1) / kLanes; }
};

class Launch {
 public:
  Launch(const Kernel& launched, const LaunchShape& launch_shape, std::vector<std::byte> arguments,
         GlobalMemory& device_memory, const Options& device_options, uint64_t seed, RunningKernels running);

  // Runs the grid with at most `resident_blocks` at a time, or one cluster if that is more. Throws the first fault.
  LaunchReport run(uint64_t resident_blocks);

  void schedule(Warp& warp);
  // Takes a cluster that has not started out of the grid, if there is one.
  std::optional<uint64_t> cancel_cluster();
  std::string describe_thread(uint64_t block, uint32_t thread) const;

  const Kernel& kernel;
  const LaunchShape shape;
  std::vector<std::byte> parameters;
  GlobalMemory& memory;
  const Options& options;

  const std::shared_ptr<AccessHistory> history = std::make_shared<AccessHistory>(kernel);
  Ordering& ordering = history->ordering;
  Shadow& shadow = history->shadow;
  GridDependency dependency;
  Publications publications;
  ProxyFences proxy_fences;  // those that cover global memory
  // In a cooperative launch, the address of two words of the driver's. The second counts arrivals at a grid's barrier.
  uint64_t grid_workspace = 0;

  uint64_t steps = 0;
  uint64_t clock_reads = 0;
  uint64_t changes = 0;  // grows with everything that a polling thread might be waiting for
  std::vector<Counters> line_counters;
  LaunchReport report;

 private:
  uint64_t random();
  uint64_t nth_cluster(uint64_t n) const;
  void run_one_warp();
  static void finish_printing(Warp& faulted);
  void count_finished();
  void check_for_hang(const Warp& warp) const;
  void complete_report();

  uint64_t random_state_;
  uint64_t order_key_;
  std::deque<Cluster> clusters_;
  std::vector<Warp*> ready_;
  uint64_t started_ = 0;  // clusters
  uint64_t finished_ = 0;
  uint64_t steps_at_last_finish_ = 0;
};

}  // namespace tilepp::sim
