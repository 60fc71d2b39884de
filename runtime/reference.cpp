// The reference interpreter as a device, whose memory is the host's.

#include <sys/mman.h>

#include <atomic>
#include <cstring>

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
    ir::interpret(function, bound, options_);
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
};

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(const DeviceOptions& options)
      : Backend(DeviceKind::reference, "reference interpreter", options.arch),
        capacity_(options.memory_bytes),
        step_limit_(options.step_limit),
        print_(options.print) {}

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
    return {memory, [this, keep = shared_from_this(), bytes](void* start) {
              munmap(start, bytes);
              used_ -= bytes;
            }};
  }
  void check_pointer(void*, const Location&) override {}
  void copy_to_device(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void copy_to_host(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void copy_on_device(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void clear(void* memory, size_t bytes) override { std::memset(memory, 0, bytes); }
  void poison(void* memory, size_t bytes) override { std::memset(memory, 0xFF, bytes); }
  void synchronize() override {}

  std::shared_ptr<Executable> compile(const Program& program) override {
    const auto print_line = [this](std::string_view line) { print_(std::string(line) + '\n'); };
    return std::make_shared<Interpreted>(program, shared_from_this(),
                                         ir::InterpreterOptions{.print = print_line, .step_limit = step_limit_});
  }

 private:
  uint64_t capacity_;
  uint64_t step_limit_;
  std::atomic<uint64_t> used_ = 0;
  std::function<void(std::string_view)> print_;
};

}  // namespace

std::shared_ptr<Backend> open_reference(const DeviceOptions& options) {
  return std::make_shared<ReferenceBackend>(options);
}

}  // namespace tilepp::runtime
