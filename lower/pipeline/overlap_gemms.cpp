// Gives the statements around each wgmma a stage and an order. A gemm that needs work on an earlier gemm's result, as
// attention's second does, gets the later stage: the loop is rotated so that it starts the next trip. Then a list
// schedule issues that trip's first gemms ahead of it, and it runs beside their work.

#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "analysis/contiguity.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/mma/in_flight.h"
#include "lower/passes.h"
#include "lower/pipeline/issue_order.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Scheduling takes time that grows with the cube of a block's length.
constexpr size_t max_scheduled_statements = 128;

bool is_schedulable(const Block& block) {
  return block.size() <= max_scheduled_statements && std::ranges::any_of(block, as_asynchronous_gemm);
}

Block permuted(const Block& block, const std::vector<size_t>& order) {
  Block out;
  for (const size_t index : order) out.push_back(block[index]);
  return out;
}

Stmt with_blocks(const Stmt& stmt, const std::function<Block(const Block&)>& change) {
  struct Changer : Rewriter {
    explicit Changer(const std::function<Block(const Block&)>& function) : change(function) {}
    Expr rewrite_expr(const Expr& expr) override { return expr; }
    Block rewrite_block(const Block& block) override { return change(block); }
    using Rewriter::rewrite_fields;
    const std::function<Block(const Block&)>& change;
  };
  return Changer(change).rewrite_fields(stmt);
}

bool has_gemms(const Block& block) { return contains<TileGemm>(block, &TileGemm::is_asynchronous); }

/// A loop's `body`, with `replace` applied to its core: the statements after the last exit in the one block that has
/// its gemms. Nothing if there is no such block.
std::optional<Block> with_core(const Block& body, const std::function<Block(const Block&)>& replace) {
  if (std::ranges::any_of(body, as_asynchronous_gemm)) {
    const auto core =
        std::find_if(body.rbegin(), body.rend(), [](const Stmt& stmt) { return exits_early({stmt}); }).base();
    Block out(body.begin(), core);
    if (has_gemms(out)) return std::nullopt;
    append(out, replace({core, body.end()}));
    return out;
  }
  Block out = body;
  int cores = 0;
  for (Stmt& stmt : out) {
    stmt = with_blocks(stmt, [&](const Block& inner) {
      if (!has_gemms(inner)) return inner;
      const std::optional<Block> result = stmt.as<If>() || stmt.as<Scope>() ? with_core(inner, replace) : std::nullopt;
      cores += result ? 1 : 2;
      return result.value_or(inner);
    });
  }
  return cores == 1 ? std::optional(out) : std::nullopt;
}

/// Puts a copy of `code` before each Exit that leaves the block.
class ExitPrefixer : public Rewriter {
 public:
  explicit ExitPrefixer(Block code) : code_(std::move(code)) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* scope = stmt.as<Scope>()) inside_.insert(scope->label);
    if (stmt.as<Exit>() && !inside_.contains(stmt.as<Exit>()->label)) append(out, Cloner().rewrite_block(code_));
    out.push_back(rewrite_fields(stmt));
  }

 private:
  Block code_;
  std::unordered_set<Label> inside_;
};

/// A trip, cut in two.
struct Stages {
  Block first;
  Block second;
};

/// The last gemms of each chain of gemm, work and gemm go to the second stage, with all that depends on them and the
/// preparations that only they need.
Stages assign_stages(const Block& trip) {
  const Dependences dependences(trip);
  const size_t count = trip.size();
  const auto is_chain = [&](size_t from, size_t to) {
    for (size_t work = from + 1; as_asynchronous_gemm(trip[from]) && as_asynchronous_gemm(trip[to]) && work < to;
         ++work)
      if (dependences.is_work(work) && dependences.precedes(from, work) && dependences.precedes(work, to)) return true;
    return false;
  };
  std::vector<bool> is_second(count);
  for (size_t index = 0; index < count; ++index) {
    bool ends_chain = false;
    for (size_t other = 0; other < index; ++other) {
      is_second[index] = is_second[index] || (is_second[other] && dependences.precedes(other, index));
      ends_chain |= is_chain(other, index);
    }
    for (size_t other = index + 1; other < count; ++other) ends_chain &= !is_chain(index, other);
    const TileGemm* gemm = as_asynchronous_gemm(trip[index]);
    if (gemm && (gemm->hints.stage > 0 || (gemm->hints.stage < 0 && ends_chain))) is_second[index] = true;
  }
  for (size_t index = count; index-- > 0;) {
    if (!trip[index].as<Acquire>() && !(trip[index].as<Let>() && dependences.effects_of(index).buffers.empty()))
      continue;
    bool serves_second = false;
    bool serves_first = false;
    for (size_t later = index + 1; later < count; ++later)
      if (dependences.precedes(index, later)) (is_second[later] ? serves_second : serves_first) = true;
    is_second[index] = is_second[index] || (serves_second && !serves_first);
  }
  Stages stages;
  for (size_t index = 0; index < count; ++index)
    (is_second[index] ? stages.second : stages.first).push_back(trip[index]);
  return stages;
}

