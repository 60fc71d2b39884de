#include "runtime/host_executor.h"

#include "codegen/launch_rules.h"
#include "compile/in_parallel.h"
#include "compile/pipeline.h"
#include "ir/fail.h"
#include "ir/limits.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "runtime/binder.h"
#include "runtime/kernel_launcher.h"
#include "runtime/shapes.h"

namespace tilepp::runtime {
namespace {

/// One pass through the host program.
struct Run {
  Queue& queue;
  Rehearsal* rehearsal = nullptr;
};

/// The label that an Exit is on its way to, or null.
using Leaving = const ir::LabelNode*;
/// No Scope has this label, so it leaves the whole program.
const ir::LabelNode end_of_rehearsal;
using Step = std::function<Leaving(Frame, const Run&)>;

/// A step that never leaves its block.
template <class Action>
Step plain(Action action) {
  return [action = std::move(action)](Frame frame, const Run& run) -> Leaving {
    action(frame, run);
    return nullptr;
  };
}

class HostText {
 public:
  HostText(const ir::Text& text, const Slots& slots, const Location& where)
      : pieces_(text.pieces), values_(resolve(text.values, slots, where)) {}

  std::string str(Frame frame) const {
    std::string text = pieces_.front();
    for (size_t i = 0; i < values_.size(); ++i) text += ir::to_string(values_[i].scalar(frame)) + pieces_[i + 1];
    return text;
  }

 private:
  std::vector<std::string> pieces_;
  std::vector<HostExpr> values_;
};

/// Lives in stream order from here to the end of its scope, however that ends.
class Temporary {
 public:
  Temporary(CudaBackend& device, const ir::BufferNode& tensor, size_t bytes, const LaunchOptions& options)
      : driver_(device.driver()), options_(options), bytes_(bytes) {
    if (bytes == 0) return;
    address_ = options.allocator ? from_caller(tensor) : device.allocate_temporary(bytes, tensor, options.stream);
  }
  ~Temporary() {
    if (!address_) return;
    if (options_.allocator) {
      options_.allocator->release(reinterpret_cast<void*>(address_), bytes_, options_.stream);
    } else {
      driver_.mem_free_async(address_, options_.stream);
    }
  }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;

  CUdeviceptr address() const { return address_; }

 private:
  CUdeviceptr from_caller(const ir::BufferNode& tensor) const {
    void* memory = options_.allocator->allocate(bytes_, options_.stream);
    const auto address = reinterpret_cast<uintptr_t>(memory);
    if (!memory)
      fail(tensor.where, "out of memory: the allocator has no {} bytes for the temporary '{}'", bytes_, tensor.name);
    if (address % 16 == 0) return address;
    options_.allocator->release(memory, bytes_, options_.stream);
    fail(tensor.where, "the allocator gave the temporary '{}' the address {:#x}, which is no multiple of 16",
         tensor.name, address);
  }

  const DriverTable& driver_;
  const LaunchOptions& options_;
  size_t bytes_;
  CUdeviceptr address_ = 0;
};

size_t bytes_of(const ir::BufferNode& tensor, const std::vector<HostExpr>& shape, Frame frame) {
  int64_t bytes = size_of(tensor.dtype);
  for (const HostExpr& extent : shape) {
    const int64_t size = extent.integer(frame);
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
      return byte_size(integers(shape, frame), tensor.dtype, tensor.where);
  }
  return static_cast<size_t>(bytes);
}

class HostExecutor final : public Executable {
 public:
  HostExecutor(const Program& program, std::shared_ptr<CudaBackend> device)
      : Executable(program),
        device_(std::move(device)),
        host_(compile::lower_program(program, device_->target())),
        first_read_(ir::first_place_of<ir::Read>(host_.function.body)),
        binder_(host_.function, slots_),
        body_(resolve_block(host_.function.body)) {}

  void launch(std::span<const Argument> arguments, const LaunchOptions& options, const Location& where) override {
    Queue queue{options, host_.function.dependent_launch == DependentLaunch::across_calls};
    execute(arguments, {queue}, where);
  }

  void rehearse(std::span<const Argument> arguments, Rehearsal& rehearsal, const Location& where) override {
    rehearsal.code = ir::to_string(host_.function);
    const LaunchOptions options;
    Queue queue{options};
    execute(arguments, {queue, &rehearsal}, where);
  }

