#include "runtime/backend.h"

namespace tilepp::runtime {

Tensor Backend::borrow(void* pointer, std::span<const index_t> shape, std::span<const index_t> strides, DType dtype,
                       bool is_read_only) {
  Tensor tensor;
  borrow_into(tensor, pointer, shape, strides, dtype, is_read_only);
  return tensor;
}

void Backend::borrow_into(Tensor& tensor, void* pointer, std::span<const index_t> shape,
                          std::span<const index_t> strides, DType dtype, bool is_read_only) {
  if (tensor.backend_.get() != this) tensor.backend_ = shared_from_this();
  tensor.data_ = pointer;
  tensor.dtype_ = dtype;
  tensor.is_read_only_ = is_read_only;
  tensor.shape_.assign(shape.begin(), shape.end());
  tensor.strides_.assign(strides.begin(), strides.end());
}

void Backend::copy_rows_to_device(char* to, const char* from, const Rows& rows, Stream stream) {
  for (size_t i = 0; i < rows.height; ++i)
    copy_to_device(to + i * rows.device_pitch, from + i * rows.host_pitch, rows.width, stream);
}

void Backend::copy_rows_to_host(char* to, const char* from, const Rows& rows, Stream stream) {
  for (size_t i = 0; i < rows.height; ++i)
    copy_to_host(to + i * rows.host_pitch, from + i * rows.device_pitch, rows.width, stream);
}

void Backend::poison_rows(char* memory, const Rows& rows) {
  for (size_t i = 0; i < rows.height; ++i) poison(memory + i * rows.device_pitch, rows.width);
}

}  // namespace tilepp::runtime
