// T.sort and T.topk.

#include <tilepp/export.h>

#include <algorithm>
#include <cmath>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

constexpr Tolerance same_bits{.signed_zeros = true};

struct Sorted {
  Array values;
  Array indices;
};

/// The first `kept` of each sorted line; by default all.
Sorted sorted(const Array& x, int axis, bool descending, index_t kept = -1, DType index_dtype = i32) {
  Shape shape = x.shape;
  if (kept >= 0) shape[axis] = kept;
  Sorted result{filled(shape, x.dtype, 0), filled(shape, index_dtype, 0)};
  Shape lines = shape;
  lines[axis] = 1;
  for_each_index(lines, [&](Index at) {
    std::vector<std::pair<Real, index_t>> line;
    for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) line.emplace_back(x.at(at), at[axis]);
    const auto is_below = [](Real a, Real b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
    std::ranges::sort(line, [&](const auto& a, const auto& b) {
      if (is_below(a.first, b.first)) return !descending;
      return is_below(b.first, a.first) ? descending : a.second < b.second;
    });
    for (at[axis] = 0; at[axis] < shape[axis]; ++at[axis])
      std::tie(result.values.at(at), result.indices.at(at)) = line[at[axis]];
  });
  return result;
}

/// Many ties, with the dtype's extremes, and for floats both zeros and NaN, all over.
Array awkward(const Shape& shape, DType dtype) {
  std::vector<Real> specials = {lowest_of(dtype), highest_of(dtype), 0};
  if (is_float(dtype)) specials.insert(specials.end(), {-0.0L, not_a_number, -not_a_number, inf, -inf, 1e-40L});
  const Array draws = whole_numbers(shape, i32, 0, 2000);
  return mapped(draws, dtype, [&](Real draw) {
    if (draw < std::ssize(specials) * 20) return specials[static_cast<size_t>(draw) / 20];
    if (is_float(dtype)) return (draw - 1000) / 7;
    return std::floor(lowest_of(dtype) + (highest_of(dtype) - lowest_of(dtype)) / 1999 * (draw - 2) + 0.3L);
  });
}

void add_sort(TestProgram& T, const Array& x, int axis = 0, bool descending = false, DType index_dtype = i32) {
  const Sorted answer = sorted(x, axis, descending, -1, index_dtype);
  const Region source = T.given(x);
  const Region values = T.expecting(answer.values, "values", same_bits);
  T.sort(source, values, T.expecting(answer.indices, "indices"), {.dim = axis, .descending = descending});
}

void add_top_k(TestProgram& T, const Array& x, index_t k, DType index_dtype = i32) {
  const Sorted answer = sorted(x, static_cast<int>(x.shape.size()) - 1, true, k, index_dtype);
  const Region source = T.given(x);
  const Region values = T.expecting(answer.values, "values", same_bits);
  T.topk(source, values, T.expecting(answer.indices, "indices"));
}

