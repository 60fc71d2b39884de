// Counts a call in a simulator of its own, so that the module's device may be any and the arguments stay as they are.

#include <tilepp/explain.h>

#include <deque>

#include "runtime/shapes.h"

namespace tilepp {
namespace {

/// Allocations start at multiples of this, so a copy that keeps the remainder keeps the variant and the sectors.
constexpr index_t allocation_alignment = 256;

/// Appends the memory to `kept`, and then the copy.
const Tensor& copy_to(const Device& device, const Tensor& tensor, std::deque<Tensor>& kept, const Location& where) {
  if (tensor.size() == 0)
    return kept.emplace_back(device.wrap(tensor.data(), tensor.shape(), tensor.dtype(), tensor.strides(), where));
  const runtime::Reach reach(tensor.shape(), tensor.strides());
  index_t before = reach.bytes_before(tensor.dtype());
  const index_t after = reach.bytes_after(tensor.dtype());
  before += (reinterpret_cast<intptr_t>(tensor.data()) - before) % allocation_alignment;
  auto* memory = static_cast<std::byte*>(kept.emplace_back(device.empty({before + after}, u8, where)).data());
  const Tensor& copy =
      kept.emplace_back(device.wrap(memory + before, tensor.shape(), tensor.dtype(), tensor.strides(), where));
  std::vector<std::byte> values(runtime::byte_size(tensor.shape(), tensor.dtype(), where));
  tensor.read(values.data(), tensor.dtype());
  copy.write(values.data(), tensor.dtype());
  return copy;
}

}  // namespace

Explanation explain(const Module& module, std::span<const Argument> arguments, const ExplainOptions& options,
                    Location where) {
  const Device simulator = Device::open({.kind = DeviceKind::simulator,
                                         .arch = options.arch.empty() ? module.device().arch() : options.arch,
                                         .print = [](std::string_view) {},
                                         .interrupted = options.interrupted});
  std::deque<Tensor> kept;
  std::vector<Argument> copies(arguments.begin(), arguments.end());
  for (Argument& argument : copies)
    if (argument.tensor) argument.tensor = &copy_to(simulator, *argument.tensor, kept, where);
  std::vector<LaunchReport> report;
  simulator.compile(module.program()).launch(copies, {.general = options.general, .report = &report}, where);
  return explain(module.program(), {simulator.arch(), options.general, options.source_directory, &report});
}

}  // namespace tilepp
