// The two front ends make the same programs.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "frontend/operations.h"
#include "ir/equality.h"
#include "samples/compaction/kernel.h"
#include "samples/histogram/kernel.h"
#include "samples/multi_round_cumsum/kernel.h"
#include "samples/nvfp4/kernel.h"
#include "samples/rms_norm/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "samples/softmax/kernel.h"
#include "samples/spmv/kernel.h"
#include "samples/stencil/kernel.h"
#include "samples/top_p/kernel.h"
#include "samples/transpose/kernel.h"
#include "samples/vector_add/kernel.h"
#include "samples/window_scan/kernel.h"
#include "tests/frontend/support.h"

namespace tilepp::frontend {
namespace {

void expect_twins(const Program& embedded, const Program& annotated) {
  const auto difference = ir::first_difference(canonicalize(embedded.function()), canonicalize(annotated.function()));
  EXPECT_FALSE(difference) << *difference << "\nembedded:\n" << embedded.str() << "annotated:\n" << annotated.str();
}

TEST(Twins, OfTheSamples) {
  const std::pair<const char*, Program> twins[] = {
      {"compaction", samples::compaction()},
      {"histogram<100>", samples::histogram(100)},
      {"multi_round_cumsum", samples::multi_round_cumsum()},
      {"multi_round_cumsum<int64_t, 256, 64>", samples::multi_round_cumsum(i64, 256, 64)},
      {"rms_norm<4096, bfloat16>", samples::rms_norm(4096, bf16)},
      {"rms_norm<100000>", samples::rms_norm(100'000)},
      {"row_cumsum<128>", samples::row_cumsum(128)},
      {"softmax<1000, half>", samples::softmax(1000, f16)},
      {"softmax<50257, half>", samples::softmax(50'257, f16)},
      {"spmv", samples::spmv()},
      {"stencil", samples::stencil()},
      {"top_p", samples::top_p()},
      {"transpose", samples::transpose()},
      {"vector_add", samples::vector_add()},
      {"vector_add<half>", samples::vector_add(f16)},
      {"window_scan<32, 64, 8, 40>", samples::window_scan(32, 64, 8, 40)},
  };
  for (const auto& [kernel, embedded] : twins) {
    SCOPED_TRACE(kernel);
    expect_twins(embedded, programs_of(file_request("samples/" + embedded.name() + "/annotated.cpp", {kernel}))[0]);
  }
  for (const Program& embedded : {samples::nvfp4_quantize(), samples::nvfp4_gemm()})
    expect_twins(embedded, programs_of(file_request("samples/nvfp4/annotated.cpp", {embedded.name()}))[0]);
}

/// A body that is valid in both languages: compiled here, and kept as text for the translator.
struct SharedBody {
  const char* text;
  void (*trace)(Builder& T, const Expr& N, const Region& x, const Region& y, const Region& k, const Expr& a);
};
constexpr const char* shared_parameters = "(In<float, N, 64> x, InOut<float, N, 64> y, InOut<int, N, 64> k, float a)";

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
// clang-format off
// NOLINTBEGIN(misc-unused-parameters, bugprone-macro-parentheses)
#define ON_HOST(...) \
  {#__VA_ARGS__, [](Builder& T, const Expr& N, const Region& x, const Region& y, const Region& k, const Expr& a) { __VA_ARGS__; }},
#define IN_BLOCK(...) ON_HOST(for (auto b : T.Kernel(N)) { __VA_ARGS__; })
#define IN_THREADS(...) IN_BLOCK(auto s = T.alloc_shared({2}, u64); for (auto t : T.Threads()) { __VA_ARGS__; })
#define OF_FLOAT(f) y(b, 0) = T.f(x(b, 1));
#define OF_FLOATS(f) y(b, 0) = T.f(x(b, 1), a);
#define SCAN(f, kind) T.f(y(b, all)); T.f(x(slice(b, 2), all), y(slice(b, 2), all), {.dim = -1, .reverse = true, .exclusive = true});
#define REDUCTION(f, kind) T.f(x(slice(0, 64), all), k(b, all), {.dim = 0}); T.f(x(b, all), k(b, 3));
#define ATOMIC(f, op) y(b, 0) = T.f(k(b, 1), 2, {.order = MemoryOrder::acq_rel}); T.f(k(b, all), x(b, all)); T.f(k(b, 2), x(b, slice(0, 8)));
#define SHUFFLE(f, mode) y(b, t) = T.f(x(b, t), 3);

const SharedBody shared_bodies[] = {
  ON_HOST(T.require(N > 1 && a < 2.0f, "it's \"{N}\" é"); T.print("{} and {}", N, a))
  ON_HOST(auto g = T.alloc_global({N, 64}, f16); T.fill(g, a); T.copy(g, y); T.clear(k); T.cumsum(x, y, {.dim = 0}))
  ON_HOST(for (auto i : T.Kernel(T.read(k(N - 1, 2)))) y(i, 0) = a)
  ON_HOST(auto row = x(0, all); auto to = y(0, all); auto offsets = k(0, all);
          T.cumsum(T.segments(row, offsets), to);
          T.sort(T.segments(T.zip(row, offsets), offsets), T.zip(to, k(1, all)), {.descending = true});
          T.select(row, [&](const auto& value) { return value > a; }, to, k(1, 0));
          T.select(T.zip(row, offsets), [](const auto& pair) { auto [p, q] = pair; return q > 0; }, T.zip(to, k(1, all)), k(2, 0));
          T.unique(row, to, offsets, k(1, slice(0, 1))))
  IN_BLOCK(auto [p, q, r, s] = T.random(T.cast(k(b, 0), u64), T.cast(b, u64)); k(b, 1) = p ^ s;
           auto [u, u1, u2, u3] = T.random_uniform(T.cast(q, u64), T.cast(r, u64)); y(b, 0) = u;
           auto [v, v1, v2, v3] = T.random_normal(T.cast(q, u64), T.cast(r, u64)); y(b, 1) = v3)
  ON_HOST(T.sort(x, y, k, {.dim = 0, .descending = true}); T.topk(x, y(all, slice(0, 5)), k(all, slice(0, 5))))
  ON_HOST(T.call_kernel("__global__ void f(float*, long, float) {}", "f", {N, 2}, {32}, y, N, a);
          T.call_kernel_with("__global__ void g(int*) {}", "g", {1}, {64}, {k}, {.shared_bytes = 256}))
  ON_HOST(for (auto [i, j, l] : T.Kernel(N, 2, 3, {.threads = 64, .fast_math = true, .persistent = true})) y(i, j) = l)
  IN_BLOCK(for (auto [i, j] : T.Parallel(4, 16)) y(b, i * 16 + j) = a)
  IN_BLOCK(for (auto i : T.Serial(N)) for (auto j : T.Serial(i, 0, -2)) for (auto l : T.Unroll(3)) y(i, j) += l)
  IN_BLOCK(for (auto i : T.Pipelined(N)) for (auto j : T.Pipelined(b, 8, {.num_stages = 4})) y(i, j) *= a)
  IN_BLOCK(auto s = T.alloc_shared({8, 8}, f32); auto f = T.alloc_fragment({8, 8}, f32);
           T.annotate_layout(s, Swizzle{1, 4, 3});
           T.annotate_layout(f, Blocked{.elements = {1, 2}, .lanes = {8, 4}});
           T.copy(x(b, 0), s, {.fill = a}); T.copy(T.transposed(s), f); T.copy(T.view(f, {64}), y(b, all));
           T.copy(T.view(s, {64}, i32)(slice(1, 8, 2)), k(b, 0)); y(b, 0) = x.shape(-2); T.print("{}", s))
  ON_HOST(for (auto [i, j] : T.Kernel(N, 2, {.block_group = 4, .cluster = 2, .tma = false})) y(i, j) = a;
          for (auto i : T.Kernel(N, {.warp_specialize = false})) y(i, 0) = a)
  IN_BLOCK(auto s = T.alloc_shared({64, 64}, f32); auto f = T.alloc_fragment({64, 64}, f32); T.copy(x(b, 0), s);
           T.gemm(s, s, f, {.transpose_a = true, .clear_accum = true}); T.gemm(f, s, s, {.transpose_b = true, .tf32 = true}))
  IN_BLOCK(auto s = T.alloc_shared({2}, u64); auto words = T.alloc_shared({1}, u64);
           for (auto t : T.Threads()) { T.try_cancel(s, words(0)); k(b, 2) = T.query_cancel(s) != no_block; })
  IN_BLOCK(auto s = T.alloc_shared({64, 64}, f4e2m1); auto e = T.alloc_shared({64, 2}, f8e8m0); auto f = T.alloc_fragment({64, 64}, f32);
           T.copy(x(b, 0), s); T.fill(e, a); T.gemm(T.scaled(s, e), T.view(s, {64, 64}, i4), f, {.clear_accum = true});
           y(b, 0) = T.exp(s(0, 1)) * e(0, 0); k(b, 0) = T.reinterpret(s(0, 2), u4) << T.cast(k(b, 1), u4))
  IN_BLOCK(TILEPP_SCANS(SCAN))
  IN_BLOCK(TILEPP_REDUCTIONS(REDUCTION) T.reduce_sum(x(b, all), y(b, 0), {.clear = false}))
  IN_BLOCK(T.scan(x(b, all), y(b, all), [&](auto l, auto r) { return l * a + r; }, {.exclusive = true, .identity = 1});
           T.reduce(k(b, all), k(b, 0), [](auto l, auto r) { return l ^ r; }))
  IN_BLOCK(auto combine = [&](const auto& l, const auto& r) {
             auto [p, q] = l; auto [u, v] = r; return T.tuple(p * u, q + v); };
           T.scan(T.zip(y(b, all), k(b, all)), combine, {.identity = {1, 0}});
           T.reduce(T.zip(x(b, all), k(b, all)), T.zip(y(b, slice(0, 1)), k(b, slice(0, 1))), combine))
  IN_BLOCK(TILEPP_ATOMICS(ATOMIC) T.atomic_store(k(b, 0), T.atomic_cas(k(b, 1), 2, 3)); y(b, 0) = T.atomic_load(k(b, 2)))
  IN_BLOCK(OF_FLOAT(abs) OF_FLOAT(exp) OF_FLOAT(exp2) OF_FLOAT(expm1) OF_FLOAT(log) OF_FLOAT(log2) OF_FLOAT(log10)
           OF_FLOAT(log1p) OF_FLOAT(sqrt) OF_FLOAT(rsqrt) OF_FLOAT(cbrt) OF_FLOAT(erf) OF_FLOAT(erfc) OF_FLOAT(sin)
           OF_FLOAT(cos) OF_FLOAT(tan) OF_FLOAT(asin) OF_FLOAT(acos) OF_FLOAT(atan) OF_FLOAT(sinh) OF_FLOAT(cosh)
           OF_FLOAT(tanh) OF_FLOAT(floor) OF_FLOAT(ceil) OF_FLOAT(trunc) OF_FLOAT(round) OF_FLOAT(rint) OF_FLOAT(isnan)
           OF_FLOAT(isinf) OF_FLOATS(min) OF_FLOATS(max) OF_FLOATS(pow) OF_FLOATS(atan2) OF_FLOATS(hypot)
           OF_FLOATS(fmod) OF_FLOATS(copysign) y(b, 0) = T.fma(a, x(b, 0), T.clamp(a, -T.infinity(f32), 1)))
  IN_BLOCK(k(b, 0) = T.floordiv(b, 3) + T.floormod(k(b, 1), -3) + T.ceildiv(N, 5) + T.ceil_log2(N) + T.popcount(k(b, 2));
           k(b, 1) = T.if_then_else(b > 2 || a != 0.0f, T.reinterpret(a, i32), T.cast(T.cast(a, f16), i32)))
  IN_BLOCK(k(b, 0) = T.clz(k(b, 1)) + T.mulhi(k(b, 2), 77) + T.dp4a(k(b, 3), k(b, 4), 1))
  IN_BLOCK(auto s = T.alloc_shared({8, 8}, f16); T.annotate_layout(s, [](auto i, auto j) { return i * 10 + j; });
           for (auto j : T.Parallel(4)) {
             T.ptx("neg.f16x2 %0, %1;", {s(0, slice(2 * j, 2))}, {s(1, slice(2 * j, 2))});
             y(b, j) = T.call_device("__device__ float f(float a) { return a; }", "f", f32, a);
             T.call_device("__device__ void g(int*, long) {}", "g", k(b, all), j); })
  IN_THREADS(TILEPP_SHUFFLES(SHUFFLE) k(b, t) = T.vote_any(t > 3); k(b, t) = T.vote_all(t > 3); k(b, t) = T.ballot(t < 2))
  IN_THREADS(T.mbarrier_init(s(0), 128); T.sync_threads(); T.mbarrier_arrive(s(0)); T.mbarrier_wait(s(0), 0); T.sync_warp())
  IN_THREADS(auto own = T.alloc_local({2, 3}, u32);
             T.ptx("ld.shared.u32 %0, [%2]; mov.u32 %1, %3;", {own(1, 2), k(b, t)}, {T.address_of(s(1)), k(b, 0)}))
};
// NOLINTEND(misc-unused-parameters, bugprone-macro-parentheses)
// clang-format on

TEST(Twins, OfEachOperation) {
  std::string code;
  for (const SharedBody& body : shared_bodies)
    code += fmt::format("TILEPP_KERNEL void twin{}{} {{ {}; }}\n", &body - shared_bodies, shared_parameters, body.text);
  Request request = snippet_request(code);
  request.all_by_default = true;
  const std::vector<Program> annotated = programs_of(request);
  ASSERT_EQ(annotated.size(), std::size(shared_bodies));
  for (const SharedBody& body : shared_bodies) {
    SCOPED_TRACE(body.text);
    Builder T("f");
    const Expr n = T.dynamic("N");
    const Region x = T.input("x", {n, 64}, f32), y = T.inout("y", {n, 64}, f32), k = T.inout("k", {n, 64}, i32);
    body.trace(T, n, x, y, k, T.scalar("a", f32));
    expect_twins(T.finish(), annotated[&body - shared_bodies]);
  }

  // Only the header's wrappers can call those that end in `_values`.
#define TILEPP_NAME(name, ...) #name,
  for (const std::string name : {TILEPP_OPERATIONS(TILEPP_NAME) TILEPP_COMPOSED_OPERATIONS(TILEPP_NAME)})
    EXPECT_TRUE(name.ends_with("_values") || code.find("T." + name + "(") != std::string::npos)
        << name << " has no twin";
#undef TILEPP_NAME
}

TEST(Twins, OfStridedTensors) {
  Builder T("f");
  const Expr m = T.dynamic("M"), n = T.dynamic("N");
  const Region x = T.input("x", {m, 8}, f16, {.strided = true});
  T.copy(x, T.output("y", {m, 8}, f16, {.strides = {n, 1}}));
  expect_twins(T.finish(), programs_of(snippet_request(R"(
      TILEPP_KERNEL void f(In<half, M, 8>::Strided x, Out<half, M, 8>::Strides<N, 1> y) { T.copy(x, y); })"))[0]);
}

TEST(Twins, OfControlFlow) {
  Builder T("f");
  const Region y = T.inout("y", {8}, i32);
  for (auto block : T.Kernel(1)) {
    auto v = T.alloc_var(i32, y(0));
    T.While([&] { return v > 1; },
            [&] {
              T.If(v % 2 == 0, [&] { v /= 2; }).Else([&] { v = 3 * v + 1; });
              T.If(v == 16, [&] { T.Break(); });
            });
    for (auto i : T.Serial(7, -1, -2)) y(i) = v;
  }
  expect_twins(T.finish(), programs_of(snippet_request(R"(
      TILEPP_KERNEL void f(InOut<int, 8> y) {
        for (auto block : T.Kernel(1)) {
          int v = y(0);
          while (v > 1) {
            if (v % 2 == 0) v /= 2; else v = 3 * v + 1;
            if (v == 16) break;
          }
          for (index_t i = 7; i >= 0; i -= 2) y(i) = v;
        }
      })"))[0]);
}

}  // namespace
}  // namespace tilepp::frontend
