#include "runtime/transfer_plan.h"

#include <algorithm>

namespace tilepp::runtime {

TransferPlan::TransferPlan(const Tensor& tensor)
    : element_bytes_(size_of(tensor.dtype())), lowest_(static_cast<char*>(tensor.data())) {
  const index_t element = size_of(tensor.dtype());
  if (is_packed(tensor.dtype())) {
    element_axes_.push_back({(tensor.size() + 1) / 2, 1, 0});
  } else {
    for (int axis = 0; axis < tensor.rank(); ++axis)
      if (tensor.shape()[axis] > 1)
        element_axes_.push_back({tensor.shape()[axis], tensor.strides()[axis] * element, 0});
  }

  // From the smallest stride up. An axis of stride 0 repeats elements, which travel once.
  std::vector<Axis*> order;
  for (Axis& axis : element_axes_)
    if (axis.device_stride != 0) order.push_back(&axis);
  std::ranges::sort(order, {},
                    [](const Axis* axis) { return std::pair(std::abs(axis->device_stride), -axis->extent); });

  // Axes that continue each other become one. The first is the bytes of a contiguous run.
  std::vector<Axis> merged = {{element, 1, 1}};
  index_t bytes = element;
  for (Axis* axis : order) {
    const index_t stride = std::abs(axis->device_stride);
    axis->dense_stride = axis->device_stride < 0 ? -bytes : bytes;
    if (axis->device_stride < 0) {
      lowest_ -= (axis->extent - 1) * stride;
      dense_origin_ += (axis->extent - 1) * bytes;
    }
    if (Axis& last = merged.back(); stride == last.extent * last.device_stride) {
      last.extent *= axis->extent;
    } else {
      merged.push_back({axis->extent, stride, bytes});
    }
    bytes *= axis->extent;
  }
  dense_bytes_ = bytes;

  const index_t width = merged.front().extent;
  rows_.width = rows_.device_pitch = rows_.host_pitch = width;
  copy_axes_.assign(merged.begin() + 1, merged.end());
  const auto height_of = [&](const Axis& axis) {
    const bool can_be_rows =
        axis.device_stride >= width && std::max(axis.device_stride, axis.dense_stride) <= max_pitch;
    return can_be_rows ? axis.extent : 0;
  };
  const auto tallest = std::ranges::max_element(copy_axes_, {}, height_of);
  if (tallest == copy_axes_.end() || height_of(*tallest) == 0) return;
  rows_.height = tallest->extent;
  rows_.device_pitch = tallest->device_stride;
  rows_.host_pitch = tallest->dense_stride;
  copy_axes_.erase(tallest);
}

void TransferPlan::for_each_copy(const std::function<void(char*, size_t, const Rows&)>& copy) const {
  for_each_offset(copy_axes_, 0, 0, [&](index_t device, index_t dense) { copy(lowest_ + device, dense, rows_); });
}

bool TransferPlan::is_row_major() const {
  auto stride = static_cast<index_t>(element_bytes_);
  for (size_t i = element_axes_.size(); i-- > 0; stride *= element_axes_[i].extent)
    if (element_axes_[i].dense_stride != stride) return false;
  return true;
}

}  // namespace tilepp::runtime
