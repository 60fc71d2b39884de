// The compiler's shortcuts give the right answer, and save what they are meant to.

#include "samples/gemm/kernel.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

/// Runs a program on the simulator. Its last parameter is the output.
LaunchReport counted(const Program& program, const std::vector<Array>& inputs, const Array& answer, const char* arch) {
  const Device device = Device::open({.kind = DeviceKind::simulator, .arch = arch});
  std::vector<Tensor> tensors;
  for (const Array& input : inputs)
    tensors.push_back(
        device.upload(std::vector<double>(input.values.begin(), input.values.end()), input.shape, input.dtype));
  tensors.push_back(device.empty(answer.shape, answer.dtype));
  std::vector<LaunchReport> reports;
  device.compile(program).launch(std::vector<Argument>(tensors.begin(), tensors.end()), {.report = &reports});
  EXPECT_EQ(tensors.back().download<double>(), std::vector<double>(answer.values.begin(), answer.values.end()));
  return reports.at(0);
}

TEST(Cost, AScanOfASharedTileTakesOneRoundOfShufflesAndHasNoConflicts) {
  struct Case {
    Shape shape;
    DType dtype;
    bool reverse;
  };
  for (const auto& [shape, dtype, reverse] :
       {Case{{1, 4096}, f32, false}, {{16, 128}, i32, true}, {{4, 512}, f16, false}}) {
    const Array values = whole_numbers(shape, dtype, -3, 3);
    Builder T("scan");
    const Region x = T.input("x", {shape[0], shape[1]}, dtype);
    const Region y = T.output("y", {shape[0], shape[1]}, dtype);
    for ([[maybe_unused]] auto block : T.Kernel(1)) {
      const Region tile = T.alloc_shared({shape[0], shape[1]}, dtype);
      T.copy(x, tile);
      T.cumsum(tile, {.dim = 1, .reverse = reverse});
      T.copy(tile, y);
    }
    const LaunchReport report =
        counted(T.finish(), {values}, scanned(values, dtype, sum(), {.axis = 1, .reverse = reverse}), "sm_90a");
    EXPECT_EQ(report.bank_conflicts, 0) << to_string(shape);
    // Five steps across the lanes, and two to pass the totals on.
    EXPECT_LE(report.shuffles_by_warp.at(0), 7) << to_string(shape);
  }
}

TEST(Cost, ALoopOfAsynchronousCopiesHasOneBarrierATrip) {
  const Program gemm = samples::gemm(f16, {32, 32, 16, 3, {.threads = 64}});
  const auto barriers_for = [&](index_t trips) {
    const Array a = whole_numbers({32, 16 * trips}, f16, -2, 2);
    const Array b = whole_numbers({16 * trips, 32}, f16, -2, 2);
    return counted(gemm, {a, b}, matrix_product(a, b, f16), "sm_80").barriers / 2;
  };
  EXPECT_EQ(barriers_for(9) - barriers_for(4), 5);
}

// NVRTC gets such a kernel with its unrolled loops written out and its arrays in pieces.
TEST(Cost, ArraysAndUnrolledLoopsKeepTheirMeaningBesideAWgmma) {
  const Array a = whole_numbers({64, 64}, f16, -2, 2);
  const Array product = matrix_product(a, a);
  TestProgram T;
  const Region x = T.given(a);
  const Region y = T.expecting(product);
  const Region found = T.expecting(array_of(i32, {0 + 1 + 4 + 9 + 16, 16, 8}), "found");
  const Expr stop = T.unknown(5);
  T.add_step([&] {
    const Region tile = T.staged(x, Memory::shared);
    const Region sums = T.alloc_fragment({64, 64}, f32);
    T.gemm(tile, tile, sums, {.clear_accum = true});
    T.copy(sums, y);

    const Region picked_late = T.alloc_local({8}, i32);
    const Region picked_early = T.alloc_local({8}, i32);
    const Region total = T.alloc_local({1}, i32);
    total(0) = 0;
    for (auto i : T.Unroll(8)) {
      T.If(i == stop, [&] { T.Break(); });
      picked_late(i) = i * i;
      picked_early(i) = 2 * i;
      total(0) += picked_late(i);
    }
    found(0) = total(0);
    found(1) = picked_late(stop - 1);
    found(2) = picked_early(4);
  });
  T.check();
}

}  // namespace
}  // namespace tilepp::test
