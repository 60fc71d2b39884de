#pragma once

// How a tensor's elements travel in few copies, whatever its strides.
//
// They go in the order in which they lie on the device, to or from a dense array on the host, as two-dimensional
// copies. A column of a matrix is one copy, and so is its transpose, whose elements the host then puts in order.

#include <functional>

#include "runtime/backend.h"

namespace tilepp::runtime {

class TransferPlan {
 public:
  /// The tensor is not empty, and outlives the plan. One of a 4-bit dtype travels as its bytes.
  explicit TransferPlan(const Tensor& tensor);

  /// Calls `copy` with the first byte on the device, the offset in the dense array, and the rows from there.
  void for_each_copy(const std::function<void(char*, size_t, const Rows&)>& copy) const;

  size_t dense_bytes() const { return dense_bytes_; }
  /// Whether the dense array is the tensor in row-major order.
  bool is_row_major() const;
  /// Calls `visit` with each element's byte offsets, in row-major order and in the dense array.
  template <class Visit>
  void for_each_element(const Visit& visit) const {
    size_t position = 0;
    for_each_offset(element_axes_, 0, dense_origin_, [&](index_t, index_t dense) {
      visit(position, static_cast<size_t>(dense));
      position += element_bytes_;
    });
  }

 private:
  /// Its strides count bytes.
  struct Axis {
    index_t extent;
    index_t device_stride;
    index_t dense_stride;
  };

  template <class Visit>
  static void for_each_offset(std::span<const Axis> axes, index_t device, index_t dense, const Visit& visit) {
    if (axes.empty()) return visit(device, dense);
    for (index_t i = 0; i < axes[0].extent; ++i)
      for_each_offset(axes.subspan(1), device + i * axes[0].device_stride, dense + i * axes[0].dense_stride, visit);
  }

  size_t element_bytes_;
  size_t dense_bytes_ = 0;
  char* lowest_;                    ///< The element with the lowest address.
  index_t dense_origin_ = 0;        ///< Where the tensor's first element is in the dense array.
  std::vector<Axis> element_axes_;  ///< The tensor's own, but for those of extent 1.
  std::vector<Axis> copy_axes_;     ///< Those that take a copy for each index.
  Rows rows_;
};

}  // namespace tilepp::runtime
