// A store of one 4-bit element takes atomics, since another thread may have the byte's other half. Where iterations
// 2p and 2p + 1 store the two halves, one iteration runs both, and stores the byte.

#include <algorithm>

#include "analysis/analyzing_rewriter.h"
#include "analysis/contiguity.h"
#include "ir/build.h"
#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/narrow/packing.h"
#include "lower/narrow/store_as_bytes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Follows a loop's body, statement by statement, and knows which values differ between the iterations of a pair.
class PairMatcher {
 public:
  PairMatcher(const Variable& index, Variable pair, const Effects& effects, const Analyzer& analyzer)
      : index_(index), pair_(std::move(pair)), effects_(effects), analyzer_(analyzer), varying_{index} {}

  void pass(const Stmt& stmt) {
    const auto* let = stmt.as<Let>();
    if (let && !let->variable->is_mutable && is_shared_by_pair(let->value)) return;
    for_each_binding(stmt, [&](const Variable& variable) { varying_.insert(variable); });
    if (let && !let->variable->is_mutable && !let->value->reads_state)
      values_[let->variable] = substitute(let->value, values_);
  }

  /// The byte that the pair's two stores to `element` make up, if they do.
  std::optional<Element> byte_of(const Element& element) const {
    const std::optional<int> axis = paired_axis(element.view, analyzer_);
    if (!axis) return std::nullopt;
    Linear start = analyzer_.linear(substitute(element.indices[*axis], values_), Analyzer::Names::kept);
    if (!start.add({{{index_, 1}}}, -1) || analyzer_.divisor(start.expr()) % 2 != 0) return std::nullopt;
    Element byte{bytes_of(element.view), element.indices};
    byte.indices[*axis] = halved(start.expr());
    if (!is_shared_by_pair(address_of(byte))) return std::nullopt;
    byte.indices[*axis] = byte.indices[*axis] + pair_;
    return byte;
  }

  /// The byte that the pair's two values make up, if they are a byte's halves as they are, or else zeros; or null.
  Expr byte_of(const Expr& value, const Packing& packing) const {
    if (is_zero_bits(value)) return constant(0, u8);
    if (const Call* choice = as_call(value, Op::select); choice && is_shared_by_pair(choice->operands[0])) {
      const Expr if_true = byte_of(choice->operands[1], packing);
      const Expr if_false = byte_of(choice->operands[2], packing);
      return if_true && if_false ? select(choice->operands[0], if_true, if_false) : Expr();
    }
    const Element* element = value.as<Load>() ? &std::get<Element>(value.as<Load>()->place) : nullptr;
    if (!element || !packing.packs(element->view) || effects_.changes(element->view->buffer)) return {};
    const std::optional<Element> byte = byte_of(*element);
    return byte ? load(*byte) : Expr();
  }

 private:
  bool is_shared_by_pair(const Expr& value) const {
    bool is = true;
    for_each_node(value, [&](const Expr& node) {
      if (const auto* variable = node.as<Variable>()) is &= !varying_.contains(*variable);
      if (const auto* read = node.as<Load>()) is &= !effects_.changes(buffer_of(read->place));
    });
    return is;
  }

  Variable index_;
  Variable pair_;  ///< Half of `index_`.
  const Effects& effects_;
  const Analyzer& analyzer_;
  std::unordered_set<Variable> varying_;
  Substitution values_;
};

Expr code_in_word(const Expr& value) { return cast(reinterpret(value, u4), i32); }

class StorePairer : public AnalyzingRewriter {
 public:
  StorePairer(const Block& body, Analyzer& analyzer) : AnalyzingRewriter(analyzer), packing_(body) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* loop = stmt.as<Parallel>();
    if (!loop) return out.push_back(rewrite_fields(stmt));
    for (size_t axis = loop->indices.size(); axis-- > 0;) {
      const Variable pair = make_variable(loop->indices[axis]->name + "_pair");
      if (const Bytes bytes = find_bytes(stmt, axis, pair); !bytes.empty())
        return out.push_back(paired(stmt, axis, pair, bytes));
    }
    out.push_back(stmt);
  }

 private:
  struct ByteStore {
    Element byte;
    Expr moved;  ///< Its value, if that needs no work on the halves.
  };
  /// For each store that can go in pairs.
  using Bytes = std::unordered_map<const StmtNode*, ByteStore>;

  Bytes find_bytes(const Stmt& stmt, size_t axis, const Variable& pair) {
    const Parallel& loop = *stmt.as<Parallel>();
    const Effects effects = effects_of(loop.body);
    if (analyzer_.divisor(loop.extents[axis]) % 2 != 0 || effects.acquires || effects.releases || effects.unknown)
      return {};
    const Analyzer::Scope scope(analyzer_);
    analyzer_.enter(stmt, 0);
    PairMatcher matcher(loop.indices[axis], pair, effects, analyzer_);
    Bytes bytes;
    for (auto inner = loop.body.begin(); inner != loop.body.end(); ++inner) {
      const Element* element = inner->as<Store>() ? &std::get<Element>(inner->as<Store>()->place) : nullptr;
      // The first of the two stores waits for the second, so nothing after it may touch the buffer.
      if (element && packing_.packs(element->view) && element->view->buffer->space != Space::local &&
          effects_of({inner + 1, loop.body.end()}).on(element->view->buffer) == 0)
        if (std::optional<Element> byte = matcher.byte_of(*element))
          bytes.emplace(inner->get(),
                        ByteStore{std::move(*byte), matcher.byte_of(inner->as<Store>()->value, packing_)});
      matcher.pass(*inner);
      analyzer_.pass(*inner);
    }
    return bytes;
  }

  static Stmt paired(const Stmt& stmt, size_t axis, const Variable& pair, const Bytes& bytes) {
    Parallel loop = *stmt.as<Parallel>();
    const Variable index = loop.indices[axis];
    Cloner even({{index, Expr(pair) * 2}});
    Cloner odd({{index, Expr(pair) * 2 + 1}});
    Block first;
    Block second;
    for (const Stmt& inner : loop.body) {
      const auto byte = bytes.find(inner.get());
      if (byte == bytes.end()) {
        even.rewrite_stmt(inner, first);
        odd.rewrite_stmt(inner, second);
        continue;
      }
      const Place place = even.rewrite_place(byte->second.byte);
      if (byte->second.moved) {
        second.push_back(make(inner.where(), Store{place, even.rewrite_expr(byte->second.moved)}));
        continue;
      }
      const Expr code = code_in_word(inner.as<Store>()->value);
      const Expr low = bind_value(inner.where(), "low", even.rewrite_expr(code), first);
      const Expr both_codes = call(Op::bit_or, {low, odd.rewrite_expr(code) * 16});
      second.push_back(make(inner.where(), Store{place, cast(both_codes, u8)}));
    }
    append(first, second);
    loop.indices[axis] = pair;
    loop.extents[axis] = halved(loop.extents[axis]);
    loop.body = std::move(first);
    return make(stmt.where(), std::move(loop));
  }

  Packing packing_;
};

}  // namespace

Block pair_stores(const Block& body) {
  Analyzer analyzer;
  return StorePairer(body, analyzer).rewrite_block(body);
}

}  // namespace tilepp::lower
