#pragma once

#include "ir/function.h"
#include "runtime/backend.h"
#include "runtime/host_expr.h"

namespace tilepp::runtime {

/// Checks a call's arguments against a function's parameters, and puts their values and the dims into a Frame.
class Binder {
 public:
  /// Adds the parameters and dims to `slots`. `function` must outlive the binder.
  Binder(const ir::Function& function, Slots& slots);

  /// Throws an ArgumentError that names the parameter: at `call`, or if that is unknown at the parameter's declaration.
  void bind(std::span<const Argument> arguments, const Backend& device, const Location& call, Frame frame) const;

  /// Every variable that `bind` gives a value.
  const std::vector<ir::Variable>& variables() const { return variables_; }

 private:
  /// A variable that takes one of an argument's extents or strides.
  struct Source {
    int slot;
    size_t parameter;
    size_t axis;
    bool is_stride;
  };
  struct Derived {
    int slot;
    HostExpr value;
  };
  struct Dim {
    int slot;
    int64_t least;
  };
  struct Expected {
    int slot;
    std::vector<HostExpr> shape;
    std::vector<HostExpr> strides;
  };

  int add_variable(const ir::Variable& variable, Slots& slots);
  void add_sources(size_t parameter, bool strides, Slots& slots);
  void derive_dims(Slots& slots);
  void check_layout(size_t index, const Tensor& tensor, const Location& where, Frame frame) const;
  void check_memory(std::span<const Argument> arguments, const Location& where) const;
  std::string origins_of(const std::vector<ir::Expr>& shape) const;

  const ir::Function& function_;
  std::vector<ir::Variable> variables_;
  std::vector<Source> sources_;
  std::vector<Derived> derived_;
  std::vector<Dim> dims_;
  std::vector<Expected> expected_;  ///< One for each parameter.
};

}  // namespace tilepp::runtime
