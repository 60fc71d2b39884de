// The examples of the page for CUB and Thrust users, and the rows of its table.

#include <gmock/gmock.h>
#include <tilepp/tilepp.h>

namespace tilepp {
namespace {

using testing::ElementsAre;
using Integers = std::vector<int>;

/// Other tests compile these operations. Here it is their spelling and their meaning that count.
class CubPage : public testing::Test {
 protected:
  /// Runs `body(T, n, tensors)` on in-out vectors that start as `given`, and gives what they hold afterwards.
  template <class Body>
  std::vector<Integers> after(const std::vector<Integers>& given, const Body& body) const {
    Builder T("example");
    const Expr n = T.dynamic("n");
    std::vector<Region> regions;
    std::vector<Tensor> tensors;
    for (const Integers& values : given) {
      regions.push_back(T.inout("vector", {values.size() == given[0].size() ? n : std::ssize(values)}, i32));
      tensors.push_back(device.upload(values, {std::ssize(values)}));
    }
    body(T, n, regions);
    device.compile(T.finish()).launch(std::vector<Argument>(tensors.begin(), tensors.end()));
    std::vector<Integers> results;
    for (const Tensor& tensor : tensors) results.push_back(tensor.download<int>());
    return results;
  }

  const Device device = Device::open({.kind = DeviceKind::reference});
};

TEST_F(CubPage, Sums) {
  Builder T("sum");
  auto n = T.dynamic("n");
  auto x = T.input("x", {n}, f32);
  T.reduce_sum(x, T.output("total", {1}, f32));
  const Module sum = device.compile(T.finish());

  const Tensor total = device.empty({1}, f32);
  sum(device.upload(std::vector{1.5F, 2.5F}, {2}), total);
  EXPECT_THAT(total.download<float>(), ElementsAre(4));
}

TEST_F(CubPage, SelectsAndUsesTheCount) {
  const auto body = [](Builder& T, const Expr& n, const std::vector<Region>& tensors) {
    const Region &x = tensors[0], &y = tensors[1];
    auto kept = T.alloc_global({n}, i32);
    auto count = T.alloc_global({1}, i64);
    T.select(x, [](Expr value) { return value % 2 == 0; }, kept, count);
    auto length = T.read(count(0));
    T.sort(kept(slice(0, length)), y(slice(0, length)), {.descending = true});
  };
  EXPECT_THAT(after({{2, 7, 8, 4, 1}, Integers(5, -1)}, body)[1], ElementsAre(8, 4, 2, -1, -1));
}

TEST_F(CubPage, ReducesByKey) {
  const auto body = [](Builder& T, const Expr& n, const std::vector<Region>& tensors) {
    const Region &keys = tensors[0], &x = tensors[1], &distinct = tensors[2], &sums = tensors[3], &count = tensors[4];
    auto offsets = T.alloc_global({n + 1}, i32);
    T.unique(keys, distinct, offsets, count);
    auto runs = T.read(count(0));
    T.reduce_sum(T.segments(x, offsets(slice(0, runs + 1))), sums(slice(0, runs)));
  };
  const auto results = after({{5, 5, 9, 5}, {1, 2, 3, 4}, Integers(4), Integers(4), {0}}, body);
  EXPECT_THAT(results[2], ElementsAre(5, 9, 5, 0));
  EXPECT_THAT(results[3], ElementsAre(3, 3, 4, 0));
}

TEST_F(CubPage, ScansWithAnOperator) {
  const auto body = [](Builder& T, const Expr&, const std::vector<Region>& tensors) {
    const Region &gate = tensors[0], &x = tensors[1];
    T.scan(T.zip(gate, x), [&](const auto& left, const auto& right) {
      auto [g0, x0] = left;
      auto [g1, x1] = right;
      return T.tuple(g0 * g1, g1 * x0 + x1);
    });
  };
  EXPECT_THAT(after({{9, 2, 0, 3}, {1, 1, 5, 1}}, body)[1], ElementsAre(1, 3, 5, 16));
}

TEST_F(CubPage, HasATableThatHolds) {
  const auto expect_y = [&](const Integers& expected, const auto& call) {
    const auto body = [&](Builder& T, const Expr&, const std::vector<Region>& tensors) {
      call(T, tensors[0], tensors[1], tensors[2]);
    };
    EXPECT_EQ(after({{3, 0, 4, 1}, {0, 1, 4}, Integers(expected.size())}, body)[2], expected);
  };
  const auto larger = [](Expr a, Expr b) { return Builder::max(a, b); };
  expect_y({2}, [](Builder& T, auto x, auto, auto y) { T.reduce_argmax(x, y); });
  expect_y({4}, [&](Builder& T, auto x, auto, auto y) { T.reduce(x, y, larger); });
  expect_y({0, 3, 3, 7}, [](Builder& T, auto x, auto, auto y) { T.cumsum(x, y, {.exclusive = true}); });
  expect_y({3, 3, 4, 4}, [&](Builder& T, auto x, auto, auto y) { T.scan(x, y, larger); });
  expect_y({3, 5}, [](Builder& T, auto x, auto offsets, auto y) { T.reduce_sum(T.segments(x, offsets), y); });
  expect_y({3, 0, 1, 4}, [](Builder& T, auto x, auto offsets, auto y) { T.sort(T.segments(x, offsets), y); });
  expect_y({3, 4, 1, 0}, [](Builder& T, auto x, auto, auto y) { T.select(x, x, y, T.alloc_global({1}, i32)); });
  expect_y({4, 3}, [](Builder& T, auto x, auto, auto y) { T.topk(x, y, T.alloc_global({2}, i32)); });
  expect_y({4, 3, 1, 0}, [](Builder& T, auto x, auto, auto y) {
    T.sort(T.zip(x, x(slice(3, 4, -1))), T.zip(T.alloc_global({4}, i32), y));
  });
}

}  // namespace
}  // namespace tilepp
