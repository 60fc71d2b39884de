#include "tune/workspace.h"

#include "ir/fail.h"
#include "runtime/backend.h"
#include "runtime/shapes.h"

namespace tilepp::tuning {

using Role = ParameterInfo::Role;

Workspace::Workspace(const Device& device, const std::vector<ParameterInfo>& parameters,
                     std::span<const Argument> arguments, const Location& where)
    : device_(device), arguments_(arguments.begin(), arguments.end()) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!arguments[i].tensor) continue;
    const auto [entry, is_new] =
        tensors_.emplace(parameters[i].name, stand_in_for(*arguments[i].tensor, parameters[i].role, where));
    if (!is_new)
      fail(parameters[i].where, "two tensors are named '{}', and tune knows them by name; rename one", entry->first);
    arguments_[i].tensor = &entry->second;
  }
}

Tensor Workspace::stand_in_for(const Tensor& original, Role role, const Location& where) {
  if (original.size() == 0) return original;
  const runtime::Reach reach(original.shape(), original.strides());
  const index_t before = reach.bytes_before(original.dtype());
  const index_t after = reach.bytes_after(original.dtype());
  const char* lowest = static_cast<const char*>(original.data()) - before;
  constexpr index_t alignment = 256;
  const Tensor room = device_.empty({before + after + alignment}, u8, where);
  const uintptr_t distance = reinterpret_cast<uintptr_t>(lowest) - reinterpret_cast<uintptr_t>(room.data());
  const Tensor memory = room.slice(0, static_cast<index_t>(distance % alignment), before + after);
  copies_.push_back({role, memory, lowest});
  return device_.wrap(static_cast<char*>(memory.data()) + before, original.shape(), original.dtype(),
                      original.strides(), where);
}

void Workspace::reset(Fill fill) const {
  for (const auto& [role, memory, original] : copies_) {
    if (role != Role::output) {
      device_.backend().copy_on_device(memory.data(), original, memory.size(), nullptr);
    } else if (fill == Fill::ones) {
      device_.backend().poison(memory.data(), memory.size());
    } else {
      device_.backend().clear(memory.data(), memory.size());
    }
  }
}

void Workspace::restore_inouts() const {
  for (const auto& [role, memory, original] : copies_)
    if (role == Role::inout) device_.backend().copy_on_device(memory.data(), original, memory.size(), nullptr);
}

}  // namespace tilepp::tuning
