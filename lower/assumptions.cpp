#include "lower/assumptions.h"

#include "ir/effects.h"
#include "ir/fields.h"
#include "ir/visit.h"
#include "lower/region.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int64_t max_grid_yz = 65535;
/// Leaves room to add a tile's extent, or another such value, in 32 bits.
constexpr int64_t ordinary_size = (int64_t{1} << 30);
constexpr size_t max_assumptions = 64;

Expr is_ordinary(const Expr& value) { return both(-ordinary_size <= value, value <= ordinary_size); }

/// The smallest unit in which the kernel counts offsets into each tensor.
std::unordered_map<Buffer, int> smallest_units(const Stmt& kernel) {
  std::unordered_map<Buffer, int> units;
  const auto note = [&](const View& view) {
    int& unit = units.try_emplace(view->buffer, size_of(view->buffer->dtype)).first->second;
    unit = std::min(unit, normalize(view).unit);
  };
  for_each_stmt({kernel}, [&](const Stmt& stmt) {
    for_each_access(stmt, [&](const Place& place, unsigned) { note(std::get<Element>(place).view); });
    const auto note_field = [&]<class Field>(const Field& field) {
      if constexpr (std::is_same_v<Field, View>) note(field);
    };
    std::visit([&](const auto& node) { for_each_field(node, note_field); }, stmt->value);
  });
  return units;
}

class Proposer {
 public:
  explicit Proposer(const KernelSource& source) : source_(source) {}

  std::vector<Assumption> propose() {
    std::vector<Buffer> tensors;
    for (const auto& [buffer, mask] : effects_of({source_.kernel}).buffers)
      if (buffer->space == Space::global) tensors.push_back(buffer);
    bool multiplies = false;
    for_each_stmt({source_.kernel}, [&](const Stmt& stmt) {
      multiplies |= stmt.as<Gemm>() != nullptr;
      is_pipelined_ |= stmt.as<For>() && stmt.as<For>()->kind == For::Kind::pipelined;
    });
    propose_ordinary_sizes(tensors);
    if (multiplies) propose_mappable(tensors);
    propose_grid(*source_.kernel.as<Kernel>());
    for (const Buffer& tensor : tensors) propose_alignment(tensor);
    const std::vector<Variable> host_values = free_variables({source_.kernel});
    for (const Variable& variable : host_values)
      if (variable->dtype == i64) add(is_ordinary(variable));
    propose_requirements(host_values);
    return std::move(source_.assumptions);
  }

 private:
  void add(Assumption assumption) {
    if (source_.assumptions.size() < max_assumptions) source_.assumptions.push_back(std::move(assumption));
  }

  void add(const Expr& condition) {
    if (analyzer_.proves(condition) || analyzer_.proves(condition, false)) return;
    add(Assumption{nullptr, condition});
    analyzer_ = analyze_host(source_, source_.fast_variant());
  }

  void propose_multiple(const Expr& value, int factor) {
    if (!as_integer(value) && analyzer_.divisor(value) % factor != 0) add(eq(value % factor, 0));
  }

  /// One condition for all tensors, since 32-bit code for only some of them would gain little.
  void propose_ordinary_sizes(const std::vector<Buffer>& tensors) {
    const auto units = smallest_units(source_.kernel);
    Expr condition = truth(true);
    std::vector<Expr> seen;
    for (const Buffer& tensor : tensors) {
      std::vector<Expr> parts;
      for (const Expr& extent : tensor->shape) parts.push_back(extent <= ordinary_size);
      parts.push_back(offsets_fit(tensor, units.at(tensor)));
      for (const Expr& part : parts) {
        if (as_integer(part) || std::ranges::any_of(seen, [&](const Expr& other) { return same(other, part); }))
          continue;
        seen.push_back(part);
        condition = both(condition, part);
      }
    }
    add(condition);
  }

  void propose_grid(const Kernel& kernel) {
    const KernelOptions& options = kernel.options;
    add(grid_fits(kernel));
    if (is_pipelined_ || options.persistent || options.block_group > 1) add(grid_is_small(kernel));
    for (size_t axis = 0; options.cluster > 1 && axis < std::min<size_t>(kernel.grid.size(), 2); ++axis)
      propose_multiple(kernel.grid[axis], 2);
  }

