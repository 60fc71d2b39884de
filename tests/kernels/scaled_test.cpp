// Gemms of T.scaled operands.

#include <gmock/gmock.h>
#include <tilepp/export.h>

#include <algorithm>
#include <cmath>

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

/// An operand with K along its rows, as numbers whose products and sums are exact.
struct ScaledMatrix {
  Array values;
  Array scales;
  index_t group;  ///< 0 if it has no scales.

  ScaledMatrix(const Shape& shape, DType dtype, DType scale_dtype, index_t length, unsigned seed)
      : values(mapped(whole_numbers(shape, i32, dtype == u4 ? 0 : -12, 12, seed), dtype,
                      [&](Real number) { return is_float(dtype) ? number / 2 : std::trunc(number / 2); })),
        group(length) {
    Shape groups = shape;
    groups.back() /= std::max<index_t>(group, 1);
    scales = mapped(whole_numbers(groups, i32, 1, 6, seed + 1), scale_dtype, [](Real number) { return number / 2; });
  }

  Real at(Index index) const {
    const Real value = values.at(index);
    index.back() /= std::max<index_t>(group, 1);
    return group == 0 ? value : value * scales.at(index);
  }
};

Array flipped_matrix(const Array& array) {
  return tabulate({array.shape[1], array.shape[0]}, array.dtype,
                  [&](const Index& i) { return array.at({i[1], i[0]}); });
}

/// `a` may have a leading axis.
Array scaled_product(const ScaledMatrix& a, const ScaledMatrix& b, Real first = 0) {
  Shape shape = a.values.shape;
  shape.back() = b.values.shape[0];
  return tabulate(shape, f32, [&](const Index& at) {
    Real total = first;
    Index in_a = at;
    for (index_t k = 0; k < b.values.shape[1]; ++k) {
      in_a.back() = k;
      total += a.at(in_a) * b.at({at.back(), k});
    }
    return total;
  });
}

struct ScaledFormat {
  DType dtype;
  DType scale = f32;
  int group = 0;
  bool is_turned = false;  ///< K runs down its columns.
};

struct ScaledCase {
  const char* name;
  ScaledFormat a;
  ScaledFormat b;
  int depth = 128;
  bool on_blackwell = false;
  bool on_tensor_cores = true;
  int rows = 128;  ///< Of the tile of the result.
  int columns = 128;
};

/// An operand's tensors, and the tiles through which they pass.
class ScaledSide {
 public:
  ScaledSide(TestProgram& program, const ScaledMatrix& matrix, const ScaledFormat& format)
      : T(program), format_(format) {
    for (const Array* array : {&matrix.values, &matrix.scales})
      if (tensors_.empty() || format.group > 0)
        tensors_.push_back(T.given(format.is_turned ? flipped_matrix(*array) : *array));
  }

  void allocate(int rows, int depth) {
    for (const Region& tensor : tensors_) {
      const int length = tiles_.empty() ? depth : depth / format_.group;
      tiles_.push_back(
          T.alloc_shared(format_.is_turned ? Extents{length, rows} : Extents{rows, length}, tensor.dtype()));
    }
  }

  Region load(const Expr& step) const {
    for (size_t i = 0; i < tiles_.size(); ++i) {
      const Expr start = step * tiles_[i].shape(format_.is_turned ? 0 : 1);
      T.copy(format_.is_turned ? tensors_[i](start, 0) : tensors_[i](0, start), tiles_[i]);
    }
    return tiles_.size() == 1 ? tiles_[0] : T.scaled(tiles_[0], tiles_[1]);
  }

 private:
  TestProgram& T;
  ScaledFormat format_;
  std::vector<Region> tensors_;
  std::vector<Region> tiles_;
};

class ScaledGemm : public testing::TestWithParam<ScaledCase> {};

TEST_P(ScaledGemm, MatchesTheProductOfItsValuesAtRaggedEdges) {
  const ScaledCase& test = GetParam();
  const int depth = test.depth + test.depth / 2;
  const ScaledMatrix a({std::min(test.rows - 2, 34), depth}, test.a.dtype, test.a.scale, test.a.group, 1);
  const ScaledMatrix b({test.columns * 9 / 16 + (test.columns > 128 ? 64 : 0), depth}, test.b.dtype, test.b.scale,
                       test.b.group, 3);
  TestProgram T;
  ScaledSide left(T, a, test.a);
  ScaledSide right(T, b, test.b);
  const Region c = T.expecting(scaled_product(a, b));
  for (auto block : T.Kernel(1, {.threads = 256})) {
    left.allocate(test.rows, test.depth);
    right.allocate(test.columns, test.depth);
    const Region sums = T.alloc_fragment({test.rows, test.columns}, f32);
    T.clear(sums);
    for (auto step : T.Pipelined(2)) {
      const Region a_tile = left.load(step);
      T.gemm(a_tile, right.load(step), sums, {.transpose_a = test.a.is_turned, .transpose_b = !test.b.is_turned});
    }
    T.copy(sums, c(0, 0));
  }
  if (test.on_blackwell) return T.check({.other_archs = {"sm_80", "sm_100a", "sm_120a"}});
  for (const LaunchReport& launch : T.check_and_count()) EXPECT_EQ(launch.tensor_flops > 0, test.on_tensor_cores);
}

