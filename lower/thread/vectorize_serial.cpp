#include "lower/thread/vectorize_serial.h"

#include <numeric>

#include "analysis/analyzing_rewriter.h"
#include "analysis/simplify.h"
#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/thread/vectorize.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int vector_bytes = 16;

/// Whether a trip's loads may come before earlier trips, and its stores after later ones. Variables and local arrays
/// keep their order anyway.
bool accesses_may_move(const Block& body) {
  bool may = true;
  std::unordered_set<Buffer> stored;
  std::unordered_set<Buffer> loaded;
  for_each_stmt(body, [&](const Stmt& stmt) {
    may &= stmt.as<Let>() || stmt.as<Assign>() || stmt.as<Store>() || stmt.as<If>() || stmt.as<Allocate>();
    for_each_access(stmt, [&](const Place& place, unsigned mask) {
      if (!is_memory(buffer_of(place))) return;
      if (mask == reads) {
        loaded.insert(buffer_of(place));
      } else {
        may &= stored.insert(buffer_of(place)).second;
      }
    });
  });
  return may && std::ranges::none_of(stored, [&](const Buffer& buffer) { return loaded.contains(buffer); });
}

/// The most elements of one of the body's accesses that fit a vector.
int64_t widest_vector(const Block& body) {
  int widest = 1;
  for_each_stmt(body, [&](const Stmt& stmt) {
    for_each_access(stmt, [&](const Place& place, unsigned) {
      if (is_memory(buffer_of(place)))
        widest = std::max(widest, vector_bytes / size_of(std::get<Pointer>(place).dtype));
    });
  });
  return widest;
}

class SerialVectorizer : public AnalyzingRewriter {
 public:
  explicit SerialVectorizer(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* loop = stmt.as<For>();
    if (!loop || as_integer(loop->step) != 1 || !accesses_may_move(loop->body) || !cut(*loop, stmt.where(), out))
      out.push_back(rewrite_fields(stmt));
  }

 private:
  /// Fails if that would make no vector.
  bool cut(const For& loop, const Location& where, Block& out) {
    if (loop.start->reads_state || loop.stop->reads_state) return false;
    const Expr trips = simplify(loop.stop - loop.start, analyzer_);
    const int64_t width = std::gcd(analyzer_.divisor(trips), widest_vector(loop.body));
    if (width == 1) return false;
    const Analyzer::Scope scope(analyzer_);
    const Variable step = make_variable(loop.index->name);
    const Variable element = make_variable("v");
    const Expr steps = simplify(trips / width, analyzer_);
    analyzer_.declare_index(step, steps);
    analyzer_.declare(element, {0, width - 1});
    const Expr index = loop.start + cast(Expr(step) * width + element, loop.index->dtype);
    Block body = vectorize(where, element, static_cast<int>(width),
                           simplify(Cloner({{loop.index, index}}).rewrite_block(loop.body), analyzer_), lowering_);
    if (!contains<Move>(body)) return false;
    out.push_back(counted_loop(where, step, steps, std::move(body), loop.kind));
    return true;
  }

  Lowering& lowering_;
};

}  // namespace

Block vectorize_serial(const Block& block, Lowering& lowering) {
  return contains<For>(block) ? SerialVectorizer(lowering).rewrite_block(block) : block;
}

}  // namespace tilepp::lower
