#include <cstring>
#include <utility>

#include "ir/fail.h"
#include "runtime/shapes.h"
#include "runtime/transfer_plan.h"

namespace tilepp {
namespace {

using runtime::to_string;

[[noreturn]] void refuse_element(const Shape& shape, index_t position, ir::Scalar value, DType dtype,
                                 const Location& where) {
  Shape indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) indices[axis] = position % shape[axis];
  fail(where, "element {} is {}, which does not fit {}; that type holds whole numbers from {} to {}",
       to_string(indices), ir::to_string(value), name_of(dtype), ir::to_string(ir::Scalar::lowest(dtype)),
       ir::to_string(ir::Scalar::highest(dtype)));
}

void convert_all(const Tensor& tensor, const void* source, DType from, void* destination, DType to,
                 const Location& where) {
  const index_t count = tensor.size();
  for (index_t i = 0; i < count; ++i) {
    const ir::Scalar value = ir::Scalar::read_at(source, i, from);
    if (!is_float(to) && !runtime::fits(value, to)) refuse_element(tensor.shape(), i, value, to, where);
    ir::convert(value, to).write_at(destination, i);
  }
}

void require_writable(const Tensor& tensor, const Location& where) {
  if (tensor.is_read_only()) fail(where, "this tensor is read-only: {}", runtime::why_read_only);
}

/// For a copy that the host takes no part in, and so can neither convert nor put in order.
runtime::TransferPlan plan_async(const Tensor& tensor, DType as, const char* waiting_call, const Location& where) {
  if (as != tensor.dtype())
    fail(where, "an asynchronous copy cannot convert between {} and {}; use Tensor::{}, which waits",
         name_of(tensor.dtype()), name_of(as), waiting_call);
  runtime::TransferPlan plan(tensor);
  if (!plan.is_row_major())
    fail(where,
         "an asynchronous copy cannot reorder the elements of a tensor with strides {}; use Tensor::{}, which waits, "
         "or a program with T.copy and a dense tensor",
         to_string(tensor.strides()), waiting_call);
  return plan;
}

/// The other half of such a tensor's last byte may be another tensor's.
bool ends_in_half_a_byte(const Tensor& tensor) { return is_packed(tensor.dtype()) && tensor.size() % 2 != 0; }

void require_whole_bytes(const Tensor& tensor, const Location& where) {
  if (ends_in_half_a_byte(tensor))
    fail(where, "an asynchronous copy writes whole bytes, but this tensor has {} elements of {}; use Tensor::write",
         tensor.size(), name_of(tensor.dtype()));
}

}  // namespace

void Tensor::refuse_empty(const Location& where) {
  fail(where, "this Tensor is an empty handle; assign it one from a Device before its use");
}

index_t Tensor::size() const { return static_cast<index_t>(runtime::byte_size(shape(), u8, {})); }

Tensor Tensor::view(Shape shape, Shape strides, index_t offset, Location where) const {
  assigned(where);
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
    runtime::require_dense_if_packed(shape, strides, dtype_, where);
    if (is_packed(dtype_) && offset % 2 != 0)
      fail(where, "a view of {} must start on a byte, but this one starts at element {}; use an even offset",
           name_of(dtype_), offset);
  }
  Tensor result = *this;
  if (!empty) result.data_ = static_cast<char*>(data_) + (is_packed(dtype_) ? offset / 2 : offset * size_of(dtype_));
  result.shape_ = std::move(shape);
  result.strides_ = std::move(strides);
  return result;
}

Tensor Tensor::slice(int axis, index_t start, index_t size, Location where) const {
  assigned(where);
  if (axis < 0 || axis >= rank()) fail(where, "a tensor of shape {} has no axis {}", to_string(shape_), axis);
  if (start < 0 || size < 0 || size > shape_[axis] - start)
    fail(where, "a slice of {} elements from {} reaches outside axis {} of a tensor of shape {}", size, start, axis,
         to_string(shape_));
  Shape shape = shape_;
  shape[axis] = size;
  return view(std::move(shape), strides_, start * strides_[axis], where);
}

void Tensor::read(void* values, DType as, Location where) const {
  assigned(where);
  if (as != dtype_) {
    std::vector<char> raw(runtime::byte_size(shape_, dtype_, where));
    read(raw.data(), dtype_, where);
    return convert_all(*this, raw.data(), dtype_, values, as, where);
  }
  backend_->synchronize();
  if (size() == 0) return;
  const runtime::TransferPlan plan(*this);
  auto* row_major = static_cast<char*>(values);
  std::vector<char> staged(plan.is_row_major() ? 0 : plan.dense_bytes());
  char* dense = staged.empty() ? row_major : staged.data();
  plan.for_each_copy([&](const char* from, size_t offset, const runtime::Rows& rows) {
    backend_->copy_rows_to_host(dense + offset, from, rows, nullptr);
  });
  // A copy into pinned memory is only queued.
  backend_->synchronize();
  if (staged.empty()) return;
  plan.for_each_element([&](size_t to, size_t from) { std::memcpy(row_major + to, dense + from, size_of(dtype_)); });
}

