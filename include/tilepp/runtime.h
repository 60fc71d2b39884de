#pragma once

// Runs programs:
//
//   Device device = Device::open();
//   Tensor x = device.upload(values, {rows, 128});
//   Tensor y = device.empty({rows, 128}, f32);
//   Module cumsum = device.compile(row_cumsum(128));
//   cumsum(x, y);
//   std::vector<float> sums = y.download<float>();
//
// Device, Tensor and Module are shared handles that any thread may use. Mistakes throw tilepp::Error, and so does the
// use of a handle that was default-constructed or moved from.

#include <tilepp/foreign_arrays.h>
#include <tilepp/program.h>
#include <tilepp/report.h>
#include <tilepp/tensor.h>

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tilepp {

class Device;
namespace runtime {
class Executable;
}

/// A scalar argument. It converts to the parameter's dtype; an integer parameter refuses a value that it cannot hold.
struct Number {
  DType dtype = i64;  ///< i64, u64 or f64: which member is set.
  union {
    int64_t as_signed = 0;
    uint64_t as_unsigned;
    double as_double;
  };

  Number() = default;
  template <class E>
    requires std::is_arithmetic_v<E>
  Number(E value) {
    if constexpr (std::is_floating_point_v<E>) {
      dtype = f64;
      as_double = static_cast<double>(value);
    } else if constexpr (std::is_signed_v<E>) {
      as_signed = static_cast<int64_t>(value);  // NOLINT(bugprone-signed-char-misuse): int8_t is a number.
    } else {
      dtype = u64;
      as_unsigned = value;
    }
  }
};

/// A tensor or a number, and the place where it was passed. It refers to the tensor, which must outlive it.
struct Argument {
  const Tensor* tensor = nullptr;
  Number number;
  Location where;

  Argument(const Tensor& value, Location place = std::source_location::current()) : tensor(&value), where(place) {}
  Argument(Number value, Location place = std::source_location::current()) : number(value), where(place) {}
  template <class E>
    requires std::is_arithmetic_v<E>
  Argument(E value, Location place = std::source_location::current()) : number(value), where(place) {}
};

/// A call's arguments do not fit the program's parameters. Nothing was launched.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A simulation was stopped, because its `interrupted` option said so.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("the simulation was interrupted") {}
};

/// The caller's own source of device memory, such as a framework's caching allocator. Both calls are in stream order:
/// memory is released while the kernels that use it may still be queued on `stream`.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// `bytes` is not 0. The address is a multiple of 16, or null if there is no room. An exception reaches the caller
  /// of the launch.
  virtual void* allocate(size_t bytes, Stream stream) = 0;
  virtual void release(void* memory, size_t bytes, Stream stream) noexcept = 0;
};

struct LaunchOptions {
  Stream stream = nullptr;
  /// Runs the kernels' general variants even where the arguments allow faster ones.
  bool general = false;
  /// If set, gets an entry for each kernel launched. The reference interpreter adds none.
  std::vector<LaunchReport>* report = nullptr;
  /// If set, temporaries come from it, and not from the device's pool. The reference interpreter keeps its own.
  Allocator* allocator = nullptr;
};

/// A program, compiled for one device. A call checks its arguments and queues the kernels. Only T.read waits for them.
class Module {
 public:
  /// Empty, until it is assigned.
  Module() = default;
  explicit operator bool() const { return executable_ != nullptr; }

  template <class... Rest>
  void operator()(const Argument& first, const Rest&... rest) const {
    launch({first, Argument(rest)...}, {}, first.where);
  }
  void operator()(Location where = std::source_location::current()) const {
    launch(std::span<const Argument>(), {}, where);
  }

  /// For example `module.launch({x, y, 0.5}, {.stream = stream})`. A wrong argument is reported at `where`; if that is
  /// `Location{}`, at the parameter's declaration.
  void launch(std::span<const Argument> arguments, const LaunchOptions& options = {},
              Location where = std::source_location::current()) const;
  void launch(std::initializer_list<Argument> arguments, const LaunchOptions& options = {},
              Location where = std::source_location::current()) const {
    launch(std::span(arguments.begin(), arguments.size()), options, where);
  }

  /// Compiles now what later calls would stop for: each kernel, also those under host branches, for aligned tensors
  /// and for any alignment. It takes `jobs` threads, or for 0 one a core.
  void prepare(int jobs = 0) const;

  const Program& program() const;
  Device device() const;
  /// What the compiler had to say of the kernels compiled so far.
  std::vector<Remark> remarks() const;

 private:
  friend class Device;
  Module(std::shared_ptr<runtime::Backend> backend, std::shared_ptr<runtime::Executable> executable)
      : backend_(std::move(backend)), executable_(std::move(executable)) {}
  runtime::Executable& executable(const Location& where = {}) const;

  std::shared_ptr<runtime::Backend> backend_;
  std::shared_ptr<runtime::Executable> executable_;
};

enum class DeviceKind : uint8_t {
  automatic,  ///< What TILEPP_DEVICE says; else the GPU; if there is none, the simulator, with a note on stderr.
  gpu,
  simulator,  ///< Runs the compiled PTX on the CPU, with checks and counters.
  reference,  ///< Interprets the program as written, without compiling it.
};

