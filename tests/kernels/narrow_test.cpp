// The storage-only dtypes: f4e2m1, f8e8m0, i4 and u4.

#include <gmock/gmock.h>
#include <tilepp/export.h>

#include <algorithm>
#include <cmath>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

constexpr DType storage_only_dtypes[] = {f4e2m1, f8e8m0, i4, u4};

/// As the OCP's microscaling specification lists them.
Real value_of_code(DType dtype, index_t code) {
  constexpr Real float4[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  if (dtype == f4e2m1) return code < 8 ? float4[code] : -float4[code - 8];
  if (dtype == f8e8m0) return code == 255 ? not_a_number : std::ldexp(1.0L, static_cast<int>(code) - 127);
  return dtype == i4 && code >= 8 ? code - 16 : code;
}

Array random_codes(const Shape& shape, DType dtype, unsigned seed = 0) {
  const Array codes =
      dtype == f8e8m0 ? whole_numbers(shape, i32, 124, 130, seed) : whole_numbers(shape, i32, 0, 15, seed);
  return mapped(codes, dtype, [&](Real code) { return value_of_code(dtype, static_cast<index_t>(code)); });
}

Array window_of(const Array& array, const Index& start, const Shape& shape, Real outside = 0) {
  return tabulate(shape, array.dtype, [&](const Index& at) {
    const Index index = {start[0] + at[0], start[1] + at[1]};
    return array.contains(index) ? array.at(index) : outside;
  });
}

Array with_part(Array array, const Index& start, const Array& part) {
  for_each_index(part.shape, [&](const Index& at) {
    if (const Index index = {start[0] + at[0], start[1] + at[1]}; array.contains(index)) array.at(index) = part.at(at);
  });
  return array;
}

class StorageOnly : public testing::TestWithParam<DType> {};

TEST_P(StorageOnly, EveryCodeHasItsValueBothWays) {
  const DType dtype = GetParam();
  const index_t count = index_t{1} << width_in_bits(dtype);
  const Array values = tabulate({count}, f64, [&](const Index& i) { return value_of_code(dtype, i[0]); });
  const Array bytes = is_packed(dtype)
                          ? tabulate({8}, u8, [](const Index& i) { return 2 * i[0] + 16 * (2 * i[0] + 1); })
                          : counting({count}, u8);
  TestProgram T;
  const Region codes = T.view(T.given(bytes), {count}, dtype);
  for (const DType wide : {f32, bf16, f16, i32}) {
    const Region y = T.expecting(converted(values, wide), "decoded", {.signed_zeros = is_float(wide)});
    T.add_step([&, y] { T.copy(codes, y); });
  }
  const Region wide = T.given(converted(values, f32));
  const Region encoded = T.view(T.expecting(bytes, "encoded"), {count}, dtype);
  T.add_step([&] { T.copy(wide, encoded); });
  T.check({.other_archs = {"sm_80", "sm_100a"}});
}

TEST_P(StorageOnly, RoundsAndSaturates) {
  std::vector<Real> cases = {not_a_number, inf, 0, 1e-45L, 0x1p-127L, 0x1.8p-127L, 0x1.7p-127L,
                             0x1.8p127L,   7.9, 8, 15.5,   17,        300};
  for (const Real tie : {0.25, 0.75, 1.25, 1.5, 1.75, 2.5, 3.0, 3.5, 5.0, 0x1.8p40})
    for (const Real nudge : {0.0L, 0x1p-23L, -0x1p-23L, 0x1p-40L, -0x1p-40L}) cases.push_back(tie * (1 + nudge));
  for (size_t i = cases.size(); i-- > 0;) cases.push_back(-cases[i]);
  TestProgram T;
  for (const Array& values : {array_of(f32, cases), array_of(f64, cases), counting({64}, i32, -32),
                              array_of(i64, {0x1.8p40L - 1, 0x1.8p40L, -5, 0x1p62L})}) {
    const Region x = T.given(values);
    const Region y = T.expecting(converted(values, GetParam()), "y", {.signed_zeros = is_float(GetParam())});
    T.add_step([&T, x, y] { T.copy(x, y); });
  }
  T.check({.other_archs = {"sm_120a"}});
}

TEST_P(StorageOnly, CopiesWithOddExtentsAndStarts) {
  const DType dtype = GetParam();
  const Real least = value_of_code(dtype, 0);
  TestProgram T;
  Memory memory = Memory::shared;
  for (const index_t columns : {12, 11}) {
    for (const auto& [start, width] : {std::pair<index_t, index_t>(4, 10), {3, 6}, {-2, 5}}) {
      const Array source = random_codes({3, columns}, dtype, 1);
      const Array old = random_codes({4, columns}, dtype, 2);
      const Real fill = start == 4 ? least : 2;
      const Region x = T.given(source);
      const Region y = T.changing(old, with_part(old, {1, start + 2}, window_of(source, {1, start}, {3, width}, fill)));
      const bool is_shared = (memory = rotated(memory)) != Memory::fragment;
      T.add_step([=, &T, from = start, length = width] {
        const Region tile = is_shared ? T.alloc_shared({3, length}, dtype) : T.alloc_fragment({3, length}, dtype);
        T.copy(x(1, from), tile, {.fill = static_cast<double>(fill)});
        T.copy(tile, y(1, from + 2));
      });
    }
  }
  T.check(thorough);
}

TEST_P(StorageOnly, WorksInWholeDeviceOperations) {
  const DType dtype = GetParam();
  const DType total = is_float(dtype) ? f32 : i32;
  const Array values = random_codes({5, 9}, dtype);
  Array sorted = values;
  for (auto row = sorted.values.begin(); row != sorted.values.end(); row += 9) std::stable_sort(row, row + 9);
  TestProgram T;
  const Region x = T.given(values);
  T.copy(T.transposed(x),
         T.expecting(tabulate({9, 5}, dtype, [&](const Index& i) { return values.at({i[1], i[0]}); })));
  T.reduce_min(x(all, slice(3, 20)), T.expecting(reduced(window_of(values, {0, 3}, {5, 6}), total, minimum(total), 1)));
  T.sort(x, T.expecting(sorted));
  const Region last = T.expecting(filled({7}, dtype, values.at({4, 7})));
  T.fill(last, T.read(x(4, 7)));
  T.check();
}

INSTANTIATE_TEST_SUITE_P(, StorageOnly, testing::ValuesIn(storage_only_dtypes), by_name);

TEST(Nibbles, OfOneByteComeFromDifferentThreadsAndBlocks) {
  const Array values = random_codes({3, 43}, i4);
  TestProgram T;
  const Region x = T.given(values);
  const Region by_blocks = T.expecting(values, "by_blocks");
  const Region by_threads = T.expecting(values, "by_threads");
  for (auto [j, i] : T.Kernel(43, 3, {.threads = 32})) by_blocks(i, j) = x(i, j);
  for (auto block : T.Kernel(1)) {
    const Region tile = T.alloc_shared({3, 43}, i4);
    T.fill(tile, -1);
    for (auto t : T.Threads()) tile(t * 37 % 129 / 43, t * 37 % 129 % 43) = x(t * 37 % 129 / 43, t * 37 % 129 % 43);
    tile(2, 6) = x(2, 6);  // The one that 128 threads leave out.
    for (auto [i, j] : T.Parallel(3, 43)) by_threads(i, j) = tile(i, j);
  }
  T.check({.thorough = true, .seeds = 3});
}

TEST(Nibbles, RaceOnlyOnTheSameElement) {
  TestProgram T;
  const Region y = T.expecting(filled({8}, u4, 0));
  const int line = __LINE__ + 1;
  for (auto block : T.Kernel(16)) y(block / 2) = block;
  T.check_error(line, {"race on element [0] of `y`"}, {.compiled = false});
}

TEST(Nibbles, LeaveInWholeBytesWhereTheRowsAreEvenAtLaunch) {
  Builder T("doubled");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {6, columns}, f4e2m1);
  const Region y = T.output("y", {6, columns}, f4e2m1);
  for (auto block : T.Kernel(T.ceildiv(columns, 256))) {
    const Region tile = T.alloc_shared({8, 256}, f4e2m1);
    const Region held = T.alloc_fragment({8, 256}, f32);
    T.copy(x(0, block * 256), tile);
    for (auto [i, j] : T.Parallel(8, 256)) held(i, j) = tile(i, j) * 2;
    T.copy(held, y(0, block * 256));
  }
  Runner runner(T.finish());
  for (const index_t width : {288, 290, 289}) {
    const Array values = random_codes({6, width}, f4e2m1);
    runner.check({in(values), out(mapped(values, f4e2m1, [](Real value) { return 2 * value; }))});
  }
  if (runner.counts().empty()) return;
  const LaunchReport& aligned = runner.counts()[0];
  EXPECT_EQ(aligned.atomics + aligned.global_stores_by_width[0], 0U);
  EXPECT_EQ(runner.counts()[1].atomics, 0U);
}

