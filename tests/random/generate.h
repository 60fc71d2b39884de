#pragma once

// Random valid programs. A program is a tree of steps, each with a seed of its own; any of them can be dropped, and
// what is left is still valid. All data are small whole numbers, so results are exact in any order of summation.

#include <tilepp/runtime.h>

#include <set>

namespace tilepp::fuzz {

struct Recipe {
  uint64_t seed = 0;
  std::set<uint64_t> dropped = {};  ///< Seeds of steps.
};

struct TensorPlan {
  Shape shape;
  DType dtype = f32;
  bool is_written = false;
  unsigned dynamic_axes = 0;  ///< A bit for each.
  index_t padding = 0;        ///< Elements between rows.
  index_t offset = 0;         ///< Elements before it in its allocation.
  uint64_t seed = 0;          ///< Of its contents.
};

/// The program takes `numbers`, and then `tensors`.
struct Case {
  Program program;
  std::vector<index_t> numbers;
  std::vector<TensorPlan> tensors;
  bool is_signed;  ///< The data are from -3 to 3, rather than from 0.
  DeviceOptions simulator;
  bool general;
  std::vector<uint64_t> steps;  ///< The seeds of those that were traced, outer ones first.
};

Case generate(const Recipe& recipe);

}  // namespace tilepp::fuzz
