#pragma once

// What layout inference needs to know of one statement.

#include "lower/layout/choose_layout.h"
#include "lower/layout/memory_access.h"

namespace tilepp::lower {

/// One element that each iteration touches.
struct FragmentUse {
  ir::Pointer pointer;
  /// Nothing if registers cannot serve the access.
  std::optional<std::vector<ir::Expr>> coordinates;
  std::optional<IndexMap> map;
  bool writes = false;
  bool is_invariant = false;  ///< The offset follows from the loop's indices and what is known before the loop.

  const ir::Buffer& fragment() const { return pointer.buffer; }
};

struct LoopSummary {
  ir::Stmt stmt;
  std::vector<ir::Binding<ir::Variable>> indices;
  std::vector<int64_t> capacity;  ///< Bounds on the extents.
  std::vector<FragmentUse> uses;
  std::vector<MemoryAccess> accesses;
  std::unordered_set<ir::Variable> bound;  ///< In the body.
  LayoutPreferences preferences;
  /// Whether threads that hold copies of one element would get the same result from running its iteration.
  bool is_repeatable = true;

  bool combines() const { return stmt.as<ir::FragmentScan>() || stmt.as<ir::FragmentReduce>(); }
};

/// For a Parallel, FragmentScan or FragmentReduce. Any other statement counts as a loop of rank 0 over its operands
/// (and, for Threads, its body).
LoopSummary summarize(const ir::Stmt& stmt, Lowering& lowering);

/// An access to a fragment, in a loop with these indices and bounds.
FragmentUse describe_use(const ir::Pointer& pointer, const std::vector<ir::Binding<ir::Variable>>& indices,
                         const std::vector<int64_t>& capacity, Analyzer& analyzer);

}  // namespace tilepp::lower
