#pragma once

// What exported launchers call. Each exported source holds a copy of this file.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <map>
#include <mutex>
#include <string>
#include <type_traits>

#include "codegen/failure_record.h"
#include "codegen/launch_rules.h"
#include "codegen/tensor_checks.h"
#include "codegen/tensor_maps.h"

namespace tilepp_launch {

struct Failure {
  cudaError_t code;
  std::string message;
};

inline thread_local std::string last_error;

/// Where this file's kernels record a failed check. It is never freed, because the driver may still have it mapped.
inline tilepp_failures::Record& record() {
  static auto& record = *new tilepp_failures::Record;
  static const struct AtExit {
    ~AtExit() { print_unreported(record); }
  } at_exit;
  return record;
}

inline const char* latest_error() {
  if (const auto failed_check = take(record())) last_error = failed_check->str();
  return last_error.c_str();
}

/// Runs a launcher for a caller in C.
template <class Body>
int guarded(Body body) {
  try {
    body();
    return cudaSuccess;
  } catch (Failure& failure) {
    last_error.swap(failure.message);
    return failure.code;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
    return cudaErrorMemoryAllocation;
  }
}

inline std::string text(const char* piece) { return piece; }
inline std::string text(const std::string& piece) { return piece; }
inline std::string text(bool value) { return value ? "true" : "false"; }
template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
std::string text(T value) {
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof digits, value).ptr};
}

template <class... Parts>
void print(const Parts&... parts) {
  const std::string line = (text(parts) + ...) + "\n";
  fwrite(line.data(), 1, line.size(), stdout);
}

template <class... Parts>
[[noreturn]] void fail(cudaError_t code, const char* where, const Parts&... parts) {
  throw Failure{code, text(where) + ": error: " + (text(parts) + ...)};
}

template <class... Parts>
[[noreturn]] void refuse(const char* where, const Parts&... parts) {
  fail(cudaErrorInvalidValue, where, parts...);
}

template <class... Parts>
void check(cudaError_t code, const char* where, const Parts&... parts) {
  if (code == cudaSuccess) return;
  cudaGetLastError();  // It is reported here, and must not turn up in the caller's next check too.
  if (const auto failed_check = take(record())) throw Failure{code, failed_check->str()};
  fail(code, where, "cannot ", parts..., ": ", cudaGetErrorString(code));
}

/// The last argument of a kernel that has checks. The record is mapped on first use, and after a reset of the device.
inline void* failure_record(const char* where) {
  void* on_device = nullptr;
  if (cudaHostGetDevicePointer(&on_device, &record(), 0) == cudaSuccess) return on_device;
  // In any other mode, mapping would invalidate a capture that is under way.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  const cudaError_t status =
      cudaHostRegister(&record(), sizeof record(), cudaHostRegisterMapped | cudaHostRegisterPortable);
  cudaThreadExchangeStreamCaptureMode(&mode);
  cudaGetLastError();
  const char* doing = "map the host memory in which the kernel reports a failed check";
  if (status != cudaErrorHostMemoryAlreadyRegistered) check(status, where, doing);
  check(cudaHostGetDevicePointer(&on_device, &record(), 0), where, doing);
  return on_device;
}

inline void check_dim(long long size, long long least, long long most, const char* name, const char* where) {
  if (size < least || size > most)
    refuse(where, "the dim '", name, "' is ", size, ", but must be from ", least, " to ", most);
}

inline void check_tensors(tilepp_checks::Tensor* tensors, size_t count, const char* where) {
  char message[1024];
  if (!tilepp_checks::check(tensors, count, message, sizeof message)) refuse(where, text(+message));
}

template <class T>
T divisor(T value, const char* where) {
  if (value == 0) refuse(where, "division by zero; guard it with a branch or T.require");
  return value;
}

template <class T>
T shift_count(T count, const char* where) {
  if (static_cast<unsigned long long>(count) >= 8 * sizeof(T))
    refuse(where, "cannot shift by ", count, " bits; the count must be from 0 to ", 8 * sizeof(T) - 1);
  return count;
}