TEST(Nibbles, AreGatheredAsBytesAheadOfTheirUse) {
  const Array values = random_codes({40, 256}, f4e2m1);
  const Array rows = whole_numbers({32}, i32, -2, 41);
  TestProgram T;
  const Region x = T.given(values);
  const Region picked = T.given(rows);
  const Region y = T.expecting(tabulate({32, 256}, f32, [&](const Index& i) {
    const auto row = static_cast<index_t>(rows[i[0]]);
    return i[0] < 30 && 0 <= row && row < 40 ? values.at({row, i[1]}) : 0;
  }));
  for ([[maybe_unused]] auto block : T.Kernel(1)) {
    const Region tile = T.alloc_shared({32, 64}, f4e2m1);
    for (auto step : T.Pipelined(4)) {
      for (auto [i, j] : T.Parallel(32, 64))
        tile(i, j) = T.if_then_else(i < 30, x(picked(i), step * 64 + j), T.cast(0, f4e2m1));
      T.copy(tile, y(0, step * 64));
    }
  }
  for (const LaunchReport& launch : T.check_and_count()) EXPECT_GT(launch.async_read_bytes, 0U);
}

TEST(Nibbles, OfRowsThatMayBeOddGiveOneRemark) {
  Builder T("copied");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {64, columns}, u4);
  const Region y = T.output("y", {64, columns}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1)) {
    const Region tile = T.alloc_shared({64, 128}, u4);
    for (auto step : T.Pipelined(T.ceildiv(columns, 128))) {
      T.copy(x(0, step * 128), tile);
      T.copy(tile, y(0, step * 128));
    }
  }
  std::vector<Remark> remarks;
  emit(T.finish(), {.arch = "sm_80", .remarks = &remarks});
  ASSERT_EQ(remarks.size(), 1);
  EXPECT_THAT(remarks[0].message, testing::HasSubstr("has an odd length"));
}

