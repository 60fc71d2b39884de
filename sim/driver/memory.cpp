// The driver entry points for allocations, pools, copies and fills.
#include <cstring>

#include "sim/address_space.h"
#include "sim/driver/entries.h"

namespace tilepp::sim {
namespace {

// The allocation that starts at `pointer`, if the caller may free it.
const Allocation* find_freeable(Device& device, CUdeviceptr pointer) {
  const Allocation* allocation = device.memory.find(pointer);
  return allocation != nullptr && allocation->start == pointer && !allocation->is_module_variable &&
                 !allocation->is_registered
             ? allocation
             : nullptr;
}

CUresult release(Device& device, CUdeviceptr pointer) {
  const Allocation* allocation = find_freeable(device, pointer);
  if (allocation == nullptr) return CUDA_ERROR_INVALID_VALUE;
  device.memory.release(*allocation);
  return CUDA_SUCCESS;
}

// A GPU reuses memory that is freed earlier in a stream, so frees that have yet to run must not cause a shortage.
Allocation& allocate(Device& device, size_t bytes) {
  if (bytes > device.memory.available()) device.streams.finish_all();
  return device.memory.allocate(bytes);
}

CUresult allocate_now(Device& device, CUdeviceptr* pointer, size_t bytes) {
  if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
  return bytes == 0 ? CUDA_ERROR_INVALID_VALUE : give(pointer, allocate(device, bytes).start);
}

void return_to_pool(Device& device, const Allocation& allocation) {
  for (Pool& pool : device.pools) {
    if (pool.allocations.erase(allocation.start) > 0) pool.used -= allocation.size;
  }
}

CUresult free_now(Device& device, CUdeviceptr pointer) {
  if (pointer == 0) return CUDA_SUCCESS;
  if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
  device.streams.finish_all();
  if (const Allocation* allocation = find_freeable(device, pointer)) return_to_pool(device, *allocation);
  return release(device, pointer);
}

// A null `handle` is the default pool, which keeps nothing.
CUresult allocate_in_order(Device& device, CUdeviceptr* pointer, size_t bytes, CUmemoryPool handle, CUstream stream) {
  if (const CUresult refusal = device.streams.check_use(stream)) return refusal;
  if (bytes == 0) return give(pointer, 0);
  const CUdeviceptr start = allocate(device, bytes).start;
  if (std::optional<Capture>& capture = device.streams.find(stream)->capture) {
    // A graph's allocation has the same address at each launch, but not the same contents.
    capture->allocations.insert(start);
    capture->graph->nodes.emplace_back([&device, start, bytes] {
      Allocation* allocation = device.find_range(start, bytes);
      if (allocation == nullptr) return CUDA_ERROR_ILLEGAL_ADDRESS;
      allocation->poison(start, bytes);
      return CUDA_SUCCESS;
    });
  } else if (auto* pool = reinterpret_cast<Pool*>(handle)) {
    pool->allocations.insert(start);
    pool->used += bytes;
    pool->reserved = std::max(pool->reserved, pool->used);
  }
  return give(pointer, start);
}

CUresult free_in_order(Device& device, CUdeviceptr pointer, CUstream stream) {
  if (pointer == 0) return CUDA_SUCCESS;
  const Allocation* allocation = find_freeable(device, pointer);
  if (allocation == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (std::optional<Capture>& capture = device.streams.find(stream)->capture) {
    if (capture->allocations.erase(pointer) == 0) return CUDA_ERROR_INVALID_VALUE;
    capture->graph->owned.emplace_back(nullptr, [&device, pointer](void*) { release(device, pointer); });
    return device.streams.check_use(stream);
  }
  return_to_pool(device, *allocation);
  return device.streams.submit_bookkeeping(stream, [&device, pointer] { return release(device, pointer); });
}

CUresult set_pool_attribute(Device& /*device*/, CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return CUDA_ERROR_NOT_SUPPORTED;
  reinterpret_cast<Pool*>(pool)->release_threshold = *static_cast<cuuint64_t*>(value);
  return CUDA_SUCCESS;
}

CUresult memory_info(Device& device, size_t* available, size_t* total) {
  uint64_t rest = device.memory.available();
  for (const Pool& pool : device.pools) rest -= std::min(rest, pool.reserved - pool.used);
  give(available, rest);
  give(total, device.memory.capacity());
  return CUDA_SUCCESS;
}

// Pinned memory is an allocation whose host copy the caller sees. This gives its address on the device, or 0.
CUdeviceptr pinned_address(Device& device, const void* pointer) {
  const auto* byte = static_cast<const std::byte*>(pointer);
  auto after = device.pinned.upper_bound(byte);
  if (after == device.pinned.begin()) return 0;
  const auto& [first, allocation] = *--after;
  const auto offset = static_cast<uint64_t>(byte - first);
  return offset < allocation->size ? allocation->start + offset : 0;
}

CUresult allocate_pinned(Device& device, void** pointer, size_t bytes, unsigned /*flags*/) {
  CUdeviceptr start = 0;
  if (const CUresult result = allocate_now(device, &start, bytes)) return result;
  Allocation* allocation = device.memory.find(start);
  allocation->name = "pinned host memory";
  device.pinned[allocation->data(start, bytes)] = allocation;
  return give(pointer, allocation->data(start, 0));
}

CUresult register_host_memory(Device& device, void* pointer, size_t bytes, unsigned /*flags*/) {
  if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
  if (pointer == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (pinned_address(device, pointer) != 0) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  Allocation& allocation = device.memory.allocate(bytes, static_cast<std::byte*>(pointer));
  allocation.name = "registered host memory";
  device.pinned[static_cast<std::byte*>(pointer)] = &allocation;
  return CUDA_SUCCESS;
}

CUresult free_pinned(Device& device, void* pointer) {
  const auto found = device.pinned.find(static_cast<std::byte*>(pointer));
  if (found == device.pinned.end()) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = free_now(device, found->second->start);
  if (result == CUDA_SUCCESS) device.pinned.erase(found);
  return result;
}

// Rows of `width` bytes that are `pitch` apart, at a device address or else a host pointer.
struct Rows {
  CUdeviceptr address = 0;
  const void* host = nullptr;
  size_t width = 0;
  size_t height = 1;
  size_t pitch = 0;

  bool is_valid(Device& device) const {
    if (height > 1 && (pitch < width || pitch > kMaxPitch || height > kMaxAllocationBytes / pitch)) return false;
    return host != nullptr || device.find_range(address, (height - 1) * pitch + width) != nullptr;
  }
  std::byte* row(Device& device, size_t index) const {
    if (host != nullptr) return static_cast<std::byte*>(const_cast<void*>(host)) + index * pitch;
    return device.memory.find(address)->data(address + index * pitch, width);
  }
};

// Runs in the stream's order, by when the memory may have been freed.
CUresult copy_now(Device& device, const Rows& to, const Rows& from) {
  if (!to.is_valid(device) || !from.is_valid(device)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  for (size_t i = 0; i < to.height; ++i) std::memmove(to.row(device, i), from.row(device, i), to.width);
  if (to.host != nullptr || from.host != nullptr) return CUDA_SUCCESS;
  ++device.transfers.calls;
  device.transfers.bytes += 2 * to.width * to.height;
  return CUDA_SUCCESS;
}

// As in CUDA, the call is done with pageable memory when it returns, and with pinned memory only when the stream is.
CUresult copy(Device& device, Rows to, Rows from, CUstream stream) {
  if (to.width == 0 || to.height == 0) return CUDA_SUCCESS;
  Streams::Timing timing = Streams::Timing::usual;
  for (Rows* side : {&to, &from}) {
    if (const CUdeviceptr address = pinned_address(device, side->host)) {
      *side = {address, nullptr, side->width, side->height, side->pitch};
      timing = Streams::Timing::late;
    }
    if (!side->is_valid(device)) return CUDA_ERROR_INVALID_VALUE;
  }
  const bool is_captured = device.streams.find(stream)->capture.has_value();
  std::shared_ptr<std::vector<std::byte>> staged;
  if (from.host != nullptr && !is_captured && !Streams::is_default(stream)) {
    staged = std::make_shared<std::vector<std::byte>>(from.width * from.height);
    const Rows staging{0, staged->data(), from.width, from.height, from.width};
    copy_now(device, staging, from);
    from = staging;
  }
  const CUresult result =
      device.streams.submit(stream, [&device, to, from, staged] { return copy_now(device, to, from); }, timing);
  if (result != CUDA_SUCCESS || to.host == nullptr || is_captured) return result;
  device.streams.finish(device.streams.find(stream)->tail);
  return device.streams.take_failure();
}

CUresult copy_2d(Device& device, const CUDA_MEMCPY2D* given, CUstream stream) {
  const auto rows = [&](CUmemorytype type, CUdeviceptr address, const void* host, size_t x, size_t y, size_t pitch) {
    Rows result{0, nullptr, given->WidthInBytes, given->Height, pitch};
    if (pitch < x + result.width) return result;
    if (type == CU_MEMORYTYPE_DEVICE) result.address = address + y * pitch + x;
    if (type == CU_MEMORYTYPE_HOST) result.host = static_cast<const std::byte*>(host) + y * pitch + x;
    return result;
  };
  return copy(
      device,
      rows(given->dstMemoryType, given->dstDevice, given->dstHost, given->dstXInBytes, given->dstY, given->dstPitch),
      rows(given->srcMemoryType, given->srcDevice, given->srcHost, given->srcXInBytes, given->srcY, given->srcPitch),
      stream);
}

template <class T>
CUresult fill_2d(Device& device, CUdeviceptr pointer, size_t pitch, T value, size_t count, size_t height,
                 CUstream stream) {
  if (count == 0 || height == 0) return CUDA_SUCCESS;
  const Rows rows{pointer, nullptr, count * sizeof(T), height, pitch};
  if (pointer % sizeof(T) != 0 || count > kMaxAllocationBytes || !rows.is_valid(device))
    return CUDA_ERROR_INVALID_VALUE;
  return device.streams.submit(stream, [&device, rows, value, count] {
    if (!rows.is_valid(device)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    for (size_t i = 0; i < rows.height; ++i) std::fill_n(reinterpret_cast<T*>(rows.row(device, i)), count, value);
    ++device.transfers.calls;
    device.transfers.bytes += rows.width * rows.height;
    return CUDA_SUCCESS;
  });
}

CUresult pointer_attribute(Device& device, void* result, CUpointer_attribute attribute, CUdeviceptr pointer) {
  const Allocation* allocation = device.find_range(pointer, 1);
  if (allocation == nullptr) return CUDA_ERROR_INVALID_VALUE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return give(static_cast<CUcontext*>(result), device.context());
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return give(static_cast<unsigned*>(result), CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return give(static_cast<CUdeviceptr*>(result), pointer);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return give(static_cast<int*>(result), device.handle);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(static_cast<CUdeviceptr*>(result), allocation->start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(static_cast<size_t*>(result), allocation->size);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

void add_allocations(DriverTable& table) {
  bind_entry<allocate_now>(table.mem_alloc);
  bind_entry<free_now>(table.mem_free);
  bind_entry<allocate_pinned>(table.mem_host_alloc);
  bind_entry<register_host_memory>(table.mem_host_register);
  bind_entry<free_pinned>(table.mem_free_host);
  bind_entry(table.mem_host_get_device_pointer, [](Device& device, CUdeviceptr* address, void* pointer, unsigned) {
    const CUdeviceptr found = pinned_address(device, pointer);
    return found == 0 ? CUDA_ERROR_INVALID_VALUE : give(address, found);
  });
  bind_entry(table.mem_alloc_async, [](Device& device, CUdeviceptr* pointer, size_t bytes, CUstream stream) {
    return allocate_in_order(device, pointer, bytes, nullptr, stream);
  });
  bind_entry<allocate_in_order>(table.mem_alloc_from_pool_async);
  bind_entry<free_in_order>(table.mem_free_async);
  bind_entry(table.mem_pool_create, [](Device& device, CUmemoryPool* pool, const CUmemPoolProps*) {
    if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
    return give(pool, reinterpret_cast<CUmemoryPool>(&device.pools.emplace_back()));
  });
  bind_entry(table.mem_pool_destroy, [](Device& device, CUmemoryPool pool) {
    if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
    return erase_handle(device.pools, pool);
  });
  bind_entry<set_pool_attribute>(table.mem_pool_set_attribute);
  bind_entry<memory_info>(table.mem_get_info);
  bind_entry<pointer_attribute>(table.pointer_get_attribute);
}

}  // namespace

void add_driver_memory(DriverTable& table) {
  add_allocations(table);
  bind_entry(table.memcpy_htod_async,
             [](Device& device, CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
               return copy(device, {to, nullptr, bytes}, {0, from, bytes}, stream);
             });
  bind_entry(table.memcpy_dtoh_async, [](Device& device, void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return copy(device, {0, to, bytes}, {from, nullptr, bytes}, stream);
  });
  bind_entry(table.memcpy_dtod_async,
             [](Device& device, CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
               return copy(device, {to, nullptr, bytes}, {from, nullptr, bytes}, stream);
             });
  bind_entry<copy_2d>(table.memcpy_2d_async);
  const auto fill = []<class T>(Device& device, CUdeviceptr pointer, T value, size_t count, CUstream stream) {
    return fill_2d(device, pointer, 0, value, count, 1, stream);
  };
  bind_entry(table.memset_d8_async, fill);
  bind_entry(table.memset_d16_async, fill);
  bind_entry(table.memset_d32_async, fill);
  bind_entry<fill_2d<unsigned char>>(table.memset_2d_d8_async);
}

}  // namespace tilepp::sim
