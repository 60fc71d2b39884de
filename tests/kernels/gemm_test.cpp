// T.gemm is right for any operands. The data are whole numbers, so that every order of summing gives the same bits.

#include <fmt/core.h>

#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

struct GemmTypes {
  const char* name;
  DType a;
  DType b;
  DType c = f32;
  bool tf32 = false;
  index_t largest = 4;  ///< Of `a`'s elements.
};

/// One product, from tensors to a tensor, through tiles.
struct Product {
  index_t m;
  index_t n;
  index_t k;
  GemmOptions options = {};
  std::array<Memory, 3> memories = {Memory::shared, Memory::shared, Memory::fragment};
  GemmTypes types = {"", f16, f16};
};

Array operand(const Shape& shape, DType dtype, index_t largest, unsigned seed) {
  return whole_numbers(shape, dtype, lowest_of(dtype) < 0 ? -largest : 0, largest, seed);
}

void add_product(TestProgram& T, const Product& product) {
  const auto& [m, n, k, options, memories, types] = product;
  const Array a = operand({m, k}, types.a, types.largest, 1);
  const Array b = operand({k, n}, types.b, 3, 2);
  const Array before = operand({m, n}, types.c, 9, 3);
  const Region left = T.given(options.transpose_a ? transposed(a) : a, "a");
  const Region right = T.given(options.transpose_b ? transposed(b) : b, "b");
  const std::string name =
      fmt::format("c_{}x{}x{}_{}{}_{}_{}_{}", m, n, k, "nt"[options.transpose_a], "nt"[options.transpose_b],
                  to_string(memories[0]), to_string(memories[1]), to_string(memories[2]));
  const Region result =
      T.changing(before, matrix_product(a, b, types.c, options.clear_accum ? nullptr : &before), name);
  T.add_step([=, &T] {
    const Region a_tile = T.staged(left, product.memories[0]);
    const Region b_tile = T.staged(right, product.memories[1]);
    const auto multiply = [&](const Region& c) { T.gemm(a_tile, b_tile, c, product.options); };
    product.options.clear_accum ? T.produce(result, product.memories[2], multiply)
                                : T.modify(result, product.memories[2], multiply);
  });
}

using GemmOfDtypes = testing::TestWithParam<GemmTypes>;

TEST_P(GemmOfDtypes, InEachTransposition) {
  const GemmTypes& types = GetParam();
  TestProgram T;
  for (const bool transpose_a : {false, true})
    for (const bool transpose_b : {false, true})
      add_product(T, {.m = 64,
                      .n = 32,
                      .k = size_of(types.a) > 2 ? 16 : 64,
                      .options = {transpose_a, transpose_b, transpose_a == transpose_b, types.tf32},
                      .types = types});
  T.check(both_generations);
}

// f32's elements need 12 bits, which tf32 would lose; f64's need 31, and i32's sums wrap.
INSTANTIATE_TEST_SUITE_P(
    All, GemmOfDtypes,
    testing::Values(GemmTypes{"f16", f16, f16, f32, false, 2000}, GemmTypes{"bf16", bf16, bf16, f32, false, 250},
                    GemmTypes{"f16_into_f16", f16, f16, f16, false, 60}, GemmTypes{"e4m3", f8e4m3, f8e4m3},
                    GemmTypes{"e5m2_e4m3", f8e5m2, f8e4m3}, GemmTypes{"i8", i8, i8, i32, false, 127},
                    GemmTypes{"u8_i8", u8, i8, i32, false, 255}, GemmTypes{"i8_into_f32", i8, i8, f32, false, 127},
                    GemmTypes{"f32", f32, f32, f32, false, 4000}, GemmTypes{"tf32", f32, f32, f32, true, 1000},
                    GemmTypes{"f64", f64, f64, f64, false, 2000000000},
                    GemmTypes{"f16_bf16", f16, bf16, f32, false, 2000},
                    GemmTypes{"i32", i32, i32, i32, false, 2000000000}),
    by_name);

using GemmOfRowBytes = testing::TestWithParam<int>;

/// The length of a tile's rows decides its swizzle.
TEST_P(GemmOfRowBytes, AlongAndAcrossTheSum) {
  const index_t bytes = GetParam();
  TestProgram T;
  add_product(T, {64, 24, bytes / 2, {.transpose_b = true}});
  add_product(T, {64, bytes / 2, 32, {.transpose_a = true}});
  add_product(T, {.m = 64, .n = 16, .k = bytes, .options = {.transpose_b = true}, .types = {"", i8, i8, i32}});
  T.check(both_generations);
}

INSTANTIATE_TEST_SUITE_P(All, GemmOfRowBytes, testing::Values(32, 64, 96, 128, 192, 256),
                         testing::PrintToStringParamName());

using GemmFromMemory = testing::TestWithParam<Memory>;