TEST(Nibbles, AreUpdatedInPlaceAndMovedOverThemselves) {
  const Array values = random_codes({4, 16}, u4);
  const Array raised = mapped(values, u4, [](Real value) { return value + 3; });
  TestProgram T;
  const Region updated = T.changing(values, raised, "updated");
  const Region odd = T.changing(values, with_part(values, {0, 1}, window_of(values, {0, 0}, {4, 14})), "odd");
  const Region even = T.changing(values, with_part(values, {0, 2}, window_of(values, {0, 0}, {4, 14})), "even");
  const Region strided =
      T.changing(values, tabulate({4, 16}, u4, [&](const Index& i) { return i[1] % 3 == 0 ? 9 : values.at(i); }));
  for (auto block : T.Kernel(1)) {
    for (auto [j, i] : T.Parallel(16, 4)) updated(i, j) += 3;
    T.copy(odd(all, slice(0, 14)), odd(0, 1));
    T.copy(even(all, slice(0, 14)), even(0, 2));
    T.fill(strided(all, slice(0, 6, 3)), 9);
  }
  T.check(thorough);
}

TEST(Nibbles, AreViewedAsWordsAndBackInEveryMemory) {
  const Array values = random_codes({2, 16}, u4);
  const Array words = tabulate({4}, u32, [&](const Index& word) {
    Real bits = 0;
    for (index_t i = 8; i-- > 0;) bits = bits * 16 + values[word[0] * 8 + i];
    return bits;
  });
  TestProgram T;
  for (const Memory memory : all_memories) {
    const Region x = T.given(values);
    const Region packed = T.given(words);
    const Region as_words = T.expecting(words, "as_words");
    const Region as_signed = T.expecting(converted(converted(values, i4), i32), "as_signed");
    const Region repacked = T.expecting(words, "repacked");
    T.add_step([=, &T] {
      T.copy(T.view(T.staged(x, memory), {4}, u32), as_words);
      T.copy(T.view(T.staged(packed, memory), {2, 16}, i4), as_signed);
      T.produce(repacked, memory, [&](const Region& tile) {
        for (auto [i, j] : T.Parallel(2, 16)) T.view(tile, {2, 16}, u4)(i, 15 - j) = x(i, 15 - j);
      });
    });
  }
  const Region x = T.given(values);
  const Region by_thread = T.expecting(words, "by_thread");
  const Region by_block = T.expecting(words, "by_block");
  T.add_step([&] {
    for (auto word : T.Parallel(4)) {
      const Region own = T.alloc_local({8}, u4);
      for (auto i : T.Unroll(8)) own(i) = x(word / 2, word % 2 * 8 + i);
      by_thread(word) = T.view(own, {1}, u32)(0);
    }
    const Region all_own = T.alloc_local({2, 16}, u4);
    T.copy(T.staged(x, Memory::fragment), all_own);
    T.copy(T.view(all_own, {4}, u32), by_block);
  });
  T.check();
}

