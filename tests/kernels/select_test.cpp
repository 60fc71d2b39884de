// T.select and T.unique.

#include <algorithm>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

/// `values`, and then -1 up to `length`.
Array then_untouched(DType dtype, std::vector<Real> values, index_t length) {
  values.resize(length, -1);
  return array_of(dtype, values);
}

TEST(Select, KeepsTheOrderAndLeavesTheRest) {
  Builder T("select");
  const Region x = T.input("x", {T.dynamic("n")}, f32);
  const Expr least = T.scalar("least", f32);
  const Region kept = T.inout("kept", x.extents(), f32);
  T.select(x, [&](const Expr& value) { return value >= least; }, kept, T.output("count", {1}, i64));
  Runner runner(T.finish(), {.seeds = 2});
  for (const auto& [length, bound] : {std::pair<index_t, int>(140'001, 0), {5001, -9}, {5001, 10}, {1, -9}, {0, 0}}) {
    const Array given = whole_numbers({length}, f32);
    std::vector<Real> answer = given.values;
    std::erase_if(answer, [limit = bound](Real value) { return value < limit; });
    runner.check({in(given), number(bound), inout(filled({length}, f32, -1), then_untouched(f32, answer, length)),
                  out(array_of(i64, {static_cast<Real>(answer.size())}))});
  }
}

TEST(Select, TakesFlagsZipsAndViewsAndWorksInPlace) {
  TestProgram T;
  const Region x = T.changing(array_of(i8, {1, 2, 3, 4, 5, 6}), array_of(i8, {2, 5, 6, 4, 5, 6}));
  const Region counts = T.expecting(array_of(i32, {3, 2}));
  T.select(x, T.given(array_of(boolean, {0, 1, 0, 0, 1, 1})), x, counts(0));
  // The last place of each slice is outside its tensor.
  const Region keys = T.given(array_of(f16, {4, 9, 0, 9, -2}))(slice(4, 4, -2));
  const Region loads = T.given(array_of(f64, {0.25, 0.5, 0.75}))(slice(0, 4));
  const Zip<2> kept = {{T.expecting(array_of(f32, {-2, 0})), T.expecting(array_of(f64, {0.25, 0.5}))}};
  T.select(T.zip(keys, loads), [](const auto& pair) { return pair[0] < pair[1]; }, kept, counts(slice(1, 1)));
  T.check(thorough);
}

TEST(Select, RefusesAnOutputThatIsTooSmall) {
  TestProgram T;
  const Region x = T.given(counting({9000}, i32));
  const Region kept = T.expecting(filled({8998}, i32, 0));
  const Region count = T.expecting(array_of(i32, {0}));
  const int line = __LINE__ + 1;
  T.select(x, x, kept, count);
  T.check_error(line, {"T.select", "8998 elements"});
}

TEST(Unique, GivesOffsetsForSegments) {
  TestProgram T;
  Array x = whole_numbers({10'000}, f32, 0, 2);
  std::fill_n(x.values.begin() + 4000, 4500, 7);
  x[20] = x[21] = not_a_number;
  std::vector<Real> values;
  std::vector<Real> starts;
  for (index_t i = 0; i < x.size(); ++i)
    if (i == 0 || x[i] != x[i - 1]) values.push_back(x[i]), starts.push_back(static_cast<Real>(i));
  const auto count = static_cast<Real>(starts.size());
  starts.push_back(10'000);
  const Region given = T.given(x);
  const Region firsts = T.changing(filled({6000}, f32, -1), then_untouched(f32, values, 6000));
  const Region offsets = T.changing(filled({6001}, i32, -1), then_untouched(i32, starts, 6001));
  T.unique(given, firsts, offsets, T.expecting(array_of(i32, {count})));
  const Region none = T.changing(array_of(i64, {5, 5, 5}), array_of(i64, {0, 5, 0}));
  T.unique(given(slice(0, 0)), firsts, none(slice(0, 2)), none(2));
  T.check();
}

TEST(Unique, RefusesTooFewOffsets) {
  TestProgram T;
  const Region x = T.given(counting({5}, i32));
  const Region values = T.expecting(counting({5}, i32));
  const Region offsets = T.expecting(counting({5}, i32));
  const Region count = T.expecting(array_of(i32, {5}));
  const int line = __LINE__ + 1;
  T.unique(x, values, offsets, count);
  T.check_error(line, {"T.unique", "5 offsets"});
}

}  // namespace
}  // namespace tilepp::test
