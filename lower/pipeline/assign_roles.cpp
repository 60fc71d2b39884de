#include "analysis/contiguity.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/thread/distribute.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// What a producer needs that keeps its rows' positions through a loop, as addresses; 0 if it has only a few.
int registers_for_positions(const Threads& producer) {
  constexpr int few = 8;
  constexpr int most_registers = 96;
  const std::unordered_set<Variable> own = bound_variables(producer.body);
  int held = 0;
  for_each_stmt(producer.body, [&](const Stmt& stmt) {
    if (!stmt.as<For>() || stmt.as<For>()->kind != For::Kind::pipelined || !contains<AsyncCopy>({stmt})) return;
    const auto is_own = [&](const Variable& variable) { return own.contains(variable); };
    held = std::max(held, static_cast<int>(std::ranges::count_if(free_variables({stmt}), is_own)));
  });
  return held < few ? 0 : std::min((working_registers + 2 * held + 7) / 8 * 8, most_registers);
}

int producer_registers(const Threads& producer, bool has_issuer, int at_launch, Lowering& lowering) {
  const int asked = lowering.kernel().options.producer_registers;
  if (asked >= least_producer_registers && asked < at_launch && asked % 8 == 0) return asked;
  if (asked != 0)
    lowering.remarks.push_back(
        {lowering.where(), fmt::format("'.producer_registers' is dropped: it must be a multiple of 8 from {} to {}",
                                       least_producer_registers, at_launch - 8)});
  bool loads = false;
  for_each_node(producer.body, [&](const Expr& node) { loads |= node.as<Load>() != nullptr; });
  const bool copies_several = contains<For>(producer.body, [](const For& loop) {
    return loop.kind == For::Kind::unrolled && (contains<AsyncCopy>(loop.body) || contains<Store>(loop.body));
  });
  const int wanted = copies_several                                  ? 56
                     : producer.producers > 1 || loads || has_issuer ? 40
                                                                     : least_producer_registers;
  return std::min(std::max(wanted, registers_for_positions(producer)), at_launch - 8);
}

int warps_of(const Threads& role) { return (role.producers + warp_size - 1) / warp_size; }

/// Runs a role's code in the added warps from `first_warp` on.
Block in_warps(const Stmt& stmt, int first_warp, const ThreadGroup& group) {
  const Location& where = stmt.where();
  const Threads& role = *stmt.as<Threads>();
  // Any run of whole warps has each remainder once.
  Block body = {make(where, Let{role.thread, Expr(group.thread) % role.producers})};
  append(body, role.body);
  if (role.producers == warpgroup_size) return body;
  const Expr is_own = warps_of(role) == 1 ? eq(group.warp, first_warp) : Expr(group.warp) < first_warp + warps_of(role);
  return {guarded(where, is_own, role.producers == 1 ? in_elected_lane(where, std::move(body)) : std::move(body))};
}

}  // namespace

void assign_roles(Lowering& lowering) {
  const Block& body = lowering.kernel().body;
  const auto split = find_producer(body);
  if (split == body.end()) return;
  const Location& where = lowering.where();
  const ThreadGroup& group = lowering.group;
  const int first_warp = group.size / warp_size;
  Block producer = in_warps(*split, first_warp, group);
  int added = warps_of(*split->as<Threads>()) * warp_size;
  Block consumer(split + 1, body.end());
  const bool has_issuer = find_producer(consumer) != consumer.end();
  if (has_issuer) {
    append(producer, in_warps(consumer[0], first_warp + added / warp_size, group));
    consumer.erase(consumer.begin());
    added += warp_size;
  }

  // One warpgroup has registers to spare; more need the producer's, which only a whole warpgroup can give up.
  if (lowering.target.has(feature::setmaxnreg) && group.size > warpgroup_size && group.size % warpgroup_size == 0) {
    added = warpgroup_size;
    const int at_launch = registers_at_launch(group.size + added);
    const int kept = producer_registers(*split->as<Threads>(), has_issuer, at_launch, lowering);
    producer.insert(producer.begin(), make(where, SetRegisters{kept, false}));
    consumer.insert(consumer.begin(), make(where, SetRegisters{consumer_registers(group.size, kept), true}));
  }
  // The added threads meet the others once the mbarriers are ready, and have no share in any other work before that.
  Block result;
  for (const Stmt& stmt : std::span(body.begin(), split)) {
    const bool is_work =
        (stmt.as<Threads>() || stmt.as<Barrier>()) && !contains<Mbarrier>({stmt}) && !contains<SyncRoles>({stmt});
    result.push_back(is_work ? guarded(where, Expr(group.warp) < group.size / warp_size, {stmt}) : stmt);
  }
  const Stmt added_threads = make(where, Threads{make_variable("thread"), std::move(producer), added});
  result.push_back(make(where, If{group.size / warp_size <= Expr(group.warp), {added_threads}, std::move(consumer)}));
  lowering.replace_body(std::move(result));
}

}  // namespace tilepp::lower
