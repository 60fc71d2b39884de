#pragma once

#include <cuda_runtime_api.h>

// CUTLASS's warp-specialized GEMM for sm_90a, with TMA multicast across clusters of two blocks. It computes
// c[m, n] = a[m, k] * b[n, k]^T from halves to floats. The pointers are the device's.
bool cutlass_gemm(const void* a, const void* b, float* c, int m, int n, int k);

// CuTe's own layouts and descriptors for wgmma, and its stmatrix copies. It computes c = a * b^T on 64x64 halves.
// `layout` counts through no swizzle, 32, 64 and 128 bytes for K-major operands, and then for MN-major ones.
bool cute_gemm(int layout, const void* a, const void* b, float* c);