TEST(StorageOnlyScalars, PromoteInArithmeticAndPrintTheirValues) {
  TestProgram T;
  const Region floats = T.given(array_of(f4e2m1, {6, -1.5}));
  const Region integers = T.given(array_of(i4, {-8, 7}));
  const Region powers = T.given(array_of(f8e8m0, {0.25}));
  const Expr number = T.unknown(-27);
  EXPECT_EQ((floats(0) + floats(1)).dtype(), f32);
  EXPECT_EQ((-integers(0)).dtype(), i32);
  T.print("host {} {} {}", T.cast(number, i4), T.cast(number, f4e2m1), T.cast(number, f8e8m0));
  for (auto block : T.Kernel(1, {.threads = 32})) {
    Var wraps = T.alloc_var(i4, integers(1));
    wraps += 1;
    T.print("{} {} {} {}", floats(0) + floats(0), integers(0) * integers(0), powers(0) * 0.75, wraps);
    T.print("{} {} {}", T.reinterpret(floats(1), u4), T.reinterpret(integers(1), f4e2m1), powers(1) == 0x1p-127);
    T.print("{}", floats);
    for (auto t : T.Threads()) {
      const Expr theirs = T.shuffle_xor(floats(t), 1);
      T.If(t == 0, [&] { T.print("lane {}", theirs); });
    }
  }
  T.check_printed({"host 5 -6 32", "12 64 0.1875 -8", "11 6 true", "(0): 6", "(1): -1.5", "lane -1.5"});
}

TEST(StorageOnlySources, AreWidenedInAKernel) {
  const Array values = random_codes({16, 32}, i4);
  const Array floats = random_codes({16, 32}, f4e2m1);
  const auto gram = [](const Array& array, DType dtype) {
    return tabulate({16, 16}, dtype, [&](const Index& at) {
      Real total = 0;
      for (index_t k = 0; k < 32; ++k) total += array.at({at[0], k}) * array.at({at[1], k});
      return total;
    });
  };
  TestProgram T;
  const Region x = T.given(values);
  const Region f = T.given(floats);
  const Region sums = T.expecting(scanned(values, i32, sum(), {.axis = 1}), "sums");
  const Region highest = T.expecting(reduced(window_of(floats, {0, 29}, {16, 3}), f32, maximum(), 1), "highest");
  const Region added = T.changing(filled({16, 32}, i32, 0), converted(values, i32), "added");
  const Region products = T.expecting(gram(values, i32), "products");
  const Region float_products = T.expecting(gram(floats, f32), "float_products");
  for (auto block : T.Kernel(1)) {
    const Region tile = T.staged(x, Memory::shared);
    T.cumsum(tile, sums, {.dim = 1});
    T.reduce_max(f(all, slice(29, 8)), highest);
    T.atomic_add(added, x);
    T.gemm(tile, tile, products, {.transpose_b = true, .clear_accum = true});
    T.gemm(T.staged(f, Memory::fragment), f, float_products, {.transpose_b = true, .clear_accum = true});
  }
  T.check();
}

