#include <utility>

#include "analysis/region.h"
#include "ir/messages.h"
#include "ir/rewrite.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

class Normalizer : public Rewriter {
 public:
  Expr rewrite_expr(const Expr& original) override {
    if (!original.as<Load>() && !original.as<AddressOf>()) return rewrite_guarded(original);
    const Expr expr = rewrite_operands(original);
    if (const auto* address = expr.as<AddressOf>()) {
      const auto& [view, indices] = std::get<Element>(address->place);
      return address_of(AccessPtr(view, reads | writes).pointer(indices), address->access);
    }
    const Element element = with_named_indices(std::get<Element>(expr.as<Load>()->place));
    return access_to(element, reads).load(element.indices, constant(0, expr.dtype()));
  }

  void rewrite_stmt(const Stmt& original, Block& out) override {
    Block* const outer = std::exchange(before_, &out);
    const Location outer_where = std::exchange(where_, original.where());
    const bool was_in_threads = std::exchange(is_in_threads_, is_in_threads_ || original.as<Threads>());
    const Stmt stmt = rewrite_fields(original);
    is_in_threads_ = was_in_threads;
    if (const auto* store = stmt.as<Store>()) {
      const Element element = with_named_indices(std::get<Element>(store->place));
      out.push_back(access_to(element, writes).store(where_, element.indices, store->value));
    } else if (const auto* atomic = stmt.as<Atomic>()) {
      normalize_atomic(*atomic, out);
    } else {
      out.push_back(stmt);
    }
    before_ = outer;
    where_ = outer_where;
  }

 protected:
  using Rewriter::bind;
  using Rewriter::use;

  /// A fragment of no elements has no layout. As a shared tile it needs none.
  Buffer bind(const Buffer& buffer) override {
    if (buffer->space != Space::fragment || element_count(buffer) > 0) return buffer;
    return empty_tiles_[buffer] = make_buffer(buffer->name, Space::shared, buffer->dtype, buffer->shape, buffer->where);
  }
  Buffer use(const Buffer& buffer) override { return empty_tiles_.contains(buffer) ? empty_tiles_[buffer] : buffer; }

 private:
  AccessPtr access_to(const Element& element, unsigned mask) const {
    return {element.view, mask, element.view->is_guarded || !is_in_threads_};
  }

  /// An operand that may not be evaluated cannot have parts of it computed before the statement.
  Expr rewrite_guarded(const Expr& expr) {
    const auto* node = expr.as<Call>();
    if (!node || !is_lazy(node->op)) return rewrite_operands(expr);
    std::vector<Expr> operands = node->operands;
    operands[0] = rewrite_expr(operands[0]);
    const Expr outer = reached_;
    for (size_t i = 1; i < operands.size(); ++i) {
      reached_ = both(outer, i == 1 && node->op != Op::logical_or ? operands[0] : negation(operands[0]));
      operands[i] = rewrite_expr(operands[i]);
    }
    reached_ = outer;
    return call(node->op, std::move(operands));
  }

  /// A guard repeats each index. Naming those that read state keeps gathers small and lets the analyzer bound them.
  Element with_named_indices(Element element) {
    if (element.view->buffer->space != Space::global) return element;
    for (Expr& index : element.indices) index = with_named_terms(index);
    return element;
  }

  /// What stands beside such a term stays in view, so that `start + j` is still seen to be contiguous.
  Expr with_named_terms(const Expr& index) {
    if (!index->reads_state) return index;
    const auto* sum = index.as<Call>();
    if (sum && (sum->op == Op::add || sum->op == Op::sub) &&
        !(sum->operands[0]->reads_state && sum->operands[1]->reads_state))
      return call(sum->op, {with_named_terms(sum->operands[0]), with_named_terms(sum->operands[1])});
    return bind_value(where_, "index", select(reached_, index, constant(0)), *before_);
  }

  void normalize_atomic(Atomic atomic, Block& out) {
    const Element element = with_named_indices(std::get<Element>(atomic.place));
    const AccessPtr target = access_to(element, updates_atomically);
    atomic.place = target.pointer(element.indices);
    const Expr inside = target.inside(element.indices);
    if (as_integer(inside) == 1) {
      out.push_back(make(where_, std::move(atomic)));
    } else if (atomic.op == AtomicOp::cas) {
      out.push_back(make(where_, Require{inside, swap_outside_message(element)}));
      out.push_back(make(where_, std::move(atomic)));
    } else if (!atomic.result) {
      out.push_back(guarded(where_, inside, {make(where_, std::move(atomic))}));
    } else {
      const Variable result = atomic.result;
      const Variable kept = make_variable(result->name, result->dtype, true);
      const Variable old = make_variable("old", result->dtype);
      atomic.result = old;
      out.push_back(make(where_, Let{kept, constant(0, kept->dtype)}));
      out.push_back(guarded(where_, inside, {make(where_, std::move(atomic)), make(where_, Assign{kept, old})}));
      out.push_back(make(where_, Let{result, kept}));
    }
  }

  std::unordered_map<Buffer, Buffer> empty_tiles_;
  Block* before_ = nullptr;
  Location where_;
  Expr reached_ = truth(true);
  bool is_in_threads_ = false;
};

}  // namespace

void normalize_elements(Lowering& lowering) { lowering.program = Normalizer().rewrite_block(lowering.program); }

}  // namespace tilepp::lower
