// The host level, grids, names and printing.

#include <tilepp/export.h>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

TEST(Grid, MayBeTallOrEmptyOnAnyAxis) {
  Builder T("grid");
  const Expr depth = T.dynamic("depth");
  const Expr height = T.dynamic("height");
  const Expr width = T.dynamic("width");
  const Region y = T.output("y", {depth, height, width}, i32);
  for (auto [i, j, k] : T.Kernel(width, height, depth, {.threads = 32})) y(k, j, i) = (k * height + j) * width + i;
  Runner runner(T.finish());
  for (const Shape& shape : {Shape{2, 3, 5}, {1, 66'000, 1}, {66'000, 1, 1}, {0, 3, 3}, {3, 0, 3}, {3, 3, 0}})
    runner.check({out(counting(shape, i32))});
}

TEST(Grid, OfNegativeSizeDoesNothing) {
  TestProgram T;
  const Expr negative = T.unknown(-2);
  const Region y = T.changing(filled({1}, i32, 0), filled({1}, i32, 0));
  for (auto [i, j] : T.Kernel(negative, negative)) T.atomic_add(y(0), 1);
  T.check();
}

TEST(Grid, RunsEachBlockOnceWhenPersistent) {
  TestProgram T;
  const Region y = T.changing(filled({30, 50}, i32, 0), counting({30, 50}, i32));
  for (auto [j, i] : T.Kernel(50, 30, {.threads = 32, .persistent = true})) y(i, j) += i * 50 + j;
  T.check();
}

TEST(Host, RunsRoundsThatADynamicLengthDecides) {
  Builder T("doubling_scan");
  const Expr n = T.dynamic("n");
  const Region x = T.input("x", {n}, i32);
  const Region y = T.output("y", {n}, i32);
  const Region previous = T.alloc_global({n}, i32);
  const Expr rounds = T.let(T.ceil_log2(n), "ceil_log2");
  T.copy(x, y);
  for (auto round : T.Serial(rounds)) {
    const Expr reach = T.let(index_t{1} << round, "reach");
    T.copy(y, previous);
    for (auto b : T.Kernel(T.ceildiv(n, 512)))
      for (auto i : T.Parallel(512)) y(b * 512 + i) += previous(b * 512 + i - reach);
  }
  Runner runner(T.finish(), thorough);
  for (const index_t length : {0, 1, 2, 1024, 1025}) {
    const Array values = whole_numbers({length}, i32, 1, 9);
    runner.check({in(values), out(scanned(values, i32, sum()))});
  }
}

TEST(Host, PassesItsValuesToKernelsExactly) {
  Builder T("values");
  const Expr n = T.scalar("n", i64);
  const Region y = T.output("y", {3}, i64);
  const Expr rounds = T.let(T.ceil_log2(n), "rounds");
  const Expr covered = T.let(index_t{1} << rounds, "covered");
  for (auto block : T.Kernel(1, {.threads = 32})) {
    Var doubled = T.alloc_var(i64, 1);
    for (auto round : T.Serial(rounds)) doubled *= 2;
    y(0) = rounds;
    y(1) = covered - n;
    y(2) = doubled;
  }
  Runner runner(T.finish());
  for (const int power : {1, 21, 31, 53}) {
    const index_t low = index_t{1} << power;
    runner.check({number(low), out(array_of(i64, {Real(power), 0, Real(low)}))});
    runner.check({number(low + 1), out(array_of(i64, {Real(power + 1), Real(low - 1), Real(2 * low)}))});
  }
}

TEST(Host, PassesAValueIn32BitsWhereItIsSureToFit) {
  Builder T("narrowed");
  const Expr n = T.dynamic("n");
  const Region y = T.inout("y", {n}, i32);
  const Expr rounds = T.let(T.ceil_log2(n), "rounds");
  const Expr covered = T.let(index_t{1} << rounds, "covered");
  for (auto block : T.Kernel(1, {.threads = 32}))
    for (auto round : T.Serial(rounds)) y(covered - 1 - round) = 1;
  const std::string cuda = emit(T.finish(), {.arch = "sm_80", .general = true});
  for (const char* text : {"int rounds", "for (int ", "long long covered"})
    EXPECT_NE(cuda.find(text), std::string::npos) << text << " is not in\n" << cuda;
}