INSTANTIATE_TEST_SUITE_P(
    , ScaledGemm,
    testing::Values(ScaledCase{"mxfp8", {f8e4m3, f8e8m0, 32}, {f8e5m2, f8e8m0, 32}, 128, true},
                    ScaledCase{"mxfp4", {f4e2m1, f8e8m0, 32}, {f4e2m1, f8e8m0, 32}, 256, true},
                    ScaledCase{"nvfp4", {f4e2m1, f8e4m3, 16}, {f4e2m1, f8e4m3, 16}, 128, true},
                    ScaledCase{"few_rows", {f4e2m1, f8e4m3, 16}, {f4e2m1, f8e4m3, 16}, 128, true, true, 16},
                    ScaledCase{"many_columns", {f8e4m3, f8e8m0, 32}, {f8e4m3, f8e8m0, 32}, 128, true, true, 128, 192},
                    ScaledCase{"mxfp8_by_mxfp4", {f8e5m2, f8e8m0, 32}, {f4e2m1, f8e8m0, 32}, 128, true},
                    ScaledCase{"nvfp4_weights", {f16}, {f4e2m1, f8e4m3, 16}, 64, true, true, 32},
                    ScaledCase{"turned", {f4e2m1, f8e8m0, 32, true}, {f8e4m3, f8e8m0, 32, true}, 128, true},
                    ScaledCase{"int4_weights", {f16}, {i4, f16, 32}, 64},
                    ScaledCase{"left_alone", {u4, f4e2m1, 8}, {f4e2m1, f32, 0, true}, 32},
                    ScaledCase{"wide_scales", {i8, f32, 4}, {bf16, bf16, 2}, 8, false, false}),
    by_name);

std::string blackwell_code_of(const ScaledFormat& a, const ScaledFormat& b, int rows, int columns) {
  Builder T("scaled");
  const Region c = T.output("c", {rows, columns}, f32);
  std::vector<Region> tensors;
  for (const auto& [format, extent] : {std::pair(a, rows), std::pair(b, columns)}) {
    tensors.push_back(T.input("values", {extent, 128}, format.dtype));
    tensors.push_back(T.input("scales", {extent, 128 / std::max(format.group, 1)}, format.scale));
  }
  for ([[maybe_unused]] auto block : T.Kernel(1)) {
    const auto fetched = [&](const Region& tensor) {
      const Region tile = T.alloc_shared(tensor.extents(), tensor.dtype());
      T.copy(tensor, tile);
      return tile;
    };
    const Region left = fetched(tensors[0]);
    const Region right = fetched(tensors[2]);
    const Region sums = T.alloc_fragment({rows, columns}, f32);
    T.gemm(a.group > 0 ? T.scaled(left, fetched(tensors[1])) : left, T.scaled(right, fetched(tensors[3])), sums,
           {.transpose_b = true, .clear_accum = true});
    T.copy(sums, c);
  }
  return emit(T.finish(), {.arch = "sm_100a"});
}

TEST(ScaledOperands, ReachTcgen05InNarrowTilesAndMixedFormats) {
  using testing::HasSubstr;
  const ScaledFormat nvfp4{f4e2m1, f8e4m3, 16};
  const ScaledFormat mxfp8{f8e4m3, f8e8m0, 32};
  EXPECT_THAT(blackwell_code_of(nvfp4, nvfp4, 16, 128), HasSubstr("kind::mxf4nvf4"));
  EXPECT_THAT(blackwell_code_of(mxfp8, mxfp8, 128, 192), HasSubstr("kind::mxf8f6f4"));
  EXPECT_THAT(blackwell_code_of(mxfp8, {f4e2m1, f8e8m0, 32}, 128, 128), HasSubstr("kind::mxf8f6f4"));
  EXPECT_THAT(blackwell_code_of({f16}, nvfp4, 32, 128), HasSubstr("kind::f16"));
}

