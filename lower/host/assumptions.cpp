#include "lower/host/assumptions.h"

#include "analysis/region.h"
#include "ir/effects.h"
#include "ir/fields.h"
#include "ir/visit.h"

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
  explicit Proposer(KernelSource source) : source_(std::move(source)) {
    source_.assumptions.clear();
    std::vector<Buffer> tensors;
    for (const auto& [buffer, mask] : effects_of({source_.kernel}).buffers)
      if (buffer->space == Space::global) tensors.push_back(buffer);
    bool multiplies = false;
    for_each_stmt({source_.kernel}, [&](const Stmt& stmt) {
      multiplies |= stmt.as<Gemm>() != nullptr;
      is_pipelined_ |= stmt.as<For>() && stmt.as<For>()->kind == For::Kind::pipelined;
    });
    propose_ordinary_sizes(tensors);
    propose_grid(*source_.kernel.as<Kernel>());
    // Narrow elements need the larger multiples, and a stronger assumption must come before a weaker one.
    std::ranges::stable_sort(tensors, {}, [](const Buffer& tensor) { return size_of(tensor->dtype); });
    for (const Buffer& tensor : tensors) {
      propose_alignment(tensor);
      if (multiplies) propose_mappable(tensor);
    }
    const std::vector<Variable> host_values = free_variables({source_.kernel});
    if (multiplies) propose_mappable_views(host_values);
    for (const Variable& variable : host_values)
      if (variable->dtype == i64) add(is_ordinary(variable));
    propose_requirements(host_values);
    propose_positive_divisors(host_values);
    if (multiplies && source_.kernel.as<Kernel>()->options.persistent) propose_first_trips(host_values);
  }

  const std::vector<Assumption>& assumptions() const { return source_.assumptions; }
  Variant about_layout() const { return about_layout_; }

 private:
  /// Returns the assumption's bit, or 0 if there is no room for it.
  Variant add(Assumption assumption) {
    if (source_.assumptions.size() == max_assumptions) return 0;
    source_.assumptions.push_back(std::move(assumption));
    if (source_.assumptions.back().condition) analyzer_ = analyze_host(source_, source_.fast_variant());
    return Variant{1} << (source_.assumptions.size() - 1);
  }

  void add(const Expr& condition) {
    if (!analyzer_.proves(condition) && !analyzer_.proves(condition, false)) add(Assumption{nullptr, condition});
  }

  /// Adds `condition` even if other assumptions imply it, since a variant may do without those. Returns its bit.
  Variant add_about_layout(const Expr& condition) {
    if (given_.proves(condition) || given_.proves(condition, false)) return 0;
    const auto known = std::ranges::find_if(source_.assumptions, [&](const Assumption& assumption) {
      return assumption.condition && same(assumption.condition, condition);
    });
    const Variant bit = known == source_.assumptions.end() ? add(Assumption{nullptr, condition})
                                                           : Variant{1} << (known - source_.assumptions.begin());
    about_layout_ |= bit;
    return bit;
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
      if (analyzer_.divisor(kernel.grid[axis]) % 2 != 0) add(eq(kernel.grid[axis] % 2, 0));
  }

  /// A tensor map cannot describe an empty tensor, a stride that is not positive, or a vast extent or stride.
  void propose_mappable(const Buffer& tensor) {
    const auto propose = [&](const Expr& value) { add_about_layout(both(0 < value, value <= ordinary_size)); };
    for (const Expr& extent : tensor->shape) propose(extent);
    for (const Expr& stride : tensor->strides)
      if (stride.as<Variable>()) propose(stride);
  }

  /// A view of a whole tensor may get a map of its own.
  void propose_mappable_views(const std::vector<Variable>& host_values) {
    for_each_stmt({source_.kernel}, [&](const Stmt& stmt) {
      if (!stmt.as<Copy>()) return;
      for (View view : {stmt.as<Copy>()->source, stmt.as<Copy>()->destination}) {
        while (view->base && view->kind != ViewNode::Kind::reshape) view = View(view->base);
        for (const Expr& extent :
             view->base && view->buffer->space == Space::global ? view->shape : std::vector<Expr>())
          if (is_total_over(extent, host_values)) add_about_layout(both(0 < extent, extent <= ordinary_size));
      }
    });
  }

  void propose_alignment(const Buffer& tensor) {
    about_layout_ |= add(Assumption{tensor});
    if (tensor->shape.empty()) return;
    const int per_vector = 16 / size_of(tensor->dtype);
    Variant own = 0;
    const auto propose_multiple = [&](const Expr& value) {
      if (!as_integer(value) && analyze_host(source_, own).divisor(value) % per_vector != 0)
        own |= add_about_layout(eq(value % per_vector, 0));
    };
    propose_multiple(tensor->shape.back());
    for (size_t axis = tensor->shape.size() - 1; axis-- > 0;) propose_multiple(tensor->strides[axis]);
  }

  /// A variant that assumes a requirement need not check it.
  void propose_requirements(const std::vector<Variable>& host_values) {
    for_each_stmt({source_.kernel}, [&](const Stmt& stmt) {
      const auto* require = stmt.as<Require>();
      if (require && is_total_over(require->condition, host_values)) add(require->condition);
    });
  }

  /// A tile's results can then wait for the next tile's first trip.
  void propose_first_trips(const std::vector<Variable>& host_values) {
    for_each_stmt({source_.kernel}, [&](const Stmt& stmt) {
      const auto* loop = stmt.as<For>();
      if (loop && loop->kind == For::Kind::pipelined && is_total_over(loop->start < loop->stop, host_values))
        add(loop->start < loop->stop);
    });
  }

  /// Quotients then keep their sign, and become multiplications.
  void propose_positive_divisors(const std::vector<Variable>& host_values) {
    for_each_node(source_.kernel.as<Kernel>()->body, [&](const Expr& node) {
      const Call* division = as_call(node, Op::div) ? node.as<Call>() : as_call(node, Op::mod);
      if (!division || !is_signed_integer(node.dtype())) return;
      if (!is_total_over(division->operands[1], host_values) || analyzer_.proves(0 <= division->operands[1])) return;
      // Each of its values, since the host's own arithmetic on them might overflow.
      for_each_node(division->operands[1], [&](const Expr& part) {
        if (part.as<Variable>() && is_signed_integer(part.dtype())) add(0 < part);
      });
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
  Variant about_layout_ = 0;
  const Analyzer given_ = analyze_host(source_, 0);  ///< Knows only the facts.
  Analyzer analyzer_ = given_;                       ///< Also knows the assumptions so far.
};

}  // namespace

std::vector<Assumption> propose_assumptions(const KernelSource& source) { return Proposer(source).assumptions(); }

Variant aligned_variant(const KernelSource& source) { return Proposer(source).about_layout(); }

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
    condition =
        both(condition, same(blocks, extent) ? is_ordinary(extent) : both(is_ordinary(extent), is_ordinary(blocks)));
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
  const Expr fits = span * (size_of(tensor->dtype) / unit) <= int64_t{INT32_MAX};
  // A product of large extents might overflow, for all that their ranges say, and then has no lower bound.
  const auto is_unknown = [](const Expr& extent) { return !as_integer(extent); };
  return std::ranges::count_if(tensor->shape, is_unknown) > 1 ? both(0 <= span, fits) : fits;
}

}  // namespace tilepp::lower
