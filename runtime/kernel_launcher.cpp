#include "runtime/kernel_launcher.h"

#include <algorithm>

#include "codegen/checks.h"
#include "codegen/cuda.h"
#include "codegen/launch_rules.h"
#include "compile/assembler_remarks.h"
#include "compile/export_variants.h"
#include "compile/hand_written.h"
#include "compile/pipeline.h"
#include "ir/fail.h"
#include "ir/printer.h"
#include "runtime/shapes.h"

namespace tilepp::runtime {
namespace {

/// A launch's arguments as the driver takes them. The host is little-endian, so a value of any size starts its word.
class Parameters {
 public:
  explicit Parameters(size_t count) : values_(count), pointers_(count) {}

  void set(size_t index, uint64_t bits) {
    values_[index] = bits;
    pointers_[index] = &values_[index];
  }
  void set(size_t index, CUtensorMap& map) { pointers_[index] = &map; }
  void** data() { return pointers_.data(); }

 private:
  Scratch<uint64_t, 64> values_;
  Scratch<void*, 64> pointers_;
};

tilepp_rules::Extents extents_of(const std::vector<HostExpr>& extents, Frame frame) {
  const auto along = [&](size_t axis) { return axis < extents.size() ? extents[axis].integer(frame) : 1; };
  return {along(0), along(1), along(2)};
}

/// A grid or a block, as `what` says, for the driver.
std::array<uint32_t, 3> checked(const char* what, const std::vector<HostExpr>& extents, Frame frame,
                                const char* (*broken_rule)(const tilepp_rules::Extents&), const LoadedKernel& kernel) {
  const tilepp_rules::Extents all = extents_of(extents, frame);
  if (const char* rule = broken_rule(all))
    fail(kernel.where, "the kernel '{}' has the {} {}, but {}", kernel.name, what, to_string(integers(extents, frame)),
         rule);
  return {static_cast<uint32_t>(all.x), static_cast<uint32_t>(all.y), static_cast<uint32_t>(all.z)};
}

/// A host loop may meet a kernel many times.
void add_once(const std::string& code, Rehearsal& rehearsal) {
  if (rehearsal.code.find(code) == std::string::npos) rehearsal.code += code;
}

}  // namespace

/// A parameter that is a tensor map.
struct MappedTensor {
  size_t parameter;
  std::vector<HostExpr> shape;
  std::vector<HostExpr> strides;
  tilepp_maps::Tensor fixed;  ///< The fields that are the same at each launch.

  MappedTensor(size_t index, const ir::KernelParameter& mapped, const Slots& slots, const Location& where)
      : parameter(index),
        shape(resolve(mapped.map->shape, slots, where)),
        strides(resolve(mapped.map->strides, slots, where)),
        fixed{.element_bytes = size_of(mapped.map->dtype),
              .rank = static_cast<int>(shape.size()),
              .swizzle_bytes = mapped.map->swizzle_bytes,
              .kind = name_of(mapped.map->dtype)[0]} {
    ensure(fixed.rank <= tilepp_maps::max_rank && mapped.map->box.size() == shape.size(), "a map fits its tensor");
    std::ranges::copy(mapped.map->box, fixed.box);
  }

