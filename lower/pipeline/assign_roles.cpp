#include "ir/fail.h"
#include "lower/matrix/operand.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int producer_registers = 24;
constexpr int max_consumer_registers = 240;

}  // namespace

void assign_roles(Lowering& lowering) {
  if (!lowering.producer) return;
  const Location& where = lowering.where();
  const ThreadGroup& group = lowering.group;
  const Block& body = lowering.kernel().body;
  const auto split = std::ranges::find_if(
      body, [&](const Stmt& stmt) { return stmt.as<Threads>() && stmt.as<Threads>()->thread == lowering.producer; });
  ensure(split != body.end(), "the producer's code is a statement of the kernel's body");
  // Under elect.sync, ptxas knows that one thread runs, and keeps TMA's operands in uniform registers.
  Block first_warp;
  const Pointer elected = pointer_to(allocate(where, "elected", Space::local, u32, {1}, first_warp), constant(0));
  first_warp.push_back(make(
      where, Instruction{"{ .reg .pred one; elect.sync _|one, -1; selp.u32 %0, 1, 0, one; }", {}, {elected}, true}));
  first_warp.push_back(guarded(where, ne(load(elected), 0), split->as<Threads>()->body));
  Block producer = {guarded(where, eq(group.warp, group.size / warp_size), std::move(first_warp))};
  Block consumer(split + 1, body.end());

  // One warpgroup has registers to spare; more need the producer's, which only a whole warpgroup can give up.
  lowering.trades_registers = group.size > warpgroup_size;
  lowering.added_threads = lowering.trades_registers ? warpgroup_size : warp_size;
  if (lowering.trades_registers) {
    const int threads = group.size + warpgroup_size;
    const int pool = registers_at_launch(threads) * threads - producer_registers * warpgroup_size;
    const auto trade = [&](const char* direction, int count) {
      return make(where, Instruction{fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", direction, count)});
    };
    producer.insert(producer.begin(), trade("dec", producer_registers));
    consumer.insert(consumer.begin(), trade("inc", std::min(pool / group.size / 8 * 8, max_consumer_registers)));
  }
  Block result(body.begin(), split);
  result.push_back(
      make(where, If{group.size / warp_size <= Expr(group.warp), std::move(producer), std::move(consumer)}));
  lowering.replace_body(std::move(result));
}

}  // namespace tilepp::lower