TEST(Host, BranchesAndLoopsAroundLaunches) {
  Builder T("choices");
  const Expr n = T.scalar("n", i32);
  const Region y = T.inout("y", {1}, i64);
  const auto append = [&](const Expr& digit) {
    for (auto block : T.Kernel(1, {.threads = 32})) y(0) = y(0) * 10 + digit;
  };
  Var left = T.alloc_var(i32, n);
  T.While([&] { return left > 0; },
          [&] {
            left -= 1;
            T.If(left == 4, [&] { T.Continue(); });
            T.If(left == 1, [&] { T.Break(); });
            append(left);
          });
  T.If(left == 1, [&] { append(9); }).Else([&] { T.fill(y, -1); });
  Runner runner(T.finish());
  runner.check({number(7), inout(filled({1}, i64, 1), filled({1}, i64, 165329))});
  runner.check({number(0), inout(filled({1}, i64, 1), filled({1}, i64, -1))});
}

TEST(Host, AllocatesTemporariesInALoop) {
  TestProgram T;
  const Expr rounds = T.unknown(4);
  const Region y = T.changing(filled({4}, f32, 0), array_of(f32, {0, 100, 400, 900}));
  for (auto round : T.Serial(rounds)) {
    const Region scratch = T.alloc_global({round, 100}, f16, "scratch");
    T.fill(scratch, round);
    for (auto row : T.Kernel(round)) {
      const Region total = T.alloc_fragment({1}, f32);
      T.reduce_sum(scratch(row, all), total);
      T.atomic_add(y(round), total(0));
    }
  }
  T.check();
}

TEST(Host, CopiesAndFillsWholeTensors) {
  Builder T("whole");
  const Expr rows = T.dynamic("rows");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {rows, columns}, f32);
  const Region narrowed = T.output("narrowed", {rows, columns}, i8);
  const Region turned = T.output("turned", {columns, rows}, f32);
  const Region marked = T.output("marked", {rows, columns}, f16);
  T.copy(x, narrowed);
  T.copy(T.transposed(x), turned);
  T.clear(marked);
  T.fill(marked(all, slice(1, columns, 2)), rows);
  Runner runner(T.finish(), thorough);
  for (const Shape& shape : {Shape{64, 128}, {37, 101}, {601, 3}, {3, 601}, {1, 1}, {0, 5}}) {
    const Array values = whole_numbers(shape, f32, -200, 200);
    runner.check({in(values), out(converted(values, i8)),
                  out(tabulate({shape[1], shape[0]}, f32, [&](const Index& i) { return values.at({i[1], i[0]}); })),
                  out(tabulate(shape, f16, [&](const Index& i) { return i[1] % 2 * shape[0]; }))});
  }
}

TEST(Host, CopiesManySmallMatricesInOneBlock) {
  Builder T("small");
  const Expr batch = T.dynamic("batch");
  const Expr rows = T.dynamic("rows");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {batch, rows, columns}, f32);
  const Region shifted = T.output("shifted", {batch, rows, columns}, f32);
  const Region turned = T.output("turned", {batch, columns, rows}, f32);
  T.copy(T.transposed(x(all, slice(1, rows), all)), T.transposed(shifted), {.fill = 99});
  T.copy(T.transposed(x), turned);
  Runner runner(T.finish());
  for (const Shape& shape : {Shape{301, 3, 7}, {49, 13, 15}, {19, 6, 30}}) {
    SCOPED_TRACE(to_string(shape));
    const Array values = whole_numbers(shape, f32);
    const auto next_row = [&](const Index& i) { return i[1] + 1 < shape[1] ? values.at({i[0], i[1] + 1, i[2]}) : 99; };
    const auto mirrored = [&](const Index& i) { return values.at({i[0], i[2], i[1]}); };
    const size_t earlier = runner.counts().size();
    runner.check({in(values), out(tabulate(shape, f32, next_row)),
                  out(tabulate({shape[0], shape[2], shape[1]}, f32, mirrored))});
    for (size_t i = earlier; i < runner.counts().size(); ++i) EXPECT_LT(runner.counts()[i].grid[0], shape[0]);
  }
}

