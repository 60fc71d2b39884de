// Translated C++ gives the values that compiled C++ gives.

#include <gmock/gmock.h>
#include <tilepp/runtime.h>

#include "tests/frontend/scalar_cases.h"
#include "tests/frontend/support.h"

namespace tilepp::frontend {
namespace {

constexpr const char* scalar_kernels = R"(
#include "tests/frontend/scalar_cases.h"
template <auto Function, class E>
TILEPP_KERNEL void in_threads(In<int, N> a, In<int, N> b, Out<E, N> y) {
  for (auto block : T.Kernel(T.ceildiv(N, 128)))
    for (auto i : T.Parallel(128)) y(block * 128 + i) = Function(a(block * 128 + i), b(block * 128 + i));
}
template <auto Function, class E>
TILEPP_KERNEL void in_blocks(In<int, N> a, In<int, N> b, Out<E, N> y) {
  for (auto block : T.Kernel(N, {.threads = 32})) y(block) = Function(a(block), b(block));
}
template <auto Function, class E>
TILEPP_KERNEL void on_host(In<int, N> a, In<int, N> b, Out<E, N> y) {
  for (int i = 0; i < N; ++i) {
    const E result = Function(i / 7 * 25 - 75, i % 7 * 33 - 99);
    for (auto block : T.Kernel(1, {.threads = 32})) y(i) = result;
  }
}
)";

template <class E>
struct ScalarCase {
  std::string name;
  E (*function)(int, int);
};
#define TILEPP_CASE(name) {#name, scalar_cases::name},
const std::vector<ScalarCase<int64_t>> exact_cases = {TILEPP_EXACT_CASES(TILEPP_CASE)};
const std::vector<ScalarCase<double>> rounded_cases = {TILEPP_ROUNDED_CASES(TILEPP_CASE)};
#undef TILEPP_CASE

template <class E>
void compare(const std::vector<ScalarCase<E>>& cases, const std::string& kernel, DeviceKind kind) {
  std::vector<int> a, b;
  for (int i = 0; i < 49; ++i) a.push_back(i / 7 * 25 - 75), b.push_back(i % 7 * 33 - 99);
  for (int i = 0; i < 207 && kernel == "in_threads"; ++i)
    a.push_back(i * 37 % 201 - 100), b.push_back(i * i % 201 - 100);
  const auto count = static_cast<index_t>(a.size());

  std::vector<std::string> instances;
  for (const ScalarCase<E>& one : cases)
    instances.push_back(kernel + "<scalar_cases::" + one.name + (std::is_integral_v<E> ? ", int64_t>" : ", double>"));
  Request request = snippet_request(scalar_kernels, instances);
  request.clang_flags = {"-I" TILEPP_SOURCE_DIR, "-w"};
  const std::vector<Program> programs = programs_of(request);

  const Device device = Device::open({.kind = kind});
  for (size_t c = 0; c < cases.size(); ++c) {
    SCOPED_TRACE(cases[c].name);
    const Tensor y = device.empty({count}, type_of<E>);
    EXPECT_NO_THROW(device.compile(programs[c])(device.upload(a, {count}), device.upload(b, {count}), y));
    const std::vector<E> results = y.download<E>();
    for (index_t i = 0; i < count; ++i) {
      const E expected = cases[c].function(a[i], b[i]);
      if (results[i] == expected || (std::is_floating_point_v<E> && std::abs(1.0 * results[i] / expected - 1) < 1e-5))
        continue;
      ADD_FAILURE() << "(" << a[i] << ", " << b[i] << ") gives " << results[i] << ", not " << expected;
      break;
    }
  }
}

TEST(ScalarCpp, ChecksTheIndexOfEveryArray) {
  const Program program = programs_of(snippet_request(R"(
constexpr int shorter[2] = {10, 20};
constexpr int longer[2][3] = {{1, 2, 3}, {4, 5, 6}};
TILEPP_KERNEL void look_up(In<int, 4> at, Out<int, 1> y, int first) {
  int on_host[2] = {first, 1000};
  const int base = on_host[first];
  for (auto block : T.Kernel(1, {.threads = 32})) {
    const int guarded = at(0) < 2 ? shorter[at(0)] : 0;
    const int* either = at(1) ? longer[at(2)] : shorter;
    y(0) = base + guarded + either[at(3)];
  }
})"))
                              .at(0);
  for (const DeviceKind kind : {DeviceKind::reference, DeviceKind::simulator}) {
    const Device device = Device::open({.kind = kind, .print = [](std::string_view) {}});
    const Module module = device.compile(program);
    const auto outcome = [&](const std::vector<int>& at, int first = 1) {
      try {
        const Tensor y = device.empty({1}, i32);
        module(device.upload(at, {4}), y, first);
        return std::to_string(y.download<int>()[0]);
      } catch (const Error& error) {
        return std::to_string(error.where().line) + ": " + error.message();
      }
    };
    EXPECT_EQ(outcome({1, 1, 1, 2}), "1026");
    EXPECT_EQ(outcome({5, 0, 9, 1}), "1020");
    EXPECT_THAT(outcome({0, 0, 0, 0}, 2), testing::StartsWith("8: index 2 is outside this array of 2"));
    EXPECT_THAT(outcome({-1, 0, 0, 0}), testing::MatchesRegex("10: .*index -1 is outside this array of 2.*"));
    EXPECT_THAT(outcome({0, 1, 2, 0}), testing::MatchesRegex("11: .*index 2 is outside this array of 2.*"));
    EXPECT_THAT(outcome({0, 0, 0, 2}), testing::MatchesRegex("12: .*index 2 is outside this array of 2.*"));
  }
}

TEST(ScalarCpp, InThreadsOnTheReference) { compare(exact_cases, "in_threads", DeviceKind::reference); }
TEST(ScalarCpp, InThreadsCompiled) { compare(exact_cases, "in_threads", DeviceKind::simulator); }
TEST(ScalarCpp, InBlocksCompiled) { compare(exact_cases, "in_blocks", DeviceKind::simulator); }
TEST(ScalarCpp, OnTheHost) {
  // The host has no local memory, so there a pointer cannot move to another row.
  std::vector cases = exact_cases;
  std::erase_if(cases, [](const ScalarCase<int64_t>& one) { return one.name == "best_row"; });
  compare(cases, "on_host", DeviceKind::simulator);
}
TEST(ScalarCpp, MathOnTheReference) { compare(rounded_cases, "in_threads", DeviceKind::reference); }
TEST(ScalarCpp, MathCompiled) { compare(rounded_cases, "in_threads", DeviceKind::simulator); }

/// Runs `body` in one block, on a tensor `y` that starts as 1, 2, ... 8.
std::vector<float> after(const std::string& body) {
  const Program program = programs_of(
      snippet_request("TILEPP_KERNEL void f(InOut<float, 8> y) { for (auto block : T.Kernel(1)) {" + body + "} }"))[0];
  const Device device = Device::open({.kind = DeviceKind::reference});
  const Tensor y = device.upload(std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8}, {8});
  device.compile(program)(y);
  return y.download<float>();
}

TEST(Elements, AreObjects) {
  EXPECT_THAT(after(R"(auto old = y(0); float& live = y(0); y(0) = 10; y(1) = old; y(2) = live;
                       int i = 3; float& fixed = y(i); i = 4; fixed++; (y(0) > 5 ? y(4) : y(5)) = 0;
                       auto bump = [](float& e) { return ++e; }; y(7) = bump(y(6)) * 2;)"),
              testing::ElementsAre(10, 1, 10, 5, 0, 6, 8, 16));
}

TEST(Elements, AreNotReadBehindAFalseGuard) {
  EXPECT_THAT(after(R"(auto s = T.alloc_shared({2}, f32); T.fill(s, 3);
                       auto at = [&](index_t i) { const float v = s(i); return v; };
                       auto same = [](auto&& v) { return v; };
                       for (auto i : T.Parallel(4)) {
                         y(i) = i < 2 && s(i) > 0 && same(s(i) + 1) > 0 ? s(i) : -1.0f;
                         y(i + 4) = (i >= 2 || at(i) > 5) + (i < 2 ? at(i) : 0.0f);
                       })"),
              testing::ElementsAre(3, 3, -1, -1, 3, 3, 1, 1));
}

TEST(Regions, PassThroughStructsLambdasAndLists) {
  EXPECT_THAT(after(R"(struct Halves { Region<float> low, high; };
                       auto split = [](Region<float> r) { return Halves{r(slice(0, 4)), r(slice(4, 4))}; };
                       auto [low, high] = split(y);
                       Region<float> parts[] = {low, high};
                       for (auto part : parts) T.cumsum(part);
                       for (auto part : {low, high}) part(0) = 0;)"),
              testing::ElementsAre(0, 3, 6, 10, 0, 11, 18, 26));
}

TEST(Options, HoldValuesAndNotVariables) {
  EXPECT_THAT(after(R"(float pad = -1; const CopyOptions options{.fill = pad}; pad = 0;
                       constexpr ScanOptions backwards{.dim = 0, .reverse = true};
                       T.copy(y(slice(6, 4)), y(slice(0, 4)), options); T.cumsum(y(slice(4, 4)), backwards);)"),
              testing::ElementsAre(7, 8, -1, -1, 26, 21, 15, 8));
}

TEST(Options, InBracesAreNeverABound) {
  EXPECT_THAT(after(R"(struct Three { operator int() const { return 3; } };
                       for (auto i : T.Pipelined(4, {3})) y(0) += 1;
                       for (auto i : T.Pipelined(4, {})) y(1) += 1;
                       for (auto i : T.Pipelined(1, Three())) y(2) += 1;
                       for (auto i : T.Pipelined(1, 3.5f, {1})) y(3) += 1;)"),
              testing::ElementsAre(5, 6, 5, 6, 5, 6, 7, 8));
  const auto launch = [](const std::string& loop) {
    return programs_of(snippet_request("TILEPP_KERNEL void f() { for (auto " + loop + ") {} }"))[0].str();
  };
  EXPECT_EQ(launch("b : T.Kernel(2, {64})"), launch("b : T.Kernel(2, {.threads = 64})"));
  EXPECT_EQ(launch("[a, b] : T.Kernel(2, 3, {})"), launch("[a, b] : T.Kernel(2, 3)"));
}

TEST(Options, ThatTheCommandDoesNotKnowAreRefused) {
  Request request = snippet_request("");
  request.text = R"(#define num_stages depth
                    #include <tilepp/annotated.h>
                    TILEPP_KERNEL void f() { for (auto i : tilepp::annotated::T.Pipelined(4, {.depth = 3})) {} })";
  EXPECT_THAT(diagnostics_of(request), testing::HasSubstr("knows no option .depth"));
}