/// An argument for an integer parameter of a hand-written kernel.
template <class To, class From>
To fitted(From value, int position, const char* where) {
  const auto wide = static_cast<long double>(value);
  const long double limit = std::ldexp(1.0L, 8 * sizeof(To) - std::is_signed_v<To>);
  if (wide >= (std::is_signed_v<To> ? -limit : 0) && wide < limit && wide == std::trunc(wide)) return To(value);
  refuse(where, "argument ", position, " of the kernel is ", value, ", which its parameter cannot hold");
}

inline unsigned long long address(const void* tensor, long long bytes = 0) {
  return reinterpret_cast<uintptr_t>(tensor) + bytes;
}

/// A float of 4 to 16 bits. The host holds its value in a `float`.
template <class Bits, int Mantissa, unsigned Largest, bool Saturates, int Width = 8 * sizeof(Bits)>
struct NarrowFloat {
  static constexpr unsigned sign = 1U << (Width - 1);
  static constexpr int least_exponent = 2 - static_cast<int>(sign >> (Mantissa + 1));

  static Bits encode(long double value) {
    if (std::isnan(value)) return sign - 1;
    const long double size = std::fmin(std::fabs(value), 0x1p128L);
    const int exponent = size == 0 || std::ilogb(size) < least_exponent ? least_exponent : std::ilogb(size);
    const unsigned code = ((exponent - least_exponent) << Mantissa) + std::lrint(std::ldexp(size, Mantissa - exponent));
    return (std::signbit(value) ? sign : 0) | (code <= Largest ? code : Saturates ? Largest : Largest + 1);
  }
  static float decode(Bits bits) {
    const unsigned code = bits & (sign - 1);
    const int steps = code >> Mantissa > 0 ? static_cast<int>(code >> Mantissa) - 1 : 0;
    const float size = code <= Largest
                           ? std::ldexp(float(code - (steps << Mantissa)), least_exponent + steps - Mantissa)
                       : code % (1U << Mantissa) == 0 ? INFINITY
                                                      : NAN;
    return bits & sign ? -size : size;
  }
  static float round(long double value) { return decode(encode(value)); }
};
using f8e4m3 = NarrowFloat<unsigned char, 3, 0x7E, true>;
using f8e5m2 = NarrowFloat<unsigned char, 2, 0x7B, true>;
using f16 = NarrowFloat<unsigned short, 10, 0x7BFF, false>;
using bf16 = NarrowFloat<unsigned short, 7, 0x7F7F, false>;
using f4e2m1 = NarrowFloat<unsigned char, 1, 7, true, 4>;

/// An exponent alone.
struct f8e8m0 {
  static unsigned char encode(long double value) {
    if (std::isnan(value)) return 0xFF;
    const long double size = std::clamp(std::fabs(value), 0x1p-127L, 0x1p127L);
    return std::ilogb(size) + 127 + (std::ldexp(size, -std::ilogb(size)) >= 1.5L);
  }
  static float decode(unsigned char bits) { return bits == 0xFF ? NAN : std::ldexp(1.0F, bits - 127); }
  static float round(long double value) { return decode(encode(value)); }
};

/// The caller's own source of temporaries. Without an `allocate`, they come from CUDA's pool.
struct Allocator {
  void* (*allocate)(size_t bytes, cudaStream_t stream, void* context);
  void (*release)(void* memory, size_t bytes, cudaStream_t stream, void* context);
  void* context;
};

/// Gives the allocator, after setting it to `replacement` if there is one.
inline Allocator current_allocator(const Allocator* replacement = nullptr) {
  static std::mutex mutex;
  static Allocator current = {};
  const std::lock_guard<std::mutex> lock(mutex);
  if (replacement) current = *replacement;
  return current;
}

