#include <fmt/core.h>

#include <cctype>

#include "analysis/contiguity.h"
#include "analysis/region.h"
#include "ir/build.h"
#include "ir/limits.h"
#include "ir/messages.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "ir/verifier.h"
#include "ir/visit.h"
#include "lower/host/assumptions.h"
#include "lower/host/plan_overlaps.h"
#include "lower/lower.h"

namespace tilepp::lower {

using namespace ir;

namespace {

std::string identifier_from(const std::string& name) {
  std::string identifier;
  for (const char c : name) {
    const bool is_plain = static_cast<unsigned char>(c) < 128 && std::isalnum(static_cast<unsigned char>(c)) != 0;
    if (is_plain || (!identifier.empty() && identifier.back() != '_')) identifier += is_plain ? c : '_';
  }
  if (!identifier.empty() && identifier.back() != '_') identifier += '_';
  return identifier.empty() || std::isdigit(static_cast<unsigned char>(identifier[0])) != 0 ? "tilepp_" + identifier
                                                                                            : identifier;
}

/// Moves out of `block` the requirements that the host can check, and that every block is sure to reach.
Block take_requirements(const Block& block, const std::unordered_set<Variable>& bound_inside, Block& taken) {
  Block kept;
  bool is_reached = true;
  for (const Stmt& stmt : block) {
    const auto* require = stmt.as<Require>();
    const auto on_host = [&](const Expr& expr) { return is_invariant(expr, bound_inside); };
    const auto* scope = stmt.as<Scope>();
    if (is_reached && require && on_host(require->condition) && std::ranges::all_of(require->message.values, on_host)) {
      taken.push_back(stmt);
    } else if (is_reached && scope) {
      kept.push_back(make(stmt.where(), Scope{scope->label, take_requirements(scope->body, bound_inside, taken)}));
    } else {
      kept.push_back(stmt);
    }
    is_reached = is_reached && !exits_early({stmt});
  }
  return kept;
}

/// An atomic cannot be split as a load or a store can, so a tensor must be aligned for the widest on it.
void require_aligned_atomics(const Stmt& kernel, const std::vector<Parameter>& parameters, Block& out) {
  std::unordered_map<Buffer, int> alignments;
  for (const Parameter& parameter : parameters)
    if (parameter.tensor) alignments[parameter.stored()] = size_of(parameter.tensor->dtype);
  for_each_stmt({kernel}, [&](const Stmt& stmt) {
    View view;
    if (const auto* atomic = stmt.as<Atomic>()) view = std::get<Element>(atomic->place).view;
    if (const auto* atomic = stmt.as<AtomicRegion>()) view = atomic->destination;
    const auto known = view ? alignments.find(view->buffer) : alignments.end();
    if (known == alignments.end() || size_of(view->dtype) <= known->second) return;
    const int bytes = known->second = size_of(view->dtype);
    const Expr excess = cast(address_of(pointer_to(view->buffer, constant(0))), i64) % bytes;
    const std::string message = fmt::format(
        "an atomic on a view of '{}' as {} needs an address that is a multiple of {} bytes, but the argument starts ",
        view->buffer->name, name_of(view->dtype), bytes);
    out.push_back(
        make(stmt.where(), Require{eq(excess, 0), {{message, " past one; pass an aligned tensor"}, {excess}}}));
  });
}

void require_inside(const Location& where, const Element& source, Block& out) {
  const Expr inside = AccessPtr(source.view, reads).inside(source.indices);
  if (as_integer(inside) != 1) out.push_back(make(where, Require{inside, read_outside_message(source)}));
}

class Outliner : public Rewriter {
 public:
  explicit Outliner(const Function& function)
      : parameters_(function.parameters), stem_(identifier_from(function.name) + "kernel") {
    for (const Variable& dim : function.dims)
      facts_.push_back(both((function.may_be_negative(dim) ? -max_dim : 0) <= Expr(dim), Expr(dim) <= max_dim));
  }

