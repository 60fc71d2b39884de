// Logic, shifts and bit fields.
#include <algorithm>
#include <bit>

#include "sim/instructions/lanewise.h"
#include "sim/instructions/table.h"

namespace tilepp::sim {
namespace {

using u64 = uint64_t;
using u32 = uint32_t;

u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

// The lowest `length` bits of `value`, extended.
u64 extend_field(u64 value, u64 length, bool is_signed) {
  if (length == 0) return 0;
  const bool is_negative = is_signed && ((value >> (length - 1)) & 1) != 0;
  return is_negative ? value | ~low_bits(length) : value & low_bits(length);
}

// A bit count that the .wrap or .clamp modifier brings into 0..32.
auto decode_count_limit(Decoder& decoder) {
  return [wraps = decoder.require_one({"clamp", "wrap"}) == 1](u32 count) {
    return wraps ? count % 32 : std::min(count, 32U);
  };
}

template <class Function>
Action decode_logic(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  return decode_lanewise(decoder, Function(), type, type);
}

Action decode_lop3(Decoder& decoder) {
  type32(decoder);
  const auto look_up = [](u64 a, u64 b, u64 c, u64 truth_table) {
    u64 result = 0;
    for (int row = 0; row < 8; ++row) {
      result |= -((truth_table >> row) & 1) & ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) &
                ((row & 1) != 0 ? c : ~c);
    }
    return result;
  };
  return decode_lanewise(decoder, look_up, kU32, kU32, kU32, kU32);
}

Action decode_shl(Decoder& decoder) {
  return decode_lanewise(
      decoder, [](u64 a, u32 count) { return count >= 64 ? 0 : a << count; }, scalar_type(decoder), kU32);
}

Action decode_shr(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  const Extend extend(type);
  if (!type.is_signed()) {
    return decode_lanewise(decoder, [=](u64 a, u32 count) { return count >= 64 ? 0 : extend(a) >> count; }, type, kU32);
  }
  const auto shift = [=](u64 a, u32 count) { return static_cast<int64_t>(extend(a)) >> std::min(count, 63U); };
  return decode_lanewise(decoder, shift, type, kU32);
}

Action decode_shf(Decoder& decoder) {
  type32(decoder);
  const bool is_left = decoder.require_one({"r", "l"}) == 1;
  const auto funnel = [=, limit = decode_count_limit(decoder)](u32 low, u64 high, u32 count) {
    const u64 both = high << 32 | low;
    return both >> (is_left ? 32 - limit(count) : limit(count));
  };
  return decode_lanewise(decoder, funnel, kU32, kU32, kU32);
}

Action decode_prmt(Decoder& decoder) {
  type32(decoder);
  // Each named mode is four ordinary selectors.
  static constexpr u32 kModes[][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const auto permute = [mode = decoder.take_one({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})](u32 low, u64 high,
                                                                                              u32 selectors) {
    if (mode >= 0) selectors = kModes[mode][selectors % 4];
    u64 result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      const u64 byte = ((high << 32 | low) >> (selectors % 8 * 8)) & 0xff;
      result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xff : byte) << (8 * i);
    }
    return result;
  };
  return decode_lanewise(decoder, permute, kU32, kU32, kU32);
}

Action decode_bfe(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  const auto extract = [type, extend = Extend(type)](u64 a, uint8_t position, uint8_t length) {
    const u64 shifted = type.is_signed() ? static_cast<int64_t>(extend(a)) >> std::min<int>(position, 63)
                        : position < 64  ? extend(a) >> position
                                         : 0;
    return extend_field(shifted, std::min<int>(length, 64), type.is_signed());
  };
  return decode_lanewise(decoder, extract, type, kU32, kU32);
}

Action decode_bfi(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  const auto insert = [](u64 field, u64 base, uint8_t position, uint8_t length) {
    if (position >= 64) return base;
    const u64 mask = low_bits(length) << position;
    return (base & ~mask) | (field << position & mask);
  };
  return decode_lanewise(decoder, insert, type, type, kU32, kU32);
}

Action decode_bfind(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  const auto find = [type, as_shift = decoder.take("shiftamt")](u64 a) -> u64 {
    if (type.is_signed() && (a & type.top_bit()) != 0) a = ~a;
    const int position = static_cast<int>(std::bit_width(a & type.mask())) - 1;
    return as_shift && position >= 0 ? type.bits - 1 - position : position;
  };
  return decode_lanewise(decoder, find, type);
}

Action decode_fns(Decoder& decoder) {
  type32(decoder);
  const auto find = [](u32 mask, u32 base, int32_t offset) -> u64 {
    int64_t remaining = std::max<int64_t>(std::abs(int64_t{offset}), 1);
    for (u32 position = base; position < 32; position += offset > 0 ? 1 : -1) {
      remaining -= (mask >> position) & 1;
      if (remaining == 0) return position;
      if (offset == 0) break;
    }
    return ~u64{0};
  };
  return decode_lanewise(decoder, find, kU32, kU32, kU32);
}

Action decode_szext(Decoder& decoder) {
  const auto extend = [is_signed = type32(decoder).is_signed(), limit = decode_count_limit(decoder)](
                          u64 a, u32 length) { return extend_field(a, limit(length), is_signed); };
  return decode_lanewise(decoder, extend, kU32, kU32);
}

Action decode_bmsk(Decoder& decoder) {
  type32(decoder);
  const auto make = [limit = decode_count_limit(decoder)](u32 position, u32 length) {
    return low_bits(limit(length)) << limit(position);
  };
  return decode_lanewise(decoder, make, kU32, kU32);
}

// `function` takes the value, cut to its width, and that width.
template <u64 (*function)(u64, int)>
Action decode_unary(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  return decode_lanewise(decoder, [mask = type.mask(), type](u64 a) { return function(a & mask, type.bits); }, type);
}

u64 complement(u64 value, int /*bits*/) { return ~value; }
u64 is_zero(u64 value, int /*bits*/) { return value == 0 ? 1 : 0; }
u64 count_ones(u64 value, int /*bits*/) { return std::popcount(value); }
u64 leading_zeros(u64 value, int bits) { return bits - std::bit_width(value); }

u64 reverse(u64 value, int bits) {
  u64 result = 0;
  for (int i = 0; i < bits; ++i) result = result << 1 | ((value >> i) & 1);
  return result;
}

}  // namespace

void add_bit_operations(InstructionTable& table) {
  table.add("and", decode_logic<std::bit_and<u64>>);
  table.add("or", decode_logic<std::bit_or<u64>>);
  table.add("xor", decode_logic<std::bit_xor<u64>>);
  table.add("not", decode_unary<complement>);
  table.add("cnot", decode_unary<is_zero>);
  table.add("popc", decode_unary<count_ones>);
  table.add("clz", decode_unary<leading_zeros>);
  table.add("brev", decode_unary<reverse>);
  table.add("lop3", decode_lop3);
  table.add("shl", decode_shl);
  table.add("shr", decode_shr);
  table.add("shf", decode_shf);
  table.add("prmt", decode_prmt);
  table.add("bfe", decode_bfe);
  table.add("bfi", decode_bfi);
  table.add("bfind", decode_bfind);
  table.add("fns", decode_fns);
  table.add("szext", decode_szext);
  table.add("bmsk", decode_bmsk);
}

}  // namespace tilepp::sim
