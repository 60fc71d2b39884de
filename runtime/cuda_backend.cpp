#include "runtime/cuda_backend.h"

#include "codegen/cuda.h"
#include "codegen/names.h"
#include "ir/fail.h"
#include "runtime/host_executor.h"
#include "runtime/libcuda.h"
#include "sim/simulator.h"

namespace tilepp::runtime {
namespace {

/// What a kernel may have without opting in.
constexpr int default_shared_bytes = 48 * 1024;

CUdeviceptr address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

std::string name_of(const DriverTable& driver, CUdevice device) {
  char name[256] = {};
  driver.device_get_name(name, sizeof name - 1, device);
  return name;
}

std::string arch_for(const DriverTable& driver, CUdevice device, const DeviceOptions& options) {
  return options.arch.empty() ? std::string(target_for(compute_capability(driver, device)).name) : options.arch;
}

const char* advice_for(CUresult result) {
  if (result == CUDA_ERROR_ILLEGAL_ADDRESS || (result >= CUDA_ERROR_ASSERT && result <= CUDA_ERROR_LAUNCH_FAILED))
    return "; an earlier kernel failed, and TILEPP_DEVICE=sim shows at which line";
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED || result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    return "; a stream is being captured in a graph, so do this before or after the capture";
  return "";
}

void add_counters(const sim::LaunchReport& counted, LaunchReport& report) {
  const sim::Counters& counters = counted.counters;
  report.counted = true;
  report.shared_bytes = counted.shared_bytes;
  report.warp_instructions = counters.warp_instructions;
  report.barriers = counters.barriers;
  report.bank_conflicts = counters.bank_conflicts;
  report.global_read_bytes = counters.global_read_bytes;
  report.global_write_bytes = counters.global_write_bytes;
  report.poll_bytes = counters.poll_bytes;
  report.async_read_bytes = counters.async_read_bytes;
  report.tensor_flops = counters.tensor_flops;
  report.memory_instructions = counters.memory_instructions;
  report.global_loads_by_width = counters.global_loads_by_width;
  report.global_stores_by_width = counters.global_stores_by_width;
  report.shared_accesses = counters.shared_accesses;
  report.local_accesses = counters.local_accesses;
  report.atomics = counters.atomics;
  report.wide_integer_operations = counters.int64_multiplies + counters.int64_divides + counters.int64_compares;
  report.shuffles_by_warp = counted.shuffles_by_warp;
  for (const auto& [file, line, at] : counted.lines)
    report.lines.push_back({Location(codegen::original_path(file), line), at.warp_instructions, at.barriers,
                            at.bank_conflicts, at.global_read_bytes, at.global_write_bytes, at.poll_bytes,
                            at.shared_accesses, at.local_accesses, at.atomics, at.shuffles, at.matrix_instructions});
}

}  // namespace

CudaBackend::CudaBackend(const DriverTable& driver, CUdevice device, const DeviceOptions& options,
                         std::unique_ptr<sim::Simulator> simulator)
    : Backend(simulator ? DeviceKind::simulator : DeviceKind::gpu, name_of(driver, device),
              arch_for(driver, device, options)),
      driver_(driver),
      device_(device),
      simulator_(std::move(simulator)),
      target_(target_named(arch())),
      print_(options.print),
      step_limit_(simulator_ ? options.step_limit : UINT64_MAX),
      pool_bytes_(options.pool_bytes) {
  const int capability = compute_capability(driver, device);
  if (target_.version > capability || (target_.name.ends_with('a') && target_.version != capability))
    fail({}, "code for {} does not run on the {}, which is sm_{}; {}", target_.name, name(), capability,
         capability < 80 ? "Tilepp needs sm_80 or later, or TILEPP_DEVICE=sim"
                         : "leave the architecture unset, or use the simulator");
  binary_arch_ = target_.version == capability ? std::string(target_.name) : fmt::format("sm_{}", capability);
  // A GPU with no target of its own borrows an earlier one's instructions, but not its limits.
  if (options.arch.empty()) target_.max_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  check(PrimaryContext::retain(driver, device, context_), "open the device");
}

CudaBackend::~CudaBackend() {
  context_->failures().print_unreported();
  if (pool_) {
    const ContextScope scope = enter();
    const RelaxedCaptureScope relaxed(driver_);
    driver_.mem_pool_destroy(pool_);
  }
  if (simulator_) context_->forget();
}

int CudaBackend::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver_.device_get_attribute(&value, which, device_), "ask for an attribute of the device");
  return value;
}

