// cvt. Integer results are extended to 64 bits, because their register may be wider than their type.
#include <algorithm>

#include "sim/instructions/float_format.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/table.h"

namespace tilepp::sim {
namespace {

using u64 = uint64_t;

__int128_t value_of(u64 bits, Type type) {
  const u64 extended = Extend(type)(bits);
  return type.is_signed() ? __int128_t{static_cast<int64_t>(extended)} : __int128_t{extended};
}

u64 lowest(Type type) { return type.is_signed() ? -type.top_bit() : 0; }
u64 highest(Type type) { return type.is_signed() ? type.top_bit() - 1 : type.mask(); }

u64 clamp_to(Type type, __int128_t value) {
  return static_cast<u64>(std::clamp(value, value_of(lowest(type), type), value_of(highest(type), type)));
}

std::optional<Rounding> decode_integer_rounding(Decoder& decoder) {
  const int index = decoder.take_one({"rni", "rzi", "rmi", "rpi"});
  return index < 0 ? std::nullopt : std::optional(static_cast<Rounding>(index));
}

Action integer_to_integer(Decoder& decoder, Type to, Type from) {
  if (decoder.take("sat"))
    return decode_lanewise(decoder, [=](u64 a) { return clamp_to(to, value_of(a, from)); }, from);
  return decode_lanewise(decoder, [outer = Extend(to), inner = Extend(from)](u64 a) { return outer(inner(a)); }, from);
}

Action integer_to_float(Decoder& decoder, Type to, Type from) {
  const Rounding rounding = decode_rounding(decoder);
  const bool saturates = decoder.take("sat");
  decoder.ignore({"ftz"});
  if (to.kind == Type::f64 && !saturates) {
    const auto convert = [=, extend = Extend(from)](u64 a) {
      return bits_of(from.is_signed() ? static_cast<double>(static_cast<int64_t>(extend(a)))
                                      : static_cast<double>(extend(a)));
    };
    return with_rounding(rounding, decode_lanewise(decoder, convert, from));
  }
  const auto convert = [=, format = FloatFormat(to, {.rounding = rounding})](u64 a) {
    const __int128_t exact = value_of(a, from);
    double value = static_cast<double>(static_cast<int64_t>(exact));
    if (from.bits == 64) {
      value = static_cast<double>(exact);
      value = round_to_odd(value, static_cast<double>(exact - static_cast<__int128_t>(value)));
    }
    return format.encode(saturates ? saturate(value) : value);
  };
  return decode_lanewise(decoder, convert, from);
}

Action float_to_integer(Decoder& decoder, Type to, Type from) {
  const auto rounding = decode_integer_rounding(decoder);
  if (!rounding) Decoder::reject("a conversion to an integer needs .rni, .rzi, .rmi or .rpi");
  decoder.ignore({"sat"});
  const FloatFormat format(from, {.flushes = decoder.take("ftz")});
  const u64 for_nan = from.kind == Type::f64 || to.bits == 64 ? Extend(to)(to.top_bit()) : 0;
  const double limit = std::ldexp(1.0, to.is_signed() ? to.bits - 1 : to.bits);
  const auto convert = [=](u64 a) -> u64 {
    const double value = round_to_integer(format.decode(a), *rounding);
    if (std::isnan(value)) return for_nan;
    if (value >= limit) return highest(to);
    if (value <= (to.is_signed() ? -limit : 0)) return lowest(to);
    return to.is_signed() ? static_cast<int64_t>(value) : static_cast<u64>(value);
  };
  return decode_lanewise(decoder, convert, from);
}

Action float_to_float(Decoder& decoder, Type to, Type from) {
  const auto integer_rounding = decode_integer_rounding(decoder);
  const bool flushes = decoder.take("ftz");
  const bool saturates = decoder.take("sat");
  const bool rectifies = decoder.take("relu");
  const FloatFormat input(from, {.flushes = flushes && from.kind == Type::f32});
  const FloatFormat output(to, {decode_rounding(decoder), flushes && to.kind == Type::f32, decoder.take("satfinite")});
  const auto convert = [=](u64 a) {
    double value = input.decode(a);
    if (integer_rounding) value = round_to_integer(value, *integer_rounding);
    if (saturates) value = saturate(value);
    return output.encode(rectifies && value <= 0 ? 0 : value);
  };
  if (to.count == 1) return decode_lanewise(decoder, convert, from);
  const auto pack = [=](u64 high, u64 low) { return convert(high) << to.bits | convert(low); };
  if (from.count == 1) return decode_lanewise(decoder, pack, from, from);
  return decode_lanewise(decoder, [=](u64 a) { return pack(a >> from.bits, a); }, from);
}

Action decode_cvt(Decoder& decoder) {
  const Type to = decoder.type();
  const Type from = decoder.type();
  if (to.is_floating() && from.is_floating()) return float_to_float(decoder, to, from);
  if (to.count != 1 || from.count != 1 || to.bits > 64 || from.bits > 64)
    Decoder::reject("there is no such conversion");
  if (to.is_floating()) return integer_to_float(decoder, to, from);
  return from.is_floating() ? float_to_integer(decoder, to, from) : integer_to_integer(decoder, to, from);
}

Action decode_pack(Decoder& decoder) {
  const Type to = scalar_type(decoder);
  const Type from = type32(decoder);
  if (to.bits > 16) Decoder::reject("cvt.pack makes 8-bit or 16-bit values");
  const auto pack = [=](u64 high, u64 low, u64 rest = 0) {
    const auto narrow = [&](u64 a) { return clamp_to(to, value_of(a, from)) & to.mask(); };
    return (rest << to.bits | narrow(high)) << to.bits | narrow(low);
  };
  return decoder.take("b32") ? decode_lanewise(decoder, pack, from, from, kU32)
                             : decode_lanewise(decoder, pack, from, from);
}

}  // namespace

void add_conversions(InstructionTable& table) {
  table.add("cvt", decode_cvt);
  table.add("cvt.pack.sat", decode_pack);
}

}  // namespace tilepp::sim
