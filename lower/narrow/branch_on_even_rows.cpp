#include <algorithm>

#include "analysis/analyzing_rewriter.h"
#include "analysis/contiguity.h"
#include "analysis/coordinates.h"
#include "ir/narrow.h"
#include "lower/narrow/store_as_bytes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Finds the host's values whose parity decides whether a kernel's views are whole bytes.
class ParityFinder : public Rewriter {
 public:
  ParityFinder(const Stmt& kernel, const Analyzer& analyzer) : bound_(bound_variables({kernel})), analyzer_(analyzer) {
    rewrite_block({kernel});
  }

  View rewrite_view(const View& view) override {
    if (!is_packed(view->dtype) || !is_memory(view->buffer)) return view;
    if (const std::optional<ByteRows> rows = byte_rows(view))
      for (const Expr& part : rows->even) note(part);
    return view;
  }

  Expr all_even() const {
    Expr condition = truth(true);
    for (const Expr& value : values_) condition = both(condition, eq(value % 2, 0));
    return condition;
  }

 private:
  void note(const Expr& part) {
    for (const Linear::Term& term : analyzer_.linear(part).terms) {
      const auto is_same = [&](const Expr& value) { return same(value, term.atom); };
      if (analyzer_.divisor(Linear{{term}}) % 2 != 0 && is_invariant(term.atom, bound_) &&
          is_total(term.atom, analyzer_) && std::ranges::none_of(values_, is_same))
        values_.push_back(term.atom);
    }
  }

  std::unordered_set<Variable> bound_;
  const Analyzer& analyzer_;
  std::vector<Expr> values_;
};

class ParityBrancher : public AnalyzingRewriter {
 public:
  using AnalyzingRewriter::AnalyzingRewriter;

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (!stmt.as<Kernel>()) return out.push_back(rewrite_fields(stmt));
    const Expr all_even = ParityFinder(stmt, analyzer_).all_even();
    if (as_integer(all_even)) return out.push_back(stmt);
    Kernel twin = *stmt.as<Kernel>();
    twin.has_odd_rows = true;
    out.push_back(
        make(stmt.where(), If{all_even, {stmt}, Cloner().rewrite_block({make(stmt.where(), std::move(twin))})}));
  }
};

}  // namespace

Block branch_on_even_rows(const Block& body) {
  Analyzer analyzer;
  return ParityBrancher(analyzer).rewrite_block(body);
}

}  // namespace tilepp::lower