class GemmOverlapper : public AnalyzingRewriter {
 public:
  explicit GemmOverlapper(Lowering& lowering)
      : AnalyzingRewriter(lowering.analyzer),
        lowering_(lowering),
        max_registers_(consumer_registers(lowering.group.size, least_producer_registers) - working_registers),
        takes_turns_(lowering.kernel().options.ping_pong && lowering.group.size > warpgroup_size &&
                     !has_tensor_memory_gemms(lowering.program) &&
                     find_producer(lowering.kernel().body) != lowering.kernel().body.end()) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& original, Block& out) override {
    if (original.as<Parallel>() || original.as<Threads>()) return out.push_back(original);
    const Stmt stmt = rewrite_fields(original);
    const auto* loop = stmt.as<For>();
    if (loop && rotate(stmt.where(), *loop, out)) return;
    out.push_back(with_blocks(stmt, [&](const Block& block) { return ordered(block); }));
  }

  /// The rings of which an Acquire has passed a Release, by their first tile.
  std::unordered_set<Buffer> passed_rings;

 private:
  bool fits(const Block& block, const Block& original) const {
    return peak_registers(block, lowering_) <= std::max(max_registers_, peak_registers(original, lowering_));
  }

  Block ordered(const Block& block) {
    if (!is_schedulable(block)) return block;
    const std::vector<size_t> order = issue_order(block, Dependences(block));
    Block result = permuted(block, order);
    if (!fits(result, block)) return block;
    note_passed_rings(block, order);
    return result;
  }

  void note_passed_rings(const Block& block, const std::vector<size_t>& order) {
    size_t latest_acquire = 0;
    for (const size_t index : order) {
      if (block[index].as<Acquire>()) latest_acquire = std::max(latest_acquire, index);
      if (block[index].as<Release>() && index < latest_acquire)
        passed_rings.insert(block[index].as<Release>()->tiles[0]);
    }
  }

  bool rotate(const Location& where, For loop, Block& out) {
    Block core;
    const std::optional<Block> others = with_core(loop.body, [&](const Block& found) { return core = found, Block(); });
    if (!others || !is_schedulable(core)) return false;
    // What a trip allocates starts undefined, so it may as well outlive the trip.
    Block declarations;
    Block trip;
    for (const Stmt& stmt : core) (stmt.as<Allocate>() ? declarations : trip).push_back(stmt);
    Stages stages = assign_stages(trip);
    if (!std::ranges::any_of(stages.second, as_asynchronous_gemm)) return false;
    const bool is_asked = contains<TileGemm>(stages.second, [](const TileGemm& gemm) { return gemm.hints.stage > 0; });
    const auto decline = [&](std::string_view why) {
      const Stmt& gemm = *std::ranges::find_if(stages.second, as_asynchronous_gemm);
      lowering_.remarks.push_back(
          {gemm.where(), fmt::format("this gemm does not overlap the next trip's work: {}", why)});
      return false;
    };
    carry_values(where, loop, stages, declarations);
    if (!can_pass(stages.second, *others) || uses_allocation(stages.second, *others))
      return decline(
          "it depends on statements that a trip may run without it; put all copies and tiles under its condition");
    Block rotated = Cloner().rewrite_block(stages.second);
    const size_t second_count = rotated.size();
    append(rotated, stages.first);
    const std::vector<size_t> order = issue_order(rotated, Dependences(rotated));
    Block body = permuted(rotated, order);
    if (!is_asked) {
      if (!has_work_beside_second(rotated, second_count)) return false;
      if (holds_every_stage(stages))
        return decline("both gemms read one tile, which then needs '.num_stages' of 3 or more");
      if (order[std::ranges::find_if(body, as_asynchronous_gemm) - body.begin()] < second_count)
        return decline("the next trip's first gemm depends on it, or its tiles are not prefetched in 2 or more stages");
      if (!fits(body, trip)) return decline("both trips' fragments would not fit in registers; use smaller tiles");
    }
    note_passed_rings(rotated, order);
    if (takes_turns_) mark_turn(body);

    append(out, declarations);
    if (others->empty() && as_integer(loop.step) > 0) {
      Block all = ordered(Cloner({{loop.index, loop.start}}).rewrite_block(stages.first));
      const Expr has_trips = loop.start < loop.stop;
      loop.start = loop.start + loop.step;
      loop.body = std::move(body);
      all.push_back(make(where, std::move(loop)));
      append(all, stages.second);
      out.push_back(guarded(where, has_trips, std::move(all)));
      return true;
    }
    // Any trip may be the first to reach the core.
    const Variable owes = make_variable("owes_second_stage", boolean, true);
    Block start = ordered(Cloner().rewrite_block(stages.first));
    start.push_back(make(where, Assign{owes, truth(true)}));
    const Stmt finish = guarded(where, owes, stages.second);
    const auto pipelined = [&](const Block&) { return Block{make(where, If{owes, body, start})}; };
    loop.body = ExitPrefixer({finish}).rewrite_block(with_core(loop.body, pipelined).value());
    append(out, {make(where, Let{owes, truth(false)}), make(where, std::move(loop)), finish});
    return true;
  }

  /// Whether the first stage has any work that need not wait for the second stage's gemms.
  static bool has_work_beside_second(const Block& rotated, size_t second_count) {
    const Dependences dependences(rotated);
    for (size_t work = second_count; work < rotated.size(); ++work) {
      bool is_free = dependences.is_work(work);
      for (size_t gemm = 0; gemm < second_count; ++gemm)
        is_free &= !as_asynchronous_gemm(rotated[gemm]) || !dependences.precedes(gemm, work);
      if (is_free) return true;
    }
    return false;
  }

  static bool uses_allocation(const Block& users, const Block& block) {
    const Effects effects = effects_of(users);
    return contains<Allocate>(block, [&](const Allocate& allocation) { return effects.on(allocation.buffer) != 0; });
  }

  /// Whether a ring that both stages use would have none left to fill ahead.
  static bool holds_every_stage(const Stages& stages) {
    return contains<Release>(stages.second, [&](const Release& release) {
      return release.slack < 2 &&
             contains<Acquire>(stages.first, [&](const Acquire& acquire) { return acquire.tiles == release.tiles; });
    });
  }

  /// What the second stage takes from the first reaches it through variables that outlive the trip.
  void carry_values(const Location& where, const For& loop, Stages& stages, Block& declarations) {
    std::unordered_set<Variable> bound = bound_variables(loop.body);
    for (const Variable& own : bound_variables(stages.second)) bound.erase(own);
    bound.insert(loop.index);
    std::vector<Variable> needed = free_variables(stages.second);
    for_each_stmt(stages.second, [&](const Stmt& stmt) {
      if (const auto* assign = stmt.as<Assign>()) needed.push_back(assign->variable);
    });
    Substitution renamed;
    Block second;
    for (const Variable& variable : needed) {
      if (!bound.contains(variable) || renamed.contains(variable)) continue;
      const Variable carried = make_variable("last_" + variable->name, variable->dtype, true);
      if (is_integer(variable->dtype))
        analyzer_.declare(carried, analyzer_.declared_range(variable), analyzer_.divisor(variable));
      declarations.push_back(make(where, Let{carried, constant(0, carried->dtype)}));
      stages.first.push_back(make(where, Assign{carried, variable}));
      renamed[variable] = variable->is_mutable ? Expr(carried) : bind_value(where, variable->name, carried, second);
    }
    append(second, Cloner(renamed).rewrite_block(stages.second));
    stages.second = std::move(second);
  }

  /// Around the first row of gemms.
  static void mark_turn(Block& body) {
    const auto first = std::ranges::find_if(body, as_asynchronous_gemm);
    const Location where = first->where();
    const auto start = first - body.begin();
    body.insert(std::find_if_not(first, body.end(), as_asynchronous_gemm), make(where, PingPong{false}));
    body.insert(body.begin() + start, make(where, PingPong{true}));
  }

  Lowering& lowering_;
  int64_t max_registers_;
  bool takes_turns_;
};

/// A Release that an Acquire has passed uses up one of its ring's slack.
class SlackSpender : public Rewriter {
 public:
  explicit SlackSpender(const std::unordered_set<Buffer>& rings) : rings_(rings) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* release = stmt.as<Release>();
    if (!release || !rings_.contains(release->tiles[0])) return out.push_back(rewrite_fields(stmt));
    out.push_back(make(stmt.where(), Release{release->tiles, release->slack - 1, release->body}));
  }

 private:
  const std::unordered_set<Buffer>& rings_;
};

}  // namespace

void overlap_gemms(Lowering& lowering) {
  if (!lowering.kernel().options.overlap || !contains<TileGemm>(lowering.program, &TileGemm::is_asynchronous)) return;
  GemmOverlapper overlapper(lowering);
  const Block program = overlapper.rewrite_block(lowering.program);
  lowering.program = SlackSpender(overlapper.passed_rings).rewrite_block(program);
}

}  // namespace tilepp::lower