  tilepp_maps::Tensor at(uint64_t address, Frame frame) const {
    tilepp_maps::Tensor tensor = fixed;
    tensor.data = reinterpret_cast<const void*>(address);
    for (int axis = 0; axis < tensor.rank; ++axis) {
      tensor.shape[axis] = shape[axis].integer(frame);
      tensor.strides[axis] = strides[axis].integer(frame);
    }
    return tensor;
  }
};

struct KernelLauncher::Compiled {
  ir::Variant variant;
  const Compiled* older;
  LoadedKernel kernel;
  LaunchShape shape;
  std::vector<HostExpr> grid;
  std::vector<HostExpr> parameters;
  std::vector<MappedTensor> maps;
  uint32_t most_blocks = UINT32_MAX;  ///< Along x.
  CUdeviceptr failure_record = 0;     ///< One more argument, which the driver reads only if the kernel has checks.
};

KernelLauncher::KernelLauncher(const ir::KernelSource& source, const Slots& slots, CudaBackend& device)
    : source_(source),
      slots_(slots),
      device_(device),
      extents_(resolve(source.kernel.as<ir::Kernel>()->grid, slots, source.kernel.where())) {
  for (const ir::Assumption& assumption : source.assumptions)
    assumptions_.push_back(assumption.aligned ? HostExpr(assumption.aligned, slots)
                                              : HostExpr(assumption.condition, slots, source.kernel.where()));
}

KernelLauncher::~KernelLauncher() = default;

void KernelLauncher::check() {
  // Only the user's own PTX can fail later than lowering, and NVRTC is slow.
  if (!compile::hand_written_code_of(source_).empty()) compile(source_.fast_variant());
  const std::lock_guard lock(mutex_);
  lowered(source_.fast_variant());
}

void KernelLauncher::prepare(bool aligned) try {
  std::atomic<const Compiled*>& prepared = prepared_[aligned ? 0 : 1];
  if (prepared) return;
  const ir::Variant proposed = aligned ? source_.fast_variant() : compile::unaligned_variant(source_);
  const ir::Variant variant = compile::relied_on(source_, proposed, device_.target());
  const ir::DeviceKernel kernel = compile::lower_variant(source_, variant, device_.target());
  const compile::Binary binary = compile::compile_kernels({&kernel, 1}, {&source_, 1}, device_.binary_arch());
  const std::lock_guard lock(mutex_);
  const Compiled* found = find(variant);
  prepared = found ? found : &load(variant, kernel, binary, proposed == source_.fast_variant());
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  // No call may ever need this variant. One that does compiles it again, and throws.
}

void KernelLauncher::launch(Frame frame, Queue& queue) {
  if (extents_of(extents_, frame).empty()) return;
  const ir::Variant variant = queue.options.general ? 0 : variant_for(frame);
  const Compiled* found = find(variant);
  if (!found) found = find_prepared(variant);
  const Compiled& compiled = found ? *found : compile(variant);
  LaunchShape shape = compiled.shape;
  shape.grid = checked("grid", compiled.grid, frame, tilepp_rules::broken_by_grid, compiled.kernel);
  Parameters parameters(compiled.parameters.size() + 1);
  for (size_t i = 0; i < compiled.parameters.size(); ++i) parameters.set(i, compiled.parameters[i].bits(frame));
  parameters.set(compiled.parameters.size(), compiled.failure_record);
  Scratch<CUtensorMap, 16> maps(compiled.maps.size());
  for (size_t i = 0; i < compiled.maps.size(); ++i) {
    const MappedTensor& mapped = compiled.maps[i];
    device_.encode(mapped.at(compiled.parameters[mapped.parameter].bits(frame), frame), maps[i], compiled.kernel);
    parameters.set(mapped.parameter, maps[i]);
  }
  shape.grid[0] = std::min(shape.grid[0], compiled.most_blocks);
  if (shape.start == ir::Start::early && !queue.follows_kernel) shape.start = ir::Start::in_order;
  device_.launch(compiled.kernel, shape, parameters.data(), queue.options);
  queue.follows_kernel = shape.start != ir::Start::cooperative;
}

void KernelLauncher::rehearse(Frame frame, Rehearsal& rehearsal) {
  if (!extents_of(extents_, frame).empty()) rehearse(variant_for(frame), rehearsal);
}

void KernelLauncher::rehearse(ir::Variant variant, Rehearsal& rehearsal) {
  if (rehearsal.compile) compile(variant);
  const std::lock_guard lock(mutex_);
  const ir::DeviceKernel& kernel = lowered(variant);
  codegen::CudaSource cuda(codegen::SourceLines::directives);
  cuda.add(kernel, kernel.name);
  // The IR has the grid and the tensor maps, which CUDA leaves to the launch.
  add_once(ir::to_string(kernel) + cuda.str(), rehearsal);
}

std::vector<Remark> KernelLauncher::remarks() {
  const std::lock_guard lock(mutex_);
  if (compiled_.empty()) {
    for (; previewed_ < lowered_.size(); ++previewed_) {
      const ir::DeviceKernel& kernel = lowered_[previewed_].second;
      compile::add_remarks(kernel, compile::compile_kernels({&kernel, 1}, {&source_, 1}, device_.binary_arch()),
                           previewed_remarks_);
    }
    return previewed_remarks_;
  }
  std::vector<Remark> all = remarks_;
  for (const auto& [variant, kernel] : lowered_) compile::add_remarks(kernel, all);
  return all;
}

ir::Variant KernelLauncher::variant_for(Frame frame) const {
  ir::Variant variant = 0;
  for (size_t i = 0; i < assumptions_.size(); ++i) {
    const uint64_t bits = assumptions_[i].bits(frame);
    variant |= ir::Variant{source_.assumptions[i].aligned ? bits % 16 == 0 : bits != 0} << i;
  }
  return variant;
}

const KernelLauncher::Compiled* KernelLauncher::find(ir::Variant variant) const {
  const Compiled* compiled = newest_.load(std::memory_order_acquire);
  while (compiled && compiled->variant != variant) compiled = compiled->older;
  return compiled;
}

const KernelLauncher::Compiled* KernelLauncher::find_prepared(ir::Variant met) const {
  for (const Compiled* compiled : prepared_)
    if (compiled && (compiled->variant & ~met) == 0) return compiled;
  return nullptr;
}

const ir::DeviceKernel& KernelLauncher::lowered(ir::Variant variant) {
  for (const auto& [known, kernel] : lowered_)
    if (known == variant) return kernel;
  return lowered_.emplace_back(variant, compile::lower_variant(source_, variant, device_.target())).second;
}

const KernelLauncher::Compiled& KernelLauncher::compile(ir::Variant variant) {
  const std::lock_guard lock(mutex_);
  if (const Compiled* found = find(variant)) return *found;
  const ir::DeviceKernel& kernel = lowered(variant);
  return load(variant, kernel, compile::compile_kernels({&kernel, 1}, {&source_, 1}, device_.binary_arch()),
              variant == source_.fast_variant());
}

const KernelLauncher::Compiled& KernelLauncher::load(ir::Variant variant, const ir::DeviceKernel& kernel,
                                                     const compile::Binary& binary, bool is_fast) {
  auto compiled = std::make_unique<Compiled>(Compiled{variant, newest_});
  LoadedKernel& loaded = compiled->kernel;
  loaded.name = kernel.name;
  loaded.where = kernel.where;
  loaded.fast_variant = is_fast;
  loaded.variant = variant;
  compiled->shape.block[0] = kernel.threads;
  compiled->shape.shared_bytes = kernel.shared_bytes;
  compiled->shape.start = kernel.start;
  compiled->grid = resolve(kernel.grid, slots_, kernel.where);
  for (const ir::KernelParameter& parameter : kernel.parameters) {
    if (parameter.map) {
      compiled->maps.emplace_back(compiled->parameters.size(), parameter, slots_, kernel.where);
    } else if (parameter.tensor) {
      loaded.tensors.emplace_back(compiled->parameters.size(), parameter.tensor->name);
    }
    compiled->parameters.push_back(parameter.tensor ? HostExpr(parameter.tensor, slots_)
                                                    : HostExpr(parameter.value, slots_, kernel.where));
  }
  if (codegen::has_checks(kernel)) compiled->failure_record = device_.failure_record();
  compile::add_remarks(kernel, binary, remarks_);
  device_.load(loaded, binary, kernel.name, kernel.tiles);
  device_.reserve_shared(loaded, kernel.shared_bytes);
  if (kernel.resident_blocks) compiled->most_blocks = device_.resident_blocks(loaded, compiled->shape, kernel.cluster);
  newest_.store(compiled_.emplace_back(std::move(compiled)).get(), std::memory_order_release);
  return *compiled_.back();
}

HandWrittenLauncher::HandWrittenLauncher(const ir::CallKernel& call, const Location& where, const Slots& slots,
                                         CudaBackend& device)
    : device_(device),
      grid_(resolve(call.grid, slots, where)),
      block_(resolve(call.block, slots, where)),
      shared_bytes_(call.shared_bytes ? call.shared_bytes : ir::constant(0), slots, where),
      arguments_(resolve(call.arguments, slots, where)),
      kernel_{.name = call.name, .where = where} {
  compile::HandWrittenKernel compiled = compile::compile_hand_written(call, where, device.binary_arch());
  parameters_ = std::move(compiled.parameters);
  for (size_t i = 0; i < call.arguments.size(); ++i)
    if (const auto* address = call.arguments[i].as<ir::AddressOf>())
      kernel_.tensors.emplace_back(i, ir::buffer_of(address->place)->name);
  device.load(kernel_, compiled.binary, compiled.binary.symbol, {});
  remarks_ = compile::assembler_remarks(compiled.binary, where);
  ptx_ = std::move(compiled.binary.ptx);
}

void HandWrittenLauncher::rehearse(Rehearsal& rehearsal) const { add_once(ptx_, rehearsal); }

void HandWrittenLauncher::launch(Frame frame, Queue& queue) const {
  if (extents_of(grid_, frame).empty()) return;
  LaunchShape shape;
  shape.grid = checked("grid", grid_, frame, tilepp_rules::broken_by_grid, kernel_);
  shape.block = checked("block", block_, frame, tilepp_rules::broken_by_block, kernel_);
  device_.reserve_shared(kernel_, shared_bytes_.integer(frame));
  shape.shared_bytes = static_cast<uint32_t>(shared_bytes_.integer(frame));
  Parameters parameters(arguments_.size());
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const ir::Scalar value = arguments_[i].scalar(frame);
    if (is_integer(parameters_[i]) && !fits(value, parameters_[i]))
      fail(kernel_.where, "argument {} of the kernel '{}' is {}, which its parameter, of type {}, cannot hold", i + 1,
           kernel_.name, ir::to_string(value), name_of(parameters_[i]));
    parameters.set(i, ir::convert(value, parameters_[i]).bits);
  }
  device_.launch(kernel_, shape, parameters.data(), queue.options);
  queue.follows_kernel = true;
}

}  // namespace tilepp::runtime
