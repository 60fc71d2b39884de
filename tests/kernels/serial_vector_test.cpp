// A thread's own loop along memory moves vectors, unless its trips depend on each other through memory.

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

struct RowSum {
  const char* name;
  DType dtype;
  index_t length;
  bool is_dynamic;
  bool in_threads;
};

class SerialVector : public ::testing::TestWithParam<RowSum> {};

TEST_P(SerialVector, ReadsEachSectorAtMostTwice) {
  const RowSum& row = GetParam();
  TestProgram T;
  const Array values = whole_numbers({128, row.length}, row.dtype);
  const Region x = T.given(values, "x", {128, row.is_dynamic ? T.dynamic("length") : Expr(row.length)});
  const Region y = T.expecting(reduced(values, f32, sum(), 1));
  const auto add_up = [&](const Expr& i) {
    Var total = T.alloc_var(f32, 0);
    for (auto k : T.Serial(x.shape(1))) total += x(i, k);
    y(i) = total;
  };
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 128})) {
    if (row.in_threads) {
      for (auto i : T.Threads()) add_up(i);
    } else {
      for (auto i : T.Parallel(128)) add_up(i);
    }
  }
  const std::vector<LaunchReport> launches = T.check_and_count();
  if (!launches.empty()) {
    EXPECT_LE(launches[0].global_read_bytes, 2 * values.size() * size_of(row.dtype));
  }
}

INSTANTIATE_TEST_SUITE_P(Rows, SerialVector,
                         ::testing::Values(RowSum{"halves", f16, 32, false, false},
                                           RowSum{"floats", f32, 100, true, false}, RowSum{"bytes", i8, 48, true, true},
                                           RowSum{"one_vector", f32, 4, false, true}),
                         by_name);

TEST(SerialLoops, KeepTheOrderOfWhatTheirTripsShare) {
  constexpr index_t threads = 32;
  constexpr index_t length = 40;
  TestProgram T({.threads = threads});
  const Array values = whole_numbers({threads, length}, i32, 1, 9);
  const Array running = scanned(values, i32, sum(), {.axis = 1});
  const auto tabulated = [&](const std::function<Real(index_t, index_t)>& element) {
    return tabulate({threads, length}, i32, [&](const Index& i) { return element(i[0], i[1]); });
  };
  const auto in_each_row = [&](const std::function<void(const Expr&)>& body) {
    T.add_step([&T, body] {
      for (auto i : T.Threads()) body(i);
    });
  };
  const Region x = T.given(values);

  const Region in_place = T.changing(values, running, "in_place");
  in_each_row([&](const Expr& i) {
    for (auto k : T.Serial(length)) in_place(i, k) += in_place(i, k - 1);
  });
  const Region carried = T.expecting(running, "carried");
  in_each_row([&](const Expr& i) {
    Var total = T.alloc_var(i32, 0);
    for (auto k : T.Serial(length)) total += x(i, k), carried(i, k) = total;
  });
  const Region twice =
      T.expecting(tabulated([&](index_t i, index_t k) { return k + 1 < length ? -1 : values.at({i, k}); }), "twice");
  in_each_row([&](const Expr& i) {
    for (auto k : T.Serial(length)) twice(i, k) = x(i, k), twice(i, k - 1) = -1;
  });
  const Region limited = T.changing(
      values, tabulated([&](index_t i, index_t k) { return running.at({i, k}) < 70 ? 0 : values.at({i, k}); }),
      "limited");
  in_each_row([&](const Expr& i) {
    Var total = T.alloc_var(i32, 0);
    for (auto k : T.Serial(length)) {
      total += x(i, k);
      T.If(total < 70, [&] { limited(i, k) = 0; });
    }
  });
  const Region shifted = T.expecting(
      tabulated([&](index_t i, index_t k) { return k + 5 < length ? values.at({i, k + 5}) : 0; }), "shifted");
  in_each_row([&](const Expr& i) {
    for (auto k : T.Serial(5, length + 5)) shifted(i, k - 5) = x(i, k);
  });
  T.check(thorough);
}

}  // namespace
}  // namespace tilepp::test
