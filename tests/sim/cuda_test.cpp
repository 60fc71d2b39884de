// What NVRTC makes of ordinary CUDA C++, against the host's own answers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include <bit>
#include <cmath>
#include <random>

#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

using ::testing::HasSubstr;

// Defines the code for the host, and keeps its text for NVRTC.
#define ON_BOTH_SIDES(text, ...) \
  __VA_ARGS__                    \
  const std::string text = #__VA_ARGS__;

using u64 = unsigned long long;

// Runs `u64 function(u64)` of `source` on each input.
std::vector<u64> map_on_device(const std::string& source, const std::string& function, const std::vector<u64>& inputs,
                               const std::string& arch, const char* flag = "-default-device") {
  const std::string kernel =
      "\nextern \"C\" __global__ void k(const u64* in, u64* out) {"
      "  const int i = blockIdx.x * 64 + threadIdx.x; out[i] = " +
      function + "(in[i]); }";
  Gpu gpu(compile("using u64 = unsigned long long;\n" + source + kernel, arch, flag), {.arch = arch});
  const auto out = gpu.allocate<u64>(inputs.size());
  EXPECT_EQ(gpu.launch("k", {static_cast<unsigned>(inputs.size() / 64), 64}, gpu.upload(inputs), out), "");
  return out.read();
}

void expect_same(const std::vector<u64>& inputs, const std::vector<u64>& results, u64 (*function)(u64)) {
  for (size_t i = 0; i < inputs.size(); ++i) ASSERT_EQ(results[i], function(inputs[i])) << std::hex << inputs[i];
}

std::vector<u64> random_bits(size_t count) {
  std::mt19937_64 random(7);
  std::vector<u64> values(count);
  for (u64& value : values) value = random() >> (random() % 3 * 24);
  return values;
}

ON_BOTH_SIDES(
    kIntegerSource,
    struct Pair {
      short low;
      long long high;
    };
    __attribute__((noinline)) Pair split(u64 x, const int* table) {
      if (x % 5 == 0) return {1, table[x % 7]};
      return {static_cast<short>(x), static_cast<long long>(x) / (table[x % 7] | 1)};
    } u64 scramble(u64 x) {
      int table[7];
      for (int i = 0; i < 7; ++i) table[i] = static_cast<int>(x >> (5 * i)) >> 3;
      u64 hash = x;
      for (u64 round = 0; round < x % 23; ++round) {
        const Pair pair = split(hash, table);
        switch (hash % 7) {
          case 0: hash += pair.low * 77; break;
          case 1: hash ^= pair.high % 1000003; continue;
          case 2: hash = hash << 13 | hash >> 51; break;
          case 3: hash -= static_cast<signed char>(hash) / 3; break;
          case 4: hash += static_cast<unsigned>(hash) / (static_cast<unsigned char>(x) + 1U); break;
          case 5: table[round % 7] = pair.low < table[0] ? pair.low : table[1]; break;
          default:
            if (hash % 11 == 0) return hash + split(x, table).high;
        }
        hash = hash * 6364136223846793005ULL + pair.high;
      }
      return hash;
    })

TEST(Cuda, IntegersControlFlowAndCallsMatchTheHost) {
  const std::vector<u64> inputs = random_bits(1024);
  for (const char* arch : {"sm_80", "sm_120a"})
    expect_same(inputs, map_on_device(kIntegerSource, "scramble", inputs, arch), scramble);
}

// On the host, the Toolkit's headers do all of this in software.
ON_BOTH_SIDES(
    kNarrowSource,
    template <class T> u64 mix(u64 hash, T value) {
      unsigned short bits = 0;
      memcpy(&bits, &value, sizeof value);
      const float number = static_cast<float>(value);
      return hash * 1000003 + (number < 1 || number > 0 ? bits : 1);
    } u64 narrow(u64 x) {
      float wide = 0;
      memcpy(&wide, &x, sizeof wide);
      const float scaled = static_cast<float>(static_cast<int>(x)) / static_cast<float>(1ULL << (x >> 32) % 60);
      u64 hash = 0;
      for (int i = 0; i < 2; ++i) {
        const float f = i == 0 ? wide : scaled;
        hash = mix(mix(mix(mix(hash, __float2half_rn(f)), __float2half_rz(f)), __float2half_rd(f)), __float2half_ru(f));
        hash = mix(mix(mix(hash, __float2bfloat16_rn(f)), __float2bfloat16_rz(f)), __double2half(f * 1.0000001));
        hash = mix(mix(hash, __nv_fp8_e4m3(f)), __nv_fp8_e5m2(f));
      }
      const __half a = __ushort_as_half(x);
      const __half b = __ushort_as_half(x >> 16);
      hash = mix(mix(mix(mix(hash, __hadd_rn(a, b)), __hmul_rn(a, b)), __hmax(a, b)),
                 __int2half_rn(static_cast<int>(x) >> 14));
      const __nv_bfloat16 c = __ushort_as_bfloat16(x);
      const __nv_bfloat16 d = __ushort_as_bfloat16(x ^ (x >> 16) % 1024);
      return mix(mix(mix(hash, __hsub_rn(c, d)), __hmul_rn(c, d)), __ll2bfloat16_rn(static_cast<long long>(x))) +
             (a < b) + __half2int_rz(a);
    })

