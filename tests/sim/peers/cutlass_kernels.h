#pragma once

#include <cuda_runtime_api.h>

#include <string>

// CUTLASS's warp-specialized GEMM for sm_90a, with TMA multicast across clusters of two blocks. It computes
// c[m, n] = a[m, k] * b[n, k]^T from halves to floats. The pointers are the device's.
bool cutlass_gemm(const void* a, const void* b, float* c, int m, int n, int k);

// CuTe's own layouts and descriptors for wgmma, and its stmatrix copies. It computes c = a * b^T on 64x64 halves.
// `layout` counts through no swizzle, 32, 64 and 128 bytes for K-major operands, and then for MN-major ones.
bool cute_gemm(int layout, const void* a, const void* b, float* c);

// c = a * b^T on 16x16 doubles. `shape` counts through m8n8k4, m16n8k4, m16n8k8 and m16n8k16.
bool cute_f64_gemm(int shape, const double* a, const double* b, double* c);

// Copies 16x16 halves by way of a fragment. `form` counts through stmatrix's x1, x2, x1.trans and x2.trans.
bool cute_stmatrix(int form, const void* in, void* out);

// Copies rows of 64 integers through shared memory with plain bulk copies, and adds each to `total`.
bool cute_bulk_copies(int rows, const int* in, int* copies, int* total);

// Adds rows of 256 to `total` with TensorRT-LLM's atoms for `red`. `form` counts through 1, 2 and 4 of f16x2, and then
// of bf16x2.
bool cute_add_rows(int form, int rows, const void* in, void* total);

// c = a * b^T on 32x32 elements. `form` counts through halves with ldmatrix's x1.trans and x2.trans, u8 by s8 with its
// x1, and e4m3 by e5m2 with its x2.
bool cute_warp_gemm(int form, const void* a, const void* b, void* c);
// The same on 64x64 with wgmma, for e4m3 by e5m2 or u8 by s8.
bool cute_mixed_wgmma(bool is_float, const void* a, const void* b, void* c);

// Counts the values for which a packed converter differs from the scalar one.
bool cutlass_conversions(int* mistakes);

// Copies 64 integers by way of a bulk prefetch, mbarrier.expect_tx and bar.arrive.
bool cutlass_hand_over(const int* in, int* out);

// 150 threads use each operation and order of cuda::atomic_ref on 10 totals.
bool libcudacxx_atomics(int* totals, int* marks);
bool libcudacxx_atomics(long long* totals, int* marks);

// c[m, n] = a[m, k] * b[n, k]^T. Scales lie in tiles of 128 x 4.
struct GemmArguments {
  const void* a;
  const void* b;
  const void* a_scales;
  const void* b_scales;
  void* c;
  int m;
  int n;
  int k;
};

// Each is a programmatic launch that takes its tiles by cluster launch control. `type` is A's:
//   f16   256 rows in pairs of blocks, with multicast    s8    128 rows in pairs, into s32
//   f32   64 rows of tf32, with b as [k, n]              e4m3  128 rows, by e2m1
bool cutlass_sm100_gemm(const std::string& type, const GemmArguments& given);
// `format` is nvfp4, which on sm_100 takes pairs of blocks, mxfp4 or mxfp8.
bool cutlass_sm100_scaled_gemm(const std::string& format, const GemmArguments& given);
bool cutlass_sm120_scaled_gemm(const std::string& format, const GemmArguments& given);

// Copies 128x64 elements with one shape of tcgen05.st and another of tcgen05.ld. Forms 0 to 7 take floats, and 8 and 9
// halves.
bool cute_tensor_memory_copy(int form, const void* in, void* out);
// c[128, 64] = a[128, 64] * b[64, 64]^T, all of halves, with A in tensor memory.
bool cute_gemm_from_tensor_memory(const void* a, const void* b, void* c);