TEST_P(GemmFromMemory, WithEachOther) {
  TestProgram T;
  for (size_t turn = 0; turn < 3; ++turn) {
    const Memory b = all_memories[turn];
    add_product(T, {64, 16, 32, {.clear_accum = turn == 0}, {GetParam(), b, rotated(GetParam(), 2 * turn)}});
  }
  add_product(T, {64, 32, 32, {.transpose_a = true}, {GetParam(), Memory::shared, Memory::fragment}});
  add_product(T, {64, 32, 32, {}, {GetParam(), Memory::shared, Memory::fragment}});
  T.check(both_generations);
}

INSTANTIATE_TEST_SUITE_P(All, GemmFromMemory, testing::ValuesIn(all_memories),
                         [](const auto& entry) { return to_string(entry.param); });

struct GemmShape {
  index_t m;
  index_t n;
  index_t k;
  int threads;
};
using GemmOfShape = testing::TestWithParam<GemmShape>;

TEST_P(GemmOfShape, OnItsThreads) {
  const auto [m, n, k, threads] = GetParam();
  TestProgram T({.threads = threads});
  add_product(T, {m, n, k});
  T.check(both_generations);
}

INSTANTIATE_TEST_SUITE_P(All, GemmOfShape,
                         testing::ValuesIn<std::vector<GemmShape>>({{1, 1, 1, 32},
                                                                    {64, 64, 0, 128},
                                                                    {16, 8, 16, 32},
                                                                    {17, 23, 5, 64},
                                                                    {16, 104, 24, 384},
                                                                    {100, 72, 40, 96},
                                                                    {128, 192, 32, 256},
                                                                    {192, 40, 48, 384},
                                                                    {256, 32, 16, 128},
                                                                    {64, 256, 32, 256},
                                                                    {128, 64, 32, 160},
                                                                    {128, 128, 16, 1024}}),
                         [](const auto& entry) {
                           const GemmShape& shape = entry.param;
                           return fmt::format("{}x{}x{}_on_{}", shape.m, shape.n, shape.k, shape.threads);
                         });

/// Two matrices, and the block's own copies of them.
class Gemm : public testing::Test {
 protected:
  /// Adds a step that makes `answer` in a fragment, from the two in `memory`.
  void expect(const Array& answer, const char* name, Memory memory,
              const std::function<void(const Region&, const Region&, const Region&)>& make) {
    const Region result = T.expecting(answer, name);
    T.add_step([=, this] {
      const Region left = T.staged(a_tensor, memory);
      const Region right = T.staged(b_tensor, Memory::shared);
      T.produce(result, Memory::fragment, [&](const Region& c) { make(left, right, c); });
    });
  }

  /// The same, with `make` given their product.
  void expect_from_product(const Array& answer, const char* name,
                           const std::function<void(const Region&, const Region&)>& make) {
    expect(answer, name, Memory::shared, [=, this](const Region& left, const Region& right, const Region& result) {
      const Region sums = T.alloc_fragment({64, 64}, f32, "sums");
      T.gemm(left, right, sums, overwrite);
      make(sums, result);
    });
  }

  static constexpr GemmOptions overwrite{.clear_accum = true};
  TestProgram T;
  Array a = whole_numbers({64, 128}, f16, -2, 2, 1);
  Array b = whole_numbers({128, 64}, f16, -2, 2, 2);
  Array ab = matrix_product(a, b);
  Region a_tensor = T.given(a, "a");
  Region b_tensor = T.given(b, "b");
};

TEST_F(Gemm, OfSlicesAtFixedPlaces) {
  for (const auto& [name, memory, first] : {std::tuple("whole_swizzles", Memory::shared, 64),
                                            {"inside_a_swizzle", Memory::shared, 16},
                                            {"off_alignment", Memory::shared, 3},
                                            {"of_a_fragment", Memory::fragment, 32}}) {
    const index_t at = first;
    expect(matrix_product(part_of(a, {0, at}, {64, 32}), part_of(b, {at, at / 2}, {32, 32})), name, memory,
           [=, this](auto& left, auto& right, auto& c) {
             T.gemm(left(all, slice(at, 32)), right(slice(at, 32), slice(at / 2, 32)), c, overwrite);
           });
  }
  T.check(both_generations);
}

TEST_F(Gemm, OfSlicesThatMove) {
  expect(ab, "by_steps", Memory::shared, [&](auto& left, auto& right, auto& c) {
    T.clear(c);
    for (auto k : T.Serial(0, 128, 32)) T.gemm(left(all, slice(k, 32)), right(slice(k, 32), all), c);
  });
  const Expr five = T.unknown(5);
  expect(matrix_product(part_of(a, {0, 5}, {64, 5}), part_of(b, {5, 0}, {5, 64})), "of_unknown_size", Memory::shared,
         [&](auto& left, auto& right, auto& c) {
           T.gemm(left(all, slice(five, five)), right(slice(five, five), all), c, overwrite);
         });
  expect(matrix_product(part_of(a, {0, 1}, {64, 16}, {1, 2}), part_of(b, {40, 0}, {16, 64}, {-1, 1})), "with_steps",
         Memory::shared, [&](auto& left, auto& right, auto& c) {
           T.gemm(left(all, slice(1, 16, 2)), right(slice(40, 16, -1), all), c, overwrite);
         });
  T.check(both_generations);
}

