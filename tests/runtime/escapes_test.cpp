// The user's own CUDA and PTX.

#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

constexpr const char* scale_source = R"(
template <class E>
__global__ void scale(E* values, int count, double factor, bool negate) {
  if (threadIdx.x < count) values[threadIdx.x] *= negate ? -factor : factor;
})";

constexpr int call_line = __LINE__ + 6;
Program calling(const char* source, const char* name, const std::function<Expr(Expr)>& threads = {}) {
  Builder T("calling");
  auto y = T.inout("y", {2, 4}, f32);
  auto count = T.scalar("count", i64);
  const Expr block = threads ? threads(count) : Expr(32);
  T.call_kernel(source, name, {1}, {block}, y(1, all), count, 3, true);
  return T.finish();
}

TEST(CallKernel, ConvertsArgumentsToItsParameters) {
  const Device device = compiling_device();
  const Module module = device.compile(calling(scale_source, "scale<float>"));
  const Tensor y = device.upload(counting(8), {2, 4});
  module(y, 3);
  EXPECT_THAT(y.download<int>(), ElementsAre(0, 1, 2, 3, -12, -15, -18, 7));
  expect_error([&] { module(y, 1L << 40); }, {"argument 2", "1099511627776", "i32"}, call_line);
}

TEST(CallKernel, MistakesAreErrorsAtTheCall) {
  const Device device = compiling_device();
  const auto refuses = [&](const char* source, const char* name, const std::vector<std::string>& words) {
    expect_error([&] { device.compile(calling(source, name)); }, words, call_line);
  };
  refuses("__global__ void k() {\n  oops = 1;\n}", "k", {"line 2 of the source", "\"oops\" is undefined"});
  refuses("__global__ void k() {}", "other", {"__global__ function named 'other'"});
  refuses("__global__ void k(float*) {}", "k", {"takes 1 arguments", "passes 4"});
  refuses("__global__ void k(long, int, int, int) {}", "k", {"argument 1", "a tensor"});
  const Module module = device.compile(calling(scale_source, "scale<float>", [](Expr count) { return count; }));
  expect_error([&] { module(device.empty({2, 4}, f32), 2000); }, {"(2000)", "1024"}, call_line);
}

TEST(CallKernel, RunsUnderTheSimulatorsChecks) {
  const Device device = simulator();
  const Module module = device.compile(calling(scale_source, "scale<float>"));
  const Tensor y = device.upload(counting(8), {2, 4});
  expect_error([&] { module(y, 5); }, {"scale<float>", "line 4 of its source", "y"}, call_line);
}

TEST(InlinePtx, ThatDoesNotAssembleIsAnErrorAtItsLine) {
  Builder T("bad_ptx");
  auto y = T.output("y", {32}, i32);
  int line = 0;
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 32}))
    for (auto t : T.Threads()) {
      T.ptx("mov.u32 %0, %laneid;", {y(t)});
      line = (T.ptx("addd.s32 %0, 1, 2;", {y(t)}), __LINE__);
    }
  const Program program = T.finish();
  expect_error([&] { compiling_device().compile(program); }, {"T.ptx", "'addd'"}, line);
  expect_error([&] { emit(program, {.format = EmitFormat::cubin}); }, {"T.ptx", "'addd'"}, line);
}

}  // namespace
}  // namespace tilepp::test