void CudaBackend::check(CUresult result, std::string_view doing, const Location& where) const {
  if (result == CUDA_SUCCESS) return;
  if (context_) context_->failures().throw_if_failed();
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver_.get_error_name(result, &name);
  driver_.get_error_string(result, &meaning);
  fail(where, "cannot {}: {} ({}){}", doing, meaning ? meaning : "unknown error", name ? name : "?",
       advice_for(result));
}

void CudaBackend::check_allocation(CUresult result, size_t bytes, std::string_view what, const Location& where) const {
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return check(result, fmt::format("allocate {}", what), where);
  size_t free = 0;
  size_t total = 0;
  driver_.mem_get_info(&free, &total);
  fail(where, "out of memory: {} needs {} bytes, and {} of the device's {} are in use", what, bytes, total - free,
       total);
}

void CudaBackend::check_kernel(CUresult result, std::string_view doing, const LoadedKernel& kernel) const {
  if (result == CUDA_SUCCESS) return;
  const std::string name = fmt::format("the kernel '{}'", kernel.name);
  throw_fault(name, kernel.where);
  check(result, fmt::format("{} {}", doing, name), kernel.where);
}

void CudaBackend::throw_fault(std::string_view kernel, const Location& where) const {
  const std::optional<sim::Fault> fault = simulator_ ? simulator_->last_fault() : std::nullopt;
  if (!fault) return;
  if (fault->kind == sim::FaultKind::interrupted) throw Interrupted();
  context_->failures().throw_if_failed();
  context_->failures().clear();
  const bool in_unit = fault->file.ends_with(compile::cuda_unit_name);
  if (fault->line > 0 && !in_unit)
    throw Error(Location(codegen::original_path(fault->file), fault->line),
                codegen::without_working_directory(fault->message));
  fail(where, "in {}{}: {}", kernel, in_unit ? fmt::format(", at line {} of its source", fault->line) : "",
       fault->message);
}

std::unique_lock<std::mutex> CudaBackend::lock_simulator() {
  return simulator_ ? std::unique_lock(simulator_mutex_) : std::unique_lock<std::mutex>();
}

std::shared_ptr<void> CudaBackend::allocate(size_t bytes, const Location& where) {
  const ContextScope scope = enter();
  context_->release_ended_graphs();
  const RelaxedCaptureScope relaxed(driver_);
  CUdeviceptr pointer = 0;
  check_allocation(driver_.mem_alloc(&pointer, bytes), bytes, "a tensor", where);
  return {reinterpret_cast<void*>(pointer), [this, keep = shared_from_this()](void* memory) {
            const ContextScope freeing = enter();
            const RelaxedCaptureScope beside_captures(driver_);
            driver_.mem_free(address(memory));
          }};
}

std::shared_ptr<void> CudaBackend::map_host(void* host, size_t bytes) {
  ensure(simulator_ != nullptr, "only the simulator maps the host's arrays");
  return {reinterpret_cast<void*>(simulator_->map_host(host, bytes)),
          [this, keep = shared_from_this()](void* mapped) { simulator_->unmap_host(address(mapped)); }};
}

CUdeviceptr CudaBackend::allocate_temporary(size_t bytes, const ir::BufferNode& tensor, Stream stream) {
  CUdeviceptr pointer = 0;
  const CUresult result = driver_.mem_alloc_from_pool_async(&pointer, bytes, pool_, stream);
  if (result != CUDA_SUCCESS)
    check_allocation(result, bytes, fmt::format("the temporary '{}'", tensor.name), tensor.where);
  return pointer;
}

void CudaBackend::check_pointer(void* pointer, const Location& where) {
  const ContextScope scope = enter();
  int ordinal = -1;
  if (driver_.pointer_get_attribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address(pointer)) != CUDA_SUCCESS ||
      ordinal != device_)
    fail(where, "the pointer {:#x} is not into the memory of the {}; use Device::upload for the host's data",
         address(pointer), name());
}

void CudaBackend::copy_to_device(void* to, const void* from, size_t bytes, Stream stream) {
  const ContextScope scope = enter();
  check(driver_.memcpy_htod_async(address(to), from, bytes, stream), "copy to the device");
}

