#pragma once

#include <tilepp/signature.h>
#include <tilepp/tune.h>

namespace tilepp::tuning {

/// Stand-ins for a call's tensors. They have the same strides and alignment, so they get the same kernels.
class Workspace {
 public:
  /// The arguments suit the parameters, and outlive the workspace.
  Workspace(const Device& device, const std::vector<ParameterInfo>& parameters, std::span<const Argument> arguments,
            const Location& where);
  Workspace(const Workspace&) = delete;

  std::span<const Argument> arguments() const { return arguments_; }
  const NamedTensors& tensors() const { return tensors_; }

  // These only queue their work, on the default stream.

  enum class Fill : uint8_t { ones, zeros };
  /// Gives the inputs and in-out tensors the caller's values, and the outputs `fill` in every bit.
  void reset(Fill fill) const;
  /// Undoes what a call has done to the in-out tensors.
  void restore_inouts() const;

 private:
  /// The bytes from a tensor's lowest element to its highest.
  struct Copy {
    ParameterInfo::Role role;
    Tensor memory;
    const void* original;
  };

  Tensor stand_in_for(const Tensor& original, ParameterInfo::Role role, const Location& where);

  const Device& device_;
  std::vector<Copy> copies_;
  NamedTensors tensors_;
  std::vector<Argument> arguments_;
};

}  // namespace tilepp::tuning
