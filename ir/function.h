#pragma once

#include <tilepp/program.h>

#include "ir/stmt.h"

namespace tilepp::ir {

/// A tensor, or a scalar if `scalar` is set.
struct Parameter {
  enum class Role : uint8_t { input, output, inout, scalar };
  Role role;
  Buffer tensor;
  Variable scalar;
  /// Each stride but the last is then a variable of its own, which the argument binds.
  bool strided = false;
  Location where;
  /// Once a tensor of a storage-only dtype is lowered: its bytes, which are all that the body names.
  Buffer storage = nullptr;

  const Buffer& stored() const { return storage ? storage : tensor; }
  const std::string& name() const { return scalar ? scalar->name : tensor->name; }
};

/// A whole program; its body runs on the host.
///
/// A dynamic dim is an i64 variable. It is bound by the first tensor with an extent or a stride that is exactly that
/// variable, or else by a top-level `Require` that it equals something known. Other extents may be any expression of
/// dims and scalar parameters.
struct Function {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Variable> dims;
  Block body;
  Location where;
  DependentLaunch dependent_launch = DependentLaunch::within_call;

  /// Whether the dim is a parameter's stride and is in no parameter's shape. Other dims are never negative.
  bool may_be_negative(const Variable& dim) const;
};

}  // namespace tilepp::ir
