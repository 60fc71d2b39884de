#include "sim/simulator.h"

#include <utility>

#include "sim/driver/device.h"

namespace tilepp::sim {

Counters& Counters::operator+=(const Counters& other) {
  for (const auto member :
       {&Counters::warp_instructions, &Counters::barriers, &Counters::bank_conflicts, &Counters::global_read_bytes,
        &Counters::global_write_bytes, &Counters::poll_bytes, &Counters::async_read_bytes, &Counters::tensor_flops,
        &Counters::memory_instructions, &Counters::shared_accesses, &Counters::local_accesses, &Counters::atomics,
        &Counters::shuffles, &Counters::matrix_instructions, &Counters::int64_multiplies, &Counters::int64_divides,
        &Counters::int64_compares}) {
    this->*member += other.*member;
  }
  for (size_t width = 0; width < global_loads_by_width.size(); ++width) {
    global_loads_by_width[width] += other.global_loads_by_width[width];
    global_stores_by_width[width] += other.global_stores_by_width[width];
  }
  return *this;
}

Simulator::Simulator(Options options) : device_(std::make_unique<Device>(std::move(options))) {}
Simulator::~Simulator() = default;

CUdevice Simulator::device() const { return device_->handle; }
CUcontext Simulator::context() const { return device_->context(); }

CUresult Simulator::load_module(CUmodule* module, std::string_view ptx, const ModuleInfo& info) {
  const std::lock_guard lock(device_->mutex);
  return device_->load_module(module, ptx, info);
}

CUdeviceptr Simulator::map_host(void* host, size_t bytes) {
  const std::lock_guard lock(device_->mutex);
  return device_->memory.allocate(bytes, static_cast<std::byte*>(host)).start;
}

void Simulator::unmap_host(CUdeviceptr pointer) {
  const std::lock_guard lock(device_->mutex);
  device_->memory.release(*device_->memory.find(pointer));
}

void Simulator::name_allocation(CUdeviceptr pointer, std::string_view name) {
  const std::lock_guard lock(device_->mutex);
  if (Allocation* allocation = device_->find_range(pointer, 0)) allocation->name = name;
}

CUresult Simulator::poison(CUdeviceptr pointer, size_t bytes) {
  if (bytes == 0) return CUDA_SUCCESS;
  const std::lock_guard lock(device_->mutex);
  if (device_->find_range(pointer, bytes) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return device_->streams.submit_bookkeeping(nullptr, [=, this] {
    if (Allocation* allocation = device_->find_range(pointer, bytes)) allocation->poison(pointer, bytes);
    return CUDA_SUCCESS;
  });
}

size_t Simulator::live_allocations() const {
  const std::lock_guard lock(device_->mutex);
  return device_->memory.count_user_allocations();
}

std::optional<Fault> Simulator::last_fault() const {
  const std::lock_guard lock(device_->mutex);
  return device_->last_fault;
}

std::vector<LaunchReport> Simulator::take_reports() {
  const std::lock_guard lock(device_->mutex);
  std::vector<LaunchReport> reports(std::move_iterator(device_->reports.begin()),
                                    std::move_iterator(device_->reports.end()));
  device_->reports.clear();
  return reports;
}

TransferCounts Simulator::take_transfers() {
  const std::lock_guard lock(device_->mutex);
  return std::exchange(device_->transfers, {});
}

}  // namespace tilepp::sim
