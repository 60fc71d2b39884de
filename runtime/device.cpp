#include <dlpack/dlpack.h>

#include <mutex>

#include "ir/fail.h"
#include "runtime/cuda_backend.h"
#include "runtime/environment.h"
#include "runtime/libcuda.h"
#include "runtime/shapes.h"

namespace tilepp {
namespace {

using runtime::to_string;

std::shared_ptr<runtime::Backend> open_backend(DeviceOptions options) {
  const std::string kind = runtime::environment("TILEPP_DEVICE");
  if (options.kind == DeviceKind::automatic && !kind.empty()) options.kind = device_kind_named(kind);
  if (options.arch.empty()) options.arch = runtime::environment("TILEPP_ARCH");
  if (!options.print) options.print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); };

  if (options.kind == DeviceKind::automatic && !runtime::libcuda().problem.empty()) {
    static std::once_flag said;
    std::call_once(said, [] {
      fmt::print(stderr, "tilepp: no GPU ({}), so kernels run on the simulator\n", runtime::libcuda().problem);
    });
    options.kind = DeviceKind::simulator;
  }
  if (options.kind == DeviceKind::automatic || options.kind == DeviceKind::gpu) return runtime::open_gpu(options);
  options.arch = runtime::target_or_default(options.arch).name;
  return options.kind == DeviceKind::simulator ? runtime::open_simulator(options) : runtime::open_reference(options);
}

DType dtype_from_dlpack(DLDataType type, const Location& where) {
  // Codes that DLPack gained after version 0.6.
  constexpr int bool_code = 6;
  constexpr int f8e4m3_code = 10;
  constexpr int f8e5m2_code = 12;
  constexpr std::pair<int, DType> codes[] = {
      {bool_code, boolean}, {kDLInt, i8},          {kDLInt, i16},         {kDLInt, i32},   {kDLInt, i64},
      {kDLUInt, u8},        {kDLUInt, u16},        {kDLUInt, u32},        {kDLUInt, u64},  {kDLFloat, f16},
      {kDLFloat, f32},      {f8e4m3_code, f8e4m3}, {f8e5m2_code, f8e5m2}, {kDLFloat, f64}, {kDLBfloat, bf16}};
  for (const auto& [code, dtype] : codes)
    if (type.code == code && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  fail(where, "Tilepp has no dtype for DLPack's type code {} with {} bits and {} lanes", type.code, type.bits,
       type.lanes);
}

}  // namespace

DeviceKind device_kind_named(std::string_view name) {
  if (name == "auto") return DeviceKind::automatic;
  if (name == "gpu") return DeviceKind::gpu;
  if (name == "sim") return DeviceKind::simulator;
  if (name == "reference") return DeviceKind::reference;
  fail({}, "unknown device '{}'; use auto, gpu, sim or reference", name);
}

Device Device::open(const DeviceOptions& options) { return Device(open_backend(options)); }

DeviceKind Device::kind() const { return backend_->kind(); }
const std::string& Device::name() const { return backend_->name(); }
const std::string& Device::arch() const { return backend_->arch(); }
Module Device::compile(const Program& program) const { return {backend_, backend_->compile(program)}; }
void Device::synchronize() const { backend_->synchronize(); }

Tensor Device::empty(Shape shape, DType dtype, Location where) const {
  const size_t bytes = runtime::byte_size(shape, dtype, where);
  std::shared_ptr<void> memory = bytes ? backend_->allocate(bytes, where) : nullptr;
  Tensor tensor = wrap(memory.get(), std::move(shape), dtype, {}, where);
  tensor.owner_ = std::move(memory);
  return tensor;
}

Tensor Device::upload(const void* values, size_t count, DType from, Shape shape, DType dtype, Location where) const {
  const size_t size = runtime::byte_size(shape, u8, where);
  if (count != size) fail(where, "the shape {} holds {} elements, but {} were given", to_string(shape), size, count);
  Tensor tensor = empty(std::move(shape), dtype, where);
  tensor.write(values, from);
  return tensor;
}

Tensor Device::upload(const std::vector<bool>& values, Shape shape, DType dtype, Location where) const {
  return upload(std::vector<uint8_t>(values.begin(), values.end()), std::move(shape), dtype, where);
}

Tensor Device::wrap(void* pointer, Shape shape, DType dtype, Shape strides, Location where) const {
  if (strides.empty()) strides = runtime::dense_strides(shape);
  if (strides.size() != shape.size())
    fail(where, "the shape {} and the strides {} differ in rank", to_string(shape), to_string(strides));
  if (runtime::byte_size(shape, dtype, where) > 0) {
    if (!pointer) fail(where, "a tensor of shape {} cannot be at a null pointer", to_string(shape));
    backend_->check_pointer(pointer, where);
  }
  Tensor tensor;
  tensor.backend_ = backend_;
  tensor.data_ = pointer;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.strides_ = std::move(strides);
  return tensor;
}

Tensor Device::from_dlpack(DLManagedTensor* tensor, Location where) const {
  if (!tensor) fail(where, "the DLPack tensor is a null pointer");
  std::shared_ptr<DLManagedTensor> owner(tensor, [](DLManagedTensor* self) {
    if (self->deleter) self->deleter(self);
  });
  const DLTensor& given = tensor->dl_tensor;
  const DLDeviceType place = given.device.device_type;
  if (kind() == DeviceKind::reference ? place != kDLCPU : place != kDLCUDA && place != kDLCUDAManaged)
    fail(where, "the DLPack tensor is on a device of type {}, which the {} cannot reach; copy it there first",
         static_cast<int>(place), name());
  Tensor result = wrap(static_cast<char*>(given.data) + given.byte_offset, Shape(given.shape, given.shape + given.ndim),
                       dtype_from_dlpack(given.dtype, where),
                       given.strides ? Shape(given.strides, given.strides + given.ndim) : Shape(), where);
  result.owner_ = std::move(owner);
  return result;
}

void Module::launch(std::span<const Argument> arguments, const LaunchOptions& options, Location where) const {
  executable_->launch(arguments, options, where);
}
const Program& Module::program() const { return executable_->program(); }
Device Module::device() const { return Device(backend_); }
std::vector<Remark> Module::remarks() const { return executable_->remarks(); }

}  // namespace tilepp
