#pragma once

// How the block's warps share each gemm. Fragments that meet in a statement form a group, and a group's gemms are
// planned together, so that they agree on who holds which row.

#include "lower/lowering.h"

namespace tilepp::lower {

class FragmentGroups {
 public:
  explicit FragmentGroups(const ir::Block& program);

  /// The gemms whose accumulators are in the group of `gemm`'s, with `gemm` itself.
  std::vector<ir::Gemm> gemms_with(const ir::Gemm& gemm) const;
  /// Whether the group's rows are better off within one warp each: they are reduced, scanned or multiplied again.
  bool wants_whole_rows(const ir::Buffer& fragment) const { return by_rows_.contains(root_of(fragment)); }
  bool are_connected(const ir::Buffer& a, const ir::Buffer& b) const { return root_of(a) == root_of(b); }

 private:
  ir::Buffer root_of(ir::Buffer fragment) const;

  std::unordered_map<ir::Buffer, ir::Buffer> parents_;
  std::unordered_set<ir::Buffer> by_rows_;
  std::vector<ir::Gemm> gemms_;
};

/// Warps, or warpgroups, along M, N and K. Any that are left over repeat the others' work.
struct WarpGrid {
  int down = 1;
  int across = 1;
  int deep = 1;
};

struct GemmPlan {
  ir::Layout layout;  ///< The accumulator's, with a third axis if K is split.
  int columns = 0;    ///< This and the rest are as in TileGemm.
  bool promotes = false;
  ir::TensorSlabs slabs;
};

/// An accumulator's layout, where the grid's members have `threads` each.
ir::Layout accumulator_layout(std::vector<ir::Digit> row_digits, int64_t columns, const WarpGrid& grid, int threads);

/// For mma.sync on `type`: of the grids that repeat or pad about the least work, the cheapest for the group.
WarpGrid choose_warp_grid(const ir::Gemm& gemm, DType type, const FragmentGroups& groups, int warps);

/// Whether `parts` warps or warpgroups may each take a part of K.
bool may_split_depth(const ir::Gemm& gemm, DType type, int parts);

inline int tiles_in(int64_t extent, int64_t tile) { return static_cast<int>((extent + tile - 1) / tile); }

}  // namespace tilepp::lower