TEST(Cuda, NarrowFloatsMatchTheToolkitsHostCode) {
  const std::vector<u64> inputs = random_bits(16384);
  const std::string source = "#include <cuda_fp8.h>\n" + kNarrowSource;
  for (const char* arch : {"sm_80", "sm_100a"})
    expect_same(inputs, map_on_device(source, "narrow", inputs, arch), narrow);
}

ON_BOTH_SIDES(
    kPackedSource,
    template <class Pair>
    u64 mix_pair(u64 hash, const Pair& pair) { return mix(mix(hash, pair.x), pair.y); } template <class Pair>
    u64 packed_arithmetic(u64 hash, u64 x) {
      Pair pairs[2];
      memcpy(static_cast<void*>(pairs), &x, sizeof x);
      const Pair a = pairs[0];
      const Pair b = pairs[1];
      hash = mix_pair(mix_pair(mix_pair(hash, __hadd2_rn(a, b)), __hsub2_rn(a, b)), __hmul2_rn(a, b));
      return mix_pair(mix_pair(mix_pair(mix_pair(hash, __hmin2_nan(a, b)), __hmax2_nan(a, b)), __hneg2(a)), __habs2(b));
    } u64 packed(u64 x) {
      float2 wide;
      memcpy(&wide, &x, sizeof wide);
      const float2 near{static_cast<float>(static_cast<short>(x)) / 4096,
                        static_cast<float>(static_cast<signed char>(x >> 16)) / 16};
      u64 hash = packed_arithmetic<__nv_bfloat162>(packed_arithmetic<__half2>(0, x), x);
      for (int i = 0; i < 2; ++i) {
        const float2 f = i == 0 ? wide : near;
        hash = mix_pair(mix_pair(hash, __float22half2_rn(f)), __float22bfloat162_rn(f));
        hash = mix_pair(mix_pair(hash, __half2(__nv_fp8x2_e4m3(f))), __half2(__nv_fp8x2_e5m2(f)));
        hash = mix_pair(hash, __half2(__nv_fp4x2_e2m1(f)));
        for (int form = 0; form < 4; ++form) {
          hash = hash * 1000003 + __nv_cvt_float2_to_e8m0x2(f, form < 2 ? __NV_NOSAT : __NV_SATFINITE,
                                                            form % 2 == 0 ? cudaRoundZero : cudaRoundPosInf);
        }
      }
      __nv_bfloat162_raw bits;
      memcpy(&bits, &x, sizeof bits);
      hash = hash * 1000003 + __nv_cvt_bfloat162raw_to_e8m0x2(bits, __NV_SATFINITE, cudaRoundPosInf);
      return mix_pair(hash, __nv_bfloat162(__nv_cvt_e8m0x2_to_bf162raw(x)));
    })

TEST(Cuda, PackedFloatsAndScalesMatchTheToolkitsHostCode) {
  const std::vector<u64> inputs = random_bits(16384);
  expect_same(inputs,
              map_on_device("#include <cuda_fp4.h>\n" + kNarrowSource + kPackedSource, "packed", inputs, "sm_100a"),
              packed);
}

// The headers have no host code for these. The products are exact in doubles.
TEST(Cuda, PackedFmaAndDotProductsOfBytesMatchTheirDefinitions) {
  const std::vector<u64> inputs = random_bits(4096);
  const std::string source = "#include <cuda_fp8.h>\n" + kNarrowSource + R"(
template <class Pair> u64 fused(u64 hash, u64 x) {
  Pair pairs[2];
  memcpy(pairs, &x, sizeof x);
  const Pair result = __hfma2(pairs[0], pairs[1], __lowhigh2highlow(pairs[0]));
  return mix(mix(hash, result.x), result.y);
}
u64 f(u64 x) {
  const unsigned sums = __dp4a(unsigned(x), unsigned(x >> 32), unsigned(__dp4a(int(x), int(x >> 32), 7)));
  return fused<__nv_bfloat162>(fused<__half2>(sums, x), x & 0x83ff83ff83ff83ff | 0x3c003c003c003c00);
})";
  expect_same(inputs, map_on_device(source, "f", inputs, "sm_90a"), [](u64 x) {
    const auto bytes = std::bit_cast<std::array<uint8_t, 8>>(x);
    unsigned sums = 7;
    for (int i = 0; i < 4; ++i)
      sums += bytes[i] * bytes[4 + i] + static_cast<int8_t>(bytes[i]) * static_cast<int8_t>(bytes[4 + i]);
    u64 hash = sums;
    const auto half = [&](int i) -> double { return __half2float(__ushort_as_half(x >> 16 * i)); };
    for (int i = 0; i < 2; ++i) hash = mix(hash, __double2half(half(i) * half(2 + i) + half(1 - i)));
    const auto brain = [&](int i) -> double {
      return __bfloat162float(__ushort_as_bfloat16(((x >> 16 * i) & 0x83ff) | 0x3c00));
    };
    for (int i = 0; i < 2; ++i) hash = mix(hash, __double2bfloat16(brain(i) * brain(2 + i) + brain(1 - i)));
    return hash;
  });
}