void Tensor::write(const void* values, DType as, Location where) const {
  assigned(where);
  require_writable(*this, where);
  if (as != dtype_) {
    std::vector<char> raw(runtime::byte_size(shape_, dtype_, where));
    convert_all(*this, values, as, raw.data(), dtype_, where);
    return write(raw.data(), dtype_, where);
  }
  backend_->synchronize();
  if (size() == 0) return;
  if (ends_in_half_a_byte(*this)) {
    const index_t last = size() - 1;
    view({last}).write(values, dtype_, where);
    char* const last_byte = static_cast<char*>(data_) + last / 2;
    char halves = 0;
    backend_->copy_to_host(&halves, last_byte, 1, nullptr);
    backend_->synchronize();
    ir::Scalar::read_at(values, last, dtype_).write_at(&halves, 0);
    backend_->copy_to_device(last_byte, &halves, 1, nullptr);
    return backend_->synchronize();
  }
  const runtime::TransferPlan plan(*this);
  const auto* row_major = static_cast<const char*>(values);
  std::vector<char> staged(plan.is_row_major() ? 0 : plan.dense_bytes());
  if (!staged.empty())
    plan.for_each_element([&](size_t from, size_t to) { std::memcpy(&staged[to], row_major + from, size_of(dtype_)); });
  const char* dense = staged.empty() ? row_major : staged.data();
  plan.for_each_copy([&](char* to, size_t offset, const runtime::Rows& rows) {
    backend_->copy_rows_to_device(to, dense + offset, rows, nullptr);
  });
  backend_->synchronize();
}

void Tensor::read_async(void* values, DType as, Stream stream, Location where) const {
  if (assigned(where).size() == 0) return;
  const runtime::TransferPlan plan = plan_async(*this, as, "read", where);
  backend_->keep_for_graph(stream, *this);
  plan.for_each_copy([&](const char* from, size_t offset, const runtime::Rows& rows) {
    backend_->copy_rows_to_host(static_cast<char*>(values) + offset, from, rows, stream);
  });
}

void Tensor::write_async(const void* values, DType as, Stream stream, Location where) const {
  require_writable(assigned(where), where);
  if (size() == 0) return;
  require_whole_bytes(*this, where);
  const runtime::TransferPlan plan = plan_async(*this, as, "write", where);
  backend_->keep_for_graph(stream, *this);
  plan.for_each_copy([&](char* to, size_t offset, const runtime::Rows& rows) {
    backend_->copy_rows_to_device(to, static_cast<const char*>(values) + offset, rows, stream);
  });
}

void Tensor::copy_async(const Tensor& source, Stream stream, Location where) const {
  require_writable(assigned(where), where);
  if (!backend_->reaches(source.assigned(where)))
    fail(where, "the source is on another device ({}) than the destination ({}); copy it by way of the host",
         source.backend_->name(), backend_->name());
  if (source.dtype_ != dtype_ || source.shape_ != shape_)
    fail(where, "cannot copy a tensor of {} with shape {} into one of {} with shape {}; both must be the same",
         name_of(source.dtype_), to_string(source.shape_), name_of(dtype_), to_string(shape_));
  const size_t bytes = runtime::byte_size(shape_, dtype_, where);
  if (bytes == 0) return;
  require_whole_bytes(*this, where);
  if (!runtime::is_dense(shape_, source.strides_) || !runtime::is_dense(shape_, strides_))
    fail(where, "copy_async takes dense tensors, but these have strides {} and {}; use a program with T.copy",
         to_string(source.strides_), to_string(strides_));
  if (std::cmp_less(std::abs(static_cast<char*>(data_) - static_cast<char*>(source.data_)), bytes))
    fail(where, "the source and the destination of this copy overlap; use a program with T.copy");
  for (const Tensor* tensor : {this, &source}) backend_->keep_for_graph(stream, *tensor);
  backend_->copy_on_device(data_, source.data_, bytes, stream);
}

void Tensor::poison(Location where) const {
  assigned(where);
  require_writable(*this, where);
  backend_->synchronize();
  if (size() == 0) return;
  if (ends_in_half_a_byte(*this)) {
    constexpr uint8_t ones = 0xFF;
    view({size() - 1}).poison(where);
    return view({1}, {}, size() - 1).write(&ones, dtype_, where);
  }
  runtime::TransferPlan(*this).for_each_copy(
      [&](char* memory, size_t, const runtime::Rows& rows) { backend_->poison_rows(memory, rows); });
  backend_->synchronize();
}

}  // namespace tilepp
