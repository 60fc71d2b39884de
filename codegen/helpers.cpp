#include "codegen/helpers.h"

#include <algorithm>

#include "ir/fail.h"

namespace tilepp::codegen {
namespace {

struct Helper {
  std::string_view name;
  std::vector<std::string_view> needs;
  std::string_view code;
};

// NOLINTNEXTLINE(readability-function-size): it is a table, with no logic.
const std::vector<Helper>& library() {
  static const std::vector<Helper> helpers = {
      {"bit_cast", {}, R"(template <class To, class From>
__host__ __device__ inline To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
})"},
      {"move", {}, R"(template <int Bytes, class T> struct Word;
template <class T> struct Word<2, T> { using Type = unsigned short; };
template <class T> struct Word<4, T> { using Type = unsigned; };
template <class T> struct Word<8, T> { using Type = uint2; };
template <class T> struct Word<16, T> { using Type = uint4; };
template <> struct Word<8, float> { using Type = float2; };
template <> struct Word<16, float> { using Type = float4; };
template <int Bytes, class T>
__device__ inline void load(T* registers, const void* memory) {
  const auto word = *static_cast<const typename Word<Bytes, T>::Type*>(memory);
  memcpy(registers, &word, Bytes);
}
template <int Bytes, class T>
__device__ inline void store(void* memory, const T* registers) {
  typename Word<Bytes, T>::Type word;
  memcpy(&word, registers, Bytes);
  *static_cast<typename Word<Bytes, T>::Type*>(memory) = word;
})"},
      {"shuffle", {}, R"(enum Mode { index, up, down, butterfly };
template <Mode mode, class T>
__device__ inline T shuffle(T value, int lane) {
  if constexpr (sizeof(T) < 4) {
    unsigned word = 0;
    memcpy(&word, &value, sizeof(T));
    word = shuffle<mode>(word, lane);
    memcpy(&value, &word, sizeof(T));
    return value;
  } else if constexpr (mode == index) {
    return __shfl_sync(~0u, value, lane);
  } else if constexpr (mode == up) {
    return __shfl_up_sync(~0u, value, lane);
  } else if constexpr (mode == down) {
    return __shfl_down_sync(~0u, value, lane);
  } else {
    return __shfl_xor_sync(~0u, value, lane);
  }
})"},
      {"sync_grid",
       {},
       R"(// The driver gives a cooperative launch a counter, which cooperative groups use too. The blocks' arrivals add up
// to 2^31, so the last one flips its highest bit and leaves the others zero.
__device__ inline void sync_grid() {
  __syncthreads();
  if (threadIdx.x == 0 && gridDim.x > 1) {
    const unsigned arrival = blockIdx.x == 0 ? (1u << 31) + 1 - gridDim.x : 1;
    unsigned high, low, before, now;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    const unsigned long long counter = ((unsigned long long)high << 32 | low) + 4;
    asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(arrival) : "memory");
    do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(counter) : "memory");
    while ((now ^ before) >> 31 == 0);
  }
  __syncthreads();
})"},
      {"fail", {}, R"(// In the host's memory, which outlasts the trap.
struct FailureRecord {
  unsigned state;  // 0, then 1 while the first failing thread writes, then 2.
  int line, column;
  unsigned thread, block[4];
  unsigned long long values[252];
  char text[14336];
};
// It makes no call, because any call makes ptxas serialize wgmma.
template <int Bytes, class... Values>
__device__ __forceinline__ void fail(FailureRecord* record, int line, int column, const char (&text)[Bytes],
                                     Values... values) {
  volatile unsigned& state = record->state;
  if (atomicCAS(&record->state, 0, 1) == 0) {
    record->line = line;
    record->column = column;
    record->thread = threadIdx.x;
    record->block[0] = blockIdx.x;
    record->block[1] = blockIdx.y;
    record->block[2] = blockIdx.z;
    [[maybe_unused]] int count = 0;
    ((record->values[count++] = (unsigned long long)values), ...);
#pragma unroll 1
    for (int i = 0; i < Bytes; ++i) record->text[i] = text[i];
    __threadfence_system();
    state = 2;
    __threadfence_system();
  }
  // A trap would stop the thread that writes.
  while (state == 1) __nanosleep(1000);
  // This assembles to the same instruction as `trap`, but ptxas takes it to return. With a `trap` it would not use the
  // registers of setmaxnreg, and with an `exit` it would wait for any wgmma in flight.
  asm volatile("brkpt;" : : : "memory");
})"},
      {"rounded", {}, R"(// Keeps the host's compiler from fusing the operation that made `value` with the next one.
template <class T>
inline T rounded(T value) {
  const volatile T stored = value;
  return stored;
})"},
      {"TensorMap", {}, "struct alignas(64) TensorMap { unsigned long long opaque[16]; };"},
      {"min", {}, "template <class T>\n__host__ __device__ inline T min(T a, T b) { return b < a ? b : a; }"},
      {"max", {}, "template <class T>\n__host__ __device__ inline T max(T a, T b) { return a < b ? b : a; }"},
      {"abs", {}, "template <class T>\n__host__ __device__ inline T abs(T a) { return a > 0 ? a : T(0ull - a); }"},
      {"fmin",
       {},
       R"(__host__ __device__ inline double fmin(double a, double b) { return a != a || b != b ? a + b : ::fmin(a, b); }
__host__ __device__ inline float fmin(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return float(fmin(double(a), double(b)));
#endif
})"},
      {"fmax",
       {},
       R"(__host__ __device__ inline double fmax(double a, double b) { return a != a || b != b ? a + b : ::fmax(a, b); }
__host__ __device__ inline float fmax(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return float(fmax(double(a), double(b)));
#endif
})"},
      {"floordiv", {}, R"(template <class T>
__host__ __device__ inline T floordiv(T a, T b) { return a / b - (a % b != 0 && (a > 0) != (b > 0)); })"},
      {"ceildiv", {}, R"(template <class T>
__host__ __device__ inline T ceildiv(T a, T b) { return a / b + (a % b != 0 && (a > 0) == (b > 0)); })"},
      {"floormod", {}, R"(template <class T>
__host__ __device__ inline T floormod(T a, T b) { return a % b != 0 && (a > 0) != (b > 0) ? a % b + b : a % b; })"},
      {"ceil_log2", {}, R"(template <class T>
__host__ __device__ inline T ceil_log2(T a) {
#ifdef __CUDA_ARCH__
  return a <= 1 ? 0 : 64 - __clzll(a - 1);
#else
  return a <= 1 ? 0 : 64 - __builtin_clzll(a - 1);
#endif
})"},
      {"popcount", {}, R"(template <class T>
__host__ __device__ inline T popcount(T a) {
#ifdef __CUDA_ARCH__
  return sizeof(T) == 8 ? __popcll(a) : __popc(a);
#else
  return __builtin_popcountll(a & ~0ull >> (64 - 8 * sizeof(T)));
#endif
})"},
      {"clz", {}, R"(template <class T>
__host__ __device__ inline T clz(T a) {
#ifdef __CUDA_ARCH__
  return sizeof(T) == 8 ? __clzll(a) : __clz(a);
#else
  return a == 0 ? 8 * sizeof(T) : __builtin_clzll((unsigned long long)a << (64 - 8 * sizeof(T)));
#endif
})"},
      {"mulhi", {}, R"(template <class T>
__host__ __device__ inline T mulhi(T a, T b) {
  constexpr bool is_signed = T(-1) < T(1);
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 8) return is_signed ? __mul64hi(a, b) : __umul64hi(a, b);
  return is_signed ? __mulhi(a, b) : __umulhi(a, b);
#else
  return T(is_signed ? (unsigned __int128)((__int128)a * b) >> 8 * sizeof(T) : (unsigned __int128)a * b >> 8 * sizeof(T));
#endif
})"},
      {"dp4a", {}, R"(template <class T>
__host__ __device__ inline T dp4a(T a, T b, T sum) {
  constexpr bool is_signed = T(-1) < T(1);
#ifdef __CUDA_ARCH__
  if constexpr (is_signed) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  if constexpr (!is_signed) asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
  for (int shift = 0; shift < 32; shift += 8)
    sum = T(unsigned(sum) + (is_signed ? (signed char)(a >> shift) * (signed char)(b >> shift)
                                       : (unsigned char)(a >> shift) * (unsigned char)(b >> shift)));
#endif
  return sum;
})"},
      {"to_integer", {}, R"(template <class To, class From>
__host__ __device__ inline To to_integer(From a) {
  const To highest = To(~0ull >> (64 - 8 * sizeof(To) + (To(-1) < To(1))));
  const To lowest = To(~highest);
  return a != a ? To(0) : a <= From(lowest) ? lowest : a >= From(highest) ? highest : To(a);
})"},
      {"round_to_odd", {}, R"(// An f32 that rounds to any narrower float as the exact value would.
__device__ inline float round_to_odd(double a) {
  const float cut = __double2float_rz(a);
  return __uint_as_float(__float_as_uint(cut) | (double(cut) != a));
}
__device__ inline float round_to_odd(long long a) {
  const float cut = __ll2float_rz(a);
  return __uint_as_float(__float_as_uint(cut) | ((long long)cut != a));
}
__device__ inline float round_to_odd(unsigned long long a) {
  const float cut = __ull2float_rz(a);
  return __uint_as_float(__float_as_uint(cut) | ((unsigned long long)cut != a));
}
__device__ inline float round_to_odd(int a) {
  const float cut = __int2float_rz(a);
  return __uint_as_float(__float_as_uint(cut) | (int(cut) != a));
}
__device__ inline float round_to_odd(unsigned a) {
  const float cut = __uint2float_rz(a);
  return __uint_as_float(__float_as_uint(cut) | (unsigned(cut) != a));
})"},
      {"f16", {}, R"(struct f16 { unsigned short bits; };
__device__ inline float to_f32(f16 a) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(a.bits));
  return wide;
}
__device__ inline f16 to_f16(float a) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(a));
  return narrow;
})"},
      {"bf16", {}, R"(struct bf16 { unsigned short bits; };
__device__ inline float to_f32(bf16 a) { return __uint_as_float(unsigned(a.bits) << 16); }
__device__ inline bf16 to_bf16(float a) {
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(a));
  return narrow;
})"},
      {"round_to_f8", {}, R"(// For architectures without the instruction: to nearest even, saturating.
template <int Mantissa, int Bias, unsigned Largest>
__device__ inline unsigned char round_to_f8(float a) {
  if (a != a) return 0x7F;
  const unsigned bits = __float_as_uint(a) & 0x7FFFFFFF;
  const int cut = 23 - Mantissa;
  const unsigned normal = ((bits + (1u << (cut - 1)) - 1 + (bits >> cut & 1)) >> cut) - ((127 - Bias) << Mantissa);
  const unsigned subnormal = __float2uint_rn(__uint_as_float(bits) * float(1 << (Bias - 1 + Mantissa)));
  const unsigned code = bits >> 23 > 127 - Bias ? normal : subnormal;
  return (code < Largest ? code : Largest) | (__float_as_uint(a) >> 24 & 0x80);
})"},
      {"f8e4m3", {"f16", "round_to_f8"}, R"(struct f8e4m3 { unsigned char bits; };
__device__ inline float to_f32(f8e4m3 a) {
#if __CUDA_ARCH__ >= 890
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((unsigned short)a.bits));
  return to_f32(f16{(unsigned short)pair});
#else
  const unsigned short shifted = (a.bits & 0x80) << 8 | (a.bits & 0x7F) << 7;
  return (a.bits & 0x7F) == 0x7F ? __uint_as_float(0x7FC00000) : to_f32(f16{shifted}) * 256.0f;
#endif
}
__device__ inline f8e4m3 to_f8e4m3(float a) {
#if __CUDA_ARCH__ >= 890
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(a));
  return {(unsigned char)pair};