TEST(Host, CopiesOverlappingRegions) {
  TestProgram T;
  const Expr n = T.dynamic("n");
  const auto answer = [](const Index& i) { return i[0] == 0 ? 0 : i[0] - 1; };
  const Region y = T.changing(counting({20'000}, i32), tabulate({20'000}, i32, answer), "y", {n});
  T.copy(y(slice(0, n - 1)), y(slice(1, n - 1)));
  T.check();
}

TEST(Names, ThatCudaReservesOrThatRepeatAreHarmless) {
  const std::vector<std::string> names = {"x",    "x",      "x_1",  "int",      "threadIdx", "min",   "__shared__",
                                          "half", "float4", "expf", "2 d",      "",          "größe", "a*/b\"\\\n",
                                          "NULL", "printf", "main", "warpSize", "asm"};
  Builder T("__global__ int");
  const Expr n = T.dynamic("blockIdx");
  const Region x = T.input("class", {n}, f32);
  const Region y = T.output("class", {n}, f32);
  const Expr one = T.scalar("for", i32);
  for (auto block : T.Kernel(1)) {
    Region last = x;
    for (const std::string& name : names) {
      const Region next = &name == &names[3] ? T.alloc_fragment({32}, f32, name) : T.alloc_shared({32}, f32, name);
      Var step = T.alloc_var(f32, T.let(T.min(one, 5), name), name);
      step *= T.exp(T.cast(one - 1, f32));
      for (auto i : T.Parallel(32)) next(i) = last(i) + step;
      last = next;
    }
    T.copy(last, y(0));
  }
  Runner(T.finish()).check({in(counting({32}, f32)), out(counting({32}, f32, names.size())), number(1)});
}

TEST(Print, KeepsTextAsText) {
  TestProgram T;
  T.add_step([&] {
    T.print("100% \"sure\" %d %s %n \\n ?\?/ größe");
    T.print("{}%, {{}} and {}", 5, -7);
  });
  T.check_printed({"100% \"sure\" %d %s %n \\n ?\?/ größe", "5%, {} and -7"});
}

TEST(Print, ShowsEveryDtype) {
  TestProgram T;
  std::vector<std::string> lines;
  const auto expect = [&](DType dtype, Real value, const char* text) {
    const Region x = T.given(filled({1}, dtype, value));
    T.add_step([&T, x] { T.print(std::string(name_of(x.dtype())) + " {}", x(0)); });
    lines.push_back(std::string(name_of(dtype)) + " " + text);
  };
  for (const DType dtype : {f8e4m3, f8e5m2, f16, bf16, f32, f64}) expect(dtype, -1.5, "-1.5");
  expect(f32, -inf, "-inf");
  expect(boolean, 1, "true");
  expect(i8, -128, "-128");
  expect(u32, highest_of(u32), "4294967295");
  expect(i64, lowest_of(i64), "-9223372036854775808");
  expect(u64, highest_of(u64), "18446744073709551615");
  T.check_printed(lines);
}

TEST(Print, HappensOnceAtEachLevel) {
  TestProgram T;
  const Expr blocks = T.unknown(2);
  const Region x = T.given(counting({2, 64}, i32));
  T.print("host {}", blocks);
  for (auto block : T.Kernel(blocks)) {
    const Region totals = T.alloc_fragment({2}, i32);
    T.reduce_sum(T.staged(x, Memory::fragment), totals);
    T.print("block {}", block);
    for (auto i : T.Parallel(2)) T.print("block {} row {}: {}", block, i, totals(i));
  }
  T.check_printed({"host 2", "block 0", "block 1", "block 0 row 0: 2016", "block 0 row 1: 6112", "block 1 row 0: 2016",
                   "block 1 row 1: 6112"});
}

}  // namespace
}  // namespace tilepp::test