ON_BOTH_SIDES(
    kMathSource, template <class T> T math(int which, T x) {
      switch (which) {
        case 0: return exp(x);
        case 1: return log(x);
        case 2: return sin(x * 1048576);
        case 3: return cos(x * 1099511627776);
        case 4: return pow(x, T(-2.5));
        case 5: return erf(x);
        case 6: return tanh(x);
        case 7: return log1p(x);
        case 8: return exp2(-x);
        case 9: return sqrt(x);
        case 10: return fmod(x, T(0.375));
        default: return round(x) + floor(-x) / 3;
      }
    })

template <class T>
void expect_math(const std::string& type, double tolerance) {
  std::vector<u64> inputs = random_bits(1536);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = (inputs[i] % (20 << 16) + 1) * 16 + i % 12;
  const std::string wrapper =
      "u64 f(u64 x) { return __double_as_longlong(math<" + type + ">(x % 16, x / 16 / 65536.0)); }";
  const std::vector<u64> results = map_on_device(kMathSource + wrapper, "f", inputs, "sm_90a");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double x = std::ldexp(inputs[i] >> 4, -16);
    const auto expected = math<double>(static_cast<int>(i % 12), x);
    ASSERT_NEAR(std::bit_cast<double>(results[i]), expected, tolerance * std::fabs(expected))
        << "case " << i % 12 << " of " << x;
  }
}

TEST(Cuda, LibdeviceIsAsAccurateAsDocumented) {
  expect_math<float>("float", 0x1p-21);
  expect_math<double>("double", 0x1p-50);
}

TEST(Cuda, PrintfFormatsAsCDoes) {
  std::string printed;
  Gpu gpu(compile(R"(
__constant__ const char* names[] = {"zero", "one"};
extern "C" __global__ void k(long long big) {
  printf("%-5s|%03d|%lld|%#x|%.2f|%c|%*u|%g%%\n", names[threadIdx.x], -int(threadIdx.x), big, 255, 1.5f, 'x', 3, 7u, 1e20);
})"),
          {.print = [&](std::string_view text) { printed += text; }});
  EXPECT_EQ(gpu.launch("k", {1, 2}, -(1LL << 40)), "");
  EXPECT_EQ(printed,
            "zero |000|-1099511627776|0xff|1.50|x|  7|1e+20%\none  |-01|-1099511627776|0xff|1.50|x|  7|1e+20%\n");
}

TEST(Cuda, AssertionsAndTrapsAreFaultsAtTheCallingLine) {
  const std::string source = R"(
__device__ __noinline__ void require(bool ok) { if (!ok) __assertfail("n is too large", "other.h", 1, "f", 1); }
extern "C" __global__ void k(int n) {
  if (n == 1) __trap();
  if (n == 2) { printf("a.cpp:3: error: n is %d\n", n); __assertfail("n is wrong", "a.cpp", 3, "f", 1); }
  if (n == 3) printf("a.cpp:3: error: only text\n");
  require(n < 3 || threadIdx.x != 7);
})";
  std::string printed;
  Gpu gpu(compile(source), {.print = [&](std::string_view text) { printed += text; }});
  EXPECT_EQ(gpu.launch("k", {}, 0), "");
  EXPECT_THAT(gpu.launch("k", {}, 1), HasSubstr(line_with(source, "__trap") + ": thread 0 of block 0 executed a trap"));
  EXPECT_THAT(gpu.launch("k", {}, 2), HasSubstr(line_with(source, "n == 2") + ": n is 2 (in thread 0"));
  EXPECT_EQ(printed, "");
  EXPECT_EQ(gpu.launch("k", {}, 3), line_with(source, "n < 3") + ": n is too large (in thread 7 of block 0)");
  EXPECT_THAT(printed, HasSubstr("only text"));
}

TEST(Cuda, FaultsNameTheOutermostLineAndTheUsersFile) {
  Gpu gpu(compile(R"(
__device__ __forceinline__ void inner(int* p) { p[1] = 0; }
__device__ __forceinline__ void outer(int* p) { inner(p); }
extern "C" __global__ void k(int* p) {
#line 42 "/my d\303\251j\303\240/a \"b\" \\c.cpp"
  outer(p);
})"));
  gpu.launch("k", {}, gpu.allocate<int>(1));
  EXPECT_EQ(gpu.simulator.last_fault()->file, "/my d\303\251j\303\240/a \"b\" \\c.cpp");
  EXPECT_EQ(gpu.simulator.last_fault()->line, 42);
}

}  // namespace
}  // namespace tilepp::sim
