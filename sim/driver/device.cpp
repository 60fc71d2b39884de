#include "sim/driver/device.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstring>
#include <map>
#include <stdexcept>
#include <utility>

#include "sim/instructions/translate.h"

namespace tilepp::sim {
namespace {

constexpr size_t kMaxReports = 4096;

struct Registry {
  std::mutex mutex;
  std::map<CUdevice, Device*> devices;
  std::atomic<CUdevice> next_handle;
  std::atomic<uint64_t> next_context_id;
};

// Never destroyed, because a static object may hold a device.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

Options validated(Options options) {
  if (options.sm_count < 1 || options.resident_blocks < 0) {
    throw std::invalid_argument(
        fmt::format("the simulator needs an sm_count of 1 or more and resident_blocks of 0 or more, not {} and {}",
                    options.sm_count, options.resident_blocks));
  }
  return options;
}

CUresult result_of(FaultKind kind) {
  switch (kind) {
    case FaultKind::invalid_ptx: return CUDA_ERROR_INVALID_PTX;
    case FaultKind::driver_limit: return CUDA_ERROR_INVALID_VALUE;
    case FaultKind::out_of_bounds: return CUDA_ERROR_ILLEGAL_ADDRESS;
    case FaultKind::misaligned: return CUDA_ERROR_MISALIGNED_ADDRESS;
    case FaultKind::deadlock:
    case FaultKind::step_limit: return CUDA_ERROR_LAUNCH_TIMEOUT;
    case FaultKind::assertion: return CUDA_ERROR_ASSERT;
    case FaultKind::illegal_instruction: return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    default: return CUDA_ERROR_LAUNCH_FAILED;
  }
}

// A kernel's arithmetic must not depend on the caller's rounding mode, flush-to-zero setting or traps.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

void initialize(Allocation& allocation, const ptx::Variable& variable, const ModuleContext& module) {
  std::byte* data = allocation.data(allocation.start, allocation.size);
  std::memset(data, 0, allocation.size);
  for (const ptx::Operand& item : variable.initializer) {
    const auto target = module.addresses.find(item.name);
    if (item.kind >= ptx::Operand::address || (item.kind == ptx::Operand::symbol && target == module.addresses.end())) {
      fail(FaultKind::invalid_ptx, "the simulator cannot initialize {}: it takes numbers and variables' addresses",
           variable.name);
    }
    const uint64_t value = item.literal(variable.type) + (item.kind == ptx::Operand::symbol ? target->second : 0);
    std::memcpy(data, &value, std::min<size_t>(variable.type.bytes(), sizeof value));
    data += variable.type.bytes();
  }
}

std::string text_of(const auto& extents) { return fmt::format("({}, {}, {})", extents[0], extents[1], extents[2]); }

}  // namespace

Module::Module(GlobalMemory& memory, const Arch& arch, std::string_view ptx, const ModuleInfo& info) {
  const ptx::Module syntax = ptx::parse(ptx);
  if (!arch.runs(syntax.target)) {
    fail(FaultKind::invalid_ptx, "PTX for {} does not run on {}; compile it for this device", syntax.target, arch.name);
  }
  ModuleContext context{syntax, info};
  std::vector<const ptx::Variable*> declarations;
  for (const ptx::Variable& variable : syntax.variables) {
    if (variable.space == "shared" || variable.is_extern) continue;
    Allocation& allocation = *variables_.emplace_back(&memory.allocate(variable.bytes()), ReleaseAllocation{&memory});
    allocation.name = variable.name;
    allocation.is_module_variable = true;
    context.addresses[variable.name] = allocation.start;
    declarations.push_back(&variable);
  }
  for (size_t i = 0; i < declarations.size(); ++i) initialize(*variables_[i], *declarations[i], context);
  for (const ptx::Function& function : syntax.functions) {
    if (function.is_kernel) kernels.push_back(translate(context, function));
  }
}

Device::Device(Options device_options)
    : options(validated(std::move(device_options))),
      arch(find_arch(options.arch)),
      memory(options.memory_bytes),
      context_id(registry().next_context_id++),
      handle(registry().next_handle++) {
  const std::lock_guard lock(registry().mutex);
  registry().devices[handle] = this;
}

Device::~Device() {
  const std::lock_guard lock(registry().mutex);
  registry().devices.erase(handle);
}

Device* Device::from_handle(CUdevice handle) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().devices.find(handle);
  return found == registry().devices.end() ? nullptr : found->second;
}

// A context is its device's handle plus one, so that of a destroyed device never comes to mean another.
CUcontext Device::context() const { return reinterpret_cast<CUcontext>(static_cast<uintptr_t>(handle) + 1); }

