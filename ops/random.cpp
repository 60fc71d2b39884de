// Counter-based random numbers: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).

#include <tilepp/dsl.h>

#include <numbers>

#include "dsl/values.h"

namespace tilepp {
namespace {

/// For an angle from 0 to pi / 2, to within rounding. CUDA's own sine keeps a slow path for huge angles, in local
/// memory.
Expr sine_in_first_quadrant(Builder& T, const Expr& given) {
  const Expr angle = T.let(given, "angle");
  const Expr square = T.let(angle * angle, "square");
  Expr series = 1.0F;
  for (int n = 12; n > 0; n -= 2) series = T.fma(square * (-1.0F / static_cast<float>(n * (n + 1))), series, 1.0F);
  return angle * series;
}

}  // namespace

Tuple<4> Builder::random(const Operand& seed, const Operand& counter) {
  constexpr int rounds = 10;
  constexpr uint64_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
  constexpr uint32_t key_steps[] = {0x9E3779B9, 0xBB67AE85};
  const Location& where = seed.where;
  dsl::expect_integer(seed.value, "a seed", where);
  dsl::expect_integer(counter.value, "a counter", where);
  const auto named = [&](const Expr& value, const char* name) { return let({value, where}, name); };
  const Expr key = named(cast(seed, u64), "key");
  const Expr number = named(cast(counter, u64), "counter");
  Tuple<4> words = {cast(number, u32), cast(number >> 32, u32), 0U, 0U};
  for (uint32_t round = 0; round < rounds; ++round) {
    const Expr left = named(cast(words[0], u64) * multipliers[0], "left");
    const Expr right = named(cast(words[2], u64) * multipliers[1], "right");
    words = {cast(right >> 32, u32) ^ words[1] ^ (cast(key, u32) + round * key_steps[0]), cast(right, u32),
             cast(left >> 32, u32) ^ words[3] ^ (cast(key >> 32, u32) + round * key_steps[1]), cast(left, u32)};
  }
  return words;
}

Tuple<4> Builder::random_uniform(const Operand& seed, const Operand& counter) {
  Tuple<4> values = random(seed, counter);
  for (Expr& value : values) value = cast(value >> 8, f32) * 0x1p-24F;
  return values;
}

/// By Box and Muller's transform. Of an angle's word, two bits pick the quadrant.
Tuple<4> Builder::random_normal(const Operand& seed, const Operand& counter) {
  constexpr float unit = std::numbers::pi_v<float> * 0x1p-25F;
  Tuple<4> values = random(seed, counter);
  for (const size_t i : {0, 2}) {
    const Expr radius = let({sqrt(-2.0F * log((cast(values[i], f32) + 1.0F) * 0x1p-32F)), seed.where}, "radius");
    const Expr word = let({values[i + 1], seed.where}, "word");
    const Expr steps = cast(word >> 8, f32) + 0.5F;
    values[i] =
        if_then_else((word & 1) == 0, radius, -radius) * sine_in_first_quadrant(*this, (0x1p24F - steps) * unit);
    values[i + 1] = if_then_else((word & 2) == 0, radius, -radius) * sine_in_first_quadrant(*this, steps * unit);
  }
  return values;
}

}  // namespace tilepp
