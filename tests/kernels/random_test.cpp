// T.random, and the floats made from it.

#include <cmath>
#include <numbers>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

std::array<uint32_t, 4> philox(uint64_t seed, uint64_t counter) {
  std::array<uint64_t, 4> x = {counter & UINT32_MAX, counter >> 32, 0, 0};
  auto low = static_cast<uint32_t>(seed);
  auto high = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round, low += 0x9E3779B9, high += 0xBB67AE85) {
    const uint64_t first = x[0] * 0xD2511F53;
    const uint64_t second = x[2] * 0xCD9E8D57;
    x = {second >> 32 ^ x[1] ^ low, second & UINT32_MAX, first >> 32 ^ x[3] ^ high, first & UINT32_MAX};
  }
  return {static_cast<uint32_t>(x[0]), static_cast<uint32_t>(x[1]), static_cast<uint32_t>(x[2]),
          static_cast<uint32_t>(x[3])};
}

TEST(Random, IsPhiloxWithUniformAndNormalFloatsOnTop) {
  // The answer that Random123 publishes.
  ASSERT_EQ(philox(0, 0), (std::array<uint32_t, 4>{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  constexpr uint64_t seed = 0x7EDCBA9876543211;
  constexpr index_t first = UINT32_MAX - 1000;
  const Shape shape = {4096, 4};
  const auto word = [&](index_t row, index_t column) { return philox(seed, first + row)[column]; };
  const Array normal = tabulate(shape, f32, [&](const Index& at) {
    const Real radius = std::sqrt(-2 * std::log((static_cast<float>(word(at[0], at[1] & 2)) + 1.0F) * 0x1p-32L));
    const uint32_t turn = word(at[0], at[1] | 1);
    const Real angle = ((turn >> 8) + 0.5L) * 0x1p-25L * std::numbers::pi_v<Real>;
    return at[1] % 2 == 0 ? radius * std::cos(angle) * ((turn & 1) != 0 ? -1 : 1)
                          : radius * std::sin(angle) * ((turn & 2) != 0 ? -1 : 1);
  });
  Real mean = 0;
  Real square = 0;
  for (const Real value : normal.values) mean += value / 16'384, square += value * value / 16'384;
  EXPECT_NEAR(static_cast<double>(mean), 0, 0.03);
  EXPECT_NEAR(static_cast<double>(square), 1, 0.04);

  TestProgram T;
  const Expr key = T.unknown(seed, u64);
  const Region bits = T.expecting(tabulate(shape, u32, [&](const Index& at) { return word(at[0], at[1]); }));
  const Region uniform =
      T.expecting(tabulate(shape, f32, [&](const Index& at) { return (word(at[0], at[1]) >> 8) * 0x1p-24L; }));
  const Region gaussian = T.expecting(normal, "normal", {.absolute = 3e-6});
  T.fill(T.expecting(array_of(u32, {static_cast<Real>(philox(seed, 3)[2])})), T.random(key, 3)[2]);
  for (auto block : T.Kernel(8)) {
    for (auto i : T.Parallel(512)) {
      const Expr row = block * 512 + i;
      for (const auto& [to, numbers] : {std::pair(bits, T.random(key, first + row)),
                                        {uniform, T.random_uniform(key, first + row)},
                                        {gaussian, T.random_normal(key, first + row)}})
        for (int j = 0; j < 4; ++j) to(row, j) = numbers[j];
    }
  }
  T.check();
}

}  // namespace
}  // namespace tilepp::test