  Block rewrite_block(const Block& block) override {
    const size_t lets = lets_.size();
    const size_t facts = facts_.size();
    Block out = Rewriter::rewrite_block(block);
    lets_.erase(lets_.begin() + static_cast<ptrdiff_t>(lets), lets_.end());
    facts_.resize(facts);
    return out;
  }

  Place rewrite_place(const Place& place) override {
    const auto& [view, indices] = std::get<Element>(place);
    return AccessPtr(view, reads | writes).pointer(indices);
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (stmt.as<Kernel>()) return outline(stmt, out);
    if (const auto* branch = stmt.as<If>()) {
      return out.push_back(make(stmt.where(), If{branch->condition, under(branch->condition, branch->then_body),
                                                 under(negation(branch->condition), branch->else_body)}));
    }
    if (const auto* loop = stmt.as<For>()) {
      For result = *loop;
      const Expr index = Variable(loop->index);
      result.body =
          under(as_integer(loop->step) > 0 ? both(loop->start <= index, index < loop->stop) : truth(true), loop->body);
      return out.push_back(make(stmt.where(), std::move(result)));
    }
    if (const auto* read = stmt.as<Read>()) require_inside(stmt.where(), std::get<Element>(read->place), out);
    if (const auto* let = stmt.as<Let>(); let && !let->variable->is_mutable) lets_.push_back(stmt);
    if (const auto* require = stmt.as<Require>()) facts_.push_back(require->condition);
    if (const auto* allocation = stmt.as<Allocate>())
      for (const Expr& extent : allocation->buffer->shape) facts_.push_back(0 <= extent);
    out.push_back(rewrite_fields(stmt));
  }

  std::vector<KernelSource> kernels;

 private:
  Block under(const Expr& fact, const Block& block) {
    facts_.push_back(fact);
    Block result = rewrite_block(block);
    facts_.pop_back();
    return result;
  }

  void outline(const Stmt& original, Block& out) {
    // The kernel sees the values that the host's variables have at the launch.
    Substitution snapshots;
    for (const Variable& variable : free_variables({original}))
      if (variable->is_mutable) snapshots[variable] = bind_value(original.where(), variable->name, variable, out);
    const Stmt stmt = snapshots.empty() ? original : Cloner(snapshots).rewrite_block({original}).front();

    Kernel kernel = *stmt.as<Kernel>();
    Block checks;
    kernel.body = take_requirements(kernel.body, bound_variables({stmt}), checks);
    Expr has_blocks = truth(true);
    for (const Expr& extent : kernel.grid) has_blocks = both(has_blocks, 0 < extent);
    Block before_launch = checks;
    require_aligned_atomics(stmt, parameters_, before_launch);
    if (!before_launch.empty()) out.push_back(guarded(stmt.where(), has_blocks, before_launch));

    KernelSource source{kernels.empty() ? stem_ : stem_ + std::to_string(kernels.size()),
                        make(stmt.where(), std::move(kernel)), lets_, facts_};
    for (const Stmt& check : checks) source.facts.push_back(check.as<Require>()->condition);
    source.assumptions = propose_assumptions(source);
    out.push_back(make(stmt.where(), Launch{static_cast<int>(kernels.size())}));
    kernels.push_back(std::move(source));
  }

  const std::vector<Parameter>& parameters_;
  std::string stem_;
  Block lets_;
  std::vector<Expr> facts_;
};

}  // namespace

HostProgram lower_host(const Function& function, const Options& options) {
  if (options.verify) verify(function);
  Outliner outliner(function);
  HostProgram program{function};
  program.function.body = outliner.rewrite_block(function.body);
  program.kernels = std::move(outliner.kernels);
  plan_overlaps(program);
  if (options.dump) options.dump("lower_host", to_string(program), 0);
  return program;
}

}  // namespace tilepp::lower
