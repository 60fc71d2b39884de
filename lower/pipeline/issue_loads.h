#pragma once

// Each copy that runs ahead picks its own mechanism: TMA, else cp.async, else ordinary loads and stores.

#include "lower/lowering.h"

namespace tilepp::lower {

struct IssueOptions {
  /// If set, TMA may be used, and counts its bytes on this mbarrier.
  ir::Expr barrier;
  /// The tiles that both blocks of a cluster load alike.
  std::vector<ir::Buffer> multicast_tiles;
};

/// The statements of a Prefetch, with their mechanisms.
struct IssuedLoads {
  /// Scalar control flow around two kinds of leaf: a Threads statement, which one thread is to run, with TensorCopies
  /// after the Mbarrier that expects them; and a Parallel loop without a layout.
  ir::Block code;
  bool uses_tma = false;
  bool uses_threads = false;
  /// These leave out the loops that run only where a faster way fails.
  int64_t async_pieces = 0;
  int64_t ordinary_accesses = 0;
  int narrowest_piece = 16;
  bool has_branches = false;
  /// Why a copy takes a slower way than it might.
  std::vector<Remark> remarks;

  /// Whether it is the same boxes every time.
  bool is_all_tma() const { return uses_tma && !uses_threads && !has_branches; }
};

IssuedLoads issue_loads(const ir::Block& loads, const IssueOptions& options, Lowering& lowering);

/// `code`, with a layout for each loop of cp.async.
ir::Block lay_out_async_copies(const ir::Block& code, const Lowering& lowering);

/// A layout for a Parallel loop in `code`, with few enough accesses at a time for a producer's registers. A loop that
/// `is_fallback` seldom runs, and gets fewest.
ir::Layout producer_layout(const ir::Stmt& loop, bool is_fallback, Lowering& lowering);

}  // namespace tilepp::lower
