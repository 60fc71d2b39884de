// Comparison and selection.
#include "sim/instructions/float_format.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/table.h"

namespace tilepp::sim {
namespace {

// A comparison is the set of outcomes for which it holds.
enum Outcome : unsigned { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
uint64_t holds(unsigned outcomes, T a, T b) {
  const unsigned ordered = (a < b ? kLess : 0U) | (a == b ? kEqual : 0U) | (a > b ? kGreater : 0U);
  return (outcomes & (ordered != 0 ? ordered : kUnordered)) != 0 ? 1 : 0;
}

unsigned decode_outcomes(Decoder& decoder) {
  constexpr unsigned kUnsigned[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  if (const int index = decoder.take_one({"lo", "ls", "hi", "hs"}); index >= 0) return kUnsigned[index];
  // In the order of their sets, as numbers.
  return 1 + decoder.require_one(
                 {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
}

// The `a, b{, c}` of set and setp.
class Comparison {
 public:
  Comparison(Decoder& decoder, Type type)
      : type_(type), outcomes_(decode_outcomes(decoder)), a_(decoder.source(type)), b_(decoder.source(type)) {
    if (type.is_floating()) format_.emplace(type, FloatFormat::Options{.flushes = decoder.take("ftz")});
    if (!type.is_floating() && type.bits == 64) decoder.instruction().tally = &Counters::int64_compares;
    combine_ = decoder.take_one({"and", "or", "xor"});
    if (combine_ >= 0) c_ = decoder.predicate();
  }

  // Result 1 is about the upper halves of a packed type, and is the opposite of result 0 for the others.
  Lanes evaluate(const Warp& warp, int result) const {
    const Lanes& a = warp.read(a_);
    const Lanes& b = warp.read(b_);
    const int shift = type_.count == 2 ? result * type_.bits : 0;
    const unsigned outcomes = type_.count == 1 && result == 1 ? ~outcomes_ : outcomes_;
    Lanes values;
    if (format_) {
      for (int i = 0; i < kLanes; ++i)
        values[i] = holds(outcomes, format_->decode(a[i] >> shift), format_->decode(b[i] >> shift));
    } else {
      const Extend extend(type_);
      for (int i = 0; i < kLanes; ++i) values[i] = holds(outcomes, extend.rank(a[i]), extend.rank(b[i]));
    }
    if (combine_ < 0) return values;
    const Mask others = warp.test(c_);
    for (int i = 0; i < kLanes; ++i) {
      const uint64_t other = (others >> i) & 1;
      values[i] = combine_ == 0 ? values[i] & other : combine_ == 1 ? values[i] | other : values[i] ^ other;
    }
    return values;
  }

 private:
  Type type_;
  unsigned outcomes_;
  Register a_;
  Register b_;
  std::optional<FloatFormat> format_;
  int combine_ = -1;
  Predicate c_;
};

Action decode_setp(Decoder& decoder) {
  const auto destinations = decoder.destination_pair({Type::predicate, 1});
  return [destinations, comparison = Comparison(decoder, decoder.type())](Warp& warp, Mask mask) {
    const Lanes first = comparison.evaluate(warp, 0);
    if (destinations.second) warp.write(*destinations.second, comparison.evaluate(warp, 1), mask);
    warp.write(destinations.first, first, mask);
  };
}

Action decode_set(Decoder& decoder) {
  const Type result_type = decoder.type();
  const Type type = decoder.type();
  const Register destination = decoder.destination(result_type);
  const uint64_t truth = result_type.is_floating() ? FloatFormat(result_type).encode(1)
                         : type.count == 2         ? 0xffff
                                                   : result_type.mask();
  return [=, comparison = Comparison(decoder, type)](Warp& warp, Mask mask) {
    const Lanes low = comparison.evaluate(warp, 0);
    const Lanes high = type.count == 2 ? comparison.evaluate(warp, 1) : Lanes{};
    for (const int lane : LanesOf(mask)) warp.lanes(destination)[lane] = truth * (low[lane] | high[lane] << 16);
  };
}

Action decode_selp(Decoder& decoder) {
  const Type type = decoder.type();
  const Register destination = decoder.destination(type);
  Register a = decoder.source(type);
  Register b = decoder.source(type);
  const Predicate condition = decoder.predicate();
  if (condition.negated) std::swap(a, b);
  return lanewise(
      destination, [](uint64_t x, uint64_t y, uint64_t p) { return y ^ ((x ^ y) & -(p & 1)); }, a, b, condition.value);
}

Action decode_slct(Decoder& decoder) {
  const Type type = decoder.type();
  const Type tested = decoder.type();
  const FloatFormat format({Type::f32, 32}, {.flushes = decoder.take("ftz")});
  const auto select = [=](uint64_t a, uint64_t b, uint64_t c) {
    return (tested.is_floating() ? format.decode(c) >= 0 : static_cast<int32_t>(c) >= 0) ? a : b;
  };
  return decode_lanewise(decoder, select, type, type, tested);
}

}  // namespace

void add_comparisons(InstructionTable& table) {
  table.add("setp", decode_setp);
  table.add("set", decode_set);
  table.add("selp", decode_selp);
  table.add("slct", decode_slct);
}

}  // namespace tilepp::sim