#else
  return {round_to_f8<3, 7, 0x7E>(a)};
#endif
})"},
      {"f8e5m2", {"f16", "round_to_f8"}, R"(struct f8e5m2 { unsigned char bits; };
__device__ inline float to_f32(f8e5m2 a) { return to_f32(f16{(unsigned short)(a.bits << 8)}); }
__device__ inline f8e5m2 to_f8e5m2(float a) {
#if __CUDA_ARCH__ >= 890
  unsigned short pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(a));
  return {(unsigned char)pair};
#else
  return {round_to_f8<2, 15, 0x7B>(a)};
#endif
})"},
      {"f4e2m1", {"f16"}, R"(struct f4e2m1 { unsigned char bits; };
__device__ inline float to_f32(f4e2m1 a) {
  return to_f32(f16{(unsigned short)((a.bits << 9 | a.bits << 12) & 0x8E00)}) * 16384.0f;
}
__device__ inline f4e2m1 to_f4e2m1(float a) {
#if __CUDA_ARCH__ >= 1000 && defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
  unsigned short pair;
  asm("{ .reg .b8 pair; cvt.rn.satfinite.e2m1x2.f32 pair, %2, %1; cvt.u16.u8 %0, pair; }" : "=h"(pair) : "f"(a), "f"(0.0f));
  return {(unsigned char)pair};
#else
  // Adding 2^22 times the value's power of two rounds it to one bit of mantissa, and leaves that in the lowest bits.
  const float size = fminf(fabsf(a), 6.0f);
  const unsigned power = __float_as_uint(fmaxf(size, 1.0f)) & 0x7F800000;
  const unsigned code = (__float_as_uint(__fadd_rn(size, __uint_as_float(power + (22 << 23)))) + (power >> 22) + 2) & 7;
  return {(unsigned char)(a == a ? code | (__float_as_uint(a) >> 28 & 8) : code)};
#endif
})"},
      {"f8e8m0", {}, R"(struct f8e8m0 { unsigned char bits; };
__device__ inline float to_f32(f8e8m0 a) {
  return __uint_as_float(unsigned(a.bits) << 23 | (a.bits == 0 || a.bits == 0xFF ? 0x400000 : 0));
}
// cvt rounds this format only up or down.
__device__ inline f8e8m0 to_f8e8m0(float a) {
  const unsigned bits = __float_as_uint(a) & 0x7FFFFFFF;
  const unsigned code = bits < 0x600000 ? 0 : (bits + 0x400000) >> 23;
  return {(unsigned char)(bits > 0x7F800000 ? 0xFF : code < 0xFE ? code : 0xFE)};
})"},
      {"fast_exp2",
       {},
       R"(__device__ inline float fast_exp2(float a) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a)); return a; })"},
      {"fast_log2",
       {},
       R"(__device__ inline float fast_log2(float a) { asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(a)); return a; })"},
      {"fast_sqrt",
       {},
       R"(__device__ inline float fast_sqrt(float a) { asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(a)); return a; })"},
      {"fast_rsqrt",
       {},
       R"(__device__ inline float fast_rsqrt(float a) { asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(a)); return a; })"},
      {"fast_exp", {"fast_exp2"}, "__device__ inline float fast_exp(float a) { return fast_exp2(a * 1.44269504f); }"},
      {"fast_log", {"fast_log2"}, "__device__ inline float fast_log(float a) { return fast_log2(a) * 0.693147181f; }"},
      {"fast_div", {}, R"(__device__ inline float fast_div(float a, float b) {
  asm("div.full.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
})"},
  };
  return helpers;
}

}  // namespace