void CudaBackend::copy_to_host(void* to, const void* from, size_t bytes, Stream stream) {
  const ContextScope scope = enter();
  check(driver_.memcpy_dtoh_async(to, address(from), bytes, stream), "copy from the device");
}

void CudaBackend::copy_on_device(void* to, const void* from, size_t bytes, Stream stream) {
  const ContextScope scope = enter();
  check(driver_.memcpy_dtod_async(address(to), address(from), bytes, stream), "copy on the device");
}

void CudaBackend::clear(void* memory, size_t bytes) {
  const ContextScope scope = enter();
  check(driver_.memset_d8_async(address(memory), 0, bytes, nullptr), "clear the device's memory");
}

void CudaBackend::poison(void* memory, size_t bytes) {
  const ContextScope scope = enter();
  check(simulator_ ? simulator_->poison(address(memory), bytes)
                   : driver_.memset_d8_async(address(memory), 0xFF, bytes, nullptr),
        "poison a tensor");
}

void CudaBackend::copy_rows_to_device(char* to, const char* from, const Rows& rows, Stream stream) {
  if (rows.height == 1) return copy_to_device(to, from, rows.width, stream);
  const ContextScope scope = enter();
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_HOST,
                           .srcHost = from,
                           .srcPitch = rows.host_pitch,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = address(to),
                           .dstPitch = rows.device_pitch,
                           .WidthInBytes = rows.width,
                           .Height = rows.height};
  check(driver_.memcpy_2d_async(&copy, stream), "copy to the device");
}

void CudaBackend::copy_rows_to_host(char* to, const char* from, const Rows& rows, Stream stream) {
  if (rows.height == 1) return copy_to_host(to, from, rows.width, stream);
  const ContextScope scope = enter();
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = address(from),
                           .srcPitch = rows.device_pitch,
                           .dstMemoryType = CU_MEMORYTYPE_HOST,
                           .dstHost = to,
                           .dstPitch = rows.host_pitch,
                           .WidthInBytes = rows.width,
                           .Height = rows.height};
  check(driver_.memcpy_2d_async(&copy, stream), "copy from the device");
}

void CudaBackend::poison_rows(char* memory, const Rows& rows) {
  if (rows.height == 1 || simulator_) return Backend::poison_rows(memory, rows);
  const ContextScope scope = enter();
  check(driver_.memset_2d_d8_async(address(memory), rows.device_pitch, 0xFF, rows.width, rows.height, nullptr),
        "poison a tensor");
}

void CudaBackend::synchronize() {
  const ContextScope scope = enter();
  context_->release_ended_graphs();
  const std::unique_lock lock = lock_simulator();
  check_waited(context_->synchronize(driver_), "wait for the device", {});
}

void CudaBackend::synchronize(Stream stream, std::string_view doing, const Location& where) {
  const ContextScope scope = enter();
  const std::unique_lock lock = lock_simulator();
  const RelaxedCaptureScope relaxed(driver_);
  check_waited(driver_.stream_synchronize(stream), doing, where);
}

ir::Scalar CudaBackend::read(CUdeviceptr element, DType dtype, Stream stream, const Location& where) {
  const std::unique_lock lock = lock_simulator();
  const RelaxedCaptureScope relaxed(driver_);
  uint64_t bits = 0;
  CUresult result = driver_.memcpy_dtoh_async(&bits, element, size_of(dtype), stream);
  if (result == CUDA_SUCCESS) result = driver_.stream_synchronize(stream);
  check_waited(result, "wait for the element that T.read asks for", where);
  return ir::Scalar::read(&bits, dtype);
}

void CudaBackend::check_waited(CUresult result, std::string_view doing, const Location& where) const {
  if (result != CUDA_SUCCESS) throw_fault("an earlier kernel", where);
  check(result, doing, where);
}

CUgraph CudaBackend::capturing_graph(Stream stream) const {
  if (!stream) return nullptr;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  // If this fails, so does the launch that follows, which says why.
  const CUresult result = driver_.stream_get_capture_info(stream, &status, nullptr, &graph, nullptr, nullptr);
  return result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : nullptr;
}

