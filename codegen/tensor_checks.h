#pragma once

// Checks on the memory of a call's tensors. The runtime includes this file, and exported launchers hold a copy of it.

#include <cstdint>
#include <cstdio>

namespace tilepp_checks {

struct Tensor {
  const char* name;
  const void* data;
  int element_bytes;  // 0 for 4-bit elements, which are dense.
  bool written;
  int rank;
  const int64_t* shape;
  const int64_t* strides;
  // Worked out by `measure`: the addresses [begin, end) hold every element.
  uint64_t begin;
  uint64_t end;
};

inline uint64_t magnitude(int64_t value) { return value < 0 ? 0 - uint64_t(value) : uint64_t(value); }

/// Returns what is wrong with the tensor's extent, or null.
inline const char* measure(Tensor& tensor) {
  const char* const too_large = "spans more memory than any device has";
  tensor.begin = tensor.end = reinterpret_cast<uintptr_t>(tensor.data);
  bool empty = false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] < 0) return "has a negative extent";
    empty = empty || tensor.shape[axis] == 0;
  }
  if (empty) return nullptr;
  if (!tensor.data) return "is a null pointer, but is not empty";
  if (tensor.element_bytes == 0) {
    uint64_t count = 1;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      if (uint64_t(tensor.shape[axis]) > (uint64_t(1) << 62) / count) return too_large;
      count *= tensor.shape[axis];
    }
    tensor.end += (count + 1) / 2;
    return nullptr;
  }
  if ((tensor.begin & (tensor.element_bytes - 1)) != 0) return "has an address that is no multiple of its element size";
  double total = 0;
  tensor.end += tensor.element_bytes;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int64_t stride = tensor.strides[axis];
    total += double(tensor.shape[axis] - 1) * double(magnitude(stride)) * tensor.element_bytes;
    const uint64_t reach = uint64_t(tensor.shape[axis] - 1) * uint64_t(stride) * tensor.element_bytes;
    (stride < 0 ? tensor.begin : tensor.end) += reach;
  }
  return total < 0x1p62 ? nullptr : too_large;
}

/// False only if no two elements share an address: each axis steps over all that the finer ones span.
inline bool may_overlap_itself(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    const uint64_t step = magnitude(tensor.strides[axis]);
    uint64_t span = 0;
    for (int finer = 0; finer < tensor.rank; ++finer)
      if (finer != axis && magnitude(tensor.strides[finer]) <= step)
        span += (tensor.shape[finer] - 1) * magnitude(tensor.strides[finer]);
    if (step <= span) return true;
  }
  return false;
}

/// The bytes that a tensor spans along the axes that do not step by a multiple of `period`.
inline uint64_t width_within(const Tensor& tensor, uint64_t period) {
  uint64_t width = tensor.element_bytes;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const uint64_t step = magnitude(tensor.strides[axis]) * tensor.element_bytes;
    if (step % period != 0) width += (tensor.shape[axis] - 1) * step;
  }
  return width;
}

/// False only if the two share no byte. They may interleave, as two ranges of one matrix's columns do.
inline bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.begin == a.end || b.begin == b.end || a.end <= b.begin || b.end <= a.begin) return false;
  if (a.element_bytes == 0 || b.element_bytes == 0) return true;
  for (int axis = 0; axis < a.rank; ++axis) {
    const uint64_t period = magnitude(a.strides[axis]) * a.element_bytes;
    if (period == 0) continue;
    const uint64_t gap = (b.begin % period + period - a.begin % period) % period;
    if (width_within(a, period) <= gap && width_within(b, period) <= period - gap) return false;
  }
  return true;
}

/// Returns true, or else writes what is wrong to `message`.
inline bool check(Tensor* tensors, size_t count, char* message, size_t capacity) {
  for (size_t i = 0; i < count; ++i) {
    Tensor& tensor = tensors[i];
    const char* fault = measure(tensor);
    if (!fault && tensor.written && tensor.begin != tensor.end && may_overlap_itself(tensor))
      fault = "is written, but its strides let its elements overlap; give each element an address of its own";
    if (fault) {
      snprintf(message, capacity, "the argument '%s' %s", tensor.name, fault);
      return false;
    }
    for (size_t j = 0; j < i; ++j) {
      const Tensor& other = tensors[j];
      if (!(tensor.written || other.written) || !may_overlap(tensor, other)) continue;
      snprintf(message, capacity,
               "the argument '%s' is written, but overlaps the argument '%s'; pass separate memory, or declare one "
               "inout parameter to work in place",
               tensor.written ? tensor.name : other.name, tensor.written ? other.name : tensor.name);
      return false;
    }
  }
  return true;
}

}  // namespace tilepp_checks