  /// A tensor map cannot describe an empty tensor, or a stride that is not positive.
  void propose_mappable(const std::vector<Buffer>& tensors) {
    Expr condition = truth(true);
    for (const Buffer& tensor : tensors) {
      for (const Expr& extent : tensor->shape) condition = both(condition, 0 < extent);
      for (const Expr& stride : tensor->strides)
        if (stride.as<Variable>()) condition = both(condition, 0 < stride);
    }
    add(condition);
  }

  void propose_alignment(const Buffer& tensor) {
    add(Assumption{tensor});
    if (tensor->shape.empty()) return;
    const int per_vector = 16 / size_of(tensor->dtype);
    propose_multiple(tensor->shape.back(), per_vector);
    for (size_t axis = tensor->shape.size() - 1; axis-- > 0;) propose_multiple(tensor->strides[axis], per_vector);
  }

  /// A variant that assumes a requirement need not check it.
  void propose_requirements(const std::vector<Variable>& host_values) {
    for_each_stmt({source_.kernel}, [&](const Stmt& stmt) {
      const auto* require = stmt.as<Require>();
      if (require && is_total_over(require->condition, host_values)) add(require->condition);
    });
  }

  /// Whether the host can evaluate `expr`, even where the kernel would not have.
  static bool is_total_over(const Expr& expr, const std::vector<Variable>& host_values) {
    bool total = !expr->reads_state;
    for_each_node(expr, [&](const Expr& node) {
      if (const auto* variable = node.as<Variable>()) total &= std::ranges::count(host_values, *variable) > 0;
      if (const auto* operation = node.as<Call>(); operation && may_be_undefined(operation->op))
        total &= as_integer(operation->operands[1]) > 0;
    });
    return total;
  }

  KernelSource source_;
  bool is_pipelined_ = false;
  Analyzer analyzer_ = analyze_host(source_, 0);
};

}  // namespace

std::vector<Assumption> propose_assumptions(const KernelSource& source) { return Proposer(source).propose(); }

Analyzer analyze_host(const KernelSource& source, Variant variant) {
  Analyzer analyzer;
  const auto assume_conditions = [&] {
    for (const Expr& fact : source.facts) analyzer.assume(fact);
    for (size_t i = 0; i < source.assumptions.size(); ++i)
      if ((variant >> i & 1) != 0 && source.assumptions[i].condition) analyzer.assume(source.assumptions[i].condition);
  };
  {
    // The Lets' ranges follow from the conditions, and the conditions may in turn name Lets.
    const Analyzer::Scope scope(analyzer);
    assume_conditions();
    for (const Stmt& stmt : source.lets) {
      const Let& let = *stmt.as<Let>();
      // A value that may be large stays a name, so that what is assumed of it is not lost in its parts.
      if (let.value.dtype() == i64 && !analyzer.proves(is_ordinary(let.value))) {
        analyzer.declare(let.variable, analyzer.range(let.value), analyzer.divisor(let.value));
      } else {
        analyzer.pass(stmt);
      }
    }
  }
  assume_conditions();
  return analyzer;
}

Expr grid_fits(const Kernel& kernel) {
  Expr condition = kernel.grid[0] <= max_grid_x;
  for (size_t axis = 1; axis < kernel.grid.size(); ++axis)
    condition = both(condition, kernel.grid[axis] <= max_grid_yz);
  return condition;
}

Expr grid_is_small(const Kernel& kernel) {
  // Each extent first, so that their product cannot overflow.
  Expr condition = truth(true);
  Expr blocks = constant(1);
  for (const Expr& extent : kernel.grid) {
    blocks = blocks * extent;
    condition = both(condition, both(is_ordinary(extent), is_ordinary(blocks)));
  }
  return condition;
}

Expr offsets_fit(const Buffer& tensor, int unit) {
  const std::vector<Expr> dense = row_major_strides(tensor->shape);
  Expr span = product(tensor->shape);
  if (!std::ranges::equal(dense, tensor->strides, [](const Expr& a, const Expr& b) { return same(a, b); })) {
    span = constant(0);
    for (size_t axis = 0; axis < dense.size(); ++axis)
      span = span + tensor->shape[axis] * call(Op::abs, {tensor->strides[axis]});
  }
  return span * (size_of(tensor->dtype) / unit) <= int64_t{INT32_MAX};
}

}  // namespace tilepp::lower
