#include <cmath>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

class CopyOfDtype : public testing::TestWithParam<DType> {};

/// Values around the edges of every dtype, and some that would be wrong if they were rounded twice.
Array awkward_values(DType dtype) {
  std::vector<Real> values = {0,
                              1,
                              2,
                              3,
                              17,
                              19,
                              127,
                              128,
                              255,
                              256,
                              448,
                              465,
                              2049,
                              2051,
                              32768,
                              57344,
                              61440,
                              65504,
                              65519,
                              65520,
                              65536,
                              16777217,
                              0x1p31L - 1,
                              0x1p31L,
                              0x1p32L - 1,
                              0x1p32L,
                              0x1p53L + 1,
                              0x1p63L - 1,
                              0x1p63L,
                              0x1p64L - 1,
                              0x1p30L + 0x1p22L + 1,
                              0x1p60L + 0x1p52L + 1,
                              0x1p60L + 0x1p36L + 1};
  if (is_float(dtype))
    values.insert(values.end(), {0.3L,
                                 0.5L,
                                 1.5L,
                                 2.5L,
                                 0.999L,
                                 0x1p-7L,
                                 0x1p-10L,
                                 0x3p-10L,
                                 0x1p-17L,
                                 0x1p-24L,
                                 0x1p-25L,
                                 0x3p-25L,
                                 0x1p-133L,
                                 0x1p-149L,
                                 1e-300L,
                                 3.4e38L,
                                 1e300L,
                                 inf,
                                 not_a_number,
                                 1 + 0x1p-3L + 0x1p-40L,
                                 1 + 0x1p-4L + 0x1p-40L,
                                 1 + 0x1p-8L + 0x1p-40L,
                                 1 + 0x1p-11L + 0x1p-40L,
                                 1 + 0x1p-4L + 0x1p-20L});
  for (size_t i = 0, count = values.size(); i < count; ++i)
    values.push_back(values[i] == 0 && !is_float(dtype) ? 0 : -values[i]);
  return array_of(dtype, values);
}

TEST_P(CopyOfDtype, ConvertsToEveryDtype) {
  const Array values = awkward_values(GetParam());
  TestProgram T;
  const Region x = T.given(values);
  for (const DType to : all_dtypes) {
    const Tolerance exact{.signed_zeros = is_float(GetParam()) && is_float(to)};
    const Region y = T.expecting(converted(values, to), name_of(to), exact);
    T.add_step([&T, x, y] { T.copy(x, y); });
  }
  T.check(GetParam() == f32 || GetParam() == f8e4m3 || GetParam() == bf16 ? thorough : RunOptions{});
}

TEST_P(CopyOfDtype, MovesThroughEveryMemory) {
  const DType dtype = GetParam();
  const Array values = whole_numbers({6, 96}, dtype, 0, dtype == boolean ? 1 : 100);
  TestProgram T({.threads = 64});
  const Region x = T.given(values);
  const Region y = T.expecting(tabulate({96, 6}, dtype, [&](const Index& i) { return values.at({i[1], i[0]}); }));
  const Region padded =
      T.expecting(tabulate({112}, dtype, [&](const Index& i) { return i[0] < 96 ? values[96 + i[0]] : 1; }));
  const Region widened = T.expecting(converted(values, f32));
  const Region cast = T.expecting(values);
  T.add_step([&] {
    const Region tile = T.staged(T.staged(x, Memory::fragment), Memory::shared);
    T.copy(T.transposed(tile), y);
    T.copy(x(1, 0), padded, {.fill = 1});
    T.copy(tile, widened);
    for (auto [i, j] : T.Parallel(6, 96)) cast(i, j) = T.cast(tile(i, j), f64);
  });
  T.check(size_of(dtype) == 2 || dtype == u8 ? thorough : RunOptions{});
}

INSTANTIATE_TEST_SUITE_P(, CopyOfDtype, testing::ValuesIn(all_dtypes), by_name);