/// Lives in stream order from here to the end of its scope, however that ends.
class Temporary {
 public:
  Temporary(const char* name, long long bytes, std::initializer_list<long long> shape, cudaStream_t stream,
            const char* where)
      : stream_(stream) {
    for (const long long extent : shape) {
      if (extent < 0) refuse(where, "the temporary '", name, "' has a negative extent, ", extent);
      if (extent == 0) bytes = 0;
    }
    for (const long long extent : shape) {
      if (bytes > 0 && extent > INT64_MAX / bytes) refuse(where, "the temporary '", name, "' takes over 2^63 bytes");
      bytes *= extent;
    }
    if (bytes == 0) return;
    bytes_ = bytes;
    if (allocator_.allocate) data_ = allocator_.allocate(bytes_, stream, allocator_.context);
    const cudaError_t status = data_                 ? cudaSuccess
                               : allocator_.allocate ? cudaErrorMemoryAllocation
                                                     : cudaMallocAsync(&data_, bytes_, stream);
    check(status, where, "allocate ", bytes, " bytes for the temporary '", name, "'");
    if (address(data_) % 16 == 0) return;
    release();
    refuse(where, "the allocator gave the temporary '", name, "' an address that is no multiple of 16");
  }
  ~Temporary() { release(); }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;

  void* data() const { return data_; }

 private:
  void release() const {
    if (data_ && !allocator_.allocate) cudaFreeAsync(data_, stream_);
    if (data_ && allocator_.allocate && allocator_.release)
      allocator_.release(data_, bytes_, stream_, allocator_.context);
  }

  Allocator allocator_ = current_allocator();
  void* data_ = nullptr;
  size_t bytes_ = 0;
  cudaStream_t stream_;
};

using tilepp_rules::Extents;

inline std::string listed(const Extents& all) {
  return "(" + text(all.x) + ", " + text(all.y) + ", " + text(all.z) + ")";
}
inline dim3 narrowed(const Extents& all) { return {unsigned(all.x), unsigned(all.y), unsigned(all.z)}; }

/// What `ask` says of `kernel` on the current device. Only the first call for each asks; each lambda has its own
/// answers.
template <class Ask>
int remembered(const void* kernel, const char* where, Ask ask) {
  static std::mutex mutex;
  // Never destroyed, because destructors of static objects may launch kernels.
  static auto& answers = *new std::map<std::pair<const void*, int>, int>;
  int device = 0;
  check(cudaGetDevice(&device), where, "find the current device");
  const std::lock_guard<std::mutex> lock(mutex);
  const auto known = answers.find({kernel, device});
  return (known != answers.end() ? known : answers.emplace(std::pair(kernel, device), ask()).first)->second;
}

inline cudaFuncAttributes attributes_of(const void* kernel, const char* where) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel), where, "load the kernel");
  return attributes;
}

inline int device_attribute(cudaDeviceAttr attribute, const char* where) {
  int device = 0;
  int value = 0;
  cudaGetDevice(&device);
  check(cudaDeviceGetAttribute(&value, attribute, device), where, "query the device");
  return value;
}

inline int thread_limit(const void* kernel, const char* where) {
  return remembered(kernel, where, [&] { return attributes_of(kernel, where).maxThreadsPerBlock; });
}

/// Lets the kernel have all the dynamic shared memory that a block can, so that calls which ask for different sizes
/// cannot undo each other. Returns those bytes.
inline int allow_most_shared(const void* kernel, const char* where) {
  const int most = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, where) -
                   static_cast<int>(attributes_of(kernel, where).sharedSizeBytes);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most), where,
        "reserve shared memory");
  return most;
}

inline void reserve_shared(const void* kernel, long long bytes, const char* where) {
  const int most = remembered(kernel, where, [&] { return allow_most_shared(kernel, where); });
  if (bytes < 0 || bytes > most)
    refuse(where, "the kernel asks for ", bytes, " bytes of shared memory, but a block gets 0 to ", most);
}

inline CUtensorMap tensor_map(const tilepp_maps::Tensor& tensor, const void* kernel, const char* where) {
  // Found through the runtime, so that an export need not link the driver.
  static void* const encode_tiled = [where] {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, nullptr),
          where, "reach the driver");
    if (!function) fail(cudaErrorInsufficientDriver, where, "this driver has no tensor maps; update it");
    return function;
  }();
  CUtensorMap map;
  const auto encode = [&] {
    return tilepp_maps::encode(reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode_tiled), tensor, map);
  };
  if (encode() == CUDA_SUCCESS) return map;
  // The driver needs a current context, which the runtime makes for a new thread only in a call that needs one.
  attributes_of(kernel, where);
  if (encode() != CUDA_SUCCESS)
    refuse(where, "the driver refuses to make a tensor map for this kernel, which .tma = false avoids");
  return map;
}

