#pragma once

// NumPy's .npy format, versions 1 to 3.

#include <tilepp/dtype.h>

#include <string>
#include <vector>

namespace tilepp::frontend {

/// A dense row-major array in this machine's byte order.
struct Array {
  DType dtype;
  std::vector<int64_t> shape;
  std::string bytes;
};

/// Reads `file`, in either element order and either byte order, and converts it to `dtype`. A value that an integer
/// `dtype` cannot hold is refused. Errors start with `name`.
Array parse_npy(std::string_view file, DType dtype, std::string_view name);

/// The file that NumPy would save. The floats that NumPy lacks become f32, and 4-bit integers get 8 bits.
std::string format_npy(const Array& array);

}  // namespace tilepp::frontend
