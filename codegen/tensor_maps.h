#pragma once

// Encodes a tensor map at launch. The runtime calls this, and each exported source holds a copy, so it is C++17.

#include <cuda.h>

#include <cstdint>

namespace tilepp_maps {

inline constexpr int max_rank = 5;

/// Axes go outermost first, and strides count elements.
struct Tensor {
  const void* data;
  int element_bytes;
  int rank;
  long long shape[max_rank];
  long long strides[max_rank];
  int box[max_rank];
  int swizzle_bytes;
  char kind;  ///< How a reducing store adds: 'f' as floats, 'b' as bfloat16, 'i' signed, 'u' unsigned.
};

inline CUresult encode(decltype(&cuTensorMapEncodeTiled) encode_tiled, const Tensor& tensor, CUtensorMap& map) {
  cuuint64_t shape[max_rank];
  cuuint64_t pitches[max_rank];
  cuuint32_t box[max_rank];
  const cuuint32_t steps[max_rank] = {1, 1, 1, 1, 1};
  long long spanned_bytes = tensor.element_bytes;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int ours = tensor.rank - 1 - axis;
    shape[axis] = tensor.shape[ours];
    pitches[axis] = tensor.strides[ours] * tensor.element_bytes;
    box[axis] = tensor.box[ours];
    spanned_bytes += (tensor.shape[ours] - 1) * tensor.strides[ours] * tensor.element_bytes;
  }
  const int bytes = tensor.element_bytes;
  const CUtensorMapDataType type =
      tensor.kind == 'f'   ? (bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32)
      : tensor.kind == 'b' ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
      : tensor.kind == 'i' ? CU_TENSOR_MAP_DATA_TYPE_INT32
      : bytes == 1         ? CU_TENSOR_MAP_DATA_TYPE_UINT8
      : bytes == 2         ? CU_TENSOR_MAP_DATA_TYPE_UINT16
      : bytes == 4         ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                           : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  const CUtensorMapSwizzle swizzle = tensor.swizzle_bytes == 32    ? CU_TENSOR_MAP_SWIZZLE_32B
                                     : tensor.swizzle_bytes == 64  ? CU_TENSOR_MAP_SWIZZLE_64B
                                     : tensor.swizzle_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B
                                                                   : CU_TENSOR_MAP_SWIZZLE_NONE;
  const CUresult result = encode_tiled(&map, type, tensor.rank, const_cast<void*>(tensor.data), shape, pitches + 1, box,
                                       steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                       CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  // Bit 85 lets TMA probe 128 KiB from the base. Blackwell's drivers set it for smaller tensors too if they are not
  // dense, and NVIDIA's release notes say to clear it. CUTLASS and Triton do so on every architecture.
  if (result == CUDA_SUCCESS && spanned_bytes < 128 * 1024) map.opaque[1] &= ~(1ULL << 21);
  return result;
}

}  // namespace tilepp_maps