/// The blocks, in whole clusters, that the device runs at once.
inline int resident_blocks(const void* kernel, int threads, int shared_bytes, int cluster, const char* where) {
  reserve_shared(kernel, shared_bytes, where);
  int count = 0;
  if (cluster > 1) {
    cudaLaunchConfig_t config = {};
    config.gridDim = cluster;
    config.blockDim = threads;
    config.dynamicSmemBytes = shared_bytes;
    check(cudaOccupancyMaxActiveClusters(&count, kernel, &config), where, "find the kernel's occupancy");
    return std::max(count, 1) * cluster;
  }
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, threads, shared_bytes), where,
        "find the kernel's occupancy");
  return std::max(count, 1) * device_attribute(cudaDevAttrMultiProcessorCount, where);
}

/// `grid`, cut down along x to the resident blocks. All of a kernel's launches pass the same sizes.
inline Extents resident(Extents grid, const void* kernel, int threads, int shared_bytes, int cluster,
                        const char* where) {
  const auto ask = [&] { return resident_blocks(kernel, threads, shared_bytes, cluster, where); };
  grid.x = std::min<long long>(grid.x, remembered(kernel, where, ask));
  return grid;
}

/// The work of one call, on its stream.
struct Queue {
  cudaStream_t stream;
  bool follows_kernel;  ///< The next kernel may overlap the one before it.
};

/// Refuses a stream that is being captured, for a program whose T.read is at `where`.
inline void refuse_capture(cudaStream_t stream, const char* where) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), where, "query the stream");
  if (status != cudaStreamCaptureStatusNone)
    fail(cudaErrorStreamCaptureUnsupported, where, tilepp_rules::read_in_capture);
}

/// Waits for the stream's work, and gives the value at `element`.
template <class Bits>
Bits read(unsigned long long element, Queue& queue, const char* where) {
  Bits bits = {};
  // In any other mode, waiting would invalidate another stream's capture.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  cudaError_t status =
      cudaMemcpyAsync(&bits, reinterpret_cast<const void*>(element), sizeof bits, cudaMemcpyDeviceToHost, queue.stream);
  if (status == cudaSuccess) status = cudaStreamSynchronize(queue.stream);
  cudaThreadExchangeStreamCaptureMode(&mode);
  check(status, where, "wait for the element that T.read asks for");
  queue.follows_kernel = false;
  return bits;
}

/// A kernel that may start `early` waits for the previous one itself. A `cooperative` one needs all blocks at once.
enum class Start : uint8_t { in_order, early, cooperative };

/// Each argument has the size and the bits of its parameter.
template <class... Arguments>
void launch(const void* kernel, Extents grid, Extents block, long long shared_bytes, Start start, Queue& queue,
            const char* where, const Arguments&... arguments) {
  if (grid.empty()) return;
  if (const char* rule = broken_by_grid(grid)) refuse(where, "the kernel has the grid ", listed(grid), ", but ", rule);
  if (const char* rule = broken_by_block(block))
    refuse(where, "the kernel has the block ", listed(block), ", but ", rule);
  if (shared_bytes != 0) reserve_shared(kernel, shared_bytes, where);
  void* pointers[] = {const_cast<Arguments*>(&arguments)..., nullptr};
  cudaLaunchConfig_t config = {narrowed(grid), narrowed(block), static_cast<size_t>(shared_bytes),
                               queue.stream,   nullptr,         0};
  cudaLaunchAttribute attribute = {};
  config.attrs = &attribute;
  if (start == Start::cooperative) {
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = 1;
    config.numAttrs = 1;
  } else if (start == Start::early && queue.follows_kernel) {
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
    config.numAttrs = 1;
  }
  cudaError_t status = cudaLaunchKernelExC(&config, kernel, pointers);
  // A reset of the device takes back the shared memory that the kernel was allowed.
  if (status == cudaErrorInvalidValue && shared_bytes != 0) {
    cudaGetLastError();
    allow_most_shared(kernel, where);
    status = cudaLaunchKernelExC(&config, kernel, pointers);
  }
  check(status, where, "launch the kernel");
  queue.follows_kernel = start != Start::cooperative;
}

}  // namespace tilepp_launch
