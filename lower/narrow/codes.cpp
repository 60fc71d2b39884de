#include "lower/narrow/codes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

Expr low_nibble(const Expr& word) { return call(Op::bit_and, {word, constant(15, i32)}); }

}  // namespace

Expr nibble_of(const Expr& byte, const Expr& half) {
  return low_nibble(call(Op::shr, {cast(byte, i32), cast(half * 4, i32)}));
}

Expr value_of_code(const Expr& code, DType dtype) {
  if (is_float(dtype)) return reinterpret(cast(code, u8), dtype);
  return dtype == i4 ? call(Op::bit_xor, {code, constant(8, i32)}) - 8 : code;
}

Expr code_of_value(const Expr& value, DType dtype) {
  if (is_float(dtype)) return cast(reinterpret(value, u8), i32);
  return dtype == i4 ? low_nibble(value) : value;
}

Expr narrowed_integer(const Expr& value, DType to) {
  const Expr word = cast(value, i32);
  if (!is_float(value.dtype())) return value_of_code(low_nibble(word), to);
  return min(max(word, Scalar::lowest(to).integer()), Scalar::highest(to).integer());
}

}  // namespace tilepp::lower
