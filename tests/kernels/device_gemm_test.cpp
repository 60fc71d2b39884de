// T.gemm on whole tensors.

#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

TEST(DeviceGemm, PicksItsKernelsByShape) {
  Builder T("gemm");
  const Expr m = T.dynamic("m");
  const Expr n = T.dynamic("n");
  const Expr k = T.dynamic("k");
  const Region a = T.input("a", {m, k}, f16);
  const Region b = T.input("b", {n, k}, f16);
  T.gemm(a, b, T.output("c", {m, n}, f32), {.transpose_b = true, .clear_accum = true});
  Runner runner(T.finish());
  struct Problem {
    index_t m, n, k;
    size_t launches;
  };
  for (const Problem& size : {Problem{1, 72, 512, 1},
                              {40, 1, 512, 1},
                              {150, 72, 136, 1},
                              {8, 72, 8192, 2},
                              {40, 40, 4096, 2},
                              {5, 3, 0, 1},
                              {0, 8, 8, 0}}) {
    SCOPED_TRACE(to_string({size.m, size.n, size.k}));
    const Array left = whole_numbers({size.m, size.k}, f16, -3, 3, 1);
    const Array right = whole_numbers({size.n, size.k}, f16, -3, 3, 2);
    const size_t before = runner.counts().size();
    runner.check({in(left), in(right), out(matrix_product(left, transposed(right)))});
    if (!runner.counts().empty()) {
      EXPECT_EQ(runner.counts().size() - before, size.launches);
    }
  }
}

Array matrix_at(const Array& batch, index_t number) {
  return batch.shape.size() == 2 ? batch
                                 : tabulate({batch.shape[1], batch.shape[2]}, batch.dtype,
                                            [&](const Index& at) { return batch.at({number, at[0], at[1]}); });
}

TEST(DeviceGemm, TakesBatchesAndOtherDtypes) {
  TestProgram T;
  for (const auto& [dtype, right_shape] :
       {std::pair<DType, Shape>(bf16, {3, 40, 24}), {f32, {40, 24}}, {i8, {3, 40, 24}}}) {
    const DType sum = dtype == i8 ? i32 : f32;
    const Array left = whole_numbers({3, 40, 20}, dtype, -3, 3, 1);
    const Array right = whole_numbers(right_shape, dtype, -3, 3, 2);
    const Array before = whole_numbers({3, 20, 24}, sum);
    Array after = before;
    for (index_t number = 0; number < 3; ++number) {
      const Array product = matrix_product(transposed(matrix_at(left, number)), matrix_at(right, number), sum);
      for (index_t i = 0; i < product.size(); ++i) after[number * product.size() + i] += product[i];
    }
    const Region a = T.given(left);
    const Region b = T.given(right);
    T.gemm(a, b, T.changing(before, after), {.transpose_a = true});
  }
  T.check(both_generations);
}

TEST(DeviceGemm, MayWriteOverAnOperand) {
  TestProgram T;
  const Array x = whole_numbers({70, 70}, f64);
  const Region square = T.changing(x, matrix_product(x, x, f64, &x));
  T.gemm(square, square, square);
  T.check();
}

}  // namespace
}  // namespace tilepp::test
