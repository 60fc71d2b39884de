// Scans and reductions: their kinds, sizes, dtypes and combiners.

#include <cmath>
#include <numeric>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

using R = const Region&;

struct Kind {
  const char* name;
  Monoid monoid;
  void (Builder::*reduce)(R, const RegionOrStart&, const ReduceOptions&, Location);
  void (Builder::*scan)(R, R, const ScanOptions&, Location) = nullptr;
};

const Kind kinds[] = {
    {"Sum", sum(), &Builder::reduce_sum, &Builder::cumsum},
    {"Product", product(), &Builder::reduce_prod, &Builder::cumprod},
    {"Max", maximum(), &Builder::reduce_max, &Builder::cummax},
    {"Min", minimum(), &Builder::reduce_min, &Builder::cummin},
    {"AbsMax", absolute_maximum(), &Builder::reduce_absmax},
};

/// Mostly 1 and -1, so that products are exact too. Rows 1 and 2 have an infinity and a NaN.
Array awkward_rows() {
  Array values = mapped(whole_numbers({5, 70}, f32, -15, 15), f32, [](Real r) {
    return std::abs(r) > 13 ? std::copysign(2.0L, r) : r < 0 ? -1 : 1;
  });
  values.at({1, 30}) = -inf;
  values.at({2, 41}) = not_a_number;
  return values;
}

class ScanKind : public testing::TestWithParam<Kind> {};

TEST_P(ScanKind, RunsInEveryDirection) {
  const Kind kind = GetParam();
  const Array values = awkward_rows();
  TestProgram T;
  const Region x = T.given(values);
  for (int option = 0; option < 8; ++option) {
    const ScanOrder order{option % 2, (option & 2) != 0, (option & 4) != 0};
    const Region y = T.expecting(scanned(values, f32, kind.monoid, order), "option_" + std::to_string(option));
    T.add_step([=, &T] {
      const ScanOptions options{order.axis, order.reverse, order.exclusive};
      (T.*kind.scan)(T.staged(x, all_memories[option % 3]), y, options, TILEPP_CALLER);
    });
  }
  T.check(thorough);
}
INSTANTIATE_TEST_SUITE_P(, ScanKind, testing::ValuesIn(kinds, kinds + 4), by_name);

class ReduceKind : public testing::TestWithParam<Kind> {};

TEST_P(ReduceKind, ClearsOrAccumulatesAndSkipsWhatIsOutside) {
  const Kind kind = GetParam();
  const Array values = awkward_rows();
  TestProgram T;
  const Region x = T.given(values);
  for (const Memory memory : all_memories) {
    for (const int axis : {0, 1}) {
      const Array totals = reduced(values, f32, kind.monoid, axis);
      Array kept = mapped(totals, f32, [&](Real total) { return kind.monoid.combine(1.5, total); });
      kept.shape.insert(kept.shape.begin() + axis, 1);
      const Region dropped = T.expecting(totals, "cleared_" + to_string(memory));
      const Region onto = T.changing(filled(kept.shape, f32, 1.5), kept, "onto_" + to_string(memory));
      T.add_step([=, &T] {
        const Region source = memory == Memory::global && axis == 1 ? x(all, slice(-5, 100)) : T.staged(x, memory);
        (T.*kind.reduce)(source, dropped, {.dim = axis}, TILEPP_CALLER);
        T.modify(onto, memory,
                 [&](R tile) { (T.*kind.reduce)(source, tile, {.dim = axis, .clear = false}, TILEPP_CALLER); });
      });
    }
  }
  T.check();
}
INSTANTIATE_TEST_SUITE_P(, ReduceKind, testing::ValuesIn(kinds), by_name);

// x -> a * x + b modulo 2^16, with a in the high half of a word. Almost no two of them commute.

template <class Word>
Word then(const Word& first, const Word& second) {
  return ((first >> 16U) * (second >> 16U)) << 16U | (((second >> 16U) * first + second) & 0xFFFFU);
}
constexpr uint32_t unchanged = 0x10000;
const Monoid composition{
    unchanged, [](Real a, Real b) -> Real { return then(static_cast<uint32_t>(a), static_cast<uint32_t>(b)); }};
const auto chain_maps = [](Expr a, Expr b) { return then(a, b); };

Array affine_maps(const Shape& shape) {
  return mapped(whole_numbers(shape, u32, 0, 0xFFFFFFFF), u32,
                [](Real word) { return static_cast<uint32_t>(word) | unchanged; });
}

