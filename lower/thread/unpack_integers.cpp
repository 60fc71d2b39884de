// A float whose last mantissa bit is worth 1 holds an integer in its mantissa as it is: the f16 0x6400 | n is 1024 + n.
// So one mask puts two integers in place, and one subtraction takes off both 1024s. A field that starts at bit p of its
// byte needs no shift, only a float in which that bit is worth 1.

#include "lower/thread/unpack_integers.h"

#include <bit>
#include <utility>

#include "analysis/coordinates.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// `bits` bits of a u32, from bit `position` of its byte number `byte`, plus `offset`.
struct BitField {
  Expr word;
  Expr byte = constant(0);
  int position = 0;
  int bits = 0;
  int64_t offset = 0;
  bool is_signed = false;  ///< Its top bit is flipped before the offset is added.
};

int mantissa_bits(DType type) { return type == f16 ? 10 : 7; }

/// For `(word >> shift & mask) + offset` within one byte, and for the same with the field's top bit flipped.
std::optional<BitField> as_bit_field(const Expr& value, Analyzer& analyzer) {
  const Linear sum = analyzer.linear(value, Analyzer::Names::kept);
  if (sum.terms.size() != 1 || sum.terms[0].factor != 1 || size_of(sum.terms[0].atom.dtype()) != 4) return std::nullopt;
  const Call* flipped = as_call(sum.terms[0].atom, Op::bit_xor);
  const Call* masked = as_call(flipped ? flipped->operands[0] : sum.terms[0].atom, Op::bit_and);
  const auto mask = static_cast<uint64_t>(masked ? as_integer(masked->operands[1]).value_or(0) : 0);
  if (mask == 0 || !std::has_single_bit(mask + 1)) return std::nullopt;
  if (flipped && as_integer(flipped->operands[1]) != static_cast<int64_t>(mask / 2 + 1)) return std::nullopt;
  const Call* shifted = as_call(masked->operands[0], Op::shr);
  const Division shift = divide(shifted ? as_arithmetic(shifted->operands[1], analyzer) : constant(0), 8, analyzer);
  const int64_t position = as_integer(shift.remainder).value_or(8);
  if (position + std::popcount(mask) > 8) return std::nullopt;
  return BitField{cast(shifted ? shifted->operands[0] : masked->operands[0], u32),
                  shift.quotient,
                  static_cast<int>(position),
                  std::popcount(mask),
                  sum.constant,
                  flipped != nullptr};
}

BitField field_of(const Expr& value, DType type, Analyzer& analyzer) {
  std::optional<BitField> field = as_bit_field(value, analyzer);
  if (field && field->bits <= mantissa_bits(type)) {
    // The one shift serves all bytes of the word.
    if (field->position + field->bits > mantissa_bits(type))
      field->word = call(Op::shr, {field->word, constant(std::exchange(field->position, 0), u32)});
    return *field;
  }
  const Interval values = analyzer.range(value).meet({INT32_MIN, INT32_MAX});
  return {.word = cast(value, u32) - constant(values.low, u32),
          .bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(values.high - values.low))),
          .offset = values.low};
}

}  // namespace

Expr unpack_integers(const Location& where, const Expr& low, const Expr& high, const Expr& bytes, DType type,
                     Analyzer& analyzer, Block& out) {
  if (!analyzer.fits(low, i16) || !analyzer.fits(high, i16)) return {};
  BitField fields[] = {field_of(low, type, analyzer), field_of(high, type, analyzer)};
  for (int half = 0; bytes && half < 2; ++half)
    fields[half] = {cast(bytes, u32), constant(half), 0, 8, low.dtype() == i8 ? -128 : 0, low.dtype() == i8};
  const int mantissa = mantissa_bits(type);
  uint64_t mask = 0;
  uint64_t exponents = 0;
  uint64_t biases = 0;
  Expr selector = constant(0x0400);
  for (int half = 0; half < 2; ++half) {
    const BitField& field = fields[half];
    const int64_t unit = int64_t{1} << (mantissa - field.position);
    if (field.position + field.bits > mantissa || std::abs(unit - field.offset) > int64_t{2} << mantissa) return {};
    mask |= ((uint64_t{1} << field.bits) - 1) << (field.position + 16 * half);
    exponents |=
        (Scalar::from_integer(unit, type).bits | (field.is_signed ? 1U << (field.position + field.bits - 1) : 0))
        << 16 * half;
    biases |= Scalar::from_integer(unit - field.offset, type).bits << 16 * half;
    selector = selector + (field.byte + (field.bits > 8 ? 0x10 + 0x40 * half : 0)) * (1 << 8 * half);
  }
  const Variable picked = make_variable("fields", u32);
  const Variable result = make_variable("unpacked", u32);
  const auto word = [](uint64_t bits) { return constant(static_cast<int64_t>(bits), u32); };
  out.push_back(make(where, Permute{fields[0].word, fields[1].word, cast(selector, u32), picked}));
  const Expr biased = call(Op::bit_xor, {call(Op::bit_and, {picked, word(mask)}), word(exponents)});
  out.push_back(make(where, PairOp{Op::sub, type, {biased, word(biases)}, result}));
  return result;
}

}  // namespace tilepp::lower
