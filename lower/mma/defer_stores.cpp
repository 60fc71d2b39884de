// The tensor cores would idle while a persistent block stores a tile. So the converted results stay in registers until
// the next tile's first gemm has started, and leave beside it:
//
//     for tile { first trip; store the last tile's values; other trips; values = convert(sums) }; store the values

#include "analysis/analyzing_rewriter.h"
#include "ir/visit.h"
#include "lower/mma/in_flight.h"
#include "lower/passes.h"
#include "lower/pipeline/issue_order.h"

namespace tilepp::lower {

using namespace ir;

namespace {

class StoreDeferrer : public AnalyzingRewriter {
 public:
  explicit StoreDeferrer(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* loop = stmt.as<For>();
    if (!loop || loop->index != lowering_.block_loop)
      return out.push_back(stmt.as<Threads>() ? stmt : rewrite_fields(stmt));
    const Analyzer::Scope scope(analyzer_);
    analyzer_.enter(stmt, 0);
    if (!defer(stmt, out)) out.push_back(stmt);
  }

 private:
  /// A loop that runs at least once, and whose trips leave their gemms in flight.
  bool is_main_loop(const Stmt& stmt) const {
    const auto* loop = stmt.as<For>();
    return loop && as_integer(loop->step) > 0 && analyzer_.proves(loop->start < loop->stop) && !exits_early({stmt}) &&
           std::ranges::any_of(loop->body, as_asynchronous_gemm) && !contains<Parallel>(loop->body) &&
           !contains<PingPong>(loop->body);
  }

  /// Whether nothing in the kernel can tell when the store happens.
  bool may_wait(const Stmt& stmt, const Block& others) const {
    const FragmentStore& store = *stmt.as<FragmentStore>();
    const Effects rest = effects_of(others);
    return !rest.releases && !rest.unknown && !exits_early(others) && !contains<FragmentStore>(others) &&
           std::ranges::none_of(free_variables({stmt}), &VariableNode::is_mutable) &&
           std::ranges::all_of(effects_of(store.body).buffers, [&](const auto& use) {
             return use.second == reads ? lowering_.constant_tensors.contains(use.first) : rest.on(use.first) == 0;
           });
  }

  bool fits(const Block& main_loop, const Buffer& values) const {
    const int64_t held = int64_t{lowering_.fragment_layouts.at(values).registers()} * size_of(values->dtype) / 4;
    return peak_registers(main_loop, lowering_) + held + working_registers <= consumer_registers(lowering_.group.size);
  }

  bool defer(const Stmt& stmt, Block& out) {
    For tiles = *stmt.as<For>();
    if (tiles.body.empty() || !tiles.body.back().as<FragmentStore>()) return false;
    const Stmt store = tiles.body.back();
    const Location& where = store.where();
    const Buffer values = store.as<FragmentStore>()->values;
    tiles.body.pop_back();
    const auto allocation = std::ranges::find_if(
        tiles.body, [&](const Stmt& inner) { return inner.as<Allocate>() && inner.as<Allocate>()->buffer == values; });
    auto main = tiles.body.begin();
    for (; main != allocation && !is_main_loop(*main); ++main) analyzer_.pass(*main);
    if (main == allocation || !may_wait(store, tiles.body) || !fits({tiles.body.begin(), main + 1}, values))
      return false;
    for (auto rest = main; rest != tiles.body.end(); ++rest) analyzer_.pass(*rest);

    const Variable owes = make_variable("owes_store", boolean, true);
    append(out, {*allocation, make(where, Let{owes, truth(false)})});
    tiles.body.erase(allocation);
    const size_t position = main - tiles.body.begin();
    const Stmt owed = guarded(where, owes, carried_out(store, bound_variables({stmt}), out, tiles.body));
    tiles.body.push_back(make(where, Assign{owes, truth(true)}));

    const Location trips_where = tiles.body[position].where();
    For trips = *tiles.body[position].as<For>();
    Block peeled = Cloner({{trips.index, trips.start}}).rewrite_block(trips.body);
    append(peeled, Cloner().rewrite_block({owed}));
    trips.start = trips.start + trips.step;
    peeled.push_back(make(trips_where, std::move(trips)));
    tiles.body.insert(tiles.body.erase(tiles.body.begin() + static_cast<std::ptrdiff_t>(position)), peeled.begin(),
                      peeled.end());
    append(out, {make(stmt.where(), std::move(tiles)), owed});
    return true;
  }

  /// The store, on copies of the tile's variables that outlive it.
  Block carried_out(const Stmt& store, const std::unordered_set<Variable>& bound, Block& declarations, Block& tile) {
    Block code;
    Substitution renamed;
    for (const Variable& variable : free_variables({store})) {
      if (!bound.contains(variable)) continue;
      const Variable carried = make_variable("last_" + variable->name, variable->dtype, true);
      if (is_integer(variable->dtype))
        analyzer_.declare(carried, analyzer_.range(variable), analyzer_.divisor(variable));
      declarations.push_back(make(store.where(), Let{carried, constant(0, carried->dtype)}));
      tile.push_back(make(store.where(), Assign{carried, variable}));
      renamed[variable] = bind_value(store.where(), variable->name, carried, code);
    }
    append(code, Cloner(renamed).rewrite_block({store}));
    return code;
  }

  Lowering& lowering_;
};

}  // namespace

void defer_stores(Lowering& lowering) {
  const Block& body = lowering.kernel().body;
  if (lowering.resident_blocks && lowering.kernel().options.overlap && find_producer(body) != body.end())
    lowering.program = StoreDeferrer(lowering).rewrite_block(lowering.program);
}

}  // namespace tilepp::lower
