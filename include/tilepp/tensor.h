#pragma once

#include <tilepp/dtype.h>
#include <tilepp/error.h>

#include <memory>
#include <vector>

struct CUstream_st;

namespace tilepp {

namespace runtime {
class Backend;
}

/// A `cudaStream_t` or `CUstream`. Null is the default stream.
using Stream = CUstream_st*;

/// Extents or strides, in elements.
using Shape = std::vector<index_t>;

/// An array in a device's memory, made by `Device`. Copies and views share the memory, which lives as long as any of
/// them. Plain transfers wait for all work on the device. They round to a float dtype as the language does, and refuse
/// a value that an integer dtype cannot hold exactly.
class Tensor {
 public:
  /// Empty, until it is assigned.
  Tensor() = default;
  explicit operator bool() const { return backend_ != nullptr; }

  DType dtype() const { return assigned().dtype_; }
  const Shape& shape() const { return assigned().shape_; }
  const Shape& strides() const { return assigned().strides_; }
  int rank() const { return static_cast<int>(shape().size()); }
  /// The number of elements.
  index_t size() const;
  /// The first element's address on the device.
  void* data() const { return assigned().data_; }
  /// Whether it came from a pointer to const, or from a DLPack tensor that is marked so.
  bool is_read_only() const { return is_read_only_; }

  /// The tensor whose element (i, j, ...) is `offset + i * strides[0] + j * strides[1] + ...` elements after this
  /// one's first. It must lie inside this one. With no `strides` it is dense and row-major. A view of a 4-bit dtype is
  /// always dense, and its `offset` even.
  Tensor view(Shape shape, Shape strides = {}, index_t offset = 0,
              Location where = std::source_location::current()) const;
  /// Elements `start` to `start + size` along `axis`.
  Tensor slice(int axis, index_t start, index_t size, Location where = std::source_location::current()) const;

  /// The elements in row-major order.
  template <class E>
  std::vector<E> download(Location where = std::source_location::current()) const {
    std::vector<std::conditional_t<std::is_same_v<E, bool>, uint8_t, E>> values(
        static_cast<size_t>(assigned(where).size()));
    read(values.data(), type_of<E>, where);
    if constexpr (std::is_same_v<E, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// Copies the `size()` elements, in row-major order, to or from host memory that holds `as` values. Two of 4
  /// bits share a byte there too.
  void read(void* values, DType as, Location where = std::source_location::current()) const;
  void write(const void* values, DType as, Location where = std::source_location::current()) const;
  /// Sets every bit of every element, which makes floats NaN, so that an element that no kernel writes stands out.
  void poison(Location where = std::source_location::current()) const;

  // These only queue a copy on `stream`, and convert nothing. The host's memory is in use until the copy has run. It
  // overlaps other work only if that memory is pinned.

  /// `as` is the tensor's dtype, and its elements lie in row-major order, with or without gaps.
  void read_async(void* values, DType as, Stream stream, Location where = std::source_location::current()) const;
  void write_async(const void* values, DType as, Stream stream, Location where = std::source_location::current()) const;
  /// From a tensor of this shape and dtype, elsewhere on this device. Both are dense.
  void copy_async(const Tensor& source, Stream stream, Location where = std::source_location::current()) const;

 private:
  friend class Device;
  friend class runtime::Backend;

  const Tensor& assigned(const Location& where = {}) const {
    if (!backend_) refuse_empty(where);
    return *this;
  }
  [[noreturn]] static void refuse_empty(const Location& where);

  std::shared_ptr<runtime::Backend> backend_;
  std::shared_ptr<void> owner_;
  void* data_ = nullptr;
  DType dtype_ = f32;
  bool is_read_only_ = false;
  Shape shape_;
  Shape strides_;
};

}  // namespace tilepp
