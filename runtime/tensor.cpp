
#include "ir/fail.h"
#include "runtime/backend.h"
#include "runtime/shapes.h"

namespace tilepp {
namespace {

using runtime::to_string;

/// Calls `visit(offset, position, bytes)` on each contiguous run of elements, in row-major order. `offset` counts bytes
/// from the tensor's first element, and `position` bytes in a dense copy.
void for_each_run(const Tensor& tensor, const std::function<void(index_t, size_t, size_t)>& visit) {
  const Shape& shape = tensor.shape();
  const index_t size = tensor.size();
  const int element_bytes = size_of(tensor.dtype());
  if (size == 0) return;
  size_t outer = shape.size();
  index_t run = 1;
  while (outer > 0 && (shape[outer - 1] == 1 || tensor.strides()[outer - 1] == run)) run *= shape[--outer];
  for (index_t number = 0; number < size / run; ++number) {
    index_t offset = 0;
    index_t rest = number;
    for (size_t axis = outer; axis-- > 0; rest /= shape[axis]) offset += rest % shape[axis] * tensor.strides()[axis];
    visit(offset * element_bytes, number * run * element_bytes, run * element_bytes);
  }
}

void convert_all(const void* source, DType from, void* destination, DType to, index_t count) {
  for (index_t i = 0; i < count; ++i)
    ir::convert(ir::Scalar::read(static_cast<const char*>(source) + i * size_of(from), from), to)
        .write(static_cast<char*>(destination) + i * size_of(to));
}

}  // namespace

index_t Tensor::size() const { return static_cast<index_t>(runtime::byte_size(shape_, u8, {})); }

Tensor Tensor::view(Shape shape, Shape strides, index_t offset, Location where) const {
  const bool empty = runtime::byte_size(shape, dtype_, where) == 0;
  if (strides.empty()) strides = runtime::dense_strides(shape);
  if (strides.size() != shape.size())
    fail(where, "the shape {} and the strides {} differ in rank", to_string(shape), to_string(strides));
  if (!empty) {
    const runtime::Reach wanted(shape, strides, offset);
    const runtime::Reach held(shape_, strides_);
    if (size() == 0 || wanted.overflows || wanted.low < held.low || wanted.high > held.high)
      fail(where, "a view with shape {}, strides {} and offset {} reaches outside its tensor, of shape {}",
           to_string(shape), to_string(strides), offset, to_string(shape_));
  }
  Tensor result = *this;
  if (!empty) result.data_ = static_cast<char*>(data_) + offset * size_of(dtype_);
  result.shape_ = std::move(shape);
  result.strides_ = std::move(strides);
  return result;
}

Tensor Tensor::slice(int axis, index_t start, index_t size, Location where) const {
  if (axis < 0 || axis >= rank()) fail(where, "a tensor of shape {} has no axis {}", to_string(shape_), axis);
  if (start < 0 || size < 0 || size > shape_[axis] - start)
    fail(where, "a slice of {} elements from {} reaches outside axis {} of a tensor of shape {}", size, start, axis,
         to_string(shape_));
  Shape shape = shape_;
  shape[axis] = size;
  return view(std::move(shape), strides_, start * strides_[axis], where);
}

void Tensor::read(void* values, DType as) const {
  const auto bytes = static_cast<size_t>(size() * size_of(dtype_));
  if (as != dtype_) {
    std::vector<char> raw(bytes);
    read(raw.data(), dtype_);
    return convert_all(raw.data(), dtype_, values, as, size());
  }
  backend_->synchronize();
  for_each_run(*this, [&](index_t offset, size_t position, size_t run) {
    backend_->copy_to_host(static_cast<char*>(values) + position, static_cast<char*>(data_) + offset, run);
  });
}

void Tensor::write(const void* values, DType as) const {
  if (as != dtype_) {
    std::vector<char> raw(static_cast<size_t>(size() * size_of(dtype_)));
    convert_all(values, as, raw.data(), dtype_, size());
    return write(raw.data(), dtype_);
  }
  backend_->synchronize();
  for_each_run(*this, [&](index_t offset, size_t position, size_t run) {
    backend_->copy_to_device(static_cast<char*>(data_) + offset, static_cast<const char*>(values) + position, run);
  });
  backend_->synchronize();
}

void Tensor::poison() const {
  backend_->synchronize();
  for_each_run(*this,
               [&](index_t offset, size_t, size_t run) { backend_->poison(static_cast<char*>(data_) + offset, run); });
  backend_->synchronize();
}

}  // namespace tilepp
