// The reference interpreter as a device, whose memory is the host's.

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "ir/fail.h"
#include "ir/interpreter.h"
#include "runtime/binder.h"

namespace tilepp::runtime {
namespace {

class Interpreted final : public Executable {
 public:
  Interpreted(Program program, std::shared_ptr<Backend> device, ir::InterpreterOptions options)
      : Executable(std::move(program)),
        device_(std::move(device)),
        options_(std::move(options)),
        binder_(this->program().function(), slots_) {}

  void launch(std::span<const Argument> arguments, const LaunchOptions&, const Location& where) override {
    const ir::Function& function = program().function();
    FrameStorage frame(slots_.size());
    binder_.bind(arguments, *device_, where, frame.data());
    ir::InterpreterArguments bound;
    for (const ir::Variable& variable : binder_.variables())
      bound.values.emplace(variable, ir::Scalar{variable->dtype, frame[slots_.of(variable)]});
    for (size_t i = 0; i < arguments.size(); ++i)
      if (arguments[i].tensor) bound.tensors.emplace(function.parameters[i].tensor, arguments[i].tensor->data());
    std::vector<Remark> remarks = ir::interpret(function, bound, options_);
    const std::scoped_lock lock(mutex_);
    remarks_ = std::move(remarks);
  }

  std::vector<Remark> remarks() const override {
    const std::scoped_lock lock(mutex_);
    return remarks_;
  }

  void rehearse(std::span<const Argument> arguments, Rehearsal& rehearsal, const Location& where) override {
    binder_.bind(arguments, *device_, where, FrameStorage(slots_.size()).data());
    rehearsal.code = program().str();
  }

 private:
  std::shared_ptr<Backend> device_;
  ir::InterpreterOptions options_;
  Slots slots_;
  Binder binder_;
  mutable std::mutex mutex_;
  std::vector<Remark> remarks_;  ///< Of the last call that ran to its end.
};

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(const DeviceOptions& options)
      : Backend(DeviceKind::reference, "reference interpreter", options.arch),
        capacity_(options.memory_bytes),
        step_limit_(options.step_limit),
        print_(options.print),
        interrupted_(options.interrupted) {}

  std::shared_ptr<void> allocate(size_t bytes, const Location& where) override {
    const uint64_t used = used_.fetch_add(bytes);
    // Mapped, so that only the pages that are touched take memory.
    void* memory = used + bytes > capacity_ ? MAP_FAILED
                                            : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      used_ -= bytes;
      fail(where, "out of memory: a tensor needs {} bytes, and {} of the device's {} are in use", bytes, used,
           capacity_);
    }
    const std::scoped_lock lock(mutex_);
    sizes_[reinterpret_cast<uintptr_t>(memory)] = bytes;
    return {memory, [this, keep = shared_from_this(), bytes](void* start) {
              const std::scoped_lock freeing(mutex_);
              sizes_.erase(reinterpret_cast<uintptr_t>(start));
              munmap(start, bytes);
              used_ -= bytes;
            }};
  }
  void check_pointer(void*, const Location&) override {}
  void check_reach(void* pointer, int64_t low, int64_t high, const Location& where) override {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const std::scoped_lock lock(mutex_);
    if (const auto found = sizes_.lower_bound(address);
        found != sizes_.end() && address - found->first < found->second) {
      const auto offset = static_cast<int64_t>(address - found->first);
      if (low < -offset || high > static_cast<int64_t>(found->second) - offset)
        fail(where,
             "this tensor takes bytes {} to {} from its pointer, which is at byte {} of an allocation of {} bytes", low,
             high - 1, offset, found->second);
      return;
    }
    // Of the caller's own memory, only the pages are known. msync fails on one that is not mapped.
    const uintptr_t first_page = (address + low) & ~static_cast<uintptr_t>(getpagesize() - 1);
    if (msync(reinterpret_cast<void*>(first_page), address + high - first_page, MS_ASYNC) != 0)
      fail(where, "this tensor takes bytes {} to {} from its pointer, which reach outside any allocation", low,
           high - 1);
  }
  void copy_to_device(void* to, const void* from, size_t bytes, Stream) override { std::memcpy(to, from, bytes); }
  void copy_to_host(void* to, const void* from, size_t bytes, Stream) override { std::memcpy(to, from, bytes); }
  void copy_on_device(void* to, const void* from, size_t bytes, Stream) override { std::memcpy(to, from, bytes); }
  void clear(void* memory, size_t bytes) override { std::memset(memory, 0, bytes); }
  void poison(void* memory, size_t bytes) override { std::memset(memory, 0xFF, bytes); }
  void synchronize() override {}
  void synchronize(Stream, std::string_view, const Location&) override {}

  std::shared_ptr<Executable> compile(const Program& program) override {
    const auto print_line = [this](std::string_view line) { print_(std::string(line) + '\n'); };
    const auto poll = [this] {
      if (interrupted_ && interrupted_()) throw Interrupted();
    };
    return std::make_shared<Interpreted>(
        program, shared_from_this(),
        ir::InterpreterOptions{.print = print_line, .step_limit = step_limit_, .poll = poll});
  }

 private:
  uint64_t capacity_;
  uint64_t step_limit_;
  std::atomic<uint64_t> used_ = 0;
  std::function<void(std::string_view)> print_;
  std::function<bool()> interrupted_;
  std::mutex mutex_;
  std::map<uintptr_t, size_t, std::greater<>> sizes_;  ///< Of the allocations, by falling address.
};

}  // namespace

std::shared_ptr<Backend> open_reference(const DeviceOptions& options) {
  return std::make_shared<ReferenceBackend>(options);
}

}  // namespace tilepp::runtime