  void prepare(int jobs) override {
    compile::in_parallel(2 * kernels_.size(), jobs, [&](size_t task) {
      const ContextScope scope = device_->enter();
      kernels_[task / 2]->prepare(task % 2 == 0);
    });
  }

  std::vector<Remark> remarks() const override {
    std::vector<Remark> all = hand_written_remarks_;
    for (const auto& kernel : kernels_)
      for (Remark& remark : kernel->remarks()) all.push_back(std::move(remark));
    return all;
  }

 private:
  void execute(std::span<const Argument> arguments, const Run& run, const Location& where) {
    FrameStorage frame(slots_.size());
    binder_.bind(arguments, *device_, where, frame.data());
    frame[steps_slot_] = 0;
    const ContextScope scope = device_->enter();
    const Stream stream = run.queue.options.stream;
    if (first_read_ && device_->capturing_graph(stream)) throw Error(*first_read_, tilepp_rules::read_in_capture);
    device_->keep_for_graph(stream, *this, arguments);
    body_(frame.data(), run);
  }

  Step resolve_block(std::span<const ir::Stmt> block) {
    std::vector<Step> steps;
    for (size_t i = 0; i < block.size(); ++i) {
      if (const auto* allocate = block[i].as<ir::Allocate>()) {
        steps.push_back(resolve_temporary(allocate->buffer, block.subspan(i + 1)));
        break;
      }
      steps.push_back(std::visit([&](const auto& stmt) { return step(stmt, block[i]); }, block[i]->value));
    }
    return [steps = std::move(steps)](Frame frame, const Run& run) -> Leaving {
      for (const Step& next : steps)
        if (const Leaving leaving = next(frame, run)) return leaving;
      return nullptr;
    };
  }

  Step resolve_temporary(const ir::Buffer& tensor, std::span<const ir::Stmt> scope) {
    ensure(tensor->space == ir::Space::global, "the host allocates only tensors");
    device_->prepare_temporaries();
    const int slot = slots_.add(tensor);
    return [this, tensor, slot, shape = resolve(tensor->shape, slots_, tensor->where), rest = resolve_block(scope)](
               Frame frame, const Run& run) {
      const size_t bytes = bytes_of(*tensor, shape, frame);
      const Temporary temporary(*device_, *tensor, run.rehearsal ? 0 : bytes, run.queue.options);
      frame[slot] = temporary.address();
      return rest(frame, run);
    };
  }

  HostExpr resolved(const ir::Expr& expr, const ir::Stmt& stmt) const { return {expr, slots_, stmt.where()}; }

  static Step assignment(int slot, HostExpr value) {
    return plain([slot, value = std::move(value)](Frame frame, const Run&) { frame[slot] = value.bits(frame); });
  }
  Step step(const ir::Let& let, const ir::Stmt& stmt) {
    return assignment(slots_.add(let.variable), resolved(let.value, stmt));
  }
  Step step(const ir::Assign& assign, const ir::Stmt& stmt) {
    return assignment(slots_.of(assign.variable), resolved(assign.value, stmt));
  }

  Step step(const ir::If& branch, const ir::Stmt& stmt) {
    ++branch_depth_;
    Step then_body = resolve_block(branch.then_body);
    Step else_body = resolve_block(branch.else_body);
    --branch_depth_;
    return [condition = resolved(branch.condition, stmt), then_body = std::move(then_body),
            else_body = std::move(else_body)](Frame frame, const Run& run) {
      return (condition.holds(frame) ? then_body : else_body)(frame, run);
    };
  }

  Step step(const ir::For& loop, const ir::Stmt& stmt) {
    const int slot = slots_.add(loop.index);
    return [this, slot, where = stmt.where(), range = resolve({loop.start, loop.stop, loop.step}, slots_, stmt.where()),
            body = resolve_block(loop.body)](Frame frame, const Run& run) -> Leaving {
      const int64_t stop = range[1].integer(frame);
      const int64_t stride = range[2].integer(frame);
      if (stride == 0) fail(where, "this loop's step is 0, so it would never end");
      for (int64_t index = range[0].integer(frame); stride > 0 ? index < stop : index > stop;) {
        count_trip(frame, where);
        frame[slot] = index;
        if (const Leaving leaving = body(frame, run)) return leaving;
        if (__builtin_add_overflow(index, stride, &index)) break;
      }
      return nullptr;
    };
  }