TEST(StorageOnlyMistakes, NameTheRemedy) {
  const auto expect_refusal = [](const char* words, const std::function<void(Builder&, const Region&)>& body) {
    Builder T("wrong");
    const Region x = T.inout("x", {4, 6}, i4);
    const auto compile = [&] {
      body(T, x);
      Device::open({.kind = DeviceKind::simulator}).compile(T.finish());
    };
    EXPECT_THAT(compile, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
  };
  const auto in_kernel = [&](const char* words, const std::function<void(Builder&, const Region&)>& body) {
    expect_refusal(words, [&](Builder& T, const Region& x) {
      for (auto block : T.Kernel(1)) body(T, x);
    });
  };
  expect_refusal("cannot be f8e8m0; make it f32", [](Builder& T, const Region&) { T.scalar("s", f8e8m0); });
  expect_refusal("a 4-bit tensor is dense",
                 [](Builder& T, const Region&) { T.input("y", {2, 2}, u4, {.strided = true}); });
  expect_refusal("use a destination of i32", [](Builder& T, const Region& x) { T.cumsum(x, {.dim = 1}); });
  expect_refusal("has 96 bits and the shape (3) has 48", [](Builder& T, const Region& x) { T.view(x, {3}, u16); });
  expect_refusal("a start or a length is 1", [](Builder& T, const Region& x) { T.view(x(0, slice(1, 4)), {2}, u8); });
  in_kernel("there are no atomics on `x`", [](Builder& T, const Region& x) { T.atomic_add(x(0, 0), 1); });
  in_kernel("the bits of a 4-bit value are a u4", [](Builder& T, const Region& x) { T.reinterpret(x(0, 0), u8); });
  in_kernel("copy the slice to a tile first",
            [](Builder& T, const Region& x) { T.sort(x(0, slice(0, 8)), T.alloc_shared({8}, i4)); });
  in_kernel("annotate a u8 tile", [](Builder& T, const Region&) {
    T.annotate_layout(T.alloc_shared({8}, i4), [](const Expr& i) { return 7 - i; });
  });
  in_kernel("no scalar of i4", [](Builder& T, const Region& x) {
    for (auto t : T.Threads()) T.ptx("// %0", {}, {x(0, 0)});
  });
}

TEST(PackedTensors, ShareBytesOnTheHostToo) {
  const Device device = Device::open({.kind = DeviceKind::simulator});
  const auto refuses = [](const char* words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); };
  const Tensor tensor = device.upload(std::vector{1, -2, 3, -4, 5, -6, 7, -8}, {4, 2}, i4);
  EXPECT_THAT(device.wrap(tensor.data(), {4}, u8).download<int>(), testing::ElementsAre(0xE1, 0xC3, 0xA5, 0x87));
  tensor.view({3}, {}, 2).write(std::vector{0, 1, 2}.data(), i32);
  tensor.view({1}, {}, 6).poison();
  EXPECT_THAT(tensor.download<int>(), testing::ElementsAre(1, -2, 0, 1, 2, -6, -1, -8));
  EXPECT_THAT(tensor.slice(0, 3, 1).download<float>(), testing::ElementsAre(-1, -8));
  EXPECT_THAT([&] { tensor.view({2}, {}, 3); }, refuses("use an even offset"));
  EXPECT_THAT([&] { tensor.slice(1, 0, 1); }, refuses("a tensor of i4 is dense"));
  EXPECT_THAT([&] { device.upload(std::vector{8}, {1}, i4); }, refuses("from -8 to 7"));
  EXPECT_THAT([&] { tensor.view({3}).copy_async(tensor.view({3}, {}, 4), nullptr); }, refuses("whole bytes"));

  Builder T("copy");
  const Region x = T.input("x", {4}, i4);
  T.copy(x, T.output("y", {4}, i4));
  const Module copy = device.compile(T.finish());
  copy(tensor.view({4}), tensor.view({4}, {}, 4));
  EXPECT_THAT(tensor.download<int>(), testing::ElementsAre(1, -2, 0, 1, 1, -2, 0, 1));
  EXPECT_THAT([&] { copy(tensor.view({4}), tensor.view({4}, {}, 2)); }, refuses("overlaps"));
}

}  // namespace
}  // namespace tilepp::test