bool Helpers::has(std::string_view name) const { return std::ranges::find(names_, name) != names_.end(); }

void Helpers::define(const std::string& name, const std::string& code) {
  if (has(name)) return;
  names_.push_back(name);
  code_ += code + "\n\n";
}

std::string Helpers::use(std::string_view name) {
  if (!has(name)) {
    const auto helper = std::ranges::find(library(), name, &Helper::name);
    ensure(helper != library().end(), "the helper exists");
    for (const std::string_view need : helper->needs) use(need);
    define(std::string(name), std::string(helper->code));
  }
  return fmt::format("tp::{}", name);
}

std::string Helpers::type(DType dtype) {
  if (is_narrow_float(dtype)) return use(name_of(dtype));
  if (is_float(dtype)) return dtype == f32 ? "float" : "double";
  constexpr const char* names[] = {
      "bool",     "signed char",       "short", "int", "long long", "unsigned char", "unsigned short",
      "unsigned", "unsigned long long"};
  return names[static_cast<int>(dtype)];
}

std::string Helpers::cuda_type(DType dtype) {
  if (!is_narrow_float(dtype)) return type(dtype);
  const std::string include = fmt::format("#include <cuda_{}.h>\n", dtype == f16    ? "fp16"
                                                                    : dtype == bf16 ? "bf16"
                                                                                    : "fp8");
  if (includes_.find(include) == std::string::npos) includes_ += include;
  return dtype == f16    ? "__half"
         : dtype == bf16 ? "__nv_bfloat16"
                         : fmt::format("__nv_fp8_{}", name_of(dtype).substr(2));
}

std::string Helpers::str() const {
  // Unnamed, so that files with different helpers link together.
  const std::string own = "namespace {\nnamespace tp {\n\n" + code_ + "}  // namespace tp\n}  // namespace\n\n";
  return includes_ + (code_.empty() ? "" : own) + device_sources_.str();
}

}  // namespace tilepp::codegen