  Step step(const ir::Loop& loop, const ir::Stmt& stmt) {
    return [this, where = stmt.where(), body = resolve_block(loop.body)](Frame frame, const Run& run) {
      while (true) {
        count_trip(frame, where);
        if (const Leaving leaving = body(frame, run)) return leaving;
      }
    };
  }

  void count_trip(Frame frame, const Location& where) const {
    if (++frame[steps_slot_] > device_->step_limit())
      fail(where,
           "this loop has not ended within the step limit of {} iterations; if it does end, raise step_limit "
           "(--step-limit)",
           device_->step_limit());
  }

  template <class Action>
  Step launching(Action launch) const {
    return plain([slot = steps_slot_, launch = std::move(launch)](Frame frame, const Run& run) {
      frame[slot] += ir::steps_per_launch;
      launch(frame, run);
    });
  }

  Step step(const ir::Scope& scope, const ir::Stmt&) {
    return [label = scope.label.get(), body = resolve_block(scope.body)](Frame frame, const Run& run) {
      const Leaving leaving = body(frame, run);
      return leaving == label ? nullptr : leaving;
    };
  }

  static Step step(const ir::Exit& exit, const ir::Stmt&) {
    return [label = exit.label.get()](Frame, const Run&) { return label; };
  }

  Step step(const ir::Require& require, const ir::Stmt& stmt) {
    return plain([condition = resolved(require.condition, stmt), where = stmt.where(),
                  message = HostText(require.message, slots_, stmt.where())](Frame frame, const Run&) {
      if (!condition.holds(frame)) throw Error(where, message.str(frame));
    });
  }

  Step step(const ir::Print& print, const ir::Stmt& stmt) {
    return plain([this, text = HostText(print.text, slots_, stmt.where())](Frame frame, const Run& run) {
      if (!run.rehearsal) device_->print(text.str(frame) + '\n');
    });
  }

  Step step(const ir::Read& read, const ir::Stmt& stmt) {
    return [this, element = resolved(ir::address_of(read.place, ir::reads), stmt), slot = slots_.add(read.result),
            dtype = read.result->dtype, where = stmt.where()](Frame frame, const Run& run) -> Leaving {
      if (run.rehearsal) {
        // What follows depends on a value that only a real call has, so any kernel may run.
        for (const auto& kernel : kernels_) kernel->rehearse_fast_variant(*run.rehearsal);
        return &end_of_rehearsal;
      }
      frame[steps_slot_] += ir::steps_per_launch;
      frame[slot] = device_->read(element.bits(frame), dtype, run.queue.options.stream, where).bits;
      run.queue.follows_kernel = false;
      return nullptr;
    };
  }

  Step step(const ir::Launch& launch, const ir::Stmt&) {
    kernels_.push_back(std::make_unique<KernelLauncher>(host_.kernels[launch.kernel], slots_, *device_));
    KernelLauncher* kernel = kernels_.back().get();
    if (branch_depth_ == 0) kernel->check();
    return launching([kernel](Frame frame, const Run& run) {
      run.rehearsal ? kernel->rehearse(frame, *run.rehearsal) : kernel->launch(frame, run.queue);
    });
  }

  Step step(const ir::CallKernel& call, const ir::Stmt& stmt) {
    HandWrittenLauncher launcher(call, stmt.where(), slots_, *device_);
    std::ranges::copy(launcher.remarks(), std::back_inserter(hand_written_remarks_));
    return launching([kernel = std::move(launcher)](Frame frame, const Run& run) {
      run.rehearsal ? kernel.rehearse(*run.rehearsal) : kernel.launch(frame, run.queue);
    });
  }

  template <class Other>
  static Step step(const Other&, const ir::Stmt& stmt) {
    throw InternalError(fmt::format("lowering left a {} on the host", ir::kind_of(stmt)));
  }

  std::shared_ptr<CudaBackend> device_;
  ir::HostProgram host_;
  std::optional<Location> first_read_;
  Slots slots_;
  ir::Variable steps_ = ir::make_variable("steps");
  int steps_slot_ = slots_.add(steps_);
  Binder binder_;
  std::vector<std::unique_ptr<KernelLauncher>> kernels_;
  std::vector<Remark> hand_written_remarks_;
  int branch_depth_ = 0;  ///< While resolving.
  Step body_;
};

}  // namespace

std::shared_ptr<Executable> make_host_executor(const Program& program, std::shared_ptr<CudaBackend> device) {
  return std::make_shared<HostExecutor>(program, std::move(device));
}

}  // namespace tilepp::runtime
