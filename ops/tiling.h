#pragma once

// What the device-wide operations share: picking kernels by shape, and dealing tensors out to blocks.

#include <tilepp/dsl.h>

#include <functional>
#include <span>

#include "ir/expr.h"

namespace tilepp::ops {

inline constexpr int warp_size = 32;

using Regions = std::vector<Region>;
/// The elements of zipped regions at one place, or the indices of a place.
using Values = std::vector<Expr>;

struct Case {
  Expr applies;
  std::function<void()> trace;
};
/// Runs the first case that applies. Cases that static shapes rule out are not traced.
void choose(Builder& T, std::span<const Case> cases);
inline void choose(Builder& T, std::initializer_list<Case> cases) { choose(T, std::span(cases.begin(), cases.size())); }

Expr product(std::span<const Expr> factors);
/// The indices of a row-major position. Past the end, only the first one is out of range.
std::vector<Expr> unflatten(const Expr& position, std::span<const Expr> extents);
/// `extent`, rounded up so that rows of a temporary start at multiples of 16 bytes, and one variant serves all sizes.
Expr padded(const Expr& extent);

/// Ends the run unless `condition` holds. The message has a `{}` for each of `values`.
void require(Builder& T, const Expr& condition, std::string_view message, const Values& values = {});

/// A T.Serial that NVRTC may not unroll, for a body that already has enough loads under way.
void rolled_loop(Builder& T, const Expr& count, Callback<void(Expr index)> body);
/// In T.Threads: the bitwise or of a u32 over the warp.
Expr or_across_lanes(Builder& T, const Expr& bits);

/// A value's bits as a u32, or as a u64 if it has 8 bytes; and back.
Expr bits_of(const Expr& value);
Expr from_bits(const Expr& bits, DType dtype);

/// Whether the element is inside the region, and inside all that the region is a part of.
Expr is_inside(Builder& T, const Region& region, const std::vector<Expr>& indices);
Expr are_inside(Builder& T, const Regions& regions, const Values& indices);
/// Whether elements within its shape may lie outside its tensor.
bool may_overhang(const ir::View& view);
/// For code in T.Threads that indexes only within a tensor's shape: it drops the guards, unless the region may
/// overhang.
Region unguarded(Builder& T, const Region& region);
/// Whether the region is all of a dense tensor, so that any reshape of it is free.
bool is_dense(const Region& region);
/// Whether neighbours in memory lie along the last axis but one.
bool is_column_major(const Region& region);
/// A dense region with its axes from `first` up to `last` as one.
Region merged(Builder& T, const Region& region, int first, int last);
/// If all regions are dense, merges the axes before `axis`, and those after it. Returns where `axis` is then.
int merge_around(Builder& T, std::initializer_list<Regions*> regions, int axis);

/// Cuts a shape into tiles, which are numbered in row-major order.
class Tiling {
 public:
  /// As a tile's size along an axis: a single index, which drops the axis; and all of it.
  static constexpr int one = 0;
  static constexpr int whole = -1;

  /// On the host.
  Tiling(Builder& T, const Region& region, std::vector<int> sizes);

  const Expr& count() const { return count_; }
  const Expr& count(int axis) const { return counts_[axis]; }
  /// Which tile this is, along each axis.
  std::vector<Expr> place_of(const Expr& number) const;
  /// Tiles at the edges overhang.
  Region tile(const Region& region, const std::vector<Expr>& place) const;
  Regions tiles(const Regions& regions, const std::vector<Expr>& place) const;

 private:
  Builder& T;
  std::vector<int> sizes_;
  std::vector<Expr> counts_;
  Expr count_;
};

}  // namespace tilepp::ops