TEST(ScaledOperands, MayBeFragmentsAndTensorsWithOddGroups) {
  const ScaledMatrix a({16, 15}, f4e2m1, f8e4m3, 3, 1);
  const ScaledMatrix b({8, 15}, i4, bf16, 5, 3);
  TestProgram T;
  const Region a_values = T.given(a.values);
  const Region a_scales = T.given(a.scales);
  const Region b_values = T.given(b.values);
  const Region b_scales = T.given(b.scales);
  const Region c = T.changing(filled({16, 8}, f32, 5), scaled_product(a, b, 5));
  for (auto block : T.Kernel(1)) {
    const Region held = T.staged(a_values, Memory::fragment);
    T.gemm(T.scaled(held, T.staged(a_scales, Memory::fragment)), T.scaled(b_values, b_scales), c,
           {.transpose_b = true});
  }
  T.check();
}

TEST(ScaledOperands, MayHaveMoreScalesInATensorThanSharedMemoryHolds) {
  const ScaledMatrix a({16, 8192}, i8, bf16, 1, 1);
  const ScaledMatrix b({8, 8192}, bf16, bf16, 0, 3);
  TestProgram T;
  const Region values = T.given(a.values);
  const Region scales = T.given(a.scales);
  const Region right = T.given(b.values);
  const Region c = T.expecting(scaled_product(a, b));
  T.add_step([&] {
    const Region sums = T.alloc_fragment({16, 8}, f32);
    T.gemm(T.scaled(values, scales), right, sums, {.transpose_b = true, .clear_accum = true});
    T.copy(sums, c);
  });
  T.check();
}

TEST(ScaledOperands, RoundEachProductToTheirSixteenBitDtype) {
  TestProgram T;
  const Region codes = T.given(filled({2, 2}, i4, 7));
  const Region scales = T.given(filled({2, 1}, f16, 2047));
  const Region ones = T.given(filled({2, 2}, f16, 1));
  const Region c = T.expecting(filled({2, 2}, f32, 2 * 14328));  // 7 * 2047 is 14329.
  for (auto block : T.Kernel(1)) T.gemm(T.scaled(codes, scales), ones, c, {.clear_accum = true});
  T.check();
}

TEST(ScaledOperands, OnTheHostTakeTheirGroupsAtLaunch) {
  Builder T("scaled");
  const Expr k = T.dynamic("k");
  const Expr groups = T.dynamic("groups");
  const Region a = T.input("a", {2, 5, k}, f4e2m1);
  const Region a_scales = T.input("a_scales", {2, 5, groups}, f8e4m3);
  const Region b = T.input("b", {130, k}, f4e2m1);
  const Region b_scales = T.input("b_scales", {130, groups}, f8e4m3);
  const Region c = T.output("c", {2, 5, 130}, f32);
  T.gemm(T.scaled(a, a_scales), T.scaled(b, b_scales), c, {.transpose_b = true, .clear_accum = true});
  Runner runner(T.finish());
  for (const index_t group : {16, 7}) {
    const ScaledMatrix left({2, 5, 3 * group}, f4e2m1, f8e4m3, group, 1);
    const ScaledMatrix right({130, 3 * group}, f4e2m1, f8e4m3, group, 3);
    runner.check(
        {in(left.values), in(left.scales), in(right.values), in(right.scales), out(scaled_product(left, right))});
  }
}

TEST(ScaledOperands, MustNotHaveANegativeF8e4m3Scale) {
  TestProgram T;
  const Region a = T.given(filled({2, 4}, f4e2m1, 1));
  const Region scales = T.given(filled({2, 2}, f8e4m3, -1), "steps");
  const Region c = T.expecting(filled({2, 2}, f32, 0));
  const int line = __LINE__ + 1;
  T.gemm(T.scaled(a, scales), a, c, {.transpose_b = true, .clear_accum = true});
  T.check_error(line, {"`steps` is -1", "unsigned"}, {.compiled = false});
}

TEST(ScaledOperands, AreRefusedWithTheRemedy) {
  Builder T("wrong");
  const Region a = T.input("a", {4, 8}, i4);
  const Region scales = T.input("scales", {4, 3}, f16);
  const Region wide = T.inout("wide", {4, 4}, i32);
  const Region narrow = T.inout("narrow", {4, 4}, i4);
  const auto refuses = [](const char* words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); };
  EXPECT_THAT([&] { T.gemm(T.scaled(a, scales), a, wide, {.transpose_b = true}); },
              refuses("`a` is (4, 8) and `scales` is (4, 3)"));
  EXPECT_THAT([&] { T.gemm(a, a, narrow, {.transpose_b = true}); }, refuses("cannot accumulate into `narrow`"));
  EXPECT_THAT([&] { T.scaled(wide, scales); }, refuses("integers of 4 or 8 bits"));
  EXPECT_THAT([&] { T.scaled(a, wide); }, refuses("view it as f8e8m0"));
  EXPECT_THAT([&] { T.scaled(a, scales(0, all)); }, refuses("the operand's rank"));
  EXPECT_THAT([&] { T.copy(T.scaled(a, scales), wide); }, refuses("only an operand of T.gemm"));
}

}  // namespace
}  // namespace tilepp::test
