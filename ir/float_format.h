#pragma once

// Bit patterns of the floats of 4 to 16 bits.

#include <tilepp/dtype.h>

namespace tilepp::ir {

/// Exact.
double decode_narrow(uint64_t bits, DType dtype);

/// Rounds to nearest even. The 16-bit floats overflow to an infinity, and the others saturate, even from one. As in
/// PTX's cvt, f4e2m1 takes NaN to 6, and f8e8m0 drops the sign and takes 0 to its least value.
uint64_t encode_narrow(double value, DType dtype);
/// The same for an integer, which a double might not hold exactly.
uint64_t encode_narrow(bool negative, uint64_t magnitude, DType dtype);

/// The positive infinity, or the largest value of a dtype that has none.
uint64_t highest_narrow(DType dtype);

}  // namespace tilepp::ir