/// "auto", "gpu", "sim" or "reference".
DeviceKind device_kind_named(std::string_view name);

struct Progress {
  std::string_view kernel;
  uint64_t blocks_done = 0;
  uint64_t blocks = 0;
};

struct DeviceOptions {
  DeviceKind kind = DeviceKind::automatic;
  std::string arch = {};  ///< Empty means TILEPP_ARCH; else the GPU's; else sm_90a.
  int ordinal = 0;        ///< Which GPU.
  /// Receives the text of T.print, but for a GPU's kernels, which print to stdout. Unset means stdout.
  std::function<void(std::string_view)> print = {};
  /// The memory that the pool of temporaries keeps for later launches. Unset means a sixteenth of the device's.
  std::optional<uint64_t> pool_bytes = std::nullopt;

  // A GPU ignores the rest.
  uint64_t seed = 1;                                   ///< Of the order in which blocks start and warps run.
  int resident_blocks = 0;                             ///< The most blocks that run at once; 0 leaves it to occupancy.
  uint64_t memory_bytes = uint64_t{80} << 30;          ///< Capacity. Only pages that are touched take host memory.
  bool checks = true;                                  ///< For races and uninitialized reads in the simulator.
  std::function<void(const Progress&)> progress = {};  ///< Called as each simulated block ends.
  uint64_t step_limit = 100'000'000;                   ///< Ends an endless loop; see docs/limits.md.
  std::function<bool()> interrupted = {};              ///< A run on the CPU asks often; true throws Interrupted.
};

class Device {
 public:
  /// Empty, until it is assigned.
  Device() = default;
  static Device open(const DeviceOptions& options = {});
  explicit operator bool() const { return backend_ != nullptr; }

  /// Never `automatic`.
  DeviceKind kind() const;
  const std::string& name() const;
  const std::string& arch() const;

  /// Uninitialized.
  Tensor empty(Shape shape, DType dtype, Location where = std::source_location::current()) const;
  /// Takes a contiguous container, in row-major order, and converts its elements to `dtype`.
  template <class Values>
    requires requires(const Values& values) { values.data() + values.size(); }
  Tensor upload(const Values& values, Shape shape, DType dtype = type_of<typename Values::value_type>,
                Location where = std::source_location::current()) const {
    return upload(values.data(), values.size(), type_of<typename Values::value_type>, std::move(shape), dtype, where);
  }
  Tensor upload(const std::vector<bool>& values, Shape shape, DType dtype = boolean,
                Location where = std::source_location::current()) const;
  /// Takes `count` values of type `from`.
  Tensor upload(const void* values, size_t count, DType from, Shape shape, DType dtype,
                Location where = std::source_location::current()) const;

  /// Memory on this device that the caller owns and keeps alive. With no `strides` it is dense and row-major.
  Tensor wrap(void* pointer, Shape shape, DType dtype, Shape strides = {},
              Location where = std::source_location::current()) const;
  /// The same from a pointer to const. Neither a transfer nor a kernel may write the tensor.
  template <class E>
    requires std::is_const_v<E>
  Tensor wrap(E* pointer, Shape shape, DType dtype, Shape strides = {},
              Location where = std::source_location::current()) const {
    Tensor tensor =
        wrap(const_cast<std::remove_const_t<E>*>(pointer), std::move(shape), dtype, std::move(strides), where);
    tensor.is_read_only_ = true;
    return tensor;
  }
  /// The same from an mdspan, with its extents and strides, or from a Thrust vector or a span, as rank 1.
  template <foreign::Array Array>
  Tensor wrap(Array&& array, DType dtype = type_of<std::remove_cv_t<foreign::Element<Array>>>,
              Location where = std::source_location::current()) const {
    static_assert(foreign::outlives_call<Array>, "a tensor would outlive this temporary vector; wrap a named one");
    check_element_size(sizeof(foreign::Element<Array>), dtype, where);
    auto [pointer, shape, strides] = foreign::layout_of(array);
    return wrap(pointer, std::move(shape), dtype, std::move(strides), where);
  }
  /// Takes ownership, even when it throws: the tensor's deleter runs when the last view of it goes.
  Tensor from_dlpack(DLManagedTensor* tensor, Location where = std::source_location::current()) const;
  /// The same for DLPack 1. A tensor that is marked read-only cannot be written, by a transfer or a kernel.
  Tensor from_dlpack(DLManagedTensorVersioned* tensor, Location where = std::source_location::current()) const;

  /// Throws the program's errors. Variants for unusual arguments compile when a call first needs them.
  Module compile(const Program& program) const;
  /// Waits for all work on the device, and throws if a kernel failed.
  void synchronize() const;
  /// The same for the work on one stream.
  void synchronize(Stream stream) const;

  /// For Tilepp's own tests and benchmarks.
  explicit Device(std::shared_ptr<runtime::Backend> backend) : backend_(std::move(backend)) {}
  runtime::Backend& backend(const Location& where = {}) const;

 private:
  static void check_element_size(size_t bytes, DType dtype, const Location& where);

  std::shared_ptr<runtime::Backend> backend_;
};

}  // namespace tilepp
