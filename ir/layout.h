#pragma once

// Which thread holds which element of a tile.
//
// A coordinate is a mixed-radix number, and each of its digits comes from a thread's register index, lane or warp.
// A row of 4096 floats on 256 threads is, least significant digit first,
//
//     column = (register: 4) + 4 * (lane: 32) + 128 * (register: 4) + 512 * (warp: 8)
//
// so a thread holds four runs of four neighbours, and a warp reads 512 contiguous bytes at a time.
//
// - Padding: an axis's digits may cover more than its extent. Those places hold no element.
// - Replication: threads that differ only where no digit looks hold copies of the same elements.
//
// Dropping an axis therefore gives the layout of a reduction's result, with a copy in each thread that took part.
// Threads are numbered within the group that runs the statement. A layout affects only speed.

#include <cstdint>
#include <string>
#include <vector>

namespace tilepp::ir {

inline constexpr int warp_size = 32;

struct Digit {
  enum class Source : uint8_t { reg, lane, warp };
  Source source;
  int size;  ///< Above 1; a power of two for lanes.
  /// For lanes and warps, the digit is `thread / stride % size`.
  int stride = 0;

  bool in_registers() const { return source == Source::reg; }
  bool operator==(const Digit&) const = default;
};

struct Layout {
  /// Each axis's digits, least significant first.
  std::vector<std::vector<Digit>> axes;

  /// The places along `axis`, padding included.
  int64_t span(int axis) const;
  /// The elements that each thread holds.
  int registers() const;
  /// The threads that hold different elements.
  int distinct_threads() const;
  /// A layout with the given axes of this one; -1 stands for an axis of extent 1.
  Layout select(const std::vector<int>& picked) const;

  bool operator==(const Layout&) const = default;
};

std::string to_string(const Layout& layout);

}  // namespace tilepp::ir