struct Size {
  const char* name;
  Shape shape;
  int axis;
  int threads;
};

const Size sizes[] = {
    {"One", {1}, 0, 32},
    {"Few", {8}, 0, 128},
    {"OneWarp", {33}, 0, 32},
    {"ThreeWarps", {1000}, 0, 96},
    {"Row", {4096}, 0, 256},
    {"OddRow", {4099}, 0, 128},
    {"FullBlock", {2048}, 0, 1024},
    {"FullBlockOfRows", {5, 300}, 1, 1024},
    {"ShortRows", {300, 3}, 1, 128},
    {"RowsOfOne", {50, 1}, 1, 64},
    {"LongColumns", {700, 2}, 0, 96},
    {"Columns", {64, 64}, 0, 256},
    {"RowsOnSevenWarps", {12, 128}, 1, 224},
    {"MiddleAxis", {3, 37, 10}, 1, 128},
    {"RankFour", {2, 3, 17, 4}, 2, 96},
};

class LineSize : public testing::TestWithParam<Size> {};

TEST_P(LineSize, KeepsOperandOrder) {
  const Size size = GetParam();
  const Array maps = affine_maps(size.shape);
  TestProgram T({.threads = size.threads});
  const Region x = T.given(maps);
  for (const Memory memory : all_memories) {
    const ScanOrder order{size.axis, memory == Memory::shared, memory == Memory::global};
    const Region y = T.expecting(scanned(maps, u32, composition, order), "scan_" + to_string(memory));
    const Region total = T.expecting(reduced(maps, u32, composition, size.axis), "total_" + to_string(memory));
    T.add_step([=, &T] {
      const Identity identity = memory == Memory::fragment ? Identity() : Identity(unchanged);
      const Region source = T.staged(x, memory);
      T.reduce(source, total, chain_maps, {.dim = size.axis, .identity = identity});
      T.produce(y, memory, [&](R tile) {
        T.scan(source, tile, chain_maps, {size.axis, order.reverse, order.exclusive, identity});
      });
    });
  }
  T.check();
}

TEST_P(LineSize, SumsAndBroadcasts) {
  const Size size = GetParam();
  const Array values = whole_numbers(size.shape, f32);
  Array totals = reduced(values, f32, sum(), size.axis);
  totals.shape.insert(totals.shape.begin() + size.axis, 1);
  const Array before = scanned(values, f32, sum(), {size.axis});
  const auto after = [&](const Index& i) {
    Index line = i;
    line[size.axis] = 0;
    return totals.at(line) - before.at(i);
  };
  TestProgram T({.threads = size.threads});
  const Region x = T.given(values);
  const Region y = T.expecting(tabulate(size.shape, f32, after));
  T.add_step([&] {
    const Region held = T.staged(x, Memory::fragment);
    const Region total = T.alloc_fragment(totals.shape, f32);
    T.reduce_sum(held, total, {.dim = size.axis});
    T.cumsum(held, {.dim = size.axis});
    const auto subtract = [&](const std::vector<Expr>& index) {
      std::vector<Expr> line = index;
      line[size.axis] = 0;
      y.at(index) = total.at(line) - held.at(index);
    };
    const Shape& n = size.shape;
    if (n.size() == 1)
      for (auto i : T.Parallel(n[0])) subtract({i});
    if (n.size() == 2)
      for (auto [i, j] : T.Parallel(n[0], n[1])) subtract({i, j});
    if (n.size() == 3)
      for (auto [i, j, k] : T.Parallel(n[0], n[1], n[2])) subtract({i, j, k});
    if (n.size() == 4)
      for (auto [i, j, k, l] : T.Parallel(n[0], n[1], n[2], n[3])) subtract({i, j, k, l});
  });
  T.check();
}
INSTANTIATE_TEST_SUITE_P(, LineSize, testing::ValuesIn(sizes), by_name);

class ScanOfDtype : public testing::TestWithParam<DType> {};

