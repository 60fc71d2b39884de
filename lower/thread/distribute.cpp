#include "lower/thread/distribute.h"

#include "analysis/analyzing_rewriter.h"
#include "lower/decisions.h"
#include "lower/passes.h"
#include "lower/thread/vectorize_serial.h"

namespace tilepp::lower {

using namespace ir;

namespace {

class Distributor : public AnalyzingRewriter {
 public:
  explicit Distributor(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {}

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* allocation = stmt.as<Allocate>(); allocation && allocation->buffer->space == Space::fragment) {
      const Buffer& fragment = allocation->buffer;
      const auto layout = lowering_.fragment_layouts.find(fragment);
      if (layout == lowering_.fragment_layouts.end()) return;
      registers_[fragment] =
          allocate(stmt.where(), fragment->name, Space::local, fragment->dtype, {layout->second.registers()}, out);
      if (lowering_.decisions) lowering_.decisions->fragments.push_back({fragment, layout->second});
    } else if (stmt.as<Parallel>()) {
      distribute_loop(stmt, registers_, lowering_, out);
    } else if (stmt.as<FragmentScan>()) {
      distribute_scan(stmt, registers_, lowering_, out);
    } else if (stmt.as<FragmentReduce>()) {
      distribute_reduce(stmt, registers_, lowering_, out);
    } else if (stmt.as<FragmentGather>()) {
      distribute_gather(stmt, registers_, lowering_, out);
    } else if (stmt.as<FragmentStore>()) {
      distribute_store(stmt, registers_, lowering_, out);
    } else if (stmt.as<TileGemm>()) {
      distribute_gemm(stmt, registers_, lowering_, out);
    } else if (const auto* threads = stmt.as<Threads>(); threads && threads->producers == 0) {
      Block body = {make(stmt.where(), Let{threads->thread, cast(lowering_.group.thread, threads->thread->dtype)})};
      append(body, rewrite_block(threads->body));
      out.push_back(threads->is_issuers ? in_issuer(stmt.where(), std::move(body))
                                        : in_each_thread(stmt.where(), vectorize_serial(body, lowering_)));
    } else {
      out.push_back(rewrite_fields(stmt));
    }
  }

 protected:
  using Rewriter::use;
  /// What is left outside loops already counts registers: a fragment of one element, or the accumulator of a wait.
  Buffer use(const Buffer& buffer) override {
    return buffer->space == Space::fragment ? registers_.at(buffer) : buffer;
  }

 private:
  Lowering& lowering_;
  Registers registers_;
};

}  // namespace

Stmt in_each_thread(const Location& where, Block body) {
  return make(where, Threads{make_variable("thread"), std::move(body)});
}

Stmt in_issuer(const Location& where, Block body) {
  return make(where, Threads{make_variable("thread"), std::move(body), 0, true});
}

Block in_elected_lane(const Location& where, Block body) {
  const Variable elected = make_variable("elected", u32);
  return {make(where, Elect{elected}), guarded(where, ne(elected, 0), std::move(body))};
}

Stmt in_first_thread(const Location& where, Block body, const ThreadGroup& group) {
  return in_each_thread(where, {guarded(where, eq(group.thread, 0), std::move(body))});
}

void distribute(Lowering& lowering) { lowering.program = Distributor(lowering).rewrite_block(lowering.program); }

}  // namespace tilepp::lower