void CudaBackend::keep_for_graph(Stream stream, Executable& executable, std::span<const Argument> arguments) {
  CUgraph graph = capturing_graph(stream);
  if (!graph) return;
  std::vector<std::shared_ptr<void>> objects = {executable.shared_from_this()};
  for (const Argument& argument : arguments)
    if (argument.tensor) objects.push_back(owner_of(*argument.tensor));
  check(context_->attach_to_graph(driver_, graph, std::move(objects)), "hand the module to the graph");
}

void CudaBackend::keep_for_graph(Stream stream, const Tensor& tensor) {
  const ContextScope scope = enter();
  if (CUgraph graph = capturing_graph(stream))
    check(context_->attach_to_graph(driver_, graph, {owner_of(tensor)}), "hand the tensor to the graph");
}

std::shared_ptr<Executable> CudaBackend::compile(const Program& program) {
  const ContextScope scope = enter();
  return make_host_executor(program, std::static_pointer_cast<CudaBackend>(shared_from_this()));
}

CUdeviceptr CudaBackend::failure_record() const {
  CUdeviceptr record = 0;
  check(context_->failures().map(driver_, record), "map the host memory in which kernels report failed checks");
  return record;
}

void CudaBackend::prepare_temporaries() {
  std::call_once(pool_made_, [&] {
    const RelaxedCaptureScope relaxed(driver_);
    const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_}};
    check(driver_.mem_pool_create(&pool_, &properties), "make a pool for temporaries");
    // By default a pool hands its memory back at each synchronization, and the next launch waits to map it again.
    size_t free = 0;
    size_t total = 0;
    check(driver_.mem_get_info(&free, &total), "ask for the size of the device's memory");
    cuuint64_t keep = pool_bytes_.value_or(total / 16);
    check(driver_.mem_pool_set_attribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep), "set up the pool");
  });
}

void CudaBackend::load(LoadedKernel& kernel, const compile::Binary& binary, const std::string& symbol,
                       std::span<const ir::SharedTile> tiles) {
  const std::unique_lock lock = lock_simulator();
  const RelaxedCaptureScope relaxed(driver_);
  const compile::Resources resources = kernel.resources = binary.resources_of(symbol);
  CUmodule module = nullptr;
  if (simulator_) {
    sim::ModuleInfo info{{{symbol, resources.registers, resources.spill_bytes, resources.local_bytes}}};
    for (const ir::SharedTile& tile : tiles)
      info.shared_buffers.push_back({codegen::shared_symbol(static_cast<int>(info.shared_buffers.size())),
                                     tile.buffer->name, static_cast<uint32_t>(tile.offset),
                                     static_cast<uint32_t>(tile.bytes)});
    check_kernel(simulator_->load_module(&module, binary.ptx, info), "load", kernel);
  } else {
    check_kernel(driver_.module_load_data(&module, binary.cubin.data()), "load", kernel);
  }
  kernel.module = std::shared_ptr<void>(module, [context = context_](CUmodule loaded) { context->retire(loaded); });
  check_kernel(driver_.module_get_function(&kernel.function, module, symbol.c_str()), "find", kernel);
}

void CudaBackend::reserve_shared(const LoadedKernel& kernel, int64_t bytes) const {
  if (bytes == 0) return;
  int fixed = 0;
  driver_.func_get_attribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel.function);
  if (bytes > 0 && bytes <= default_shared_bytes - fixed) return;
  const int limit = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (bytes < 0 || bytes > limit - fixed)
    fail(kernel.where, "the kernel '{}' asks for {} bytes of shared memory, but the {} gives a block 0 to {}",
         kernel.name, bytes, name(), limit - fixed);
  // Always the most, so that two threads that ask for different sizes cannot undo each other.
  check(driver_.func_set_attribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limit - fixed),
        "reserve shared memory", kernel.where);
}

uint32_t CudaBackend::resident_blocks(const LoadedKernel& kernel, const LaunchShape& shape, int cluster) const {
  int count = 0;
  int times = cluster;
  CUresult result = CUDA_SUCCESS;
  if (cluster > 1) {
    // Clusters must lie within groups of multiprocessors, so some may go unused.
    const CUlaunchConfig config{static_cast<unsigned>(cluster), 1, 1, shape.block[0], 1, 1, shape.shared_bytes};
    result = driver_.occupancy_max_clusters(&count, kernel.function, &config);
  } else {
    times = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    result =
        driver_.occupancy_max_blocks(&count, kernel.function, static_cast<int>(shape.block[0]), shape.shared_bytes);
  }
  check(result, fmt::format("find the occupancy of the kernel '{}'", kernel.name), kernel.where);
  return std::max(count, 1) * times;  // If none fits, the launch says why.
}

