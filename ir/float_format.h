#pragma once

// Bit patterns of the 8-bit and 16-bit floats.

#include <tilepp/dtype.h>

namespace tilepp::ir {

/// Exact.
double decode_narrow(uint64_t bits, DType dtype);

/// Rounds to nearest even. f8 saturates, even from an infinity; the others overflow to one.
uint64_t encode_narrow(double value, DType dtype);
/// The same for an integer, which a double might not hold exactly.
uint64_t encode_narrow(bool negative, uint64_t magnitude, DType dtype);

/// The positive infinity, or the largest value of a dtype that has none.
uint64_t highest_narrow(DType dtype);

}  // namespace tilepp::ir
