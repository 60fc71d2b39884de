// Reductions of whole tensors, and scans of them with a combiner.

#include <algorithm>

#include "tests/kernels/harness.h"
#include "tests/kernels/recurrence.h"

namespace tilepp::test {
namespace {

TEST(DeviceReduce, TakesEitherAxisOfEveryShape) {
  Builder T("sums");
  const Expr rows = T.dynamic("rows");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {rows, columns}, f32);
  T.reduce_sum(x, T.output("of_rows", {rows}, f32));
  T.reduce_max(x, T.output("of_columns", {columns}, f32), {.dim = 0});
  Runner runner(T.finish());
  for (const Shape& shape :
       std::vector<Shape>{{3001, 3}, {301, 13}, {301, 47}, {151, 101}, {9, 601}, {3, 20'001}, {0, 5}, {5, 0}}) {
    SCOPED_TRACE(to_string(shape));
    const Array given = whole_numbers(shape, f32);
    runner.check({in(given), out(reduced(given, f32, sum(), 1)), out(reduced(given, f32, maximum(), 0))});
  }
}

TEST(DeviceReduce, LetsShortColumnsOfManyMatricesShareABlock) {
  Builder T("middle");
  const Expr batch = T.dynamic("batch");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {batch, T.dynamic("rows"), columns}, f32);
  T.reduce_sum(x, T.output("sums", {batch, columns}, f32), {.dim = 1});
  Runner runner(T.finish());
  for (const Shape& shape : std::vector<Shape>{{300, 4, 16},
                                               {21, 9, 101},
                                               {1400, 19, 3},
                                               {300, 65, 8},
                                               {170, 41, 3},
                                               {2, 3000, 7},
                                               {3, 5, 515},
                                               {0, 3, 5},
                                               {7, 0, 5},
                                               {7, 3, 0}}) {
    SCOPED_TRACE(to_string(shape));
    const Array given = whole_numbers(shape, f32);
    const size_t earlier = runner.counts().size();
    runner.check({in(given), out(reduced(given, f32, sum(), 1))});
    for (size_t i = earlier; given.size() > 0 && i < runner.counts().size(); ++i)
      EXPECT_LT(runner.counts()[i].warp_instructions, 2 * given.size());
  }
}

TEST(DeviceReduce, ReadsAShortVectorOnce) {
  for (const index_t length : {40, 2000}) {
    TestProgram T;
    const Array x = whole_numbers({length}, f32);
    const Region given = T.given(x);
    T.reduce_sum(given, T.expecting(array_of(f32, {reduced(x, f32, sum())[0]})));
    for (const LaunchReport& launch : T.check_and_count()) EXPECT_EQ(launch.global_read_bytes, 4 * length);
  }
}

TEST(DeviceReduce, KeepsTheMeaningThatItHasInAKernel) {
  TestProgram T;
  Array x = whole_numbers({20'000}, i8, -100, 100);
  x[12'345] = x[17'000] = 127;
  x[5] = -128;
  const Region given = T.given(x);
  T.reduce_argmax(given, T.expecting(array_of(i32, {12'345})));
  T.reduce_absmax(given, T.expecting(array_of(u8, {128})));
  T.reduce_min(given(slice(20'000, 9000)), T.expecting(array_of(i16, {INT16_MAX})));
  T.reduce_sum(given, T.changing(array_of(i32, {1000}), array_of(i32, {1000 + reduced(x, i32, sum())[0]})),
               {.clear = false});
  T.check();
}

TEST(DeviceReduce, TakesViewsAndMayWriteOverItsSource) {
  TestProgram T;
  const Array x = whole_numbers({3, 70, 40}, f16);
  const Region given = T.given(x);
  T.reduce_sum(T.transposed(given), T.expecting(reduced(x, f32, sum(), 1)));
  T.reduce_sum(given, T.expecting(reduced(x, f32, sum(), 0)), {.dim = 0});
  const Region square = T.changing(counting({2, 2}, i32, 1), Array{{2, 2}, i32, {3, 7, 3, 4}});
  T.reduce_sum(square, square(0, all));
  T.check(thorough);
}

TEST(DeviceReduce, GivesTheSameBitsOnEveryRun) {
  Builder T("sum");
  const Region terms = T.input("x", {50'000}, f32);
  T.reduce_sum(terms, T.output("y", {1}, f32));
  const Program program = T.finish();
  const Array x =
      mapped(whole_numbers({50'000}, i32, -9999, 9999), f32, [](Real draw) { return draw * draw * draw / 7; });
  std::vector<std::vector<float>> results;
  for (const uint64_t seed : {1, 2}) {
    const Device device = Device::open({.kind = DeviceKind::simulator, .seed = seed});
    const Tensor y = device.empty({1}, f32);
    device.compile(program)(device.upload(std::vector<float>(x.values.begin(), x.values.end()), x.shape), y);
    results.push_back(y.download<float>());
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST(DeviceCombiner, KeepsTheOrderOfItsOperands) {
  TestProgram T;
  // Over 32 tiles, along rows end to end, and down columns.
  for (const auto& [shape, order] :
       {std::pair<Shape, ScanOrder>({140'000}, {0, true}), {{3, 5001}, {1, false, true}}, {{3000, 3}, {0}}}) {
    const Recurrence given(shape);
    const Recurrence answer = given.scanned(order);
    const Zip<2> sources = given.given_to(T);
    T.scan(sources, answer.expected_of(T), compose,
           {order.axis, order.reverse, order.exclusive, order.exclusive ? Identity{1, 0} : Identity()});
  }
  const Recurrence given({9000});
  const Recurrence running = given.scanned({});
  const Zip<2> sources = given.given_to(T);
  T.reduce(sources,
           Recurrence(array_of(u32, {running.gains[8999]}), array_of(u32, {running.values[8999]})).expected_of(T),
           compose);
  T.check({.seeds = 2});
}

TEST(DeviceCombiner, ScansTuplesOfHundredsOfBytes) {
  for (const auto& [length, in_segments] : {std::pair<index_t, bool>(300, false), {15, true}}) {
    TestProgram T;
    const Region offsets = T.given(array_of(i32, {0, static_cast<Real>(length)}));
    std::vector<Region> sources;
    std::vector<Region> destinations;
    for (int part = 0; part < 33; ++part) {
      const Array x = counting({length}, i64, part);
      const Region given = T.given(x);
      sources.push_back(in_segments ? T.segments(given, offsets) : given);
      destinations.push_back(T.expecting(scanned(x, i64, sum())));
    }
    T.scan_values(sources, destinations, [](const std::vector<Expr>& left, const std::vector<Expr>& right) {
      std::vector<Expr> sums;
      for (size_t part = 0; part < left.size(); ++part) sums.push_back(left[part] + right[part]);
      return sums;
    });
    T.check();
  }
}

}  // namespace
}  // namespace tilepp::test