TEST(Copy, ConvertsEveryHalf) {
  const Array halves = tabulate({65536}, f16, [](const Index& i) {
    const int exponent = i[0] >> 10 & 31;
    const Real fraction = i[0] & 1023;
    const Real magnitude = exponent == 31  ? (fraction == 0 ? inf : not_a_number)
                           : exponent == 0 ? std::ldexp(fraction, -24)
                                           : std::ldexp(1024 + fraction, exponent - 25);
    return i[0] >> 15 ? -magnitude : magnitude;
  });
  TestProgram T({.threads = 1024});
  const Region bits = T.given(counting({65536}, u16));
  for (const DType to : {f8e4m3, f8e5m2, bf16, i8}) {
    const Region y = T.expecting(converted(halves, to), name_of(to));
    T.add_step([&T, bits, y] { T.copy(T.view(bits, {65536}, f16), y); });
  }
  T.check();
}

TEST(Copy, ViewsBytesAsOtherDtypes) {
  const Array words = whole_numbers({8, 32}, u32, 0, 0xFFFFFFFF);
  const auto bytes_at = [&](index_t first, int count) {
    uint64_t value = 0;
    for (index_t at = first + count - 1; at >= first; --at)
      value = value << 8 | (static_cast<uint32_t>(words[at / 4]) >> 8 * (at % 4) & 0xFF);
    return static_cast<Real>(value);
  };
  for (const Memory memory : all_memories) {
    TestProgram T;
    const Region x = T.given(words);
    for (const DType dtype : {u8, i16, i32, u64}) {
      const int size = size_of(dtype);
      const Array pieces =
          tabulate({4, 256 / size}, dtype, [&](const Index& i) { return bytes_at(i[0] * 256 + i[1] * size, size); });
      const Region split = T.expecting(pieces, to_string(memory) + "_split");
      const Region joined = T.expecting(words, to_string(memory) + "_joined");
      T.add_step([=, &T] {
        T.copy(T.view(T.staged(x, memory), pieces.shape, dtype), split);
        T.produce(joined, memory, [&](const Region& tile) { T.copy(split, T.view(tile, pieces.shape, dtype)); });
      });
    }
    T.check(memory == Memory::global ? thorough : RunOptions{});
  }
}

TEST(Copy, OverlapsAsIfThroughATemporary) {
  const index_t size = 3000;
  const Array line = counting({size}, i32);
  const Array square = counting({40, 40}, i32);
  for (const Memory memory : all_memories) {
    TestProgram T({.threads = 96});
    const Expr one = T.unknown(1);
    const auto moved = [&](const char* name, index_t (*source)(index_t)) {
      return T.changing(line, tabulate({size}, i32, [&](const Index& i) { return source(i[0]); }),
                        to_string(memory) + name);
    };
    const Region right = moved("_right", [](index_t i) { return i == 0 ? 0 : i - 1; });
    const Region left = moved("_left", [](index_t i) { return i < size - 4 ? i + 4 : i; });
    const Region flipped = moved("_flipped", [](index_t i) { return size - 1 - i; });
    const Region turned = T.changing(square, tabulate({40, 40}, i32, [](const Index& i) { return i[1] * 40 + i[0]; }));
    T.add_step([&] {
      T.modify(right, memory, [&](const Region& a) { T.copy(a(slice(0, size - 1)), a(slice(1, size - 1))); });
      T.modify(left, memory, [&](const Region& a) { T.copy(a(slice(4 * one, size - 4)), a(slice(0, size - 4))); });
      T.modify(flipped, memory, [&](const Region& a) { T.copy(a(slice(size - 1, size, -1)), a); });
      T.modify(turned, memory, [&](const Region& a) { T.copy(T.transposed(a), a); });
    });
    T.check();
  }
}

TEST(Copy, OverlapsInALongLineOfRunTimeSize) {
  const index_t size = 100'000;
  for (const index_t shift : {3, -3}) {
    TestProgram T({.threads = 256});
    const Expr n = T.dynamic("n");
    const Expr by = T.unknown(shift);
    const auto answer = [&](const Index& i) { return i[0] - shift >= 0 && i[0] - shift < size ? i[0] - shift : i[0]; };
    const Region y = T.changing(counting({size}, i32), tabulate({size}, i32, answer), "y", {n});
    T.add_step([&] { T.copy(y, y(slice(by, n))); });
    T.check();
  }
}

