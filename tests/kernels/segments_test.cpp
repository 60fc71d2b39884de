// T.segments, as the source of scans, reductions and sorts.

#include <algorithm>
#include <numeric>
#include <set>

#include "tests/kernels/recurrence.h"

namespace tilepp::test {
namespace {

/// From `first`, with each length so many times.
Array offsets_for(index_t first, const std::vector<std::pair<index_t, index_t>>& lengths) {
  std::vector<Real> offsets = {static_cast<Real>(first)};
  for (const auto& [length, times] : lengths)
    for (index_t i = 0; i < times; ++i) offsets.push_back(offsets.back() + static_cast<Real>(length));
  return array_of(i32, offsets);
}

TEST(Segments, OfEveryLengthAreScannedReducedAndSorted) {
  Builder T("segments");
  const Expr n = T.dynamic("n");
  const Expr count = T.dynamic("count");
  const Region x = T.input("x", {n}, i32);
  const Region segments = T.segments(x, T.input("offsets", {count + 1}, i32));
  T.cumsum(segments, T.inout("running", {n}, i32));
  T.reduce_argmax(segments, T.output("highest", {count}, i32));
  const Region values = T.inout("sorted", {n}, i32);
  T.sort(segments, values, T.inout("order", {n}, i32));
  Runner runner(T.finish());
  for (const auto& [offsets, length] :
       {std::pair<Array, index_t>(offsets_for(0, {{20'003, 1}}), 20'003),
        {offsets_for(5, {{3, 900}, {0, 2}, {4097, 1}, {2048, 1}, {40, 30}, {9000, 1}, {1, 70}}), 19'201},
        {offsets_for(0, {{2048, 2}, {0, 40'000}, {4096, 1}, {7, 1}, {0, 3}}), 8199},
        {offsets_for(2, {{7, 290}, {16, 1}, {0, 2}, {1500, 1}}), 3555},
        {offsets_for(0, {{0, 3}}), 0},
        {offsets_for(2, {}), 5}}) {
    SCOPED_TRACE(length);
    const Array given = whole_numbers({length}, i32, -70'000, 70'000);
    const Array untouched = filled({length}, i32, -1);
    Array running = untouched;
    Array sorted = untouched;
    Array order = untouched;
    Array highest = filled({offsets.size() - 1}, i32, 0);
    for (index_t s = 0; s < highest.size(); ++s) {
      const auto start = static_cast<index_t>(offsets[s]);
      const auto end = static_cast<index_t>(offsets[s + 1]);
      const auto first = given.values.begin() + start;
      const auto last = given.values.begin() + end;
      std::partial_sum(first, last, running.values.begin() + start);
      highest[s] = static_cast<Real>(std::max_element(first, last) - first);
      std::vector<std::pair<Real, index_t>> entries;
      for (index_t i = start; i < end; ++i) entries.emplace_back(given[i], i);
      std::ranges::sort(entries);
      for (index_t i = start; i < end; ++i) std::tie(sorted[i], order[i]) = entries[i - start];
    }
    runner.check({in(given), in(offsets), inout(untouched, running), out(highest), inout(untouched, sorted),
                  inout(untouched, order)});
  }
}

TEST(Segments, TakeACombinerInEitherDirection) {
  TestProgram T;
  const Array offsets = offsets_for(0, {{4096, 1}, {5, 100}, {0, 1}, {13'000, 1}, {2884, 1}, {9, 1}});
  const std::set<Real> bounds(offsets.values.begin(), offsets.values.end());
  const Recurrence given({static_cast<index_t>(offsets.values.back())});
  const Zip<2> sources = given.given_to(T);
  const Zip<2> segments = T.segments(sources, T.given(offsets));
  for (const bool reverse : {false, true}) {
    const auto restarts = [&](index_t i) { return bounds.contains(static_cast<Real>(reverse ? i + 1 : i)); };
    T.scan(segments, given.scanned({0, reverse, reverse}, restarts).expected_of(T), compose,
           {0, reverse, reverse, {1, 0}});
  }
  T.check({.seeds = 2});
}

/// Segments that end on, beside and far from the borders of rows and of warps' shares, with more than a warp of empty
/// ones in one place.
Array offsets_of_all_kinds() {
  return offsets_for(3, {{125, 1},
                         {128, 3},
                         {0, 70},
                         {1, 300},
                         {5, 100},
                         {0, 1},
                         {13'000, 1},
                         {127, 9},
                         {1024, 3},
                         {0, 700},
                         {2884, 1},
                         {9, 1},
                         {0, 2}});
}

Array reduced_segments(const Array& x, const Array& offsets, DType dtype, const Monoid& monoid) {
  return tabulate({offsets.size() - 1}, dtype, [&](const Index& s) {
    return std::accumulate(x.values.begin() + static_cast<index_t>(offsets[s[0]]),
                           x.values.begin() + static_cast<index_t>(offsets[s[0] + 1]), monoid.identity, monoid.combine);
  });
}

TEST(Segments, AreReducedByACombinerInTheirOrder) {
  TestProgram T;
  const Array offsets = offsets_of_all_kinds();
  const std::set<Real> bounds(offsets.values.begin(), offsets.values.end());
  const Recurrence given({static_cast<index_t>(offsets.values.back()) + 5});
  const Recurrence running = given.scanned({}, [&](index_t i) { return bounds.contains(static_cast<Real>(i)); });
  const auto at_ends = [&](const Array& all, Real none) {
    return tabulate({offsets.size() - 1}, u32, [&](const Index& s) {
      return offsets[s[0]] == offsets[s[0] + 1] ? none : all[static_cast<index_t>(offsets[s[0] + 1]) - 1];
    });
  };
  const Zip<2> sources = given.given_to(T);
  const Zip<2> segments = T.segments(sources, T.given(offsets));
  T.reduce(segments, Recurrence(at_ends(running.gains, 1), at_ends(running.values, 0)).expected_of(T), compose,
           {.identity = {1, 0}});
  T.check({.thorough = true, .seeds = 2});
}

TEST(Segments, NeverMeetInACombiner) {
  TestProgram T;
  const Array offsets = offsets_for(0, {{1, 100}, {2, 100}, {5000, 1}, {3, 70}});
  const Array owners = tabulate({static_cast<index_t>(offsets.values.back())}, i32, [&](const Index& i) {
    return static_cast<Real>(std::ranges::upper_bound(offsets.values, static_cast<Real>(i[0])) -
                             offsets.values.begin());
  });
  const Region source = T.given(owners);
  const Region segments = T.segments(source, T.given(offsets));
  T.reduce(segments, T.expecting(counting({offsets.size() - 1}, i32, 1)), [&](const Expr& left, const Expr& right) {
    // This would take billions of trips if `right` were another segment's.
    Var walked = T.alloc_var(u32, right);
    T.While([&] { return walked != T.cast(left, u32); }, [&] { walked = walked * 5 + 1; });
    return T.cast(walked, i32);
  });
  T.check();
}

TEST(Segments, OfEveryWidthAreReduced) {
  TestProgram T;
  const Array offsets = offsets_of_all_kinds();
  const Region bounds = T.given(offsets);
  for (const DType dtype : {i8, f16, f64}) {
    const Array x = whole_numbers({static_cast<index_t>(offsets.values.back())}, dtype, -100, 100);
    const Region source = T.given(x);
    const DType wide = dtype == i8 ? i32 : dtype == f16 ? f32 : f64;
    T.reduce_sum(T.segments(source, bounds), T.expecting(reduced_segments(x, offsets, wide, sum())));
  }
  T.check();
}

TEST(Segments, OfAnOverhangingSourceAreReducedOntoOldValues) {
  TestProgram T;
  const Array offsets = offsets_of_all_kinds();
  const auto length = static_cast<index_t>(offsets.values.back());
  const Array x = whole_numbers({length - 3000}, f32, -90, -10);
  const Array padded =
      tabulate({length}, f32, [&](const Index& i) { return x.contains({i[0] - 200}) ? x[i[0] - 200] : -inf; });
  const Array highest = reduced_segments(padded, offsets, f32, maximum());
  const Region source = T.given(x)(slice(-200, length));
  const Region segments = T.segments(source, T.given(offsets));
  const Array after = mapped(highest, f32, [](Real value) { return std::max<Real>(value, -20); });
  T.reduce_max(segments, T.changing(filled(after.shape, f32, -20), after), {.clear = false});
  T.check();
}

TEST(Segments, AreReducedInOneLaunchByManyBlocks) {
  // The second has more tails for one head than a warp takes at once, and more blocks than the simulator runs at once.
  for (const Array& offsets : {offsets_for(0, {{4, 8192}}), offsets_for(0, {{16'384, 1}, {600'000, 1}, {3, 1}}),
                               offsets_for(0, {{0, 40'000}, {1, 1}})}) {
    TestProgram T;
    const Array x = whole_numbers({static_cast<index_t>(offsets.values.back())}, i32, -9, 9);
    const Region source = T.given(x);
    const Region segments = T.segments(source, T.given(offsets));
    T.reduce_sum(segments, T.expecting(reduced_segments(x, offsets, i32, sum())));
    const std::vector<LaunchReport> launches = T.check_and_count();
    if (launches.empty()) continue;
    ASSERT_EQ(launches.size(), 2);
    EXPECT_GE(launches[0].grid[0], 8);
    EXPECT_EQ(launches[0].bank_conflicts, 0);
  }
}

TEST(Segments, AreScannedWithoutBankConflicts) {
  TestProgram T;
  const Array offsets = offsets_for(0, {{1024, 9}, {3, 50}});
  const Array x = filled({static_cast<index_t>(offsets.values.back())}, i32, 1);
  const Region source = T.given(x);
  const Region segments = T.segments(source, T.given(offsets));
  T.cumsum(segments, T.expecting(tabulate(
                         x.shape, i32, [](const Index& i) { return i[0] < 9216 ? i[0] % 1024 + 1 : i[0] % 3 + 1; })));
  for (const LaunchReport& launch : T.check_and_count()) EXPECT_EQ(launch.bank_conflicts, 0);
}

TEST(Segments, RefuseOneBadOffsetAmongMany) {
  Builder T("bad");
  const Region x = T.input("x", {30'000}, f32);
  const Region offsets = T.input("offsets", {1001}, i32);
  const Region sums = T.output("sums", {1000}, f32);
  const int line = __LINE__ + 1;
  T.reduce_sum(T.segments(x, offsets), sums);
  const Program program = T.finish();
  // The search for a share's borders probes the multiples of 256 and of 16.
  for (const index_t number : {0, 1, 256, 528, 777, 1000}) {
    for (const Real value : {Real{-5}, Real{INT32_MAX}}) {
      Array given = offsets_for(0, {{30, 1000}});
      given[number] = value;
      Runner(program).check_error({in(counting({30'000}, f32)), in(given), out(filled({1000}, f32, 0))}, line,
                                  {"T.segments", std::to_string(static_cast<int>(value))});
    }
  }
}

TEST(Segments, RefuseBadOffsets) {
  Builder T("bad");
  const Region x = T.input("x", {10}, f32);
  const Region offsets = T.input("offsets", {3}, i64);
  const Region sums = T.output("sums", {2}, f32);
  const int line = __LINE__ + 1;
  T.reduce_sum(T.segments(x, offsets), sums);
  const Program program = T.finish();
  for (const auto& [given, words] : {std::pair<std::vector<Real>, const char*>({0, 7, 6}, "offset 1 is 7"),
                                     {{-1, 2, 3}, "offset 0 is -1"},
                                     {{0, 2, 11}, "offset 2 is 11"}})
    Runner(program).check_error({in(counting({10}, f32)), in(array_of(i64, given)), out(filled({2}, f32, 0))}, line,
                                {"T.segments", words});
}

}  // namespace
}  // namespace tilepp::test
