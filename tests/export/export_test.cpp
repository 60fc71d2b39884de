#include <cmath>

#include "codegen/launcher_support.h"
#include "ir/scalar.h"
#include "tests/export/thrust_vectors.h"
#include "tests/runtime/driver_support.h"

namespace tilepp::test {
namespace {

Program with_tile(const char* name, int bytes) {
  Builder T(name);
  auto x = T.inout("x", {bytes}, u8);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 1024})) {
    auto tile = T.alloc_shared({bytes}, u8);
    T.copy(x, tile);
    T.copy(tile, x);
  }
  return T.finish();
}

TEST(Export, MustFitEveryArchitecture) {
  const Program program = with_tile("large", 128 * 1024);
  EXPECT_THAT(export_program(program, {.archs = {"sm_80", "sm_90a"}}).header, HasSubstr("compute_90a,code=sm_90a"));
  expect_error([&] { export_program(program, {.archs = {"sm_80", "sm_120a"}}); }, {"shared memory"}, 0);
}

TEST(Export, MakesDistinctIdentifiersAndSaysSo) {
  const Export result = export_programs({with_tile("scan<4>", 1024), with_tile("scan<4>", 2048)});
  EXPECT_EQ(result.name, "scan_4");
  EXPECT_THAT(result.header, HasSubstr("int scan_4(uint8_t* x, struct CUstream_st* stream);"));
  EXPECT_THAT(result.header, HasSubstr("int scan_4_2("));
  EXPECT_THAT(result.remarks, testing::Contains(testing::Field(&Remark::message, HasSubstr("'scan_4_2'"))));
}

TEST(Export, RefusesWhatItCannotWrite) {
  const Program program = add_amount();
  expect_error([] { export_programs({}); }, {"no programs"}, 0);
  expect_error([&] { export_program(program, {.name = "../x"}); }, {"'../x'"}, 0);
  expect_error([&] { export_program(program, {.functions = {"a", "b"}}); }, {"2 function names"}, 0);
  expect_error([&] { export_program(program).write("/dev/null/out"); }, {"'/dev/null/out'"}, 0);
}

TEST(Wrap, TakesThrustVectors) {
  Builder T("running_sum");
  auto n = T.dynamic("n");
  auto x = T.input("x", {n}, f32);
  T.cumsum(x, T.output("y", {n}, f32));
  const Device device = simulator();
  const Module module = device.compile(T.finish());
  // The stand-in runtime then gives Thrust this device's memory.
  const runtime::ContextScope scope = backend_of(device).enter();
  EXPECT_THAT(run_on_thrust_vectors(module, {1, 2, 3}, false), ElementsAre(1, 3, 6));
  EXPECT_THAT(run_on_thrust_vectors(module, {}, false), testing::IsEmpty());
  expect_error([&] { run_on_thrust_vectors(module, {1}, true); }, {"'y'", "read-only"}, 0);
}

template <class Format>
void expect_like_the_language(DType dtype) {
  for (uint64_t bits = 0; bits < uint64_t{1} << width_in_bits(dtype); ++bits) {
    const double value = ir::Scalar{dtype, bits}.to_double();
    ASSERT_THAT(Format::decode(bits), testing::NanSensitiveFloatEq(value)) << bits;
    const double tie = (value + ir::Scalar{dtype, bits | 1}.to_double()) / 2;
    for (const double near : {value, tie, std::nextafter(tie, 0.0), value * 1.003, value * 3}) {
      if (std::isnan(near)) continue;
      ASSERT_EQ(Format::encode(near), ir::Scalar::from_double(near, dtype).bits) << near;
    }
  }
  EXPECT_EQ(Format::encode(NAN), ir::Scalar::from_double(NAN, dtype).bits);
}

TEST(Export, RoundsNarrowFloatsAsTheLanguageDoes) {
  expect_like_the_language<tilepp_launch::f16>(f16);
  expect_like_the_language<tilepp_launch::bf16>(bf16);
  expect_like_the_language<tilepp_launch::f8e4m3>(f8e4m3);
  expect_like_the_language<tilepp_launch::f8e5m2>(f8e5m2);
  expect_like_the_language<tilepp_launch::f4e2m1>(f4e2m1);
  expect_like_the_language<tilepp_launch::f8e8m0>(f8e8m0);
}

}  // namespace
}  // namespace tilepp::test