TEST(Copy, OverlapsInRegionsOfRunTimeSizeThatAreNoShift) {
  Builder T("transpose_in_place");
  const Expr n = T.dynamic("n");
  const Region y = T.inout("y", {n, n}, i32);
  for (auto block : T.Kernel(1)) T.copy(T.transposed(y), y);
  Runner runner(T.finish());
  const Array values = counting({70, 70}, i32);
  runner.check({inout(values, tabulate({70, 70}, i32, [&](const Index& i) { return values.at({i[1], i[0]}); }))});

  if (on_gpu()) return;  // A failed check spoils the process there.
  Builder U("too_large");
  const Expr m = U.dynamic("m");
  const Region z = U.inout("z", {m, m}, i32);
  const int line = __LINE__ + 1;
  for (auto block : U.Kernel(1)) U.copy(U.transposed(z), z);
  const Array large = counting({200, 200}, i32);
  Runner(U.finish(), {.reference = false})
      .check_error({inout(large, large)}, line, {"'z' overlap", "40000", "T.alloc_global"});
}

TEST(Copy, StartsAtAnElement) {
  const Array values = counting({3, 6, 30}, f32, 1);
  const auto corner = [&](const Index& i) { return i[0] < 4 && i[1] < 26 ? values.at({1, i[0] + 2, i[1] + 4}) : -1; };
  const auto placed = [&](const Index& i) { return i[0] >= 3 ? corner({i[0] - 3, i[1]}) : 0; };
  TestProgram T;
  const Region x = T.given(values);
  const Region y = T.expecting(tabulate({8, 32}, f32, corner));
  const Region z = T.changing(filled({9, 31}, f32, 0), tabulate({9, 31}, f32, placed));
  T.add_step([&] {
    T.copy(x(1, 2, 4), y, {.fill = -1});
    T.copy(T.staged(y, Memory::shared), z(3, 0));
  });
  T.check(thorough);
}

TEST(Copy, TakesRankZero) {
  TestProgram T;
  const Region x = T.given(filled({}, f32, 2.5));
  for (const Memory memory : all_memories) {
    const Region y = T.expecting(filled({}, f64, 3.5), to_string(memory));
    T.add_step([=, &T] {
      T.produce(y, memory, [&](const Region& tile) {
        T.copy(T.staged(x, rotated(memory)), tile);
        tile() += 1;
      });
    });
  }
  T.check();
}

TEST(Copy, FillsWithAValueReadFromTheSameRegion) {
  TestProgram T;
  for (const Memory memory : all_memories) {
    const Region y = T.changing(counting({5000}, i16), filled({5000}, i16, 8), to_string(memory));
    T.add_step([=, &T] { T.modify(y, memory, [&](const Region& tile) { T.fill(tile, tile(7) + 1); }); });
  }
  T.check();
}

TEST(Copy, FollowsDeclaredStrides) {
  Builder T("strided");
  const Expr rows = T.dynamic("rows");
  const Expr pitch = T.dynamic("pitch");
  const Region x = T.input("x", {2, rows, 64}, f32, {.strided = true});
  const Region y = T.output("y", {rows, 64}, f32, {.strides = {pitch, 1}});
  const Region z = T.output("z", {rows, 64}, f32, {.strides = {72, 1}});
  for (auto block : T.Kernel(T.ceildiv(rows, 4))) {
    const Region held = T.alloc_fragment({4, 64}, f32);
    T.copy(x(1, block * 4, 0), held);
    T.copy(held, y(block * 4, 0));
    T.cumsum(held, z(slice(block * 4, 4), all), {.dim = 1});
  }
  Runner runner(T.finish(), thorough);
  const Array values = whole_numbers({2, 7, 64}, f32);
  const Array second = tabulate({7, 64}, f32, [&](const Index& i) { return values.at({1, i[0], i[1]}); });
  for (const index_t stride : {64, 80, 67})
    runner.check({{.before = values, .strides = {stride * 8, stride, 1}},
                  {.after = second, .strides = {stride + 4, 1}},
                  {.after = scanned(second, f32, sum(), {1}), .strides = {72, 1}}});
}

}  // namespace
}  // namespace tilepp::test