void CudaBackend::encode(const tilepp_maps::Tensor& tensor, CUtensorMap& map, const LoadedKernel& kernel) const {
  if (const CUresult result = tilepp_maps::encode(driver_.tensor_map_encode_tiled, tensor, map))
    check(result, fmt::format("make a tensor map for the kernel '{}', which .tma = false avoids", kernel.name),
          kernel.where);
}

void CudaBackend::launch(const LoadedKernel& kernel, const LaunchShape& shape, void** parameters,
                         const LaunchOptions& options) {
  const std::unique_lock lock = lock_simulator();
  if (simulator_)
    for (const auto& [position, name] : kernel.tensors)
      simulator_->name_allocation(*static_cast<CUdeviceptr*>(parameters[position]), name);
  const auto& [grid, block, shared_bytes, start] = shape;
  if (start != ir::Start::in_order) {
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value = {.programmaticStreamSerializationAllowed = 1}};
    if (start == ir::Start::cooperative)
      attribute = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
    const CUlaunchConfig config{grid[0],  grid[1],      grid[2],        block[0],   block[1],
                                block[2], shared_bytes, options.stream, &attribute, 1};
    check_kernel(driver_.launch_kernel_ex(&config, kernel.function, parameters, nullptr), "launch", kernel);
  } else {
    check_kernel(driver_.launch_kernel(kernel.function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                       shared_bytes, options.stream, parameters, nullptr),
                 "launch", kernel);
  }
  // A kernel has counters only once it has run, which a captured one has not. On the default stream it has run already,
  // and a wait would hide its overlap with the next kernel from the checks.
  const bool is_counted = simulator_ && options.report && !capturing_graph(options.stream);
  if (is_counted && options.stream) {
    const RelaxedCaptureScope relaxed(driver_);
    check_kernel(driver_.stream_synchronize(options.stream), "wait for", kernel);
  }
  const std::vector<sim::LaunchReport> counted = simulator_ ? simulator_->take_reports() : decltype(counted)();
  if (!options.report) return;
  options.report->push_back({kernel.name, grid, static_cast<int>(block[0] * block[1] * block[2]),
                             kernel.resources.registers, static_cast<int>(shared_bytes), kernel.resources.spill_bytes,
                             kernel.resources.local_bytes, kernel.fast_variant, kernel.variant});
  if (is_counted) add_counters(counted.back(), options.report->back());
}

std::shared_ptr<Backend> open_gpu(const DeviceOptions& options) {
  const auto& [driver, problem, has_gpu] = libcuda();
  if (!has_gpu) fail({}, "there is no GPU: {}; the simulator (device 'sim') needs none", problem);
  if (!problem.empty()) fail({}, "cannot use the GPU: {}; TILEPP_DEVICE=sim runs without it", problem);
  CUdevice device = 0;
  if (driver.device_get(&device, options.ordinal) != CUDA_SUCCESS) {
    int count = 0;
    driver.device_get_count(&count);
    fail({}, "there is no GPU number {}; this machine has {}, numbered from 0", options.ordinal, count);
  }
  return std::make_shared<CudaBackend>(driver, device, options, nullptr);
}

std::shared_ptr<Backend> open_simulator(const DeviceOptions& options) {
  if (options.resident_blocks < 0) fail({}, "resident_blocks is {}; use 0 or more", options.resident_blocks);
  sim::Options chosen;
  chosen.arch = options.arch;
  chosen.seed = options.seed;
  chosen.step_limit = options.step_limit;
  chosen.resident_blocks = options.resident_blocks;
  chosen.memory_bytes = options.memory_bytes;
  chosen.checks = options.checks;
  chosen.print = options.print;
  chosen.interrupted = options.interrupted;
  if (options.progress)
    chosen.progress = [tell = options.progress](const sim::Progress& now) {
      tell({now.kernel, now.blocks_done, now.blocks});
    };
  auto simulator = std::make_unique<sim::Simulator>(std::move(chosen));
  const CUdevice device = simulator->device();
  return std::make_shared<CudaBackend>(sim::driver(), device, options, std::move(simulator));
}

}  // namespace tilepp::runtime
