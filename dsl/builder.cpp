// The Builder itself, parameters and storage.

#include <algorithm>

#include "dsl/access.h"
#include "dsl/regions.h"
#include "dsl/values.h"
#include "ir/fail.h"
#include "ir/visit.h"

namespace tilepp {
namespace dsl {
namespace {

using Role = ir::Parameter::Role;
using Variables = std::unordered_set<ir::Variable>;

/// A variable in `expr` that is not `known`, or null.
ir::Variable first_unknown(const ir::Expr& expr, const Variables& known) {
  ir::Variable unknown;
  ir::for_each_node(expr, [&](const ir::Expr& node) {
    const auto* variable = node.as<ir::Variable>();
    if (variable && !unknown && !known.contains(*variable)) unknown = *variable;
  });
  return unknown;
}

Variables scalar_parameters(const ir::Function& function) {
  Variables scalars;
  for (const ir::Parameter& parameter : function.parameters)
    if (parameter.scalar) scalars.insert(parameter.scalar);
  return scalars;
}

std::vector<ir::Expr> parameter_extents(Trace& trace, const Extents& extents, const TextOperand& name) {
  Variables known = scalar_parameters(trace.function());
  known.insert(trace.function().dims.begin(), trace.function().dims.end());
  std::vector<ir::Expr> exprs = fixed_indices(trace, extents.values, "an extent", name.where);
  for (const ir::Expr& extent : exprs) {
    if (const ir::Variable unknown = first_unknown(extent, known))
      fail(name.where, "the shape of `{}` uses `{}`; write it directly in numbers, T.dynamic dims and T.scalar values",
           name.text, unknown->name);
    trace.keep(extent, name.where);
  }
  return exprs;
}

std::vector<ir::Expr> parameter_strides(Trace& trace, const TextOperand& name, size_t rank, DType dtype,
                                        const TensorOptions& options) {
  std::vector<ir::Expr> strides = parameter_extents(trace, options.strides, name);
  if (is_packed(dtype) && (!strides.empty() || options.strided))
    fail(name.where,
         "`{}` is {}, and a 4-bit tensor is dense; take its bytes as a strided u8 tensor, and view its rows", name.text,
         name_of(dtype));
  if (!strides.empty() && options.strided)
    fail(name.where, "`{}` has both .strided and .strides; give one of them", name.text);
  if (!strides.empty() && strides.size() != rank)
    fail(name.where, "`{}` has {} axes but {} strides; give one for each axis", name.text, rank, strides.size());
  for (size_t axis = 0; options.strided && axis < rank; ++axis)
    strides.push_back(axis + 1 == rank ? ir::constant(1)
                                       : ir::make_variable(fmt::format("{}_stride{}", name.text, axis)));
  return strides;
}

Region add_tensor(Trace& trace, Role role, const TextOperand& name, const Extents& extents, DType dtype,
                  const TensorOptions& options) {
  const std::vector<ir::Expr> shape = parameter_extents(trace, extents, name);
  // An argument's extents are never negative, so only the constant ones need a check.
  std::vector<ir::Expr> constants = shape;
  std::erase_if(constants, [](const ir::Expr& extent) { return !as_integer(extent); });
  check_shape(trace, constants, fmt::format("`{}`", name.text), name.where);
  const ir::Buffer buffer = ir::make_buffer(trace.name_or(name.text, "tensor"), ir::Space::global, dtype, shape,
                                            name.where, parameter_strides(trace, name, shape.size(), dtype, options));
  trace.function().parameters.push_back({role, buffer, nullptr, options.strided, name.where});
  return whole_region(buffer, trace.outset(name.where), role == Role::input);
}

Expr outer_value(Trace& trace, const ir::Expr& value, const Location& where) {
  return Expr(std::make_shared<const Value>(Value{value, trace.outset(where), where}));
}

void learn_from_equalities(const ir::Expr& condition, Variables& known) {
  if (const ir::Call* conjunction = as_call(condition, ir::Op::logical_and))
    for (const ir::Expr& operand : conjunction->operands) learn_from_equalities(operand, known);
  const ir::Call* equality = as_call(condition, ir::Op::eq);
  for (int side = 0; equality && side < 2; ++side)
    if (const auto* dim = equality->operands[side].as<ir::Variable>())
      if (!first_unknown(equality->operands[1 - side], known)) known.insert(*dim);
}

/// The variables that a call's arguments decide.
Variables bound_variables(const ir::Function& function) {
  Variables known = scalar_parameters(function);
  for (const ir::Parameter& parameter : function.parameters) {
    if (!parameter.tensor) continue;
    for (const auto* extents : {&parameter.tensor->shape, &parameter.tensor->strides})
      for (const ir::Expr& extent : *extents)
        if (const auto* dim = extent.as<ir::Variable>()) known.insert(*dim);
  }
  for (size_t before = -1; before != known.size();) {
    before = known.size();
    for (const ir::Stmt& stmt : function.body) {
      if (const auto* require = stmt.as<ir::Require>()) learn_from_equalities(require->condition, known);
      const auto* let = stmt.as<ir::Let>();
      if (let && !let->variable->is_mutable && !first_unknown(let->value, known)) known.insert(let->variable);
    }
  }
  return known;
}

Region allocate(Trace& trace, ir::Space space, const Extents& extents, DType dtype, std::string_view given_name,
                const Location& where) {
  const std::vector<ir::Expr> shape = fixed_indices(trace, extents.values, "an extent", where);
  std::string name = trace.name_or(given_name, name_of(space));
  if (space != ir::Space::global && !static_shape(shape))
    fail(where, "the shape {} of `{}` must be known at compile time; allocate the most that it needs, and slice it",
         describe(shape), name);
  check_shape(trace, shape, fmt::format("`{}`", name), where);
  for (const ir::Expr& extent : shape) trace.keep(extent, where);
  const ir::Buffer buffer = ir::make_buffer(std::move(name), space, dtype, shape, where);
  trace.emit(where, ir::Allocate{buffer});
  return whole_region(buffer, trace.position(where));
}

}  // namespace

Expr wrap(Trace& trace, const ir::Expr& value) {
  return value->reads_state || value.as<ir::Scalar>() ? trace.handle(value, {}) : outer_value(trace, value, {});
}

Region wrap(Trace& trace, const ir::View& view) {
  const auto& outset = trace.outset({});
  return Region(std::make_shared<const RegionNode>(RegionNode{view, outset, outset->frame}));
}

ir::Expr unwrap(Trace& trace, const Expr& value, const Location& where) {
  ir::Expr expr = trace.fixed(value, where);
  trace.keep(expr, where);
  return expr;
}

const ir::View& unwrap(const Region& region) { return node_of(region, {}).view; }

void emit(Trace& trace, const ir::Stmt& statement) { trace.emit(statement); }

ir::Block take_block(Trace& trace, const Location& where) { return trace.finish(where); }

}  // namespace dsl

using dsl::Level;

Builder::Builder(std::string_view name, Location where) : trace_(std::make_unique<dsl::Trace>(name, where)) {}

Builder::~Builder() = default;

Program Builder::finish(Location where) {
  auto function = std::make_shared<ir::Function>(trace_->function());
  function->body = trace_->finish(where);
  const dsl::Variables known = dsl::bound_variables(*function);
  for (size_t i = 0; i < function->dims.size(); ++i)
    if (!known.contains(function->dims[i]))
      fail(trace_->dim_places()[i],
           "no argument decides the dim `{0}`; use it alone as an extent of a tensor, state T.require({0} == ...) at "
           "the "
           "top level, or make it a scalar parameter",
           function->dims[i]->name);
  return Program(std::move(function));
}

Expr Builder::dynamic(std::string_view name, Location where) {
  const ir::Variable dim = ir::make_variable(trace_->name_or(name, "dim"));
  Expr handle = dsl::outer_value(*trace_, dim, where);
  trace_->function().dims.push_back(dim);
  trace_->dim_places().push_back(where);
  return handle;
}

Expr Builder::scalar(std::string_view name, DType dtype, Location where) {
  if (is_storage_only(dtype))
    fail(where, "the scalar parameter `{}` cannot be {}; make it {}, and convert it with T.cast", name, name_of(dtype),
         name_of(dsl::promoted(dtype)));
  const ir::Variable variable = ir::make_variable(trace_->name_or(name, "scalar"), dtype);
  Expr handle = dsl::outer_value(*trace_, variable, where);
  trace_->function().parameters.push_back({dsl::Role::scalar, nullptr, variable, false, where});
  return handle;
}

Region Builder::input(TextOperand name, const Extents& shape, DType dtype, const TensorOptions& options) {
  return dsl::add_tensor(*trace_, dsl::Role::input, name, shape, dtype, options);
}

Region Builder::output(TextOperand name, const Extents& shape, DType dtype, const TensorOptions& options) {
  return dsl::add_tensor(*trace_, dsl::Role::output, name, shape, dtype, options);
}

Region Builder::inout(TextOperand name, const Extents& shape, DType dtype, const TensorOptions& options) {
  return dsl::add_tensor(*trace_, dsl::Role::inout, name, shape, dtype, options);
}

Var Builder::alloc_var(DType dtype, const Expr& value, std::string_view name, Location where) {
  return Var(dsl::declare(*trace_, trace_->name_or(name, "var"), true, dsl::convert(value, dtype, where), where));
}

Expr Builder::let(const Operand& value, std::string_view name) {
  if (const auto constant = dsl::as_scalar(value.value)) return dsl::typed_constant(*constant);
  return dsl::declare(*trace_, trace_->name_or(name, "value"), false, value.value, value.where);
}

Region Builder::alloc_global(const Extents& shape, DType dtype, std::string_view name, Location where) {
  trace_->expect_level({Level::host}, "T.alloc_global", where);
  return dsl::allocate(*trace_, ir::Space::global, shape, dtype, name, where);
}

Region Builder::alloc_shared(const Extents& shape, DType dtype, std::string_view name, Location where) {
  trace_->expect_level({Level::block}, "T.alloc_shared", where);
  return dsl::allocate(*trace_, ir::Space::shared, shape, dtype, name, where);
}

Region Builder::alloc_fragment(const Extents& shape, DType dtype, std::string_view name, Location where) {
  trace_->expect_level({Level::block}, "T.alloc_fragment", where);
  return dsl::allocate(*trace_, ir::Space::fragment, shape, dtype, name, where);
}

Region Builder::alloc_local(const Extents& shape, DType dtype, std::string_view name, Location where) {
  trace_->expect_level({Level::block, Level::iteration, Level::thread, Level::combiner}, "a local array", where);
  return dsl::allocate(*trace_, ir::Space::local, shape, dtype, name, where);
}

}  // namespace tilepp
