#include "sim/machine/launch.h"

#include <algorithm>
#include <cstdio>
#include <tuple>

namespace tilepp::sim {
namespace {

constexpr uint64_t kMaxQuantum = 128;  // instructions that a warp runs in a row
constexpr int kRoundsAfterFault = 4096;
constexpr uint64_t kTurnsBetweenInterrupts = 8192;

// SplitMix64's finalizer.
uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

std::string describe_index(uint64_t index, const Dim3& extents) {
  if (extents[1] == 1 && extents[2] == 1) return std::to_string(index);
  const Dim3 at = coordinates(index, extents);
  return fmt::format("({}, {}, {})", at[0], at[1], at[2]);
}

}  // namespace

uint64_t LaunchShape::block_index(uint64_t cluster_index, uint32_t rank) const {
  const Dim3 outer = coordinates(cluster_index, cluster_grid());
  const Dim3 inner = coordinates(rank, cluster);
  uint64_t index = 0;
  for (int axis = 2; axis >= 0; --axis) index = index * grid[axis] + outer[axis] * cluster[axis] + inner[axis];
  return index;
}

Launch::Launch(const Kernel& launched, const LaunchShape& launch_shape, std::vector<std::byte> arguments,
               GlobalMemory& device_memory, const Options& device_options, uint64_t seed, RunningKernels running)
    : kernel(launched),
      shape(launch_shape),
      parameters(std::move(arguments)),
      memory(device_memory),
      options(device_options),
      dependency(std::move(running)),
      line_counters(kernel.lines.size()),
      report{.kernel = kernel.name,
             .grid = shape.grid,
             .threads = static_cast<int>(shape.threads()),
             .registers = kernel.resources.registers,
             .shared_bytes = static_cast<int>(kernel.static_shared_bytes + shape.dynamic_shared_bytes),
             .spill_bytes = kernel.resources.spill_bytes,
             .overlaps = dependency.overlaps(),
             .instructions_by_warp = std::vector<uint64_t>(shape.warps()),
             .shuffles_by_warp = std::vector<uint64_t>(shape.warps())},
      random_state_(mix(seed)),
      order_key_(random()) {}

uint64_t Launch::random() { return mix(random_state_ += 0x9e3779b97f4a7c15); }

// A permutation that needs no table: a Feistel network on the next power of four, repeated until it lands in range.
uint64_t Launch::nth_cluster(uint64_t n) const {
  if (options.blocks_in_order) return n;
  const int half = (std::bit_width(shape.clusters()) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    for (uint64_t round = 0; round < 4; ++round) {
      n = (n & mask) << half | (((n >> half) ^ mix(mix(order_key_ + round) + (n & mask))) & mask);
    }
  } while (n >= shape.clusters());
  return n;
}

LaunchReport Launch::run(uint64_t resident_blocks) {
  const uint64_t resident = std::clamp<uint64_t>(resident_blocks / shape.cluster_size(), 1, shape.clusters());
  while (started_ < resident) clusters_.emplace_back(*this).start(nth_cluster(started_++));
  try {
    for (uint64_t turn = 0; !ready_.empty(); ++turn) {
      if (turn % kTurnsBetweenInterrupts == 0 && options.interrupted && options.interrupted()) {
        fail(FaultKind::interrupted, "the launch of {} was interrupted", kernel.name);
      }
      run_one_warp();
    }
  } catch (const FaultError&) {
    // The fault may well end the process, and what the kernel printed leads up to it.
    std::fflush(stdout);
    throw;
  }
  complete_report();
  return std::move(report);
}

void Launch::schedule(Warp& warp) {
  if (warp.is_scheduled) return;
  warp.is_scheduled = true;
  ready_.push_back(&warp);
}

void Launch::run_one_warp() {
  const uint64_t choice = random();
  const size_t slot = (choice >> 32) % ready_.size();
  Warp& warp = *ready_[slot];
  try {
    warp.run(1 + choice % kMaxQuantum);
  } catch (const FaultError&) {
    if (kernel.prints) finish_printing(warp);
    throw;
  }
  check_for_hang(warp);
  if (warp.is_runnable()) return;
  warp.is_scheduled = false;
  ready_[slot] = ready_.back();
  ready_.pop_back();
  Cluster& cluster = warp.block.cluster;
  if (!cluster.has_ended()) return cluster.check_not_stuck();
  count_finished();
  if (started_ < shape.clusters()) cluster.start(nth_cluster(started_++));
}

// The thread that prints for a block may lag behind the one that faults. So the rest of the block runs on for a while,
// and its own faults are dropped.
void Launch::finish_printing(Warp& faulted) {
  faulted.halt();
  for (int round = 0; round < kRoundsAfterFault; ++round) {
    for (Warp& warp : faulted.block.warps) {
      try {
        if (warp.is_runnable()) warp.run(kMaxQuantum);
      } catch (const FaultError&) {
        warp.halt();
      }
    }
  }
}

void Launch::count_finished() {
  ++finished_;
  steps_at_last_finish_ = steps;
  if (options.progress) options.progress({kernel.name, finished_ * shape.cluster_size(), shape.blocks()});
}

std::optional<uint64_t> Launch::cancel_cluster() {
  if (started_ == shape.clusters()) return std::nullopt;
  count_finished();
  return nth_cluster(started_++);
}

void Launch::check_for_hang(const Warp& warp) const {
  const bool is_deadlock = warp.is_spinning() && std::ranges::all_of(ready_, &Warp::is_spinning);
  if (!is_deadlock && (steps - steps_at_last_finish_ <= options.step_limit || !warp.is_runnable())) return;
  const std::string thread = warp.describe(std::countr_zero(warp.alive() & ~warp.blocked()));
  const SourceLine& line = kernel.line_of(warp.position());
  if (!is_deadlock) {
    throw FaultError({FaultKind::step_limit, line.file, line.line,
                      fmt::format("step limit: no block of {} has ended in {} warp instructions, and the warp of {} is "
                                  "still here; if the loop does end, raise step_limit (--step-limit)",
                                  kernel.name, options.step_limit, thread)});
  }
  std::string message =
      fmt::format("deadlock: the warp of {} spins here, and every other thread that runs is waiting too", thread);
  for (const Warp& other : warp.block.warps) {
    if (other.awaiting().empty()) continue;
    message += fmt::format("; {} waits at {} for {}", other.describe(), kernel.line_of(other.position()).text(),
                           other.awaiting());
    break;
  }
  if (started_ < shape.clusters()) {
    message += fmt::format("; {} of {} blocks cannot start until one ends, and blocks may start in any order",
                           shape.blocks() - started_ * shape.cluster_size(), shape.blocks());
  }
  throw FaultError({FaultKind::deadlock, line.file, line.line, message});
}

std::string Launch::describe_thread(uint64_t block, uint32_t thread) const {
  const std::string who = thread == kUnfinishedStore         ? "an unfinished bulk store"
                          : thread == kAsyncThread           ? "an asynchronous copy"
                          : thread >= kFirstTensorCoreThread ? "a tcgen05 operation"
                          : thread > kAsyncThread            ? "a wgmma"
                                                             : "thread " + describe_index(thread, shape.block);
  return fmt::format("{} of block {}", who, describe_index(block, shape.grid));
}

void Launch::complete_report() {
  for (size_t line = 0; line < line_counters.size(); ++line) {
    if (line_counters[line].warp_instructions == 0) continue;
    report.counters += line_counters[line];
    report.lines.push_back({kernel.lines[line].file, kernel.lines[line].line, line_counters[line]});
  }
  std::ranges::sort(report.lines, {}, [](const LineCounters& entry) { return std::tie(entry.file, entry.line); });
}

}  // namespace tilepp::sim
