#pragma once

// Scalar values and what each operation does to them. Constant folding, the host executor and the reference
// interpreter all compute through here.

#include <span>
#include <string>

#include "ir/op.h"

namespace tilepp::ir {

struct Scalar {
  DType dtype = i64;
  /// A float's bit pattern in its own format; an integer, sign- or zero-extended; 0 or 1 for a boolean.
  uint64_t bits = 0;

  /// These convert as the language does.
  static Scalar from_integer(int64_t value, DType dtype = i64);
  static Scalar from_double(double value, DType dtype);
  static Scalar read(const void* memory, DType dtype);
  /// Element `position` of a dense array, in which two of 4 bits share a byte.
  static Scalar read_at(const void* array, size_t position, DType dtype);
  /// The identities of max and min: infinities where the dtype has them.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  /// For integers and booleans.
  int64_t integer() const { return static_cast<int64_t>(bits); }
  double to_double() const;
  void write(void* memory) const;
  void write_at(void* array, size_t position) const;

  /// Equal bits: NaN equals itself, and 0.0 differs from -0.0.
  bool operator==(const Scalar&) const = default;
};

/// Floats round to nearest even, once; f8 saturates and keeps NaN; float to integer truncates, saturates and takes NaN
/// to 0; integers wrap.
Scalar convert(Scalar value, DType to);

/// `op` on `operands`, or nothing where it is undefined: an integer division by zero, or a shift out of range.
std::optional<Scalar> evaluate(Op op, DType result, std::span<const Scalar> operands);

/// The shortest text that reads back as `value`.
std::string to_string(Scalar value);

}  // namespace tilepp::ir
