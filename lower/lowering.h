#pragma once

#include <unordered_set>

#include "analysis/analyzer.h"
#include "analysis/contiguity.h"
#include "analysis/ownership.h"
#include "ir/build.h"
#include "ir/lowered.h"
#include "target/target.h"

namespace tilepp::lower {

struct Decisions;

/// The threads that run a statement together, and how each knows its place among them. Layouts are relative to it.
struct ThreadGroup {
  int size;
  ir::Variable thread = ir::make_variable("thread");
  ir::Variable lane = ir::make_variable("lane");
  ir::Variable warp = ir::make_variable("warp");
};

/// What lowering may spend shared memory on. When that overflows, lowering runs again with less.
struct Budget {
  int max_stages = INT32_MAX;
  /// For each warp's results on their way to a tensor.
  int staging_buffers = 2;
  /// Allows tiles that only save time: an operand converted once, and a tile outside the loops fetched from the start.
  bool is_generous = true;
  /// Allows tcgen05, whose operands keep their shared memory to the kernel's end.
  bool uses_tensor_memory = true;
};

/// Thrown when the tiles do not fit.
struct SharedOverflow : Error {
  using Error::Error;
};

/// Thrown when the accumulators do not fit tensor memory.
struct TensorMemoryOverflow : std::exception {};

/// Two blocks that may form a cluster.
struct Cluster {
  ir::Variable index;  ///< The only one of the kernel's indices in which they differ.
  ir::Expr rank;       ///< 0 or 1.
};

/// One kernel variant on its way through the passes.
struct Lowering {
  /// One Kernel statement.
  ir::Block program;
  const Target& target;
  ThreadGroup group;
  /// Knows what the host has checked for this variant.
  Analyzer analyzer;
  Budget budget;
  /// Knows only that, and nothing of the statement at hand. It is for what the host makes, such as tensor maps.
  Analyzer at_launch = analyzer;
  std::unordered_set<ir::Buffer> aligned_tensors;
  std::vector<Remark> remarks;
  Decisions* decisions = nullptr;  ///< Null unless someone wants them explained.

  // An index of the Placements in the program's Allocate statements. A pass decides by adding to it; see
  // `record_placements`.
  std::unordered_map<ir::Buffer, ir::Layout> fragment_layouts;
  std::unordered_map<ir::Buffer, Swizzle> swizzles;
  std::unordered_set<ir::Buffer> atom_tiles;
  std::unordered_set<ir::Buffer> warp_tiles;
  std::unordered_map<ir::Buffer, std::shared_ptr<const ir::TileOrder>> tile_orders;
  std::vector<ir::SharedTile> tiles;

  // What earlier levels of the program showed.
  bool uses_tensor_cores = false;
  std::unordered_set<ir::Variable> unrolled_indices;
  /// For each Threads statement that was a Parallel loop, by its variable.
  std::unordered_map<ir::Variable, std::vector<Ownership>> ownerships;
  /// The tensors that nothing changes while the kernel runs.
  std::unordered_set<ir::Buffer> constant_tensors;

  /// The cells through which the producer sends values to all roles.
  std::unordered_set<ir::Buffer> broadcast_cells;

  // How blocks are scheduled.
  ir::Variable block_loop;       ///< If set, the index of the loop in which a block takes several of the grid's.
  ir::Variable resident_blocks;  ///< If set, the kernel is persistent, and this is the size of its grid.
  std::optional<Cluster> cluster;
  ir::Expr pair_rank;         ///< If set, two blocks make each tcgen05.mma together, and this is 0 or 1.
  ir::LaunchOverlap overlap;  ///< Empty if the target has no dependent launch.

  const ir::Kernel& kernel() const { return *program.front().as<ir::Kernel>(); }
  const Location& where() const { return program.front().where(); }
  void replace_body(ir::Block body);
  /// Whether the code so far needs its blocks launched in clusters of two.
  bool is_clustered() const;
  /// Writes the index into the program, and adds to it what the program's copies of statements carry.
  void record_placements();
  /// Gives a tile the order of another.
  void place_like(const ir::Buffer& tile, const ir::Buffer& model);
  /// Whether anything has chosen an order for the tile other than row-major.
  bool is_reordered(const ir::Buffer& tile) const {
    return tile_orders.contains(tile) || (swizzles.contains(tile) && swizzles.at(tile).bits > 0);
  }
  /// Bytes to which the buffer's start is aligned, and which its layout keeps together; at most 16.
  int alignment_of(const ir::Buffer& buffer) const;
};

/// The most elements of a temporary fragment that a thread is given, even if they spill.
inline constexpr int64_t max_held_elements = 1024;

/// The registers that each thread can have in a block of `threads`.
int registers_at_launch(int threads);

/// Registers that a kernel needs beside its fragments.
inline constexpr int working_registers = 40;
inline constexpr int least_producer_registers = 24;

/// The registers of each of a block's `threads` once a producer has given up all but `kept` of its own.
inline int consumer_registers(int threads, int kept = 40) {
  constexpr int most = 240;
  const int pool = registers_at_launch(threads + warpgroup_size) * (threads + warpgroup_size) - kept * warpgroup_size;
  return std::min(pool / threads / 8 * 8, most);
}

/// Whether a TileGemm of `block` is for tcgen05.
bool has_tensor_memory_gemms(const ir::Block& block);
bool has_pipelines(const ir::Block& block);
/// The producer's Threads statement in a kernel's body, or the body's end.
ir::Block::const_iterator find_producer(const ir::Block& body);

/// Like the analysis of that name, for a buffer that is aligned as `lowering` knows.
inline int contiguous_alignment(const ir::Pointer& pointer, const ir::Variable& index, const Lowering& lowering) {
  return contiguous_alignment(pointer, index, lowering.alignment_of(pointer.buffer), lowering.analyzer);
}

}  // namespace tilepp::lower