TEST_F(Gemm, OfViewsAndOverhangs) {
  expect(matrix_product(part_of(a, {0, 0}, {64, 64}), part_of(b, {64, 0}, {64, 64})), "one_of_a_stack", Memory::shared,
         [&](auto& left, auto& right, auto& c) {
           T.gemm(left(all, slice(0, 64)), T.view(right, {2, 64, 64})(1, all, all), c, overwrite);
         });
  expect(matrix_product(part_of(a, {-3, 112}, {64, 32}), part_of(b, {0, 0}, {32, 64})), "past_the_tensor",
         Memory::global, [&](auto& left, auto& right, auto& c) {
           T.gemm(left(slice(-3, 64), slice(112, 32)), right(slice(0, 32), all), c, overwrite);
         });
  const Array inside =
      tabulate({64, 96}, f32, [&](const Index& at) { return at[1] < 32 ? 7 : 7 + ab.at({at[0], at[1] - 32}); });
  expect(inside, "into_a_slice", Memory::shared, [&](auto& left, auto& right, auto& c) {
    T.fill(c, 7);
    T.gemm(left, right, c(all, slice(32, 64)));
  });
  T.check(both_generations);
}

TEST_F(Gemm, FeedsReductions) {
  expect_from_product(reduced(ab, f32, maximum(), 1), "row_peaks", [&](auto& sums, auto& y) { T.reduce_max(sums, y); });
  expect_from_product(reduced(ab, f32, sum(), 0), "column_sums",
                      [&](auto& sums, auto& y) { T.reduce_sum(sums, y, {.dim = 0}); });
  T.check(both_generations);
}

TEST_F(Gemm, FeedsScans) {
  for (const int axis : {0, 1})
    expect_from_product(scanned(ab, f32, sum(), {.axis = axis, .reverse = axis == 0}), axis == 0 ? "up" : "across",
                        [=, this](auto& sums, auto& y) { T.cumsum(sums, y, {.dim = axis, .reverse = axis == 0}); });
  T.check(both_generations);
}

TEST_F(Gemm, TakesPartsWhoseOffsetsSimplifyLater) {
  const Expr first = T.unknown(5) % 8;
  const Array answer = matrix_product(part_of(a, {0, 0}, {64, 64}), part_of(b, {0, 0}, {64, 64}));
  expect(answer, "y", Memory::shared, [=, this](auto& left, auto& right, auto& y) {
    for (auto k : T.Serial(first, first + 1)) {
      const Slice part = slice(T.floormod(k - first, 2) * 64, 64);
      T.gemm(left(all, part), right(part, all), y, overwrite);
    }
  });
  T.check(both_generations);
}

TEST_F(Gemm, FeedsParallelLoops) {
  const Array peaks = reduced(ab, f32, maximum(), 1);
  const auto element = [&](const Index& at) {
    return ab.at(at) - peaks[at[0]] + b.at({0, at[1]}) * at[0] + ab.at({at[1], at[0]});
  };
  expect_from_product(tabulate({64, 64}, f32, element), "y", [&](auto& sums, auto& y) {
    const Region peak = T.alloc_fragment({64}, f32, "peak");
    T.reduce_max(sums, peak);
    for (auto [i, j] : T.Parallel(64, 64)) y(i, j) = sums(i, j) - peak(i) + b_tensor(0, j) * i + sums(j, i);
  });
  T.check(both_generations);
}

TEST_F(Gemm, FeedsTheNextGemm) {
  const Array square = part_of(b, {0, 0}, {64, 64});
  const auto next = [&](const Array& answer, const char* name, bool on_the_left) {
    expect_from_product(answer, name, [=, this](auto& sums, auto& y) {
      const Region rounded = T.alloc_fragment({64, 64}, f16, "rounded");
      const Region other = T.staged(b_tensor(slice(0, 64), all), Memory::shared);
      T.copy(sums, rounded);
      T.gemm(on_the_left ? rounded : other, on_the_left ? other : rounded, y, overwrite);
    });
  };
  next(matrix_product(ab, square), "as_a", true);
  next(matrix_product(square, ab), "as_b", false);
  T.check(both_generations);
}

TEST_F(Gemm, ReadsItsOperandsBeforeAnythingOverwritesThem) {
  const Array square = part_of(a, {0, 0}, {64, 64});
  const Array squared = matrix_product(square, square, f16, &square);
  expect(converted(squared, f32), "onto_itself", Memory::shared, [&](auto& left, auto& /*right*/, auto& y) {
    const Region part = left(all, slice(0, 64));
    T.gemm(part, part, part);
    T.copy(part, y);
  });
  const Array twice = matrix_product(filled({64, 128}, f16, 1), b, f32, &ab);
  expect(twice, "then_refilled", Memory::shared, [&](auto& left, auto& right, auto& y) {
    T.gemm(left, right, y, overwrite);
    T.fill(left, 1);
    T.gemm(left, right, y);
    T.clear(right);
  });
  T.check(both_generations);
}

}  // namespace
}  // namespace tilepp::test
