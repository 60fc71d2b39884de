// Parameters that take any strides: negative, transposed, with gaps, and for inputs zero.

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

TensorOptions any_strides(Builder& T) { return {.strides = {T.dynamic("row_stride"), T.dynamic("column_stride")}}; }

Datum with_strides(Datum datum, Shape strides) {
  datum.strides = std::move(strides);
  return datum;
}

TEST(AnyStrides, ServeElementsTilesAndDeviceWideOperations) {
  Builder T("any_strides");
  const Expr height = T.dynamic("height");
  const Region x = T.input("x", {height, 64}, i32, any_strides(T));
  const Region doubled = T.output("doubled", {height, 64}, i32, any_strides(T));
  const Region sums = T.output("sums", {height, 64}, i32, any_strides(T));
  for (auto block : T.Kernel(T.ceildiv(height, 4))) {
    const Region tile = T.alloc_shared({4, 64}, i32);
    T.copy(x(block * 4, 0), tile);
    T.copy(tile, doubled(block * 4, 0));
    for (auto [i, j] : T.Parallel(4, 64)) doubled(block * 4 + i, 63 - j) += x(block * 4 + i, 63 - j);
  }
  T.cumsum(x, sums, {.dim = 1});
  Runner runner(T.finish(), thorough);
  const Array values = whole_numbers({7, 64}, i32);
  const Array twice = mapped(values, i32, [](Real value) { return 2 * value; });
  const std::vector<Shape> layouts = {{-64, -1}, {1, -8}, {-132, 2}};
  for (size_t i = 0; i < layouts.size(); ++i)
    runner.check({with_strides(in(values), layouts[i]), with_strides(out(twice), layouts[(i + 1) % 3]),
                  with_strides(out(scanned(values, i32, sum(), {1})), layouts[(i + 2) % 3])});
}

TEST(AnyStrides, MayBeNegativeConstants) {
  Builder T("reversed");
  const Expr height = T.dynamic("height");
  const Region x = T.input("x", {height, 32}, f32, {.strides = {-32, 1}});
  const Region y = T.output("y", {height, 32}, f32, {.strides = {32, -1}});
  T.copy(x, y);
  const Array values = counting({70, 32}, f32);
  Runner(T.finish(), thorough).check({with_strides(in(values), {-32, 1}), with_strides(out(values), {32, -1})});
}

TEST(AnyStrides, KeepsTheSignOfAStrideThatTheProgramUses) {
  Builder T("stride_as_value");
  const Expr step = T.dynamic("step");
  const Region x = T.input("x", {3}, i32, {.strides = {step}});
  const Region y = T.output("y", {3}, i64);
  for (auto block : T.Kernel(1, {.threads = 32}))
    y(0) = T.if_then_else(step < 0, -step, 0), y(1) = T.floordiv(step, 2), y(2) = x(slice(0, step)).shape(0);
  Runner(T.finish()).check({with_strides(in(counting({3}, i32)), {-3}), out(array_of(i64, {3, -2, 0}))});
}

TEST(AnyStrides, TakeAPipelinedGemmOffTensorMaps) {
  Builder T("upside_down_gemm");
  const Region a = T.input("a", {64, 128}, f16, {.strided = true});
  const Region b = T.input("b", {128, 64}, f16, {.strides = {T.dynamic("pitch"), 1}});
  const Region c = T.output("c", {64, 64}, f32, {.strides = {-64, 1}});
  for (auto block : T.Kernel(1)) {
    const Region a_tile = T.alloc_shared({64, 32}, f16);
    const Region b_tile = T.alloc_shared({32, 64}, f16);
    const Region sums = T.alloc_fragment({64, 64}, f32);
    T.clear(sums);
    for (auto step : T.Pipelined(4)) {
      T.copy(a(0, step * 32), a_tile);
      T.copy(b(step * 32, 0), b_tile);
      T.gemm(a_tile, b_tile, sums);
    }
    T.copy(sums, c);
  }
  const Array left = whole_numbers({64, 128}, f16);
  const Array right = whole_numbers({128, 64}, f16, -9, 9, 1);
  const Array answer = tabulate({64, 64}, f32, [&](const Index& at) {
    Real total = 0;
    for (index_t k = 0; k < 128; ++k) total += left.at({at[0], k}) * right.at({k, at[1]});
    return total;
  });
  Runner runner(T.finish(), {.other_archs = {"sm_80"}});
  for (const index_t sign : {1, -1})
    runner.check({with_strides(in(left), {sign * 128, 1}), with_strides(in(right), {-sign * 72, 1}),
                  with_strides(out(answer), {-64, 1})});
}

}  // namespace
}  // namespace tilepp::test
