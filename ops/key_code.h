#pragma once

#include "ops/tiling.h"

namespace tilepp::ops {

/// Maps values, one to one, to unsigned keys that rise in the wanted order. Sorts compare a key's `order`, which the
/// two zeros share, and so do all NaNs. The functions trace scalar code.
class KeyCode {
 public:
  KeyCode(DType dtype, bool descending);

  /// Only so many low bits of a key may be set.
  int bits() const { return 8 * size_of(dtype_); }
  DType key_dtype() const { return bits() == 64 ? u64 : u32; }
  /// Whether keys of one order are the same key.
  bool is_exact() const { return !is_float(dtype_); }

  Expr key_of(const Expr& value) const;
  Expr value_of(const Expr& key) const;
  Expr order_of(const Expr& key) const;
  /// The key with that `order`. It reads `key` only where several have it.
  Expr restored(const Expr& order, const Expr& key) const;
  /// The u32 digit of `width` bits that starts at bit `shift` of the key's order.
  Expr digit_of(const Expr& key, const Expr& shift, int width) const;
  /// Each digit of its order is the highest.
  Expr last() const { return constant(ones_); }

 private:
  Expr constant(uint64_t value) const { return Builder::cast(value, key_dtype()); }
  /// Takes a key of the ascending order.
  Expr directed(uint64_t key) const { return constant(key ^ flip_); }

  DType dtype_;
  uint64_t sign_;
  uint64_t ones_;
  uint64_t flip_;
  uint64_t negative_nans_ = 0;
  uint64_t zero_ = 0;
  uint64_t first_nan_ = 0;
};

}  // namespace tilepp::ops
