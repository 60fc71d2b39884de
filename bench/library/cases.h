#pragma once

// The operations on which the library is compared with CUB: their data, and how a result is checked.

#include <tilepp/dtype.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "bench/library/cub.h"

namespace tilepp::bench {

struct HostArray {
  std::string name;
  DType dtype = i32;
  index_t size = 0;
  bool is_input = false;
  std::vector<std::byte> bytes;  ///< An output's are empty until a run gives them.

  size_t size_in_bytes() const { return static_cast<size_t>(size) * size_of(dtype); }
};
/// In the order of the program's parameters. Those that only CUB needs come last.
using HostArrays = std::vector<HostArray>;

struct LibraryCase {
  std::string name;
  std::string operation;  ///< Which program.
  CubCall cub;
  std::function<HostArrays(index_t count)> make;
  /// Takes the inputs and the outputs, and needs only linear time.
  bool (*is_right)(const HostArrays&);
  /// Powers of two: the elements on the simulator, and the most on a GPU.
  int simulated_log2 = 20;
  int largest_log2 = 28;
};

std::vector<LibraryCase> library_cases();

}  // namespace tilepp::bench
