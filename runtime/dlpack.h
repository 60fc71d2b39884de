#pragma once

// What DLPack 1 adds to Debian's older header, and its dtypes.

#include <dlpack/dlpack.h>
#include <tilepp/runtime.h>

namespace tilepp::runtime {

/// DLManagedTensorVersioned, whose layout all of DLPack 1 shares.
struct VersionedTensor {
  static constexpr uint64_t read_only_flag = 1;
  static constexpr uint64_t padded_flag = 4;  ///< Each 4-bit element has a byte of its own.

  uint32_t major;
  uint32_t minor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  DLTensor dl_tensor;
};

/// Empty if Tilepp has no such dtype. Two lanes of 4 bits count as that dtype.
std::optional<DType> dtype_from_dlpack(DLDataType type);

/// Turns the shape and strides of an array of pairs, with at least one axis, into those of its 4-bit elements.
void count_halves(Shape& shape, Shape& strides);

}  // namespace tilepp::runtime
