#include "ops/entries.h"

#include "ir/scalar.h"
#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

/// Maps values to keys and back.
class KeyCode {
 public:
  KeyCode(DType dtype, DType key_dtype, bool descending)
      : dtype_(dtype),
        bits_dtype_(integer_type(size_of(dtype), false)),
        key_dtype_(key_dtype),
        sign_(constant(uint64_t{1} << (8 * size_of(dtype) - 1))),
        ones_(sign_ | (sign_ - 1)),
        flip_(descending ? ones_ : constant(0)) {}

  /// A float's key is the middle of the range, plus or minus its magnitude. So the zeros are equal.
  Expr key_of(Builder& T, const Expr& value) const {
    const Expr raw = is_float(dtype_) ? T.reinterpret(value, bits_dtype_) : T.cast(value, bits_dtype_);
    const Expr bits = T.let(T.cast(raw, key_dtype_), "bits");
    if (!is_float(dtype_)) return bits ^ (integer_bias() ^ flip_);
    const Expr magnitude = bits & (sign_ - 1);
    const Expr ordered = T.if_then_else(bits >= sign_, sign_ - magnitude, sign_ + magnitude);
    return T.if_then_else(magnitude > constant(ir::Scalar::highest(dtype_).bits), ones_, ordered) ^ flip_;
  }

  /// Zeros and NaNs share their keys, so only for those it reads `original`.
  Expr value_of(const Expr& key, const Expr& original) const {
    const Expr ordered = key ^ flip_;
    if (!is_float(dtype_)) return Builder::cast(ordered ^ integer_bias(), dtype_);
    const Expr bits = Builder::if_then_else(ordered >= sign_, ordered - sign_, (sign_ - ordered) | sign_);
    return Builder::if_then_else(ordered == sign_ || ordered == ones_, original,
                                 Builder::reinterpret(Builder::cast(bits, bits_dtype_), dtype_));
  }

 private:
  Expr constant(uint64_t bits) const { return Builder::cast(bits, key_dtype_); }
  Expr integer_bias() const { return is_signed_integer(dtype_) ? sign_ : constant(0); }

  DType dtype_;
  DType bits_dtype_;
  DType key_dtype_;
  Expr sign_;
  Expr ones_;
  Expr flip_;
};

}  // namespace

Expr digit_of(const Expr& key, const Expr& shift) { return Builder::cast(key >> shift, u32) & (digit_count - 1); }

SortJob sort_job_for(Builder& T, Region source, Region values, Region indices, int axis, bool descending) {
  axis = merge_around(T, {&source, &values, &indices}, axis);
  std::vector<Expr> others = source.extents();
  others.erase(others.begin() + axis);
  const auto at = [=](const Expr& line, const Expr& position) {
    std::vector<Expr> place = unflatten(line, others);
    place.insert(place.begin() + axis, position);
    return place;
  };

  Entries input{product(others), source.shape(axis), size_of(source.dtype())};
  T.require(input.length <= int64_t{UINT32_MAX}, "T.sort and T.topk take lines of fewer than 2^32 elements");
  const KeyCode code(source.dtype(), input.key_dtype(), descending);
  input.key = [=, &T, length = input.length, last = input.last_key()](const Expr& line, const Expr& position) {
    const Expr key = code.key_of(T, source.at(at(line, position)));
    return T.if_then_else(position < length, key, last);
  };
  input.index = [](const Expr&, const Expr& position) { return Builder::cast(position, u32); };
  const auto output = [=, &T](const Expr& line, const Expr& position, const Expr& key, const Expr& index) {
    const Expr held_key = T.let(key, "key");
    const Expr held_index = T.let(index, "index");
    values.at(at(line, position)) = code.value_of(held_key, source.at(at(line, held_index)));
    indices.at(at(line, position)) = held_index;
  };
  return {input, output};
}

EntryBuffer::EntryBuffer(Builder& T, const Entries& like, int sets, const Expr& capacity) : like_(like) {
  const Extents shape = {sets, like.lines, T.let(padded(capacity), "capacity")};
  keys_ = T.alloc_global(shape, integer_type(like.key_bytes, false), "sort_keys");
  indices_ = T.alloc_global(shape, u32, "sort_indices");
}

Entries EntryBuffer::entries(const Expr& set, const Expr& length) const {
  const auto reader = [&](const Region& region, const Expr& past_end) {
    return [=](const Expr& line, const Expr& position) {
      return Builder::if_then_else(position < length, Builder::cast(region(set, line, position), past_end.dtype()),
                                   past_end);
    };
  };
  return {like_.lines, length, like_.key_bytes, reader(keys_, like_.last_key()), reader(indices_, ~0U)};
}

EntryWriter EntryBuffer::writer(const Expr& set) const {
  return [keys = keys_, indices = indices_, set](const Expr& line, const Expr& position, const Expr& key,
                                                 const Expr& index) {
    keys(set, line, position) = key;
    indices(set, line, position) = index;
  };
}

}  // namespace tilepp::ops