Device* Device::from_context(CUcontext context) {
  const uintptr_t handle = reinterpret_cast<uintptr_t>(context) - 1;
  return handle > INT32_MAX ? nullptr : from_handle(static_cast<CUdevice>(handle));
}

std::vector<CUdevice> Device::handles() {
  const std::lock_guard lock(registry().mutex);
  std::vector<CUdevice> result;
  for (const auto& entry : registry().devices) result.push_back(entry.first);
  return result;
}

void Device::reset() {
  streams = Streams(last_fault);
  executable_graphs.clear();
  graphs.clear();
  user_objects.clear();
  events.clear();
  pools.clear();
  pinned.clear();
  modules.clear();
  memory = GlobalMemory(options.memory_bytes);
  context_id = registry().next_context_id++;
}

CUresult Device::record_faults(const std::function<CUresult()>& work) {
  last_fault.reset();
  try {
    const DefaultFloatEnvironment environment;
    return work();
  } catch (const FaultError& error) {
    last_fault = error.fault;
    return result_of(error.fault.kind);
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

CUresult Device::load_module(CUmodule* module, std::string_view ptx, const ModuleInfo& info) {
  return record_faults([&] {
    *module = reinterpret_cast<CUmodule>(&modules.emplace_back(memory, arch, ptx, info));
    return CUDA_SUCCESS;
  });
}

CUresult Device::check_launch(const Kernel& kernel, const LaunchShape& shape) {
  const auto refuse = [&](const std::string& reason, CUresult result = CUDA_ERROR_INVALID_VALUE) {
    last_fault = {.kind = FaultKind::driver_limit, .message = fmt::format("cannot launch {}: {}", kernel.name, reason)};
    return result;
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (shape.grid[axis] < 1 || shape.grid[axis] > kMaxGridDims[axis]) {
      return refuse(
          fmt::format("the grid {} is not between (1, 1, 1) and {}", text_of(shape.grid), text_of(kMaxGridDims)));
    }
    if (shape.block[axis] < 1 || shape.block[axis] > kMaxBlockDims[axis]) {
      return refuse(
          fmt::format("the block {} is not between (1, 1, 1) and {}", text_of(shape.block), text_of(kMaxBlockDims)));
    }
  }
  const bool fits_cluster = std::ranges::all_of(std::array{0, 1, 2}, [&](int axis) {
    return shape.cluster[axis] >= 1 && shape.cluster[axis] <= kMaxClusterBlocks &&
           shape.grid[axis] % shape.cluster[axis] == 0;
  });
  const uint32_t max_cluster = arch.version >= 90 ? kMaxClusterBlocks : 1;
  if (!fits_cluster || shape.cluster_size() > max_cluster) {
    return refuse(fmt::format("the cluster {} must divide the grid {} and have at most {} blocks",
                              text_of(shape.cluster), text_of(shape.grid), max_cluster),
                  CUDA_ERROR_INVALID_CLUSTER_SIZE);
  }
  if (!kernel.required_cluster.empty() && !std::ranges::equal(kernel.required_cluster, shape.cluster)) {
    return refuse(fmt::format("the cluster is {}, and the kernel requires {}", text_of(shape.cluster),
                              text_of(kernel.required_cluster)),
                  CUDA_ERROR_INVALID_CLUSTER_SIZE);
  }
  if (shape.threads() > kernel.max_threads) {
    return refuse(fmt::format("a block has {} threads, and the limit is {}", shape.threads(), kernel.max_threads));
  }
  if (!kernel.required_block.empty() && !std::ranges::equal(kernel.required_block, shape.block)) {
    return refuse(fmt::format("the block is {}, and the kernel requires {}", text_of(shape.block),
                              text_of(kernel.required_block)));
  }
  if (shape.dynamic_shared_bytes > static_cast<uint32_t>(kernel.max_dynamic_shared_bytes)) {
    return refuse(
        fmt::format("it asks for {} bytes of dynamic shared memory, and its limit is {}; a kernel may opt in "
                    "to {} bytes in all on {}",
                    shape.dynamic_shared_bytes, kernel.max_dynamic_shared_bytes, arch.max_shared_bytes(), arch.name));
  }
  if (occupancy(kernel, static_cast<int>(shape.threads()), shape.dynamic_shared_bytes) == 0) {
    return refuse(fmt::format("{} threads of {} registers do not fit an SM's {} registers; use fewer threads",
                              shape.threads(), kernel.resources.registers, kRegistersPerSm),
                  CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  }
  if (shape.is_cooperative && shape.blocks() > fitting_blocks(kernel, shape)) {
    return refuse(fmt::format("a cooperative launch has {} blocks, and only {} run at once", shape.blocks(),
                              fitting_blocks(kernel, shape)),
                  CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  }
  return CUDA_SUCCESS;
}

CUresult Device::launch(CUfunction function, const LaunchShape& shape, void** arguments, CUstream stream) {
  const Kernel& kernel = *reinterpret_cast<const Kernel*>(function);
  last_fault.reset();
  if (const CUresult result = check_launch(kernel, shape); result != CUDA_SUCCESS) return result;
  std::vector<std::byte> parameters(kernel.parameter_bytes);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (arguments == nullptr || arguments[i] == nullptr) return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(parameters.data() + kernel.parameters[i].offset, arguments[i], kernel.parameters[i].bytes);
  }
  const std::weak_ptr<void> module = module_of(function)->lifetime;
  // Only the stream and the launches that overlap keep a kernel's record alive, since it is large.
  const std::shared_ptr<RunningKernels> before = shape.is_programmatic ? streams.find(stream)->running : nullptr;
  const auto after = options.checks && arch.version >= 90 ? std::make_shared<RunningKernels>() : nullptr;
  const CUresult result =
      submit_kernels(stream, [this, &kernel, module, name = kernel.name, shape, parameters = std::move(parameters),
                              before, watched = std::weak_ptr(after)] {
        return record_faults([&] {
          if (module.expired())
            fail(FaultKind::illegal_instruction, "the module of {} was unloaded before it ran", name);
          RunningKernels running = before ? std::exchange(*before, {}) : RunningKernels();
          // After a fault, kernels would only compute on rubbish until the host hears of it.
          if (streams.has_failed()) return CUDA_SUCCESS;
          running = run(kernel, module, shape, parameters, std::move(running));
          if (const auto next = watched.lock()) *next = std::move(running);
          return CUDA_SUCCESS;
        });
      });
  streams.find(stream)->running = after;
  return result;
}

CUresult Device::submit_kernels(CUstream stream, Work work) {
  last_fault.reset();
  if (const CUresult refusal = streams.submit(stream, std::move(work))) return refusal;
  return Streams::is_default(stream) ? streams.take_failure() : CUDA_SUCCESS;
}

RunningKernels Device::run(const Kernel& kernel, const std::weak_ptr<void>& module, const LaunchShape& shape,
                           std::vector<std::byte> parameters, RunningKernels running) {
  const uint64_t resident =
      options.resident_blocks == 0 || shape.is_cooperative ? fitting_blocks(kernel, shape) : options.resident_blocks;
  const uint64_t seed = options.seed ^ (launches_++ << 32);
  Launch launch(kernel, shape, std::move(parameters), memory, options, seed, std::move(running));
  const OwnedAllocation workspace(shape.is_cooperative ? &memory.allocate(8) : nullptr, {&memory});
  if (workspace) {
    // Each barrier flips the counter's highest bit, so a kernel may find it either way.
    const std::array<uint32_t, 2> words = {8, static_cast<uint32_t>((options.seed + launches_) << 31)};
    std::memcpy(workspace->data(workspace->start, sizeof words), words.data(), sizeof words);
    workspace->name = "the grid's barrier";
    launch.grid_workspace = workspace->start;
  }
  reports.push_back(launch.run(resident));
  if (reports.size() > kMaxReports) reports.pop_front();
  return std::move(launch.dependency).still_running({launch.history, module});
}

int Device::occupancy(const Kernel& kernel, int threads, uint64_t dynamic_shared_bytes) const {
  if (dynamic_shared_bytes > static_cast<uint64_t>(kernel.max_dynamic_shared_bytes)) return 0;
  return arch.occupancy(threads, kernel.resources.registers, kernel.static_shared_bytes + dynamic_shared_bytes);
}

uint64_t Device::fitting_blocks(const Kernel& kernel, const LaunchShape& shape) const {
  return uint64_t{1} * options.sm_count *
         occupancy(kernel, static_cast<int>(shape.threads()), shape.dynamic_shared_bytes);
}

int Device::max_threads(const Kernel& kernel) const {
  auto threads = static_cast<int>(kernel.max_threads);
  while (threads > 0 && occupancy(kernel, threads, 0) == 0) threads = (threads - 1) / kLanes * kLanes;
  return threads;
}

const Module* Device::module_of(CUfunction function) const {
  for (const Module& module : modules) {
    for (const Kernel& kernel : module.kernels) {
      if (&kernel == reinterpret_cast<const Kernel*>(function)) return &module;
    }
  }
  return nullptr;
}

Allocation* Device::find_range(CUdeviceptr pointer, size_t bytes) {
  Allocation* allocation = memory.find(pointer);
  return allocation != nullptr && allocation->holds(pointer, bytes) ? allocation : nullptr;
}

}  // namespace tilepp::sim
