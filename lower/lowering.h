#pragma once

#include <unordered_set>

#include "ir/lowered.h"
#include "ir/target.h"
#include "lower/analyzer.h"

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
  bool stages_results = true;
};

/// Thrown when the tiles do not fit.
struct SharedOverflow : Error {
  using Error::Error;
};

/// Two blocks that may form a cluster.
struct Pairing {
  ir::Variable index;  ///< The only one of the kernel's indices in which they differ.
  ir::Expr rank;       ///< 0 or 1.
};

/// One kernel variant on its way through the passes.
struct Lowering {
  /// One Kernel statement.
  ir::Block program;
  const ir::Target& target;
  ThreadGroup group;
  /// Knows what the host has checked for this variant.
  Analyzer analyzer;
  Budget budget;
  std::unordered_set<ir::Buffer> aligned_tensors;
  std::unordered_map<ir::Buffer, ir::Layout> fragment_layouts;
  std::unordered_map<ir::Buffer, Swizzle> swizzles;
  std::vector<ir::SharedTile> tiles;
  std::vector<Remark> remarks;
  Decisions* decisions = nullptr;  ///< Null unless someone wants them explained.

  // How blocks are scheduled.
  ir::Variable block_loop;       ///< If set, the index of the loop in which a block takes several of the grid's.
  ir::Variable resident_blocks;  ///< If set, the kernel is persistent, and this is the size of its grid.
  std::optional<Pairing> pairing;
  int cluster = 1;

  // Hopper's asynchronous units.
  bool uses_warpgroups = false;
  std::unordered_set<ir::Buffer> paneled_tiles;  ///< See Panels.
  std::unordered_set<ir::Buffer> pinned_tiles;   ///< Their memory is never reused.
  std::vector<ir::KernelParameter> tensor_maps;
  ir::Variable producer;  ///< If set, the Threads statement that binds it is run by one added thread.
  int added_threads = 0;
  bool trades_registers = false;

  const ir::Kernel& kernel() const { return *program.front().as<ir::Kernel>(); }
  const Location& where() const { return program.front().where(); }
  void replace_body(ir::Block body);
  /// Bytes to which the buffer's start is aligned, and which its layout keeps together; at most 16.
  int alignment_of(const ir::Buffer& buffer) const;
};

inline constexpr int max_block_threads = 1024;
/// The most elements of a temporary fragment that a thread is given, even if they spill.
inline constexpr int64_t max_held_elements = 1024;

/// The registers that each thread can have in a block of `threads`.
int registers_at_launch(int threads);

/// The elements of a buffer that is not global.
int64_t element_count(const ir::Buffer& buffer);

/// Small builders for the code that passes write.
ir::Stmt guarded(const Location& where, const ir::Expr& condition, ir::Block body);
ir::Stmt counted_loop(const Location& where, const ir::Variable& index, const ir::Expr& count, ir::Block body,
                      ir::For::Kind kind = ir::For::Kind::serial);
/// Appends a Let of `value` to `out`, and returns its name.
ir::Expr bind_value(const Location& where, std::string name, const ir::Expr& value, ir::Block& out);
/// Appends an Allocate to `out`.
ir::Buffer allocate(const Location& where, std::string name, ir::Space space, DType dtype,
                    const std::vector<int64_t>& shape, ir::Block& out);
void append(ir::Block& out, const ir::Block& more);

/// Fresh indices for a loop over a shape.
struct Indices {
  explicit Indices(size_t rank);
  ir::Stmt parallel(const Location& where, std::vector<ir::Expr> extents, ir::Block body,
                    std::optional<ir::Layout> layout = {}) const;

  std::vector<ir::Binding<ir::Variable>> variables;
  std::vector<ir::Expr> values;
};

}  // namespace tilepp::lower
