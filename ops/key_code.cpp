// Inverting a negative float's bits, and a positive one's sign, puts floats in order, but with the negative NaNs first.
// Subtracting their number turns those round to the end.

#include "ops/key_code.h"

#include "ir/scalar.h"

namespace tilepp::ops {

KeyCode::KeyCode(DType dtype, bool descending)
    : dtype_(dtype), sign_(uint64_t{1} << (bits() - 1)), ones_(sign_ | (sign_ - 1)), flip_(descending ? ones_ : 0) {
  if (is_exact()) return;
  const uint64_t highest = ir::Scalar::highest(dtype).bits;
  negative_nans_ = sign_ - 1 - highest;
  zero_ = sign_ - negative_nans_;
  first_nan_ = zero_ + highest + 1;
}

Expr KeyCode::key_of(const Expr& value) const {
  const Expr raw = bits_of(value);
  if (is_exact()) return raw ^ constant((is_signed_integer(dtype_) ? sign_ : 0) ^ flip_);
  const Expr ordered = raw ^ Builder::if_then_else(raw >= constant(sign_), constant(ones_), constant(sign_));
  return ((ordered - constant(negative_nans_)) & last()) ^ constant(flip_);
}

Expr KeyCode::value_of(const Expr& key) const {
  if (is_exact()) return from_bits(key ^ constant((is_signed_integer(dtype_) ? sign_ : 0) ^ flip_), dtype_);
  const Expr ordered = ((key ^ constant(flip_)) + constant(negative_nans_)) & last();
  return from_bits(ordered ^ Builder::if_then_else(ordered >= constant(sign_), constant(sign_), constant(ones_)),
                   dtype_);
}

Expr KeyCode::order_of(const Expr& key) const {
  if (is_exact()) return key;
  const Expr is_nan = flip_ == 0 ? key >= directed(first_nan_) : key <= directed(first_nan_);
  const Expr one_nan = Builder::if_then_else(is_nan, directed(ones_), key);
  return Builder::if_then_else(key == directed(zero_ - 1), directed(zero_), one_nan);
}

Expr KeyCode::restored(const Expr& order, const Expr& key) const {
  return is_exact() ? order : Builder::if_then_else(order == directed(zero_) || order == directed(ones_), key, order);
}

Expr KeyCode::digit_of(const Expr& key, const Expr& shift, int width) const {
  return Builder::cast(order_of(key) >> Builder::cast(shift, u32), u32) & ((1U << width) - 1);
}

}  // namespace tilepp::ops
