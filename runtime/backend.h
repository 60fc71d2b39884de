#pragma once

// What stands behind a Device and a Module.

#include <tilepp/runtime.h>

namespace tilepp::runtime {

/// A call that launches nothing and touches no tensor, but meets the kernels and variants that a real one would.
struct Rehearsal {
  bool compile = false;  ///< Also makes their cubins, and loads them.
  std::string code;      ///< Gets all that decides what the call would do.
};

class Executable : public std::enable_shared_from_this<Executable> {
 public:
  explicit Executable(Program program) : program_(std::move(program)) {}
  virtual ~Executable() = default;

  const Program& program() const { return program_; }
  virtual void launch(std::span<const Argument> arguments, const LaunchOptions& options, const Location& where) = 0;
  /// Throws what `launch` would, short of a kernel's own faults.
  virtual void rehearse(std::span<const Argument> arguments, Rehearsal& rehearsal, const Location& where) = 0;
  virtual void prepare(int /*jobs*/) {}
  virtual std::vector<Remark> remarks() const { return {}; }

 private:
  Program program_;
};

/// The shape of a two-dimensional copy: `height` rows of `width` bytes, which start a pitch apart.
struct Rows {
  size_t width = 0;
  size_t height = 1;
  size_t device_pitch = 0;
  size_t host_pitch = 0;
};
/// CU_DEVICE_ATTRIBUTE_MAX_PITCH, which is the same on every GPU.
inline constexpr index_t max_pitch = INT32_MAX;

class Backend : public std::enable_shared_from_this<Backend> {
 public:
  Backend(DeviceKind kind, std::string name, std::string arch)
      : kind_(kind), name_(std::move(name)), arch_(std::move(arch)) {}
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  DeviceKind kind() const { return kind_; }
  const std::string& name() const { return name_; }
  const std::string& arch() const { return arch_; }
  /// Whether this device's kernels can reach the tensor. Two Devices on one GPU share its memory.
  bool reaches(const Tensor& tensor) const { return tensor.backend_->memory_space() == memory_space(); }
  static const Backend& of(const Tensor& tensor) { return *tensor.backend_; }
  /// What keeps the tensor's memory alive; null for the caller's own.
  static const std::shared_ptr<void>& owner_of(const Tensor& tensor) { return tensor.owner_; }
  /// As Device::wrap, for memory that its array library vouches for, so the driver is not asked about it.
  Tensor borrow(void* pointer, std::span<const index_t> shape, std::span<const index_t> strides, DType dtype,
                bool is_read_only);
  /// The same into a tensor from an earlier `borrow`, which saves the host's allocations.
  void borrow_into(Tensor& tensor, void* pointer, std::span<const index_t> shape, std::span<const index_t> strides,
                   DType dtype, bool is_read_only);
  static void move_to(Tensor& tensor, void* pointer) { tensor.data_ = pointer; }

  /// `bytes` is not 0. The memory is freed with the result's last copy.
  virtual std::shared_ptr<void> allocate(size_t bytes, const Location& where) = 0;
  /// The device's address for the host's own memory, valid until the result's last copy goes. Not for a GPU.
  virtual std::shared_ptr<void> map_host(void* host, size_t /*bytes*/) {
    return {host, [](void*) {}};
  }
  /// Throws unless `pointer` is into this device's memory.
  virtual void check_pointer(void* pointer, const Location& where) = 0;
  /// Throws if the bytes from `low` to below `high`, counted from `pointer`, are known to leave its allocation.
  virtual void check_reach(void* /*pointer*/, int64_t /*low*/, int64_t /*high*/, const Location& /*where*/) {}
  /// These may only queue the work, and use the host's memory until the next `synchronize`.
  virtual void copy_to_device(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void copy_to_host(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void copy_on_device(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void clear(void* memory, size_t bytes) = 0;
  virtual void poison(void* memory, size_t bytes) = 0;
  /// By default these take a call for each row.
  virtual void copy_rows_to_device(char* to, const char* from, const Rows& rows, Stream stream);
  virtual void copy_rows_to_host(char* to, const char* from, const Rows& rows, Stream stream);
  virtual void poison_rows(char* memory, const Rows& rows);
  virtual void synchronize() = 0;
  /// Waits for one stream. A failure that is no kernel's is thrown as "cannot <doing>".
  virtual void synchronize(Stream stream, std::string_view doing, const Location& where) = 0;
  /// If `stream` is being captured, makes its graph keep the tensor's memory.
  virtual void keep_for_graph(Stream /*stream*/, const Tensor& /*tensor*/) {}
  virtual std::shared_ptr<Executable> compile(const Program& program) = 0;

 protected:
  virtual const void* memory_space() const { return this; }

 private:
  DeviceKind kind_;
  std::string name_;
  std::string arch_;
};

/// `options` has its `arch` and `print` set.
std::shared_ptr<Backend> open_reference(const DeviceOptions& options);

}  // namespace tilepp::runtime
