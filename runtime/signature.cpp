#include <tilepp/signature.h>

#include <algorithm>

#include "ir/fail.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "runtime/shapes.h"

namespace tilepp {
namespace {

using runtime::to_string;

/// A name that a scalar and a dim share means only the scalar, if the dim is among those that tensors have `measured`.
ir::Substitution given_values(const ir::Function& function, const std::map<std::string, Number>& values,
                              const ir::Substitution& measured) {
  ir::Substitution known;
  for (const auto& [name, number] : values) {
    const size_t before = known.size();
    for (const ir::Parameter& parameter : function.parameters)
      if (parameter.scalar && parameter.name() == name)
        known.emplace(parameter.scalar, runtime::to_scalar(number, parameter.scalar->dtype, name, parameter.where));
    for (const ir::Variable& dim : function.dims) {
      if (dim->name != name || (known.size() > before && measured.contains(dim))) continue;
      const ir::Scalar size = runtime::to_scalar(number, i64, name, function.where);
      if (size.integer() < 0 && !function.may_be_negative(dim))
        fail(function.where, "the dim '{}' cannot be negative, but is {}", name, size.integer());
      known.emplace(dim, size);
    }
    if (known.size() == before)
      fail(function.where, "'{}' has no scalar parameter or dim named '{}'", function.name, name);
  }
  return known;
}

void learn_dims(const ir::Parameter& parameter, const Shape& shape, ir::Substitution& known) {
  const std::vector<ir::Expr>& declared = parameter.tensor->shape;
  if (shape.size() != declared.size())
    fail(parameter.where, "'{}' has shape {}, of rank {}, but must have shape {}, of rank {}", parameter.name(),
         to_string(shape), shape.size(), to_string(declared), declared.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (const auto* dim = declared[axis].as<ir::Variable>()) known.emplace(*dim, ir::constant(shape[axis]));
}

Shape shape_of(const ir::Parameter& parameter, const ir::Substitution& known) {
  Shape shape;
  for (const ir::Expr& declared : parameter.tensor->shape) {
    const ir::Expr extent = ir::substitute(declared, known);
    const auto size = ir::as_integer(extent);
    if (!size)
      fail(parameter.where,
           "'{}' has shape {}, but nothing gives the value of {}; set it, or state it with T.require(dim == ...)",
           parameter.name(), to_string(parameter.tensor->shape), ir::to_string(extent));
    if (*size < 0)
      fail(parameter.where, "'{}' has shape {}, but {} is {}, and an extent cannot be negative", parameter.name(),
           to_string(parameter.tensor->shape), ir::to_string(declared), *size);
    shape.push_back(*size);
  }
  return shape;
}

}  // namespace

std::vector<ParameterInfo> parameters_of(const Program& program) {
  std::vector<ParameterInfo> infos;
  for (const ir::Parameter& parameter : program.function().parameters)
    infos.push_back({parameter.name(), static_cast<ParameterInfo::Role>(parameter.role),
                     parameter.scalar ? parameter.scalar->dtype : parameter.tensor->dtype,
                     parameter.scalar ? 0 : static_cast<int>(parameter.tensor->shape.size()), parameter.where});
  return infos;
}

std::vector<std::string> dims_of(const Program& program) {
  std::vector<std::string> names;
  for (const ir::Variable& dim : program.function().dims) names.push_back(dim->name);
  return names;
}

std::vector<Shape> infer_shapes(const Program& program, const std::map<std::string, Shape>& shapes,
                                const std::map<std::string, Number>& values) {
  const ir::Function& function = program.function();
  ir::Substitution measured;
  for (const auto& given : shapes)
    if (std::ranges::none_of(function.parameters, [&](auto& p) { return p.tensor && p.name() == given.first; }))
      fail(function.where, "'{}' has no tensor parameter named '{}'", function.name, given.first);
  for (const ir::Parameter& parameter : function.parameters)
    if (const auto given = shapes.find(parameter.name()); parameter.tensor && given != shapes.end())
      learn_dims(parameter, given->second, measured);
  ir::Substitution known = given_values(function, values, measured);
  known.merge(measured);
  for (const auto& equation : runtime::solve_dims(function, [&](const ir::Variable& v) { return known.contains(v); }))
    if (const auto size = ir::as_integer(ir::substitute(equation.value, known)))
      known.emplace(equation.dim, ir::constant(*size));

  std::vector<Shape> inferred;
  for (const ir::Parameter& parameter : function.parameters) {
    inferred.push_back(parameter.tensor ? shape_of(parameter, known) : Shape{});
    const auto given = shapes.find(parameter.name());
    if (!parameter.tensor || given == shapes.end() || given->second == inferred.back()) continue;
    const std::vector<ir::Expr>& declared = parameter.tensor->shape;
    fail(parameter.where, "'{}' has shape {}, but must have shape {}{}", parameter.name(), to_string(given->second),
         to_string(declared), ir::static_shape(declared) ? "" : " = " + to_string(inferred.back()));
  }
  return inferred;
}

}  // namespace tilepp
