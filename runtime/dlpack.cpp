// Tensors that other libraries hand over through DLPack.

#include "runtime/dlpack.h"

#include "ir/fail.h"
#include "runtime/backend.h"

namespace tilepp {

std::optional<DType> runtime::dtype_from_dlpack(DLDataType type) {
  // Codes that DLPack gained after version 0.6.
  constexpr int bool_code = 6;
  constexpr int f8e4m3_code = 10;
  constexpr int f8e5m2_code = 12;
  constexpr int f8e8m0_code = 14;
  constexpr int f4e2m1_code = 17;
  static constexpr std::pair<int, DType> codes[] = {
      {bool_code, boolean},  {kDLInt, i8},          {kDLInt, i16},         {kDLInt, i32},   {kDLInt, i64},
      {kDLUInt, u8},         {kDLUInt, u16},        {kDLUInt, u32},        {kDLUInt, u64},  {kDLFloat, f16},
      {kDLFloat, f32},       {f8e4m3_code, f8e4m3}, {f8e5m2_code, f8e5m2}, {kDLFloat, f64}, {kDLBfloat, bf16},
      {f8e8m0_code, f8e8m0}, {f4e2m1_code, f4e2m1}, {kDLInt, i4},          {kDLUInt, u4}};
  for (const auto& [code, dtype] : codes)
    if (type.code == code && type.bits == width_in_bits(dtype) &&
        (type.lanes == 1 || (type.lanes == 2 && is_packed(dtype))))
      return dtype;
  return std::nullopt;
}

void runtime::count_halves(Shape& shape, Shape& strides) {
  if (!strides.empty()) {
    const bool is_run = strides.back() == 1 || shape.back() == 1;
    for (index_t& stride : strides) stride *= 2;
    if (is_run) strides.back() = 1;
  }
  shape.back() *= 2;
}

namespace {

using runtime::VersionedTensor;

Tensor wrap_dlpack(const Device& device, const DLTensor& given, const Location& where) {
  const DLDeviceType place = given.device.device_type;
  if (device.kind() == DeviceKind::reference ? place != kDLCPU : place != kDLCUDA && place != kDLCUDAManaged)
    fail(where, "the DLPack tensor is on a device of type {}, which the {} cannot reach; copy it there first",
         static_cast<int>(place), device.name());
  if (given.ndim < 0 || (given.ndim > 0 && !given.shape))
    fail(where, "the DLPack tensor has {} axes{}", given.ndim, given.shape ? "" : " and a null shape");
  const std::optional<DType> dtype = runtime::dtype_from_dlpack(given.dtype);
  if (!dtype)
    fail(where, "Tilepp has no dtype for DLPack's type code {} with {} bits and {} lanes", given.dtype.code,
         given.dtype.bits, given.dtype.lanes);
  Shape shape(given.shape, given.shape + given.ndim);
  Shape strides = given.strides ? Shape(given.strides, given.strides + given.ndim) : Shape();
  if (given.dtype.lanes == 2) {
    if (shape.empty()) shape = {1};
    runtime::count_halves(shape, strides);
  }
  return device.wrap(static_cast<char*>(given.data) + given.byte_offset, std::move(shape), *dtype, std::move(strides),
                     where);
}

}  // namespace

Tensor Device::from_dlpack(DLManagedTensor* tensor, Location where) const {
  if (!tensor) fail(where, "the DLPack tensor is a null pointer");
  std::shared_ptr<void> owner(tensor, [](DLManagedTensor* self) {
    if (self->deleter) self->deleter(self);
  });
  Tensor result = wrap_dlpack(*this, tensor->dl_tensor, where);
  result.owner_ = std::move(owner);
  return result;
}

Tensor Device::from_dlpack(DLManagedTensorVersioned* tensor, Location where) const {
  if (!tensor) fail(where, "the DLPack tensor is a null pointer");
  const auto* given = reinterpret_cast<const VersionedTensor*>(tensor);
  std::shared_ptr<void> owner(tensor, [deleter = given->deleter](DLManagedTensorVersioned* self) {
    if (deleter) deleter(self);
  });
  if (given->major != 1)
    fail(where, "the DLPack tensor has version {}.{}, and Tilepp reads version 1; ask its library for that one",
         given->major, given->minor);
  if ((given->flags & VersionedTensor::padded_flag) != 0)
    fail(where, "the DLPack tensor gives each 4-bit element a byte; pack two into each");
  Tensor result = wrap_dlpack(*this, given->dl_tensor, where);
  result.owner_ = std::move(owner);
  result.is_read_only_ = (given->flags & VersionedTensor::read_only_flag) != 0;
  return result;
}

}  // namespace tilepp
