#pragma once

// What a program takes, for callers that learn it at run time.

#include <tilepp/runtime.h>

#include <map>

namespace tilepp {

struct ParameterInfo {
  enum class Role : uint8_t { input, output, inout, scalar };
  std::string name;
  Role role;
  DType dtype;
  int rank;  ///< 0 for a scalar.
  Location where;
};

std::vector<ParameterInfo> parameters_of(const Program& program);
/// The names of the dynamic dims.
std::vector<std::string> dims_of(const Program& program);

/// Every parameter's shape, in order, given the `shapes` of some tensors and the `values` of scalar parameters and
/// dims, all by name. Further dims come from top-level `T.require(dim == ...)`. Throws, at the parameter's
/// declaration, if what is given contradicts the program or leaves a shape open.
std::vector<Shape> infer_shapes(const Program& program, const std::map<std::string, Shape>& shapes,
                                const std::map<std::string, Number>& values = {});

}  // namespace tilepp