TEST(ScalarCpp, ReportsAnUndefinedOperationWhenItIsReached) {
  for (const auto& [body, message] :
       {std::pair("if (y(0) > 0) y(1) = int(y(2)) << (zero + 32);", "cannot shift an i32 by 32"),
        {"y(1) = y(0) > 0 ? int(y(2)) / zero : 1;", "division by zero"},
        {"int v[2] = {}; if (y(0) > 0) y(1) = v[zero + 2];", "index 2 is outside"}})
    EXPECT_THAT([text = body] { after(std::string("int zero = 0;") + text); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
}

TEST(Popcount, CountsInTheOperandsType) {
  EXPECT_THAT(after("y(0) = T.popcount(int8_t(-y(0))); y(1) = T.popcount(int16_t(-2)); y(2) = T.popcount(int(-y(2)));"),
              testing::ElementsAre(8, 15, 31, 4, 5, 6, 7, 8));
}

TEST(NarrowFloats, HaveLimitsAndConstants) {
  const auto limits = [](const std::string& type) {
    return after("using L = std::numeric_limits<" + type + R"(>; constexpr auto largest = L::max();
                 constexpr decltype(largest) table[] = {L::min(), L::denorm_min()};
                 y(1) = table[int(y(0)) - 1]; y(0) = largest; y(2) = table[1]; y(3) = L::lowest(); y(4) = L::epsilon();
                 y(5) = L::infinity(); y(6) = T.isnan(L::quiet_NaN()); y(7) = L::round_error();)");
  };
  using testing::ElementsAre;
  EXPECT_THAT(limits("half"), ElementsAre(65504, 0x1p-14, 0x1p-24, -65504, 0x1p-10, INFINITY, 1, 0.5));
  EXPECT_THAT(limits("bfloat16"), ElementsAre(0x1.FEp127, 0x1p-126, 0x1p-133, -0x1.FEp127, 0x1p-7, INFINITY, 1, 0.5));
  EXPECT_THAT(limits("float8_e4m3"), ElementsAre(448, 0x1p-6, 0x1p-9, -448, 0.125, 448, 1, 0.5));
  EXPECT_THAT(limits("float8_e5m2"), ElementsAre(57344, 0x1p-14, 0x1p-16, -57344, 0.25, INFINITY, 1, 0.5));
  EXPECT_THAT(limits("float4_e2m1"), ElementsAre(6, 1, 0.5, -6, 0.5, 6, 0, 0.5));
  EXPECT_THAT(limits("float8_e8m0"), ElementsAre(0x1p127, 0x1p-127, 0x1p-127, 0x1p-127, 1, 0x1p127, 1, 0.5));
}

TEST(NarrowFloats, HaveLimitsOutsideConstantExpressions) {
  EXPECT_THAT(after(R"(y(0) = std::numeric_limits<half>::max(); y(1) = std::numeric_limits<float8_e4m3>::min();
                       y(2) = __builtin_bit_cast(uint8_t, float4_e2m1(-y(2)));)"),
              testing::ElementsAre(65504, 0x1p-6, 13, 4, 5, 6, 7, 8));
}

TEST(StorageOnlyTypes, ActAsFloatOrInt) {
  EXPECT_THAT(after(R"(int4_t n = int(y(6)); n += 2; const uint4_t u = y(7) * 3; const float4_e2m1 f = y(4);
                       y(0) = n; y(1) = u * u; y(2) = f + f; y(3) = y(3) > 0 ? f : float4_e2m1(1);
                       y(4) = float8_e8m0(y(5)); y(5) = T.max(n, u);
                       y(6) = std::numeric_limits<int4_t>::min(); y(7) = std::numeric_limits<uint4_t>::max();)"),
              testing::ElementsAre(-7, 225, 8, 4, 8, 15, -8, 15));
}

TEST(NarrowFloats, ActAsFloatsBesideOtherTypes) {
  EXPECT_THAT(after(R"(const half h = y(0) * 50000; const int n = y(0) * 99968; half part = h; part /= n;
                       y(0) = h / n; y(1) = part; y(2) = T.max(h, n); y(3) = h < n; y(4) = h * bfloat16(2);
                       y(5) = h * 0x1p-30f; y(6) = T.if_then_else(n < 0, h, 100000); y(7) = T.fma(h, 2, n);)"),
              testing::ElementsAre(0.5, 0.5, 99968, 1, 99968, 49984 * 0x1p-30, 100000, 199936));
}

TEST(NarrowFloats, RoundOnlyWhereTheirTypeSays) {
  EXPECT_THAT(after(R"(half big = y(0) * 2048, one = y(0); y(0) = big + one; y(1) = big + 1; big += 3.0f; y(2) = big;
                       y(3) = bfloat16(big); y(4) = float8_e4m3(big); y(5) = -one; y(6) = one < big; y(7) = half{};)"),
              testing::ElementsAre(2048, 2049, 2052, 2048, 448, -1, 1, 0));
}

TEST(Translation, KeepsNamesAndLoopsThatTheCompilerCanAnalyze) {
  const std::string text = programs_of(snippet_request(R"(
      static bool inside(index_t i, index_t n) { return i >= 0 && i < n; }
      TILEPP_KERNEL void f(InOut<float, N> y) {
        for (auto part : T.Kernel(N)) {
          auto staged = T.alloc_shared({4}, f32);
          index_t first = part * 4;
          float sum = 0;
          for (int step = 0; step < 4; ++step)
            if (part > 0 && inside(first + step, N)) sum += y(first + step);
          T.fill(staged, sum);
        }
      })"))[0]
                               .str();
  for (const char* expected : {"staged", "let first", "var sum", "for step"})
    EXPECT_THAT(text, testing::HasSubstr(expected));
  EXPECT_THAT(text, testing::Not(testing::HasSubstr("both")));
}

}  // namespace
}  // namespace tilepp::frontend
