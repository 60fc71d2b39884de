#include <mutex>
#include <utility>

#include "compile/environment.h"
#include "ir/fail.h"
#include "runtime/cuda_backend.h"
#include "runtime/libcuda.h"
#include "runtime/shapes.h"

namespace tilepp {
namespace {

using runtime::to_string;

std::shared_ptr<runtime::Backend> open_backend(DeviceOptions options) {
  const std::string kind = compile::environment("TILEPP_DEVICE");
  if (options.kind == DeviceKind::automatic && !kind.empty()) options.kind = device_kind_named(kind);
  if (options.arch.empty()) options.arch = compile::environment("TILEPP_ARCH");
  if (!options.print) options.print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); };

  if (options.kind == DeviceKind::automatic && !runtime::libcuda().has_gpu) {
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

}  // namespace

DeviceKind device_kind_named(std::string_view name) {
  if (name == "auto") return DeviceKind::automatic;
  if (name == "gpu") return DeviceKind::gpu;
  if (name == "sim") return DeviceKind::simulator;
  if (name == "reference") return DeviceKind::reference;
  fail({}, "unknown device '{}'; use auto, gpu, sim or reference", name);
}

Device Device::open(const DeviceOptions& options) { return Device(open_backend(options)); }

runtime::Backend& Device::backend(const Location& where) const {
  if (!backend_) fail(where, "this Device is empty; assign it one from Device::open before its use");
  return *backend_;
}

DeviceKind Device::kind() const { return backend().kind(); }
const std::string& Device::name() const { return backend().name(); }
const std::string& Device::arch() const { return backend().arch(); }
Module Device::compile(const Program& program) const { return {backend_, backend().compile(program)}; }
void Device::synchronize() const { backend().synchronize(); }
void Device::synchronize(Stream stream) const { backend().synchronize(stream, "wait for the stream", {}); }

Tensor Device::empty(Shape shape, DType dtype, Location where) const {
  const size_t bytes = runtime::byte_size(shape, dtype, where);
  std::shared_ptr<void> memory = bytes ? backend(where).allocate(bytes, where) : nullptr;
  Tensor tensor = wrap(memory.get(), std::move(shape), dtype, {}, where);
  tensor.owner_ = std::move(memory);
  return tensor;
}

Tensor Device::upload(const void* values, size_t count, DType from, Shape shape, DType dtype, Location where) const {
  const size_t size = runtime::byte_size(shape, u8, where);
  if (count != size) fail(where, "the shape {} holds {} elements, but {} were given", to_string(shape), size, count);
  Tensor tensor = empty(std::move(shape), dtype, where);
  tensor.write(values, from, where);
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
    backend(where).check_pointer(pointer, where);
    const runtime::Reach reach(shape, strides);
    if (reach.overflows || std::max(-(reach.low + 1), reach.high) >= INT64_MAX / size_of(dtype))
      fail(where, "the shape {} with strides {} reaches beyond any memory", to_string(shape), to_string(strides));
    runtime::require_dense_if_packed(shape, strides, dtype, where);
    backend(where).check_reach(pointer, -reach.bytes_before(dtype), reach.bytes_after(dtype), where);
  }
  Tensor tensor = backend(where).borrow(pointer, {}, {}, dtype, false);
  tensor.shape_ = std::move(shape);
  tensor.strides_ = std::move(strides);
  return tensor;
}

void Device::check_element_size(size_t bytes, DType dtype, const Location& where) {
  if (is_packed(dtype))
    fail(where, "an array's extents count whole bytes, but two of {} share one; wrap its pointer, with a shape",
         name_of(dtype));
  if (std::cmp_not_equal(bytes, size_of(dtype)))
    fail(where, "the array's elements take {} bytes, but one of {} takes {}", bytes, name_of(dtype), size_of(dtype));
}

runtime::Executable& Module::executable(const Location& where) const {
  if (!executable_) fail(where, "this Module is empty; assign it one from Device::compile before its use");
  return *executable_;
}

void Module::launch(std::span<const Argument> arguments, const LaunchOptions& options, Location where) const {
  executable(where).launch(arguments, options, where);
}
void Module::prepare(int jobs) const {
  if (jobs < 0) fail({}, "prepare's `jobs` is {}; use 0 or more", jobs);
  executable().prepare(jobs);
}
const Program& Module::program() const { return executable().program(); }
Device Module::device() const {
  executable();
  return Device(backend_);
}
std::vector<Remark> Module::remarks() const { return executable().remarks(); }

}  // namespace tilepp
