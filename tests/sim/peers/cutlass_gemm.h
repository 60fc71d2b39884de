#pragma once

#include <cuda_runtime_api.h>

// CUTLASS's warp-specialized GEMM for sm_90a, with TMA multicast across clusters of two blocks. It computes
// c[m, n] = a[m, k] * b[n, k]^T from halves to floats. The pointers are the device's.
bool cutlass_gemm(const void* a, const void* b, float* c, int m, int n, int k);