TEST(Sort, TakesRowsOfEveryLength) {
  Builder T("sort");
  const std::vector<Expr> shape = {T.dynamic("rows"), T.dynamic("columns")};
  const Region x = T.input("x", shape, f32);
  const Region values = T.output("values", shape, f32);
  T.sort(x, values, T.output("indices", shape, i32));
  Runner runner(T.finish());
  for (const Shape& size : std::vector<Shape>{{150, 1},
                                              {150, 7},
                                              {40, 31},
                                              {20, 63},
                                              {9, 101},
                                              {5, 255},
                                              {3, 257},
                                              {2, 513},
                                              {2, 1055},
                                              {2, 1057},
                                              {2, 4127},
                                              {1, 8223},
                                              {2, 8225},
                                              {1, 140'001},
                                              {0, 5},
                                              {5, 0}}) {
    SCOPED_TRACE(to_string(size));
    const Array given = awkward(size, f32);
    const Sorted answer = sorted(given, 1, false);
    runner.check({in(given), out(answer.values, same_bits), out(answer.indices)});
  }
}

TEST(Sort, OrdersEveryDtype) {
  TestProgram T;
  bool descending = false;
  for (const DType dtype : all_dtypes) add_sort(T, awkward({40, 8}, dtype), 1, descending = !descending);
  T.check();
}

TEST(Sort, TakesKeysOfEverySizeThroughAllDigits) {
  TestProgram T;
  add_sort(T, awkward({300}, i64));
  add_sort(T, awkward({9000}, i8), 0, true);
  add_sort(T, awkward({9000}, bf16), 0, false, i64);
  add_sort(T, awkward({9000}, f64), 0, true);
  T.check();
}

TEST(Sort, FillsABlocksTileWithEntriesOfEverySize) {
  TestProgram T;
  add_sort(T, awkward({2, 2080}, f64), 1);
  add_sort(T, awkward({8224}, i64), 0, true);
  add_sort(T, awkward({4128}, f16));
  for (const auto& [length, dtype] : {std::pair<index_t, DType>(1056, f32), {8224, u8}, {4128, i64}}) {
    const Array x = awkward({length}, dtype);
    const Sorted answer = sorted(x, 0, false, -1, i64);
    const Region keys = T.given(x);
    const Region loads = T.given(counting({length}, i64));
    const Region new_keys = T.expecting(answer.values, "keys", same_bits);
    T.sort(T.zip(keys, loads), T.zip(new_keys, T.expecting(answer.indices)));
  }
  T.check();
}

TEST(Sort, HasBankConflictsOnlyWhereItScattersEntries) {
  const auto conflicts_with = [](const Array& x) {
    TestProgram T;
    add_sort(T, x);
    uint64_t conflicts = 0;
    for (const LaunchReport& launch : T.check_and_count()) conflicts += launch.bank_conflicts;
    return conflicts;
  };
  EXPECT_EQ(conflicts_with(awkward({500}, f64)), 0);
  // The counters meet every digit, but no entry moves.
  for (const index_t length : {4000, 8000, 30'000})
    EXPECT_EQ(conflicts_with(sorted(whole_numbers({length}, u8, 0, 255), 0, false).values), 0) << length;
  // On 2 architectures, 4 passes scatter 2 words. The busiest of 32 random banks gets 3.5 on average.
  const Array x = whole_numbers({32'000}, u32, 0, UINT32_MAX);
  EXPECT_LT(conflicts_with(x), 2 * 4 * 2 * 3 * x.size() / 32);
}

TEST(Sort, TakesAnyAxisInEveryVariant) {
  TestProgram T;
  add_sort(T, awkward({2, 3, 20, 2, 2}, f16), 2, true, i64);
  add_sort(T, awkward({300, 3}, u32));
  T.check(thorough);
}

TEST(Sort, WorksInPlaceAndOnViews) {
  TestProgram T;
  const Array x = awkward({9000}, f32);
  const Sorted answer = sorted(x, 0, false);
  const Region both = T.changing(x, answer.values);
  T.sort(both, both, T.expecting(answer.indices));

  // Past its tensor, a slice holds zeros, which come last.
  const Region given = T.given(array_of(i32, {4, 9, -2, 9, 1}));
  const Region values = T.expecting(array_of(f32, {-2, 1, 4, 0}));
  T.sort(given(slice(0, 4, 2)), values, T.expecting(array_of(i32, {3, 0, 2, 1}))(slice(3, 4, -1)));
  T.check();
}

TEST(Sort, TakesKeysAloneOrWithPayloads) {
  TestProgram T;
  for (const auto& [length, dtype] : {std::pair<index_t, DType>(3000, u32), {20'000, i32}, {700, f32}}) {
    const Array x = awkward({length}, dtype);
    const Region source = T.given(x);
    T.sort(source, T.expecting(sorted(x, 0, true).values, "alone", same_bits), {.descending = true});
  }
  for (const index_t length : {900, 10'000}) {
    const Array x = awkward({length}, f16);
    const Sorted answer = sorted(x, 0, false);
    const Region keys = T.given(x);
    const Region wide = T.given(counting({length}, f64));
    const Region new_keys = T.expecting(answer.values, "keys", same_bits);
    const Region new_wide = T.expecting(converted(answer.indices, f64));
    if (length > 1000) {
      T.sort(T.zip(keys, wide), T.zip(new_keys, new_wide));
    } else {
      T.sort(T.zip(keys, wide, wide), T.zip(new_keys, new_wide, T.expecting(converted(answer.indices, i16))));
    }
  }
  T.check();
}

TEST(Sort, OfALongLineTakesALaunchForEachDigitAndTwoMore) {
  TestProgram T;
  const Array x = whole_numbers({30'000}, u32, 0, UINT32_MAX);
  const Region source = T.given(x);
  T.sort(source, T.expecting(sorted(x, 0, false).values));
  EXPECT_EQ(T.check_and_count().size(), 2 * 6);
}

/// Some of every class of the network and on both sides of its limits, and long ones of one, two and three tiles.
Array offsets_of_all_classes() {
  std::vector<Real> offsets = {0};
  for (const int length :
       {4097, 8, 9, 0, 16, 17, 1, 33, 100, 129, 256, 257, 512, 513, 3, 1024, 1025, 600, 2049, 15'500, 4096, 2, 8000, 5})
    offsets.push_back(offsets.back() + length);
  return array_of(i64, offsets);
}

/// The source has `unsorted` more elements after the last segment.
void add_segmented_sort(TestProgram& T, DType dtype, bool descending, bool with_indices, index_t unsorted = 0) {
  const Array offsets = offsets_of_all_classes();
  const Array x = awkward({static_cast<index_t>(offsets.values.back()) + unsorted}, dtype);
  Sorted answer{x, filled(x.shape, i32, 0)};
  for (index_t segment = 0; segment + 1 < offsets.size(); ++segment) {
    const auto start = static_cast<index_t>(offsets[segment]);
    const Shape shape = {static_cast<index_t>(offsets[segment + 1]) - start};
    const Sorted part = sorted(tabulate(shape, dtype, [&](const Index& i) { return x[start + i[0]]; }), 0, descending);
    for (index_t i = 0; i < shape[0]; ++i) {
      answer.values[start + i] = part.values[i];
      answer.indices[start + i] = part.indices[i] + static_cast<Real>(start);
    }
  }
  const Region source = T.given(x);
  const Region segments = T.segments(source, T.given(offsets));
  const Region values = unsorted > 0 ? T.changing(x, answer.values) : T.expecting(answer.values, "values", same_bits);
  if (with_indices)
    return T.sort(segments, values, T.changing(filled(x.shape, i32, 0), answer.indices), {.descending = descending});
  T.sort(segments, values, {.descending = descending});
}

/// More windows than any card has multiprocessors.
constexpr index_t many_elements = 800'000;

TEST(Sort, TakesSegmentsOfEveryClassInOneLaunchOrThree) {
  for (const index_t unsorted : {index_t{0}, many_elements}) {
    TestProgram T;
    add_segmented_sort(T, i32, false, false, unsorted);
    const std::vector<LaunchReport> launches = T.check_and_count();
    if (!launches.empty()) {
      EXPECT_EQ(launches.size(), 2 * (unsorted == 0 ? 1 : 3));
    }
  }
}

TEST(Sort, TakesSegmentsOfEntriesOfEverySize) {
  TestProgram T;
  add_segmented_sort(T, u8, true, true);
  add_segmented_sort(T, f32, false, false);
  add_segmented_sort(T, f64, true, true);
  T.check();
}

TEST(Sort, OfSegmentsIsExportedForTheLargestAndTheSmallestSharedMemoryTogether) {
  for (const DType key_dtype : {f32, f64}) {
    Builder T("pairs");
    const auto pair = [&](const std::string& name, bool is_output) -> Zip<2> {
      const auto one = [&](const std::string& own, DType dtype) {
        return is_output ? T.output(own, {20'000}, dtype) : T.input(own, {20'000}, dtype);
      };
      return {{one(name + "_keys", key_dtype), one(name + "_loads", f64)}};
    };
    const Zip<2> given = pair("given", false);
    const Zip<2> segments = T.segments(given, T.input("offsets", {9}, i32));
    T.sort(segments, pair("sorted", true));
    EXPECT_NO_THROW(export_programs({T.finish()}, {.archs = {"sm_86", "sm_90a"}}));
  }
}

TEST(Sort, OfLongSegmentsNeedsOnlyOneBlockAtATime) {
  for (const int resident_blocks : {1, 3}) {
    TestProgram T;
    add_segmented_sort(T, i16, false, true, many_elements);
    T.check({.reference = false, .seeds = 2, .resident_blocks = resident_blocks});
  }
}

struct InKernel {
  Shape shape;
  DType dtype;
  int axis;
  index_t k;  ///< -1 for a sort.
  Memory from;
  Memory to;
};

void check_in_kernel(int threads, const std::vector<InKernel>& cases) {
  TestProgram T({.threads = threads});
  for (const InKernel& each : cases) {
    const Array x = awkward(each.shape, each.dtype);
    const Sorted answer = sorted(x, each.axis, true, each.k);
    const Region source = T.given(x);
    const Region values = T.expecting(answer.values, "values", same_bits);
    const Region indices = T.expecting(answer.indices, "indices");
    T.add_step([=, &T] {
      const Region held = T.staged(source, each.from);
      T.produce(values, each.to, [&](const Region& best) {
        each.k < 0 ? T.sort(held, best, indices, {.dim = each.axis, .descending = true}) : T.topk(held, best, indices);
      });
    });
  }
  T.check();
}

TEST(InKernel, SortsAndSelectsInEveryMemory) {
  check_in_kernel(128, {{{4, 256}, f32, 1, 8, Memory::fragment, Memory::fragment},
                        {{37, 5}, i16, 0, -1, Memory::shared, Memory::fragment},
                        {{1000}, f64, 0, 100, Memory::fragment, Memory::shared}});
}

TEST(InKernel, TakesLinesOfOneWideKey) {
  check_in_kernel(64, {{{9, 1}, f64, 1, -1, Memory::shared, Memory::global},
                       {{3, 1}, i64, 1, 1, Memory::global, Memory::fragment}});
}

TEST(InKernel, TakesLinesLongerThanTheBlockHolds) {
  check_in_kernel(96, {{{2, 2500}, f32, 1, -1, Memory::global, Memory::global},
                       {{3, 5001}, bf16, 1, 3, Memory::global, Memory::global}});
}

TEST(InKernel, SortsARunTimePartInPlace) {
  TestProgram T;
  const Region x = T.changing(array_of(i32, {5, 9, 2, 7, 1, 0}), array_of(i32, {5, 2, 7, 9, 1, 0}));
  const Expr count = T.unknown(3);
  T.add_step([&] {
    T.modify(x, Memory::shared, [&](const Region& tile) { T.sort(tile(slice(1, count)), tile(slice(1, count))); });
  });
  T.check();
}

TEST(InKernel, SortsAPartOfATensorOfAnySizeInPlaceOrBesideItself) {
  for (const index_t distance : {0, 3}) {
    TestProgram T;
    const Array after = distance == 0 ? array_of(i32, {2, 5, 9, 7, 1, 0}) : array_of(i32, {5, 9, 2, 2, 5, 9});
    const Region x = T.changing(array_of(i32, {5, 9, 2, 7, 1, 0}), after);
    const Expr count = T.unknown(3);
    const Expr start = T.unknown(distance);
    T.add_step([&] { T.sort(x(slice(0, count)), x(slice(start, count))); });
    T.check();
  }
}

TEST(TopK, ReadsItsSourceLittleMoreThanTwiceForALargeK) {
  TestProgram T;
  const Array x =
      mapped(whole_numbers({100'000}, i32, -1'000'000, 1'000'000), f32, [](Real draw) { return draw * draw * draw; });
  add_top_k(T, x, 2000);
  int64_t bytes = 0;
  for (const LaunchReport& launch : T.check_and_count()) bytes += launch.global_read_bytes;
  EXPECT_LT(bytes, 2 * 3 * 4 * x.size());
}

Program dynamic_top_k() {
  Builder T("top_k");
  const Expr rows = T.dynamic("rows");
  const Expr k = T.dynamic("k");
  const Region x = T.input("x", {rows, T.dynamic("columns")}, f32);
  const Region values = T.output("values", {rows, k}, f32);
  T.topk(x, values, T.output("indices", {rows, k}, i32));
  return T.finish();
}

TEST(TopK, TakesAnyLengthAndAnyK) {
  Runner runner(dynamic_top_k());
  for (const auto& [shape, count] : std::vector<std::pair<Shape, index_t>>{{{20, 63}, 5},
                                                                           {{3, 1001}, 1},
                                                                           {{3, 1001}, 1001},
                                                                           {{2, 4099}, 7},
                                                                           {{2, 30'001}, 1001},
                                                                           {{2, 30'001}, 3001},
                                                                           {{2, 301}, 0},
                                                                           {{0, 301}, 3}}) {
    SCOPED_TRACE(to_string(shape) + ", k = " + std::to_string(count));
    const Array given = awkward(shape, f32);
    const Sorted answer = sorted(given, 1, true, count);
    runner.check({in(given), out(answer.values, same_bits), out(answer.indices)});
  }
}

TEST(TopK, LooksOnlyAtTheBestChunksOfManyLongLines) {
  Runner runner(dynamic_top_k(), {.reference = false});
  const auto check = [&](const Array& given, index_t count) {
    const Sorted answer = sorted(given, 1, true, count);
    runner.check({in(given), out(answer.values, same_bits), out(answer.indices)});
  };
  // Rows of ties alone; with the best in the last chunk, which is short; and with NaN and both zeros.
  Array mixed = awkward({134, 8195}, f32);
  for (index_t i = 0; i < 8195; ++i) mixed[i] = -inf, mixed[8195 + i] = i, mixed[2 * 8195 + i] = i % 2 ? 0.0L : -0.0L;
  check(mixed, 7);
  const size_t earlier = runner.counts().size();
  // Both the chunks and their entries take more than one round.
  const Array wide = whole_numbers({7, 270'001}, f32, -100'000, 100'000);
  check(wide, 100);
  int64_t instructions = 0;
  for (size_t i = earlier; i < runner.counts().size(); ++i) instructions += runner.counts()[i].warp_instructions;
  EXPECT_LT(instructions, wide.size());
}

TEST(TopK, KeepsAFewOfAThousandInOneLaunch) {
  TestProgram T;
  add_top_k(T, awkward({5, 1024}, f16), 8);
  add_top_k(T, awkward({3, 385}, f64), 5);
  EXPECT_LE(T.check_and_count().size(), 2 * 2);
}

TEST(TopK, GivesTiesToTheLowerIndex) {
  TestProgram T;
  for (const index_t k : {5, 5000}) add_top_k(T, filled({9000}, i16, lowest_of(i16)), k);
  T.check();
}

TEST(TopK, TellsKeysApartByTheirLastDigit) {
  TestProgram T;
  for (const index_t k : {8, 1100}) add_top_k(T, whole_numbers({2, 1, 5000}, i64, -300, 300), k, i64);
  T.check();
}

TEST(TopK, RunsMisalignedAndInTheGeneralVariant) {
  TestProgram T;
  add_top_k(T, awkward({2, 5000}, f16), 8);
  T.check(thorough);
}

}  // namespace
}  // namespace tilepp::test