TEST_P(ScanOfDtype, AccumulatesInTheRightType) {
  const DType dtype = GetParam();
  const DType wide = is_float(dtype) ? f64 : i64;
  const Array values = whole_numbers({2, 200}, dtype, lowest_of(dtype) < 0 ? -3 : 0, dtype == boolean ? 1 : 7);
  TestProgram T;
  const Region x = T.given(values);
  const Region own = T.expecting(scanned(values, dtype == boolean ? u8 : dtype, sum(), {1}), "own");
  const Region widened = T.expecting(scanned(values, wide, sum(), {1}), "widened");
  const Region lows = T.expecting(scanned(values, dtype, minimum(dtype), {1, true, true}), "lows");
  const Region peaks = T.expecting(reduced(values, wide, absolute_maximum(), 0), "peaks");
  T.add_step([&] {
    T.cumsum(x, own, {.dim = 1});
    T.cumsum(T.staged(x, Memory::shared), widened, {.dim = -1});
    const Region held = T.staged(x, Memory::fragment);
    T.cummin(held, lows, {.dim = 1, .reverse = true, .exclusive = true});
    T.reduce_absmax(held, peaks, {.dim = 0});
  });
  T.check();
}
INSTANTIATE_TEST_SUITE_P(, ScanOfDtype, testing::ValuesIn(all_dtypes), by_name);

TEST(Scan, KeepsSmallHalvesAfterALargeOne) {
  Array values = filled({4096}, f16, 1.0 / 64);
  values[0] = 2048;
  TestProgram T;
  const Region x = T.given(values);
  const Region total = T.expecting(reduced(values, f16, sum()));
  const Region y = T.changing(values, scanned(values, f16, sum()));
  T.add_step([&] {
    T.reduce_sum(x, total);
    T.modify(y, Memory::fragment, [&](R held) { T.cumsum(held); });
  });
  T.check();
}

TEST(Scan, TakesAVeryLongLine) {
  const index_t length = 100'000;
  const Array maps = affine_maps({length});
  for (const bool dynamic : {false, true}) {
    TestProgram T({.threads = 256});
    const Extents shape{dynamic ? T.dynamic("n") : Expr(length)};
    const Region total = T.expecting(reduced(maps, u32, composition), "total");
    const Region y = T.changing(maps, scanned(maps, u32, composition, {.reverse = dynamic}), "y", shape);
    T.add_step([&] {
      T.reduce(y, total, chain_maps);
      T.scan(y, chain_maps, {.reverse = dynamic});
    });
    T.check();
  }
}

TEST(Scan, SkipsWhatIsOutsideWithoutAnIdentity) {
  const Array maps = affine_maps({150});
  TestProgram T;
  const Region x = T.given(maps);
  const Region y = T.expecting(scanned(maps, u32, composition));
  const Region z = T.expecting(scanned(maps, u32, composition, {.reverse = true}));
  const Region total = T.expecting(reduced(maps, u32, composition));
  const Region nothing = T.expecting(filled({}, u32, 0));
  const Region onto = T.changing(filled({}, u32, maps[3]),
                                 filled({}, u32, composition.combine(maps[3], reduced(maps, u32, composition)[0])));
  T.add_step([&] {
    T.scan(x(slice(-40, 256)), y(slice(-40, 256)), chain_maps);
    T.scan(x(slice(-40, 256)), z(slice(-40, 256)), chain_maps, {.reverse = true});
    T.reduce(x(slice(-40, 256)), total, chain_maps);
    T.reduce(x(slice(200, 64)), nothing, chain_maps);
    T.reduce(x, onto, chain_maps, {.clear = false});
  });
  T.check();
}

TEST(Scan, ReadsItsSourceBeforeItWritesAnOverlappingDestination) {
  const Array values = whole_numbers({9000}, i32);
  const Array sums = scanned(values, i32, sum());
  TestProgram T;
  for (const Memory memory : {Memory::global, Memory::shared}) {
    const auto shifted = [&](const Index& i) { return i[0] < 5 ? values.at(i) : sums[i[0] - 5]; };
    const Region y = T.changing(values, tabulate({9000}, i32, shifted), to_string(memory));
    T.add_step([=, &T] { T.modify(y, memory, [&](R a) { T.cumsum(a(slice(0, 8995)), a(slice(5, 8995))); }); });
  }
  T.check();
}

TEST(Scan, CombinesTuplesOfMixedDtypes) {
  const Array gates = mapped(whole_numbers({3, 256}, f32, 0, 30), f16, [](Real r) { return r != 0; });
  const Array inputs = whole_numbers({3, 256}, i64, -9, 9, 1);
  Array states = inputs;
  for (index_t i = 0; i < states.size(); ++i) states[i] += i % 256 == 0 ? 0 : gates[i] * states[i - 1];
  TestProgram T;
  const Region g = T.given(gates);
  const Region x = T.given(inputs);
  const auto step = [&](const auto& left, const auto& right) {
    auto [g0, x0] = left;
    auto [g1, x1] = right;
    return T.tuple(g0 * g1, T.if_then_else(g1 != 0, x0, 0) + x1);
  };
  for (const Memory memory : all_memories) {
    const Region open = T.expecting(scanned(gates, f16, product(), {1}), "open_" + to_string(memory));
    const Region y = T.expecting(states, "state_" + to_string(memory));
    const Region all_open = T.expecting(reduced(gates, f16, product(), 1), "all_open_" + to_string(memory));
    const Region last = T.expecting(tabulate({3}, i64, [&](const Index& i) { return states.at({i[0], 255}); }));
    T.add_step([=, &T] {
      const auto pairs = T.zip(T.staged(g, memory), T.staged(x, rotated(memory)));
      T.scan(pairs, T.zip(open, y), step, {.dim = 1});
      T.reduce(pairs, T.zip(all_open, last), step, {.identity = {1, 0}});
    });
  }
  T.check();
}

TEST(Scan, RunsLoopsAndOuterValuesInACombiner) {
  const Array multiples = mapped(whole_numbers({90}, i32, 1, 3), i32, [](Real r) { return 360 * r * r; });
  const Monoid divisor{0, [](Real a, Real b) -> Real { return std::gcd(static_cast<int>(a), static_cast<int>(b)); }};
  const Monoid capped{0, [](Real a, Real b) { return std::min<Real>(a + b, 50'000); }};
  TestProgram T;
  const Region x = T.given(multiples);
  const Region cap = T.given(array_of(i32, {50'000}));
  const Region divisors = T.expecting(scanned(multiples, i32, divisor, {.reverse = true}));
  const Region sums = T.expecting(scanned(multiples, i32, capped));
  const auto euclid = [&](Expr left, Expr right) {
    Var a = T.alloc_var(i32, left);
    Var b = T.alloc_var(i32, right);
    T.While([&] { return b != 0; },
            [&] {
              const Expr rest = a % b;
              a = b;
              b = rest;
            });
    return a.read();
  };
  T.add_step([&] {
    T.scan(x, divisors, euclid, {.reverse = true});
    const Expr most = cap(0);
    T.scan(x, sums, [&](Expr a, Expr b) { return T.min(a + b, most); });
  });
  T.check();
}

TEST(Reduce, ArgmaxTakesTheFirstOfTheLargest) {
  Array values = whole_numbers({6, 500}, f32, -20, -10);
  values.at({1, 499}) = inf;
  values.at({2, 300}) = values.at({2, 400}) = not_a_number;
  values.at({2, 100}) = inf;
  for (index_t j = 0; j < 500; ++j) values.at({3, j}) = -inf;
  values.at({4, 77}) = -0.0;
  values.at({4, 200}) = 0.0;
  const auto first_largest = [&](int axis) {
    const Array peaks = reduced(values, f32, maximum(), axis);
    return tabulate(peaks.shape, i32, [&](const Index& line) {
      Index i{line[0], line[0]};
      for (i[axis] = 0; values.at(i) != peaks.at(line) && !std::isnan(values.at(i));) ++i[axis];
      return i[axis];
    });
  };
  TestProgram T({.threads = 96});
  const Region x = T.given(values);
  for (const Memory memory : all_memories) {
    const Region across = T.expecting(first_largest(1), "across_" + to_string(memory));
    const Region down = T.expecting(converted(first_largest(0), i64), "down_" + to_string(memory));
    T.add_step([=, &T] {
      const Region source = T.staged(x, memory);
      T.produce(across, memory,
                [&](R tile) { T.reduce_argmax(memory == Memory::global ? x(all, slice(0, 512)) : source, tile); });
      T.reduce_argmax(source, down, {.dim = 0});
    });
  }
  T.check();
}

TEST(Reduce, WritesIntoItsOwnSource) {
  const Array values = whole_numbers({8, 64}, i32);
  const Array totals = reduced(values, i32, sum(), 1);
  TestProgram T;
  for (const Memory memory : all_memories) {
    const auto answer = [&](const Index& i) { return i[0] == 7 && i[1] < 8 ? totals[i[1]] : values.at(i); };
    const Region y = T.changing(values, tabulate({8, 64}, i32, answer), to_string(memory));
    T.add_step([=, &T] { T.modify(y, memory, [&](R a) { T.reduce_sum(a, a(7, slice(0, 8))); }); });
  }
  T.check();
}

}  // namespace
}  // namespace tilepp::test
